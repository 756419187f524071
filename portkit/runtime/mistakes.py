"""Turns a fault in a call's arguments into an error at the caller's line."""

import ast
import inspect
import linecache
from collections.abc import Sequence
from types import FrameType

from portkit.support.diagnostics import Location
from portkit.support.errors import CallError


class Mistake(CallError):
    """A CallError that knows the parameter at fault, but not yet the line."""

    def __init__(self, message: str, help: str = "", parameter: str | None = None) -> None:
        super().__init__(message, help)
        self.parameter = parameter

    def at(self, caller: FrameType, positional: Sequence[str]) -> CallError:
        """`positional` names the parameters that the caller may have passed by position."""
        return CallError(self.diagnostic.message, self.diagnostic.help, _locate(caller, self.parameter, positional))


class NotPlain(Mistake):
    """A tensor whose memory cannot be addressed as it is. torch's dispatcher, or DLPack, may still get to it."""


def _locate(frame: FrameType, parameter: str | None, positional: Sequence[str]) -> Location:
    info = inspect.getframeinfo(frame, context=0)
    lines = linecache.getlines(info.filename, frame.f_globals)
    end = (info.positions.end_lineno, info.positions.end_col_offset) if info.positions else None
    try:
        nodes = list(ast.walk(ast.parse("".join(lines))))
    except (SyntaxError, ValueError):
        nodes = []
    call = next((n for n in nodes if isinstance(n, ast.Call) and (n.end_lineno, n.end_col_offset) == end), None)
    if call is None:
        text = lines[info.lineno - 1].rstrip() if 0 < info.lineno <= len(lines) else ""
        return Location(info.filename, info.lineno, len(text) - len(text.lstrip()) + 1, len(text.strip()), text)

    passed: dict[str | None, ast.expr] = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if not any(isinstance(argument, ast.Starred) for argument in call.args):
        passed.update(zip(positional, call.args, strict=False))
    node = passed.get(parameter, call)
    # The parser counts bytes.
    line = lines[node.lineno - 1].rstrip().encode()
    stop = node.end_col_offset if node.end_lineno == node.lineno else None
    column, width = len(line[: node.col_offset].decode()) + 1, len(line[node.col_offset : stop].decode())
    return Location(info.filename, node.lineno, column, width, line.decode())
