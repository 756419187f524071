"""Checks a call's arguments against a spec, and finds the program and sizes that they mean."""

import functools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from portkit.backends.protocol import Place
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, f32, i64
from portkit.ir.formulas import evaluate, names_in
from portkit.ir.variant import Geometry
from portkit.language.frontend import build_program
from portkit.language.function_constants import is_token, token_of
from portkit.language.spec import ScalarParameter, Spec, TensorParameter
from portkit.profiles.tables import suggestion
from portkit.runtime import arrays
from portkit.runtime.arrays import Operand
from portkit.runtime.mistakes import Mistake
from portkit.runtime.overlap import overlaps_itself
from portkit.runtime.sizes import Measured, size_of, solve_sizes

_LEAST_INTEGER, _GREATEST_INTEGER = i64.limits


@dataclass(frozen=True)
class Call:
    program: ir.Program
    # One for each tensor parameter, outputs yet to be allocated included.
    operands: tuple[Operand, ...]
    # Every size and scalar.
    values: Mapping[str, int | float]
    place: Place

    @property
    def geometries(self) -> list[Geometry]:
        return [operand.geometry for operand in self.operands]


def bind(spec: Spec, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    passed = by_name(spec, args, kwargs)
    given = {t.name: arrays.describe(t.name, passed[t.name]) for t in spec.tensors if t.name in passed}
    scalars = {scalar.name: scalar_value(scalar, passed.get(scalar.name, scalar.default)) for scalar in spec.scalars}
    place = _common_place(given)
    dtypes = tensor_dtypes(spec, {name: operand.dtype for name, operand in given.items()})

    axes = [axis for t in spec.tensors if t.name in given for axis in measure(t, given[t.name].shape)]
    values = scalars | solve_sizes(axes, {name: value for name, value in scalars.items() if isinstance(value, int)})
    constants = tuple((scalar.name, values[scalar.name]) for scalar in spec.scalars if scalar.is_compile_time)
    program = program_for(spec, dtypes, constants)
    check_requirements(program.requirements, values)

    is_torch = any(operand.is_torch for operand in given.values())
    operands = []
    for tensor, dtype in zip(spec.tensors, dtypes, strict=True):
        operand = given.get(tensor.name) or arrays.fresh_operand(dtype, _shape(tensor, values), place, is_torch)
        if tensor.role != "input" and tensor.name in given:
            _check_writable(tensor.name, operand)
        operands.append(operand)
    return Call(program, tuple(operands), values, place)


@functools.lru_cache(maxsize=1024)
def program_for(spec: Spec, dtypes: tuple[DType, ...], constants: tuple[tuple[str, int | bool], ...]) -> ir.Program:
    return build_program(spec, {t.name: dtype for t, dtype in zip(spec.tensors, dtypes, strict=True)}, dict(constants))


def check_requirements(requirements: Sequence[ir.Requirement], values: Mapping[str, int | float]) -> None:
    for requirement in requirements:
        if evaluate(requirement.condition, values):
            continue
        names = names_in(requirement.condition)
        facts = ", ".join(f"{name} = {values[name]}" for name in names)
        raise Mistake(
            f"the kernel requires `{requirement.condition}`" + (f", but {facts}" if facts else ""),
            f"pass arguments that meet the requirement at {requirement.location}",
            names[0] if names else None,
        )


def returned(spec: Spec, tensors: Mapping[str, Any]) -> Any:
    """What a call returns, given its outputs by name."""
    outputs = tuple(tensors[tensor.name] for tensor in spec.tensors if tensor.role == "output")
    return outputs[0] if len(outputs) == 1 else outputs or None


def outputs_of(spec: Spec, result: Any) -> dict[str, Any]:
    """The outputs by name, given what a call returned."""
    names = [tensor.name for tensor in spec.tensors if tensor.role == "output"]
    return dict(zip(names, [result] if len(names) == 1 else result or (), strict=True))


def as_integer(name: str, value: Any) -> int:
    if not _LEAST_INTEGER <= (integer := int(value)) <= _GREATEST_INTEGER:
        raise Mistake(f"`{name}` is {value}, which does not fit a signed 64-bit integer", "pass a smaller one", name)
    return integer


def as_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise Mistake(f"`{name}` is too large for a float", "pass a smaller number, or math.inf", name) from None


def _usage(spec: Spec) -> str:
    words = [tensor.name + ("=None" if tensor.role == "output" or tensor.presence else "") for tensor in spec.tensors]
    own = [scalar for scalar in spec.scalars if all(tensor.presence != scalar.name for tensor in spec.tensors)]
    scalars = [f"{one.name}={'...' if one.default is None or one.is_function else one.default}" for one in own]
    return f"call it as {spec.name}({', '.join(words + ['*'] * bool(scalars) + scalars)})"


def by_name(spec: Spec, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    tensors = [tensor.name for tensor in spec.tensors]
    names = tensors + [scalar.name for scalar in spec.scalars]
    keyword_only = "scalars are keyword-only: " if spec.scalars else ""
    if len(args) > len(tensors):
        message = f"{spec.name} takes at most {len(tensors)} tensors, but got {len(args)} arguments by position"
        raise Mistake(message, keyword_only + _usage(spec))
    passed = dict(zip(tensors, args, strict=False))
    for name, value in kwargs.items():
        if name in passed:
            raise Mistake(f"`{name}` is passed both by position and by name", _usage(spec), name)
        if name not in names:
            advice = suggestion(name, names)
            if name in ("target", "profile", "schedule"):
                advice = f"write {spec.name}.using({name}=...)(...)"
            raise Mistake(f"{spec.name} has no parameter `{name}`", advice, name)
        passed[name] = value
    for tensor in spec.tensors:
        if tensor.role == "output" and passed.get(tensor.name) is None:
            passed.pop(tensor.name, None)
        elif keyword_only and isinstance(passed.get(tensor.name), numbers.Number):
            raise Mistake(f"`{tensor.name}` is a number, not a tensor", keyword_only + _usage(spec), tensor.name)
    required = [tensor.name for tensor in spec.tensors if tensor.role != "output" and not tensor.presence]
    required += [scalar.name for scalar in spec.scalars if scalar.default is None]
    if missing := [f"`{name}`" for name in required if name not in passed]:
        raise Mistake(f"{spec.name} needs {' and '.join(missing)}", _usage(spec))
    return passed


def scalar_value(scalar: ScalarParameter, value: Any) -> int | float:
    if scalar.is_function:
        if (token := value if is_token(value) else token_of(value)) is None:
            help = "pass a function that is decorated with @pk.inline, or one of pk's, such as pk.tanh"
            raise Mistake(f"`{scalar.name}` is {value!r}, which a spec cannot call", help, scalar.name)
        return token
    is_flag = isinstance(value, bool | np.bool_)
    if scalar.kind == "bool" and is_flag:
        return bool(value)
    if scalar.kind == "float" and isinstance(value, numbers.Real) and not is_flag:
        return as_float(scalar.name, value)
    if scalar.kind in ("int", "const") and isinstance(value, numbers.Integral) and not is_flag:
        return as_integer(scalar.name, value)
    wanted = {"bool": "True or False", "float": "a float"}.get(scalar.kind, "an int")
    if arrays.is_tensor(value) or arrays.is_foreign(value):
        raise Mistake(f"`{scalar.name}` is a tensor, but must be {wanted}", "pass its .item()", scalar.name)
    raise Mistake(f"`{scalar.name}` is {value!r}", f"pass {wanted}", scalar.name)


def _common_place(given: Mapping[str, Operand]) -> Place:
    first = next((name for name, operand in given.items() if operand.place != arrays.HOST), None)
    if first is None:
        return arrays.HOST
    place = arrays.place_name(given[first].place)
    for name, operand in given.items():
        if operand.place != given[first].place:
            move = f'{name}.to("{place}")' if operand.is_torch else f'torch.as_tensor({name}, device="{place}")'
            message = f"`{name}` is on {arrays.place_name(operand.place)}, but `{first}` is on {place}"
            raise Mistake(message, f"put every tensor on one device, as with {move}", name)
    return given[first].place


def tensor_dtypes(spec: Spec, given: Mapping[str, DType]) -> tuple[DType, ...]:
    first = next((tensor.name for tensor in spec.tensors if tensor.role != "output"), None)
    dtypes = []
    for tensor in spec.tensors:
        wanted, reason = tensor.dtype, "the signature pins it to"
        if wanted is None and tensor.role == "output" and first:
            wanted, reason = given[first], f"an output with no pinned dtype takes that of `{first}`,"
        found = given.get(tensor.name, wanted or f32)
        if wanted and found != wanted:
            advice = f"pass a {wanted.array_name} tensor"
            if tensor.dtype is None:
                advice += f", or pin the output with `:{found}` in the signature"
            raise Mistake(f"`{tensor.name}` is {found}, but {reason} {wanted}", advice, tensor.name)
        dtypes.append(found)
    return tuple(dtypes)


def measure(tensor: TensorParameter, shape: tuple[int, ...]) -> list[Measured]:
    if len(shape) != len(tensor.shape):
        raise Mistake(
            f"`{tensor.name}` has shape {shape}, but the signature says ({', '.join(map(str, tensor.shape))})",
            f"reshape it to {len(tensor.shape)}-D" if tensor.variadic is None else "give it more axes",
            tensor.name,
        )
    pairs = zip(tensor.shape, shape, strict=True)
    return [Measured(tensor.name, axis, formula, length) for axis, (formula, length) in enumerate(pairs)]


def _shape(tensor: TensorParameter, values: Mapping[str, int | float]) -> tuple[int, ...]:
    shape = tuple(size_of(size, values) for size in tensor.shape)
    for formula, size in zip(tensor.shape, shape, strict=True):
        if size < 0:
            message = f"the axis `{formula}` of `{tensor.name}` would have length {size}"
            raise Mistake(message, "pass arguments that make it 0 or more", next(iter(names_in(formula)), None))
    return shape


def _check_writable(name: str, operand: Operand) -> None:
    if not operand.writable:
        raise Mistake(f"`{name}` is written by the kernel, but is read-only", "pass a writable array", name)
    if overlaps_itself(operand):
        message = f"`{name}` is written by the kernel, but some of its elements share memory"
        raise Mistake(message, "pass a dense tensor, not a broadcast or expanded view", name)
