"""Guesses the formula for a block's tile of the result, from how four of its elements came about in one run."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from portkit.ir.dtypes import boolean
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Range, Store
from portkit.translators.lift.algebra.terms import INDEX, TRUE, Read, Term, const, make, subterms
from portkit.translators.lift.analysis.rolling import common_form
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.matmuls.block import Block, Frame
from portkit.translators.lift.matmuls.fingerprints import is_exact
from portkit.translators.lift.refusal import Refusal

# Of a sum whose length is a constant.
_FEWEST_PRODUCTS = 16
# Of operations on a value, where a whole sum counts as one.
_DEEPEST = 100
_NO_SUM = "what it stores is not a sum with one product for each step along a row and a column"
_SUMS = ("add", "sub")
# A term as one thread had it in one iteration.
_Place = tuple[Term, int, Frame]


class NoMatmul(Refusal):
    """Nothing says that the kernel is meant as one."""

    def __init__(self, message: str, cause: Refusal | None = None) -> None:
        super().__init__("matmul", message)
        if cause:
            self.code, self.help, self.token = cause.code, cause.help, cause.token


@dataclass(frozen=True)
class Claim:
    """One store for each row and column of a tile."""

    ranges: tuple[Range, Range]
    store: Store


def guess(block: Block, geometry: Geometry, known: Mapping[Term, int], depth: Term | None) -> Claim:
    """`block` has just run with `known`, far from any edge. Sums run over `depth`, or over a constant."""
    stores = {each.store.buffer: each.store for each in block.stored}
    if len(stores) != 1:
        raise NoMatmul("its result is not one array")
    (store,) = stores.values()
    offsets = np.concatenate([each.offsets for each in block.stored])
    makers = [(each, int(thread)) for each in block.stored for thread in each.threads]
    order = np.argsort(offsets)
    steps = np.diff(offsets[order])
    width = int(np.argmax(steps != steps[0])) + 1 if len(steps) else 1
    if width == 1 or len(order) % width:
        raise NoMatmul(f"what a block stores to `{store.buffer.name}` is not a tile of rows and columns")
    extents = const(len(order) // width), const(width)
    (row, column), origins = map(indices.counter, extents), _Origins(block, geometry, known, depth)

    def formula(is_value: bool) -> Term:
        def element(at: int) -> Term:
            made, thread = makers[order[at]]
            return origins.of(made.store.value if is_value else made.store.indices[0], thread, made.frame)

        rows = [common_form([element(first), element(first + 1)], column) for first in (0, width)]
        found = common_form([*filter(None, rows)], row) if all(rows) else None
        if found is None:
            raise Refusal("matmul", "neighbours in the result are not computed alike", token=store.token)
        return _with_exact_quotients(found)

    value = formula(True)
    if not any({row, column} <= each.free for each in subterms([value], "reduce")):
        raise (Refusal("matmul", _NO_SUM, token=store.token) if origins.has_products else NoMatmul(_NO_SUM))
    ranges = (row, extents[0]), (column, extents[1])
    return Claim(ranges, replace(store, indices=(formula(False),), value=value, guard=TRUE, version=1))


class _Origins:
    """Follows values back through shared memory, other lanes and earlier iterations, as far as global memory."""

    def __init__(self, block: Block, geometry: Geometry, known: Mapping[Term, int], depth: Term | None) -> None:
        self._block, self._geometry, self._depth = block, geometry, depth
        self._known, self._count = block.values(known), known[depth] if depth else None
        self._counter = indices.counter(depth, "k")
        self._done: dict[_Place, Term] = {}
        self._nesting, self.has_products = 0, False

    def of(self, term: Term, thread: int, frame: Frame) -> Term:
        if (place := (term, thread, frame)) not in self._done:
            self._nesting += 1
            if self._nesting > _DEEPEST:
                raise Refusal(
                    "matmul", "it does more to its sums than add products to them, such as round or scale them"
                )
            self._done[place] = operations.view(self._worked_out(*self._source(*place)), term.dtype)
            self._nesting -= 1
        return self._done[place]

    def _source(self, term: Term, thread: int, frame: Frame) -> _Place:
        """Where it was worked out, past all that only moves or picks it."""

        def here(part: Term) -> int | None:
            value = frame.values(part)
            return int(value[thread] if value.ndim else value) if is_exact(value) else None

        while True:
            if term in frame.carried:
                takes_part, value, frame = frame.carried[term]
                term = value if takes_part[thread] else term
            elif term in frame.seen and frame.seen[term][thread] >= 0:
                write, thread = divmod(int(frame.seen[term][thread]), self._geometry.count)
                term, frame = self._block.writes[write][0].value, self._block.writes[write][1]
            elif term.op == "view":
                term = term.args[0]
            elif term.op == "at" and (other := here(term.args[1])) is not None:
                term, thread = term.args[0], other % self._geometry.count
            elif term.op == "where" and (holds := here(term.args[0])) is not None:
                term = term.args[1 if holds else 2]
            elif term.op in ("min", "max", "wrap") and (result := here(term)) is not None:
                if (same := next((each for each in term.args if here(each) == result), None)) is None:
                    return const(result, term.dtype), thread, frame
                term = same
            elif term in self._geometry.thread_symbols or (term.dtype == boolean and here(term) is not None):
                return const(here(term) or 0, term.dtype), thread, frame
            else:
                return term, thread, frame

    def _worked_out(self, term: Term, thread: int, frame: Frame) -> Term:
        if term.op in _SUMS:
            return self._sum(term, thread, frame)
        if term.op in ("unset", "undefined") or (term.op == "var" and term not in self._geometry.blocks):
            raise Refusal("undefined", "what is stored depends on a variable, or on shared memory, that has no value")
        args = tuple(self.of(each, thread, frame) for each in term.args)
        if term.op == "load":
            return make("load", term.dtype, args, Read(term.data.buffer, 0))
        return operations.rebuild(term, args)

    def _sum(self, total: Term, thread: int, frame: Frame) -> Term:
        """With a loop for each kind of term of which there is one for each step of the depth."""
        kinds, pending = defaultdict(list), [(False, (total, thread, frame))]
        while pending:
            is_subtracted, place = pending.pop()
            term, thread, frame = self._source(*place)
            if term.op in _SUMS and term.dtype == total.dtype:
                signs = is_subtracted != (term.op == "sub"), is_subtracted
                pending += zip(signs, ((each, thread, frame) for each in term.args[::-1]), strict=True)
            elif not _is_zero(found := operations.view(self.of(term, thread, frame), total.dtype)):
                kinds[is_subtracted, _skeleton(found)].append(found)
        result = const(0, total.dtype)
        for (is_subtracted, _), terms in kinds.items():
            for each in [rolled] if (rolled := self._rolled(terms)) else terms:
                result = operations.apply(_SUMS[is_subtracted], result, each)
        return result

    def _rolled(self, terms: list[Term]) -> Term | None:
        is_long = len(terms) >= _FEWEST_PRODUCTS and "load" in terms[0].ops
        self.has_products |= is_long and len(list(subterms(terms[:1], "load"))) > 1
        if not is_long or self._count not in (None, len(terms)):
            return None
        terms = sorted(terms, key=lambda each: [int(self._known(load.args[0])) for load in subterms([each], "load")])
        body = common_form(terms, self._counter)
        return body and operations.reduce("add", body, [(self._counter, self._depth or const(len(terms)))])


def _is_zero(term: Term) -> bool:
    return term.data == 0 if term.is_const else term.op == "mul" and any(map(_is_zero, term.args))


def _skeleton(term: Term) -> Hashable:
    """All but its positions."""
    if term.dtype == INDEX:
        return None
    return (term.op, term.dtype, term.data, *map(_skeleton, term.args)) if term.args else term


def _with_exact_quotients(term: Term) -> Term:
    """A row of `n / 4` vectors of four is meant to have n elements."""

    def summand(atoms: indices.Monomial, count: int) -> Term:
        for atom in (each for each in atoms if each.op in ("floordiv", "tdiv") and each.args[0].op == "param"):
            if atom.args[1].is_const and count % atom.args[1].data == 0:
                return indices.mul(count // atom.args[1].data, atom.args[0], *indices.without(atoms, [atom]) or ())
        return indices.mul(count, *atoms)

    def rule(part: Term) -> Term:
        return indices.add(*(summand(*each) for each in part.data)) if part.op == "poly" else part

    return operations.rewrite(rule, lambda part: part.ops.isdisjoint(("floordiv", "tdiv")))(term)
