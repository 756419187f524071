"""Builds a project's wheel with its own build backend, and adds the compiled kernels to it."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from portkit.loading.sources import module_name, split_source
from portkit.packaging.plain import Backend, build_plain_wheel, repack, unpack
from portkit.packaging.project import Project
from portkit.packaging.worker import KernelReport, Order, fill
from portkit.runtime.locks import lock
from portkit.runtime.wheels import manifest
from portkit.support.errors import CompileError, InputError, PortkitError
from portkit.support.outputs import State, Writer
from portkit.support.workers import Worker, WorkerError


@dataclass(frozen=True)
class Report:
    wheel: Path
    kernels: list[KernelReport]
    warnings: list[str]


def build_wheel(
    project: Project,
    backend: Backend,
    folder: Path,
    writer: Writer,
    profiles: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Report:
    """Nothing is written to `folder` unless the build succeeds."""
    files = {source: _file_of(project, source) for source in project.specs}
    with tempfile.TemporaryDirectory(prefix="portkit-") as name:
        scratch = Path(name).resolve()
        tree = unpack(build_plain_wheel(project.root, backend, scratch, settings), scratch)
        site = Path(shutil.copytree(tree, scratch / "site"))
        inside = {file: _place_in_wheel(file, tree) for file in files.values() if file}
        # Each kernel finds the lock that its calls find in the project.
        for original, copy in [(project.root, site), *((old.parent, site / new.parent) for old, new in inside.items())]:
            if found := lock.nearest(original):
                lock.read(found)
                shutil.copyfile(found, copy / lock.NAME)
        sources = tuple(
            f"{module_name(inside[file])}:{split_source(source)[1]}".rstrip(":") if file else source
            for source, file in files.items()
        )
        order = Order(project, sources, tuple(profiles or project.shipped_profiles), site, tree)
        try:
            kernels, warnings = _run_worker(order, scratch)
        except PortkitError as error:
            raise _at_home(error, site, inside) from None
        wheel = repack(tree, scratch)
        writer.write({folder / wheel.name: (wheel, state_of_wheel(folder / wheel.name))})
        return Report(folder / wheel.name, kernels, warnings)


def _file_of(project: Project, source: str) -> Path | None:
    """None for a module's name or a library kernel's."""
    path = split_source(source)[0]
    if (project.root / path).is_file():
        return (project.root / path).absolute()
    if path.endswith(".py") or not all(part.isidentifier() for part in path.split(".")):
        raise InputError(f"`specs` lists {path}, and there is no such file in {project.root}", "give FILE.py[:NAME]")
    return None


def _place_in_wheel(file: Path, tree: Path) -> Path:
    """A backend may drop `src/` or rename a folder, so the copy is found by its content and the end of its path."""
    content = file.read_bytes()
    copies = [
        path.relative_to(tree) for path in tree.rglob("*.py") if path.name == file.name and path.read_bytes() == content
    ]
    if not copies:
        raise InputError(
            f"{file} is in `specs`, but the build backend leaves it out of the wheel",
            "move it into the project's package, or list it in the backend's settings, such as setuptools' py-modules",
        )
    return max(sorted(copies), key=lambda copy: sum(copy.parts[-n:] == file.parts[-n:] for n in range(len(file.parts))))


def _run_worker(order: Order, scratch: Path) -> tuple[list[KernelReport], list[str]]:
    # The author's sets must have one order, and the compilers' files must go even if the worker is killed.
    env = {"PYTHONHASHSEED": "0", "TMPDIR": str(scratch)}
    try:
        with Worker(env, order.project.root, share_path=False, show_output=True) as worker:
            return worker.call(fill, order)
    except WorkerError as error:
        raise CompileError(f"the kernels could not be compiled: {error}") from None


def _at_home(error: PortkitError, site: Path, inside: Mapping[Path, Path]) -> PortkitError:
    """The error with the author's own files in place of their temporary copies."""

    def home_of(copy: re.Match[str]) -> str:
        homes = (old.parents[len(new.parts) - 1] / copy[1] for old, new in inside.items())
        return str(next((path for path in homes if path.is_file()), copy[1]))

    def at_home(text: str) -> str:
        return re.sub(rf"{re.escape(str(site))}/([\w./-]*\w)", home_of, text)

    cause = error.diagnostic
    location = cause.location and replace(cause.location, path=at_home(cause.location.path))
    return type(error)(at_home(cause.message), at_home(cause.help), location)


def state_of_wheel(wheel: Path) -> State:
    """A wheel's RECORD has the digest of each of its files, and portkit's wheels hold a manifest."""
    if not wheel.exists():
        return "missing"
    try:
        with zipfile.ZipFile(wheel) as archive:
            if not any(name.endswith(f"{manifest.FOLDER_SUFFIX}/{manifest.NAME}") for name in archive.namelist()):
                return "foreign"
    except (OSError, zipfile.BadZipFile):
        return "foreign"
    with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
        try:
            unpack(wheel, Path(scratch))
        except InputError:
            return "edited"
    return "stale"
