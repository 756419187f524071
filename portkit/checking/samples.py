"""A trial made concrete: its arguments, its memory, and the bounds on its results."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from portkit.checking.buffers import POISONS, Buffer, lay_out
from portkit.checking.oracle.intervals import point
from portkit.checking.oracle.machine import Expected, Reading, Undecidable, expect
from portkit.checking.recipes import Recipe
from portkit.checking.trials import Trial
from portkit.ir import interpreter
from portkit.ir import nodes as ir
from portkit.ir.building import loop_axes
from portkit.ir.operations import Array
from portkit.ir.variant import Geometry, Range, TensorFacts, Variant, classify
from portkit.language.spec import Spec
from portkit.runtime.binding import Call, bind
from portkit.support.errors import PortkitError


@dataclass(eq=False)
class Sample:
    trial: Trial
    recipe: Recipe
    arguments: Mapping[str, Any]
    call: Call
    _expected: dict[Reading, dict[str, Expected] | Undecidable] = field(default_factory=dict)
    _interpreted: dict[tuple[int | None, int | None], dict[str, Array]] = field(default_factory=dict)

    @property
    def parameters(self) -> Sequence[ir.Tensor]:
        return self.call.program.tensors[: len(self.call.operands)]

    def buffers(self, poison: int = POISONS[0]) -> list[Buffer]:
        buffers = []
        for number, (tensor, operand) in enumerate(zip(self.parameters, self.call.operands, strict=True)):
            buffer = lay_out(operand.shape, tensor.dtype, _layout(tensor, number, self.trial.layout), poison)
            if tensor.role != "output":
                buffer.view()[...] = self.arguments[tensor.name]
            buffers.append(buffer)
        return buffers

    @functools.cached_property
    def geometries(self) -> list[Geometry]:
        return [buffer.geometry for buffer in self.buffers()]

    def expected(self, reading: Reading) -> dict[str, Expected] | Undecidable:
        if reading not in self._expected:
            try:
                self._expected[reading] = expect(self.recipe.flow, self.arguments, self.call.values, reading)
            except Undecidable as reason:
                self._expected[reading] = reason.with_traceback(None)
        return self._expected[reading]

    def interpreted(self, grid_tile: int | None, loop_tile: int | None) -> dict[str, Array]:
        """What the interpreter leaves in each tensor with these tiles, or with its own for None."""
        key = grid_tile, loop_tile
        if key not in self._interpreted:
            program, views = self.call.program, [buffer.view() for buffer in self.buffers()]
            of_grids = [index for grid in program.grids for index in grid.indices]
            tiles = {axis.name: tile for axis in loop_axes(program) if (tile := key[axis not in of_grids])}
            interpreter.run(program, views, self.call.values, tile=tiles)
            self._interpreted[key] = {t.name: point(view).low for t, view in zip(self.parameters, views, strict=True)}
        return self._interpreted[key]


def make_sample(spec: Spec, recipe: Recipe, trial: Trial) -> Sample | None:
    try:
        with np.errstate(all="ignore"):
            arguments = recipe.arguments(trial)
        call = bind(spec, (), arguments)
    except PortkitError:
        return None
    program = recipe.flow.program
    if (call.program.tensors, call.program.constants) != (program.tensors, program.constants):
        return None
    for number, tensor in enumerate(program.tensors):
        if _layout(tensor, number, trial.layout) == "broadcast":
            arguments[tensor.name] = np.broadcast_to(arguments[tensor.name][:1], arguments[tensor.name].shape)
    return Sample(trial, recipe, arguments, call)


def _layout(tensor: ir.Tensor, number: int, layout: str) -> str:
    if layout == "broadcast" and not (tensor.role == "input" and tensor.dtype.is_float and len(tensor.shape) > 1):
        return "padded"
    # As in `a @ b.T`: the first operand and the result stay as they are.
    return "dense" if layout == "swapped" and (number == 0 or tensor.role != "input") else layout


def covering_variant(samples: Sequence[Sample], also: Variant | None) -> Variant:
    """The variant with the most facts that hold for every sample, and for whatever `also` fits."""
    program = samples[0].call.program
    variants = [classify(program, sample.geometries, sample.call.values) for sample in samples]
    variants += [also] if also else []
    integers = []
    for name, _ in variants[0].integers:
        ranges = [variant.integer(name) for variant in variants]
        divisors = (one.divisor for one in ranges if (one.low, one.high) != (0, 0))
        low, high = min(one.low for one in ranges), max(one.high for one in ranges)
        integers.append((name, Range(low, high, math.gcd(*divisors) or 1)))
    tensors = []
    for number, tensor in enumerate(samples[0].parameters):
        facts = [variant.tensor(tensor) for variant in variants]
        # An axis of length 1 or 0 makes two strides 1, and either axis may be called the contiguous one.
        axis = facts[-1 if also else 0].contiguous
        if axis is not None and any(sample.geometries[number].strides[axis] != 1 for sample in samples):
            axis = None
        aligned = all(one.aligned and one.contiguous == axis for one in facts)
        small, forward = all(one.small for one in facts), all(one.forward for one in facts)
        tensors.append((tensor.name, TensorFacts(axis, aligned, small, forward, all(one.dense for one in facts))))
    return Variant(tuple(integers), tuple(tensors), variants[-1].hints)
