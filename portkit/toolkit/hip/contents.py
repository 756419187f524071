"""The headers and libraries of a toolkit for HIP."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cached
from portkit.backends.hip.executor.build import DEVICE_FLAGS, builder_for
from portkit.backends.hip.executor.tools import run_tool, scratch_folder
from portkit.backends.toolchains import hip, rocm
from portkit.support.atomic import Link
from portkit.support.templating import template_environment
from portkit.toolkit.headers import host_headers
from portkit.toolkit.hip.compiler import toolchain_of
from portkit.toolkit.libraries import RUNTIME, Libraries, calls_library, standing_for
from portkit.toolkit.settings import Toolkit
from portkit.translators.hip.tables import tables

__all__ = ["headers", "libraries", "tables"]

# What the compiler itself calls.
_REGISTRATION = ("RegisterFatBinary", "UnregisterFatBinary", "RegisterFunction", "RegisterVar", "RegisterManagedVar")
_STAND_INS = "stand-ins"
_THRUST_VERSION = "thrust/version.h"


@dataclass(frozen=True)
class _Library:
    name: str
    # NVIDIA's names for it.
    stands_for: Sequence[str]
    # A pattern under include/.
    headers: str


_LIBRARIES = (
    _Library("amdhip64", RUNTIME, "hip/**/*.h"),
    _Library("hiprtc", ["nvrtc"], "hip/hiprtc.h"),
    _Library("hipblas", ["cublas"], "hipblas/*.h"),
    _Library("hipblaslt", ["cublasLt"], "hipblaslt/hipblaslt.h"),
    *(_Library(f"hip{name}", [f"cu{name}"], f"hip{name}/**/*.h") for name in ("rand", "fft", "sparse", "solver")),
    _Library("MIOpen", ["cudnn"], "miopen/miopen.h"),
    _Library("rccl", ["nccl"], "rccl/*.h"),
)


def headers(toolkit: Toolkit) -> dict[str, bytes | Link]:
    folder = toolchain_of(toolkit).include_dirs[0]
    theirs = [path for pattern in ("hip*", "roc*", "rccl", "miopen") for path in folder.glob(pattern) if path.is_dir()]
    theirs += folder.glob("thrust/*")
    types = template_environment("toolkit").get_template("hip_types.h.j2").render()
    # These need no more than C++11, and no HIP compiler.
    inline = {"portkit_runtime.h", "portkit_errors.h"}
    inline |= {f"portkit_hip_{name}.h" for name in ("blas", "blaslt", "solver", "rtc", "versions")}
    made = host_headers(toolkit, tables(), types, inline, lambda name: (folder / name).exists())
    files: dict[str, bytes | Link] = {**made, **{str(path.relative_to(folder)): Link(str(path)) for path in theirs}}
    if _THRUST_VERSION in files:  # Builds take the rest of such a line for the number.
        files[_THRUST_VERSION] = re.sub(
            rb"(?m)^(#define \w+ \d+) *//.*", rb"\1", (folder / _THRUST_VERSION).read_bytes()
        )
    return files


def libraries(toolkit: Toolkit) -> Libraries:
    """ROCm's own where it has them. Else stand-ins under the same names, which let a program link and do no work."""
    toolchain = toolchain_of(toolkit)
    files: dict[str, bytes | Link] = {}
    paths: dict[str, list[Path]] = {}
    remembered: list[Path] = []
    for library in _LIBRARIES:
        if not any(toolchain.include_dirs[0].glob(library.headers)):
            continue
        if path := None if toolkit.cpu else rocm.library(toolchain.root, library.name):
            remembered.append(path.parent)
        else:
            name = f"{_STAND_INS}/{_loaded_name(toolchain, library)}"
            files[name], path = _stand_in(toolkit, toolchain, library), toolkit.libraries / name
        # What the executor has of a library is in its runtime, which must thus be searched first.
        ahead = paths.get(RUNTIME[0], []) if toolkit.cpu else []
        paths |= {name: [*ahead, path] for name in library.stands_for}
    if toolkit.cpu:
        files[f"{_STAND_INS}/libportkit_core.so"] = builder_for(toolchain).core.read_bytes()
        remembered.append(toolkit.libraries / _STAND_INS)
    searched = [toolkit.libraries / _STAND_INS] if files else []
    command = [str(toolchain.clang), "-D__HIP_PLATFORM_AMD__", f"-isystem{toolkit.include}"]
    files |= calls_library(toolkit, command, toolchain.env, toolchain.identity)
    paths["nvidia-ml"] = paths[RUNTIME[0]]  # Its header calls the runtime, and so does cuDNN's.
    if "cudnn" in paths:
        paths["cudnn"] += paths[RUNTIME[0]]
    return Libraries(files | standing_for(toolkit, paths), list(dict.fromkeys(remembered)), searched)


def _loaded_name(toolchain: hip.HipToolchain, library: _Library) -> str:
    """A distribution's headers come with a link to it. Without one, only the runtime's own can be told."""
    links = [path for path in toolchain.root.glob(f"lib*/**/lib{library.name}.so") if path.is_symlink()]
    version = f".{toolchain.version[0]}" if library.headers.startswith("hip/") else ""
    return links[0].readlink().name if links else f"lib{library.name}.so{version}"


def _stand_in(toolkit: Toolkit, toolchain: hip.HipToolchain, library: _Library) -> bytes:
    is_runtime = library.stands_for == RUNTIME
    source = template_environment("toolkit").get_template("stand_in.c.j2")
    text = source.render(
        cpu=toolkit.cpu,
        library=library.name,
        functions=sorted(_functions(toolchain.include_dirs[0].glob(library.headers), library)),
        quiet=[f"__hip{name}" for name in _REGISTRATION if is_runtime],
        is_executor=toolkit.cpu and is_runtime,
    )
    builder = builder_for(toolchain) if toolkit.cpu and is_runtime else None
    command = [str(toolchain.clang), "-shared", "-fPIC", "-fuse-ld=lld", "-Wl,-rpath,$ORIGIN"]
    command += [f"-Wl,-soname,{_loaded_name(toolchain, library)}", "-x", "c", "stand_in.c", "-x", "none"]
    command += [str(builder.libraries), str(builder.api), str(builder.core), "-ldl"] if builder else []

    def build() -> bytes:
        with scratch_folder() as folder:
            (folder / "stand_in.c").write_text(text)
            if builder:
                (arch,) = toolkit.arches
                empty = [*toolchain.command(arch), *DEVICE_FLAGS, "-S", "-emit-llvm", "-o", "-", os.devnull]
                builder.kernels_library(builder.run(empty, "an empty file"), arch, folder / "no_kernels.so")
            run_tool([*command, "-o", "out"], toolchain.env, f"a stand-in for lib{library.name}", folder)
            return (folder / "out").read_bytes()

    return cached(
        "toolkit", [toolchain.identity, text, *command, *([*builder.key, *toolkit.arches] if builder else [])], build
    )


def _functions(files: Iterable[Path], library: _Library) -> set[str]:
    """More than the library has does no harm."""
    prefixes = {"amdhip64": r"(?:__)?hip(?=[A-Z])", "rccl": "nccl", "hipblaslt": "hipblasLt", "MIOpen": "miopen"}
    prefix = prefixes.get(library.name, library.name)
    pattern = re.compile(rf"\b{prefix}\w+(?=\s*\()|\b{prefix}\w+R\d{{4}}\b")
    return {name for file in files for name in pattern.findall(file.read_text(errors="replace"))}
