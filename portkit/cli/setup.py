"""`portkit setup`: installs what a target needs."""

import logging
import sys

import click

from portkit.cli._json import json_option
from portkit.cli.doctor import TARGETS, report
from portkit.support.evidence import Evidence


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.command()
@click.argument("targets", nargs=-1, required=True, type=click.Choice(TARGETS))
@click.option("--reinstall", is_flag=True, help="Replace the copy in the cache with a new one.")
@json_option
def command(targets: tuple[str, ...], reinstall: bool, as_json: bool) -> None:
    """Install what a target needs, without root.

    Your own ROCm, oneAPI or CUDA toolkit is used if there is one; otherwise a compiler is unpacked into the cache.
    Python packages that the target lacks are added to this virtual environment.

    PORTKIT_HIP_VERSION, such as 7.2, chooses among HIP's releases, for this command and every other.
    """
    from portkit.backends.toolchains import ascend, cuda, gcc, hip, packages, sycl
    from portkit.backends.toolchains.installing import log

    installers = {"ascend": ascend.install, "cuda": cuda.install, "hip": hip.install, "sycl": sycl.install}
    progress = _Progress()
    log.addHandler(progress)
    log.setLevel(logging.INFO)
    try:
        for target in targets:
            packages.install(packages.missing("triton" if target == "ascend" else target), target)
            if target in ("cuda", "hip", "sycl"):
                gcc.install()
            if target in installers:
                installers[target](reinstall)
    finally:
        log.removeHandler(progress)
    if report(targets, as_json) == Evidence.SKIPPED:
        sys.exit(1)
