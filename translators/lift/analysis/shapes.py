"""Gives each pointer a shape. `row * n + col` is two axes if `col` can be shown to stay below n."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Nest, mapped_nest
from portkit.translators.lift.algebra.facts import Facts, below
from portkit.translators.lift.algebra.indices import add, expand, mul, sub
from portkit.translators.lift.algebra.terms import (
    FALSE,
    INDEX,
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Term,
    const,
    in_order,
    make,
    symbol,
)
from portkit.translators.lift.analysis.accesses import Access, accesses, magnitude, strides
from portkit.translators.lift.refusal import Refusal

_FORMULAS = frozenset({"poly", "param", "const", "floordiv", "mod", "min", "max", "steps"})
# Windows that are this far apart may overlap, unlike rows.
_HOPS = re.compile("stride|step|hop", re.IGNORECASE)
_MOST_AXES = 5


@dataclass(frozen=True)
class Tensor:
    buffer: Buffer
    shape: tuple[Term, ...]
    role: Literal["input", "inplace", "output"]
    # The kernel does not say how long the first axis is.
    is_open: bool


def is_formula(term: Term) -> bool:
    """Whether a signature or a grid can say it."""
    return term.ops <= _FORMULAS and all(part.dtype == INDEX for part in term.free)


def picked_by(index: Term) -> Buffer | None:
    """The array from which it was loaded, if it is nothing else."""
    return index.args[0].data.buffer if index.op == "cast" and index.args[0].op == "load" else None


def with_shapes(nest: Nest, facts: Facts, requirements: dict[Term, None]) -> tuple[Nest, list[Tensor]]:
    found: dict[Buffer, list[Access]] = {}
    for access in accesses(nest, facts):
        _require_no_underrun(access)
        found.setdefault(access.buffer, []).append(access)
    chains = {buffer: _chain(uses, requirements) for buffer, uses in found.items()}

    def rule(term: Term) -> Term:
        return (
            make("load", term.dtype, _digits(term.args[0], chains[term.data.buffer]), term.data)
            if term.op == "load"
            else term
        )

    def reshaped(outer: Nest) -> Nest:
        body = (
            reshaped(each)
            if isinstance(each, Nest)
            else replace(each, indices=_digits(each.indices[0], chains[each.buffer]))
            for each in outer.body
        )
        return replace(outer, body=tuple(body))

    tensors = [
        _tensor(buffer, [replace(use, indices=_digits(use.indices[0], chains[buffer])) for use in uses], chains[buffer])
        for buffer, uses in found.items()
    ]
    return reshaped(mapped_nest(nest, operations.rewrite(rule, lambda term: "load" not in term.ops))), tensors


def _require_no_underrun(access: Access) -> None:
    """Tries the first two values of each counter, for a problem of some size."""
    offset, conditions = access.indices[0], access.facts.conditions
    if access.facts.is_natural(offset):
        return
    symbols = in_order(offset.free.union(*(each.free for each in conditions)))
    counters = {each: ZERO for each in symbols if each.op == "var" and each.dtype == INDEX}
    sizes = {
        each: const(64) for each in symbols if each in access.facts.sizes or (each.op == "param" and not each.data)
    }
    for values in (counters, *(counters | {each: ONE} for each in counters)):
        place = operations.substitute(offset, values)
        is_before = place is not ZERO and all(n < 0 and sizes.keys() >= {*atoms} for atoms, n in expand(place).items())
        tests = map(operations.replacing(values | sizes), conditions)
        if is_before and all(each.is_uniform and each is not FALSE for each in tests):
            message = f"this reaches before the start of `{access.buffer.name}`"
            raise Refusal("bounds", message, "a spec cannot see outside its tensors; guard the access", access.token)


def _digits(offset: Term, chain: Sequence[Term]) -> tuple[Term, ...]:
    """`chain` has the strides, from the largest down to 1."""
    found = []
    for stride in chain[:-1]:
        digit, offset = indices.divide(offset, stride)
        found.append(digit)
    return (*found, offset)


def _sizes(chain: Sequence[Term]) -> list[Term]:
    return [indices.divide(larger, smaller)[0] for larger, smaller in itertools.pairwise(chain)]


def _chain(uses: Sequence[Access], requirements: dict[Term, None]) -> list[Term]:
    lanes = const(uses[0].buffer.lanes)
    steps = {lanes: None}
    for use in uses:
        if not _is_bounded_as_a_whole(use):
            signed = strides(use.indices[0]).values()
            steps |= {
                step if list(expand(step).values())[-1] > 0 else mul(step, -1): None
                for step in signed
                if step is not ZERO
            }
    candidates = sorted((step for step in steps if step is not ONE and is_formula(step)), key=magnitude, reverse=True)
    for count in range(min(len(candidates), _MOST_AXES - 1), 0, -1):
        for chosen in itertools.islice(itertools.combinations(candidates, count), 20):
            chain = [*chosen, ONE]
            divides = all(indices.divide(*pair)[1] is ZERO for pair in itertools.pairwise(chain))
            if divides and (needed := _conditions(uses, chain, lanes)) is not None:
                requirements |= needed
                return chain
    return [ONE]


def _is_bounded_as_a_whole(use: Access) -> bool:
    """Under `if (offset < n)` the last row may be short."""
    sums = (add(each.args[0], use.indices[0]) for each in use.facts.conditions if each.op == "ge0")
    return any(each.is_uniform for each in sums)


def _conditions(uses: Sequence[Access], chain: Sequence[Term], lanes: Term) -> dict[Term, None] | None:
    """What must be required for every index but the first to stay on its axis, or None if that will not do."""
    needed: dict[Term, None] = {}
    for axis, size in enumerate(_sizes(chain), 1):
        digits = [(use, _digits(use.indices[0], chain)[axis]) for use in uses]
        is_spanned = any(size in _upper_bounds(digit, use.facts) and not digit.is_const for use, digit in digits)
        if size.is_const and chain[axis - 1] is not lanes and not is_spanned:
            return None
        for use, digit in digits:
            if use.facts.is_inside(digit, size) or (is_spanned and picked_by(digit)):
                continue
            bounds = operations.compare("le", ZERO, digit), operations.compare("lt", digit, size)
            if is_spanned and digit.is_uniform and FALSE not in bounds:
                needed |= {each: None for each in bounds if each is not TRUE}
                continue
            width = next(_upper_bounds(digit, use.facts), None) if digit.op == "var" else None
            is_pitch = size.op == "param" and size.data and (use.store or not _HOPS.search(size.name))
            if width is None or not is_pitch or size in width.free:
                return None
            needed[operations.compare("le", width, size)] = None
    return needed


def _upper_bounds(index: Term, facts: Facts) -> Iterator[Term]:
    """Sizes that the index may be below. They still need proof."""
    if index.op == "floordiv" and index.args[1].is_uniform and not index.is_uniform:
        yield from (indices.ceildiv(size, index.args[1]) for size in _upper_bounds(index.args[0], facts))
        return
    pending, seen = [add(index, 1)], set[Term]()
    pending[:0] = filter(is_formula, (add(index, 1, margin) for margin in reversed(facts.inequalities)))
    while pending and len(seen) < 24:
        term = pending.pop(0)
        if is_formula(term):
            yield term
            continue
        varying, step = next(iter(strides(term).items()), ((), ZERO))
        if term in seen or len(varying) != 1:
            continue
        seen.add(term)
        atom = varying[0]
        margins = [*reversed(facts.inequalities), *(facts.definition(atom) if atom.op != "floordiv" else ())]
        if all(count < 0 for count in expand(step).values()):
            margins = [mul(each, -1) for each in (*margins, atom)]
        for margin in margins:
            if expand(margin).get(varying) == -1:
                pending.append(add(term, mul(margin, step)))


def _tensor(buffer: Buffer, uses: Sequence[Access], chain: Sequence[Term]) -> Tensor:
    candidates = dict.fromkeys(size for use in uses for size in _upper_bounds(use.indices[0], use.facts))
    length = None
    for size in candidates:
        if (length is None or uses[0].facts.at_most(size, length)) and all(_is_below(use, size) for use in uses):
            length = size
    if buffer.symbol_bytes and buffer.dtype and chain[0].is_const:
        length = const(buffer.symbol_bytes // buffer.dtype.bytes // chain[0].data)
    if length and _is_filled(uses, (length, *_sizes(chain))):
        return Tensor(buffer, (length, *_sizes(chain)), "output", False)
    is_written = any(use.store for use in uses)
    if length and is_written and not length.is_const:
        # What is left alone at the end is the border of the same array.
        length = sub(length, min(expand(length).get((), 0), 0))
    length = length and _natural(length, uses)
    first = length or symbol("param", INDEX, f"{buffer.name}_{'rows' if len(chain) > 1 else 'size'}", (0, float("inf")))
    return Tensor(buffer, (first, *_sizes(chain)), "inplace" if is_written else "input", length is None)


def _natural(length: Term, uses: Sequence[Access]) -> Term | None:
    """The length that a caller's array would have. None if the kernel only gives a bound, or it is hard to say."""
    summands = expand(length)
    if length.op == "poly" and len(length.args) == 1 and length.args[0].op == "floordiv":
        dividend, divisor = length.args[0].args
        # The kernel leaves out a tail that is no whole vector or tile.
        if length is mul(length.args[0], divisor):
            return dividend if dividend.op == "param" else None
    products = [(atoms, count) for atoms, count in summands.items() if atoms]
    is_sum = all(len(atoms) == count == 1 for atoms, count in products)
    is_tested = any(part not in {below(*each) for each in use.ranges} for use in uses for part in use.facts.conditions)
    is_own = all(part.data for part in length.free)
    if any(count < 0 for _, count in products) or (len(products) > 1 and not is_sum):
        return None
    return (
        None if is_tested and (summands.get((), 0) > 1 or not (is_own or length.op == "param")) and products else length
    )


