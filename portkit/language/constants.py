"""The values outside a spec as they were at its decoration, so that every variant of a kernel sees the same ones."""

import ast
import contextlib
import copy
import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from portkit.ir.dtypes import DType
from portkit.language.api import Inline
from portkit.language.source import Source

# An attribute may make a new object at every read, as an array's `.T` does.
_DEEPEST_OBJECT = 6
LONGEST_TABLE = 1024
_IMMUTABLE = (int, float, str, bytes, DType, type(None))


class Constants:
    """Objects keep their identity, for `is`. What is remembered is each one's attributes and items.

    A name that is defined only after the spec is remembered when it is first read.
    """

    def __init__(self, source: Source) -> None:
        # Each entry holds its owner too, which keeps that object's id taken.
        self._attributes: dict[tuple[int, str], tuple[object, Any]] = {}
        self._contents: dict[int, tuple[object, Any]] = {}
        self._late_names: dict[tuple[Source, str], Any] = {}
        self._remember_all(source)

    def name(self, source: Source, name: str) -> Any:
        """Raises KeyError if the function cannot see the name."""
        if name not in source.captured and (source, name) not in self._late_names:
            self._late_names[source, name] = source.look_up(name)
        return source.captured[name] if name in source.captured else self._late_names[source, name]

    def attribute(self, owner: object, name: str) -> Any:
        """Raises AttributeError if there is none."""
        if (id(owner), name) not in self._attributes:
            self._attributes[id(owner), name] = owner, getattr(owner, name)
        return self._attributes[id(owner), name][1]

    def has(self, owner: object, name: str) -> bool:
        return (id(owner), name) in self._attributes or hasattr(owner, name)

    def contents(self, value: Any) -> Any:
        """A list, dict, set or small array with the items that it had. Anything else is itself."""
        if not isinstance(value, list | dict | set) and not (
            isinstance(value, np.ndarray) and value.size <= LONGEST_TABLE
        ):
            return value
        if id(value) not in self._contents:
            self._contents[id(value)] = value, copy.copy(value)
            self._contents[id(self._contents[id(value)][1])] = self._contents[id(value)]
        return self._contents[id(value)][1]

    def _remember_all(self, spec: Source) -> None:
        """An object that is passed on may be asked for any attribute that the spec or its inline functions name."""
        sources, count = [spec], 0
        while count < len(sources):
            count = len(sources)
            nodes = (node for source in sources for node in ast.walk(source.tree))
            names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
            level = [value for source in sources for value in self._named_by(source)]
            seen: set[int] = set()
            for _ in range(_DEEPEST_OBJECT + 1):
                fresh = {id(x): x for x in level if id(x) not in seen and not isinstance(x, _IMMUTABLE)}
                seen |= fresh.keys()
                sources += [x.source for x in fresh.values() if isinstance(x, Inline) and x.source not in sources]
                level = [part for value in fresh.values() for part in self._parts(value, names)]

    def _named_by(self, source: Source) -> Iterator[object]:
        """For `config.limits.top`, that value alone."""
        yield from (*(source.function.__defaults__ or ()), *(source.function.__kwdefaults__ or {}).values())
        pending: list[ast.AST] = list(source.tree.body)
        while pending:
            node = pending.pop()
            path: list[str] = []
            while isinstance(node, ast.Attribute):
                path.insert(0, node.attr)
                node = node.value
            if isinstance(node, ast.Name) and node.id in source.captured:
                yield from self._along(source.captured[node.id], path)
            pending += ast.iter_child_nodes(node)

    def _along(self, value: object, path: list[str]) -> list[object]:
        # What fails here fails again, with its line, if the spec really reads it.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            for name in path:
                value = self.attribute(value, name)
            return [value]
        return []

    def _parts(self, value: Any, names: set[str]) -> Iterator[object]:
        held = self.contents(value)
        if isinstance(value, list | tuple | dict | set):
            yield from held.values() if isinstance(held, dict) else held
        if not inspect.isroutine(value):
            for name in names:
                yield from self._along(value, [name])
