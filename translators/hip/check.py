"""Compiles a port with the HIP compiler."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from portkit.backends.toolchains import hip
from portkit.support.diagnostics import Diagnostic
from portkit.translators.porting.check import check_units, compiler_errors
from portkit.translators.result import Port


def check_port(port: Port, arch: str) -> list[Diagnostic]:
    """What the compiler says against the port's translation units, once they are written."""
    hip.require()
    return check_units(port, partial(compile_errors, arch=arch))


def compile_errors(path: Path, flags: Sequence[str], arch: str) -> list[Diagnostic]:
    """Builds an object file, host and device side. Device code may use what other files define."""
    toolchain = hip.require()
    with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
        command = [*toolchain.command(arch), "-std=c++17", "-O2", "-w", "-fno-color-diagnostics", *flags, "-c"]
        command += [str(path), "-o", os.path.join(scratch, "port.o")]
        done = subprocess.run(command, env=toolchain.env, capture_output=True, text=True, errors="replace")
        if "undefined" in done.stderr and "lld" in done.stderr:
            command.append("-fgpu-rdc")
            done = subprocess.run(command, env=toolchain.env, capture_output=True, text=True, errors="replace")
    return compiler_errors(done, path)
