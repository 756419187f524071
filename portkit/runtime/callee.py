"""Sends a call straight to its kernel, unless torch has to see it or an array has to be imported first."""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from portkit.language.spec import Spec
from portkit.runtime import dlpack
from portkit.runtime.adapting import Run, adapting
from portkit.runtime.gradients import Backward
from portkit.runtime.mistakes import NotPlain
from portkit.runtime.routing import Choices

TorchCall: TypeAlias = Callable[["Callee", tuple[Any, ...], dict[str, Any]], Any]
_SERIALS = itertools.count()


@dataclass(frozen=True, eq=False)
class Callee:
    """All that decides what a call does. A kernel gets a new one when it is given a backward."""

    spec: Spec
    choices: Choices
    # Runs it on plain arrays, unseen by torch.
    launch: Callable[[tuple[Any, ...], dict[str, Any]], Any]
    # Gives the function that makes a call which torch has to see. Asking for it imports torch.
    through_torch: Callable[[], TorchCall]
    backward: Backward | None
    autocast: bool
    # Whether it gets a derived backward if it has none.
    differentiable: bool
    # Tells it from every other in this process. torch.compile guards on it, and would make an integer symbolic.
    token: str = field(init=False, default_factory=lambda: f"kernel_{next(_SERIALS)}")
    # Takes a call as its caller wrote it.
    call: Run = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "call", adapting(self.spec, self._call))

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        torch = sys.modules.get("torch")
        is_seen = torch is not None and (
            is_intercepted(torch)
            or torch.autograd.forward_ad._current_level >= 0
            or (self.autocast and torch._C._is_any_autocast_enabled())
        )
        if torch is not None and not is_seen:
            for value in (*args, *kwargs.values()) if kwargs else args:
                if getattr(value, "requires_grad", False):
                    is_seen = torch.is_grad_enabled()
                    break
        if not is_seen:
            try:
                return self.launch(args, kwargs)
            except NotPlain:
                pass
        if torch is None:
            return dlpack.call(self.spec, self.call, args, kwargs)
        return self.through_torch()(self, args, kwargs)


def is_intercepted(torch: Any) -> bool:
    """Whether a tracer, or another dispatch mode, expects to see each operator that this thread runs."""
    intercepted: bool = torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()
    return intercepted
