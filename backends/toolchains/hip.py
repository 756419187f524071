"""The HIP compiler: the user's ROCm, else the clang and HIP headers that `portkit setup` unpacked."""

import functools
import itertools
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cache_root, cached
from portkit.backends.toolchains import gcc, hip_downloads, rocm
from portkit.backends.toolchains.compiling import compile_source, fingerprint
from portkit.backends.toolchains.hip_downloads import OWN_ROCM
from portkit.backends.toolchains.installing import install_once, is_complete, log, run_step
from portkit.support.errors import CompileError, ToolchainError

VERSION_VARIABLE = "PORTKIT_HIP_VERSION"
_VERSION_HEADER = "include/hip/hip_version.h"


@dataclass(frozen=True)
class Resources:
    """What one kernel of a code object takes."""

    kernel: str
    vector_registers: int
    accumulator_registers: int
    scalar_registers: int
    lds_bytes: int
    scratch_bytes: int
    spilled_registers: int
    wave_size: int


@dataclass(frozen=True)
class HipToolchain:
    clang: Path
    # The folder whose include/ holds the HIP headers.
    root: Path
    device_libraries: Path
    version: tuple[int, int, int]
    # Unpacked by `install`, and so without a HIP runtime to link with.
    unpacked: bool = False

    @property
    def release(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"

    @property
    def has_libraries(self) -> bool:
        """Whether it has the headers of hipCUB, and so of rocThrust, hipBLAS and the like."""
        return (self.root / "include/hipcub").is_dir()

    @property
    def include_dirs(self) -> tuple[Path, ...]:
        return (self.root / "include",)

    @property
    def hipify(self) -> Path | None:
        script = self.root / "bin/hipify-perl"
        return script if script.exists() else None

    @property
    def env(self) -> dict[str, str]:
        """The environment in which to run the compiler and its tools."""
        env = gcc.environment()
        if self.unpacked:
            folders = [*map(str, self.root.glob("lib/*-linux-gnu")), env.get("LD_LIBRARY_PATH")]
            env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
            env["PATH"] = os.pathsep.join([str(self.clang.parent), env.get("PATH", os.defpath)])
        return env

    @property
    def identity(self) -> str:
        """For cache keys: changes with the compiler, the headers and the device libraries."""
        return fingerprint(self.clang, self.root / _VERSION_HEADER, self.device_libraries / "ocml.bc")

    def tool(self, name: str) -> Path:
        """An LLVM tool of the same release as the compiler, such as llvm-objdump or opt."""
        path = self.clang.parent / name
        if not path.exists():
            raise ToolchainError(f"there is no {name} beside {self.clang}", "install this LLVM release's tools")
        return path

    def command(self, arch: str) -> list[str]:
        """The compiler and its flags, up to the input file. It names no optimisation level or language standard."""
        command = [
            str(self.clang),
            *("-x", "hip"),
            f"--offload-arch={arch}",
            f"--rocm-path={self.root}",
            f"--hip-version={'.'.join(map(str, self.version))}",
            f"--rocm-device-lib-path={self.device_libraries}",
            "-D__HIP_PLATFORM_AMD__",
            "-fno-strict-aliasing",  # As with nvcc, a kernel may read memory as any type.
        ]
        if self.root != Path("/usr"):  # Moving /usr/include ahead would break the C++ library's #include_next.
            command += ["-isystem", str(self.include_dirs[0])]
        if self.version < (7, 0, 0):
            command.append("-DHIP_ENABLE_WARP_SYNC_BUILTINS")
            if self.unpacked:  # These headers read macros that this newer clang no longer defines.
                command += [f"-D__AMDGCN_WAVEFRONT_SIZE{tail}={wave_size(arch)}" for tail in ("", "__")]
        return command

    def c_command(self) -> list[str]:
        """The same for a C file, which may call the runtime."""
        return [str(self.clang), "-x", "c", "-O2", "-D__HIP_PLATFORM_AMD__", f"-idirafter{self.include_dirs[0]}"]

    def code_object(self, source: str, arch: str, flags: Sequence[str] = ()) -> bytes:
        """The kernels of `source` as an ELF file for `arch`, through the cache, which does not see included files."""
        command = [
            *self.command(arch),
            *("-std=c++17", "-O3", "-DPORTKIT_NO_LAUNCHER", "--cuda-device-only", "--no-gpu-bundle-output", "-c"),
            *flags,
        ]
        return cached(
            "hip",
            [self.identity, *command, source],
            lambda: compile_source(command, source, "kernel.hip", self.env, f"HIP for {arch}"),
        )

    def resources(self, code_object: bytes) -> tuple[Resources, ...]:
        notes = self._inspect(code_object, "llvm-readelf", "--notes")
        kernels = notes.partition("amdhsa.kernels:")[2].partition("\namdhsa.")[0]
        return tuple(_resources(entry) for entry in re.split(r"^  - ", kernels, flags=re.MULTILINE)[1:])

    def disassemble(self, code_object: bytes) -> str:
        return self._inspect(code_object, "llvm-objdump", "--disassemble")

    def _inspect(self, code_object: bytes, tool: str, option: str) -> str:
        with tempfile.NamedTemporaryFile(suffix=".hsaco") as file:
            file.write(code_object)
            file.flush()
            done = subprocess.run([self.tool(tool), option, file.name], env=self.env, capture_output=True, text=True)
        if done.returncode != 0:
            raise CompileError(f"{tool} cannot read the code object: {done.stderr.strip()}")
        return done.stdout


def wave_size(arch: str) -> int:
    return 32 if re.match(r"gfx1\d{3}", arch) else 64


def find(for_cpu: bool = False) -> HipToolchain | None:
    """With `for_cpu`, one that the CPU executor can use. That needs llc, which ROCm from pip leaves out."""
    homes = [home for home in (_home(), *sorted(_home().parent.glob("hip-*[0-9]"))) if is_complete(home)]
    own, unpacked = (at(root, False) for root in rocm.roots()), (at(home / "usr", True) for home in homes)
    for toolchain in filter(None, itertools.chain(own, unpacked)):
        if _is_chosen(toolchain.release) and (not for_cpu or toolchain.clang.with_name("llc").exists()):
            return toolchain
    return None


def require(for_cpu: bool = False) -> HipToolchain:
    if toolchain := find(for_cpu):
        return toolchain
    if own := find():
        raise ToolchainError(f"running HIP on the CPU needs llc, which {own.root} lacks", "run `portkit setup hip`")
    which = f" for {VERSION_VARIABLE}={_choice()}" if _choice() else ""
    raise ToolchainError(f"no HIP compiler was found{which}", f"run `portkit setup hip`, or {OWN_ROCM}")


def install(again: bool = False) -> HipToolchain:
    """The toolchain for the CPU, after unpacking one if there is none, or if `again` asks for a new copy."""
    toolchain = find(for_cpu=True)
    if toolchain and not (again and toolchain.unpacked):
        return toolchain
    releases = hip_downloads.available()
    release = next(filter(_is_chosen, releases), None)
    if release is None:
        raise ToolchainError(
            f"{VERSION_VARIABLE} is {_choice()}, and this system can download only HIP {', '.join(releases)}",
            f"choose one of those, or {OWN_ROCM}",
        )
    home = _home()
    if _choice():
        home = toolchain.root.parent if toolchain else home.with_name(f"hip-{release}")
    is_broken = is_complete(home) and at(home / "usr", True) is None
    install_once(home, functools.partial(_unpack, releases[release]), again or is_broken)
    return require(for_cpu=True)


def _choice() -> str:
    return os.environ.get(VERSION_VARIABLE, "").strip()


def _is_chosen(release: str) -> bool:
    return _choice() in ("", release, release.partition(".")[0])


def _home() -> Path:
    """Of the release that `setup` takes when none is chosen."""
    return cache_root() / "toolchains/hip"


def _unpack(download: Callable[[Path], None], folder: Path) -> None:
    host_flags = gcc.clang_flags(gcc.install())
    download(folder)
    toolchain = at(folder / "usr", unpacked=True)
    if toolchain is None or not _is_chosen(toolchain.release):
        raise ToolchainError("the packages no longer hold the HIP compiler that is expected", OWN_ROCM)
    for driver in ("clang", "clang++"):
        toolchain.clang.with_name(f"{driver}.cfg").write_text(shlex.join(host_flags))
    log.info("compiling a test kernel")
    run_step([toolchain.clang, "--version"], "run the unpacked clang", OWN_ROCM, env=toolchain.env)
    toolchain.code_object("#include <hip/hip_runtime.h>\n__global__ void f(float* x) { *x = expf(*x); }\n", "gfx942")


def at(root: Path, unpacked: bool) -> HipToolchain | None:
    """The toolchain under `root`, in ROCm's layout or a distribution's."""
    clang = rocm.first_match(root, "lib/llvm/bin/clang++", "llvm/bin/clang++", "lib/llvm-*/bin/clang++", "bin/clang++")
    parents = (
        "",
        "lib/",
        "lib/llvm/",
        "lib/llvm/lib/",
        "lib/*-linux-gnu/",
        "lib/llvm*/lib/clang/*/",
        "lib/llvm*/lib/clang/*/lib/",
    )
    math_library = rocm.first_match(root, *(f"{parent}amdgcn/bitcode/ocml.bc" for parent in parents))
    if not (clang and math_library and (root / _VERSION_HEADER).exists()):
        return None
    defines = dict(re.findall(r"#define HIP_VERSION_(\w+) +(\d+)", (root / _VERSION_HEADER).read_text()))
    major, minor, patch = (int(defines.get(part, 0)) for part in ("MAJOR", "MINOR", "PATCH"))
    return HipToolchain(clang, root, math_library.parent, (major, minor, patch), unpacked)


def _resources(entry: str) -> Resources:
    fields = dict(re.findall(r"^(?:    )?\.(\w+): +(\S+)$", entry, re.MULTILINE))
    return Resources(
        kernel=fields["name"].strip("'"),
        vector_registers=int(fields["vgpr_count"]),
        accumulator_registers=int(fields.get("agpr_count", 0)),
        scalar_registers=int(fields["sgpr_count"]),
        lds_bytes=int(fields["group_segment_fixed_size"]),
        scratch_bytes=int(fields["private_segment_fixed_size"]),
        spilled_registers=int(fields.get("vgpr_spill_count", 0)) + int(fields.get("sgpr_spill_count", 0)),
        wave_size=int(fields["wavefront_size"]),
    )
