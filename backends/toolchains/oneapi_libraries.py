"""oneMKL and oneDPL, which SYCL ports of CUDA's libraries call: the user's oneAPI, else Intel's wheels in the cache."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cache_root
from portkit.backends.toolchains.installing import install_once, is_complete, log
from portkit.backends.toolchains.packages import pip_install

# Without what they depend on, which is a second copy of the compiler's runtime.
_WHEELS = (
    *(f"{name}==2025.3.1" for name in ("onemkl-sycl-blas", "onemkl-sycl-dft", "onemkl-sycl-include")),
    *("mkl==2025.3.1", "mkl-include==2025.3.1", "onedpl-devel==2022.10.0"),
)
# The runtime of the compilers that those wheels were built for.
_RUNTIME = "lib/libsycl.so.8"
_LOADER = "lib/libOpenCL.so.1"
# Integers of 32 bits, since the program's own calls of BLAS may end up here too.
_MKL_LIBRARIES = ("sycl_blas", "sycl_dft", "intel_lp64", "sequential", "core")
# A driver builds a whole module at its first launch, and oneDPL has many kernels for sizes that never occur.
SPLIT = "-fsycl-device-code-split=per_kernel"


@dataclass(frozen=True)
class OneApiLibraries:
    mkl: Path | None
    dpl: Path | None

    def compile_flags(self) -> list[str]:
        return [f"-isystem{root / 'include'}" for root in dict.fromkeys((self.mkl, self.dpl)) if root]

    def mkl_files(self) -> list[Path]:
        return [min(self.mkl.glob(f"lib/libmkl_{name}.so*")) for name in _MKL_LIBRARIES] if self.mkl else []

    def link_flags(self) -> list[str]:
        """A program that calls none of oneMKL does not load it."""
        if not self.mkl:
            return []
        words = ["-rpath", self.mkl / "lib", "--push-state", "--as-needed", *self.mkl_files(), "--pop-state"]
        return [flag for word in words for flag in ("-Xlinker", str(word))]


def find(compiler_root: Path) -> OneApiLibraries:
    def first(part: str, *files: str) -> Path | None:
        roots = _roots(part, compiler_root)
        return next((root for root in roots if all(any(root.glob(file)) for file in files)), None)

    libraries = (f"lib/libmkl_{name}.so*" for name in _MKL_LIBRARIES)
    return OneApiLibraries(first("mkl", "include/oneapi/mkl.hpp", *libraries), first("dpl", "include/oneapi/dpl"))


def install(compiler_root: Path, again: bool = False) -> None:
    found = find(compiler_root)
    if {found.mkl, found.dpl}.isdisjoint({None, _home()}):
        return
    if (compiler_root / _RUNTIME).exists():
        install_once(_home(), lambda folder: _unpack(folder, compiler_root), again)
        log.info("to build a port that uses oneMKL or oneDPL yourself, give icpx @%s", _home() / "flags")
    else:
        log.info("for ports of cuBLAS, cuFFT, Thrust and CUB, install the oneMKL and oneDPL of this compiler's release")


def _home() -> Path:
    return cache_root() / "toolchains/oneapi-libraries"


def _roots(part: str, compiler_root: Path) -> Iterator[Path]:
    if root := os.environ.get({"mkl": "MKLROOT", "dpl": "DPL_ROOT"}[part]):
        yield Path(root).absolute()
    yield from (compiler_root, compiler_root.parent.parent / part / "latest")
    if is_complete(_home()) and (compiler_root / _RUNTIME).exists():
        yield _home()


def _unpack(folder: Path, compiler_root: Path) -> None:
    log.info("downloading oneMKL and oneDPL (0.7 GB once unpacked)")
    pip_install(_WHEELS, "check the network and the free disk space", prefix=folder)
    # Debian's own Python puts them a level down.
    for part in list(folder.glob("local/*")):
        part.rename(folder / part.name)
    # oneMKL looks for this beside itself, and not where its program does.
    (folder / _LOADER).symlink_to(compiler_root / _LOADER)
    own = OneApiLibraries(folder, folder)
    (folder / "flags").write_text(shlex.join([SPLIT, *own.compile_flags(), *own.link_flags()]), encoding="utf-8")
