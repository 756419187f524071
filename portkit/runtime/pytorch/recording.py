"""Puts a call on autograd's graph."""

import dataclasses
import functools
import itertools
import json
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from traceback import walk_stack
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch.autograd import forward_ad

from portkit.language.spec import Spec
from portkit.runtime.arrays import dtype_named
from portkit.runtime.binding import outputs_of, returned, tensor_dtypes
from portkit.runtime.callee import Callee
from portkit.runtime.derived import Derived, derived_for_call, remedy
from portkit.runtime.gradients import FORWARD_CHOICES, Backward
from portkit.runtime.mistakes import Mistake, NotPlain
from portkit.runtime.pytorch.arguments import Arguments, UsualForm
from portkit.support.diagnostics import Location
from portkit.support.errors import PortkitError, UnsupportedError

# Makes a call without recording it.
Run: TypeAlias = Callable[[Callee, Arguments], Any]
_Function: Any = torch.autograd.Function


def is_wanted(arrays: Collection[Any]) -> bool:
    if torch.is_grad_enabled():
        for array in arrays:
            if getattr(array, "requires_grad", False):
                return True
    tensors = (tensor for tensor in arrays if isinstance(tensor, torch.Tensor))
    return forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(t).tangent is not None for t in tensors)


def is_transformed() -> bool:
    return bool(torch._C._are_functorch_transforms_active())


def is_autocast(device: str) -> bool:
    return bool(torch._C._is_autocast_available(device) and torch.is_autocast_enabled(device))


def permit_unrecorded(spec: Spec, tensors: Mapping[str, Any], name: str, obstacle: str) -> None:
    """For a call whose write to `name` autograd cannot record. Raises unless no gradient can come out wrong.

    That is so where it writes only NumPy arrays, and where it only updates leaves from constants, as an optimiser does.
    """
    written = {tensor.name: tensors.get(tensor.name) for tensor in spec.tensors if tensor.role != "input"}
    wanting = {key for key, tensor in tensors.items() if is_wanted([tensor])}
    is_update = all(x is not None for x in written.values()) and all(
        key in written and _is_leaf(written[key]) for key in wanting
    )
    if not is_update and not all(isinstance(tensor, np.ndarray) for tensor in written.values()):
        raise Mistake(
            f"autograd cannot record {spec.name}'s write to `{name}`, which is {obstacle}, so gradients would be wrong",
            "write to a new tensor or a .clone(), or, if no gradient is meant to flow, call it under torch.no_grad()",
            name,
        )
    message = f"no gradient will flow through this call of {spec.name}: `{name}` is {obstacle}"
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in walk_stack(sys._getframe()))
    ours = sum(1 for _ in itertools.takewhile(lambda package: package in ("portkit", "torch"), packages))
    warnings.warn(f"{message}. If that is meant, make the call under torch.no_grad().", stacklevel=ours + 1)


def record(callee: Callee, arguments: Arguments, run: Run) -> Any:
    """The kernel writes to copies of the caller's tensors, and `copy_` tells autograd of the change, views included."""
    spec, given = callee.spec, arguments.tensors
    # Autograd cannot keep a tensor that was made in inference mode.
    inputs = {name: tensor.clone() if tensor.is_inference() else tensor for name, tensor in given.items()}
    written = [tensor for tensor in spec.tensors if tensor.role != "input"]
    for parameter in written:
        if (tensor := given.get(parameter.name)) is None:
            continue
        if torch.is_grad_enabled() and (obstacle := _why_unwritable(tensor)):
            permit_unrecorded(spec, given, parameter.name, obstacle)
            with torch.no_grad():
                return run(callee, arguments)
        if parameter.role == "output":
            inputs[parameter.name] = tensor.detach()
        elif parameter.name in callee.backward.keywords if callee.backward else callee.differentiable:
            inputs[parameter.name] = tensor.clone()

    call = _Call(callee, tuple(inputs), arguments.scalars, tuple(tensor.name for tensor in written), run)
    results = (_Transformed if is_transformed() else _Recorded).apply(call, *inputs.values())
    after = {
        name: given[name].copy_(result) if name in given else result
        for name, result in zip(call.written, results, strict=True)
    }
    return returned(spec, after)


