"""Builds a whole HIP program for the CPU: its host code as it is, its kernels retargeted, and our libamdhip64."""

import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from portkit.backends.hip.executor.build import DEVICE_FLAGS, Builder, builder_for
from portkit.backends.hip.executor.llvm import parse_module
from portkit.backends.hip.executor.preamble import runtime_preamble
from portkit.backends.hip.executor.retarget import undefined_symbols
from portkit.backends.hip.executor.tools import scratch_folder
from portkit.backends.toolchains import hip
from portkit.support.errors import CompileError, UnsupportedError

_HOST_FLAGS = ("-O2", "-fPIE", "--cuda-host-only")
_ROCM_FUNCTION = re.compile(r"undefined symbol: ((?:__)?(?:hip|roc|nccl|miopen)[^\s(]*)")
_ONLY_COMMON = "the program does compile; the executor stands in for the common calls of HIP and its libraries"
# Those that the executor stands in for, by what their symbols match.
_LIBRARIES = {"hipBLAS": "hipblas(?!Lt)", "hipBLASLt": "hipblasLt", "MIOpen": "miopen"}
_LIBRARIES |= {f"hip{name.upper()}": f"hip{name}" for name in ("fft", "rand", "rtc", "solver", "sparse")}


@dataclass(frozen=True)
class _Unit:
    builder: Builder
    arch: str
    flags: tuple[str, ...]
    source: Path
    number: int
    scratch: Path

    def device_side(self) -> str:
        return self._compile(DEVICE_FLAGS, "-S", "-emit-llvm", "-o", "-")

    def host_side(self) -> Path:
        """Where the code object would be embedded goes the number of the library that holds the kernels."""
        name, output = self.scratch / f"{self.number}.name", self.scratch / f"{self.number}.o"
        name.write_text(f"{self.number}\0")
        embed = ("-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(name))
        self._compile(_HOST_FLAGS, *embed, "-c", "-o", str(output))
        return output

    def _compile(self, side: Sequence[str], *output: str) -> str:
        command = [*self.builder.toolchain.command(self.arch), "-std=c++17", "-w", *side]
        include_dirs = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        if len(include_dirs) == len(self.flags) and (preamble := runtime_preamble(self.source, include_dirs)):
            command += self.builder.precompiled(command, preamble)
        # The identifier keeps this unit's static kernels and variables apart from those of the others.
        command += [*self.flags, f"-cuid=unit{self.number}", *output, str(self.source)]
        return self.builder.run(command, str(self.source))


def build_for_cpu(sources: Sequence[Path], arch: str, flags: Sequence[str], executable: Path) -> tuple[str, ...]:
    """Writes `executable`, and beside it the libraries that it loads. Returns those of ROCm's that it does without."""
    builder = builder_for(hip.require(for_cpu=True))
    with scratch_folder() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        in_hip = [source for source in sources if source.suffix != ".c"]
        units = [_Unit(builder, arch, tuple(flags), source, number, scratch) for number, source in enumerate(in_hip)]
        libraries = [executable.with_name(f"{executable.name}.kernels{unit.number}.so") for unit in units]
        for library in libraries:
            library.unlink(missing_ok=True)
        host_sides = pool.map(_Unit.host_side, units)
        modules = list(pool.map(_Unit.device_side, units))
        if len(units) > 1 and any(undefined_symbols(parse_module(module)) for module in modules):
            list(host_sides)
            units = [replace(unit, flags=(*flags, "-fgpu-rdc")) for unit in units]
            host_sides = pool.map(_Unit.host_side, units)
            modules = [builder.joined(list(pool.map(_Unit.device_side, units)), arch)]
            for library in libraries[1:]:
                library.symlink_to(libraries[0].name)
        for module, library in zip(modules, libraries, strict=False):
            builder.kernels_library(module, arch, library, optimise=True)
        objects = list(host_sides)
        if len(modules) < len(units):
            objects.append(_shared_handles(builder, objects, scratch))
        for source in (source for source in sources if source.suffix == ".c"):
            objects.append(scratch / f"{len(objects)}.o")
            builder.run([*builder.toolchain.c_command(), *flags, "-c", source, "-o", objects[-1]], str(source))
        return _link(builder, objects, executable)


def _shared_handles(builder: Builder, objects: Sequence[Path], scratch: Path) -> Path:
    """Host code for linked device code leaves it to the device linker to define where its module is noted."""
    undefined = _undefined(builder, objects)
    source = scratch / "handles.s"
    lines = [f".comm {name}, 8, 8" for name in set(re.findall(r"__hip_gpubin_handle\w*", undefined))]
    source.write_text("\n".join([*lines, ""]))
    return source


def _undefined(builder: Builder, objects: Sequence[Path]) -> str:
    return builder.run([builder.toolchain.tool("llvm-nm"), "--undefined-only", *objects], "the program")


def _link(builder: Builder, objects: Sequence[Path], executable: Path) -> tuple[str, ...]:
    undefined = _undefined(builder, [path for path in objects if path.suffix == ".o"])
    replaced = tuple(name for name, symbols in _LIBRARIES.items() if re.search(f" U {symbols}", undefined))
    runtime = [*([builder.libraries] if replaced else []), builder.api, builder.core]
    shutil.copyfile(builder.core, executable.with_name("libportkit_core.so"))
    options = ["-fuse-ld=lld", "-pie", "-pthread", "-Wl,-rpath,$ORIGIN", "-ldl", "-o", str(executable)]
    try:
        builder.run([builder.toolchain.clang, *objects, *runtime, *options], "the program")
    except CompileError as error:
        if missing := sorted(set(_ROCM_FUNCTION.findall(error.diagnostic.message))):
            raise UnsupportedError(f"the CPU executor does not have {', '.join(missing)}", _ONLY_COMMON) from error
        raise
    return replaced
