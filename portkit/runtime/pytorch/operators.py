"""Registers each kernel with torch.library, on first use."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from portkit.language.spec import ScalarParameter, Spec, TensorParameter
from portkit.runtime.binding import outputs_of, returned
from portkit.runtime.callee import Callee
from portkit.runtime.pytorch import recording
from portkit.runtime.pytorch.arguments import Arguments, empty_outputs, read_arguments
from portkit.runtime.pytorch.naming import ascii_name, operator_name
from portkit.runtime.pytorch.views import has_movable_base

_SCHEMA_TYPES = {"float": "float", "int": "SymInt", "const": "int", "bool": "bool"}
# Kernels take any strides. If exact ones are asked for, as by default, Inductor drops a clone of a slice, and then
# gives a mutating operator the elements at the clone's offset in place of the slice's.
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order)
_LIBRARY = torch.library.Library("portkit", "FRAGMENT")
_LOCK = threading.Lock()
_NAMES: dict[Callee, str] = {}
_OPERATORS: dict[tuple[Callee, bool], Any] = {}


def operator(callee: Callee, *, into: bool) -> Any:
    """The operator that returns new outputs or, if `into`, the one that is passed every output and returns nothing."""
    roles = {tensor.role for tensor in callee.spec.tensors}
    # With no input, only its outputs can tell a kernel where to run.
    key = callee, "output" in roles and (into or len(roles) == 1)
    if key not in _OPERATORS:
        with _LOCK:
            if key not in _OPERATORS:
                _OPERATORS[key] = _Operator(*key).register(_unique_name(callee) + "_into" * key[1])
    return _OPERATORS[key]


def call_operator(callee: Callee, arguments: Arguments) -> Any:
    spec, given = callee.spec, arguments.tensors
    written = [tensor.name for tensor in spec.tensors if tensor.role != "input" and tensor.name in given]
    copies = {name: given[name].clone() for name in written if has_movable_base(given[name])}
    outputs = outputs_of(spec, _call_directly(callee, Arguments(given | copies, arguments.scalars)))
    return returned(spec, outputs | {name: given[name].copy_(copy) for name, copy in copies.items()})


def _call_directly(callee: Callee, arguments: Arguments) -> Any:
    spec = callee.spec
    scalars = {ascii_name(name): value for name, value in arguments.scalars.items()}
    if not any(tensor.role == "output" and tensor.name in arguments.tensors for tensor in spec.tensors):
        return operator(callee, into=False)(*arguments.tensors.values(), **scalars)
    tensors = arguments.tensors | empty_outputs(spec, arguments)
    operator(callee, into=True)(*(tensors[tensor.name] for tensor in spec.tensors), **scalars)
    return returned(spec, tensors)


def _unique_name(callee: Callee) -> str:
    """Kernels that look alike may still differ, as through an object that they read, so none share an operator."""
    if callee not in _NAMES:
        name, taken = operator_name(callee), set(_NAMES.values())
        candidates = (name, *(f"{name}_{count + 2}" for count in range(len(taken))))
        _NAMES[callee] = next(candidate for candidate in candidates if candidate not in taken)
    return _NAMES[callee]


class _Operator:
    def __init__(self, callee: Callee, into: bool) -> None:
        self._callee, self._spec, self._into = callee, callee.spec, into
        self._scalar_names = {ascii_name(scalar.name): scalar.name for scalar in callee.spec.scalars}

    def register(self, name: str) -> Any:
        _LIBRARY.define(name + _schema(self._spec, self._into), tags=_TAGS)
        _LIBRARY.impl(name, self._launch, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self._differentiate, "Autograd", with_keyset=True)
        torch.library.register_fake(f"portkit::{name}", self._fake, lib=_LIBRARY)
        self._overload = getattr(torch.ops.portkit, name).default
        return self._overload

    def _launch(self, /, *tensors: Any, **scalars: Any) -> Any:
        result = self._callee.launch(tensors, self._renamed(scalars))
        return None if self._into else result

    def _fake(self, /, *tensors: Any, **scalars: Any) -> Any:
        outputs = empty_outputs(self._spec, self._arguments(tensors, scalars))
        return None if self._into else returned(self._spec, outputs)

    def _differentiate(self, keys: Any, /, *tensors: Any, **scalars: Any) -> Any:
        if recording.is_wanted(tensors):
            result = recording.record(self._callee, self._arguments(tensors, scalars), call_operator)
            return None if self._into else result
        if written := [t for t, one in zip(tensors, self._spec.tensors, strict=False) if one.role != "input"]:
            torch.autograd.graph.increment_version(written)
        with torch._C._AutoDispatchBelowAutograd():
            return self._overload.redispatch(keys & torch._C._after_autograd_keyset, *tensors, **scalars)

    def _arguments(self, tensors: Sequence[Any], scalars: Mapping[str, Any]) -> Arguments:
        return read_arguments(self._spec, tensors, self._renamed(scalars))

    def _renamed(self, scalars: Mapping[str, Any]) -> dict[str, Any]:
        return {self._scalar_names[name]: value for name, value in scalars.items()}


def _schema(spec: Spec, into: bool) -> str:
    passed = [tensor for tensor in spec.tensors if into or tensor.role != "output"]
    parameters = [_tensor_schema(index, tensor) for index, tensor in enumerate(passed)]
    if spec.scalars:
        parameters += ["*", *map(_scalar_schema, spec.scalars)]
    results = ["Tensor"] * (len(spec.tensors) - len(passed))
    return f"({', '.join(parameters)}) -> " + (results[0] if len(results) == 1 else f"({', '.join(results)})")


def _tensor_schema(index: int, tensor: TensorParameter) -> str:
    return f"Tensor{'' if tensor.role == 'input' else f'(a{index}!)'} {ascii_name(tensor.name)}"


def _scalar_schema(scalar: ScalarParameter) -> str:
    # A schema cannot express an infinity or NaN.
    default = f"={scalar.default!r}" if scalar.default is not None and math.isfinite(scalar.default) else ""
    return f"{_SCHEMA_TYPES[scalar.kind]} {ascii_name(scalar.name)}{default}"
