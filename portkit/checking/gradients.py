"""Compares a kernel's backward, written or derived, with central differences of its spec in float64."""

import importlib
import importlib.util
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from portkit.checking.case_check import Failure
from portkit.checking.judge import Fault
from portkit.checking.plan import Plan
from portkit.checking.samples import Sample
from portkit.checking.trials import Group, Trial
from portkit.differentiation.derive import float_inputs
from portkit.ir import interpreter
from portkit.ir import nodes as ir
from portkit.ir.interpreter import convert
from portkit.ir.operations import Array
from portkit.loading.backwards import is_derived
from portkit.loading.sources import failure_in
from portkit.runtime import arrays
from portkit.runtime.derived import Derived, derived_of, exact_gradients
from portkit.runtime.gradients import Backward
from portkit.support.errors import PortkitError

_STEP, _DIRECTIONS, _JITTER = 1e-6, 2, 1e-3
# Of a gradient's norm. A derived backward is run in float64, and a written one in the dtypes of the trial.
_EXACT_TOLERANCE = 1e-5
_TOLERANCES = {8: 1e-5, 4: 2e-3, 2: 5e-2, 1: 0.5}
# Where the slopes to either side differ by more than this, there is no one slope to compare with.
_ROUGHEST = 1e-2


class GradientCheck:
    def __init__(self, plan: Plan) -> None:
        self._plan, self.notes = plan, list[str]()

    def run(self, only: tuple[Group, Trial] | None = None) -> Failure | None:
        callee = self._plan.kernel.callee
        if is_derived(self._plan.kernel) or not (
            callee.backward.is_exact if callee.backward else callee.differentiable
        ):
            return None
        for group, trial in [only] if only else self._trials():
            for values in dict.fromkeys((trial.values, "positive")):
                sample = self._plan.sample(group.flavour, replace(trial, values=values))
                if sample and (point := _Point(sample)).is_defined:
                    if fault := self._compare(point):
                        return Failure(fault, group, sample.trial)
                    break
            else:
                self.notes.append("its backward was not compared with differences, as its results hold NaN")
        return None

    def _trials(self) -> Iterator[tuple[Group, Trial]]:
        """A small one for each case and choice of flags, in the first dtype."""
        chosen: dict[object, tuple[Group, Trial]] = {}
        for group in self._plan.groups:
            program = self._plan.recipe(group.flavour).flow.program
            if float_inputs(program) and any(
                x.dtype.is_float and x.role in ("inplace", "output") for x in program.tensors
            ):
                trials = [replace(one, values="normal", layout="dense") for one in group.trials]
                sizes = {one: [size for _, size in one.sizes] for one in trials}
                smallest = min(trials, key=lambda one: (min(sizes[one], default=3) < 3, math.prod(sizes[one])))
                chosen.setdefault((group.flavour.case, program.constants), (group, smallest))
        return iter(chosen.values())

    def _compare(self, point: "_Point") -> Fault | None:
        kernel = self._plan.kernel
        if backward := kernel.callee.backward:
            try:
                gradients, tolerance = _written(backward, point), _TOLERANCES[point.narrowest]
            except Exception as error:
                path = getattr(getattr(backward.function, "__code__", None), "co_filename", "")
                cause = error if isinstance(error, PortkitError) else failure_in(error, "it", path)
                self.notes.append(f"its backward could not be run on the CPU: {cause.diagnostic.message}")
                return None
        elif isinstance(derived := derived_of(kernel.spec, point.program), Derived):
            gradients = exact_gradients(derived, point.values, point.inputs, point.incoming)
            tolerance = _EXACT_TOLERANCE
        else:
            self.notes.append(f"{derived.diagnostic.message} ({derived.diagnostic.location})")
            return None
        # A gradient that cancels to 0 is left with the rounding of its terms, which are the size of the others.
        norms = [_norm(np.nan_to_num(one)) for one in (*gradients.values(), *point.incoming.values())]
        floor = 1e-2 * max(norms)
        for name, gradient in gradients.items():
            if gradient.shape != point.inputs[name].shape:
                return Fault("gradient", f"the backward gives `{name}` a gradient of shape {gradient.shape}")
            for _ in range(_DIRECTIONS):
                direction = point.direction(name)
                left, right, noise = point.slopes(name, direction, _STEP)
                found, wanted = float(np.sum(gradient * direction, where=direction != 0)), (left + right) / 2
                scale = _norm(np.nan_to_num(gradient * direction, posinf=0, neginf=0)) + abs(wanted)
                scale += floor * _norm(direction) / math.sqrt(max(direction.size, 1))
                is_smooth = abs(right - left) <= _ROUGHEST * scale + noise
                is_wrong = not abs(found - wanted) <= tolerance * scale + abs(right - left) + noise
                if is_smooth and is_wrong:
                    # The function may bend both ways within the step, as it does around a guard such as 1e-12.
                    *closer, noise = point.slopes(name, direction, _STEP / 16)
                    is_smooth = abs(sum(closer) / 2 - wanted) <= _ROUGHEST * abs(wanted) + noise + tolerance * floor
                if not is_smooth:
                    self.notes.append(f"the gradient of `{name}` was not compared, as the results are not smooth in it")
                elif is_wrong:
                    kind = "backward" if backward else "derived backward"
                    advice = "; if that is meant, write `.backward(exact=False)`" * bool(backward)
                    return Fault(
                        "gradient",
                        f"the {kind} is wrong for `{name}`: along a random direction it gives the slope {found:.6g}, "
                        f"and float64 differences give {wanted:.6g}{advice}",
                    )
        return None


