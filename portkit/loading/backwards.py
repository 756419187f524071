"""Names a derived backward, so that any process can find it as it finds a kernel.

`norm.py:rmsnorm.backward@bf16,f32,bf16,centred=1,+x,+w` has the dtype of each of the forward's tensors, its
compile-time scalars, and the inputs whose gradients are wanted.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DTYPES
from portkit.ir.interpreter import convert
from portkit.language.function_constants import is_token
from portkit.runtime import arrays
from portkit.runtime.binding import bind
from portkit.runtime.derived import DERIVED_SUFFIX, Derived, derived_for, derived_of
from portkit.runtime.kernel import Case, Kernel
from portkit.support.errors import InputError

MARK = ".backward@"


def derived_backward(kernel: Kernel, program: ir.Program, wanted: Collection[str] | None = None) -> Derived | None:
    """None unless autograd would use one."""
    if kernel.callee.backward or not kernel.callee.differentiable or is_derived(kernel):
        return None
    derived = derived_of(kernel.spec, program, wanted)
    return derived if isinstance(derived, Derived) else None


def is_derived(kernel: Kernel) -> bool:
    return file_of(kernel) != Path(kernel.spec.location.path)


def file_of(kernel: Kernel) -> Path:
    """For a derived backward, its forward's."""
    return Path(DERIVED_SUFFIX.sub("", kernel.spec.location.path))


def source_of(forward: str, derived: Derived) -> str:
    words = [str(tensor.dtype) for tensor in derived.program.tensors[: len(derived.forward.tensors)]]
    words += [f"{name}={int(value)}" for name, value in derived.program.constants]
    return forward + MARK + ",".join([*words, *(f"+{name}" for name in derived.derivation.gives)])


@functools.cache
def named_backward(forward: Kernel, text: str) -> Kernel:
    """`text` is what follows the mark. Its cases are the forward's, with random gradients."""
    spec, words = forward.spec, text.split(",")
    try:
        dtypes = tuple(DTYPES[word] for word in words[: len(spec.tensors)])
        given = dict(word.split("=") for word in words if "=" in word)
        scalars = (one for one in spec.scalars if one.is_compile_time)
        constants = tuple((x.name, (bool if x.kind == "bool" else int)(int(given[x.name]))) for x in scalars)
        if not all(is_token(dict(constants)[one.name]) for one in spec.scalars if one.is_function):
            raise KeyError(text)
        derived = derived_for(spec, dtypes, constants, frozenset(word[1:] for word in words if word[:1] == "+"))
    except (KeyError, ValueError):
        raise InputError(f"{spec.name} has no backward `{text}`", "copy the whole name from a report") from None
    if not isinstance(derived, Derived):
        raise derived
    kernel: Kernel = derived.kernel
    kernel.cases[:] = [Case(_inputs(derived, case.inputs), vary_values=case.vary_values) for case in forward.cases]
    return kernel


def _inputs(derived: Derived, forward: Callable[..., Mapping[str, Any]]) -> Callable[..., Mapping[str, Any]]:
    spec, program, signature = derived.forward, derived.program, inspect.signature(forward)
    fixed = {name: value for name, value in program.constants if name in signature.parameters}

    @functools.wraps(forward)
    def inputs(rng: np.random.Generator, **options: Any) -> Mapping[str, Any]:
        made = {**forward(rng, **options | fixed), **dict(program.constants)}
        for tensor in program.tensors[: len(spec.tensors)]:
            if (given := made.pop(tensor.name, None)) is not None and tensor.role != "output":
                given = given if isinstance(given, np.ndarray) else given.cpu()
                array = arrays.host_array(given, arrays.describe(tensor.name, given))
                made[tensor.name] = convert(np.array(array, order="C"), tensor.dtype)
        call = bind(spec, (), made)
        operands = {tensor.name: operand for tensor, operand in zip(spec.tensors, call.operands, strict=True)}
        written = (operands[one.name] for one in spec.tensors if one.role != "input")
        gradients = [convert(np.asarray(rng.standard_normal(x.shape)), x.dtype) for x in written if x.dtype.is_float]
        shapes = {name: operand.shape for name, operand in operands.items()}
        tensors, scalars = derived.arguments(gradients, {**call.values, **made}, shapes)
        return dict(zip((one.name for one in derived.kernel.spec.tensors), tensors, strict=False)) | scalars

    return inputs
