"""What compiled code may assume about a call. Calls with the same facts share one compiled variant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64
from portkit.ir.formulas import names_in

VECTOR_BYTES = 16
# Of a cache.
LINE_BYTES = 128
# Few classes, so that a stream of changing shapes compiles few variants.
_SIZE_DIVISORS = (256, 16, 8, 4, 1)
_PAGE_DIVISORS = (256, 64, 32, 16, 8, 4, 1)
_LARGE_BUCKETS = (1 << 20, 1 << 30, 1 << 62)
_SMALLEST_BUCKET, _FINE_BUCKETS_UP_TO = 16, 1 << 16
_SHORTEST_HINTED, _SHORTEST_FULL_ROW = 512, 64


@dataclass(frozen=True)
class Range:
    """An integer from `low` to `high`, both included, that is a multiple of `divisor`."""

    low: int
    high: int
    divisor: int = 1

    @property
    def fits_i32(self) -> bool:
        return self.low > -(1 << 31) and self.high < 1 << 31


ANY_INTEGER = Range(*i64.limits)


@dataclass(frozen=True)
class Geometry:
    """Where a tensor's elements are. Strides count elements, and may be zero or negative."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    # The first element's address, modulo VECTOR_BYTES.
    misalignment: int = 0


@dataclass(frozen=True)
class TensorFacts:
    # The axis whose stride is 1, if there is one.
    contiguous: int | None = None
    # The address, and every other axis's stride, are multiples of VECTOR_BYTES.
    aligned: bool = False
    # Every element's offset fits 32 bits.
    small: bool = False
    # No stride is zero or negative.
    forward: bool = False
    # It is row-major with no gaps, from an aligned address. This is noted only of short or misaligned rows.
    dense: bool = False


@dataclass(frozen=True)
class Variant:
    """Facts by name. An integer or tensor that is left out may be anything."""

    integers: tuple[tuple[str, Range], ...] = ()
    tensors: tuple[tuple[str, TensorFacts], ...] = ()
    # Sizes near the call's, where a bucket is too coarse to plan by. They guide speed, and no code relies on them.
    hints: tuple[tuple[str, int], ...] = ()

    def integer(self, name: str) -> Range:
        return dict(self.integers).get(name, ANY_INTEGER)

    def tensor(self, tensor: ir.Tensor) -> TensorFacts:
        if tensor.flattens:
            return replace(self.tensor(tensor.flattens), contiguous=0, aligned=True)
        last = len(tensor.shape) - 1 if tensor.role == "scratch" and tensor.shape else None
        return dict(self.tensors).get(tensor.name, TensorFacts(last))


def dense(shape: Sequence[int]) -> Geometry:
    """The geometry of a fresh row-major tensor."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return Geometry(tuple(shape), tuple(reversed(strides)))


def byte_span(shape: Sequence[int], byte_strides: Sequence[int], item_bytes: int) -> tuple[int, int]:
    """From a tensor's lowest byte to one past its highest, counted from its first element's address."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, byte_strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + item_bytes


def classify(program: ir.Program, geometries: Sequence[Geometry], values: Mapping[str, int | float]) -> Variant:
    """The variant for a call, from its tensor parameters' geometries and its sizes and scalars."""
    whole = whole_axis_names(program)
    shaping = {name for tensor in program.tensors for size in tensor.shape for name in names_in(size)}
    shaping |= {name for grid in program.grids for extent in grid.extents for name in names_in(extent)}
    in_waves, pages = _matmul_extent_names(program), _page_names(program)
    return Variant(
        tuple((name, _bucket(int(values[name]), name in whole, name in pages)) for name in sorted(shaping | whole)),
        tuple(
            (tensor.name, _tensor_facts(geometry, tensor.dtype.bytes))
            for tensor, geometry in zip(program.tensors, geometries, strict=False)
        ),
        tuple((name, hint) for name in sorted(shaping | whole) if (hint := _hint(int(values[name]), name in in_waves))),
    )


