"""`portkit census`: whether ports compute what CUDA does, name by name."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from portkit.cli._json import json_option, print_json
from portkit.support.progress import showing_progress

if TYPE_CHECKING:
    from portkit.translators.census.replay import Finding


@click.command()
@click.argument("names", metavar="[PART|NAME]...", nargs=-1)
@click.option("--to", "target", type=click.Choice(["hip", "sycl"]), required=True, help="The language to port to.")
@click.option("--arch", help="The AMD GPU to build for, if not the one at hand or gfx942.")
@click.option("--quick", is_flag=True, help="One case for each family of names.")
@click.option("--jobs", type=click.IntRange(1), help="How many programs to build at once. The default is one a core.")
@json_option
def command(
    names: tuple[str, ...], target: str, arch: str | None, quick: bool, jobs: int | None, as_json: bool
) -> None:
    """Run the recorded CUDA conformance cases through the port, and report what differs.

    They run on this machine's GPU, or else on the CPU. Give parts, such as `half`, or names, such as `sinf`, to run
    only those. The status is 1 if any case differs, does not build or does not run.

    \b
    Examples:
      portkit census --to hip --quick
      portkit census half sinf --to sycl
    """
    from portkit.translators.census.cases import select
    from portkit.translators.census.replay import replay
    from portkit.translators.census.results import recording

    cases = select(names, quick)
    with showing_progress(f"porting {len(cases)} cases to {target}"):
        result = replay(cases, target, arch, jobs or len(os.sched_getaffinity(0)))
    faults = [finding for finding in result.findings if finding.is_fault]
    counts = Counter(str(finding.outcome) for finding in result.findings)
    _, origin = recording()
    if as_json:
        report = {"ok": not faults, "evidence": str(result.evidence), "arch": result.arch, "compared_with": origin}
        others = [_as_json(finding) for finding in result.findings if finding.detail]
        print_json(report | {"counts": counts, "findings": others})
    else:
        for finding in faults:
            click.echo(f"{finding.case.name} {finding.outcome}: {finding.detail}\n    {finding.case}")
        _echo_refused(result.findings)
        totals = ", ".join(f"{outcome}: {count}" for outcome, count in counts.most_common())
        click.echo(f"{len(cases)} cases for {result.arch} ({result.evidence}) against {origin}; {totals}")
    sys.exit(1 if faults else 0)


def _as_json(finding: "Finding") -> dict[str, str]:
    case = finding.case
    return {
        "part": case.part,
        "name": case.name,
        "case": str(case),
        "outcome": finding.outcome,
        "detail": finding.detail,
    }


def _echo_refused(findings: "Sequence[Finding]") -> None:
    if names := dict.fromkeys(finding.case.name for finding in findings if finding.detail and not finding.is_fault):
        click.echo(f"`translate` refuses {', '.join(names)}")
