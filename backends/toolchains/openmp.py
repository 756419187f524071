"""LLVM's OpenMP runtime, for the host code of a ported file: the compiler's own, else one in the cache."""

from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cache_root
from portkit.backends.toolchains import conda, debian, rocm
from portkit.backends.toolchains.installing import install_once, is_complete

_LLVM = 22


@dataclass(frozen=True)
class OpenMp:
    header: Path
    library: Path


def find(compiler: Path) -> OpenMp | None:
    roots = [compiler.resolve().parent.parent, *([_home()] if is_complete(_home()) else [])]
    return next(filter(None, map(_at, roots)), None)


def install(compiler: Path) -> None:
    if find(compiler) is None:
        install_once(_home(), _unpack)


def _home() -> Path:
    return cache_root() / "toolchains/openmp"


def _unpack(folder: Path) -> None:
    if debian.is_available():
        debian.unpack([f"libomp-{_LLVM}-dev"], folder, libraries=True)
    else:
        conda.create(folder, [f"llvm-openmp={_LLVM}"], "LLVM's OpenMP runtime", "check the network")


def _at(root: Path) -> OpenMp | None:
    parents = ("", "lib/clang/*/", "opt/compiler/", "usr/lib/llvm-*/lib/clang/*/")
    header = rocm.first_match(root, *(f"{parent}include/omp.h" for parent in parents))
    library = rocm.first_match(root, "lib/libomp.so", "lib/libiomp5.so", "usr/lib/*-linux-gnu/libomp.so")
    return OpenMp(header, library) if header and library else None
