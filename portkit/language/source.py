"""A Python function's syntax tree, the places in it, and the outside names it can see."""

import ast
import builtins
import contextlib
import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError


@dataclass(frozen=True, eq=False)
class Source:
    function: FunctionType
    tree: ast.FunctionDef
    # The parsed text, and what to add to its line numbers to get the file's.
    lines: tuple[str, ...]
    line_offset: int
    # Outside names as they were at decoration.
    captured: Mapping[str, Any]

    def locate(self, node: ast.expr | ast.stmt | ast.arg) -> Location:
        encoded = self.lines[node.lineno - 1].encode()
        stop = node.end_col_offset if node.end_lineno == node.lineno else None
        before, span = encoded[: node.col_offset].decode(), encoded[node.col_offset : stop].decode()
        path, line = self.function.__code__.co_filename, node.lineno + self.line_offset
        return Location(path, line, len(before) + 1, len(span.rstrip()), encoded.decode().rstrip())

    def locate_text(self, text: str, offset: int, width: int) -> Location:
        """A span of a string that a decorator holds; the `def` line if it was written elsewhere."""
        for node in (node for decorator in self.tree.decorator_list for node in ast.walk(decorator)):
            if isinstance(node, ast.Constant) and node.value == text:
                whole = self.locate(node)
                start = whole.text.find(text, whole.column - 1)
                return whole if start < 0 else Location(whole.path, whole.line, start + offset + 1, width, whole.text)
        return self.locate(self.tree)

    def look_up(self, name: str) -> Any:
        """Raises KeyError if the function cannot see the name."""
        return self.captured[name] if name in self.captured else _visible(self.function)[name]


def read_source(function: object) -> Source:
    function = inspect.unwrap(function) if callable(function) else function
    if not isinstance(function, FunctionType):
        raise SpecError(f"a spec must be a Python function, not {type(function).__name__}", "decorate a `def`")
    place = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
    if function.__code__.co_name == "<lambda>":
        raise SpecError("a lambda cannot be a spec", "write it with `def`", place)
    lines, offset = _lines_of(function), place.line - 1
    if lines and lines[0][:1].isspace():
        # Dedenting would move the columns, and break on a multi-line string.
        lines, offset = ["if True:\n", *lines], offset - 1
    try:
        tree = ast.parse("".join(lines)).body[0]
    except (SyntaxError, IndexError):
        tree = ast.Pass()
    tree = tree.body[0] if isinstance(tree, ast.If) else tree
    if isinstance(tree, ast.AsyncFunctionDef):
        raise SpecError("a spec cannot be `async`", "remove `async`", place)
    if not isinstance(tree, ast.FunctionDef) or tree.name != function.__code__.co_name:
        raise SpecError(
            f"the source of `{function.__name__}` cannot be read, and a spec is compiled from its source",
            "define it in a file or a notebook cell, not in exec() or at the plain Python prompt",
            place,
        )
    visible = _visible(function)
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return Source(function, tree, tuple(lines), offset, {name: visible[name] for name in named & visible.keys()})


def _lines_of(function: FunctionType) -> list[str]:
    with contextlib.suppress(OSError, SyntaxError):
        return inspect.getsourcelines(function)[0]
    code, arguments = function.__code__, sys.orig_argv
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        script = arguments[len(arguments) - len(sys.argv)] + "\n"
        return list(inspect.getblock(script.splitlines(keepends=True)[code.co_firstlineno - 1 :]))
    return []


def _visible(function: FunctionType) -> dict[str, Any]:
    names = vars(builtins) | function.__globals__
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:
            names.pop(name, None)
    return names
