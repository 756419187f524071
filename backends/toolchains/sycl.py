"""The SYCL compiler: the user's oneAPI, else Intel's DPC++ and CPU runtime from conda-forge."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cache_root, cached, cached_file
from portkit.backends.toolchains import conda, cuda, gcc, oneapi_libraries
from portkit.backends.toolchains.compiling import compile_source, fingerprint
from portkit.backends.toolchains.installing import install_once, is_complete, log, run_step
from portkit.backends.toolchains.spirv import with_large_register_file
from portkit.support.errors import CompileError, ToolchainError

# The compiler alone: its usual wrapper package would bring a second GCC.
_PACKAGES = ("dpcpp_impl_linux-64=2025.3.2", "intel-opencl-rt=2025.3.2")
_OWN_ONEAPI = "install Intel's oneAPI DPC++ compiler and put icpx on PATH"

# Before the name of a free-function kernel, in a binary.
KERNEL_PREFIX = "__sycl_kernel_"
# What gives SYCL's built-in functions their meaning in PTX.
_PTX_BUILTINS = "remangled-l64-signed_char.libspirv-nvptx64-nvidia-cuda.bc"
# Later GPUs take the PTX of these.
_PTX_ARCHS = (90, 89, 80, 75, 70, 50)

_ALL_HEADERS = "#include <sycl/sycl.hpp>"
# Most of a compilation is spent parsing headers, and a kernel without its launcher needs few of them.
_KERNEL_HEADERS = "\n".join(
    f"#include <sycl/{name}.hpp>"
    for name in (
        *("atomic_fence", "atomic_ref", "bit_cast", "builtins", "group_algorithm", "group_barrier", "sub_group"),
        "ext/oneapi/bfloat16",
        "ext/oneapi/experimental/work_group_memory",
        "ext/oneapi/free_function_queries",
        "ext/oneapi/kernel_properties/properties",
    )
)
_MATRIX_HEADER = "\n#ifdef PORTKIT_JOINT_MATRIX\n#include <sycl/ext/oneapi/matrix/matrix.hpp>\n#endif"
_LARGE_REGISTER_KERNEL = re.compile(r"grf_size<256>\)\)\n#endif\nvoid (\w+)")
# Only these may come before headers that are precompiled, as anything else could change their meaning.
_OPENING = re.compile(rf"(?://.*(?<!\\)\n|#define PORTKIT_\w+\n)*{re.escape(_ALL_HEADERS)}")
# icpx crashes on these in a precompiled header. They ask if a lambda's members can be copied to the device.
WITHOUT_REFLECTION = (
    *(f"-D__builtin_{name}(T,i)=i" for name in ("field_type", "base_type")),
    *(f"-D__builtin_{name}(T)=0" for name in ("num_fields", "num_bases")),
)
# The SYCL runtime links these into a whole program's kernels, but nothing does for bare SPIR-V.
_BFLOAT16_CONVERSIONS = """
extern "C" SYCL_EXTERNAL uint16_t __devicelib_ConvertFToBF16INTEL(const float& value) noexcept {
  uint32_t bits = sycl::bit_cast<uint32_t>(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
extern "C" SYCL_EXTERNAL float __devicelib_ConvertBF16ToFINTEL(const uint16_t& bits) noexcept {
  return sycl::bit_cast<float>(uint32_t(bits) << 16);
}
"""


@dataclass(frozen=True)
class SyclToolchain:
    icpx: Path
    unpacked: bool = False

    @property
    def root(self) -> Path:
        return self.icpx.resolve().parent.parent

    @property
    def identity(self) -> str:
        """For cache keys: changes with the compiler."""
        return fingerprint(self.icpx)

    @property
    def env(self) -> dict[str, str]:
        """The environment in which to run the compiler, and in which the programs that it links find the CPU."""
        env = gcc.environment()
        runtimes = (self.root / folder / "libintelocl.so" for folder in ("lib/intel-ocl-cpu", "lib"))
        if runtime := next((path for path in runtimes if path.exists()), None):
            env.setdefault("OCL_ICD_FILENAMES", str(runtime))
        return env

    @property
    def libraries(self) -> oneapi_libraries.OneApiLibraries:
        return oneapi_libraries.find(self.root)

    def command(self) -> list[str]:
        """The compiler and its flags, up to the input file. Its default, fast math, would break NaN and infinity."""
        return [str(self.icpx), *_host_flags(), "-fsycl", "-fp-model=precise", "-fno-strict-aliasing"]

    def port_command(self) -> list[str]:
        """The same for a port, which may use oneMKL and oneDPL."""
        return [*self.command(), oneapi_libraries.SPLIT, *self.libraries.compile_flags()]

    def c_command(self) -> list[str]:
        """The same for a C file."""
        return [str(self.icpx), *_host_flags(), "-x", "c", "-O2", "-fp-model=precise"]

    def link_flags(self) -> list[str]:
        """What a program needs to find this compiler's own SYCL runtime, and oneMKL."""
        return [f"-Wl,-rpath,{self.root / 'lib'}", *self.libraries.link_flags()]

    def spirv(self, source: str) -> bytes:
        """The free-function kernels of `source`, through the cache, which does not see included files."""
        source += _BFLOAT16_CONVERSIONS * ("bfloat16" in source)
        # Only the release that `setup` installs is known to take precompiled headers.
        precompile = self.unpacked and _OPENING.match(source) is not None
        module = self._kernels(source, ["-fsycl-device-obj=spirv"], precompile)
        large = _LARGE_REGISTER_KERNEL.findall(source) if "#define PORTKIT_JOINT_MATRIX\n" in source else []
        return with_large_register_file(module, [KERNEL_PREFIX + name for name in large]) if large else module

    def ptx(self, source: str, arch: str) -> bytes:
        """The same for an NVIDIA GPU. It needs no CUDA adapter, which Intel's packages lack."""
        capability = next(one for one in _PTX_ARCHS if one <= int(re.sub(r"\D", "", arch)))
        flags = ["-fsycl-targets=nvptx64-nvidia-cuda", "-Xsycl-target-backend", f"--cuda-gpu-arch=sm_{capability}"]
        flags += ["-nocudalib", "-fsycl-device-obj=asm", "-S", "-Wno-ignored-pragmas"]
        # As nvcc does: `sqrt` rounds correctly, and a product fuses with a sum in another statement.
        flags += ["-Xclang", "-fcuda-prec-sqrt", "-ffp-contract=fast"]
        # Otherwise each kernel has a twin for launches with an offset, which doubles the driver's work.
        flags += ["-mllvm", "-enable-global-offset=false"]
        # Across a call, pointers lose their address space and arrays leave the registers.
        flags += ["-mllvm", "-inline-threshold=1000000"]
        for library in self.ptx_libraries():
            flags += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library)]
        return self._kernels(source, flags)

    def ptx_libraries(self) -> tuple[Path, Path]:
        builtins = self.root / "lib/clc" / _PTX_BUILTINS
        if not builtins.exists():
            raise ToolchainError(f"this icpx cannot compile for NVIDIA's GPUs, as {builtins} is missing", _OWN_ONEAPI)
        return builtins, cuda.libdevice()

    def _kernels(self, source: str, flags: Sequence[str], precompile: bool = False) -> bytes:
        compiler = (
            *self.command(),
            *("-O2", "-DPORTKIT_NO_LAUNCHER", "-fsycl-device-only"),
            "-fno-sycl-dead-args-optimization",  # The caller passes every parameter, used or not.
        )
        command = [*compiler, *flags]

        def build() -> bytes:
            if _ALL_HEADERS in source:
                try:
                    loading = _precompiled(self, compiler) if precompile else []
                    lean = source.replace(_ALL_HEADERS, _KERNEL_HEADERS * (not precompile) + _MATRIX_HEADER, 1)
                    return compile_source([*command, *loading], lean, "kernel.sycl.cpp", self.env, "SYCL")
                except CompileError:
                    log.debug("this source needs more than the kernel headers")
            return compile_source(command, source, "kernel.sycl.cpp", self.env, "SYCL")

        return cached("sycl", [self.identity, *command, _KERNEL_HEADERS + _MATRIX_HEADER, source], build)


