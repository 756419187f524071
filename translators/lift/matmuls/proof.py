"""Holds the guessed formula against runs of a block, and finds the sizes for which the two are the same."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from portkit.ir.dtypes import f32
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Nest, Store
from portkit.translators.lift.algebra.logic import all_of, is_zero
from portkit.translators.lift.algebra.operations import apply, cast, compare
from portkit.translators.lift.algebra.terms import ZERO, Term, const, subterms
from portkit.translators.lift.analysis.counters import Role, Roles
from portkit.translators.lift.analysis.pipeline import Plan, arranged
from portkit.translators.lift.execution.kernel import Instance
from portkit.translators.lift.execution.threads import Geometry, Shape
from portkit.translators.lift.matmuls.block import Block
from portkit.translators.lift.matmuls.claims import Claim, NoMatmul, guess
from portkit.translators.lift.matmuls.fingerprints import hashed
from portkit.translators.lift.matmuls.recording import record
from portkit.translators.lift.matmuls.sizes import LONGEST_PERIOD, NEAR_ZERO, Edge, SizeAnalysis, Sizes
from portkit.translators.lift.matmuls.steps import Step, flattened, terms_in
from portkit.translators.lift.refusal import Refusal

WIDER_SUMS = "Its sums may be kept in f32, where the original rounds them to 16 bits as it goes."
# A pitch is tried with every remainder by this, and is larger than any tile.
_PITCH_MULTIPLE, _PITCH = 64, 4096
_WIDEST_TILE = 512
_MIXED_RUNS, _SAMPLES, _MOST_COMBINATIONS = 6, 1024, 64
_Case = dict[Term, int]


def lift_matmul(instance: Instance, shape: Shape) -> Plan:
    try:
        trace, steps = record(instance, shape)
    except Refusal as refusal:
        raise NoMatmul(refusal.message, refusal) from None
    if not any(each.op == "mul" and not any(arg.is_uniform for arg in each.args) for each in subterms(terms_in(steps))):
        raise NoMatmul("it multiplies no two elements")
    geometry = trace.geometry
    block = Block(geometry, steps)
    with np.errstate(all="ignore"):
        analysis = SizeAnalysis(geometry, steps, block)
        far = _far_from_edges(geometry, analysis, steps)
        try:
            work = block.run(far, keeps_origins=True)
        except Refusal as refusal:
            raise NoMatmul(refusal.message, refusal) from None
        claim = guess(block, geometry, far, analysis.sizes.depth)
        sizes = analysis.finish(block.histories)
        claim = _with_edges(claim, sizes)
        proof = _Proof(block, geometry, sizes, claim, work / far[sizes.depth] if sizes.depth else work)
        requirements = proof.requirements()
    value = _with_wide_sums(claim.store.value)
    assumptions = dict.fromkeys([*trace.assumptions, *[WIDER_SUMS] * (value is not claim.store.value)])
    roles = Roles({each: Role(each, spans_blocks=True) for each in geometry.blocks})
    roles |= {each: Role(each, spans_threads=True) for each, _ in claim.ranges}
    blocks = list(zip(geometry.blocks, geometry.grid_sizes, strict=True))[::-1]
    nest = Nest((*blocks, *claim.ranges), (replace(claim.store, value=value),))
    trace = replace(trace, requirements=(*trace.requirements, *requirements))
    plan = arranged(trace, nest, roles, assumptions, is_matmul=True)
    needs = tuple(replace(each, is_exact=True) for each in plan.needs) if proof.needs_exact_grid else plan.needs
    long_run = (compare("lt", const(max(3, sizes.period) * sizes.tile), sizes.depth),) if sizes.depth else ()
    return replace(plan, needs=needs, dynamic_shared_bytes=block.dynamic_bytes, long_run=long_run)


def _far_from_edges(geometry: Geometry, analysis: SizeAnalysis, steps: tuple[Step, ...]) -> _Case:
    sizes = analysis.sizes
    case = {each: 3 * _PITCH + 3 * _WIDEST_TILE * at for at, each in enumerate(sizes.symbols)}
    if sizes.depth:
        stores = [each for each in flattened(steps) if isinstance(each, Store)]
        is_side = any(sizes.depth in each.guard.free | each.indices[0].free for each in stores)
        tiles = 2 * LONGEST_PERIOD + 8 if analysis.has_irregular_variables else 6
        case[sizes.depth] = sizes.tile * max(tiles, -(-(_WIDEST_TILE if is_side else 32) // sizes.tile))
    return case | dict.fromkeys(geometry.blocks, 0)


def _with_edges(claim: Claim, sizes: Sizes) -> Claim:
    """An edge cuts the rows or the columns, if its blocks move along those, and else leaves out whole blocks."""
    offset, guards = claim.store.indices[0], []
    for block in {*sizes.edges, *sizes.fixed_edges}:
        within, tile = ZERO, sizes.edges[block].tile if block in sizes.edges else 1
        for counter, extent in claim.ranges:
            if indices.divide(offset, block)[0] is indices.mul(indices.divide(offset, counter)[0], extent):
                within, tile = counter, extent.data
        if turns := sizes.fixed_edges.get(block):
            if block in sizes.edges or max(turns) - min(turns) > 2:
                raise Refusal("matmul", "it treats some blocks in another way than the rest", token=claim.store.token)
            sizes.edges[block] = Edge(const(math.ceil(max(turns) * tile)), tile, 2 * tile)
        guards.append(compare("lt", indices.add(indices.mul(block, tile), within), sizes.edges[block].size))
    return replace(claim, store=replace(claim.store, guard=all_of(*sorted(guards, key=lambda each: each.serial))))


class _Proof:
    def __init__(self, block: Block, geometry: Geometry, sizes: Sizes, claim: Claim, work: float) -> None:
        """`work` is what a run has taken, for each step of the depth if that is a size."""
        self._block, self._geometry, self._sizes, self._claim, self._work = block, geometry, sizes, claim, work
        # Blocks beyond the edges of the result do harm, so the launch must have none.
        self.needs_exact_grid = False
        self._random = random.Random(0)
        # After how much of each size all repeats, and the multiple that the size must be.
        self._rounds = {each: self._round(each) for each in sizes.symbols}
        self._multiples = dict(self._rounds)
        self._least_depth = 0
        # Each depth up to this one is run.
        self._deepest = sizes.reach + sizes.period * sizes.tile

    def _round(self, size: Term) -> int:
        sizes = self._sizes
        tiles = [each.tile for each in sizes.edges.values() if each.size is size] + [sizes.tile] * (size is sizes.depth)
        modulus = 1 if size is sizes.depth else sizes.moduli.get(size, 1)
        if (found := math.lcm(modulus, *tiles or [_PITCH_MULTIPLE])) > 2 * _WIDEST_TILE:
            raise Refusal("matmul", f"what it does repeats only when `{size.name}` has grown by {found}")
        return found

    def requirements(self) -> list[Term]:
        sizes = self._sizes
        if sizes.depth:
            try:
                self._find_least_depth(sizes.depth)
            except Refusal as fault:
                if sizes.period == 1 or fault.code == "lift-size":
                    raise
                # The last tile may be taken from a fixed buffer, which is right for some numbers of tiles.
                whole = math.lcm(self._rounds[sizes.depth], sizes.period * sizes.tile)
                self._rounds[sizes.depth] = self._multiples[sizes.depth] = whole
                self._find_least_depth(sizes.depth)
        for side in (0, -1, -2):
            self._require(self._case({}, side))
        self._look_beyond_edges()
        for size in sorted(sizes.symbols, key=lambda each: each is not sizes.depth):
            self._find_multiple(size)
        for case in (*self._combined_cases(), *self._mixed_cases()):
            self._require(case)
        found = [is_zero(indices.mod(size, const(each))) for size, each in self._multiples.items() if each > 1]
        return found + (
            [compare("le", const(self._least_depth), sizes.depth)] if sizes.depth and self._least_depth else []
        )

    def _look_beyond_edges(self) -> None:
        first = self._case({}, 0)
        for block, edge in self._sizes.edges.items():
            blocks = range(_count(edge, first), _count(edge, first) + edge.reach // edge.tile + 2)
            if fault := next(filter(None, (self._fault(first | {block: each}) for each in blocks)), None):
                if block in self._sizes.fixed_edges:  # The constant is no edge of the result.
                    raise fault
                self.needs_exact_grid = True

    def _combined_cases(self) -> list[_Case]:
        """Every combination of the ways in which the tests of each size by itself come out."""
        kinds = {each: found for each in self._sizes.symbols if len(found := self._kinds_of(each)) > 1}
        if math.prod(map(len, kinds.values())) > _MOST_COMBINATIONS:
            raise Refusal("matmul", "it tests its sizes in more ways than are followed")
        combinations = itertools.product(*kinds.values()) if kinds else ()
        return [self._case(dict(zip(kinds, each, strict=True)), -1) for each in combinations]

    def _kinds_of(self, size: Term) -> list[int]:
        """The largest of each set of values that its own tests do not tell apart."""
        sizes, whole = self._sizes, self._rounds[size]
        if size is sizes.depth:
            values = np.arange(self._least_depth, self._least_depth + self._deepest + 1)
        elif any(each.size is size for each in sizes.edges.values()):
            values = np.arange(1, NEAR_ZERO + 2 * whole)
        else:
            values = np.r_[int(max(indices.span(size)[0], -NEAR_ZERO - 1)) : NEAR_ZERO + 1, _PITCH : _PITCH + whole]
        values = values[values % self._multiples[size] == 0][::-1]
        of = self._block.values({}).inner({size: values[:, None]})
        outcomes = [of(each).any(-1) for each in sizes.tests if each.free - self._geometry.thread_symbols == {size}]
        return [*map(int, values[np.unique(outcomes, axis=1, return_index=True)[1]])] if outcomes else []

    def _mixed_cases(self) -> list[_Case]:
        """Some at random, and one for each way in which the tests of sizes may come out together."""
        cases = [self._case({}, may_be_beyond=False) for _ in range(_SAMPLES if self._sizes.tests else 1)]
        columns = {each: np.array([[case[each]] for case in cases]) for each in cases[0]}
        values = self._block.values({}).inner(columns)
        outcomes = [np.zeros(len(cases), bool), *(values(each).any(-1) for each in self._sizes.tests)]
        firsts = np.unique(outcomes, axis=1, return_index=True)[1]
        return [cases[at] for at in firsts] + [self._case({}) for _ in range(_MIXED_RUNS)]

    def _find_least_depth(self, depth: Term) -> None:
        """A pipeline may need a few tiles to fill."""
        sizes, step = self._sizes, self._rounds[depth]
        longest = max(3 * step, self._deepest + 3 * sizes.tile)
        for value in range(longest - longest % step, -1, -step):
            if fault := self._fault(self._case({depth: value}, -1)):
                if value > sizes.reach + 2 * sizes.tile:
                    raise fault
                self._least_depth = value + step if value else 1
                return

    def _find_multiple(self, size: Term) -> None:
        for prime in (2, 3, 5, 7):
            while (coarse := self._multiples[size]) % prime == 0:
                fresh = (each for each in range(0, self._rounds[size], coarse // prime) if each % coarse)
                if any(self._fault(case) for remainder in fresh for case in self._cases(size, remainder)):
                    break
                self._multiples[size] //= prime

    def _cases(self, size: Term, remainder: int) -> Iterator[_Case]:
        sizes, whole = self._sizes, self._rounds[size]
        edges = [each for each in sizes.edges.values() if each.size is size]
        if size is sizes.depth:
            first = remainder + whole * -(-max(self._least_depth - remainder, 0) // whole)
            values = [*range(first, max(first, self._least_depth + self._deepest) + 1, whole)]
        else:
            values = [remainder + (whole * self._random.randrange(4) if edges else _PITCH)]
        for value in values:
            yield self._case({size: value}, -1)
            if any(each.reach > remainder % each.tile + each.tile for each in edges):
                yield self._case({size: value if size is sizes.depth else value + whole}, -2)

    def _case(self, given: Mapping[Term, int], side: int | None = None, may_be_beyond: bool = True) -> _Case:
        """The block is the first along each edge, the last (-1), the one before that, or the one beyond (1)."""
        sizes, pick, case = self._sizes, self._random, dict(given)
        for size in (each for each in sizes.symbols if each not in given):
            multiple, is_side = self._multiples[size], any(each.size is size for each in sizes.edges.values())
            least = max(self._least_depth, 1) if size is sizes.depth else 1 if is_side else _PITCH
            most = least + self._rounds[size] * (2 if size is sizes.depth else 4 if is_side else 16)
            case[size] = -(-pick.randrange(least, most) // multiple) * multiple
        for block in self._geometry.blocks:
            case[block] = pick.randrange(6)
            if edge := sizes.edges.get(block):
                count = _count(edge, case)
                sides = (0, -1, -1, -2, 1 if may_be_beyond and not self.needs_exact_grid else 0)
                chosen = pick.choice(sides) if side is None else side
                case[block] = count if chosen > 0 else max(count + chosen, 0) if chosen else 0
        return case

    def _require(self, case: _Case) -> None:
        if fault := self._fault(case):
            raise fault

    def _fault(self, case: _Case) -> Refusal | None:
        depth = self._sizes.depth
        try:
            # An unsigned `K - tile` wraps round where K is small.
            self._block.run(case, most_work=4 * self._work * (case[depth] + 8 * self._sizes.tile if depth else 1))
        except Refusal as refusal:
            if refusal.code == "lift-size":
                raise
            return refusal
        store, ((row, rows), (column, columns)) = self._claim.store, self._claim.ranges
        places = np.indices((rows.data, columns.data, 1), sparse=True)
        values = self._block.values(case).inner({row: places[0], column: places[1]})
        kept, *claimed = np.broadcast_arrays(*map(values, (store.guard, store.indices[0], store.value)), *places)[:3]
        offsets = np.concatenate([np.zeros(0, np.int64), *(each.offsets for each in self._block.stored)])
        found = np.concatenate([np.zeros(0, np.uint64), *(each.values for each in self._block.stored)])
        kind = store.buffer, store.is_atomic
        is_one_array = {(each.store.buffer, each.store.is_atomic) for each in self._block.stored} <= {kind}
        ours, theirs = hashed("store", offsets, found), hashed("store", claimed[0][kept], claimed[1][kept])
        if is_one_array and np.array_equal(np.sort(ours), np.sort(theirs)):
            return None
        shown = ", ".join(f"{each.name}={case[each]}" for each in self._sizes.symbols if each.name) or "its sizes"
        message = f"with {shown}, a block does not store a tile of one matrix product to `{store.buffer.name}`"
        return Refusal("matmul", message, "if it is meant to, look for a wrong index, guard or barrier", store.token)


def _count(edge: Edge, case: _Case) -> int:
    """How many blocks it takes to reach the edge."""
    return -(-case.get(edge.size, edge.size.data if edge.size.is_const else 0) // edge.tile)


def _with_wide_sums(value: Term) -> Term:
    """Only WMMA adds in a 16-bit type, and how it rounds there is not specified."""

    def widened(term: Term) -> Term:
        return (
            apply(term.op, *(cast(each, f32) for each in term.args)) if term.op in ("add", "mul") else cast(term, f32)
        )

    def rule(term: Term) -> Term:
        if not (term.dtype.is_float and term.dtype.bytes == 2 and term.op in ("add", "reduce")):
            return term
        if term.op == "add":
            return cast(widened(term), term.dtype)
        return cast(operations.reduce("add", widened(term.args[0]), operations.ranges_of(term)), term.dtype)

    return operations.rewrite(rule, lambda term: "reduce" not in term.ops)(value)
