"""`@pk.kernel`, and the callable that it makes."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from portkit.backends.protocol import TARGETS, Job
from portkit.calls.binding import bind
from portkit.calls.dispatch import Dispatcher
from portkit.calls.gradients import Backward, parse_backward
from portkit.calls.mistakes import Mistake
from portkit.calls.routing import Choices, make_job
from portkit.errors import PortkitError, SpecError
from portkit.language.spec import Spec, parse_spec
from portkit.profiles import ProfileLike, load_profile, require_target
from portkit.schedule import Schedule

_Inputs = TypeVar("_Inputs", bound=Callable[..., Mapping[str, Any]])
_Gradient = TypeVar("_Gradient", bound=Callable[..., Any])
_MAX_CHOICES = 256


@dataclass(frozen=True)
class Case:
    """The author's recipe for valid arguments: `inputs(rng, **options)` gives them by name."""

    inputs: Callable[..., Mapping[str, Any]]
    # Takes those arguments by name, with floats as float64, and returns what the kernel should write.
    reference: Callable[..., Any] | None = None
    # The options that matter in production.
    ship: tuple[Mapping[str, Any], ...] = ()
    # Whether its floats stay valid when they are scaled, or replaced by infinities and NaN.
    vary_values: bool = True


class Kernel:
    """A spec that can be called on NumPy arrays and torch tensors."""

    def __init__(self, spec: Spec, choices: Choices, origin: "Kernel | None" = None) -> None:
        functools.update_wrapper(self, spec.source.function)
        self.spec = spec
        self.cases: list[Case] = origin.cases if origin else []
        self._choices = choices
        self._origin: Kernel = origin or self
        self._backward: Backward | None = None
        self._call = Dispatcher(spec, choices).call
        self._with_choices: Callable[[Choices], Kernel] = (
            origin._with_choices
            if origin
            else functools.lru_cache(_MAX_CHOICES)(lambda chosen: Kernel(spec, chosen, self))
        )

    def __repr__(self) -> str:
        return f"<kernel {self.spec.name}: {self.spec.signature}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs where the tensors live. Returns the output, or a tuple of several; those not passed are allocated."""
        try:
            return self._call(args, kwargs)
        except PortkitError as error:
            raise self._for_caller(error) from None

    def job(self, /, *args: Any, **kwargs: Any) -> Job:
        """What this call would hand to its target's compiler. Nothing is compiled or run."""
        try:
            return make_job(bind(self.spec, args, kwargs), self._choices)
        except PortkitError as error:
            raise self._for_caller(error) from None

    def using(
        self, *, target: str | None = None, profile: ProfileLike | None = None, schedule: Schedule | None = None
    ) -> "Kernel":
        """This kernel for a chosen target, hardware profile or schedule. What is left out stays as it is."""
        try:
            if target is not None and target not in TARGETS:
                raise Mistake(f"there is no target {target!r}", f"choose from {', '.join(TARGETS)}", "target")
            if schedule is not None and not isinstance(schedule, Schedule):
                raise Mistake(f"{schedule!r} is not a schedule", 'write pk.Schedule(tiles={"i": 64})', "schedule")
            choices = Choices(
                target or self._choices.target,
                self._choices.profile if profile is None else load_profile(profile),
                schedule or self._choices.schedule,
            )
            if choices.target and choices.profile:
                require_target(choices.profile, choices.target)
            return self._with_choices(choices)
        except PortkitError as error:
            raise self._for_caller(error) from None

    def case(
        self,
        inputs: Any = None,
        /,
        *,
        reference: Callable[..., Any] | None = None,
        ship: Sequence[Mapping[str, Any]] = (),
        vary_values: bool = True,
    ) -> Any:
        """Decorates a function that makes valid arguments, which `portkit check` then uses in place of random ones."""
        if reference is not None and not callable(reference):
            raise self._for_caller(Mistake("`reference` is not a function", "pass one that returns the outputs"))
        if not isinstance(ship, Sequence) or not all(isinstance(options, Mapping) for options in ship):
            raise self._for_caller(Mistake("`ship` is not a list of dicts", "write ship=[dict(rows=4096)]", "ship"))

        def register(function: _Inputs) -> _Inputs:
            self.cases.append(Case(function, reference, tuple(ship), vary_values))
            return function

        return register if inputs is None else register(inputs)

    def backward(self, function: _Gradient, /) -> _Gradient:
        """Decorates `grad(dy, *, x, out, eps)`, which returns the inputs' gradients for torch's autograd.

        It takes the gradient of each written tensor by position, and any of the kernel's parameters by name.
        """
        try:
            self._origin._backward = parse_backward(self.spec, function)
        except PortkitError as error:
            raise self._for_caller(error) from None
        return function

    def _for_caller(self, error: PortkitError) -> PortkitError:
        """The error without our frames, and at the line that called the method that calls this."""
        if isinstance(error, Mistake):
            return error.at(sys._getframe(2), [tensor.name for tensor in self.spec.tensors])
        return error.with_traceback(None)


def kernel(signature: str) -> Callable[[Callable[..., Any]], Kernel]:
    """Makes a kernel of a spec. `signature` names each tensor's axes, as in "m k, k n -> m n"."""

    def decorate(function: Callable[..., Any]) -> Kernel:
        try:
            return Kernel(parse_spec(function, signature), Choices())
        except SpecError as error:
            raise error.with_traceback(None) from None

    if callable(signature):
        # A bare `@pk.kernel`, which parsing reports at the function.
        decorate(signature)
    return decorate
