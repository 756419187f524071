"""Huawei's Triton and its compiler. They get a folder of their own, since the first is also called `triton`."""

import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cache_root
from portkit.backends.toolchains import conda
from portkit.backends.toolchains.compiling import fingerprint
from portkit.backends.toolchains.installing import install_once, is_complete, log, run_step
from portkit.backends.toolchains.packages import pip_install
from portkit.support.errors import ToolchainError

# triton-ascend imports the last two without asking for them.
_PACKAGES = ("triton-ascend==3.2.0", "ascendnpu-ir==1.2.0", "pybind11", "setuptools")
# The newest that triton-ascend is built for.
_PYTHON = "3.11"
_HELP = "check the network and the free disk space"


@dataclass(frozen=True)
class AscendToolchain:
    home: Path

    @property
    def packages(self) -> Path:
        return self.home / "packages"

    @property
    def compiler(self) -> Path:
        return self.packages / "ascendnpuir/bin/bishengir-compile"

    @property
    def python(self) -> Path:
        return Path(sys.executable) if _has_its_python() else self.home / "python/bin/python"

    @property
    def identity(self) -> str:
        """For cache keys: changes with the compiler."""
        return fingerprint(self.compiler)


def find() -> AscendToolchain | None:
    toolchain = AscendToolchain(_home())
    return toolchain if is_complete(_home()) and toolchain.compiler.exists() and toolchain.python.exists() else None


def require() -> AscendToolchain:
    toolchain = find()
    if toolchain is None:
        raise ToolchainError("Huawei's compiler was not found", "run `portkit setup ascend`")
    return toolchain


def install(again: bool = False) -> AscendToolchain:
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise ToolchainError("Huawei's compiler can be downloaded for Linux only")
    install_once(_home(), _unpack, again or (is_complete(_home()) and find() is None))
    return require()


def _home() -> Path:
    return cache_root() / "toolchains/ascend"


def _has_its_python() -> bool:
    return platform.python_version().startswith(f"{_PYTHON}.")


def _unpack(folder: Path) -> None:
    toolchain = AscendToolchain(folder)
    log.info("downloading triton-ascend and ascendnpu-ir (0.7 GB once unpacked)")
    pip_install(["--python-version", _PYTHON, "--only-binary", ":all:", *_PACKAGES], _HELP, target=toolchain.packages)
    if not _has_its_python():
        log.info("downloading Python %s for them from %s", _PYTHON, conda.CHANNEL)
        (folder / "python").mkdir()
        conda.create(folder / "python", [f"python={_PYTHON}"], f"Python {_PYTHON}", _HELP)
    run_step([toolchain.compiler, "--version"], "run the unpacked bishengir-compile", _HELP)
