"""`portkit env`: prints the environment of `portkit exec`."""

import shlex
from typing import Any

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._toolkit import toolkit_options, toolkit_variables


@click.command()
@toolkit_options
@click.option("--plain", is_flag=True, help="Print NAME=VALUE lines, as GitHub's GITHUB_ENV takes them.")
@json_option
def command(plain: bool, as_json: bool, **options: Any) -> None:
    """Print the variables that `portkit exec` sets, for a shell or a CI job.

    \b
    Example:
      eval "$(portkit env --to hip)"
    """
    found = toolkit_variables(**options)
    if as_json:
        print_json(found)
        return
    for name, value in found.items():
        click.echo(f"{name}={value}" if plain else f"export {name}={shlex.quote(value)}")
