"""`portkit explain`: what a call would launch, and what would make it slow."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._workloads import read_workloads, workload_options

if TYPE_CHECKING:
    from portkit.compiler.explanation import Explanation, LaunchFacts


@click.command()
@click.argument("sources", metavar="SPEC.py[:NAME]...", nargs=-1, required=True)
@workload_options
@click.option("--profile", help="A hardware profile's name or file, or an architecture. [default: the target's]")
@json_option
def command(
    sources: tuple[str, ...],
    shapes: tuple[str, ...],
    dtypes: tuple[str, ...],
    scalars: tuple[str, ...],
    targets: tuple[str, ...],
    backward: bool,
    profile: str | None,
    as_json: bool,
) -> None:
    """Show what a kernel launches at some shape, how long that should take, and the lines that make it slow.

    It needs no GPU. SPEC may also be the name of a library kernel.

    \b
    Examples:
      portkit explain softmax --shape rows=1,cols=151936 --dtype bf16 --profile hopper
    """
    from portkit.backends.protocol import Job
    from portkit.compiler.explanation import explain
    from portkit.compiler.schedule import Schedule
    from portkit.ir.variant import classify
    from portkit.profiles import choose_profile, load_profile, require_dtypes, require_target
    from portkit.runtime.locks.lookup import with_locked_schedule
    from portkit.support.nesting import refusing_deep_nesting

    given, reports = load_profile(profile) if profile else None, []
    for workload in read_workloads(sources, shapes, dtypes, scalars, backward):
        call = workload.call()
        for target in targets or [given.targets[0] if given else "cuda"]:
            chip = given or choose_profile(target)
            require_target(chip, target)
            require_dtypes(chip, call.program)
            job = Job(call.program, classify(call.program, call.geometries, call.values), chip, Schedule())
            job = with_locked_schedule(job, target)
            with refusing_deep_nesting(call.program.name):
                explanation = explain(call.program, job.options(target), call.values)
            schedule = "default" if job.schedule == Schedule() else "tuned"
            report = {"call": workload.label, "target": target, "profile": chip.name, "schedule": schedule}
            reports.append((report, explanation))
    if as_json:
        print_json({"calls": [report | asdict(explanation) for report, explanation in reports]})
    else:
        click.echo("\n\n".join("\n".join(_lines(report, explanation)) for report, explanation in reports))


def _lines(report: dict[str, str], explanation: "Explanation") -> Iterator[str]:
    yield "{call}, as {target} on {profile}, with the {schedule} schedule".format(**report)
    for number, launch in enumerate(explanation.launches, 1):
        place = f", from {launch.location.path}:{launch.location.line}" if launch.location else ""
        yield f"\nlaunch {number} of {len(explanation.launches)}{place}"
        yield from (f"  {name:<14}{text}" for name, text in _rows(launch).items() if text)
    if workspaces := [f"{name} ({_size(size)})" for name, size in explanation.workspace_bytes.items()]:
        yield f"\nworkspaces: {', '.join(workspaces)}"
    total = sum(launch.microseconds for launch in explanation.launches)
    yield f"\nAbout {total:,.1f} µs in all. That is the cost model's estimate; `portkit bench` measures."
    yield from (f"\n{diagnostic}" for diagnostic in explanation.slow_paths)


def _rows(launch: "LaunchFacts") -> dict[str, str]:
    turns = f", which take {launch.programs:,} tiles in turn" * (launch.programs > launch.blocks)
    roofline = f"the roofline is {launch.roofline_microseconds:,.1f} µs"
    return {
        "grid": f"{_count(launch.blocks, 'block')} of {_count(launch.warps, 'warp')}{turns}",
        "chip": f"{launch.share_of_chip:.0%} of the multiprocessors, with room for {launch.resident} on each",
        "tiles": ", ".join(f"{name} = {size}" for name, size in launch.tiles.items()),
        "instructions": ", ".join(launch.instructions or ()),
        "registers": f"about {launch.registers} a thread",
        "shared memory": "" if launch.shared_bytes is None else _size(launch.shared_bytes),
        "bytes moved": _size(launch.memory_bytes),
        "time": f"about {launch.microseconds:,.1f} µs, most of it for {launch.bound}; {roofline}",
    }


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _size(count: int) -> str:
    unit = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**unit:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[unit]}"
