"""g++, whose C++ headers and library the vendors' compilers use: the system's, else one from conda-forge."""

import functools
import os
import shutil
from pathlib import Path

from portkit.backends.cache import cache_root
from portkit.backends.toolchains import conda
from portkit.backends.toolchains.installing import install_once, is_complete, log, run_step

# Old enough that what it builds loads beside an old system's own C and C++ libraries.
_PACKAGES = ("gxx=11", "sysroot_linux-64=2.28")
_HELP = "install this system's g++ package"


def find() -> Path | None:
    own = shutil.which("g++")
    return Path(own) if own else unpacked()


def unpacked() -> Path | None:
    """portkit's own copy, if that is the one in use."""
    return _home() / "bin/g++" if is_complete(_home()) and not shutil.which("g++") else None


def install() -> Path:
    return find() or install_once(_home(), _create) / "bin/g++"


def environment() -> dict[str, str]:
    """This process's, with g++ on its PATH."""
    env = dict(os.environ)
    if compiler := unpacked():
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(compiler.parent)])
    return env


@functools.cache
def clang_flags(compiler: Path) -> tuple[str, ...]:
    """They point clang at it. By itself clang takes the newest GCC in /usr, even one that has no C++ headers."""

    def ask(option: str) -> str:
        return run_step([compiler, option], f"run {compiler}", _HELP).strip()

    return (
        f"--target={ask('-dumpmachine')}",
        f"--gcc-install-dir={Path(ask('-print-libgcc-file-name')).parent.resolve()}",
        f"--sysroot={Path(ask('-print-sysroot') or '/').resolve()}",
    )


def _home() -> Path:
    return cache_root() / "toolchains/gcc"


def _create(prefix: Path) -> None:
    log.info("this system has no g++; downloading one from %s", conda.CHANNEL)
    conda.create(prefix, _PACKAGES, "g++", _HELP)
