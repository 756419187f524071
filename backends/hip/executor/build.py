"""The compiler runs that take HIP's device code to a library for this CPU, and those that build the runtime."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.cache import cached, cached_file
from portkit.backends.hip.executor.llvm import parse_module
from portkit.backends.hip.executor.retarget import retarget, undefined_symbols
from portkit.backends.hip.executor.tools import run_tool, scratch_folder
from portkit.backends.toolchains import cpu_libraries, hip
from portkit.support.errors import CompileError, UnsupportedError

_HERE = Path(__file__).parent
_RUNTIME = _HERE / "runtime"
# Each includes the headers of those before it.
_PARTS = ("core", "api", "libraries")
_LEVEL_3 = {"avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}
_LINE_TABLES = ("-gline-tables-only", "-fdebug-compilation-dir=.")
DEVICE_FLAGS = ("-O3", *_LINE_TABLES, "--cuda-device-only", "-include", str(_RUNTIME / "prelude.h"))


class Builder:
    def __init__(self, toolchain: hip.HipToolchain) -> None:
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            raise UnsupportedError("the CPU executor for HIP runs on Linux on x86-64 only")
        self.toolchain = toolchain
        self._headers: dict[tuple[str, ...], Path] = {}
        # Not `native`, whose bfloat16 conversion may flush denormals.
        self._cpu = "x86-64-v3" if _LEVEL_3.issubset(Path("/proc/cpuinfo").read_text().split()) else "x86-64-v2"

    def run(self, command: Sequence[str | Path], what: str, folder: Path | None = None) -> str:
        return run_tool(command, self.toolchain.env, what, folder)

    @functools.cached_property
    def key(self) -> list[str]:
        """What every kernel built here depends on."""
        return [self.toolchain.identity, self.core.name, _digest([*_HERE.glob("*.py"), _RUNTIME / "prelude.h"])]

    @functools.cached_property
    def core(self) -> Path:
        """The library that runs kernels."""
        return self._runtime_library("core", ["-O2", "-Wl,-soname,libportkit_core.so"])

    @functools.cached_property
    def api(self) -> Path:
        """The object file that stands in for libamdhip64."""
        return self._runtime_library("api", self._object_flags)

    @functools.cached_property
    def libraries(self) -> Path:
        """The one that stands in for hipBLAS and ROCm's other libraries."""
        paths = {"OPENBLAS": cpu_libraries.openblas(), "FFTW": cpu_libraries.fftw(), "PYTHON": Path(sys.executable)}
        defines = [f"-DPORTKIT_{name}={_c_string(path)}" for name, path in paths.items()]
        return self._runtime_library("libraries", [*self._object_flags, *defines])

    @property
    def _object_flags(self) -> list[str]:
        return ["-O1", "-c", "-D__HIP_PLATFORM_AMD__", *(f"-idirafter{each}" for each in self.toolchain.include_dirs)]

    def kernels_library(self, gpu_ir: str, arch: str, output: Path, optimise: bool = False) -> None:
        """Builds `gpu_ir` for the GPU, which proves that it can be and gives its resources, and then for the CPU.

        The IR is already optimised. Optimising in the two backends too takes three times as long.
        """
        tool, what = self.toolchain.tool, "the kernels for the CPU"
        module = parse_module(gpu_ir)
        if missing := undefined_symbols(module):
            names = self.run([tool("llvm-cxxfilt"), *missing], what).splitlines()
            raise CompileError(f"device code uses what no source file defines: {', '.join(names)}")
        with scratch_folder() as folder:
            self._assemble(gpu_ir, folder / "gpu", [f"-mcpu={arch}"], (3,) if optimise else (0, 3), f"HIP for {arch}")
            resources = self.toolchain.resources((folder / "gpu.o").read_bytes())
            cpu_ir = retarget(module, arch, resources, self._symbols, self._library_folders)
            target = ["-mtriple=x86_64-linux-gnu", f"-mcpu={self._cpu}", "-relocation-model=pic"]
            self._assemble(cpu_ir, folder / "cpu", target, (1, 0) if optimise else (0, 1), what)
            self.run([tool("ld.lld"), "-shared", "-z", "now", folder / "cpu.o", self.core, "-o", output], what)

    def joined(self, modules: Sequence[str], arch: str) -> str:
        """One module, for device code that calls from file to file."""
        tool, what = self.toolchain.tool, "the device code"
        with scratch_folder() as folder:
            parts = [folder / f"{number}.ll" for number in range(len(modules))]
            for module, part in zip(modules, parts, strict=True):
                part.write_text(module, encoding="utf-8", errors="surrogateescape")
            self.run([tool("llvm-link"), *parts, "-o", "all.bc"], what, folder)
            optimise = ["-O3", f"-mcpu={arch}", "-amdgpu-internalize-symbols"]
            return self.run([tool("opt"), *optimise, "-S", "all.bc", "-o", "-"], what, folder)

    def _assemble(self, ir: str, stem: Path, target: Sequence[str], levels: Sequence[int], what: str) -> None:
        """Each optimisation level has limits and bugs of its own, so only the last one's failure counts."""
        stem.with_suffix(".ll").write_text(ir, encoding="utf-8", errors="surrogateescape")
        command = [str(self.toolchain.tool("llc")), *target, "-filetype=obj", f"{stem.name}.ll"]
        for level in levels[:-1]:
            with contextlib.suppress(CompileError):
                self.run([*command, f"-O{level}"], what, stem.parent)
                return
        self.run([*command, f"-O{levels[-1]}"], what, stem.parent)

    def precompiled(self, command: Sequence[str], preamble: str) -> list[str]:
        """The flags that load what `command` makes of `preamble`. Parsing headers is most of a small compilation."""

        def build() -> bytes:
            with scratch_folder() as folder:
                emit = ["-S", "-emit-llvm", "-Xclang", "-emit-pch", "-Xclang", "-fno-pch-timestamp"]
                options = ["-fpch-instantiate-templates", "-Xclang", "-fmodules-embed-all-files"]
                self.run([*command, *emit, *options, header, "-o", "out"], "HIP's headers", folder)
                return (folder / "out").read_bytes()

        header = cached_file("hip-cpu", [preamble], preamble.encode, ".h")
        key = (self.toolchain.identity, _digest([_RUNTIME / "prelude.h"]), *command, preamble)
        if key not in self._headers or not self._headers[key].exists():  # The cache reads all of it to check it.
            self._headers[key] = cached_file("hip-cpu", key, build, ".pch")
        return ["-Xclang", "-include-pch", "-Xclang", str(self._headers[key]), "-Xclang", "-fno-validate-pch"]

    def _runtime_library(self, part: str, flags: Sequence[str]) -> Path:
        sources = sorted((_RUNTIME / part).glob("*.cpp"))
        common = ["-std=c++17", f"-march={self._cpu}", "-fPIC", "-fvisibility=hidden", "-U_FORTIFY_SOURCE", "-w"]
        link = [] if "-c" in flags else ["-shared", "-pthread"]

        def build() -> bytes:
            with scratch_folder() as folder:
                # As one unit, it builds several times faster.
                (folder / "all.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
                command = [str(self.toolchain.clang), *common, *link, *flags, "all.cpp", "-o", "out"]
                self.run(command, "the CPU executor's runtime", folder)
                return (folder / "out").read_bytes()

        parts = _PARTS[: _PARTS.index(part) + 1]
        content = _digest([*sources, *(header for each in parts for header in _RUNTIME.glob(f"{each}/*.h"))])
        key = [self.toolchain.identity, content, *common, *flags]
        return cached_file("hip-cpu", key, build, ".o" if "-c" in flags else ".so")

    @functools.cached_property
    def _symbols(self) -> frozenset[str]:
        command = [str(self.toolchain.tool("llvm-nm")), "--dynamic", "--defined-only", str(self.core)]
        listing = cached("hip-cpu", [self.core.name], lambda: self.run(command, "the CPU executor's runtime").encode())
        return frozenset(re.findall(r"portkit_\w+", listing.decode()))

    @property
    def _library_folders(self) -> list[str]:
        roots = (
            *self.toolchain.include_dirs,
            self.toolchain.clang.resolve().parent.parent / "lib",
            Path("/usr/include"),
        )
        return [os.path.join(root, "") for root in roots]


@functools.cache
def builder_for(toolchain: hip.HipToolchain) -> Builder:
    return Builder(toolchain)


def _c_string(path: Path) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _digest(files: Sequence[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()
