"""Brings a call to the form that programs take: fixed ranks, an empty tensor for None, and bytes for coded types."""

import itertools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from portkit.ir.dtypes import u8
from portkit.language.function_constants import function_of
from portkit.language.spec import Spec, TensorParameter
from portkit.runtime import arrays, dlpack
from portkit.runtime.binding import by_name, outputs_of, returned
from portkit.runtime.mistakes import Mistake

Run = Callable[[tuple[Any, ...], dict[str, Any]], Any]


@dataclass
class Adapted:
    arguments: dict[str, Any]
    # The caller's axes behind each size that stands for any number of them.
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def callers_shape(self, tensor: TensorParameter, shape: Sequence[int]) -> tuple[int, ...]:
        if tensor.variadic is None or tensor.variadic_name not in self.groups:
            return tuple(shape)
        return (*shape[: tensor.variadic], *self.groups[tensor.variadic_name], *shape[tensor.variadic + 1 :])


def needs_adapting(spec: Spec) -> bool:
    return any(tensor.variadic is not None or tensor.presence or tensor.coding for tensor in spec.tensors)


def adapting(spec: Spec, run: Run) -> Run:
    """`run`, for calls as their callers write them."""
    if not needs_adapting(spec):
        return run
    names = [tensor.name for tensor in spec.tensors]
    ranks = [len(tensor.shape) for tensor in spec.tensors]
    is_only_variadic = not any(tensor.presence or tensor.coding for tensor in spec.tensors)

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_only_variadic and (not kwargs or kwargs.keys().isdisjoint(names)):
            for tensor, rank in zip(args, ranks, strict=False):
                if getattr(tensor, "ndim", None) != rank:
                    break
            else:
                return run(args, kwargs)
        passed = by_name(spec, args, kwargs)
        if any(map(arrays.is_foreign, passed.values())):
            return dlpack.call(spec, call, (), passed)
        adapted = adapt(spec, passed)
        inner = dict(adapted.arguments)
        inputs = tuple(inner.pop(tensor.name) for tensor in spec.tensors if tensor.role != "output")
        outputs = outputs_of(spec, run(inputs, inner))
        for tensor in spec.tensors:
            given = passed.get(tensor.name)
            if tensor.role == "output":
                outputs[tensor.name] = _restored(tensor, outputs[tensor.name], adapted) if given is None else given
            if tensor.role != "input" and given is not None and not _flattens_in_place(tensor, given):
                _as_bytes(tensor, given)[...] = adapted.arguments[tensor.name].reshape(given.shape)
        return returned(spec, outputs)

    return call


def adapt(spec: Spec, passed: Mapping[str, Any]) -> Adapted:
    """What is not a tensor, or has too few axes, is left for binding to explain."""
    adapted, origins = Adapted(dict(passed)), dict[str, str]()
    for tensor in spec.tensors:
        array = passed.get(tensor.name)
        if tensor.presence and (array is None or passed.get(tensor.presence) is False):
            is_ready = array is not None and arrays.is_tensor(array) and tuple(array.shape) == (0,) * len(tensor.shape)
            stand_in = array if is_ready else _empty(tensor, adapted.arguments.get(spec.tensors[0].name))
            adapted.arguments |= {tensor.name: stand_in, tensor.presence: False}
        elif array is not None and arrays.is_tensor(array):
            adapted.arguments[tensor.name] = _flattened(tensor, _as_bytes(tensor, array), adapted.groups, origins)
    return adapted


def as_written(spec: Spec, values: Mapping[str, Any]) -> dict[str, Any]:
    """For the author's Python: None for what is absent, and functions for their tokens."""
    absent = {tensor.name: None for tensor in spec.tensors if tensor.presence and not values.get(tensor.presence, True)}
    functions = {one.name: function_of(values[one.name]) for one in spec.scalars if one.is_function}
    return {**values, **{name: value for name, value in (absent | functions).items() if name in values}}


def _empty(tensor: TensorParameter, first: Any) -> Any:
    shape = (0,) * len(tensor.shape)
    if isinstance(first, np.ndarray) or not arrays.is_tensor(first):
        return np.zeros(
            shape, arrays.numpy_dtype(tensor.dtype) if tensor.dtype else getattr(first, "dtype", np.float32)
        )
    return first.new_zeros(shape, dtype=tensor.dtype and getattr(sys.modules["torch"], tensor.dtype.array_name))


def _as_bytes(tensor: TensorParameter, array: Any) -> Any:
    if not tensor.coding:
        return array
    name = array.dtype.name if isinstance(array, np.ndarray) else str(array.dtype).removeprefix("torch.")
    if name not in (accepted := dict.fromkeys((u8.array_name, tensor.coding.array_name))):
        packing = ", with two elements to a byte along the last axis" * (tensor.coding.bits < 8)
        message = f"`{tensor.name}` is {name}, but the signature pins it to {tensor.coding}"
        raise Mistake(message, f"pass {' or '.join(accepted)}{packing}", tensor.name)
    return (
        array
        if name == u8.array_name
        else array.view(np.uint8 if isinstance(array, np.ndarray) else sys.modules["torch"].uint8)
    )


def _span(tensor: TensorParameter, array: Any) -> range | None:
    """The caller's axes that become one."""
    count = array.ndim - len(tensor.shape) + 1
    return None if tensor.variadic is None or count < 0 else range(tensor.variadic, tensor.variadic + count)


def _flattened(tensor: TensorParameter, array: Any, groups: dict[str, tuple[int, ...]], origins: dict[str, str]) -> Any:
    if (span := _span(tensor, array)) is None:
        return array
    shape, name = tuple(array.shape), tensor.variadic_name
    group, origin = shape[span.start : span.stop], origins.setdefault(name, tensor.name)
    if groups.setdefault(name, group) != group:
        message = f"`{tensor.name}` has the axes {group} where `{origin}` has {groups[name]}"
        raise Mistake(message, "pass tensors that agree in the axes that the signature leaves open", tensor.name)
    if (
        tensor.role != "input"
        and any(step == 0 and size > 1 for size, step in zip(shape, _strides(array), strict=True))
        and 0 not in shape
    ):
        message = f"`{tensor.name}` is written by the kernel, but some of its elements share memory"
        raise Mistake(message, "pass a dense tensor, not a broadcast or expanded view", tensor.name)
    if tensor.role != "input" and isinstance(array, np.ndarray) and not array.flags.writeable:
        raise Mistake(
            f"`{tensor.name}` is written by the kernel, but is read-only", "pass a writable array", tensor.name
        )
    return array if len(span) == 1 else array.reshape((*shape[: span.start], math.prod(group), *shape[span.stop :]))


def _strides(array: Any) -> Sequence[int]:
    strides: Sequence[int] = array.strides if isinstance(array, np.ndarray) else array.stride()
    return strides


def _flattens_in_place(tensor: TensorParameter, array: Any) -> bool:
    """Otherwise the kernel writes to a copy."""
    strides = _strides(array)
    steps = [(array.shape[dim], strides[dim]) for dim in _span(tensor, array) or () if array.shape[dim] != 1]
    return all(outer == size * inner for (_, outer), (size, inner) in itertools.pairwise(steps))


def _restored(tensor: TensorParameter, output: Any, adapted: Adapted) -> Any:
    if (shape := adapted.callers_shape(tensor, output.shape)) != tuple(output.shape):
        output = output.reshape(shape)
    if not tensor.coding or tensor.coding.bits < 8:
        return output
    library = ml_dtypes if isinstance(output, np.ndarray) else sys.modules["torch"]
    return output.view(getattr(library, tensor.coding.array_name))
