"""Shows that a few runs stand for all sizes and all blocks, and says which.

Addresses are polynomials, which cannot agree at many points and differ elsewhere. So what is left is each comparison
and each division of what can grow. Those must be linear, and a comparison must turn near the start or the end of the
depth, or near an edge of the result. A division must repeat within a few tiles.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from portkit.ir.dtypes import boolean
from portkit.ir.operations import Array
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Store
from portkit.translators.lift.algebra.logic import at_least_zero
from portkit.translators.lift.algebra.terms import INDEX, Term, const, in_order, subterms
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.matmuls.block import Block
from portkit.translators.lift.matmuls.claims import NoMatmul
from portkit.translators.lift.matmuls.steps import Aligned, Repeat, SharedAccess, Step, flattened, terms_in
from portkit.translators.lift.refusal import Refusal

# In tiles of the depth: how far from its ends a test may turn, and after how many the loop must repeat itself.
FARTHEST, LONGEST_PERIOD = 8, 8
_DIVISIONS = ("floordiv", "tdiv", "steps", "mod", "tmod")
_CHOICES = ("min", "max", "where")
_MOST_BRANCHES = 64
# A parameter that is not the depth may be compared with numbers this near to zero.
NEAR_ZERO = 2
# How much a term grows, in the long run, with each symbol.
_Slopes = dict[Term, Fraction]


@dataclass
class Edge:
    """The kernel tests positions that move by `tile` from block to block against `size`."""

    size: Term
    tile: int
    # How far before the edge a block may start and still see it.
    reach: int


@dataclass
class Sizes:
    # The parameters that bear on positions. The others are data.
    symbols: list[Term]
    # The one that the loops run over, and how much of it an iteration takes.
    depth: Term | None = None
    tile: int = 1
    # After how many such tiles the loops repeat themselves.
    period: int = 1
    # In elements: how far from the start and the end of the depth tests turn, and how far those of the depth alone.
    head: int = 0
    tail: int = 0
    short: int = 0
    # After how much of each size its divisions repeat.
    moduli: dict[Term, int] = field(default_factory=dict)
    # The comparisons of sizes and blocks that no guard of an edge stands for.
    tests: list[Term] = field(default_factory=list)
    edges: dict[Term, Edge] = field(default_factory=dict)
    # Where tests against constants turn, in blocks.
    fixed_edges: dict[Term, list[Fraction]] = field(default_factory=dict)

    @property
    def reach(self) -> int:
        """Beyond this depth, a longer one only has more periods."""
        return max(self.short, self.head + self.tail)


class SizeAnalysis:
    def __init__(self, geometry: Geometry, steps: Sequence[Step], block: Block) -> None:
        self._geometry, self._block = geometry, block
        self._terms = list(subterms(terms_in(steps)))
        flat = list(flattened(steps))
        self._loops = [each for each in flat if isinstance(each, Repeat)]
        self._data = {each.value for each in flat if isinstance(each, SharedAccess) and not each.is_write}
        carries = [each for loop in self._loops for each in loop.carries]
        while fresh := [
            each.variable
            for each in carries
            if each.variable not in self._data and (self._is_data(each.initial) or self._is_data(each.updated))
        ]:
            self._data.update(fresh)
        self._forms: dict[Term, Term] = {}
        # The variables that have no formula.
        self._others: list[Term] = []
        self._counters = {loop: self._count(loop) for loop in self._loops}
        self._closed = operations.replacing(self._forms)
        positions = [each.offset for each in flat if isinstance(each, SharedAccess | Aligned)]
        positions += [each.indices[0] for each in flat if isinstance(each, Store)]
        positions += [each.args[0] for each in self._terms if each.op == "load"]
        positions += [each for each in self._terms if each.dtype == boolean and "var" in each.ops and each.op == "ge0"]
        positions += [each for one in carries for each in (one.initial, one.updated) if each.dtype == INDEX]
        positions += [loop.goes_on for loop in self._loops]
        found = {part for each in positions if not self._is_data(each) for part in each.free if part.op == "param"}
        self.sizes = Sizes(in_order(found))
        for each in (each for each in self.sizes.symbols if each.dtype != INDEX):
            raise NoMatmul(f"`{each.name}` chooses between addresses at run time")
        self._data |= {each for each in self._terms if each.op == "param"} - found
        self._cyclic: set[Term] = set()
        self._periods: list[_Slopes] = []
        # For the counter of a loop over the depth: how much of that an iteration takes.
        self._strides: dict[Term, set[Fraction]] = {}
        self._moving = {*found, *geometry.blocks, *self._counters.values(), *self._others}
        self._find_depth()

    @property
    def has_irregular_variables(self) -> bool:
        return bool(self._others)

    def _is_data(self, term: Term) -> bool:
        return term.dtype.is_float or "load" in term.ops or not self._data.isdisjoint(term.free)

    def _count(self, loop: Repeat) -> Term:
        """A new counter of its iterations, in which the variables that move by a fixed step get a formula."""
        counter, closed = indices.counter(), operations.replacing(dict(self._forms))
        own = {each.variable for inner in flattened([loop]) if isinstance(inner, Repeat) for each in inner.carries}
        for each in (each for each in loop.carries if each.variable not in self._data):
            is_number = each.variable.dtype == INDEX
            step = indices.sub(_bare(each.updated), each.variable) if is_number else each.updated
            if each.updated is each.variable:
                self._forms[each.variable] = closed(each.initial)
            elif is_number and own.isdisjoint(step.free):
                self._forms[each.variable] = closed(indices.add(each.initial, indices.mul(counter, step)))
            else:
                self._others.append(each.variable)
        return counter

    def _find_depth(self) -> None:
        tiles: dict[Term, list[Fraction]] = {}
        for loop, counter in self._counters.items():
            tests = (each for each in subterms([loop.goes_on]) if each.op in ("ge0", "eq0") and not self._is_data(each))
            slopes = [self._slopes(each) or {} for test in tests for each in self._branches(test.args[0])]
            ends = [(size, each) for each in slopes if counter in each for size in each if size.op == "param"]
            for size, each in ends:
                tiles.setdefault(size, []).append(abs(each[counter] / each[size]))
                self._strides.setdefault(counter, set()).add(-each[counter] / each[size])
            if not ends and any(counter in each for each in slopes):
                self._moving.remove(counter)  # Each run goes through all its values.
        if len(tiles) > 1:
            raise NoMatmul("its loops run over more than one size")
        for depth, found in tiles.items():
            self.sizes.depth, self.sizes.tile = depth, math.lcm(*(each.numerator for each in found))

    def finish(self, histories: Mapping[Term, Sequence[Array]]) -> Sizes:
        """`histories` has the values of the loops' variables in a long run."""
        sizes, self._periods = self.sizes, []
        tests = [self._closed(each) for each in self._terms if each.op in ("ge0", "eq0") and not self._is_data(each)]
        for variable in self._others if sizes.depth else ():
            self._follow(variable, histories.get(variable, ()))
        self._moving -= self._cyclic if sizes.depth else set(self._others)
        for term in (each for each in self._terms if each.args and not self._is_data(each)):
            is_plain = term.op in ("poly", "all", "any", "not", "where", "at")
            if is_plain or not self._is_moving(self._closed(term)):
                continue
            if term.op in ("wrap", "cast") and _is_narrow(term):
                branches = self._branches(term.args[0])
                if any(self._slopes(each) != {} for each in branches):
                    raise _irregular(term)
            elif term.op == "cast":
                continue
            elif term.op in ("ge0", "eq0", "wrap", "min", "max") and term.args[0].dtype == INDEX:
                margin = indices.sub(*term.args) if len(term.args) > 1 else term.args[0]
                for each in self._branches(margin):
                    if term.op == "wrap" and term.data.bytes >= 4 and min(_counts(each)) >= 0:
                        continue
                    # An equality turns twice.
                    if not all(map(self._turns_nearby, [each, indices.mul(each, -1)] if term.op == "eq0" else [each])):
                        raise _irregular(each)
                    tests += [at_least_zero(each)] if term.op in ("wrap", "min", "max") else []
            elif any(self._slopes(each) is None for each in self._branches(term)):
                raise _irregular(self._closed(term))
        for part, slope in (each for slopes in self._periods for each in slopes.items()):
            if part.op == "param":
                sizes.moduli[part] = math.lcm(sizes.moduli.get(part, 1), slope.denominator)
            if part is sizes.depth or part in self._counters.values():
                sizes.period = math.lcm(sizes.period, (slope * (sizes.tile if part is sizes.depth else 1)).denominator)
            elif part.op != "param" and slope.denominator > 1:
                raise _irregular(part)
        if sizes.period > LONGEST_PERIOD or max(sizes.head, sizes.tail, sizes.short) > FARTHEST * sizes.tile:
            raise _irregular(sizes.depth or const(0))
        shared = {*sizes.symbols, *self._geometry.blocks}
        allowed = {"ge0": shared, "eq0": shared | self._geometry.thread_symbols}
        kept = (each for each in dict.fromkeys(tests) if each.free & shared)
        sizes.tests = [each for each in kept if each.free <= allowed.get(each.op, shared)]
        return sizes

    def _follow(self, variable: Term, history: Sequence[Array]) -> None:
        """Its steps must repeat, as those of a buffer's number do. If they add up to nothing, it stays bounded."""
        values = np.array(history[2 : 3 + 2 * LONGEST_PERIOD])
        steps = np.diff(values, axis=0) if len(values) > 2 * LONGEST_PERIOD else None
        for period in range(1, LONGEST_PERIOD + 1) if steps is not None else ():
            if steps is not None and (steps[period:] == steps[:-period]).all():
                self.sizes.period = math.lcm(self.sizes.period, period)
                self._cyclic |= set() if steps[:period].sum(0).any() else {variable}
                return
        raise _irregular(variable)

    def _is_moving(self, term: Term) -> bool:
        return not self._moving.isdisjoint(term.free)

    def _branches(self, term: Term) -> Iterator[Term]:
        """What it may be, with no choice left in it. The conditions are looked at by themselves."""
        pending = [_bare(self._closed(term))]
        for count, each in enumerate(pending):
            choices = (part for part in subterms([each]) if part.op in _CHOICES and part.dtype == INDEX)
            if (choice := next(filter(self._is_moving, choices), None)) is None:
                yield each
            elif count > _MOST_BRANCHES:
                raise _irregular(each)
            else:
                pending += [operations.substitute_within(each, choice, branch) for branch in choice.args[-2:]]

    def _slopes(self, term: Term) -> _Slopes | None:
        """None if it is not a linear function plus one that repeats."""
        if not self._is_moving(term) or term.dtype == boolean:
            return {}
        if not term.args:
            return None if term in self._others else {term: Fraction(1)}
        parts = [self._slopes(each) for each in term.args]
        if not any(each != {} for each in parts):
            return {}
        first, last = parts[0], term.args[-1]
        if term.op in ("cast", "at") and term.args[0].dtype.bytes >= 4:
            return first
        if None in parts or term.dtype != INDEX:
            return None
        if term.op == "poly":
            total: _Slopes = {}
            for atoms, count in term.data:
                for slopes in filter(None, (parts[term.args.index(atom)] for atom in atoms)):
                    if len(atoms) > 1:
                        return None
                    total |= {part: total.get(part, 0) + count * slope for part, slope in slopes.items()}
            return {part: slope for part, slope in total.items() if slope}
        low, high = indices.span(last)
        if first is None or parts[-1] or low < 0 or high == math.inf:
            return None
        if term.op in ("and", "or", "xor") or (term.op in _DIVISIONS and low == high > 0):
            divisor = int(high) if term.op in _DIVISIONS else 1 << int(high).bit_length()
            self._periods.append(divided := {part: slope / divisor for part, slope in first.items()})
            return {} if term.op in ("mod", "tmod", "and") else divided if term.op in _DIVISIONS else first
        return None

    def _turns_nearby(self, margin: Term) -> bool:
        """Notes where its sign changes, if that is somewhere that the runs go."""
        slopes, sizes = self._slopes(margin), self.sizes
        if not slopes:
            return slopes is not None
        if not margin.free <= {*self._moving, *self._geometry.thread_symbols, *self._counters.values()}:
            return False
        start = self._block.values(dict.fromkeys(margin.free - self._geometry.thread_symbols, 0))(margin)
        farthest = int(np.abs(start).max()) + 1
        blocks = [each for each in slopes if each in self._geometry.blocks]
        if not blocks and all(each is sizes.depth or each.op != "param" for each in slopes):
            return self._turns_along_depth(slopes, farthest - 1)
        others = [each for each in slopes if each not in blocks]
        size, more = next(iter(others), None), others[1:]
        if len(blocks) != 1 or more or (size and size.op != "param"):
            return not blocks and not more and all(farthest <= NEAR_ZERO * abs(each) for each in slopes.values())
        if size is None:
            slope = slopes[blocks[0]]
            ends = start + 1 if slope < 0 else -start
            sizes.fixed_edges.setdefault(blocks[0], []).extend(
                int(each) / abs(slope) for each in (ends.min(), ends.max())
            )
            return True
        tile = -slopes[blocks[0]] / slopes[size]
        edge = sizes.edges.setdefault(blocks[0], Edge(size, int(tile), 0))
        edge.reach = max(edge.reach, math.ceil(farthest / abs(slopes[size])))
        return edge.size is size and edge.tile == tile and edge.reach <= 2 * tile + 1

    def _turns_along_depth(self, slopes: _Slopes, distance: int) -> bool:
        """A test that turns in the middle, or moves at another pace than its loop, is different at every depth."""
        sizes = self.sizes
        counters = {each: slope for each, slope in slopes.items() if each is not sizes.depth}
        if not counters.keys() <= self._strides.keys():
            return False
        if sizes.depth is None or sizes.depth not in slopes:
            speed = min(abs(slope / stride) for each, slope in counters.items() for stride in self._strides[each])
            sizes.head = max(sizes.head, math.ceil(distance / speed))
            return len({slope > 0 for slope in counters.values()}) == 1
        elements = math.ceil(distance / abs(slopes[sizes.depth]))
        if counters:
            sizes.tail = max(sizes.tail, elements)
        else:
            sizes.short = max(sizes.short, elements)
        return all(-slope / slopes[sizes.depth] in self._strides[each] for each, slope in counters.items())


def _bare(term: Term) -> Term:
    def rule(part: Term) -> Term:
        return part.args[0] if part.op == "wrap" and part.data.bytes >= 4 else part

    return operations.rewrite(rule, lambda part: "wrap" not in part.ops)(term)


def _is_narrow(conversion: Term) -> bool:
    """Whether it wraps round at sizes that matrices have."""
    dtype = conversion.data if conversion.op == "wrap" else conversion.dtype
    return bool(dtype.is_integer and dtype.bytes < 4)


def _counts(term: Term) -> list[int]:
    return [*indices.expand(term).values(), 0]


def _irregular(term: Term) -> Refusal:
    names = ", ".join(f"`{each.name}`" for each in in_order(term.free) if each.name and each.op == "param")
    what = names or "the block or the iteration"
    message = f"it depends on {what} in another way than through the edges of its tiles, so no few sizes stand for all"
    return Refusal("matmul", message)
