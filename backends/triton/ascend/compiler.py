"""Has Huawei's compiler lower a kernel and plan its on-chip memory. Machine code would need the CANN toolkit."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.cache import cached
from portkit.backends.toolchains import ascend
from portkit.backends.triton.arguments import Parameter
from portkit.support.errors import CompileError, ScheduleError

_OPTIONS = tuple(
    f"--enable-{name}=true"
    for name in ("auto-multi-buffer", "hfusion-compile", "hivm-compile", "triton-kernel-compile")
)
_PLANNED = "module.hivm.opt.mlir"
_OVERFLOW = re.compile(r"\b(\w+) overflow, requires (\d+) bits while (\d+) bits")
_SECONDS = 240


def plan_memory(source: str, name: str, parameters: Sequence[Parameter], arch: str) -> bytes:
    """The kernel as HIVM, each buffer at its address. Raises ScheduleError if they do not fit."""
    toolchain = ascend.require()
    signature = {one.name: one.type for one in parameters if one.type != "constexpr"}
    constants = {one.name: int(one.argument) for one in parameters if one.type == "constexpr"}
    description = json.dumps([arch, name, signature, constants])

    def build() -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            folder, script = Path(scratch), Path(__file__).with_name("to_linalg.py")
            (folder / "kernel.py").write_text(source, "utf-8")
            lowered = _run([toolchain.python, "-ISB", script, toolchain.packages, "kernel.py", description], folder)
            if lowered.returncode:
                raise CompileError(f"Huawei's Triton could not lower {name}:\n{_gist(lowered)}")
            (folder / "kernel.mlir").write_text(lowered.stdout, "utf-8")
            words = ["kernel.mlir", f"--target={arch}", *_OPTIONS, "--save-temps=temps", "-o", "kernel"]
            # Without CANN it fails in its last step, whatever came before.
            planned = _run([toolchain.compiler, *words], folder)
            if (folder / "temps" / _PLANNED).exists():
                return (folder / "temps" / _PLANNED).read_bytes()
        if overflow := _OVERFLOW.search(planned.stderr):
            return overflow[0].encode()
        raise CompileError(f"Huawei's compiler rejected {name} for {arch}:\n{_gist(planned)}")

    result = cached("ascend", [toolchain.identity, *_OPTIONS, description, source], build)
    if overflow := _OVERFLOW.match(result.decode(errors="replace")):
        needed, limit = (int(bits) // 8 for bits in overflow.groups()[1:])
        message = f"{name} needs {needed} bytes of the buffer {overflow[1].upper()}, and {arch} has {limit}"
        raise ScheduleError(message, "choose smaller tiles")
    return result


def _run(command: Sequence[str | Path], folder: Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise CompileError(f"{Path(command[0]).name} had not finished after {_SECONDS} s") from None


def _gist(done: subprocess.CompletedProcess[str]) -> str:
    lines = [line[:300] for line in done.stderr.splitlines() if line.strip()]
    complaints = [line for line in lines if re.search(r"error|ERROR|Assertion", line) and "hivmc" not in line]
    return "\n".join(complaints[:6] or lines[-12:]) or f"it ended with status {done.returncode}"