def _precompiled(toolchain: SyclToolchain, compiler: Sequence[str]) -> list[str]:
    """The flags that load the kernel headers ready parsed, which halves the compilation of a small kernel."""
    options = ("-emit-pch", "-fpch-instantiate-templates", "-fno-pch-timestamp", "-fmodules-embed-all-files")
    command = [*compiler, *WITHOUT_REFLECTION, "-x", "c++", "-S", *(f"-Xclang={option}" for option in options)]
    header = cached_file(
        "sycl",
        [toolchain.identity, *command, _KERNEL_HEADERS],
        lambda: compile_source(command, _KERNEL_HEADERS, "headers.hpp", toolchain.env, "SYCL's headers"),
        ".pch",
    )
    return [*WITHOUT_REFLECTION, *(f"-Xclang={word}" for word in ("-include-pch", header, "-fno-validate-pch"))]


def find() -> SyclToolchain | None:
    own = next((path for path in _own_compilers() if path.exists()), None)
    if own:
        return SyclToolchain(own)
    icpx = _home() / "bin/icpx"
    return SyclToolchain(icpx, unpacked=True) if is_complete(_home()) and icpx.exists() else None


def require() -> SyclToolchain:
    toolchain = find()
    if toolchain is None:
        raise ToolchainError("no SYCL compiler was found", f"run `portkit setup sycl`, or {_OWN_ONEAPI}")
    return toolchain


def install(again: bool = False) -> SyclToolchain:
    """The toolchain that `find` gives, after installing one if there is none, or if `again` asks for a new copy."""
    toolchain = find()
    if toolchain and not (again and toolchain.unpacked):
        return toolchain
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise ToolchainError("the SYCL compiler can be downloaded for Linux on x86-64 only", _OWN_ONEAPI)
    install_once(_home(), _create, again or (is_complete(_home()) and find() is None))
    return require()


def _host_flags() -> tuple[str, ...]:
    """icpx finds a system's g++ by itself."""
    compiler = gcc.unpacked()
    return gcc.clang_flags(compiler) if compiler else ()


def _home() -> Path:
    return cache_root() / "toolchains/sycl"


def _own_compilers() -> Iterator[Path]:
    if root := os.environ.get("CMPLR_ROOT"):
        yield Path(root, "bin/icpx").absolute()
    if icpx := shutil.which("icpx"):
        yield Path(icpx).absolute()
    yield Path(os.environ.get("ONEAPI_ROOT", "/opt/intel/oneapi"), "compiler/latest/bin/icpx").absolute()


def _create(prefix: Path) -> None:
    log.info("downloading %s from %s (3 GB once unpacked)", ", ".join(_PACKAGES), conda.CHANNEL)
    conda.create(prefix, _PACKAGES, "the SYCL compiler", f"check the network and the free disk space, or {_OWN_ONEAPI}")
    run_step([prefix / "bin/icpx", "--version"], "run the installed icpx", _OWN_ONEAPI)
