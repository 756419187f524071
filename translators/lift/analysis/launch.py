"""What is left of the launch once the loops are arranged: the sizes that only the grid gives."""

from collections.abc import Iterator, Sequence

from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Nest, free_in, mapped_nest
from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.terms import INDEX, ONE, ZERO, Term, symbol
from portkit.translators.lift.analysis.accesses import Access, accesses, magnitude, strides
from portkit.translators.lift.analysis.counters import Change, is_of_launch
from portkit.translators.lift.analysis.nests import Need, all_ranges
from portkit.translators.lift.analysis.shapes import Tensor
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.refusal import NeedsBlock

_SIZES_OF = {"x": "width", "y": "height", "z": "depth", "batch": "batches"}
_SIZES_OF |= {name: f"{name}s" for name in ("row", "col", "head", "token", "channel", "sample")}
# By the rank of a tensor that has the size, and the axis.
_USUAL_SIZES = {(2, 0): "rows", (2, 1): "cols", (3, 0): "batches", (3, 1): "rows", (4, 0): "batches"}


def require_no_fixed_block(nest: Nest, facts: Facts, geometry: Geometry) -> None:
    """`blockIdx.x * 16 + threadIdx.x` is written for blocks of 16."""
    found, hint = list(accesses(nest, facts)), []
    for thread, size in zip(geometry.threads, geometry.block_sizes, strict=True):
        widths = (width for access in found for width in _widths(access, thread)) if not size.is_const else ()
        hint.append(min((width.data for width in widths if width.is_const), default=0))
    if any(hint):
        raise NeedsBlock(tuple(hint)).at(found[-1].token)


def _widths(access: Access, variable: Term) -> Iterator[Term]:
    """The next larger stride in the address, in units of the variable's."""
    steps = strides(access.indices[0])
    if own := steps.get((variable,)):
        for step in sorted(steps.values(), key=magnitude):
            width, rest = indices.divide(step, own)
            if rest is ZERO and width is not ONE and all(count > 0 for count in indices.expand(width).values()):
                yield width
                return


def with_sizes(nest: Nest, facts: Facts, needs: list[Need], is_matmul: bool) -> Nest:
    """An unguarded index runs to the width of its rows, if it has any, and else to a new size.

    A constant counts as a width only in a matmul, whose result is known to have rows.
    """
    for variable, _ in all_ranges(nest):
        extent = dict(all_ranges(nest))[variable]
        if extent.is_const or not is_of_launch(extent) or any(need.size in extent.free for need in needs):
            continue
        found = sorted(accesses(nest, facts), key=lambda access: access.store is None)
        rows = (access for access in found if _is_innermost(access, variable))
        width = next((each for access in rows for each in _widths(access, variable)), None)
        is_wide = width and (is_matmul if width.is_const else not is_of_launch(width))
        size = (
            width
            if width and is_wide
            else extent
            if extent.op == "param"
            else symbol("param", INDEX, span=(0, float("inf")))
        )
        size.name = size.name or (_SIZES_OF.get(variable.name.lower(), "") if size.op == "param" else "")
        changed = mapped_nest(nest, _in_terms_of(size, extent))
        if size is not extent and extent.free.isdisjoint(free_in([changed])):
            nest = changed
            needs.append(Need(extent, size, True))
    return nest


def _is_innermost(access: Access, variable: Term) -> bool:
    """In a store, or in a load with no offset: a neighbour's address says nothing of where the threads end."""
    steps, offset = strides(access.indices[0]), indices.expand(access.indices[0]).get((), 0)
    is_least = steps.get((variable,)) is indices.add(access.buffer.lanes)
    return is_least and (bool(access.store) or (len(steps) == 2 and 0 <= offset < access.buffer.lanes))


def _in_terms_of(size: Term, extent: Term) -> Change:
    def rule(term: Term) -> Term:
        quotient, rest = indices.divide(term, extent) if term.op == "poly" or term is extent else (ZERO, term)
        return term if quotient is ZERO else indices.add(indices.mul(quotient, size), rest)

    return operations.rewrite(rule, lambda term: term.free.isdisjoint(extent.free))


def name_sizes(geometry: Geometry, tensors: Sequence[Tensor], needs: Sequence[Need]) -> None:
    """Those that the source has no name for."""
    for size in (*(need.size for need in needs if need.size.op == "param"), *geometry.grid_sizes):
        places = [(len(each.shape), each.shape.index(size)) for each in tensors if size in each.shape]
        otherwise = "n" if size not in geometry.grid_sizes else "blocks" if places else ""
        size.name = size.name or _USUAL_SIZES.get(max(places, default=(0, 0)), otherwise)
    for axis, grid, block in zip("xyz", geometry.grid_sizes, geometry.block_sizes, strict=True):
        grid.name = grid.name or f"grid_{axis}"
        if not block.is_const:
            block.name = block.name or f"block_{axis}"
