"""Unrolls a short loop whose counter decides which elements of a tile trade places, as a butterfly's stride does.

Each step's pattern is then known, and most of them stay in registers or shuffles.
"""

import contextlib
from dataclasses import replace

import numpy as np

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import boolean, i64
from portkit.ir.formulas import evaluate, names_in
from portkit.ir.operations import OPERATIONS
from portkit.ir.ranges import formula_range

_MOST_STEPS = 16


class _Unknown(Exception):
    """How often a loop turns depends on the call, or it turns too often."""


def unroll_takes(program: ir.Program, options: Options) -> ir.Program:
    exact = {name: known.low for name, known in options.variant.integers if known.low == known.high}

    def unrolled(grid: ir.Grid) -> ir.Grid:
        def_use = DefUse(grid)
        if not (loops := {index for index, loop in def_use.loops.items() if _steers_a_take(def_use, loop, options)}):
            return grid
        return replace(grid, body=without_dead_values(_Unroller(loops, exact).body(grid.body)))

    return replace(program, grids=tuple(map(unrolled, program.grids)))


def _steers_a_take(def_use: DefUse, loop: ir.Loop, options: Options) -> bool:
    """One that picks from a tile on chip, and gives as many elements. A loop within a loop is left as it is."""
    inner, hold = list(ir.walk(loop.body)), options.schedule.hold or options.profile.defaults.hold
    if not isinstance(loop.index, ir.Value) or any(isinstance(one, ir.Loop) for one in inner):
        return False
    counters = {loop.index, *(carry.inside for carry in loop.carries if not carry.inside.axes)}
    return any(
        take.source.axes == let.result.axes
        and all(
            isinstance(axis, ir.WholeAxis) and formula_range(axis.size, options.variant).high <= hold
            for axis in ir.crossed_axes(take)
        )
        and not counters.isdisjoint(sources := def_use.sources(*take.indices))
        and not any(isinstance(def_use.definitions.get(source), ir.Load) for source in sources)
        for let in inner
        if isinstance(let, ir.Let) and isinstance(take := let.expression, ir.Take)
    )


class _Unroller(Copier):
    def __init__(self, loops: set[ir.LoopAxis | ir.Value], exact: dict[str, int]) -> None:
        super().__init__()
        self.loops, self.exact = loops, exact
        # The copies of the integers and bools that are the same in every call.
        self.numbers: dict[ir.Value, int] = {}

    def number(self, value: ir.Value) -> int:
        if self(value) not in self.numbers:
            raise _Unknown
        return self.numbers[self(value)]

    def define(self, value: ir.Value, number: int) -> None:
        self.values[value] = self.writer.host(number, value.dtype)
        self.numbers[self(value)] = number

    def let(self, let: ir.Let) -> None:
        value, number = let.result, None
        match let.expression if not value.axes and value.dtype in (i64, boolean) else None:
            case ir.Host(formula) if self.exact.keys() >= set(names_in(formula)):
                number = evaluate(formula, self.exact)
            case ir.Elementwise(operation, operands) if all(self(one) in self.numbers for one in operands):
                with np.errstate(all="ignore"):
                    arrays = (np.array(self.number(one), one.dtype.array_name) for one in operands)
                    number = np.asarray(OPERATIONS[operation].meaning(*arrays)).item()
        if isinstance(number, int) and i64.limits[0] <= number <= i64.limits[1]:
            self.define(value, bool(number) if value.dtype == boolean else int(number))
        else:
            super().let(let)

    def branch(self, branch: ir.Branch) -> None:
        if self(branch.condition) not in self.numbers:
            super().branch(branch)
            return
        is_taken = self.number(branch.condition)
        self.write(branch.if_true if is_taken else branch.if_false)
        self.values |= {one.result: self(one.if_true if is_taken else one.if_false) for one in branch.merges}

    def loop(self, loop: ir.Loop) -> None:
        with contextlib.suppress(_Unknown):
            if loop.index in self.loops:
                steps = self.steps(loop)
                self.writer.statements += steps
                return
        super().loop(loop)

    def steps(self, loop: ir.Loop) -> list[ir.Statement]:
        assert isinstance(loop.index, ir.Value)
        outer, self.writer.statements = self.writer.statements, []
        try:
            self.values |= {carry.inside: self(carry.initial) for carry in loop.carries}
            for count, position in enumerate(range(self.number(loop.start), self.number(loop.stop), loop.step)):
                if loop.condition and not self.number(loop.condition):
                    break
                if count == _MOST_STEPS:
                    raise _Unknown
                self.define(loop.index, position)
                self.write(loop.body)
                self.values |= {carry.inside: self(carry.updated) for carry in loop.carries}
            self.values |= {carry.result: self(carry.inside) for carry in loop.carries}
            return self.writer.statements
        except _Unknown:
            self.values.pop(loop.index, None)
            raise
        finally:
            self.writer.statements = outer
