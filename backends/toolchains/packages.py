"""The Python packages behind each target, which are portkit's extras."""

import importlib
import importlib.metadata
import importlib.util
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.toolchains import nvidia
from portkit.backends.toolchains.installing import log, run_step
from portkit.support.errors import ToolchainError


def version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def missing(extra: str) -> list[str]:
    """The requirements of `extra` of which no release is installed. One that is installed is never replaced."""
    name = f"cuda{cuda_release()}" if extra == "cuda" else extra
    requirements = []
    for line in importlib.metadata.requires("portkit") or ():
        requirement, _, marker = line.partition(";")
        distribution = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
        if re.search(rf"extra == ['\"]{name}['\"]", marker) and not _is_provided(distribution):
            requirements.append(requirement.strip())
    return requirements


def cuda_release() -> int:
    """12 where the driver or what is installed, such as torch's own NVRTC, calls for that. Otherwise 13."""
    if bindings := version("cuda-bindings"):
        return int(bindings.partition(".")[0])
    return 12 if version("nvidia-cuda-nvrtc-cu12") or nvidia.driver_cuda() == 12 else 13


def install(requirements: Sequence[str], what: str) -> None:
    """Adds them to this virtual or conda environment, for `what`. A system's own Python is left alone."""
    if not requirements:
        return
    help = f"run `pip install {shlex.join(requirements)}`"
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").exists():
        raise ToolchainError(f"{what} needs Python packages, and this is not a virtual environment", help)
    log.info("installing %s into %s", ", ".join(requirements), sys.prefix)
    pip_install(requirements, help)
    importlib.invalidate_caches()


def pip_install(requirements: Sequence[str], help: str, target: Path | None = None, prefix: Path | None = None) -> None:
    """A `prefix` gets these alone, with their `lib` and `include`, the first of which a `target` would lose."""
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check"]
        command += ["--ignore-installed"] if prefix else []
    elif uv := shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable]
    else:
        raise ToolchainError(f"neither pip nor uv is here to install {requirements[0]}", help)
    where = ["--target", str(target)] if target else ["--no-deps", "--prefix", str(prefix)] if prefix else []
    run_step([*command, "--quiet", *where, *requirements], f"install {', '.join(requirements)}", help)


def pip_install_pinned(requirement: str, help: str, target: Path) -> None:
    """One wheel whose files alone are wanted, whatever this Python is. `requirement` gives its digest."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "pinned.txt").write_text(requirement)
        options = ["--python-version", "3.11", "--only-binary", ":all:", "--no-deps", "--require-hashes"]
        pip_install([*options, "-r", f"{scratch}/pinned.txt"], help, target)


def _is_provided(distribution: str) -> bool:
    # Each vendor's torch brings Triton under a name of its own, and a second copy would overwrite it.
    return importlib.util.find_spec("triton") is not None if distribution == "triton" else bool(version(distribution))
