"""`portkit run`: builds a program and runs it."""

import signal
import sys
from dataclasses import asdict

import click

from portkit.cli._json import json_option, print_json
from portkit.support.errors import InputError
from portkit.support.evidence import without

_SIGNALS = {128 + number: number.name for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)}


class WithArguments(click.Command):
    """Keeps what follows `--` apart from the files."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        remaining = super().parse_args(ctx, args[:end])
        ctx.params["arguments"] = args[end + 1 :]
        return remaining

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARGS]"]


@click.command(cls=WithArguments)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--profile", metavar="P", help="The chip to build for: a profile's name or file.")
@click.option("--arch", metavar="ARCH", help="The same by architecture, such as gfx1100 or sm_90.")
@click.option("--target", type=click.Choice(["cuda", "hip", "sycl"]), help="The language, if not that of the suffix.")
@click.option("-I", "include_dirs", metavar="DIR", multiple=True, help="Look for headers here.")
@click.option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, help="Define a macro.")
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0, 1e6, min_open=True), help="Stop it after this.")
@json_option
def command(
    files: tuple[str, ...],
    arguments: list[str],
    profile: str | None,
    arch: str | None,
    target: str | None,
    include_dirs: tuple[str, ...],
    defines: tuple[str, ...],
    timeout: float | None,
    as_json: bool,
) -> None:
    """Build a .cu, .hip or .sycl.cpp program and run it.

    It runs on a GPU if there is one, else on the CPU. Standard output and the exit status are the program's.

    \b
    Examples:
      portkit run saxpy.hip --arch gfx1100
      portkit run main.hip more.cpp -I include -D N=8 -- input.txt
    """
    from portkit.backends.programs import run_program, target_of
    from portkit.profiles import load_profile, require_target

    if profile and arch:
        raise InputError("--profile and --arch both name the chip", "give one of them")
    target = target or target_of(files)
    if profile:
        chip = load_profile(profile)
        require_target(chip, target)
        arch = chip.arch
    result = run_program(
        files,
        target=target,
        arch=arch,
        args=arguments,
        include_dirs=include_dirs,
        defines=defines,
        timeout=timeout,
        capture=as_json,
    )
    if as_json:
        print_json(asdict(result) | {"evidence": str(result.evidence)})
    else:
        crash = f", and its host code died of {_SIGNALS[result.exit_status]}" if result.exit_status in _SIGNALS else ""
        rest = crash + without(result.libraries_not_run)
        click.echo(f"portkit: {files[0]} {result.evidence} ({target}, {result.arch}){rest}", err=True)
    sys.exit(result.exit_status)
