"""Whether a `Take` only moves the digits of positions about, so that registers and shuffles can do it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64
from portkit.ir.layouts import REPLICATED, Digit, Layout, digits
from portkit.ir.operations import OPERATIONS, Array
from portkit.ir.ranges import formula_range
from portkit.ir.variant import Variant

_MOST_POSITIONS = 1 << 18


@dataclass(frozen=True)
class Origin:
    """A digit of the source's position is the result's `digit` xor `flip`, or without one just `flip`."""

    digit: Digit | None
    flip: int = 0


@dataclass(frozen=True)
class Route:
    # For the digits of the dimensions that are picked along. The others are the same in the source and the result.
    origins: Mapping[Digit, Origin]
    # The result's digits that the source's position does not depend on.
    unused: tuple[Digit, ...]

    def origin(self, digit: Digit) -> Origin:
        return self.origins.get(digit, Origin(digit))

    @property
    def is_slice(self) -> bool:
        """Whether neighbours in the result are neighbours along one dimension of the source."""
        moved = [(own, one) for own, one in self.origins.items() if one.digit]
        is_straight = all(one.digit and one.digit.stride == own.stride and not one.flip for own, one in moved)
        return is_straight and len({one.digit.dim for _, one in moved if one.digit}) < 2

    def keeps(self, digit: Digit) -> bool:
        return self.origin(digit) == Origin(digit) and digit not in self.unused

    def layout_after(self, source: Layout) -> Layout | None:
        """The layout that leaves every element within its warp, if there is one."""
        picked = {digit.dim for digit in self.origins}
        if {digit for digit in source.registers + source.threads if digit.dim in picked} != self.origins.keys():
            return None
        if any(not self.origin(digit).digit or self.origin(digit).flip for digit in source.warps):
            return None
        spare = [digit for digit in self.unused if digit not in source.registers + source.threads]
        stays = {digit for digit in self.unused if digit not in spare and not self.origin(digit).digit}
        spare += [digit for digit in self.unused if digit not in spare and digit not in stays]

        def in_thread(digit: Digit) -> Digit:
            if (moved := self.origin(digit).digit) not in (None, REPLICATED) or digit in stays:
                return moved or digit
            free = max((one for one in spare if one.count == 2), key=lambda one: one.stride, default=REPLICATED)
            spare[:] = [one for one in spare if one != free]
            return free

        lanes, warps = tuple(map(in_thread, source.lanes)), tuple(map(in_thread, source.warps))
        own = (self.origin(digit).digit or (digit if digit in stays else None) for digit in source.registers)
        layout = Layout((*filter(None, own), *spare), lanes, warps)
        firsts = [digit.dim for digit in layout.registers if digit.stride == 1 and digit.dim is not None]
        return layout.running_along(max(firsts)) if firsts and spare else layout


def find_route(
    take: ir.Take,
    axes: tuple[ir.Axis, ...],
    definitions: Mapping[ir.Value, ir.Expression],
    sizes: Mapping[ir.Axis, int],
    variant: Variant,
) -> Route | None:
    """`axes` are the result's."""
    made = [dim for dim, axis in enumerate(take.source.axes) if dim in take.dims or axis == ir.UNIT]
    shape = [sizes[axis] if dim in made else 1 for dim, axis in enumerate(axes)]
    if math.prod(shape) > _MOST_POSITIONS:
        return None
    places = np.indices(shape, sparse=True)
    unused = {one: places[dim] // one.stride % one.count for dim in made for one in digits(dim, 1, shape[dim])}
    origins, evaluator = {}, _Evaluator(definitions, sizes, variant)
    for dim, index in zip(take.dims, take.indices, strict=True):
        size = sizes[take.source.axes[dim]]
        if any(axis != ir.UNIT and other not in made for other, axis in enumerate(index.axes)):
            return None
        if (positions := evaluator(index)) is None:
            return None
        for digit in digits(dim, 1, size):
            if not (origin := _origin(positions % size // digit.stride % digit.count, digit, unused)):
                return None
            origins[digit] = origin
            unused = {one: values for one, values in unused.items() if one != origin.digit}
    return Route(origins, tuple(unused))


def _origin(values: Array, digit: Digit, candidates: Mapping[Digit, Array]) -> Origin | None:
    if values.min() == values.max():
        return Origin(None, int(values.min()))
    for other, known in candidates.items():
        for flip in range(1 + (digit.count == 2)) if other.count == digit.count else ():
            if (values == known ^ flip).all():
                return Origin(other, flip)
    return None


class _Evaluator:
    """Gives an integer tile's elements, padding included, if they are the same in every call and every program."""

    def __init__(
        self, definitions: Mapping[ir.Value, ir.Expression], sizes: Mapping[ir.Axis, int], variant: Variant
    ) -> None:
        self.definitions, self.sizes, self.variant = definitions, sizes, variant
        self.known: dict[ir.Value, Array | None] = {}

    def __call__(self, value: ir.Value) -> Array | None:
        if value not in self.known:
            self.known[value] = self.evaluate(value) if value.dtype == i64 or value.dtype.kind == "bool" else None
        return self.known[value]

    def evaluate(self, value: ir.Value) -> Array | None:
        definitions = self.definitions
        match definitions.get(value):
            case ir.Host(formula) if (known := formula_range(formula, self.variant)).low == known.high:
                return np.array(known.low, value.dtype.array_name)
            case ir.Positions() if isinstance(value.axes[0], ir.WholeAxis) and value.axes[0] in self.sizes:
                return np.arange(self.sizes[value.axes[0]])
            case ir.Elementwise("sub", (along, edge)) if definitions.get(along) == ir.Positions() and (
                isinstance(axis := along.axes[0], ir.LoopAxis) and definitions.get(edge) == ir.TileEdge(axis, "start")
            ):
                return np.arange(self.sizes[axis]) if axis in self.sizes else None
            case ir.Rearrange(source, order) if (array := self(source)) is not None:
                kept = [dim for dim in order if dim is not None]
                moved = array.transpose(kept + [dim for dim in range(array.ndim) if dim not in kept])
                return moved.reshape([1 if dim is None else array.shape[dim] for dim in order])
            case ir.Elementwise(operation, operands) if all(self(operand) is not None for operand in operands):
                with np.errstate(all="ignore"):
                    return np.asarray(OPERATIONS[operation].meaning(*map(self, operands)))
        return None
