"""`portkit ci`: writes CI workflows, and merges their results."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from portkit.cli import json_option, print_json
from portkit.support.errors import InputError

if TYPE_CHECKING:
    from portkit.workflows.table import Table

_PYPROJECT = Path("pyproject.toml")
_output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also put the table in this Markdown file, in place of an earlier one. Its other text stays.",
)


@click.group(invoke_without_command=True)
@click.option("--provider", "providers", multiple=True, type=click.Choice(("github", "gitlab")), help="[default: both]")
@click.option("--check", "only_check", is_flag=True, help="Write nothing, and fail unless the files are up to date.")
@click.option("--force", is_flag=True, help="Replace files that were edited, or that portkit did not write.")
@json_option
@click.pass_context
def command(context: click.Context, providers: tuple[str, ...], only_check: bool, force: bool, as_json: bool) -> None:
    """Write GitHub Actions and GitLab CI workflows from [tool.portkit] in ./pyproject.toml."""
    if context.invoked_subcommand:
        return
    from portkit.workflows.files import render, write_text
    from portkit.workflows.jobs import SOURCE_VARIABLE
    from portkit.workflows.settings import read_settings

    settings = read_settings(_PYPROJECT)
    for provider in set(providers) - settings.files.keys():
        raise InputError(f"[tool.portkit.ci] has {provider} = false", "remove that line")
    workflows = [render(settings, provider) for provider in dict.fromkeys(providers or settings.files)]
    states: dict[Path, str] = {workflow.path: workflow.state() for workflow in workflows}
    if not only_check:
        if not force and (edited := [str(path) for path, state in states.items() if state == "edited"]):
            raise InputError(
                f"{' and '.join(edited)} would lose text that `portkit ci` did not write; nothing was changed",
                'pass --force, or choose another file under [tool.portkit.ci], as in gitlab = "ci/portkit.yml"',
            )
        for workflow in workflows:
            if states[workflow.path] != "current":
                write_text(workflow.path, workflow.text)
                states[workflow.path] = "written"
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
@json_option
def table(
    reports: tuple[Path, ...], sources: tuple[str, ...], profiles: tuple[str, ...], output: Path | None, as_json: bool
) -> None:
    """Merge reports of `portkit check --json`, or folders of them, into a table of kernels by profiles."""
    from portkit.checking.matrix import profiles_named
    from portkit.runtime.loading import find_kernels
    from portkit.workflows.results import read_reports
    from portkit.workflows.table import Table

    kernels = [kernel.spec.name for source in sources for kernel in find_kernels(source).values()]
    names = [profile.name for profile in profiles_named(profiles).values()]
    _show(Table.merge(*read_reports(reports), kernels, names), output, as_json)


@command.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@_output_option
@json_option
def summary(folder: Path, output: Path | None, as_json: bool) -> None:
    """Merge what this project's CI jobs left in FOLDER, and name the jobs that failed or are missing."""
    from portkit.workflows.jobs import jobs_of
    from portkit.workflows.results import read_jobs
    from portkit.workflows.settings import read_settings
    from portkit.workflows.table import Table

    settings = read_settings(_PYPROJECT)
    names = [profile.name for profile in settings.profiles]
    _show(Table.merge(*read_jobs(folder, jobs_of(settings)), profiles=names), output, as_json)


def _show(merged: "Table", output: Path | None, as_json: bool) -> None:
    from portkit.workflows.files import write_text

    if output:
        try:
            page = output.read_text("utf-8") if output.exists() else ""
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {output}: {error}") from None
        write_text(output, merged.placed_in(page))
    print_json(merged.as_data()) if as_json else click.echo(merged.as_markdown(), nl=False)
    sys.exit(0 if merged.has_passed else 1)
