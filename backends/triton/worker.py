"""The other end of `isolation`: interprets or compiles kernels, in a process of its own."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from portkit.backends.triton.arguments import Parameter
from portkit.backends.triton.modules import import_source


@dataclass(frozen=True)
class HostTensor:
    """A tensor in transit. An axis with stride 0 has only one element in `bits`."""

    bits: NDArray[Any]
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_written: bool


def interpret(source: str, tensors: Sequence[HostTensor], numbers: Sequence[int | float]) -> list[NDArray[Any]]:
    """The bits of the tensors that are written."""
    import torch

    _adjust_interpreter()
    arguments, results = [], []
    for tensor in tensors:
        # The gaps between strided elements are never touched, and so take no memory.
        element = getattr(torch, tensor.bits.dtype.name)
        storage = torch.empty_strided(tensor.shape, tensor.strides, dtype=element)
        view = storage.as_strided(tensor.bits.shape, tensor.strides).numpy()
        view[...] = tensor.bits
        arguments.append(storage.view(getattr(torch, tensor.dtype)))
        if tensor.is_written:
            results.append(view)
    with np.errstate(all="ignore"):
        import_source(source)._run(*arguments, *numbers)
    return results


def build(
    source: str, name: str, parameters: Sequence[Parameter], target: tuple[str, int | str, int], warps: int, stages: int
) -> tuple[bytes, int]:
    """One kernel's machine code, and the shared memory that it takes."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    kernel = ASTSource(
        getattr(import_source(source), name),
        {parameter.name: parameter.type for parameter in parameters},
        {parameter.name: int(parameter.argument) for parameter in parameters if parameter.type == "constexpr"},
        {(place,): [["tt.divisibility", 16]] for place, parameter in enumerate(parameters) if parameter.multiple_of_16},
    )
    compiled = triton.compile(kernel, GPUTarget(*target), {"num_warps": warps, "num_stages": stages})
    return compiled.kernel, compiled.metadata.shared


@functools.cache
def _adjust_interpreter() -> None:
    """Speeds it up, and lets Triton 3.6 work with NumPy 2.4. A release that lacks these parts is left as it is."""
    import triton.language as tl
    from triton.runtime import interpreter

    if not all(hasattr(interpreter, name) for name in ("_patch_lang", "_LangPatchScope", "interpreter_builder")):
        return
    # It works out every integer result twice, for a check that is off.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)
    patch_language, patched = interpreter._patch_lang, set()

    def patch_once(function: Any) -> Any:
        """The original does so at every call of a helper, to undo it later. Here it never needs undoing."""
        if function.__module__ not in patched:
            patch_language(function)
            patched.add(function.__module__)
            tl.tensor.__index__ = lambda self: int(self.handle.data.item())
        return interpreter._LangPatchScope()

    interpreter._patch_lang = patch_once
    if hasattr(interpreter, "_patch_attr") and hasattr(interpreter, "_get_np_dtype"):
        _replay_operations(interpreter)


def _replay_operations(interpreter: Any) -> None:
    from portkit.backends.triton.replay import replaying

    patch_operation, numpy_dtype, known = interpreter._patch_attr, interpreter._get_np_dtype, {}

    def patch_to_replay(owner: Any, name: str, *rest: Any) -> None:
        patch_operation(owner, name, *rest)
        setattr(owner, name, replaying(getattr(owner, name)))

    def known_dtype(dtype: Any) -> Any:
        if dtype.name not in known:
            known[dtype.name] = numpy_dtype(dtype)
        return known[dtype.name]

    interpreter._patch_attr, interpreter._get_np_dtype = patch_to_replay, known_dtype
