"""Builds one CUDA file: ports it, has the target's compiler read the port in its place, and remembers both."""

import functools
import hashlib
import importlib
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from portkit.toolkit.compilers import Failure, Job, Product
from portkit.toolkit.options import Invocation
from portkit.toolkit.reading import read_as
from portkit.toolkit.relocatable import Relocatable
from portkit.toolkit.results import Result, Slot
from portkit.toolkit.settings import Toolkit

_SYSTEM = ("/usr/include", "/usr/local/include", "/usr/lib")
_CUDA_MARKS = ("cuda_runtime_api.h", "cub/cub.cuh", "thrust/version.h")
# Headers that serve the target as they are.
_READY_MARKS = ("ATen/ATen.h", "torch/all.h", "portkit_torch.h", "Python.h")
_DEVICE_CODE = re.compile(rb"__global__|__shared__|threadIdx|warpSize|__shfl|__ballot|#\s*include\s*[<\"]cuda")
_CLOCK = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")
_NOT_OF_THE_OBJECT = frozenset({"o", "odir", "MD", "MMD", "MF", "MP", "MT", "L", "l", "Xlinker", "v", "w"})


class Compiler(Protocol):
    def compile(self, job: Job) -> bytes: ...

    def link_device_code(self, units: Sequence[Relocatable], output: Path) -> None:
        """Writes the object that completes them. Its folder is for scratch files too."""


def compiler_of(toolkit: Toolkit) -> Compiler:
    """Importing one takes longer than all of a step that is remembered."""
    compiler: Compiler = importlib.import_module(f"{__package__}.{toolkit.target}.compiler").open_compiler(toolkit)
    return compiler


class Unit:
    def __init__(self, toolkit: Toolkit, stamp: str, invocation: Invocation, source: str) -> None:
        self._toolkit, self._stamp, self._invocation, self._source = toolkit, stamp, invocation, source
        self._reading = read_as(toolkit, invocation, source)
        self._searched, own = self._reading.searched, invocation.all("I")
        system = self._searched[len(own) :]
        self._ready = [folder for folder in self._searched if _holds(folder, _READY_MARKS)]
        # Such a folder may hold other headers too, but CUDA's own must not come before the port's.
        self._demoted = [folder for folder in self._searched if _holds(folder, _CUDA_MARKS)]
        self._system = [*system, *self._demoted]
        self._search_flags = [
            *(f"-I{folder}" for folder in own if folder not in self._demoted),
            *(f"-isystem{folder}" for folder in system if folder not in self._demoted),
            *(f"-isystem{folder}" for folder in (toolkit.include, toolkit.support)),
            *(f"-idirafter{folder}" for folder in self._demoted),
        ]

    def build(self, product: Product, name: str = "") -> Result:
        """`name` tells this object from others that the same command makes."""
        strays: list[str] = []
        while True:
            slot, port = self._ported(strays)
            if port.notes["error"] and product != "text":
                raise Failure("\n".join([*port.notes["warning"], *port.notes["error"], ""]))
            built = self._compiled(port, product, name)
            if not (fresh := [header for header in built.notes["strays"] if header not in strays]):
                break
            strays += fresh
        if product != "text" and not self._invocation.has("w"):
            sys.stderr.writelines(f"{warning}\n" for warning in port.notes["warning"])
        if built.notes["failure"]:
            slot.forget()  # A header that was missing may be there next time.
            raise Failure("\n".join([*port.notes["error"], built.notes["failure"]]))
        return built

    def headers(self, built: Result) -> list[str]:
        return [file for file in built.files_read if os.path.abspath(file) != os.path.abspath(self._source)]

    def is_system(self, header: str) -> bool:
        return _is_under(header, [*_SYSTEM, *self._system, *self._ours])

    @functools.cached_property
    def _ours(self) -> list[str]:
        toolkit = self._toolkit
        root = toolkit.compiler_root
        # A distribution's ROCm lies among all the system's other headers.
        theirs = [*root.glob("include/hip*"), *root.glob("include/roc*"), root / "include/thrust", root / "lib"]
        folders = [toolkit.root, toolkit.cache / "toolchains", *(theirs if root == Path("/usr") else [root])]
        return list(map(str, folders))

    def _ported(self, strays: Sequence[str]) -> tuple[Slot, Result]:
        def port() -> Result:
            from portkit.toolkit.porting import port_unit

            return port_unit(self._toolkit, self._reading, strays)

        slot = Slot(self._toolkit.cache, ["port", self._toolkit, self._stamp, self._reading, strays], self._searched)
        return slot, _through(slot, port, lambda result: not result.notes["error"])

    def _compiled(self, port: Result, product: Product, name: str) -> Result:
        toolkit, invocation = self._toolkit, self._invocation
        options = {key: value for key, value in invocation.values.items() if key not in _NOT_OF_THE_OBJECT}
        command = [self._source, product, name, invocation.is_relocatable, invocation.macros, options, self._searched]
        macros = [
            f"-DPORTKIT_CUDA_ARCH={self._reading.cuda_arch}",
            *(f"-D{define}" for define in self._reading.defines),
        ]
        identity = hashlib.sha256(ascii([os.getcwd(), *command]).encode()).hexdigest()[:16]

        def compile_port() -> Result:
            with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
                flags = [*self._search_flags, *macros]
                return self._compile(Job(self._source, product, invocation, flags, identity, Path(scratch)), port)

        def lasts(result: Result) -> bool:
            tells_time = any(_CLOCK.search(Path(file).read_bytes()) for file in port.files_read)
            return not (result.notes["failure"] or tells_time)

        key = ["object", toolkit, self._stamp, identity, hashlib.sha256(port.content).hexdigest()]
        return _through(Slot(toolkit.cache, key, self._searched), compile_port, lasts)

    def _compile(self, job: Job, port: Result) -> Result:
        texts: dict[str, str] = json.loads(port.content)
        ported = {os.path.realpath(file): file for file in port.files_read}
        while True:
            content, failure = b"", ""
            try:
                content = compiler_of(self._toolkit).compile(job.reading(texts))
            except Failure as error:
                failure = str(error)
            read = [file for file in job.files_read() if os.path.exists(file)]
            # Through a link, the compiler may know a file by another name than the translator does.
            known_as = {os.path.abspath(file): ported.get(os.path.realpath(file), "") for file in read}
            aliases = {file: texts[name] for file, name in known_as.items() if name in texts and file not in texts}
            if not aliases:
                break
            texts |= aliases
        strays = [file for file, name in known_as.items() if not name and self._needs_port(file)]
        return Result(content, read, {"failure": failure, "strays": strays})

    def _needs_port(self, header: str) -> bool:
        """Of a header that the translator did not reach, such as one that a macro names or that the system holds."""
        if _is_under(header, [*self._ours, *self._ready]):
            return False
        return not _is_under(header, [*_SYSTEM, *self._demoted]) or bool(_DEVICE_CODE.search(Path(header).read_bytes()))


def _through(slot: Slot, step: Callable[[], Result], lasts: Callable[[Result], bool]) -> Result:
    if known := slot.recall():
        return known
    started = time.time_ns()
    result = step()
    if lasts(result):
        slot.keep(result, started)
    return result


def _holds(folder: str, marks: Sequence[str]) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in marks)


def _is_under(file: str, folders: Sequence[str]) -> bool:
    return os.path.abspath(file).startswith(tuple(os.path.join(os.path.abspath(folder), "") for folder in folders))
