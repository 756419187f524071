"""Lays a stand-in toolkit out in the cache, as NVIDIA lays out a real one."""

import hashlib
import importlib
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from portkit.backends.cache import cache_root
from portkit.backends.hip import runtime
from portkit.backends.toolchains import gcc, hip, openmp, rocm, sycl
from portkit.support.atomic import Link, replace_file, writing_to
from portkit.support.errors import InputError, ToolchainError
from portkit.support.templating import template_environment
from portkit.toolkit import handover
from portkit.toolkit.headers import for_device_code, opaque_types
from portkit.toolkit.libraries import Libraries
from portkit.toolkit.results import trim
from portkit.toolkit.settings import SETTINGS_FILE, Toolkit, outside_toolkits, read_toolkit

_AMD_ARCH = re.compile(r"gfx(?:9[0-9a-f]{2}|1\d{3})(?::(?:sramecc|xnack)[+-])*")
_HOST_COMPILER = re.compile(r"(?:\w+-(?:\w+-)?linux-gnu-)?(?:cc|c\+\+|gcc|g\+\+|clang|clang\+\+|icx|icpx)(?:-\d+)?")
_WRAPPER = "host-compiler"


def open_toolkit(
    target: str, arches: Sequence[str], cpu: bool, cuda_arch: int, cuda_version: int, allowed: Sequence[str]
) -> Toolkit:
    """The toolkit with these settings, which is made or brought up to date if need be."""
    if target == "hip":
        amd = hip.require(for_cpu=cpu)
        compiler, chosen = (amd.clang, amd.root, amd.unpacked), _amd_arches(amd, arches, cpu)
    elif arches:
        raise InputError("--arch is for HIP: a SYCL driver finishes the code for its own chip")
    else:
        intel = sycl.require()
        # The same programs run on the CPU, so there is nothing to tell apart.
        compiler, chosen, cpu = (intel.icpx, intel.root, intel.unpacked), (), False
    toolkit = Toolkit(Path(), target, chosen, cpu, cuda_arch, cuda_version, tuple(sorted(set(allowed))), *compiler)
    digest = hashlib.sha256(ascii([toolkit, sys.executable]).encode()).hexdigest()[:8]
    toolkit = replace(toolkit, root=cache_root() / "toolkits" / f"{target}{'-cpu' * cpu}-{digest}")
    if re.search(r"[^\w/.+@-]", str(toolkit.root)):
        message = (
            f"Makefiles cannot use a toolkit in {toolkit.root.parent}, whose name has a space or a special character"
        )
        raise ToolchainError(message, "set PORTKIT_CACHE_DIR to another folder")
    install(toolkit)
    _wrap_host_compilers(toolkit)
    trim(toolkit.cache)
    return toolkit


def install(toolkit: Toolkit) -> None:
    """A file that is right already keeps its time, so that nothing is built again for it."""
    stamp = toolkit.stamp()
    with writing_to(toolkit.root):
        toolkit.root.mkdir(parents=True, exist_ok=True)
        with FileLock(toolkit.root / ".lock"):
            if (toolkit.root / SETTINGS_FILE).exists() and read_toolkit(toolkit.root)[1] == stamp:
                return
            target = importlib.import_module(f"{__package__}.{toolkit.target}.contents")
            _fill(toolkit.include, target.headers(toolkit))
            stop = f"#include <{handover.MISSING_HEADER}>\n".encode()
            _fill(toolkit.root / "handover", dict.fromkeys(for_device_code(target.tables()), stop))
            libraries: Libraries = target.libraries(toolkit)
            _fill(toolkit.libraries, libraries.files)
            _write(toolkit.root, _other_files(toolkit, libraries, opaque_types(target.tables())))
            replace_file(toolkit.root / SETTINGS_FILE, toolkit.as_json(stamp).encode())


def _amd_arches(toolchain: hip.HipToolchain, asked: Sequence[str], cpu: bool) -> tuple[str, ...]:
    for arch in asked:
        if not _AMD_ARCH.fullmatch(arch):
            raise InputError(f"{arch!r} is not an architecture for hip", "give one such as gfx942")
    if cpu and len(set(asked)) > 1:
        raise InputError("--cpu runs the code of one architecture", "give one, such as --arch gfx942")
    library = None if asked or cpu else rocm.runtime_library(toolchain.root)
    return tuple(sorted(set(asked))) or ((library and runtime.first_arch(library)) or "gfx942",)


def _other_files(toolkit: Toolkit, libraries: Libraries, renamed: Mapping[str, str]) -> dict[str, bytes | Link]:
    templates = template_environment("toolkit")
    templates.filters["quote"] = lambda text: shlex.quote(str(text))
    own_gcc = gcc.unpacked()
    facts = {
        "toolkit": toolkit,
        "libraries": libraries,
        "python": sys.executable,
        "packages": os.pathsep.join(map(os.path.abspath, filter(_holds_packages, sys.path))),
        "gcc_folder": own_gcc and own_gcc.parent,
        "settings_file": SETTINGS_FILE,
        "renamed": renamed,
        "handover": handover,
        "openmp": openmp.find(toolkit.compiler),
    }
    scripts = {f"bin/{name}": templates.get_template(f"{name}.j2").render(facts) for name in ("nvcc", _WRAPPER)}
    texts = scripts | {
        "bin/__nvcc_device_query": f"#!/bin/sh\nprintf {toolkit.cuda_arch // 10}\n",
        **{name: templates.get_template(f"{name}.j2").render(facts) for name in ("redirect.mk", "redirect.cmake")},
        "version.json": f'{{"cuda": {{"name": "CUDA SDK", "version": "{toolkit.release}.0"}}}}\n',
        "version.txt": f"CUDA Version {toolkit.release}.0\n",
        "nvvm/libdevice/README": "CMake looks for this folder.\n",
        "python/sitecustomize.py": Path(__file__).with_name("torch_hook.py").read_text(encoding="utf-8"),
        "runtime-folders": "".join(f"{folder}\n" for folder in libraries.searched),
    }
    return {**{name: os.fsencode(text) for name, text in texts.items()}, "lib": Link("lib64")}


def _holds_packages(folder: str) -> bool:
    return any(Path(folder).glob("*.dist-info"))


def _fill(folder: Path, files: Mapping[str, bytes | Link]) -> None:
    for parent, folders, names in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *names)):
            if (path.is_symlink() or not path.is_dir()) and str(path.relative_to(folder)) not in files:
                path.unlink()
    _write(folder, files)


def _write(root: Path, files: Mapping[str, bytes | Link]) -> None:
    for name, content in files.items():
        path = root / name
        present = Link(os.readlink(path)) if path.is_symlink() else path.read_bytes() if path.exists() else None
        if present != content:
            replace_file(path, content)
        if name.startswith("bin/"):
            path.chmod(0o755)


def _wrap_host_compilers(toolkit: Toolkit) -> None:
    """Those that there are, since a build that found a wrapper would take the compiler to exist."""
    folders = map(Path, outside_toolkits(gcc.environment().get("PATH", os.defpath)))
    names = {
        name for folder in folders if folder.is_dir() for name in _listed(folder) if _HOST_COMPILER.fullmatch(name)
    }
    for name in names:
        if not (toolkit.root / "bin" / name).exists():
            replace_file(toolkit.root / "bin" / name, Link(_WRAPPER))


def _listed(folder: Path) -> list[str]:
    return os.listdir(folder) if os.access(folder, os.R_OK) else []
