"""The `portkit` command. Each subcommand is the `command` of the module that has its name."""

import importlib
import itertools
import pkgutil
import sys
from dataclasses import asdict
from typing import Any

import click

from portkit.cli._json import print_json
from portkit.support.errors import PortkitError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # What follows `--` belongs to the program being run.
        wants_json = "--json" in itertools.takewhile("--".__ne__, ctx.args)
        try:
            return super().invoke(ctx)
        except PortkitError as error:
            click.echo(str(error), err=True)
            if wants_json:
                print_json({"error": asdict(error.diagnostic)})
            sys.exit(error.exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="portkit")
def main() -> None:
    """Take GPU kernels across vendors.

    \b
    Examples:
      portkit translate saxpy.cu --to hip
      portkit check kernels.py
      portkit doctor
    """
