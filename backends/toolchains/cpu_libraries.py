"""OpenBLAS and FFTW, on which the CPU executor runs the calls of ROCm's libraries."""

import shutil
from pathlib import Path

from portkit.backends.cache import cache_root
from portkit.backends.toolchains import conda, debian
from portkit.backends.toolchains.installing import install_once, log
from portkit.backends.toolchains.packages import pip_install_pinned

# SciPy's build has LAPACK too, and its symbols have a prefix that keeps them apart from a program's own BLAS.
_OPENBLAS = (
    "scipy-openblas32==0.3.30.0.8 --hash=sha256:b3e980185ab7d959c75c7f0f49b15209ec85434a09144f6cbfe3a45fa825b436"
)
_FFTW = "fftw 3.* nompi*"
_HELP = "check the network and the free disk space"


def openblas() -> Path:
    """Where it is once installed."""
    return _home() / "scipy_openblas32/lib/libscipy_openblas.so"


def fftw() -> Path:
    return _home() / "libfftw3.so.3"


def install(again: bool = False) -> None:
    install_once(_home(), _unpack, again)


def _home() -> Path:
    return (cache_root() / "toolchains/cpu-libraries").resolve()


def _unpack(folder: Path) -> None:
    log.info("downloading OpenBLAS and FFTW")
    pip_install_pinned(_OPENBLAS, _HELP, folder)
    (packages := folder / "packages").mkdir()
    if debian.is_available():
        debian.unpack(["libfftw3-double3"], packages)
    else:
        conda.create(packages, [_FFTW], "FFTW", _HELP)
    shutil.copyfile(next(packages.rglob(fftw().name)), fftw())
    shutil.rmtree(packages)
