"""Writes the tables and the chart of a file that measure.py wrote, beside it."""

import json
import statistics
from collections import defaultdict
from pathlib import Path

import click

from portkit.benchmarking.chart import bar_chart
from portkit.benchmarking.report import markdown_table

GOOD_SPEEDUP, GOOD_CHOICE = 0.8, 1.1


def peers_of(record):
    times = record.get("microseconds", {})
    return sorted((time, name) for name, time in times.items() if not name.startswith(("portkit", "plan")))


def speedup(record, ours):
    times, peers = record.get("microseconds", {}), peers_of(record)
    return peers[0][0] / times[ours] if peers and ours in times else None


def row_of(record, contenders):
    times, peers = record.get("microseconds", {}), peers_of(record)
    problems = (f"{name}: {text[:80]!r}" for name, text in record["problems"].items() if name in (*contenders, "all"))
    return [
        record["label"],
        *(f"{times[name]:.1f}" if name in times else "" for name in contenders),
        "{:.1f} {}".format(*peers[0]) if peers else "",
        *(f"{ratio:.2f}x" if (ratio := speedup(record, name)) else "" for name in contenders),
        "; ".join(problems),
    ]


def groups_of(records):
    """By source, and within a generated one by family."""
    groups = defaultdict(list)
    for record in records:
        source = Path(record.get("source", "")).stem
        for group in dict.fromkeys((source, record.get("family", source))):
            groups[group if group == source else f"{source}: {group}"].append(record)
    return dict(sorted(groups.items()))


def regret(record):
    """The time of the cost model's choice, over that of the best plan that was timed."""
    times = {name: time for name, time in record.get("microseconds", {}).items() if name.startswith("plan")}
    return times["plan 0"] / min(times.values()) if "plan 0" in times else None


def write(records, path):
    """Returns the summary."""
    records = sorted(records, key=lambda record: (str(record.get("source")), str(record.get("key")).zfill(9)))
    contenders = sorted({x for record in records for x in record.get("microseconds", {}) if x.startswith("portkit")})
    rows, bars = [["cases", "target", "timed", "geometric mean", f"at least {GOOD_SPEEDUP}x", "worst"]], []
    for group, own in groups_of(records).items():
        for name in contenders:
            if ratios := [ratio for record in own if (ratio := speedup(record, name))]:
                mean, worst = statistics.geometric_mean(ratios), min(ratios)
                good = sum(ratio >= GOOD_SPEEDUP for ratio in ratios)
                rows.append([group, name, f"{len(ratios)} of {len(own)}", f"{mean:.2f}x", str(good), f"{worst:.2f}x"])
                if name == contenders[0]:
                    bars.append((f"{group} ({len(ratios)})", mean, f"{mean:.2f}x, at worst {worst:.2f}x"))
    summary = markdown_table(rows)
    if regrets := [one for one in map(regret, records) if one]:
        summary += (
            f"\n\nThe model's choice takes {statistics.geometric_mean(regrets):.3f} times the best plan's time, "
            f"and at most {GOOD_CHOICE} times in {sum(one <= GOOD_CHOICE for one in regrets)} of {len(regrets)} cases."
        )
    header = ["case", *contenders, "best peer", *(f"{name} over it" for name in contenders), "problems"]
    each = markdown_table([header, *(row_of(record, contenders) for record in records)])
    path.with_suffix(".md").write_text(f"{summary}\n\n{each}\n")
    if bars:
        device = next(record["device"] for record in records if "device" in record)
        path.with_suffix(".svg").write_text(bar_chart(f"Geometric means of {contenders[0]}, on {device}", bars))
    return summary


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(file):
    click.echo(write([json.loads(line) for line in file.read_text().splitlines()], file))


if __name__ == "__main__":
    main()
