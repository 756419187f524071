"""WMMA and `mma.sync`. Fragments have NVIDIA's layout, so a product reads its operands from other lanes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from portkit.ir.dtypes import DType, f32, u32
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.indices import add, mul
from portkit.translators.lift.algebra.operations import apply, cast
from portkit.translators.lift.algebra.terms import TRUE, Term, const
from portkit.translators.lift.execution import numbers, places
from portkit.translators.lift.execution.machine import Machine
from portkit.translators.lift.execution.threads import WARP
from portkit.translators.lift.execution.values import ArrayType, Items, Number, Place, Pointer, Struct, Value, to_cpp
from portkit.translators.lift.refusal import Refusal, unsupported

# Of a fragment's first element in memory, and of its stride.
_ALIGNMENT = 16
_TF32_BITS = 0xFFFFE000


@dataclass(frozen=True)
class Layout:
    """Lane 4g + t has row g of each slab of 8 rows, and the t-th run of `packed` columns in each group of four runs.

    The rows of B are its columns here. NVIDIA computes 8 x 32 as the transpose of 32 x 8.
    """

    rows: int
    columns: int
    packed: int
    is_transposed: bool
    # Whether its elements go through the slabs before they go along a row.
    slabs_first: bool

    @property
    def distinct(self) -> int:
        """How many elements a lane has. Those of WMMA's half operands then repeat."""
        return self.rows * self.columns // WARP

    def place(self, index: int) -> tuple[int, int]:
        """In lane 0."""
        held, within = divmod(index % self.distinct, self.packed)
        slabs, groups = self.rows // 8, self.columns // (4 * self.packed)
        slab, group = (held % slabs, held // slabs) if self.slabs_first else divmod(held, groups)
        return 8 * slab, 4 * self.packed * group + within


@dataclass(frozen=True)
class _Fragment:
    layout: Layout
    elements: tuple[Place, ...]
    dtype: DType
    is_tf32: bool

    def read(self, machine: Machine) -> list[Number]:
        found = [places.read(machine, each) for each in self.elements[: self.layout.distinct]]
        return [_as_tf32(each) if self.is_tf32 else each for each in found if isinstance(each, Number)]


def _as_tf32(value: Number) -> Number:
    bits = apply("and", operations.view(value.term, u32), const(_TF32_BITS, u32))
    return Number(operations.view(bits, f32), f32)


def mma_layouts(depth: int) -> tuple[Layout, Layout, Layout]:
    """Of A, B and the sums in PTX's m16n8 of 16-bit floats."""
    return Layout(16, depth, 2, False, True), Layout(8, depth, 2, True, False), Layout(16, 8, 2, False, True)


def require_whole_block(machine: Machine, what: str) -> None:
    if machine.geometry.count % WARP:
        raise Refusal("launch", f"{what} needs blocks of whole warps")
    if not machine.runs_whole_blocks:
        raise Refusal("matmul", f"{what} is lifted only in a matmul")


def _fragment(machine: Machine, address: Value) -> _Fragment:
    require_whole_block(machine, "WMMA")
    kind = address.type.to if isinstance(address, Pointer) else None
    if not (isinstance(address, Pointer) and isinstance(kind, Struct) and kind.name == "fragment"):
        raise unsupported("a call of WMMA on what is no fragment")
    (use, *shape, held, _), array = map(to_cpp, kind.arguments), kind.fields["x"][0]
    assert isinstance(array, ArrayType) and isinstance(array.of, DType)
    (m, n, k), is_b, dtype = map(int, shape), use == "matrix_b", array.of
    if use == "accumulator":
        layout = Layout(max(m, n), min(m, n), 2, m < n, True)
    else:
        layout = Layout(n if is_b else m, k, max(4 // dtype.bytes, 1), is_b, is_b == (m < n))
    elements = tuple(Place(places.part_of(address, dtype, at * dtype.bytes)) for at in range(array.length))
    return _Fragment(layout, elements, dtype, held == "tf32")


def lane(machine: Machine) -> tuple[Term, Term]:
    """Its g and t."""
    rank = machine.geometry.rank
    return indices.floordiv(indices.mod(rank, const(WARP)), const(4)), indices.mod(rank, const(4))


def from_lane(machine: Machine, term: Term, other: Term) -> Term:
    geometry = machine.geometry
    first = mul(indices.floordiv(geometry.rank, const(WARP)), WARP)
    return geometry.from_thread(term, geometry.thread_at(add(first, other)))


def move(is_load: bool, machine: Machine, arguments: Sequence[Value]) -> Value:
    """The arguments are the fragment's address, that of its matrix, the stride, and whether that is between rows."""
    fragment, (corner, stride, by_rows) = _fragment(machine, arguments[0]), arguments[1:]
    if not (isinstance(corner, Pointer) and isinstance(stride, Number) and isinstance(by_rows, Number)):
        raise unsupported("this call of WMMA")
    if not by_rows.term.is_const:
        raise unsupported("a layout that is chosen at run time")
    layout, pitch, (g, t) = fragment.layout, numbers.position(stride), lane(machine)
    corner = places.part_of(corner, fragment.dtype, 0)
    for address in (corner, places.advanced(corner, pitch)):
        machine.require_aligned(address, _ALIGNMENT)
    machine.shared.barrier(machine.state.path, machine.token, is_of_warp=True)
    for index, element in enumerate(fragment.elements):
        row, column = layout.place(index)
        at = [add(g, row), add(mul(t, layout.packed), column)]
        major, minor = at if (by_rows.term is TRUE) != layout.is_transposed else at[::-1]
        pair = element, Place(places.advanced(corner, add(mul(major, pitch), minor)))
        target, source = pair if is_load else pair[::-1]
        places.write(machine, target, places.read(machine, source))
    machine.shared.barrier(machine.state.path, machine.token, is_of_warp=True)
    return Items()


def multiply(machine: Machine, arguments: Sequence[Value]) -> Value:
    result, *operands = (_fragment(machine, each) for each in arguments)
    held = [each.read(machine) for each in operands]
    sums = product(machine, [each.layout for each in operands], held, result.dtype)
    for element, total in zip(result.elements, sums, strict=True):
        places.write(machine, element, total)
    return Items()


def product(
    machine: Machine, layouts: Sequence[Layout], held: Sequence[Sequence[Number]], result: DType
) -> list[Number]:
    """A lane's elements of A B + C, from its elements of those."""
    (g, t), tile = lane(machine), layouts[2]
    dtype = result if held[2][0].type == result else f32
    terms = [[cast(cast(each.term, each.type), dtype) for each in operand] for operand in held]

    @functools.cache
    def row_of(operand: int, slab: int, group: Term) -> list[Term]:
        """The row that the lanes 4 * group to 4 * group + 3 have of the slab."""
        own = [term for index, term in enumerate(terms[operand]) if layouts[operand].place(index)[0] == slab]
        return [from_lane(machine, term, add(mul(group, 4), each)) for term in own for each in range(4)]

    order, sums = -1 if tile.is_transposed else 1, []
    left, right = (0, 1)[::order]
    for index, total in enumerate(terms[2]):
        row, column = tile.place(index)
        for pair in zip(row_of(left, row, g), row_of(right, column // 8 * 8, add(mul(t, 2), column % 2)), strict=True):
            total = apply("add", total, apply("mul", *pair[::order]))
        sums.append(numbers.typed(cast(total, result)))
    return sums
