"""Checks every library kernel on every built-in profile, and writes the table in docs/support.md.

Each cell is saved as it ends, and a later run takes up what is missing or failed. Reports from other machines can be
copied into the folder.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path

from portkit.checking import report, running
from portkit.checking.matrix import Request, Row, columns_for
from portkit.checking.recipes import Pins
from portkit.cli import main as portkit
from portkit.evidence import Evidence
from portkit.fleet.local import local_stations
from portkit.library import KERNELS

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS), help="by default, all")
    parser.add_argument("--profile", action="append", default=[])
    parser.add_argument("--target", action="append", default=[])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--device", action="store_true", help="require that each cell runs on a device")
    parser.add_argument("--again", action="store_true", help="also check the cells that have passed")
    parser.add_argument("--jobs", "-j", type=int, default=1)
    parser.add_argument("--results", type=Path, default=ROOT / "build/support")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/support.md")
    options = parser.parse_args()
    if unknown := set(options.kernels) - KERNELS.keys():
        parser.error(f"the library has no {', '.join(sorted(unknown))}")

    request = Request(
        columns_for(options.target, options.profile or ["all"]),
        Evidence.DEVICE if options.device else Evidence.SKIPPED,
        quick=options.quick,
        words=("--quick",) * options.quick,
    )
    suffix = ".device" * options.device + ".quick" * options.quick
    paths, places = [], {}
    for name in options.kernels:
        for column in request.columns:
            path = options.results / f"{name}.{str(column).replace('/', '.')}{suffix}.json"
            if options.again or not (path.exists() and json.loads(path.read_bytes())["passed"]):
                places[len(paths)] = Row(name, name, Pins()), column, None
                paths.append(path)

    options.results.mkdir(parents=True, exist_ok=True)
    with local_stations(options.jobs) as stations, contextlib.redirect_stdout(sys.stderr):
        for index, cell in running.check_on(stations, places, request, print):
            paths[index].write_text(json.dumps(report.as_json([cell], request)))
            print(
                f"{cell.kernel} on {report.column_name(cell)}: {report.verdict(cell)}, {cell.seconds:.0f} s", flush=True
            )
    portkit(["ci", "table", str(options.results), "--kernel", "library", "--profile", "all", "-o", str(options.page)])


if __name__ == "__main__":
    main()
