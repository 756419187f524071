"""A PEP 517 build backend, so that pip and `python -m build` make the wheel that `portkit build` does.

All but the kernels is left to the backend that [tool.portkit] names, which is setuptools by default.
"""

import contextlib
import functools
import gzip
import importlib
import io
import os
import sys
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from portkit.backends.toolchains import packages
from portkit.packaging import wheels
from portkit.packaging.plain import PLAIN, Backend, build_time
from portkit.packaging.project import Project, read_project
from portkit.profiles import load_profile
from portkit.runtime.locks import lock
from portkit.support.atomic import replace_file
from portkit.support.errors import InputError, PortkitError
from portkit.support.outputs import Writer

Settings = Mapping[str, Any] | None
# These are the other backend's, if it has them. An editable installation compiles its kernels when they are called.
_PASSED_ON = (
    "prepare_metadata_for_build_wheel",
    "get_requires_for_build_sdist",
    "build_editable",
    "get_requires_for_build_editable",
    "prepare_metadata_for_build_editable",
)


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except PortkitError as error:
        raise SystemExit(str(error)) from None


def _project() -> Project:
    return read_project(Path("pyproject.toml"))


def _delegate() -> Any:
    name = _project().backend
    module, _, attribute = name.partition(":")
    if module == __name__:
        raise InputError("`backend` under [tool.portkit] is portkit's own", "name the one that it should build on")
    try:
        return functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
    except ImportError as error:
        advice = "add it to `requires` under [build-system]"
        raise InputError(f"the build backend {name} cannot be imported: {error}", advice) from None


@_without_traceback()
def __getattr__(name: str) -> Any:
    if name not in _PASSED_ON:
        raise AttributeError(name)
    return getattr(_delegate(), name)


@_without_traceback()
def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    hook = getattr(_delegate(), "get_requires_for_build_wheel", None)
    has_cuda = any("cuda" in load_profile(profile).targets for profile in _project().shipped_profiles)
    return [*(hook(config_settings) if hook else ()), *(packages.missing("cuda") if has_cuda else ())]


@_without_traceback()
def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    project, delegate = _project(), _delegate()
    if os.environ.get(PLAIN):
        return str(delegate.build_wheel(wheel_directory, config_settings, metadata_directory))
    # The folder is pip's or build's, which expect a wheel of the same name to be replaced.
    writer = Writer(force=True)
    report = wheels.build_wheel(
        project, Backend(project.backend), Path(wheel_directory), writer, settings=config_settings
    )
    for warning in report.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return report.wheel.name


@_without_traceback()
def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """With the lock and the profiles' files, which a wheel is built from, and with no trace of time or user."""
    project = _project()
    name: str = _delegate().build_sdist(sdist_directory, config_settings)
    path = Path(sdist_directory, name)
    with tarfile.open(path) as archive:
        members = {
            one.name: (one, (archive.extractfile(one) or io.BytesIO()).read()) for one in archive if one.isfile()
        }
    top = next(iter(members)).partition("/")[0]
    for inside, file in _build_inputs(project):
        members[f"{top}/{inside}"] = tarfile.TarInfo(), file.read_bytes()
    packed = io.BytesIO()
    with (
        gzip.GzipFile(name, "wb", fileobj=packed, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for member, (old, content) in sorted(members.items()):
            new = tarfile.TarInfo(member)
            new.size, new.mtime, new.mode = len(content), build_time(), 0o755 if old.mode & 0o100 else 0o644
            archive.addfile(new, io.BytesIO(content))
    replace_file(path, packed.getvalue())
    return name


def _build_inputs(project: Project) -> Iterator[tuple[str, Path]]:
    root = project.root
    if found := lock.nearest(root):
        yield lock.NAME, found
    locks = (lock.nearest((root / spec).parent) for spec in project.specs)
    for file in (*filter(None, locks), *(root / profile for profile in project.profiles)):
        if file.is_file() and file.resolve().is_relative_to(root):
            yield file.resolve().relative_to(root).as_posix(), file
