"""A call's arguments as torch sees them, and its outputs' shapes, which may be symbolic."""

import functools
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from portkit.ir.formulas import INFIX, Apply, Formula, Name, names_in
from portkit.language.spec import ScalarParameter, Spec
from portkit.runtime import arrays
from portkit.runtime.binding import by_name, measure, scalar_value, tensor_dtypes
from portkit.runtime.mistakes import Mistake
from portkit.runtime.sizes import Measured, solve_sizes

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_SYMBOLIC = INFIX | {"min": torch.sym_min, "max": torch.sym_max}


@dataclass(frozen=True)
class Arguments:
    # Those passed, in the signature's order.
    tensors: dict[str, Any]
    # All of them, defaults included.
    scalars: dict[str, Any]


@dataclass(frozen=True)
class UsualForm:
    """A call as a model makes it: plain tensors by position, none of them written, and scalars of the exact type."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # The places of the inputs whose dtypes are not pinned.
    unpinned: tuple[int, ...]
    kinds: dict[str, type]
    defaults: dict[str, Any]
    required: frozenset[str]

    def fits(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        for tensor in args:
            if type(tensor) not in _PLAIN or tensor.is_inference():
                return False
        for name, value in kwargs.items():
            if type(value) is not self.kinds.get(name):
                return False
        return len(args) == len(self.inputs) and kwargs.keys() >= self.required


@functools.lru_cache(maxsize=1024)
def usual_form(spec: Spec) -> UsualForm | None:
    if {tensor.role for tensor in spec.tensors} != {"input", "output"}:
        return None
    inputs = [tensor for tensor in spec.tensors if tensor.role == "input"]
    return UsualForm(
        tuple(tensor.name for tensor in inputs),
        tuple(tensor.name for tensor in spec.tensors[len(inputs) :]),
        tuple(place for place, tensor in enumerate(inputs) if tensor.dtype is None),
        {scalar.name: {"float": float, "bool": bool}.get(scalar.kind, int) for scalar in spec.scalars},
        {scalar.name: scalar.default for scalar in spec.scalars if scalar.default is not None},
        frozenset(scalar.name for scalar in spec.scalars if scalar.default is None),
    )


def read_arguments(spec: Spec, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
    passed = by_name(spec, args, kwargs)
    tensors = {tensor.name: passed[tensor.name] for tensor in spec.tensors if tensor.name in passed}
    for name, tensor in tensors.items():
        arrays.dtype_of(name, tensor)
    return Arguments(tensors, {one.name: _scalar(one, passed.get(one.name, one.default)) for one in spec.scalars})


def empty_outputs(spec: Spec, arguments: Arguments) -> dict[str, Any]:
    """An uninitialised tensor for each output that was not passed."""
    given = arguments.tensors
    first = next(iter(given))
    device = given[first].device
    for name, tensor in given.items():
        if tensor.device != device:
            message = f"`{name}` is on {tensor.device}, but `{first}` is on {device}"
            raise Mistake(message, "put every tensor on one device", name)
    dtypes = tensor_dtypes(spec, {name: arrays.dtype_of(name, tensor) for name, tensor in given.items()})
    axes = [axis for t in spec.tensors if t.name in given for axis in measure(t, tuple(given[t.name].shape))]
    integers = {name: value for name, value in arguments.scalars.items() if not isinstance(value, float)}
    sizes = _symbolic_sizes(axes, integers) or _concrete_sizes(axes, integers)
    return {
        tensor.name: torch.empty(
            [_evaluate(size, sizes) for size in tensor.shape], dtype=getattr(torch, dtype.array_name), device=device
        )
        for tensor, dtype in zip(spec.tensors, dtypes, strict=True)
        if tensor.name not in given
    }


def _scalar(scalar: ScalarParameter, value: Any) -> Any:
    if isinstance(value, torch.SymInt) and scalar.kind == "int":
        return value
    # An operator's other scalars cannot be symbolic, and converting one makes torch.compile guard on its value.
    for symbolic, concrete in ((torch.SymInt, int), (torch.SymFloat, float), (torch.SymBool, bool)):
        if isinstance(value, symbolic):
            value = concrete(value)
    return scalar_value(scalar, value)


def _concrete_sizes(axes: Sequence[Measured], integers: Mapping[str, Any]) -> dict[str, int]:
    fixed = [Measured(axis.tensor, axis.axis, axis.formula, int(axis.length)) for axis in axes]
    sizing = {name for axis in axes for name in names_in(axis.formula)} & integers.keys()
    return dict(integers) | solve_sizes(fixed, {name: int(integers[name]) for name in sizing})


def _symbolic_sizes(axes: Sequence[Measured], integers: Mapping[str, Any]) -> dict[str, Any] | None:
    """What `solve_sizes` would find, with no guard: the call checks the axes when it runs. None if it cannot tell."""
    if all(isinstance(value, int) for value in (*(axis.length for axis in axes), *integers.values())):
        return None
    known = dict(integers)
    pending = sorted(axes, key=lambda axis: not isinstance(axis.formula, Name))
    while pending := [axis for axis in pending if _unknowns(axis.formula, known)]:
        solved = next(filter(None, (_invert(axis.formula, axis.length, known) for axis in pending)), None)
        if not (solved := solved or _undivided(pending, known)):
            return None
        known[solved[0]] = solved[1]
    is_wrong = any(_is_certain(_evaluate(axis.formula, known) != axis.length) for axis in axes)
    return None if is_wrong else known


def _invert(formula: Formula, length: Any, known: Mapping[str, Any]) -> tuple[str, Any] | None:
    """The one unknown of a sum, difference or product, and its value."""
    if isinstance(formula, Name):
        return formula.name, length
    if not isinstance(formula, Apply) or formula.operator not in ("+", "-", "*"):
        return None
    left, right = formula.operands
    if _unknowns(left, known) and _unknowns(right, known):
        return None
    unknown, other = (left, right) if _unknowns(left, known) else (right, left)
    value = _evaluate(other, known)
    if formula.operator == "*":
        return None if _is_certain(value == 0) else _invert(unknown, length // value, known)
    if formula.operator == "+":
        return _invert(unknown, length - value, known)
    return _invert(unknown, length + value if unknown is left else value - length, known)


def _undivided(axes: Sequence[Measured], known: Mapping[str, Any]) -> tuple[str, Any] | None:
    """If nothing but `k//2` and the like gives `k`, they divide exactly."""
    name, sizes = _unknowns(axes[0].formula, known)[0], []
    for axis in (axis for axis in axes if name in names_in(axis.formula)):
        match axis.formula:
            case Apply("//", (Name(dividend), divisor)) if dividend == name and not _unknowns(divisor, known):
                sizes.append(axis.length * _evaluate(divisor, known))
            case _:
                return None
    return name, functools.reduce(torch.sym_max, sizes)


def _is_certain(condition: Any) -> bool:
    # Imported late, since it brings SymPy.
    return bool(importlib.import_module("torch.fx.experimental.symbolic_shapes").statically_known_true(condition))


def _unknowns(formula: Formula, known: Mapping[str, Any]) -> list[str]:
    return [name for name in names_in(formula) if name not in known]


def _evaluate(formula: Formula, sizes: Mapping[str, Any]) -> Any:
    if isinstance(formula, Apply):
        return _SYMBOLIC[formula.operator](*(_evaluate(operand, sizes) for operand in formula.operands))
    return sizes[formula.name] if isinstance(formula, Name) else formula
