"""`portkit build`: one wheel that holds a project's kernels compiled for every profile."""

from dataclasses import asdict
from pathlib import Path

import click

from portkit.cli._json import json_option, print_json
from portkit.support.errors import InputError
from portkit.support.outputs import Writer


@click.command()
@click.argument("root", metavar="[PROJECT]", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the wheel goes. [default: PROJECT/dist]",
)
@click.option(
    "--profile", "profiles", multiple=True, help="A chip to build for, in place of the project's. Repeatable."
)
@click.option("--force", is_flag=True, help="Replace a wheel that was edited, or that portkit did not write.")
@json_option
def command(root: Path, folder: Path | None, profiles: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Build the project's wheel, with its kernels compiled for each profile. No GPU is needed.

    It reads [tool.portkit] in pyproject.toml, and portkit.lock.

    \b
    Examples:
      portkit build
      portkit build examples/gated --profile hopper -o wheels
    """
    from portkit.packaging.plain import declared_backend
    from portkit.packaging.project import loose_ends, read_project
    from portkit.packaging.wheels import build_wheel

    if not (root / "pyproject.toml").is_file():
        raise InputError(f"there is no pyproject.toml in {root.resolve()}", "give the folder of a Python project")
    project = read_project(root / "pyproject.toml")
    chosen = [str(Path(text).resolve()) if Path(text).is_file() else text for text in profiles]
    report = build_wheel(project, declared_backend(root), folder or root / "dist", Writer(force=force), chosen)
    for warning in report.warnings:
        click.echo(f"warning: {warning}", err=True)
    for note in loose_ends(root / "pyproject.toml"):
        click.echo(f"note: {note}", err=True)
    if as_json:
        print_json(asdict(report) | {"wheel": str(report.wheel)})
        return
    for kernel in report.kernels:
        shapes = [",".join(f"{name}={size}" for name, size in shape.items()) for shape in kernel.shapes]
        files = ", ".join(f"{count} {kind}" for kind, count in kernel.files.items())
        click.echo(f"{kernel.kernel}\n  for     {'; '.join(kernel.programs)}")
        click.echo(f"  shapes  {'; '.join([*shapes, 'any'])}")
        click.echo(f"  files   {files}" + f" ({kernel.tuned_files} from the lock)" * bool(kernel.tuned_files))
    click.echo(f"Wrote {report.wheel} ({report.wheel.stat().st_size / 1e6:.1f} MB)")
