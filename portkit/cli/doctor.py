"""`portkit doctor`: what can run on this machine."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._reports import MARKDOWN, ReportPath
from portkit.support.evidence import Evidence
from portkit.support.outputs import Writer, is_stream

TARGETS = ("cuda", "hip", "sycl", "triton", "ascend")
_ABILITIES = {
    Evidence.SKIPPED: "can be rendered, but not compiled",
    Evidence.COMPILED: "compiles, but cannot run",
    Evidence.CPU: "runs on the CPU",
    Evidence.DEVICE: "runs on the device",
}


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(TARGETS))
@click.option(
    "--require", type=click.Choice(("device", "cpu", "compiled")), help="Exit with status 1 if a target can do less."
)
@click.option("--self-test", is_flag=True, help="Run samples of the library and the census, and write a report.")
@click.option(
    "--report",
    "path",
    type=ReportPath(),
    default="portkit-self-test.md",
    show_default=True,
    help="Where --self-test writes its report.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, 1e4, min_open=True),
    default=5.0,
    show_default=True,
    help="After this long, --self-test starts nothing more.",
)
@json_option
def command(
    targets: tuple[str, ...], require: str | None, self_test: bool, path: Path, minutes: float, as_json: bool
) -> None:
    """Say what each target can do here, and what would enable more.

    --self-test takes the targets that reach a GPU, or with none those that run on the CPU. The status is 1 if a step
    fails, or none passes.

    \b
    Examples:
      portkit doctor
      portkit doctor hip --require device
      portkit doctor --self-test
    """
    weakest = _self_test(targets, path, minutes, as_json) if self_test else report(targets or TARGETS, as_json)
    if weakest < Evidence[(require or "skipped").upper()]:
        click.echo(f"error: a target falls short of --require {require}; its `help` lines say what it needs", err=True)
        sys.exit(1)


def _self_test(targets: Sequence[str], path: Path, minutes: float, as_json: bool) -> Evidence:
    from portkit.backends.availability import availability
    from portkit.checking import self_test

    MARKDOWN.check(Writer(), path)
    statuses = [availability(target) for target in dict.fromkeys(targets or TARGETS)]
    chosen = [one for one in dict.fromkeys(targets) if one != "ascend"] or self_test.chosen_targets(statuses)
    commands, steps = self_test.commands_for(chosen), list[self_test.Step]()

    def write() -> None:
        MARKDOWN.write(Writer(), path, self_test.as_markdown(statuses, self_test.with_unfinished(steps, commands)))

    # A GPU that hangs may take the machine with it, so the report is always up to date.
    if not is_stream(path):
        write()
    for step in self_test.run(commands, 60 * minutes):
        steps.append(step)
        click.echo(f"[{len(steps)}/{len(commands)}] {step.command}: {step.verdict}; {step.summary}", err=True)
        if not is_stream(path):
            write()
    if is_stream(path):
        write()
    if as_json:
        print_json({"ok": self_test.has_passed(steps), "report": str(path), "steps": list(map(asdict, steps))})
    else:
        lack = "" if steps else "; no target can run here, and `portkit doctor` says what each needs"
        click.echo(f"{self_test.totals(steps)}{lack}. The report is {path}")
    if not self_test.has_passed(steps):
        sys.exit(1)
    return min(status.evidence for status in statuses if status.target in chosen)


def report(targets: Sequence[str], as_json: bool) -> Evidence:
    """Prints the state of `targets`, and returns the weakest."""
    from portkit.backends.availability import availability
    from portkit.backends.cache import cache_root

    statuses = [availability(target) for target in dict.fromkeys(targets)]
    if as_json:
        entries = {
            status.target: {"evidence": status.evidence.name.lower(), "found": status.found, "help": status.remedies}
            for status in statuses
        }
        print_json({"targets": entries, "cache": str(cache_root())})
    else:
        for status in statuses:
            click.echo(f"{click.style(status.target, bold=True)}: {_ABILITIES[status.evidence]}")
            for label, lines in (("found", status.found), ("help", status.remedies)):
                for line in lines:
                    click.echo(f"  {label}: {line}")
        click.echo(f"cache: {cache_root()}")
    return min(status.evidence for status in statuses)
