"""Finds arguments and a launch that meet all that a lifted spec assumes, by trying values and mending what fails."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from portkit.ir.dtypes import boolean, u8
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Nest, terms_of
from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.terms import INDEX, ONE, Buffer, Term, const, in_order, subterms
from portkit.translators.lift.analysis.accesses import accesses
from portkit.translators.lift.analysis.nests import all_ranges
from portkit.translators.lift.analysis.shapes import picked_by
from portkit.translators.lift.checking.collisions import collide
from portkit.translators.lift.checking.trials import (
    LARGEST_INDEX,
    Filling,
    Operand,
    Trial,
    dynamic_shared_bytes,
    packed,
)
from portkit.translators.lift.lifting import Attempt

_TRIES = 400
_STEPS = ("lt", "le", "eq", "ne", "floor", "ceil", "trunc", "round", "rint", "fmod")
# What a pointer gets that the spec does not use.
SPARE = Operand("", (1 << 12,), u8, True)


@dataclass(frozen=True)
class Scale:
    """How many steps a trial takes, counting each iteration of each loop."""

    least: int
    most: int
    largest_tensor: int = 1 << 21
    is_long_run: bool = False


SCALES = (Scale(24, 3000), Scale(2000, 100_000, is_long_run=True), Scale(600, 100_000))
# A kernel with large tiles has no small launch.
_ALLOWANCES = (1, 40, 100)


class Planner:
    def __init__(self, attempt: Attempt, seed: int, scale: Scale, fixed: Mapping[str, float] | None = None) -> None:
        """`fixed` has values by their names in the kernel, or as grid_x, block_x and so on."""
        lift = attempt.lift
        assert lift
        self._shared_bytes = lift.plan.dynamic_shared_bytes or dynamic_shared_bytes(attempt.cuda)
        self._lift, self._plan, self._seed, self._scale = lift, lift.plan, seed, scale
        self._random = random.Random(seed)
        plan, geometry = lift.plan, lift.plan.trace.geometry
        self._accesses = list(accesses(plan.nest, Facts()))
        self._loops = all_ranges(plan.nest) + [
            each for term in subterms(terms_of([plan.nest])) for each in _loops(term)
        ]
        self._open = {each.shape[0]: each for each in plan.tensors if each.is_open}
        own = [part for parameter in plan.trace.parameters for _, part in parameter.parts if isinstance(part, Term)]
        self._blocks = [size for size in geometry.block_sizes if not size.is_const]
        named = [each for each in lift.text.names if isinstance(each, Term) and each not in self._open]
        self._symbols = list(dict.fromkeys([*own, *named, *geometry.grid_sizes, *self._blocks]))
        labels = {
            size: f"{kind}_{axis}"
            for kind, sizes in (("grid", geometry.grid_sizes), ("block", geometry.block_sizes))
            for size, axis in zip(sizes, "xyz", strict=True)
        }
        labels |= {each: each.name for each in own}
        self._fixed = {each: fixed[name] for each, name in labels.items() if fixed and name in fixed}
        self._fixed |= {need.extent: 1 for need in plan.needs if need.size is ONE and need.is_exact}
        self._values: dict[Term, float] = {each: self._draw(each) for each in self._symbols}
        self._values |= dict.fromkeys(geometry.grid_sizes if fixed else (), 1) | self._usual_block() | self._fixed

    def trial(self) -> Trial | None:
        for _ in range(_TRIES):
            culprits = next(self._faults(), None)
            if culprits is None:
                return self._assembled()
            if free := in_order(each for each in culprits if each in self._values and each not in self._fixed):
                chosen = self._random.choice(free)
                self._values[chosen] = self._draw(chosen)
        return None

    def _draw(self, part: Term) -> float:
        pick = self._random
        if part.dtype.is_float or part.dtype == boolean:
            sign = pick.choice((1, 1, -1)) if self._seed % 2 else 1
            return self._seed % 2 if part.dtype == boolean else sign * pick.randrange(10, 64) / 32
        if part in self._blocks or part in self._plan.trace.geometry.grid_sizes:
            return pick.choice((1, 2, 4, 8, 32) if part in self._blocks else (1, 2, 3, 5, 12))
        if part.data and part not in self._plan.sizes and pick.random() < 0.9:
            return pick.randrange(-3 if self._seed % 2 and part.data.kind == "int" else 0, 6)
        size = pick.randrange(1, pick.choice((4, 8, 40, 300, 1500)))
        size = size if pick.random() < 0.6 else pick.randrange(1, 6) * pick.choice((4, 16, 32, 64, 256, 1024))
        return min(size, indices.span(part)[1])

    def _usual_block(self) -> dict[Term, float]:
        sizes = self._plan.trace.geometry.block_sizes
        used = [
            size
            for size in self._blocks
            if any(size in need.extent.free and need.size is not ONE for need in self._plan.needs)
        ]
        usual = dict.fromkeys(self._blocks, 1) | dict.fromkeys(used or self._blocks[:1], (256, 256, 16, 8)[len(used)])
        shape = next((site.shape for site in self._lift.sites if None not in site.shape), None)
        return {
            size: given for size, given in zip(sizes, shape or (), strict=False) if given and not size.is_const
        } or dict(usual)

    def _number(self, term: Term) -> float:
        return self._highest(term, {})

    def _highest(self, term: Term, counters: Mapping[Term, Term]) -> float:
        return indices.span(self._concrete(term, counters))[1]

    def _concrete(self, term: Term, counters: Mapping[Term, Term]) -> Term:
        """With the parameters' values, and with bounded symbols for counters and for what is loaded."""

        def rule(part: Term) -> Term:
            if (
                part.op == "cast"
                and part.dtype == INDEX
                and part.args[0].dtype.bytes > 1
                and part.args[0].dtype != boolean
            ):
                return indices.counter(const(LARGEST_INDEX if "load" in part.ops else 64))
            return part

        given = {each: const(self._values[each], each.dtype) for each in term.free if each in self._values}
        return operations.rewrite(rule, lambda part: "cast" not in part.ops)(
            operations.substitute(term, given | dict(counters))
        )

    def _faults(self) -> Iterator[frozenset[Term]]:
        """For each assumption that the values break, the symbols that bear on it."""
        plan, geometry = self._plan, self._plan.trace.geometry
        for requirement in plan.requirements + plan.long_run * self._scale.is_long_run:
            for size in requirement.free - self._fixed.keys() if requirement.op == "eq0" else ():
                if (value := indices.sub(size, requirement.args[0])).is_const:
                    self._values[size] = value.data
            size, tile = requirement.args[0].args if requirement.args[0].op == "mod" else (ONE, ONE)
            if size in self._values and size not in self._fixed and tile.is_const:
                self._values[size] += -self._values[size] % tile.data
            if not self._number(requirement):
                yield requirement.free
        for need in plan.needs:
            wanted, options = self._number(need.size), in_order(need.extent.free - self._fixed.keys())
            chosen = next((each for each in options if each in geometry.grid_sizes), next(iter(options), None))
            if chosen and math.isfinite(wanted):
                self._values[chosen] = 1
                self._values[chosen] = max(1, -(-int(wanted) // int(max(self._number(need.extent), 1))))
            if need.is_exact and need.size.op == "param" and need.size not in self._fixed:
                self._values[need.size] = self._number(need.extent)
        for need in plan.needs:
            reach, wanted = self._number(need.extent), self._number(need.size)
            if reach < wanted or (need.is_exact and reach > wanted):
                yield need.size.free
        launch = frozenset[Term]().union(self._blocks, *(need.size.free for need in plan.needs))
        if math.prod(map(self._number, geometry.block_sizes)) > 1024 or self._number(geometry.block_sizes[2]) > 64:
            yield launch
        if max(map(self._number, geometry.grid_sizes[1:])) > 65535:
            yield launch
        for term in subterms(terms_of([plan.nest])):
            is_division = term.op in ("floordiv", "mod", "tdiv", "tmod", "steps") and term.dtype == INDEX
            if is_division and term.args[1].is_uniform and self._number(term.args[1]) == 0:
                yield term.args[1].free
        extents = [extent for _, extent in all_ranges(plan.nest)]
        yield from (each.free for each in extents if each.is_uniform and self._number(each) < 1)
        free = (
            frozenset[Term]()
            .union(*(extent.free for _, extent in self._loops))
            .intersection(self._values)
            .difference(self._fixed)
        )
        work = self._work(plan.nest)
        if free and (work > self._scale.most or (work < self._scale.least and self._random.random() < 0.97)):
            yield free
        for tensor in plan.tensors:
            shape = self._shape(tensor.buffer)
            if min(shape) < 1 or math.prod(shape) > self._scale.largest_tensor:
                uses = (index.free for each in self._accesses if each.buffer is tensor.buffer for index in each.indices)
                yield free.union(*uses, *(size.free for size in tensor.shape))
        for tensor in plan.tensors if self._scale.most < 1 << 20 else ():
            own = [each for each in self._accesses if each.buffer is tensor.buffer]
            if collide(own, self._values, plan.ordered):
                yield free.union(*(index.free for each in own if each.store for index in each.indices))

    def _iterations(self, extent: Term) -> float:
        count = self._highest(extent, {})
        return max(count, 1) if extent.is_uniform else 8

    def _work(self, nest: Nest) -> float:
        def cost(term: Term) -> float:
            return max(math.prod(self._iterations(extent) for _, extent in _loops(each)) for each in subterms([term]))

        inner = (self._work(each) if isinstance(each, Nest) else cost(each.value) for each in nest.body)
        return math.prod(self._iterations(extent) for _, extent in nest.ranges) * max(inner)

    def _shape(self, buffer: Buffer) -> list[float]:
        tensor = next(each for each in self._plan.tensors if each.buffer is buffer)
        if not tensor.is_open:
            return [*map(self._number, tensor.shape)]
        bounded: dict[Term, Term] = {}
        for variable, extent in self._loops:
            bounded[variable] = indices.counter(
                const(min(self._highest(extent, bounded), LARGEST_INDEX if not extent.is_uniform else 1 << 40))
            )
        reach = max(self._highest(each.indices[0], bounded) for each in self._accesses if each.buffer is buffer)
        rest = [*map(self._number, tensor.shape[1:])]
        return [
            reach + 1 if math.isfinite(reach) else (self._scale.largest_tensor >> 2) // max(math.prod(rest), 1),
            *rest,
        ]

    def _filling(self, buffer: Buffer) -> Filling:
        def feeds(terms: list[Term]) -> bool:
            return any(load.data.buffer is buffer for load in subterms(terms, "load"))

        if feeds([extent for _, extent in self._loops]):
            return "rising"
        if feeds(
            [index for each in self._accesses if each.store and not each.store.is_atomic for index in each.indices]
        ):
            return "distinct"
        return "indices" if feeds([index for each in self._accesses for index in each.indices]) else "values"

    def _index_count(self, buffer: Buffer) -> int:
        """What it picks from an axis after the first must be on that axis."""
        shapes = {each.buffer: each.shape for each in self._plan.tensors}
        axes = (pair for each in self._accesses for pair in zip(each.indices[1:], shapes[each.buffer][1:], strict=True))
        picked = (size for index, size in axes if picked_by(index) is buffer)
        return int(min([64, *map(self._number, picked)]))

    def _assembled(self) -> Trial:
        plan, names, geometry = self._plan, self._lift.text.names, self._plan.trace.geometry
        operands = {
            each.buffer: Operand(
                names[each.buffer],
                tuple(map(int, self._shape(each.buffer))),
                each.buffer.dtype or u8,
                each.role != "input",
                self._filling(each.buffer),
                each.is_open,
                each.buffer.name if each.buffer.symbol_bytes else "",
                self._index_count(each.buffer),
            )
            for each in plan.tensors
        }
        pointers = (part for each in plan.trace.parameters for _, part in each.parts if isinstance(part, Buffer))
        operands |= {each: SPARE for each in pointers if each not in operands}
        return Trial(
            self._seed,
            tuple(int(self._number(size)) for size in geometry.grid_sizes),
            tuple(int(self._number(size)) for size in geometry.block_sizes),
            packed(plan.trace.parameters, self._values, list(operands)),
            tuple(operands.values()),
            {
                names[each]: bool(value) if each.dtype == boolean else value
                for each, value in self._values.items()
                if each in names
            },
            self._shared_bytes,
            any(map(_is_threshold, subterms(terms_of([plan.nest])))),
        )


def _is_threshold(term: Term) -> bool:
    is_conversion = term.op in ("cast", "nearest") and not term.dtype.is_float
    if not (is_conversion or term.op in _STEPS) or not term.args[0].dtype.is_float:
        return False
    floats = [each for each in subterms(term.args) if each.dtype.is_float]
    is_rounded = any(each.op in ("mul", "div", "var") for each in floats)
    return is_rounded and not any(each.op == "load" and each.dtype.bytes >= 4 for each in floats)


def _loops(term: Term) -> list[tuple[Term, Term]]:
    if term.op == "fold":
        return [(term.data.symbols[0], term.args[0])]
    return operations.ranges_of(term) if term.op == "reduce" else []


def trials_for(attempt: Attempt) -> list[Trial]:
    def trial(seed: int, scale: Scale) -> Trial | None:
        planners = (Planner(attempt, seed, replace(scale, most=scale.most * each)) for each in _ALLOWANCES)
        return next(filter(None, map(Planner.trial, planners)), None)

    return [*filter(None, (trial(*each) for each in enumerate(SCALES)))]
