"""Speeds up Triton's interpreter, most of whose time goes into working out the types of each operation's operands.

That work depends on types and constants alone, as it must for the compiler. So the calls that an operation makes to the
interpreter's NumPy builder are recorded once, and made again for operands of the same types. Unless it touches
memory, an operation on the very same operands keeps its result, which saves most of a loop's index arithmetic.
"""

import copy
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import triton.language as tl
from triton.runtime import interpreter

# A loop's counter is a constant too, so there is no natural end to them.
_MOST_RECORDINGS = 4096
_MOST_KEPT_BYTES, _BYTES_A_RESULT = 32 << 20, 1024
_UNKNOWN = object()
_PLAIN_KINDS = frozenset({int, bool, str, type(None), tl.PropagateNan})
# The builder's methods that depend on more than their arguments.
_IMPURE = re.compile(r"create_get_|load|store|atomic")


@dataclass(eq=False)
class _Recording:
    """Values are numbered: the operands' handles come first, and `values` follow, None where a step will put one."""

    values: list[Any] = field(default_factory=list)
    steps: list[tuple[Callable[..., Any], list[int], int]] = field(default_factory=list)
    result: int = 0
    # The result's attributes but for its handle.
    attributes: dict[str, Any] = field(default_factory=dict)
    is_pure: bool = True

    def replay(self, handles: list[Any]) -> Any:
        values = handles + self.values
        for method, arguments, place in self.steps:
            values[place] = method(*[values[argument] for argument in arguments])
        result = object.__new__(tl.tensor)
        result.__dict__ = {**self.attributes, "handle": values[self.result]}
        return result


class _Results:
    """Recent results by the identity of their operands, which are kept so that none's id is used again."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Any, list[Any]]] = {}
        self._bytes = 0

    def of(self, recording: _Recording, handles: list[Any]) -> Any:
        key = recording, *map(id, handles)
        if known := self._known.get(key):
            return known[0]
        if self._bytes > _MOST_KEPT_BYTES:
            self._known, self._bytes = {}, 0
        result = recording.replay(handles)
        self._known[key] = result, handles
        self._bytes += _BYTES_A_RESULT + result.handle.data.nbytes + (handles[0].data.nbytes if handles else 0)
        return result


class _Recorder:
    """Stands in for the builder during one operation."""

    def __init__(self, builder: Any, handles: list[Any]) -> None:
        self._builder, self._operands = builder, len(handles)
        self._recording = _Recording()
        # The handles are kept so that none's id is used again.
        self._places = {id(handle): (place, handle) for place, handle in enumerate(handles)}
        self._is_whole = True

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._builder, name)
        if not callable(method):
            return method

        def record(*arguments: Any, **keywords: Any) -> Any:
            result = method(*arguments, **keywords)
            places = [self._place_of(argument) for argument in arguments]
            self._is_whole &= not keywords
            is_pure = result is not None and not _IMPURE.search(name)
            self._recording.is_pure &= is_pure
            if not is_pure or not all(map(self._is_constant, places)):
                self._recording.steps.append((method, places, place := self._add(None)))
            else:
                place = self._add(result)
            if isinstance(result, interpreter.TensorHandle):
                self._places[id(result)] = place, result
            else:
                self._is_whole &= result is None or self._is_constant(place)
            return result

        return record

    def finish(self, result: Any) -> _Recording | None:
        """None for an operation that went round the builder, as a reduction does, or that gives no single tensor."""
        if not self._is_whole or type(result) is not tl.tensor or id(result.handle) not in self._places:
            return None
        self._recording.result = self._places[id(result.handle)][0]
        self._recording.attributes = {**vars(result), "handle": None}
        return self._recording

    def _place_of(self, argument: Any) -> int:
        if id(argument) in self._places:
            return self._places[id(argument)][0]
        parts = argument if isinstance(argument, list | tuple) else [argument]
        self._is_whole &= not any(isinstance(part, interpreter.TensorHandle | tl.tensor) for part in parts)
        return self._add(argument)

    def _add(self, value: Any) -> int:
        self._recording.values.append(value)
        return self._operands + len(self._recording.values) - 1

    def _is_constant(self, place: int) -> bool:
        return place >= self._operands and all(place != step[2] for step in self._recording.steps)


_recordings: dict[Hashable, _Recording | None] = {}
_results = _Results()


def replaying(operation: Callable[..., Any]) -> Callable[..., Any]:
    semantic, tensor = interpreter.interpreter_semantic, tl.tensor

    def call(*arguments: Any, **keywords: Any) -> Any:
        if type(semantic.builder) is _Recorder:
            return operation(*arguments, **keywords)
        handles, signature = [], [operation, *keywords]
        for argument in (*arguments, *keywords.values()):
            if type(argument) is tensor:
                handles.append(argument.handle)
                signature.append(argument.type.name)
            else:
                signature.append(_identity(argument))
        key = tuple(signature)
        if recording := _recordings.get(key):
            return _results.of(recording, handles) if recording.is_pure else recording.replay(handles)
        if key in _recordings or _UNKNOWN in key:
            return operation(*arguments, **keywords)
        if len(_recordings) >= _MOST_RECORDINGS:
            _recordings.clear()
        result, _recordings[key] = _record(operation, arguments, keywords)
        return result

    return call


def _record(
    operation: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Any, _Recording | None]:
    handles = []

    def own(argument: Any) -> Any:
        """`x != x` must not be recorded as having one operand."""
        if type(argument) is not tl.tensor:
            return argument
        handles.append(copy.copy(argument.handle))
        return tl.tensor(handles[-1], argument.type)

    arguments, keywords = tuple(map(own, arguments)), {name: own(value) for name, value in keywords.items()}
    semantic = interpreter.interpreter_semantic
    builder = semantic.builder
    semantic.builder = recorder = _Recorder(builder, handles)
    try:
        result = operation(*arguments, **keywords)
    finally:
        semantic.builder = builder
    return result, recorder.finish(result)


def _identity(constant: Any) -> Hashable:
    """Tells apart what Python finds equal, such as 1 and True, or the two zeros."""
    kind: Any = type(constant)
    if kind in _PLAIN_KINDS:
        return kind, constant
    if kind in (float, slice):
        return kind, repr(constant)
    if kind is tl.constexpr:
        parts = [_identity(constant.value)]
    elif kind in (tuple, list, tl.tuple):
        parts = [_identity(part) for part in constant]
    else:
        return (kind, constant.name) if isinstance(constant, tl.dtype) else _UNKNOWN
    return _UNKNOWN if _UNKNOWN in parts else (kind, *parts)
