"""Describes a function's source, and all that it reads from outside, as JSON.

Wheels hold digests of these descriptions: whatever changes one makes every wheel that was ever built stale.
"""

import ast
import json
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from portkit.ir.dtypes import DType
from portkit.language import api
from portkit.language.codings import Coding
from portkit.language.constants import LONGEST_TABLE, Constants
from portkit.language.source import Source

_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "annotation")
_DEEPEST_OBJECT = 6


def describe_source(constants: Constants, source: Source) -> Any:
    return _settled(constants, lambda reader: reader.function(source))


def describe_inline(constants: Constants, function: api.Inline) -> Any:
    """With its defaults."""
    return _settled(constants, lambda reader: reader._value(function, 0))


def _settled(constants: Constants, read: Callable[["_Reader"], Any]) -> Any:
    attributes: set[str] = set()
    while True:
        data = read(reader := _Reader(constants, attributes))
        if reader.attributes_read <= attributes:
            return data
        attributes |= reader.attributes_read


class _Reader:
    """Describes source and values as JSON. Any object may be asked for any of `attributes`."""

    def __init__(self, constants: Constants, attributes: set[str]) -> None:
        self._constants, self._attributes = constants, sorted(attributes)
        self._functions: list[Source] = []
        self.attributes_read: set[str] = set()

    def function(self, source: Source) -> Any:
        if source in self._functions:
            return ["again", self._functions.index(source)]
        self._functions.append(source)
        tree, arguments = source.tree, source.tree.args
        body = tree.body[ast.get_docstring(tree) is not None :]
        names = [[one.arg for one in part] for part in (arguments.posonlyargs + arguments.args, arguments.kwonlyargs)]
        outside = [self._value(value, 0) for node in body for value in self._outside_values(source, node)]
        return [names, _syntax(body), outside]

    def _outside_values(self, source: Source, node: ast.AST) -> Iterator[object]:
        """For `config.limits.top`, that value alone, and nothing else of `config`."""
        path: list[str] = []
        while isinstance(node, ast.Attribute):
            path.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name) and node.id not in source.function.__code__.co_varnames:
            try:
                value = self._constants.name(source, node.id)
                for name in path:
                    value = self._constants.attribute(value, name)
            except (AttributeError, KeyError):
                value = None  # In a branch that is never compiled.
            yield value
            return
        self.attributes_read.update(path)
        for field, children in ast.iter_fields(node):
            for child in children if isinstance(children, list) else [children]:
                if isinstance(child, ast.AST) and field not in _IGNORED_FIELDS:
                    yield from self._outside_values(source, child)

    def _value(self, value: Any, depth: int) -> Any:
        value = self._constants.contents(value)
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if isinstance(value, DType | Coding):
            return ["dtype", value.name]
        if any(value is getattr(api, name) for name in api.__all__):
            return ["portkit", getattr(value, "__name__", "")]
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if isinstance(value, api.Inline):
            function = value.source.function
            defaults = (function.__defaults__ or (), function.__kwdefaults__ or {})
            is_new = value.source not in self._functions
            return [self.function(value.source), self._value(defaults, depth) if is_new else None]
        if type(value) in (tuple, list):
            return [self._value(item, depth) for item in value]
        if depth > _DEEPEST_OBJECT:
            return "..."
        names = (name for name in self._attributes if self._constants.has(value, name))
        attributes = ((name, self._constants.attribute(value, name)) for name in names)
        return [self._own(value, depth + 1), {name: self._value(one, depth + 1) for name, one in attributes}]

    def _own(self, value: Any, depth: int) -> Any:
        """What an object is, apart from its attributes."""
        if isinstance(value, dict):
            return self._value(list(value.items()), depth)
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(self._value(item, depth)) for item in value)
        if isinstance(value, tuple | list):
            return self._value(list(value), depth)
        if isinstance(value, int | float):
            return self._value(int(value) if isinstance(value, int) else float(value), depth)
        if isinstance(value, ModuleType) or callable(value):
            return getattr(value, "__name__", type(value).__name__)
        if isinstance(value, np.ndarray) and value.size <= LONGEST_TABLE and not value.dtype.hasobject:
            return [value.dtype.name, repr(value.tolist())]
        text = repr(value)
        return type(value).__name__ if " at 0x" in text or " from '" in text else text


def _syntax(node: Any) -> Any:
    """Fields that are empty are left out, since new releases of Python add such."""
    if isinstance(node, list):
        return list(map(_syntax, node))
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, x) for name, x in ast.iter_fields(node) if name not in _IGNORED_FIELDS and x not in (None, []))
    return [type(node).__name__, sorted((name, _syntax(x)) for name, x in fields)]