def record_usual(callee: Callee, form: UsualForm, tensors: Sequence[Any], kwargs: dict[str, Any], run: Run) -> Any:
    """`record`, without its general steps, for a call in the usual form that no transform or tracer sees."""
    return _Usual.apply(_Call(callee, form.inputs, form.defaults | kwargs, form.outputs, run), *tensors)


def _is_leaf(tensor: Any) -> bool:
    """A leaf that requires grad, or a view of one."""
    base = tensor._base if tensor._is_view() else tensor
    return bool(base.requires_grad and base.is_leaf)


def _why_unwritable(tensor: Any) -> str | None:
    """What makes autograd refuse to record a write to it."""
    if tensor.is_inference():
        return "an inference tensor"
    if tensor.requires_grad and (tensor._base if tensor._is_view() else tensor).is_leaf:
        return "a leaf that requires grad"
    if not tensor.is_floating_point():
        return None
    autograd = torch._C._autograd
    if tensor._is_view() and autograd._get_creation_meta(tensor) != autograd.CreationMeta.DEFAULT:
        return "a view that was made under no_grad, or together with others as by chunk()"
    return None


class _Call(NamedTuple):
    callee: Callee
    passed: tuple[str, ...]
    scalars: dict[str, Any]
    written: tuple[str, ...]
    run: Run


def _forward(call: _Call, *tensors: Any) -> tuple[Any, ...]:
    """Every written tensor as it is after the call, in new memory."""
    given = {name: t.clone() if name in call.written else t for name, t in zip(call.passed, tensors, strict=True)}
    after = given | outputs_of(call.callee.spec, call.run(call.callee, Arguments(given, call.scalars)))
    return tuple(after[name] for name in call.written)


