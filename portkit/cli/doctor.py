"""`portkit doctor`: what can run on this machine."""

import sys
from collections.abc import Sequence

import click

from portkit.cli._json import json_option, print_json
from portkit.support.evidence import Evidence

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
@json_option
def command(targets: tuple[str, ...], require: str | None, as_json: bool) -> None:
    """Say what each target can do here, and what would enable more.

    \b
    Examples:
      portkit doctor
      portkit doctor hip --require device
    """
    if report(targets or TARGETS, as_json) < Evidence[(require or "skipped").upper()]:
        click.echo(f"error: a target falls short of --require {require}; its `help` lines say what it needs", err=True)
        sys.exit(1)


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
