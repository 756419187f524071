"""How wide an access to global memory can be, by what is known of its indices."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from portkit.compiler.planning.shift_origins import anchor_of
from portkit.compiler.symbolic.elements import locate
from portkit.compiler.symbolic.expressions import lift
from portkit.compiler.symbolic.facts import Facts
from portkit.compiler.symbolic.scope import Scope
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import Slice
from portkit.ir.layouts import Digit, Layout, digits
from portkit.ir.variant import LINE_BYTES, VECTOR_BYTES


@dataclass(frozen=True)
class Vectors:
    """How an access splits into vectors, each the first `width` registers' worth of a layout."""

    width: int = 1
    # Each vector is wholly inside the bounds or wholly outside.
    whole: bool = False
    # Under a shifted origin, a tensor other than the anchor is likely to be aligned only if it is laid out alike.
    aligned: Literal["always", "likely", "seldom"] = "always"

    @property
    def digits(self) -> int:
        return self.width.bit_length() - 1


def vectors(scope: Scope, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], layout: Layout) -> Vectors:
    tensor, facts = access.tensor, scope.variant.tensor(access.tensor)
    dim = scope.def_use.contiguous_dim(access, facts.contiguous)
    if dim is None or facts.contiguous is None:
        return Vectors()
    width = min(layout.run(dim), VECTOR_BYTES // tensor.dtype.bytes)
    if anchor := scope.tiling.shifted.get(axes[dim]):
        if anchor_of(scope.def_use, access, axes, dim) == anchor:
            return Vectors(width)
        if scope.variant.tensor(anchor.tensor).aligned:
            is_alike = facts.aligned
        else:
            is_alike = tensor.shape == anchor.tensor.shape and not facts.aligned
        is_readable_around = (
            width * tensor.dtype.bytes == VECTOR_BYTES
            and tensor not in scope.def_use.written
            and scope.def_use.as_slice(access.indices[facts.contiguous]) == Slice(dim)
            and tensor.shape[facts.contiguous] in scope.def_use.ceilings(axes[dim])
        )
        return Vectors(width, aligned="seldom" if is_readable_around and not is_alike else "likely")
    while facts.aligned and width > 1:
        first = scope.cursor(layout).anywhere_along(layout.registers[Vectors(width).digits :])
        site = locate(scope, access, axes, first)
        last = locate(scope, access, axes, first.over(layout.registers[: Vectors(width).digits], lift(width - 1)))
        if site.indices[facts.contiguous].range.divisor % width == 0:
            sides = (side for bound in site.bounds if dim in bound.dims for side in (bound.index, bound.limit))
            # A bound that every first element is known to meet is not among its site's, yet may cut a vector short.
            hides_a_bound = sum(not b.is_floor for b in last.bounds) > sum(not b.is_floor for b in site.bounds)
            return Vectors(width, whole=not hides_a_bound and all(side.range.divisor % width == 0 for side in sides))
        width //= 2
    return Vectors()


def without_repeats(facts: Facts, value: ir.Value, layout: Layout) -> Layout:
    """Without the registers that would get the same element, as those of a scale that a block of columns shares."""

    def repeats(digit: Digit) -> bool:
        run, span = facts.runs.along(value, digit.dim or 0), facts.span(value.axes[digit.dim or 0])
        if not run or run.rises or span.shifted:
            return False
        return math.gcd(run.length, span.start.range.divisor) % (digit.stride * digit.count) == 0

    return replace(layout, registers=tuple(digit for digit in layout.registers if not repeats(digit)))


def distinct_elements(facts: Facts, value: ir.Value) -> Layout:
    """As if one thread held the whole tile."""
    shape = facts.tiling.shape(value.axes)
    whole = Layout(tuple(digit for dim, size in enumerate(shape) for digit in digits(dim, 1, size)), ())
    return without_repeats(facts, value, whole)


def cache_lines(facts: Facts, value: ir.Value) -> Layout:
    """One element of each that a load reads."""
    load, elements = facts.def_use.load_of(value), distinct_elements(facts, value)
    along = facts.def_use.contiguous_dim(load, facts.variant.tensor(load.tensor).contiguous)
    apart = (x for x in elements.registers if x.dim != along or x.stride * value.dtype.bytes >= LINE_BYTES)
    return replace(elements, registers=tuple(apart))