def _keep(context: Any, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    call, *tensors = inputs
    context.call = call
    context.outlines = [(tensor.shape, tensor.dtype) for tensor in tensors]
    context.backward = backward = call.callee.backward or _derived(context, call, tensors)
    if not isinstance(backward, PortkitError):
        # The backward sees an input as it was before the call, and an output as it is after.
        values = dict(zip(call.written, results, strict=True))
        names = (tensor.name for tensor in call.callee.spec.tensors if tensor.role != "output")
        values.update(zip(names, tensors, strict=False))
        context.save_for_backward(*[values[name] for name in backward.kept])


def _derived(context: Any, call: _Call, tensors: Sequence[Any]) -> Derived | PortkitError:
    spec = call.callee.spec
    if not call.callee.differentiable:
        return UnsupportedError(f"a gradient has reached {spec.name}, which is not differentiable", remedy(spec))
    # Under torch.func, an outer level may want what this one does not.
    wants = [True] * len(tensors) if is_transformed() else context.needs_input_grad[1:]
    constants = tuple([(one.name, call.scalars[one.name]) for one in spec.scalars if one.is_compile_time])
    return _derived_for(spec, call.passed, tuple([tensor.dtype for tensor in tensors]), constants, tuple(wants))


@functools.lru_cache(maxsize=1024)
def _derived_for(
    spec: Spec, passed: tuple[str, ...], dtypes: tuple[Any, ...], constants: Any, wants: tuple[bool, ...]
) -> Derived | PortkitError:
    given = {name: dtype_named(str(dtype).removeprefix("torch.")) for name, dtype in zip(passed, dtypes, strict=True)}
    known = {name: dtype for name, dtype in given.items() if dtype}
    inputs = {one.name for one in spec.tensors if one.role != "output" and known[one.name].is_float}
    wanted = frozenset(itertools.compress(passed, wants)) & inputs
    return derived_for_call(spec, tensor_dtypes(spec, known), constants, wanted)


def _backward(context: Any, *incoming: Any) -> tuple[Any, ...]:
    call: _Call = context.call
    backward = context.backward
    outlines = dict(zip(call.passed, context.outlines, strict=True))
    needs = frozenset(itertools.compress(call.passed, context.needs_input_grad[1:]))
    gradients = [_with_memory(gradient) if gradient.is_floating_point() else None for gradient in incoming]
    if isinstance(backward, PortkitError):
        floats, cause = [gradient for gradient in gradients if gradient is not None], backward.diagnostic
        error = json.dumps([cause.message, cause.help, cause.location and dataclasses.astuple(cause.location)])
        outgoing = {name: torch.ops.portkit.missing_backward(floats, error, *outlines[name]) for name in needs}
    else:
        values = call.scalars | dict(zip(backward.kept, context.saved_tensors, strict=True))
        before = FORWARD_CHOICES.set(call.callee.choices)
        try:
            if isinstance(backward, Derived):
                outgoing = backward(gradients, values, {name: shape for name, (shape, _) in outlines.items()})
            elif torch._C._is_any_autocast_enabled() and is_autocast(device := incoming[0].device.type):
                with torch.autocast(device, enabled=False):
                    outgoing = _written(backward, gradients, values, needs, outlines)
            else:
                outgoing = _written(backward, gradients, values, needs, outlines)
        finally:
            FORWARD_CHOICES.reset(before)
    return None, *[outgoing.get(name) if name in needs else None for name in call.passed]


def _written(
    backward: Backward, gradients: Sequence[Any], values: Mapping[str, Any], needs: frozenset[str], outlines: Any
) -> dict[str, Any]:
    result = backward(gradients, values, needs)
    outgoing = backward.by_input(result, [name for name in backward.inputs if outlines[name][1].is_floating_point])
    for name in needs:
        _check_gradient(backward, name, outgoing[name], outlines[name][0])
    return outgoing


def _refuse_tangents(context: Any, *tangents: Any) -> None:
    raise UnsupportedError(f"{context.call.callee.spec.name} has no forward-mode derivative", "use reverse mode")


def _with_memory(gradient: Any) -> Any:
    """Some of torch's derivatives are zeros or negations that exist only as a flag."""
    return gradient.clone() if gradient._is_zerotensor() or gradient.is_neg() else gradient


def _check_gradient(backward: Backward, name: str, gradient: Any, shape: Any) -> None:
    if gradient is not None and not (isinstance(gradient, torch.Tensor) and gradient.shape == shape):
        found = f"shape {tuple(gradient.shape)}" if isinstance(gradient, torch.Tensor) else type(gradient).__name__
        raise backward.error(
            f"returned {found} for `{name}`, which has shape {tuple(shape)}",
            "return a tensor of each input's shape, in the inputs' order",
        )


class _Recorded(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, *inputs: Any) -> tuple[Any, ...]:
        results = _forward(*inputs)
        _keep(context, inputs, results)
        return results

    backward = staticmethod(_backward)
    jvp = staticmethod(_refuse_tangents)


class _Usual(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, *inputs: Any) -> Any:
        call: _Call = inputs[0]
        try:
            result = call.callee.launch(inputs[1:], call.scalars)
        except NotPlain:
            result = call.run(call.callee, Arguments(dict(zip(call.passed, inputs[1:], strict=True)), call.scalars))
        _keep(context, inputs, result if len(call.written) > 1 else (result,))
        return result

    backward = staticmethod(_backward)
    jvp = staticmethod(_refuse_tangents)


class _Transformed(_Function):  # type: ignore[misc]
    """The same in the form that torch.func needs, which is slower to call."""

    generate_vmap_rule = True
    forward = staticmethod(_forward)
    setup_context = staticmethod(_keep)
    backward = staticmethod(_backward)
    jvp = staticmethod(_refuse_tangents)


def _missing_backward(gradients: Sequence[Any], error: str, shape: Sequence[int], dtype: Any) -> Any:
    # A compiled backward runs whole, with zeros for the outputs that the loss does not use.
    if any(gradient.float().any() for gradient in gradients):
        message, help, place = json.loads(error)
        raise UnsupportedError(message, help, place and Location(*place))
    return gradients[0].new_zeros(shape, dtype=dtype)


# An operator, since torch.compile traces the backward of code that may never run it.
_LIBRARY = torch.library.Library("portkit", "FRAGMENT")
_LIBRARY.define("missing_backward(Tensor[] gradients, str error, SymInt[] shape, ScalarType dtype) -> Tensor")
_LIBRARY.impl("missing_backward", _missing_backward, "CompositeExplicitAutograd")
torch.library.register_fake(
    "portkit::missing_backward",
    lambda gradients, error, shape, dtype: gradients[0].new_empty(shape, dtype=dtype),
    lib=_LIBRARY,
)
