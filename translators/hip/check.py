"""Compiles a port with the HIP compiler."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from portkit.backends.toolchains import hip
from portkit.diagnostics import Diagnostic, Location
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.loading import shown
from portkit.translators.result import Port

_ERROR = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?error: (.*)$", re.MULTILINE)
_MOST_ERRORS = 5


def compiler_flags(flags: Flags) -> list[str]:
    return [*(f"-I{folder}" for folder in flags.include_dirs), *(f"-D{define}" for define in flags.defines)]


def check_port(port: Port, arch: str) -> list[Diagnostic]:
    """What the compiler says against the port's translation units, once they are written."""
    hip.require()
    jobs = [(file.destination, compiler_flags(file.flags), arch) for file in port.files if file.flags]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(
            dict.fromkeys(error for errors in pool.map(lambda job: compile_errors(*job), jobs) for error in errors)
        )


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
    if done.returncode == 0:
        return []
    found = [
        Diagnostic("error", "compile", message, Location(str(shown(Path(file))), int(line), int(column)))
        for file, line, column, message in dict.fromkeys(_ERROR.findall(done.stderr))
    ]
    whole = Diagnostic("error", "compile", done.stderr.strip()[:2000], Location(str(shown(path)), 1))
    return found[:_MOST_ERRORS] or [whole]
