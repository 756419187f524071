"""The part of a wheel that is not portkit's: the project's own build backend makes it, and `wheel` packs it."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyproject_hooks

from portkit.packaging.project import read_pyproject
from portkit.support.errors import InputError

# While this is set, portkit's build backend adds no kernels, as its caller is about to.
PLAIN = "PORTKIT_PLAIN_WHEEL"
# The earliest time that a zip file can hold.
_EPOCH = 315532800
_SHOWN_LINES = 15


@dataclass(frozen=True)
class Backend:
    name: str
    path: tuple[str, ...] = ()


def declared_backend(root: Path) -> Backend:
    table = read_pyproject(root / "pyproject.toml").get("build-system", {})
    return Backend(table.get("build-backend", "setuptools.build_meta"), tuple(table.get("backend-path", ())))


def build_time() -> int:
    text = os.environ.get("SOURCE_DATE_EPOCH") or "0"
    if not text.isdecimal():
        raise InputError(f"SOURCE_DATE_EPOCH is {text!r}", "give a number of seconds, or unset it")
    return max(int(text), _EPOCH)


def build_plain_wheel(root: Path, backend: Backend, scratch: Path, settings: Mapping[str, Any] | None) -> Path:
    # setuptools would work in the project's build/, and put whatever an earlier build left there into the wheel.
    (work := scratch / "setuptools").mkdir()
    (config := work / "folders.cfg").write_text(f"[build]\nbuild_base = {work}\n[egg_info]\negg_base = {work}\n")
    added = {"DIST_EXTRA_CONFIG": str(config), **os.environ, PLAIN: "1"}

    def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        _run(cmd, f"the build backend {backend.name}", cwd, added | dict(extra_environ or {}))

    caller = pyproject_hooks.BuildBackendHookCaller(str(root), backend.name, backend.path, run)
    try:
        return work / caller.build_wheel(str(work), settings)
    except pyproject_hooks.BackendUnavailable:
        message = f"the build backend {backend.name} is not installed"
        raise InputError(message, "install what `requires` lists under [build-system]") from None


def unpack(wheel: Path, scratch: Path) -> Path:
    _run([sys.executable, "-P", "-m", "wheel", "unpack", str(wheel), "--dest", str(scratch / "tree")], "wheel unpack")
    return next((scratch / "tree").iterdir())


def repack(tree: Path, scratch: Path) -> Path:
    """The same files always give the same bytes."""
    for path in tree.rglob("*"):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    (folder := scratch / "packed").mkdir()
    _run([sys.executable, "-P", "-m", "wheel", "pack", str(tree), "--dest-dir", str(folder)], "wheel pack")
    return next(folder.iterdir())


def _run(command: Sequence[str], what: str, cwd: str | None = None, env: Mapping[str, str] = os.environ) -> None:
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**env, "SOURCE_DATE_EPOCH": str(build_time())},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise InputError("\n".join([f"{what} failed:", *done.stdout.strip().splitlines()[-_SHOWN_LINES:]]))
