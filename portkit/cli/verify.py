"""`portkit verify`: port a program, run it, and compare it with the original."""

import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import click

from portkit.cli import json_option, print_json
from portkit.cli.run import WithArguments
from portkit.cli.translate import source_options
from portkit.errors import UnsupportedError
from portkit.evidence import Evidence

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
    """Port a program, run the port, and compare its output and exit status with the original's."""
    from portkit.translators import verify
    from portkit.translators.hip.draft import Settings
    from portkit.translators.hip.port import port_to_hip
    from portkit.translators.project.compile_commands import Flags
    from portkit.translators.project.layout import Placement
    from portkit.translators.project.loading import Request
    from portkit.translators.project.writing import write

    flags, run = Flags(include_dirs, defines), verify.Run(arguments, timeout)
    evidence, differences, origin, reason = Evidence.SKIPPED, [], None, "the program could not be ported"
    with tempfile.TemporaryDirectory(prefix="portkit-") as folder:
        scratch = Path(folder)
        port = port_to_hip(Request(files, flags), Placement(scratch / target), Settings(cuda_arch))
        diagnostics = [*port.diagnostics, *write(port)]
        for diagnostic in diagnostics if not as_json else ():
            click.echo(str(diagnostic), err=True)
        if not port.exit_status:
            expected = verify.recorded(expect) if expect else verify.run_original(files, flags, run, scratch / "cuda")
            try:
                actual, evidence = verify.run_port(port, files, arch, run, scratch / "port")
            except UnsupportedError as refusal:
                reason = refusal.diagnostic.message
            else:
                click.echo(actual.stderr, nl=False, err=True)
                differences, origin = verify.differences(expected, actual), expected.origin
    matches = origin is not None and not differences
    if as_json:
        verdict = {
            "ok": matches,
            "evidence": str(evidence),
            "reason": None if origin else reason,
            "compared_with": origin,
        }
        print_json(verdict | {"differences": differences, "diagnostics": [asdict(found) for found in diagnostics]})
    elif origin is None:
        click.echo(f"{files[0]}: not verified ({evidence}: {reason})")
    else:
        more = [f"... and {len(differences) - _MOST_LINES} more lines"] if len(differences) > _MOST_LINES else []
        verdict_line = f"{files[0]}: the port {'matches' if matches else 'differs from'} {origin} ({evidence})"
        click.echo("\n".join([*differences[:_MOST_LINES], *more, verdict_line]))
    sys.exit(0 if matches else port.exit_status or 1)
