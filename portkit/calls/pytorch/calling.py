"""A call that torch has to see: one that is differentiated, traced or autocast, or whose tensors have no memory."""

from typing import Any

import numpy as np
import torch

from portkit.calls.arrays import to_torch
from portkit.calls.callee import Callee, is_intercepted
from portkit.calls.mistakes import NotPlain
from portkit.calls.pytorch import recording
from portkit.calls.pytorch.arguments import Arguments, read_arguments
from portkit.calls.pytorch.operators import call_operator
from portkit.language.spec import Spec


def call(callee: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    spec = callee.spec
    arguments = read_arguments(spec, args, kwargs)
    tensors = arguments.tensors
    arrays = [tensor for tensor in spec.tensors if isinstance(tensors.get(tensor.name), np.ndarray)]
    if len(arrays) == len(tensors):
        return callee.launch(args, kwargs)
    for array in arrays:
        if array.role != "input":
            if recording.is_wanted(tensors.values()):
                recording.warn_unrecorded(spec, f"`{array.name}` is a NumPy array")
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
    """As for torch's own products, f64 stays, and so does everything in a call that is given its output."""
    if any(tensor.role == "output" and tensor.name in tensors for tensor in spec.tensors):
        return
    for parameter in spec.tensors:
        if parameter.role == "input" and parameter.dtype is None:
            tensor = tensors[parameter.name]
            device = tensor.device.type
            if tensor.dtype in (torch.float32, torch.float16, torch.bfloat16) and recording.is_autocast(device):
                tensors[parameter.name] = tensor.to(torch.get_autocast_dtype(device))
