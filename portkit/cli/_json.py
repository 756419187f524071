"""The `--json` option that every command has."""

import json

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON on standard output.")


def print_json(report: object) -> None:
    click.echo(json.dumps(report, indent=2))
