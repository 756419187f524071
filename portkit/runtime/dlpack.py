"""Arrays of other libraries, viewed through DLPack: as NumPy arrays on the host, and as torch tensors on a GPU."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from portkit.language.spec import Spec
from portkit.runtime.arrays import is_foreign, is_tensor, to_torch
from portkit.runtime.binding import by_name, outputs_of, returned, scalar_value
from portkit.runtime.mistakes import Mistake

# DLPack's device types for plain memory, and for memory pinned by CUDA and by ROCm.
_HOST_DEVICES = (1, 3, 11)
_REFUSALS = (AttributeError, BufferError, RuntimeError, TypeError, ValueError)


def call(
    spec: Spec, run: Callable[[tuple[Any, ...], dict[str, Any]], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    passed = by_name(spec, args, kwargs)
    passed |= {
        scalar.name: scalar_value(scalar, passed[scalar.name]) for scalar in spec.scalars if scalar.name in passed
    }
    given = {tensor.name: passed[tensor.name] for tensor in spec.tensors if tensor.name in passed}
    views = {name: _view(name, array) for name, array in given.items() if is_foreign(array)}
    outputs = outputs_of(spec, run((), passed | views))
    _finish(next(iter(views.values())))

    has_torch = any(is_tensor(array) and not isinstance(array, np.ndarray) for array in given.values())
    if not has_torch and (adopt := _importer(given[next(iter(views))])):
        outputs = {name: _export(adopt, output) for name, output in outputs.items() if name not in given}
    return returned(spec, outputs | given)


def _view(name: str, array: Any) -> Any:
    refusal = "a GPU array is launched through torch, which is not installed"
    if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] in _HOST_DEVICES:
        try:
            return np.from_dlpack(array)
        except _REFUSALS as error:
            # NumPy has no bfloat16 or fp8 of its own, but torch may take them.
            refusal = str(error)
    if importlib.util.find_spec("torch"):
        try:
            # This names torch's current stream to the owner, who makes it wait for the work that fills the array.
            return importlib.import_module("torch").from_dlpack(array)
        except _REFUSALS as error:
            refusal = str(error)
    advice = "pass a NumPy array or a torch tensor; bfloat16, fp8 and GPU arrays need `pip install torch`"
    raise Mistake(f"`{name}` cannot be taken through DLPack: {refusal}", advice, name)


def _finish(view: Any) -> None:
    """Waits for the kernel: DLPack cannot tell an array's owner when it may next read, overwrite or free it."""
    if isinstance(view, np.ndarray) or view.device.type == "cpu":
        return
    runtime = sys.modules["torch"].get_device_module(view.device)
    if not (view.is_cuda and runtime.is_current_stream_capturing()):
        runtime.current_stream(view.device).synchronize()


def _importer(array: Any) -> Callable[[Any], Any] | None:
    """The `from_dlpack` of the array's own library."""
    if hasattr(array, "__array_namespace__"):
        return getattr(array.__array_namespace__(), "from_dlpack", None)
    return getattr(sys.modules.get(type(array).__module__.partition(".")[0]), "from_dlpack", None)


def _export(adopt: Callable[[Any], Any], output: Any) -> Any:
    # NumPy cannot export the dtypes that it gets from ml_dtypes.
    is_borrowed = isinstance(output, np.ndarray) and output.dtype.isbuiltin == 2
    return adopt(to_torch("output", output) if is_borrowed else output)
