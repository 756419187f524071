"""`portkit ci`: writes CI workflows, and merges their results."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._reports import ReportPath
from portkit.support.errors import InputError
from portkit.support.outputs import Writer
from portkit.support.paths import real
from portkit.support.seals import sealed_state

if TYPE_CHECKING:
    from portkit.workflows.table import Table

_PYPROJECT = Path("pyproject.toml")
_output_option = click.option(
    "--output",
    "-o",
    type=ReportPath(),
    help="Also put the table in this Markdown file, in place of an earlier one. Its other text stays.",
)
_force_option = click.option("--force", is_flag=True, help="Replace the earlier table even if it was edited.")


@click.group(invoke_without_command=True)
@click.option(
    "--provider",
    "providers",
    multiple=True,
    type=click.Choice(("github", "gitlab")),
    help="Write only this one's file.",
)
@click.option("--check", "only_check", is_flag=True, help="Write nothing, and fail unless the files are up to date.")
@click.option("--force", is_flag=True, help="Replace files that were edited, or that portkit did not write.")
@json_option
@click.pass_context
def command(context: click.Context, providers: tuple[str, ...], only_check: bool, force: bool, as_json: bool) -> None:
    """Write GitHub Actions and GitLab CI workflows from [tool.portkit] in ./pyproject.toml.

    A CUDA project that is built by CMake, Make or setup.py needs no settings.
    """
    if context.invoked_subcommand:
        return
    from portkit.workflows.files import render
    from portkit.workflows.jobs import SOURCE_VARIABLE
    from portkit.workflows.settings import read_settings

    settings = read_settings(_PYPROJECT)
    for provider in set(providers) - settings.files.keys():
        raise InputError(f"[tool.portkit.ci] has {provider} = false", "remove that line")
    workflows = [render(settings, provider) for provider in dict.fromkeys(providers or settings.files)]
    files = {one.path: (one.text.encode(), sealed_state(one.path, one.text)) for one in workflows}
    states = {path: "edited" if state == "foreign" else str(state) for path, (_, state) in files.items()}
    if not only_check:
        # Such a file is not a workflow, whatever [tool.portkit.ci] says.
        others = [path for path in files if real(path).suffix not in (".yml", ".yaml")]
        Writer([_PYPROJECT], force, sheltered=others).write(files)
        states = {path: state if state == "current" else "written" for path, state in states.items()}
        if not settings.install:
            advice = f"set `install` under [tool.portkit.ci], or the CI variable {SOURCE_VARIABLE}"
            click.echo(f"note: the jobs need the path or URL of portkit: {advice}", err=True)
    is_current = set(states.values()) <= {"current", "written"}
    if as_json:
        print_json({"current": is_current, "files": {str(path): state for path, state in states.items()}})
    else:
        for path, state in states.items():
            click.echo(f"{path}: {state}")
    if not is_current:
        click.echo("help: run `portkit ci`, and commit what it writes", err=True)
        sys.exit(1)


@command.command()
@click.argument("reports", metavar="REPORT.json...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--kernel", "sources", multiple=True, metavar="SPEC", help="Give these a row, checked or not.")
@click.option("--profile", "profiles", multiple=True, help="Give this a column, checked or not.")
@_output_option
@_force_option
@json_option
def table(
    reports: tuple[Path, ...],
    sources: tuple[str, ...],
    profiles: tuple[str, ...],
    output: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Merge reports of `portkit check --json`, or folders of them, into a table of kernels by profiles.

    \b
    Example:
      portkit ci table laptop.json h100.json results/ -o support.md
    """
    from portkit.checking.matrix import profiles_named
    from portkit.packaging.listed import listed_kernels
    from portkit.workflows.results import read_reports
    from portkit.workflows.table import Table

    kernels = [kernel.spec.name for kernel in listed_kernels(sources, with_library=False).values()]
    names = [profile.name for profile in profiles_named(profiles).values()]
    _show(Table.merge(*read_reports(reports), kernels, names), output, Writer(reports, force), as_json)


@command.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@_output_option
@_force_option
@json_option
def summary(folder: Path, output: Path | None, force: bool, as_json: bool) -> None:
    """Merge what this project's CI jobs left in FOLDER, and name the jobs that failed or are missing.

    \b
    Example:
      portkit ci summary portkit-results -o summary.md
    """
    from portkit.workflows.jobs import jobs_of, project_jobs
    from portkit.workflows.results import read_jobs
    from portkit.workflows.settings import read_settings
    from portkit.workflows.table import Table

    settings = read_settings(_PYPROJECT)
    results, gaps = read_jobs(folder, jobs_of(settings))
    merged = Table.merge(results, gaps, profiles=[profile.name for profile in settings.profiles])
    builds = {job.name for job in project_jobs(settings)} - {gap.name for gap in gaps}
    _show(replace(merged, builds=tuple(sorted(builds))), output, Writer([_PYPROJECT], force), as_json)


def _show(merged: "Table", output: Path | None, writer: Writer, as_json: bool) -> None:
    from portkit.workflows.page import write_section

    if output:
        write_section(merged.as_markdown(), output, writer)
    print_json(merged.as_data()) if as_json else click.echo(merged.as_markdown(), nl=False)
    sys.exit(0 if merged.has_passed else 1)