def _norm(array: Array) -> float:
    return float(np.linalg.norm(np.ravel(array)))


class _Point:
    """A trial's inputs in float64, and random gradients for its results."""

    def __init__(self, sample: Sample) -> None:
        self.program, self.values, self.rng = sample.call.program, sample.call.values, np.random.default_rng(0)
        self.shapes = {one: x.shape for one, x in zip(sample.parameters, sample.call.operands, strict=True)}
        self.inputs = {one.name: np.asarray(sample.arguments[one.name]) for one in self.shapes if one.role != "output"}
        may_vary = sample.recipe.case is None or sample.recipe.case.vary_values
        for tensor in (one for one in self.shapes if one.name in float_inputs(self.program)):
            # Round numbers sit on ties and kinks.
            jitter = 1 + _JITTER * may_vary * self.rng.standard_normal(self.shapes[tensor])
            self.inputs[tensor.name] = _wide(
                convert(np.asarray(_wide(self.inputs[tensor.name]) * jitter), tensor.dtype)
            )
        self.written = self.results(self.inputs)
        floats = [one for one in self.shapes if one.role != "input" and one.dtype.is_float]
        self.is_defined = not any(np.isnan(self.written[one.name]).any() for one in floats)
        self.incoming = {
            one.name: _wide(convert(np.asarray(self.rng.standard_normal(self.shapes[one])), one.dtype))
            * np.isfinite(self.written[one.name])
            for one in floats
        }
        self.incoming = {name: np.asarray(one) for name, one in self.incoming.items()}

    @property
    def narrowest(self) -> int:
        lets = (one for grid in self.program.grids for one in ir.walk(grid.body) if isinstance(one, ir.Let))
        return min(one.result.dtype.bytes for one in lets if one.result.dtype.is_float)

    def results(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        memory = {
            one.name: np.array(inputs[one.name])
            if one.name in inputs
            else np.zeros(shape, np.float64 if one.dtype.is_float else arrays.numpy_dtype(one.dtype))
            for one, shape in self.shapes.items()
        }
        interpreter.run(self.program, list(memory.values()), self.values, exact=True)
        return memory

    def direction(self, name: str) -> Array:
        size = np.abs(np.nan_to_num(self.inputs[name], posinf=0, neginf=0))
        typical = float(np.median(size[size > 0])) if size.any() else 1.0
        return np.asarray(self.rng.standard_normal(size.shape) * typical * np.isfinite(self.inputs[name]))

    def slopes(self, name: str, direction: Array, length: float) -> tuple[float, float, float]:
        """Of the results times their gradients: to the left, to the right, and how far rounding may move them."""
        found, sizes = [], 0.0
        for step in (-length, length):
            moved = self.results(self.inputs | {name: np.asarray(self.inputs[name] + step * direction)})
            with np.errstate(all="ignore"):
                changes = (((moved[key] - self.written[key]) * dy)[dy != 0] for key, dy in self.incoming.items())
                found.append(sum(float(one.sum()) for one in changes) / step)
        for key, dy in self.incoming.items():
            sizes += _norm(self.written[key][dy != 0])
        return found[0], found[1], 1e-14 * sizes / length


def _wide(array: Any) -> Array:
    return np.asarray(array, np.float64)


def _written(backward: Backward, point: _Point) -> dict[str, Array]:
    """It is given torch tensors, or NumPy arrays if torch is not installed."""

    def passed(array: Array, tensor: ir.Tensor) -> Any:
        narrow = np.array(convert(array, tensor.dtype))
        if not importlib.util.find_spec("torch"):
            return narrow
        torch = importlib.import_module("torch")
        return torch.from_numpy(narrow.view(f"i{narrow.itemsize}")).view(getattr(torch, tensor.dtype.array_name))

    floats, contents = float_inputs(point.program), point.written | point.inputs
    values = {**point.values, **{one.name: passed(contents[one.name], one) for one in point.shapes}}
    written = (one for one in point.shapes if one.role != "input")
    gradients = [passed(point.incoming[one.name], one) if one.dtype.is_float else None for one in written]
    results = backward.by_input(backward(gradients, values, frozenset(floats)), floats)
    return {
        name: _wide(one if isinstance(one, np.ndarray | np.generic) else one.detach().double().numpy())
        for name in floats
        if (one := results[name]) is not None
    }
