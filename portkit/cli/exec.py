"""`portkit exec`: runs a build where the CUDA toolkit is portkit's."""

import os
import signal
import sys
from typing import Any

import click

from portkit.cli._toolkit import toolkit_options, toolkit_variables


@click.command(context_settings={"allow_interspersed_args": False})
@toolkit_options
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(words: tuple[str, ...], **options: Any) -> None:
    """Run a build or a test with portkit's stand-in for the CUDA toolkit.

    An unmodified CUDA project then builds for AMD or Intel GPUs. The exit status is the command's.

    \b
    Examples:
      portkit exec --to hip --arch gfx942,gfx1100 -- cmake -B build
      portkit exec --to hip --cpu -- make test
    """
    environment = os.environ | toolkit_variables(**options)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the command would too.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, environment)
    except (OSError, ValueError) as error:
        click.echo(f"error[input]: cannot run `{words[0]}`: {getattr(error, 'strerror', error)}", err=True)
        sys.exit(126 if isinstance(error, PermissionError) else 127)
