"""Compiles a port with the SYCL compiler."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.toolchains import sycl
from portkit.support.diagnostics import Diagnostic
from portkit.translators.porting.check import check_units, compiler_errors
from portkit.translators.result import Port


def check_port(port: Port, arch: str) -> list[Diagnostic]:
    """What the compiler says against the port's translation units. `arch` plays no part: the result is SPIR-V."""
    sycl.require()
    return check_units(port, compile_errors)


def compile_errors(path: Path, flags: Sequence[str]) -> list[Diagnostic]:
    toolchain = sycl.require()
    with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
        command = [*toolchain.port_command(), "-w", "-fno-color-diagnostics", *flags, "-c", "-x", "c++", str(path)]
        command += ["-o", os.path.join(scratch, "port.o")]
        done = subprocess.run(command, env=toolchain.env, capture_output=True, text=True, errors="replace")
    return compiler_errors(done, path)