def _matmul_extent_names(program: ir.Program) -> set[str]:
    """A matmul has so few tiles that it matters how full their last wave is."""
    return {
        name
        for grid in program.grids
        if any(isinstance(let, ir.Let) and isinstance(let.expression, ir.Dot) for let in ir.walk(grid.body))
        for extent in grid.extents
        for name in names_in(extent)
    }


def _page_names(program: ir.Program) -> set[str]:
    """The sizes that divide a tile of positions beside a matmul. TMA can copy as many rows as they are multiples of."""
    found: set[str] = set()
    for grid in program.grids:
        definitions = {let.result: let.expression for let in ir.walk(grid.body) if isinstance(let, ir.Let)}
        for expression in definitions.values() if any(isinstance(x, ir.Dot) for x in definitions.values()) else ():
            match expression:
                case ir.Elementwise("mod", (tile, size)) if tile.axes and isinstance(
                    by := definitions.get(size), ir.Host
                ):
                    found.update(names_in(by.formula))
    return found


def _hint(size: int, is_fine: bool) -> int | None:
    """Eight to a doubling if `is_fine`, and otherwise one."""
    if 0 < size <= _SMALLEST_BUCKET // 2:
        return 1 << (size - 1).bit_length()
    if size <= (_SHORTEST_HINTED if is_fine else _FINE_BUCKETS_UP_TO):
        return None
    step = (1 << (size - 1).bit_length()) // (16 if is_fine else 2)
    return -(-size // step) * step


def whole_axis_names(program: ir.Program) -> set[str]:
    return {
        name
        for grid in program.grids
        for statement in ir.walk(grid.body)
        if isinstance(statement, ir.Let)
        for axis in statement.result.axes
        if isinstance(axis, ir.WholeAxis)
        for name in names_in(axis.size)
    }


def _bucket(size: int, sets_tile_size: bool, is_page: bool = False) -> Range:
    if size <= 0:
        return Range(0 if size == 0 else ANY_INTEGER.low, 0)
    divisor = next(divisor for divisor in (_PAGE_DIVISORS if is_page else _SIZE_DIVISORS) if size % divisor == 0)
    if size > _FINE_BUCKETS_UP_TO:
        high = next((high for high in _LARGE_BUCKETS if size <= high), ANY_INTEGER.high)
        return Range(_FINE_BUCKETS_UP_TO + 1, high, divisor)
    high = 1 << (size - 1).bit_length()
    if not sets_tile_size:
        return Range(1, max(high, _SMALLEST_BUCKET), divisor)
    # Four buckets to a doubling keep the padding of a held axis under a quarter.
    step = max(high // 8, min(high, 32))
    high = -(-size // step) * step
    if size == high:
        return Range(size, size, size & -size)
    # A long odd row leaves room in its bucket for its tile's origin to shift.
    has_room = high > 512 and divisor < 8 and size <= high - VECTOR_BYTES
    return Range(high - step + 1, high - VECTOR_BYTES if has_room else high, divisor)


def _tensor_facts(geometry: Geometry, item_bytes: int) -> TensorFacts:
    axes = list(enumerate(zip(geometry.shape, geometry.strides, strict=True)))
    unit = [(size > 1, axis) for axis, (size, stride) in axes if stride == 1]
    contiguous = max(unit)[1] if unit else None
    others = [stride for axis, (_, stride) in axes if axis != contiguous]
    span = sum(abs(stride) * max(size, 1) for _, (size, stride) in axes)
    row = geometry.shape[-1] if len(axes) > 1 else _SHORTEST_FULL_ROW
    return TensorFacts(
        contiguous,
        aligned=geometry.misalignment == 0 and all(stride * item_bytes % VECTOR_BYTES == 0 for stride in others),
        small=span < 1 << 31,
        forward=all(stride > 0 for stride in geometry.strides),
        dense=(row < _SHORTEST_FULL_ROW or row % VECTOR_BYTES != 0) and geometry == dense(geometry.shape),
    )
