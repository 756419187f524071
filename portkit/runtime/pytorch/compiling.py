"""What torch.compile's frontend traces in place of a kernel's methods.

It imports this module, and so runs the decorators, when it first meets a kernel.
"""

from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import torch

from portkit.compiler.schedule import Schedule
from portkit.language import api
from portkit.language.function_constants import token_of
from portkit.runtime.kernel_base import KERNELS_BY_TOKEN, KernelBase

_Kernel = TypeVar("_Kernel", bound=KernelBase)
# What `using` gave while it was traced, by token. The frontend can guard on an attribute, but not on a call's result.
_CHOSEN = SimpleNamespace()


def call(kernel: KernelBase, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values = (*args, *kwargs.values())
    if any(isinstance(value, np.ndarray) for value in values) or not any(isinstance(v, torch.Tensor) for v in values):
        return _call_outside_graph(kernel, args, kwargs)
    # Asking for its id makes the frontend guard on which function it is.
    kwargs = {name: _token(id(value)) if _is_function(value) else value for name, value in kwargs.items()}
    # Not as keywords: the frontend holds one named `out` to torch's own rules, and refuses it unless it is contiguous.
    return _call_in_graph(kernel.callee.token, args, kwargs)


def _is_function(value: Any) -> bool:
    return isinstance(value, (api.Inline, FunctionType))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _token(identity: int) -> int | str:
    """Binding refuses the text."""
    functions = (*api.INLINE_FUNCTIONS, *(getattr(api, name) for name in api.__all__))
    return token_of(next((function for function in functions if id(function) == identity), "")) or "a plain function"


def using(kernel: _Kernel, target: str | None, profile: Any, schedule: Schedule | None) -> _Kernel:
    tiles = None if schedule is None else tuple(schedule.tiles.items())
    counts = () if schedule is None else tuple(schedule._counts().items())
    chosen: _Kernel = getattr(_CHOSEN, _choose(kernel.callee.token, target, profile, tiles, counts))
    return chosen


# The frontend stops here, and the next stage traces through to the operators. So the backward is traced afresh in
# every process, where a cache keyed on the frontend's graph could not tell that it had been edited.
@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_in_graph(token: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return KERNELS_BY_TOKEN[token].callee.call(args, kwargs)


@torch.compiler.disable(reason="a portkit kernel joins a graph only if it is given torch tensors and Python scalars")  # type: ignore[untyped-decorator]
def _call_outside_graph(kernel: KernelBase, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kernel(*args, **kwargs)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _choose(token: str, target: str | None, profile: Any, tiles: Any, counts: Any) -> str:
    schedule = None if tiles is None else Schedule(tiles=dict(tiles), **dict(counts))
    chosen = KERNELS_BY_TOKEN[token].using(target=target, profile=profile, schedule=schedule)
    setattr(_CHOSEN, chosen.callee.token, chosen)
    return chosen.callee.token
