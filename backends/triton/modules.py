"""Imports generated source. It has to be a file, since Triton reads a kernel's text back."""

import functools
from types import ModuleType

from portkit.backends.cache import cached_file


@functools.cache
def import_source(source: str) -> ModuleType:
    path = cached_file("triton", [source], source.encode, ".py")
    module = ModuleType(f"portkit_triton_{path.name.partition('.')[0]}")
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return module
