"""`portkit setup`: installs what a target needs."""

import logging
import sys
from contextlib import ExitStack

import click

from portkit.cli._json import json_option
from portkit.cli.doctor import TARGETS, report
from portkit.support.evidence import Evidence
from portkit.support.progress import showing_progress


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@click.command()
@click.argument("targets", nargs=-1, required=True, type=click.Choice(TARGETS))
@click.option("--reinstall", is_flag=True, help="Replace the copy in the cache. The old one stays if that fails.")
@json_option
def command(targets: tuple[str, ...], reinstall: bool, as_json: bool) -> None:
    """Install what a target needs, without root.

    Your own ROCm, oneAPI or CUDA toolkit is used if there is one; otherwise a compiler is unpacked into the cache.
    Python packages that the target lacks are added to this virtual environment.

    PORTKIT_HIP_VERSION, such as 7.2, chooses among HIP's releases, for this command and every other.

    \b
    Examples:
      portkit setup hip sycl
      PORTKIT_HIP_VERSION=7.2 portkit setup hip
    """
    from portkit.backends.toolchains import (
        ascend,
        cpu_libraries,
        cuda,
        gcc,
        hip,
        oneapi_libraries,
        openmp,
        packages,
        sycl,
    )
    from portkit.backends.toolchains.installing import log

    installers = {"ascend": ascend.install, "cuda": cuda.install, "hip": hip.install, "sycl": sycl.install}
    progress = _Progress()
    log.addHandler(progress)
    log.setLevel(logging.INFO)
    with ExitStack() as stack:
        stack.callback(log.removeHandler, progress)
        stack.enter_context(showing_progress(f"setting up {', '.join(targets)}"))
        for target in targets:
            packages.install(packages.missing("triton" if target == "ascend" else target), target)
            if target in ("cuda", "hip", "sycl"):
                gcc.install()
            if target in installers:
                installers[target](reinstall)
            if target == "hip":
                cpu_libraries.install(reinstall)
            if target in ("hip", "sycl"):
                openmp.install(hip.require().clang if target == "hip" else sycl.require().icpx)
            if target == "sycl":
                oneapi_libraries.install(sycl.require().root, reinstall)
    if report(targets, as_json) == Evidence.SKIPPED:
        sys.exit(1)
