"""The backward that the compiler derives for a kernel that was given none."""

import functools
import hashlib
import linecache
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from portkit.differentiation.derive import Derivation, derive, float_inputs
from portkit.differentiation.tensors import NotDerivable
from portkit.ir import interpreter
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType
from portkit.ir.operations import Array
from portkit.language.spec import Spec
from portkit.runtime.binding import measure, program_for
from portkit.runtime.sizes import solve_sizes
from portkit.runtime.wheels.store import shipment_of
from portkit.support.errors import SpecError

# It follows the forward's file in a derived spec's path.
DERIVED_SUFFIX = re.compile(r"(<\w+_backward_[0-9a-f]{8}>)+$")


@dataclass(frozen=True, eq=False)
class Derived:
    """For one program of the forward spec, and one choice of the inputs whose gradients are wanted."""

    forward: Spec
    program: ir.Program
    derivation: Derivation
    # A `Kernel`.
    kernel: Any

    @property
    def kept(self) -> tuple[str, ...]:
        return self.derivation.keeps

    def arguments(
        self, gradients: Sequence[Any], values: Mapping[str, Any], shapes: Mapping[str, Sequence[Any]]
    ) -> tuple[list[Any], dict[str, Any]]:
        """`gradients` is as for a written backward. `values` has the scalars and the kept inputs."""
        tensors = [*(one for one in gradients if one is not None), *(values[name] for name in self.kept)]
        return tensors, self._scalars(values, shapes)

    def _scalars(self, values: Mapping[str, Any], shapes: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        origins = self.derivation.scalars.items()
        return {name: values[x] if isinstance(x, str) else shapes[x[0]][x[1]] for name, x in origins}

    @property
    def counterparts(self) -> list[str]:
        """For each of its tensors, the forward's of that shape."""
        written = [one.name for one in self.program.tensors if one.role in ("inplace", "output") and one.dtype.is_float]
        return [*written, *self.kept, *self.derivation.gives]

    @property
    def own_program(self) -> ir.Program:
        return program_for(self.kernel.spec, tuple(tensor.dtype for tensor in self.kernel.spec.tensors), ())

    def sizes(self, values: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]) -> dict[str, int | float]:
        """Its sizes and scalars, given the forward's scalars and the shapes of all its tensors."""
        scalars, pairs = self._scalars(values, shapes), zip(self.kernel.spec.tensors, self.counterparts, strict=True)
        axes = [axis for tensor, name in pairs for axis in measure(tensor, tuple(shapes[name]))]
        return scalars | solve_sizes(axes, {name: x for name, x in scalars.items() if isinstance(x, int)})

    def __call__(
        self, gradients: Sequence[Any], values: Mapping[str, Any], shapes: Mapping[str, Sequence[Any]]
    ) -> dict[str, Any]:
        tensors, scalars = self.arguments(gradients, values, shapes)
        result, gives = self.kernel(*tensors, **scalars), self.derivation.gives
        return dict(zip(gives, result if len(gives) > 1 else [result], strict=True))


@functools.lru_cache(maxsize=1024)
def derived_for(
    spec: Spec, dtypes: tuple[DType, ...], constants: tuple[tuple[str, int | bool], ...], wanted: frozenset[str]
) -> Derived | NotDerivable:
    """An error is returned, since it matters only once a gradient arrives."""
    program = program_for(spec, dtypes, constants)
    if not wanted or not any(one.dtype.is_float and one.role in ("inplace", "output") for one in program.tensors):
        return NotDerivable(f"{spec.name} has no float result of a float input, and so no gradient", "", spec.location)
    try:
        derivation = derive(program, wanted, f"{spec.name}_backward")
        derived = Derived(spec, program, derivation, _defined(spec, derivation))
        _ = derived.own_program  # The frontend has the last word.
    except (NotDerivable, SpecError) as error:
        cause, is_ours = error.diagnostic, isinstance(error, NotDerivable)
        return NotDerivable(
            f"the backward of {spec.name} cannot be derived: {cause.message}",
            f"{cause.help}; or " * bool(is_ours and cause.help) + remedy(spec),
            (is_ours and cause.location) or spec.location,
        )
    except Exception as error:
        # A fault in the derivation must not stop a forward call whose gradient is never asked for.
        message = f"portkit failed to derive the backward of {spec.name}: {type(error).__name__}: {error}"
        return NotDerivable(message, remedy(spec), spec.location)
    return derived


def derived_of(spec: Spec, program: ir.Program, wanted: Collection[str] | None = None) -> Derived | NotDerivable:
    """By default, for every float input."""
    dtypes = tuple(tensor.dtype for tensor in program.tensors[: len(spec.tensors)])
    return derived_for(spec, dtypes, program.constants, frozenset(float_inputs(program) if wanted is None else wanted))


@functools.lru_cache(maxsize=1024)
def derived_for_call(
    spec: Spec, dtypes: tuple[DType, ...], constants: tuple[tuple[str, int | bool], ...], wanted: frozenset[str]
) -> Derived | NotDerivable:
    """A wheel has only some choices of inputs. The one for them all then serves, with no compiler."""
    exact = derived_for(spec, dtypes, constants, wanted)
    if isinstance(exact, Derived) and shipment_of(spec).binaries and not shipment_of(exact.kernel.spec).binaries:
        whole = derived_of(spec, exact.program)
        if isinstance(whole, Derived) and shipment_of(whole.kernel.spec).binaries:
            return whole
    return exact


def exact_gradients(
    derived: Derived, values: Mapping[str, Any], inputs: Mapping[str, Array], incoming: Mapping[str, Array]
) -> dict[str, Array]:
    """What it gives if nothing is rounded. The float arrays are float64."""
    shapes = {name: array.shape for name, array in (*inputs.items(), *incoming.items())}
    tensors, _ = derived.arguments(list(incoming.values()), {**values, **inputs}, shapes)
    results = {name: np.full(shapes[name], np.nan) for name in derived.derivation.gives}
    interpreter.run(derived.own_program, [*tensors, *results.values()], derived.sizes(values, shapes), exact=True)
    return results


def remedy(spec: Spec) -> str:
    return f"give it one with @{spec.name}.backward, or cut the gradient off with .detach() or torch.no_grad()"


def _defined(spec: Spec, derivation: Derivation) -> Any:
    """As if in the forward spec's file, since locks and wheels are looked for beside that."""
    source = derivation.source
    label = f"{derivation.name}_{hashlib.sha256(source.encode()).hexdigest()[:8]}"
    path = f"{spec.location.path}<{label}>"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    namespace: dict[str, Any] = {"__name__": spec.source.function.__module__}
    exec(compile(source, path, "exec", dont_inherit=True), namespace)
    # A wheel knows a kernel by this, and would take another derivation of the same name for a stale copy.
    namespace[derivation.name].spec.source.function.__qualname__ = label
    return namespace[derivation.name]
