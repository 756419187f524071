"""Calls the author's reference on a sample."""

import inspect
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from portkit.checking.recipes import CaseArguments, CaseRecipe
from portkit.checking.samples import Sample
from portkit.ir.operations import Array
from portkit.loading.sources import failure_in
from portkit.runtime import arrays
from portkit.runtime.adapting import as_written
from portkit.support.errors import InputError


def call_reference(reference: Callable[..., Any], sample: Sample) -> dict[str, Array] | None:
    """The written tensors that it gives, by name. None if it cannot be told of a scalar that the trial has changed."""
    program = sample.call.program
    inputs = {t.name: _widened(sample, t.name) for t in sample.parameters if t.role != "output"}
    scalars = {name: sample.call.values[name] for name in (*dict(program.scalars), *dict(program.constants))}
    if isinstance(recipe := sample.recipe, CaseRecipe):
        values = as_written(recipe.spec, inputs | scalars)
        inputs = {
            name: values[name] if values[name] is None else inputs[name].reshape(_shape(sample, name))
            for name in inputs
        }
        scalars = {name: values[name] for name in scalars if all(t.presence != name for t in recipe.spec.tensors)}
    try:
        parameters = inspect.signature(reference).parameters
    except (TypeError, ValueError):
        parameters = None
    named = [
        name for name, one in (parameters or {}).items() if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
    ]
    takes_any = not isinstance(reference, np.ufunc) and any(
        one.kind == one.VAR_KEYWORD for one in (parameters or {}).values()
    )
    taken = {name: value for name, value in scalars.items() if takes_any or name in named}
    if isinstance(sample.recipe, CaseRecipe) and sample.recipe.overridden - taken.keys():
        return None
    takes_positions = any(one.kind in (one.POSITIONAL_ONLY, one.VAR_POSITIONAL) for one in (parameters or {}).values())
    by_name = inputs.keys() <= set(named) or (takes_any and not takes_positions and set(named) <= {*inputs, *scalars})
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            returned = reference(**inputs, **taken) if by_name else reference(*inputs.values(), **taken)
    except Exception as error:
        path = getattr(getattr(reference, "__code__", None), "co_filename", "")
        raise failure_in(error, f"the reference of {program.name}", path) from None
    return _by_tensor(returned, inputs, sample)


def _shape(sample: Sample, name: str) -> tuple[int, ...]:
    """With the axes that the case gave to `...`."""
    place = [tensor.name for tensor in sample.parameters].index(name)
    shape, arguments, recipe = sample.call.operands[place].shape, sample.arguments, sample.recipe
    if isinstance(arguments, CaseArguments) and isinstance(recipe, CaseRecipe):
        return arguments.adapted.callers_shape(recipe.spec.tensors[place], shape)
    return shape


def _widened(sample: Sample, name: str) -> Any:
    array = sample.arguments[name]
    array = np.array(array, array.dtype if array.dtype.kind in "iub" else np.float64)
    gives_torch = isinstance(sample.recipe, CaseRecipe) and sample.recipe.gives_torch
    return sys.modules["torch"].from_numpy(array) if gives_torch else array


def _by_tensor(returned: Any, inputs: Mapping[str, Any], sample: Sample) -> dict[str, Array]:
    kernel = sample.call.program.name
    shapes = {
        t.name: one.shape for t, one in zip(sample.parameters, sample.call.operands, strict=True) if t.role != "input"
    }
    outputs = [tensor.name for tensor in sample.parameters if tensor.role == "output"]
    if isinstance(returned, Mapping):
        results = dict(returned)
    else:
        is_several = isinstance(returned, tuple) or (isinstance(returned, list) and len(shapes) > 1 != len(outputs))
        items = list(returned) if is_several else [] if returned is None else [returned]
        names = list(shapes) if len(items) == len(shapes) else outputs
        results = dict(zip(names, items, strict=True)) if len(names) == len(items) else {}
    for name in (name for name in shapes.keys() - outputs - results.keys() if inputs[name] is not None):
        # An in-place input counts if the reference has updated its copy.
        if not outputs or not np.array_equal(
            _as_array(inputs[name]).reshape(shapes[name]), _as_array(sample.arguments[name]), equal_nan=True
        ):
            results[name] = inputs[name]
    if not results or results.keys() - shapes.keys():
        wanted = ", ".join(outputs or shapes)
        raise InputError(
            f"the reference of {kernel} does not return its outputs", f"return {wanted}, or a dict by name"
        )
    found = {name: _as_array(result) for name, result in results.items()}
    for name, array in found.items():
        if array.shape != _shape(sample, name):
            message = f"the reference of {kernel} gives `{name}` the shape {array.shape}"
            raise InputError(message, f"by the signature it has the shape {_shape(sample, name)}")
    return {name: array.reshape(shapes[name]) for name, array in found.items()}


def _as_array(result: Any) -> Array:
    if arrays.is_tensor(result) and not isinstance(result, np.ndarray):
        result = result.detach().cpu()
        result = arrays.host_array(result, arrays.describe("the reference's result", result))
    return np.asarray(result)
