"""Operator names that are the same in every process, and change when the kernel or its backward does."""

import ast
import functools
import hashlib
from collections.abc import Iterator
from types import FunctionType

from portkit.ir.dtypes import DType
from portkit.language.api import Inline
from portkit.language.source import Source, read_source
from portkit.runtime.callee import Callee
from portkit.runtime.kernel_base import KernelBase
from portkit.support.errors import SpecError

_DIGEST_LENGTH = 10


def operator_name(callee: Callee) -> str:
    digest = hashlib.sha256("\n".join(_facts(callee, set())).encode()).hexdigest()
    return f"{ascii_name(callee.spec.name)}_{digest[:_DIGEST_LENGTH]}"


def ascii_name(name: str) -> str:
    """torch's schemas take no other letters."""
    return name.encode("ascii", "backslashreplace").decode().replace("\\", "_")


def _facts(value: object, seen: set[object]) -> Iterator[str]:
    """The value, with the source and the constants of everything that it names. No fact holds a path or an address."""
    if isinstance(value, Callee | Source | FunctionType):
        if value in seen:
            return
        seen.add(value)
    parts: list[object] = []
    match value:
        case KernelBase():
            parts = [value.callee]
        case Callee(spec=spec, choices=choices, backward=backward):
            schedule = choices.schedule
            parts = [spec.signature, spec.source, [scalar.default for scalar in spec.scalars]]
            parts += [choices.target, choices.profile and choices.profile.name, backward and backward.function]
            parts += [sorted(schedule.tiles.items()), {k: v for k, v in vars(schedule).items() if k != "tiles"}]
        case Inline():
            parts = [value.source]
        case Source():
            parts = [ast.unparse(value.tree), sorted(value.captured.items())]
        case FunctionType():
            try:
                parts = [read_source(value)]
            except SpecError:
                code, cells = value.__code__, value.__closure__ or ()
                named = [value.__globals__.get(name) for name in code.co_names]
                parts = [code.co_code, code.co_consts, code.co_names, named, [cell.cell_contents for cell in cells]]
        case functools.partial():
            parts = [value.func, value.args, value.keywords]
        case dict():
            parts = list(value.items())
        case tuple() | list():
            parts = list(value)
        case None | int() | float() | str() | bytes() | DType():
            yield repr(value)
    yield f"{type(value).__name__} {len(parts)}"
    for part in parts:
        yield from _facts(part, seen)
