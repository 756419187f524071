"""Times kernels that the compiler was not built against, beside the best of torch, torch.compile and the vendor.

CASES are such as `kernels:0:100` (generated kernels), `shapes:0:60` (the library's matmul and attention), or a file.
"""

import json
import queue
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click
import sources

from portkit.benchmarking.report import markdown_table
from portkit.support.pool import Failed, Pool, spare_cores

PATIENCE_SECONDS = 150
# A worker stops taking cases when it holds this much of its share of the GPU's memory, until they are timed.
MOST_HELD = 0.6


def records_of(cases, settings, workers, deadline):
    """All workers compile side by side, and are then timed one at a time."""
    waiting = queue.SimpleQueue()
    for case in cases:
        waiting.put(case)

    def fill(pool, until):
        failures = []
        while time.monotonic() < until:
            try:
                source, key = waiting.get_nowait()
            except queue.Empty:
                break
            held = pool.submit(PATIENCE_SECONDS, sources.in_worker, "prepare", source, key, settings).result()
            if isinstance(held, Failed):
                failures.append(
                    {"source": source, "key": key, "label": f"{source} {key}", "problems": {"all": str(held)[:400]}}
                )
            if isinstance(held, Failed) or held * workers > MOST_HELD:
                break
        return failures

    with ExitStack() as stack, ThreadPoolExecutor(workers) as threads:
        pools = [stack.enter_context(Pool(1)) for _ in range(workers)]
        while not waiting.empty() and time.monotonic() < deadline:
            for failures in list(threads.map(fill, pools, [deadline] * workers)):
                yield from failures
            for pool in pools:
                timed = pool.submit(PATIENCE_SECONDS, sources.in_worker, "measure", settings).result()
                yield from (
                    [{"label": "a worker", "problems": {"all": str(timed)}}] if isinstance(timed, Failed) else timed
                )


def speedup(record, ours):
    times = record.get("microseconds", {})
    peers = [time for name, time in times.items() if not name.startswith(("portkit", "plan"))]
    return min(peers) / times[ours] if peers and ours in times else None


def report(records, targets):
    ours = [f"portkit {target}" for target in targets]
    rows, by_source = (
        [["case", *ours, "best peer", *(f"{name} over it" for name in ours), "problems"]],
        defaultdict(list),
    )
    for record in records:
        times = record.get("microseconds", {})
        peers = sorted((time, name) for name, time in times.items() if not name.startswith(("portkit", "plan")))
        problems = "; ".join(
            f"{name}: {text[:80]!r}" for name, text in record["problems"].items() if name in (*ours, "all")
        )
        ratios = [f"{ratio:.2f}x" if (ratio := speedup(record, name)) else "" for name in ours]
        best = "{:.1f} {}".format(*peers[0]) if peers else ""
        rows.append(
            [
                record["label"],
                *(f"{times[name]:.1f}" if name in times else "" for name in ours),
                best,
                *ratios,
                problems,
            ]
        )
        for group in dict.fromkeys((record.get("source"), f"{record.get('source')}: {record.get('family')}")):
            by_source[group].append(record)
    summary = [["cases", "target", "timed", "geometric mean", "at least 0.8x", "worst"]]
    for (group, own), name in ((pair, name) for pair in sorted(by_source.items(), key=str) for name in ours):
        if ratios := [ratio for record in own if (ratio := speedup(record, name))]:
            mean, good = statistics.geometric_mean(ratios), sum(ratio >= 0.8 for ratio in ratios)
            summary.append(
                [group, name, f"{len(ratios)} of {len(own)}", f"{mean:.2f}x", str(good), f"{min(ratios):.2f}x"]
            )
    return markdown_table(rows), markdown_table(summary)


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, required=True)
@click.option("--target", "targets", type=click.Choice(("cuda", "hip", "triton")), multiple=True, default=["cuda"])
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="build/unseen.jsonl")
@click.option("--peers/--no-peers", default=True, help="Without them, one peer only checks the results.")
@click.option("--max-autotune", is_flag=True, help="Let torch.compile tune its matmuls, which takes minutes.")
@click.option("--sweep", default=0, metavar="N", help="Also time N other plans of each case, for fit.py.")
@click.option("--locks", is_flag=True, help="Take tuned schedules where a lock has them.")
@click.option("--seconds", default=0.01, show_default=True, help="How long each contender is timed.")
@click.option("--minutes", default=60.0, show_default=True, help="No case is started after this long.")
@click.option("--cpu", is_flag=True, help="A dry run in miniature, in the interpreter.")
def main(cases, targets, output, peers, max_autotune, sweep, locks, seconds, minutes, cpu):
    settings = {"on_gpu": not cpu, "targets": targets, "with_peers": peers, "max_autotune": max_autotune}
    settings |= {"sweep": sweep, "with_locks": locks, "seconds": seconds}
    records, deadline = [], time.monotonic() + 60 * minutes
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("w") as file:
        for record in records_of(list(sources.expand(cases)), settings, 1 if cpu else spare_cores(), deadline):
            records.append(record)
            print(json.dumps(record), file=file, flush=True)
    each, summary = report(
        sorted(records, key=lambda record: (str(record.get("source")), str(record.get("key")).zfill(9))), targets
    )
    output.with_suffix(".md").write_text(f"{summary}\n\n{each}\n")
    click.echo(summary)
    raise SystemExit(any(name.startswith(("portkit", "all")) for record in records for name in record["problems"]))


if __name__ == "__main__":
    main()
