"""What `@kernel.backward` declares: which values its function takes, and what its result means."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from portkit.language.spec import Spec
from portkit.profiles.tables import suggestion
from portkit.runtime.adapting import as_written
from portkit.runtime.mistakes import Mistake
from portkit.runtime.routing import Choices
from portkit.support.errors import CallError

# The keyword that gets the names of the inputs whose gradients are wanted.
NEEDS = "needs"
# While a backward runs, the choices of its forward call. The kernels that it calls take the same target and profile.
FORWARD_CHOICES: ContextVar[Choices | None] = ContextVar("forward_choices", default=None)


@dataclass(frozen=True)
class Backward:
    spec: Spec
    function: Callable[..., Any]
    # How many gradients it takes by position. None for `*gradients`.
    arity: int | None
    # The kernel's tensors and scalars that it takes by name.
    keywords: tuple[str, ...]
    takes_needs: bool
    # The names of the kernel's inputs, and of the tensors among `keywords`.
    inputs: tuple[str, ...]
    kept: tuple[str, ...]
    # False if it is not meant to be the true gradient.
    is_exact: bool

    def __call__(self, gradients: Sequence[Any], values: Mapping[str, Any], needs: frozenset[str]) -> Any:
        """`gradients` has one for each tensor that the kernel writes, which is None unless that holds floats."""
        if self.arity not in (None, len(gradients)):
            gradients = [gradient for gradient in gradients if gradient is not None]
            if self.arity != len(gradients):
                message = f"takes {self.arity} gradients, but the kernel writes {len(gradients)} float tensors"
                raise self.error(message, _usage(self.spec))
        values = as_written(self.spec, values)
        keywords = {name: values[name] for name in self.keywords}
        return self.function(*gradients, **(keywords | {NEEDS: needs} if self.takes_needs else keywords))

    def by_input(self, result: Any, floats: Sequence[str]) -> dict[str, Any]:
        """The function's result by name. It covers every input, or only `floats`, those that can have a gradient."""
        gradients = result if isinstance(result, (tuple, list)) else (result,)
        for names in (self.inputs, floats):
            if len(gradients) == len(names):
                return dict(zip(names, gradients, strict=True))
        raise self.error(
            f"returned {len(gradients)} gradients for the inputs {', '.join(self.inputs)}",
            "return one for each input in order, with None where there is none",
        )

    def error(self, message: str, help: str) -> CallError:
        return CallError(f"the backward of {self.spec.name} {message}", help, self.spec.location)


def parse_backward(spec: Spec, function: Callable[..., Any], is_exact: bool) -> Backward:
    if not callable(function):
        raise Mistake(f"the backward of {spec.name} is not a function", _usage(spec))
    parameters = inspect.signature(function).parameters.values()
    kinds = [parameter.kind for parameter in parameters]
    positional = kinds.count(inspect.Parameter.POSITIONAL_ONLY) + kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)
    arity = None if inspect.Parameter.VAR_POSITIONAL in kinds else positional
    written = sum(tensor.role != "input" for tensor in spec.tensors)
    if arity == 0 or positional > written:
        message = f"the backward of {spec.name} takes {positional} gradients, but the kernel writes {written} tensors"
        raise Mistake(message, _usage(spec))

    names = [tensor.name for tensor in spec.tensors] + [scalar.name for scalar in spec.scalars]
    named = {parameter.name: parameter for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY}
    for name, parameter in named.items():
        if name not in (*names, NEEDS) and parameter.default is parameter.empty:
            message = f"the backward of {spec.name} takes `{name}`, which is not a parameter of the kernel"
            raise Mistake(message, suggestion(name, names))
    keywords = tuple(name for name in names if name in named or inspect.Parameter.VAR_KEYWORD in kinds)
    inputs = tuple(tensor.name for tensor in spec.tensors if tensor.role != "output")
    kept = tuple(tensor.name for tensor in spec.tensors if tensor.name in keywords)
    return Backward(spec, function, arity, keywords, NEEDS in named and NEEDS not in names, inputs, kept, is_exact)


def _usage(spec: Spec) -> str:
    gradients = [f"d{tensor.name}" for tensor in spec.tensors if tensor.role != "input"]
    names = [tensor.name for tensor in spec.tensors] + [scalar.name for scalar in spec.scalars]
    return f"write `def grad({', '.join([*gradients, '*', *names])})`, and leave out the names that it does not use"
