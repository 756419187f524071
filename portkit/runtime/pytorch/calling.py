"""A call that torch has to see: one that is differentiated, traced or autocast, or whose tensors have no memory."""

from typing import Any

import numpy as np
import torch

from portkit.language.spec import Spec
from portkit.runtime import dlpack
from portkit.runtime.arrays import is_foreign, to_torch
from portkit.runtime.callee import Callee, is_intercepted
from portkit.runtime.mistakes import NotPlain
from portkit.runtime.pytorch import recording
from portkit.runtime.pytorch.arguments import Arguments, read_arguments, usual_form
from portkit.runtime.pytorch.operators import call_operator

_NARROWED = (torch.float32, torch.float16, torch.bfloat16)


def call(callee: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    spec = callee.spec
    # A small model's step takes as long as its Python does, so its calls get a short way.
    if (form := usual_form(spec)) and not _is_watched() and form.fits(args, kwargs):
        inputs = list(args)
        for place in form.unpinned if callee.autocast else ():
            inputs[place] = _narrowed(inputs[place])
        if recording.is_wanted(inputs):
            return recording.record_usual(callee, form, inputs, kwargs, call_operator)
        return _run(callee, Arguments(dict(zip(form.inputs, inputs, strict=True)), form.defaults | kwargs))
    if any(map(is_foreign, (*args, *kwargs.values()))):
        return dlpack.call(spec, callee.call, args, kwargs)
    return _call_in_any_form(callee, args, kwargs)


def _is_watched() -> bool:
    return is_intercepted(torch) or recording.is_transformed()


def _call_in_any_form(callee: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    spec = callee.spec
    arguments = read_arguments(spec, args, kwargs)
    tensors = arguments.tensors
    arrays = [tensor for tensor in spec.tensors if isinstance(tensors.get(tensor.name), np.ndarray)]
    if len(arrays) == len(tensors):
        return callee.launch(args, kwargs)
    for array in arrays:
        if array.role != "input":
            if recording.is_wanted(tensors.values()):
                recording.permit_unrecorded(spec, tensors, array.name, "a NumPy array")
            return callee.launch(args, kwargs)
        tensors[array.name] = to_torch(array.name, tensors[array.name])
    if callee.autocast:
        _autocast(spec, tensors)

    # A tracer must meet the operator, which records itself. torch.func can only differentiate from outside one.
    if recording.is_wanted(tensors.values()) and (not is_intercepted(torch) or recording.is_transformed()):
        return recording.record(callee, arguments, _run)
    return _run(callee, arguments)


def _run(callee: Callee, arguments: Arguments) -> Any:
    if not is_intercepted(torch):
        try:
            return callee.launch((), arguments.tensors | arguments.scalars)
        except NotPlain:
            pass
    return call_operator(callee, arguments)


def _autocast(spec: Spec, tensors: dict[str, Any]) -> None:
    """As for torch's own matmuls, f64 stays, and so does everything in a call that is given its output."""
    if any(tensor.role == "output" and tensor.name in tensors for tensor in spec.tensors):
        return
    for parameter in spec.tensors:
        if parameter.role == "input" and parameter.dtype is None:
            tensors[parameter.name] = _narrowed(tensors[parameter.name])


def _narrowed(tensor: Any) -> Any:
    device = "cuda" if tensor.is_cuda else tensor.device.type
    if tensor.dtype not in _NARROWED or not recording.is_autocast(device):
        return tensor
    dtype = torch.get_autocast_dtype(device)
    return tensor if tensor.dtype == dtype else tensor.to(dtype)
