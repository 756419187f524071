"""What a grid with no matmuls asks of its blocks, judged by how it moves memory. The figures are from Hopper."""

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.ranges import next_power_of_two
from portkit.ir.variant import Variant

_ELEMENTS_PER_THREAD = 32
VECTOR_ELEMENTS = 8
# The least that pays for starting a block.
_LEAST_BLOCK_BYTES, _LEAST_BLOCK_ELEMENTS = 3072, 512
# A row of a tile is long enough at 1024 elements: past that, more rows spare the warps a joint reduction.
_ROW_ELEMENTS, _STENCIL_ROW_ELEMENTS = 1024, 128
_SCATTERED_ELEMENTS = 8192
# Along rows of different lengths, a short tile wastes the least. This is one sector of 32-bit elements.
RAGGED_TILE = 8
_COSTLY_OPERATIONS = frozenset(("div", "sqrt", "pow", "exp", "log", "tanh", "sigmoid", "erf", "sin", "cos", "uniform"))
_REPEATING_ROW_ELEMENTS = 256
# A small tile keeps a record in the cache from one field's access to the next.
_MOST_FIELDS, _FIELD_BLOCK_ELEMENTS = 4, 256


class Traffic:
    def __init__(self, def_use: DefUse, options: Options) -> None:
        self._def_use, self._profile, variant = def_use, options.profile, options.variant
        self._has_cheap_blocks = options.capabilities.cheap_blocks
        accesses = [(access, axes, len(axes) - axes.count(ir.UNIT)) for access, axes in def_use.accesses()]
        most = max((rank for _, _, rank in accesses), default=0)
        # A vector beside a matrix moves too little to matter.
        self._main = [(access, axes) for access, axes, rank in accesses if rank == most]
        self.is_misaligned = any(not variant.tensor(access.tensor).aligned for access, _ in self._main)
        self.axes_along_memory = {
            axes[dim]
            for access, axes in self._main
            if (dim := def_use.contiguous_dim(access, variant.tensor(access.tensor).contiguous)) is not None
        }
        by_field = {axis for access, axes in self._main if (axis := _record_axis(def_use, variant, access, axes))}
        self._is_by_field = bool(by_field) and self._has_cheap_blocks and not (def_use.loops or def_use.dots)
        if self._is_by_field:
            self.axes_along_memory |= by_field
        # Loops that run as far as the longest of a tile's rows, as a sparse matrix's do.
        self.ragged_axes = {
            index
            for index, loop in def_use.loops.items()
            if isinstance(index, ir.LoopAxis)
            and index not in self.axes_along_memory
            and any(isinstance(def_use.definitions.get(one), ir.Reduce) for one in def_use.sources(loop.stop))
        }

    def tile_elements(self, *, is_serial: bool) -> int:
        usual = self._profile.defaults.tile_elements
        if self._scatters():
            return max(usual, _SCATTERED_ELEMENTS << self._has_cheap_blocks)
        if self._takes_short_steps():
            return usual // 2
        if self._is_by_field:
            return _FIELD_BLOCK_ELEMENTS
        if not self._streams_through(is_serial):
            return usual
        moved = sum(access.tensor.dtype.bytes for access, _ in self._main)
        least = 2 * _LEAST_BLOCK_ELEMENTS if self._shares_rows() or self._repeats_work() else _LEAST_BLOCK_ELEMENTS
        return min(max(next_power_of_two(_LEAST_BLOCK_BYTES // moved), least), usual)

    def row_elements(self) -> int:
        if self._shares_rows():
            return _STENCIL_ROW_ELEMENTS
        return _REPEATING_ROW_ELEMENTS if self._repeats_work() else _ROW_ELEMENTS

    def warps(self, elements: int, *, is_serial: bool) -> int:
        lanes, usual = self._profile.lanes, self._profile.defaults.warps
        full = next_power_of_two(elements // (lanes * _ELEMENTS_PER_THREAD))
        if self._is_by_field and elements <= _FIELD_BLOCK_ELEMENTS:
            return max(min((elements & -elements) // lanes, usual), 1)
        if self._scatters():
            wanted = max(2 * full, usual)
        elif self.ragged_axes:
            # Each load waits for the one before it, so only more threads keep the memory busy.
            wanted = max(4 * full, usual)
        elif self._repeats_work() and not is_serial:
            wanted = full
        elif self._carries_a_row():
            wanted = max(full, min(2 * full, 2 * usual), usual)
        else:
            wanted = max(full, min(2 * full, usual) if self._streams_through(is_serial) else usual)
        return min(wanted, max((elements & -elements) // (lanes * VECTOR_ELEMENTS), 1))

    def _streams_through(self, is_serial: bool) -> bool:
        """Whether a program only loads, computes and stores. Many small blocks do that best, if they are cheap."""
        is_plain = not (is_serial or self._def_use.dots) and len(self.axes_along_memory) == 1
        return self._has_cheap_blocks and is_plain

    def _scatters(self) -> bool:
        """Then a large tile lets a block add up its own terms first."""
        return not self._def_use.dots and any(
            store.atomic_add and store.tensor.dtype.is_integer and index.axes and not self._def_use.as_slice(index)
            for store in self._def_use.stores
            for index in store.indices
        )

    def _takes_short_steps(self) -> bool:
        """Whether every loop goes a few elements at a time, so that more blocks do better than larger ones."""
        def_use = self._def_use
        is_stepwise = all(isinstance(index, ir.Value) or index in self.ragged_axes for index in def_use.loops)
        return self._has_cheap_blocks and bool(def_use.loops) and is_stepwise and not def_use.dots

    def _carries_a_row(self) -> bool:
        """Few such blocks fit on a multiprocessor, so each needs more warps to keep its loads coming."""
        carried = (axis for loop in self._def_use.loops.values() for c in loop.carries for axis in c.inside.axes)
        is_wide = any(isinstance(axis, ir.WholeAxis) and axis != ir.UNIT for axis in carried)
        return self._has_cheap_blocks and is_wide

    def _repeats_work(self) -> bool:
        """Whether something costly is worked out for each column, which a thread that has several rows does once."""
        spans = [
            set(value.axes) - {ir.UNIT}
            for value, one in self._def_use.definitions.items()
            if isinstance(one, ir.Elementwise) and one.operation in _COSTLY_OPERATIONS
        ]
        has_rows = any(set(axes) - {ir.UNIT} > self.axes_along_memory for _, axes in self._main)
        is_tiled = self.axes_along_memory <= set(self._def_use.grid.indices)
        return (
            has_rows
            and is_tiled
            and self._streams_through(bool(self._def_use.loops))
            and self.axes_along_memory in spans
        )

    def _shares_rows(self) -> bool:
        """Whether neighbouring rows load the same elements, as in a stencil."""
        return any(
            along.shifted and axes[along.dim] not in self.axes_along_memory
            for access, axes in self._main
            for along in filter(None, map(self._def_use.as_slice, access.indices))
        )


def _record_axis(
    def_use: DefUse, variant: Variant, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...]
) -> ir.Axis | None:
    """The axis along which an access takes one field of each record, as `z[i, 0]` does of complex numbers."""
    last = variant.tensor(access.tensor).contiguous
    if not last or access.indices[last].axes or not isinstance(fields := access.tensor.shape[last], int):
        return None
    dim = def_use.contiguous_dim(access, last - 1)
    return axes[dim] if dim is not None and fields <= _MOST_FIELDS else None
