"""`portkit tune`: finds fast schedules, and writes them to portkit.lock."""

import contextlib
import math
import sys
from pathlib import Path

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._reports import ReportPath
from portkit.cli._workloads import read_workloads, workload_options
from portkit.cli.check import ray_option
from portkit.packaging.project import read_project
from portkit.support.errors import InputError
from portkit.support.progress import showing_progress

_INTERRUPTED = 130


@click.command()
@click.argument("sources", metavar="[SPEC.py[:NAME]]...", nargs=-1)
@workload_options
@click.option("--profile", "profiles", multiple=True, help="A profile's name or file. [default: this machine's]")
@click.option(
    "--seconds", default=60.0, show_default=True, help="The most seconds to spend on one kernel at one shape."
)
@click.option("--lock", type=ReportPath(), metavar="FILE", help="The lock to write. [default: the project's]")
@ray_option
@json_option
def command(
    sources: tuple[str, ...],
    shapes: tuple[str, ...],
    dtypes: tuple[str, ...],
    scalars: tuple[str, ...],
    targets: tuple[str, ...],
    backward: bool,
    profiles: tuple[str, ...],
    seconds: float,
    lock: Path | None,
    address: str | None,
    as_json: bool,
) -> None:
    """Search for each kernel's fastest schedule, and keep it in portkit.lock, where calls find it.

    With no SPEC, the `specs` and `profiles` of [tool.portkit] in ./pyproject.toml are tuned. For a chip that is not in
    this machine, the lock gets a model's choice, marked as untuned.

    \b
    Examples:
      portkit tune kernels.py --shape m=4096,n=4096,k=512 --dtype bf16
      portkit tune --seconds 10
    """
    from portkit.packaging.listed import listed_kernels
    from portkit.profiles import load_profile
    from portkit.tuning.remote import tune_on_cluster
    from portkit.tuning.tuner import Outcome, lock_for, require_usable, tune_here

    if not 0 < seconds < math.inf:
        raise InputError(f"--seconds is {seconds:g}", "give a positive number")
    if not sources:
        project = read_project(Path("pyproject.toml"))
        sources, profiles, backward = tuple(listed_kernels(project.specs)), profiles or project.profiles, True
    chips = [load_profile(profile) for profile in profiles]
    workloads = [(one, lock or lock_for(one)) for one in read_workloads(sources, shapes, dtypes, scalars, backward)]
    for workload, path in workloads:
        workload.call()  # Mistakes in the spec or its sizes are reported before anything slow starts.
        require_usable(path)

    outcomes: list[Outcome] = []
    status = 0
    if address is None:
        coming = tune_here(workloads, targets, chips, seconds)
    else:
        coming = tune_on_cluster(workloads, targets, chips, seconds, address, lambda news: print(news, file=sys.stderr))
    try:
        with contextlib.closing(coming), showing_progress("tuning"):
            for outcome in coming:
                outcomes.append(outcome)
                print(outcome, file=sys.stderr if as_json else sys.stdout, flush=True)
    except KeyboardInterrupt:
        click.echo("Interrupted. The lock keeps the best schedules that were checked so far.", err=True)
        status = _INTERRUPTED
    if as_json:
        print_json({"results": [outcome.as_data() for outcome in outcomes], "interrupted": bool(status)})
    for path in dict.fromkeys(one.path for one in outcomes if one.choice and not one.kept):
        click.echo(f"Wrote {path}", err=as_json)
    sys.exit(status or int(any(outcome.choice is None for outcome in outcomes)))
