"""The options that `portkit exec` and `portkit env` share."""

import os
import re
from collections.abc import Callable
from typing import Any

import click


def _release(context: click.Context, parameter: click.Parameter, text: str) -> int:
    if not (parts := re.fullmatch(r"(1[1-3])(?:\.(\d))?", text)):
        raise click.BadParameter("give a release from 11.0 to 13.9, such as 12.4")
    return int(parts[1]) * 1000 + int(parts[2] or 0) * 10


def _listed(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [word for text in texts for word in re.split(r"[,;\s]+", text) if word]


_OPTIONS = (
    click.option("--to", "target", required=True, type=click.Choice(["hip", "sycl"]), help="What to build as."),
    click.option(
        "--arch",
        "arches",
        metavar="A,B",
        multiple=True,
        callback=_listed,
        help="AMD architectures.  [default: this machine's, else gfx942]",
    ),
    click.option("--cpu", is_flag=True, help="Build programs that run with no GPU."),
    click.option(
        "--cuda-arch",
        type=click.IntRange(500, 900),
        default=800,
        show_default=True,
        help="The NVIDIA GPU that the project is told it has, as __CUDA_ARCH__.",
    ),
    click.option(
        "--cuda-version",
        metavar="X.Y",
        default="12.0",
        show_default=True,
        callback=_release,
        help="The CUDA release that the project is told it has.",
    ),
    click.option(
        "--allow",
        "allowed",
        metavar="CODE,CODE",
        multiple=True,
        callback=_listed,
        help="Errors of the translator's, such as spin-loop, to give as warnings.",
    ),
)


def toolkit_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def toolkit_variables(**options: Any) -> dict[str, str]:
    """Makes the toolkit, if this is its first use."""
    from portkit.toolkit.environment import variables
    from portkit.toolkit.installing import open_toolkit

    return variables(open_toolkit(**options), options["cpu"], bool(options["arches"]), os.environ)
