"""Checks every library kernel on every built-in profile, and writes the table in docs/support.md.

Each case is saved as it ends, and a later run takes up what is missing or failed. Reports from other machines can be
copied into the folder. A case that has no report keeps what the page says.
"""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from support_page import as_markdown, with_recorded

from portkit.checking import report, running
from portkit.checking.matrix import Column, Request, Row, columns_for, profiles_named
from portkit.checking.recipes import Pins
from portkit.fleet.local import local_slots
from portkit.library import KERNELS
from portkit.support.evidence import Evidence
from portkit.support.outputs import Writer
from portkit.workflows.page import write_section
from portkit.workflows.results import read_reports
from portkit.workflows.table import Table

ROOT = Path(__file__).resolve().parent.parent
Place = tuple[str, Column]


def check(wanted: Iterable[Place], request: Request, options: argparse.Namespace) -> list[Place]:
    """Returns the cases that were skipped."""

    def path(name: str, column: Column) -> Path:
        suffix = ".device" * options.device + ".quick" * request.quick
        return Path(options.results, f"{name}.{str(column).replace('/', '.')}{suffix}.json")

    def has_passed(saved: Path) -> bool:
        return saved.exists() and json.loads(saved.read_bytes())["passed"]

    due = [place for place in wanted if options.again or not has_passed(path(*place))]
    places = {index: (Row(name, name, Pins()), column, None) for index, (name, column) in enumerate(due)}
    skipped = []
    with local_slots(options.jobs) as slots:
        for index, case in running.check_on(slots, places, request, say):
            path(*due[index]).write_text(json.dumps(report.as_json([case], request)))
            say(f"{case.kernel} on {report.column_name(case)}: {report.verdict(case)}, {case.seconds:.0f} s")
            skipped += [due[index]] * (case.status == "skipped")
    return skipped


def write_table(results: Path, path: Path) -> Table:
    page = path.read_text("utf-8") if path.exists() else ""
    reported, gaps = read_reports([results])
    current = [one for one in with_recorded(reported, page) if one.kernel in KERNELS]
    table = Table.merge(current, gaps, KERNELS, [profile.name for profile in profiles_named(["all"]).values()])
    write_section(as_markdown(table), path, Writer())
    return table


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS), help="by default, all")
    parser.add_argument("--profile", action="append", default=[])
    parser.add_argument("--target", action="append", default=[])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--device", action="store_true", help="require that each case runs on a device")
    parser.add_argument("--again", action="store_true", help="also check the cases that have passed")
    parser.add_argument("--jobs", "-j", type=int, default=1)
    parser.add_argument("--results", type=Path, default=ROOT / "build/support")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/support.md")
    options = parser.parse_args()
    if unknown := set(options.kernels) - KERNELS.keys():
        parser.error(f"the library has no {', '.join(sorted(unknown))}")

    columns = columns_for(options.target, options.profile or ["all"])
    request = Request(columns, Evidence.DEVICE if options.device else Evidence.SKIPPED)
    wanted = [(name, column) for name in options.kernels for column in columns]
    options.results.mkdir(parents=True, exist_ok=True)
    if options.quick:
        # A quick check tries two dtypes, and a chip that lacks both may have a third.
        wanted = check(wanted, replace(request, quick=True, words=("--quick",)), options)
    check(wanted, request, options)
    sys.exit(0 if write_table(options.results, options.page).has_passed else 1)


if __name__ == "__main__":
    main()