def _is_below(use: Access, size: Term) -> bool:
    return use.facts.at_most(add(use.indices[0], 1), size)


def _is_filled(uses: Sequence[Access], shape: Sequence[Term]) -> bool:
    """Whether stores with no guard reach every element, before anything reads or adds to one."""
    first_read = min((use.version for use in uses if not use.store or use.store.is_atomic), default=float("inf"))
    offsets: dict[int, set[int]] = {}
    for use in uses:
        if not use.store or use.store.guard is not TRUE or use.store.is_atomic or use.version > first_read:
            continue
        # The last index may be `step * counter + offset`, with a store for each offset.
        extents, offset = dict(use.ranges), expand(use.indices[-1]).get((), 0)
        step = next((count for atoms, count in expand(use.indices[-1]).items() if atoms), 0)
        step = step or (shape[-1].data if shape[-1].is_const else 1)
        counters = [*use.indices[:-1], indices.divide(sub(use.indices[-1], offset), const(step))[0]]
        spans = [ONE if each is ZERO else extents.pop(each, ZERO) for each in counters]
        is_whole = [*spans[:-1], mul(spans[-1], step)] == list(shape)
        if is_whole and not extents and use.indices[-1] is add(mul(counters[-1], step), offset):
            offsets.setdefault(step, set()).add(offset)
    return any(step > 0 and found >= set(range(step)) for step, found in offsets.items())
