"""OpenMP in the host code of a CUDA file."""

from pathlib import Path

from portkit.backends.toolchains import openmp
from portkit.support.errors import UnsupportedError
from portkit.toolkit.options import Invocation


def openmp_flags(invocation: Invocation, compiler: Path) -> list[str]:
    """clang's OpenMP calls LLVM's runtime, and cannot use GCC's."""
    if "-fopenmp" not in invocation.all("Xcompiler"):
        return []
    found = openmp.find(compiler)
    if found is None:
        message = f"`-fopenmp` in a CUDA file needs LLVM's OpenMP runtime, which {compiler} lacks"
        raise UnsupportedError(message, "`portkit setup` installs one")
    return [f"-idirafter{found.header.parent}"]
