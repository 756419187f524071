"""`@pk.kernel`, and the callable that it makes."""

import functools
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast, overload

from portkit.backends.protocol import TARGETS, Job
from portkit.compiler.schedule import Schedule
from portkit.language.spec import Spec, parse_spec
from portkit.profiles import ProfileLike, load_profile, require_target
from portkit.runtime.adapting import adapt
from portkit.runtime.binding import Call, bind, by_name
from portkit.runtime.callee import Callee, TorchCall
from portkit.runtime.dispatch import Dispatcher
from portkit.runtime.gradients import FORWARD_CHOICES, parse_backward
from portkit.runtime.kernel_base import KERNELS_BY_TOKEN, KernelBase
from portkit.runtime.mistakes import Mistake
from portkit.runtime.routing import Choices, Router, make_job
from portkit.support.errors import PortkitError, SpecError
from portkit.support.nesting import refusing_deep_nesting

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


class Kernel(KernelBase):
    """A spec that can be called on NumPy arrays, torch tensors and other DLPack arrays."""

    def __init__(
        self,
        spec: Spec,
        choices: Choices,
        origin: "Kernel | None" = None,
        *,
        autocast: bool = False,
        differentiable: bool = True,
    ) -> None:
        functools.update_wrapper(self, spec.source.function)
        self.spec = spec
        self.cases: list[Case] = origin.cases if origin else []
        self.choices = choices
        # This kernel under every choice of `using`. They share a backward.
        self._family: weakref.WeakSet[Kernel] = origin._family if origin else weakref.WeakSet()
        self._family.add(self)
        launch = Dispatcher(spec, choices).call
        first = Callee(spec, choices, launch, _through_torch, None, autocast, differentiable)
        self._become(replace(origin.callee, choices=choices, launch=launch) if origin else first)
        self._with_choices: Callable[[Choices], Kernel] = (
            origin._with_choices
            if origin
            else functools.lru_cache(_MAX_CHOICES)(lambda chosen: Kernel(spec, chosen, self))
        )

    def __repr__(self) -> str:
        return f"<kernel {self.spec.name}: {self.spec.signature}>"

    def __reduce__(self) -> str:
        """Copied and pickled as a function is, so that a module may hold one."""
        return self.spec.source.function.__qualname__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs where the tensors live. Returns the output, or a tuple of several; those not passed are allocated."""
        if (torch := sys.modules.get("torch")) is not None and torch.compiler.is_dynamo_compiling():
            from portkit.runtime.pytorch import compiling

            return compiling.call(self, args, kwargs)
        try:
            if (
                (forward := FORWARD_CHOICES.get())
                and forward.target
                and not (self.choices.target or self.choices.profile)
            ):
                return self.using(target=forward.target, profile=forward.profile).callee.call(args, kwargs)
            return self.callee.call(args, kwargs)
        except PortkitError as error:
            raise self._for_caller(error) from None

    @property
    def operator(self) -> Any:
        """The `torch.library` operator that takes the inputs by position and returns new outputs."""
        from portkit.runtime.pytorch.operators import operator

        return operator(self.callee, into=False)

    @property
    def operator_into(self) -> Any:
        """The `torch.library` operator that takes the outputs too, writes to them and returns nothing."""
        from portkit.runtime.pytorch.operators import operator

        return operator(self.callee, into=True)

    def job(self, /, *args: Any, **kwargs: Any) -> Job:
        """What this call would hand to its target's compiler. Nothing is compiled or run."""
        try:
            return make_job(self._bind(args, kwargs), self.choices)
        except PortkitError as error:
            raise self._for_caller(error) from None

    def served_by(self, /, *args: Any, **kwargs: Any) -> str:
        """What would run this call: the path of a wheel's binary, or how it is compiled. Nothing is run."""
        try:
            return Router(self.spec, self.choices).served_by(self._bind(args, kwargs))
        except PortkitError as error:
            raise self._for_caller(error) from None

    def using(
        self, *, target: str | None = None, profile: ProfileLike | None = None, schedule: Schedule | None = None
    ) -> "Kernel":
        """This kernel for a chosen target, hardware profile or schedule. What is left out stays as it is."""
        if (torch := sys.modules.get("torch")) is not None and torch.compiler.is_dynamo_compiling():
            from portkit.runtime.pytorch import compiling

            return compiling.using(self, target, profile, schedule)
        try:
            if target is not None and target not in TARGETS:
                raise Mistake(f"there is no target {target!r}", f"choose from {', '.join(TARGETS)}", "target")
            if schedule is not None and not isinstance(schedule, Schedule):
                raise Mistake(f"{schedule!r} is not a schedule", 'write pk.Schedule(tiles={"i": 64})', "schedule")
            choices = Choices(
                target or self.choices.target,
                self.choices.profile if profile is None else load_profile(profile),
                schedule or self.choices.schedule,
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

    @overload
    def backward(self, function: _Gradient, /) -> _Gradient: ...

    @overload
    def backward(self, /, *, exact: bool) -> Callable[[_Gradient], _Gradient]: ...

    def backward(self, function: Any = None, /, *, exact: bool = True) -> Any:
        """Decorates `grad(dy, *, x, out, eps)`, which returns the inputs' gradients in place of a derived backward.

        It takes the gradient of each written tensor by position, and any of the kernel's parameters by name.
        With `exact=False`, as for a straight-through estimator, `portkit check` does not compare it with differences.
        """
        if function is None:
            return lambda given: cast(Any, self).backward(given, exact=exact)
        try:
            backward = parse_backward(self.spec, function, exact)
        except PortkitError as error:
            raise self._for_caller(error) from None
        for member in self._family:
            member._become(replace(member.callee, backward=backward))
        return function

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        return bind(self.spec, (), adapt(self.spec, by_name(self.spec, args, kwargs)).arguments)

    def _become(self, callee: Callee) -> None:
        self.callee = callee
        KERNELS_BY_TOKEN[callee.token] = self

    def _for_caller(self, error: PortkitError) -> PortkitError:
        """The error without our frames, and at the line that called the method that calls this."""
        if isinstance(error, Mistake):
            return error.at(sys._getframe(2), [tensor.name for tensor in self.spec.tensors])
        return error.with_traceback(None)


@functools.cache
def _through_torch() -> TorchCall:
    from portkit.runtime.pytorch.calling import call

    return call


def kernel(
    signature: str, *, autocast: bool = False, differentiable: bool = True
) -> Callable[[Callable[..., Any]], Kernel]:
    """Makes a kernel of a spec. `signature` names each tensor's axes, as in "m k, k n -> m n".

    With `autocast`, torch.autocast narrows its float inputs, as it does those of torch's own matmuls. Unless it is
    `differentiable`, no backward is derived for it, nor checked, tuned or shipped.
    """

    def decorate(function: Callable[..., Any]) -> Kernel:
        try:
            with refusing_deep_nesting(getattr(function, "__name__", "the spec")):
                return Kernel(
                    parse_spec(function, signature), Choices(), autocast=autocast, differentiable=differentiable
                )
        except SpecError as error:
            raise error.with_traceback(None) from None

    if callable(signature):
        # A bare `@pk.kernel`, which parsing reports at the function.
        decorate(signature)
    return decorate
