"""`portkit verify`: port a program, run it, and compare it with the original."""

import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from portkit.cli._json import json_option, print_json
from portkit.cli.run import WithArguments
from portkit.cli.translate import source_options
from portkit.support.evidence import without
from portkit.support.progress import showing_progress
from portkit.translators.targets import TARGETS

if TYPE_CHECKING:
    from portkit.translators.verify import Verdict

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MOST_LINES = 40


@click.command(cls=WithArguments)
@click.argument("files", metavar="FILE.cu...", nargs=-1, required=True, type=_FILE)
@source_options
@click.option("--expect", type=_FILE, help="What the original prints. Without it, the original is run on a GPU.")
@click.option("--arch", help="The GPU to build the port for, if not the one at hand or gfx942.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=600,
    show_default=True,
    help="For each run.",
)
@json_option
def command(
    files: tuple[Path, ...],
    arguments: list[str],
    target: str,
    include_dirs: tuple[Path, ...],
    defines: tuple[str, ...],
    cuda_arch: int,
    expect: Path | None,
    arch: str | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Port a program, run the port, and compare its output and exit status with the original's.

    \b
    Examples:
      portkit verify saxpy.cu --to hip --expect saxpy.txt
      portkit verify main.cu kernels.cu --to sycl -- input.txt
    """
    from portkit.translators import verify
    from portkit.translators.hip.draft import Settings
    from portkit.translators.project.compile_commands import Flags
    from portkit.translators.project.layout import Placement
    from portkit.translators.project.loading import Request
    from portkit.translators.writing import write

    chosen, flags, run = TARGETS[target], Flags(include_dirs, defines), verify.Run(arguments, timeout)
    if chosen.lifts and (expect or arguments):
        raise click.UsageError(f"--to {target} compares kernels on inputs of its own, so it takes no --expect or ARGS")
    with tempfile.TemporaryDirectory(prefix="portkit-") as folder, showing_progress("porting, building and running"):
        scratch = Path(folder)
        port = chosen.port(Request(files, flags), Placement(scratch / target), Settings(cuda_arch))
        port = replace(port, problems=(*port.problems, *write(port)))
        if chosen.lifts and not port.exit_status:
            port = chosen.check(port, arch)
        for diagnostic in port.diagnostics if not as_json else ():
            print(diagnostic, file=sys.stderr)
        if port.checked_for:
            verdict = verify.compare_kernels(port)
        elif port.exit_status:
            verdict = verify.Verdict(reason="the program could not be ported")
        else:
            expected = verify.recorded(expect) if expect else verify.run_original(files, flags, run, scratch / "cuda")
            verdict = verify.compare_program(port, files, expected, arch, run, scratch / "port")
    click.echo(verdict.stderr, nl=False, err=True)
    if as_json:
        print_json(
            {
                "ok": verdict.matches,
                "evidence": str(verdict.evidence),
                "libraries_not_run": verdict.libraries_not_run,
                "reason": verdict.reason,
                "compared_with": verdict.compared_with,
                "differences": verdict.differences,
                "diagnostics": [asdict(found) for found in port.diagnostics],
            }
        )
    else:
        click.echo(_described(files[0], verdict))
    sys.exit(0 if verdict.matches else port.exit_status or 1)


def _described(file: Path, verdict: "Verdict") -> str:
    if verdict.compared_with is None:
        return f"{file}: not verified ({verdict.evidence}: {verdict.reason})"
    lines = list(verdict.differences[:_MOST_LINES])
    if len(verdict.differences) > _MOST_LINES:
        lines.append(f"... and {len(verdict.differences) - _MOST_LINES} more lines")
    relation = "matches" if verdict.matches else "differs from"
    evidence = f"{verdict.evidence}{without(verdict.libraries_not_run)}"
    return "\n".join([*lines, f"{file}: the port {relation} {verdict.compared_with} ({evidence})"])
