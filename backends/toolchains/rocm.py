"""Where the user's own ROCm is."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def roots() -> Iterator[Path]:
    """The folders that may hold one, the preferred first."""
    for variable in ("ROCM_PATH", "ROCM_HOME", "HIP_PATH"):
        if value := os.environ.get(variable):
            yield Path(value).absolute()
    # From pip. The first is there once `rocm-sdk init` has run, and adds the libraries' headers to the second.
    for package in ("_rocm_sdk_devel", "_rocm_sdk_core"):
        if spec := importlib.util.find_spec(package):
            yield from map(Path, spec.submodule_search_locations or ())
    if hipcc := shutil.which("hipcc"):
        yield Path(hipcc).resolve().parent.parent
    yield Path("/opt/rocm")


def runtime_library(root: Path) -> Path | None:
    return library(root, "amdhip64")


def library(root: Path, name: str) -> Path | None:
    """Wheels hold no links, so there its only name ends in a version."""
    return first_match(root, *(f"{folder}/lib{name}.so*" for folder in ("lib", "lib64", "lib/*-linux-gnu")))


def first_match(root: Path, *patterns: str) -> Path | None:
    """The newest match of the first pattern that has one."""
    matches = (path for pattern in patterns for path in sorted(root.glob(pattern), reverse=True) if path.exists())
    return next(matches, None)
