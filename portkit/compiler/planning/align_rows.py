"""Fits tiles to Ascend, which moves rows in blocks of 32 bytes, or 512 between its cube and vector cores."""

import math
from collections.abc import Iterator
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.dtypes import DType
from portkit.ir.ranges import formula_range, next_power_of_two
from portkit.ir.variant import Variant
from portkit.profiles.model import Profile

_ROW_BYTES, _MIXED_ROW_BYTES = 32, 512
_CUBE_SIDE = 16
# Of L1's 512 KiB, for each of two operands that are double-buffered.
_OPERAND_BYTES = 128 << 10
# The unified buffer holds several tiles at once, with their masks and indices.
_LIVE_TILES = 6
_COMPUTED_BYTES = 4


def align_rows(tiled: TiledProgram, options: Options) -> TiledProgram:
    if not options.capabilities.aligned_row_transfers:
        return tiled
    return tiled.rewritten(lambda grid, tiling: ([(grid, _refit(grid, tiling, options))], []))


def _refit(grid: ir.Grid, tiling: Tiling, options: Options) -> Tiling:
    """Lengthens the rows that are loaded and stored, and shrinks what it can until the tiles fit again."""
    def_use, sizes = DefUse(grid), dict(tiling.sizes)
    pinned = {axis for axis in sizes if isinstance(axis, ir.LoopAxis) and axis.name in options.schedule.tiles}
    free = [axis for axis in sizes if isinstance(axis, ir.LoopAxis) or axis in tiling.streamed if axis not in pinned]
    least = dict.fromkeys(sizes, 1)
    for dot in def_use.dots.values():
        least |= {axis: max(least[axis], _CUBE_SIDE) for axis in dot.left.axes + dot.right.axes if axis != ir.UNIT}
        least[dot.left.axes[1]] = max(least[dot.left.axes[1]], _ROW_BYTES // dot.left.dtype.bytes)
    preferred = dict(least)
    for row, dtype, is_main in _rows(def_use, options.variant):
        if row in pinned:
            continue
        preferred[row] = max(preferred[row], _ROW_BYTES // dtype.bytes)
        if is_main:
            least[row] = max(least[row], _ROW_BYTES // dtype.bytes)
        if is_main and def_use.dots and row in free:
            bounds = (formula_range(size, options.variant).high for size in def_use.ceilings(row))
            longest = next_power_of_two(min(bounds, default=_MIXED_ROW_BYTES))
            preferred[row] = max(preferred[row], min(_MIXED_ROW_BYTES // dtype.bytes, longest))
        sizes[row] = max(sizes[row], preferred[row] if row in free else least[row])

    room = _room(def_use, options.profile, options.pressure)
    while large := [shape for shape, most in room if math.prod(sizes[axis] for axis in shape) > most]:
        candidates = [axis for axis in free if sizes[axis] > least[axis] and any(axis in shape for shape in large)]
        if not candidates:
            break
        sizes[max(candidates, key=lambda axis: (sizes[axis] > preferred[axis], sizes[axis]))] //= 2
    return replace(tiling, sizes=sizes)


def _rows(def_use: DefUse, variant: Variant) -> Iterator[tuple[ir.Axis, DType, bool]]:
    """Each access's axis along memory, and whether it is more than a vector beside matrices, which may be padded."""
    ranked = [(access, axes, len(axes) - axes.count(ir.UNIT)) for access, axes in def_use.accesses()]
    most = min(max((rank for _, _, rank in ranked), default=0), 2)
    for access, axes, rank in ranked:
        dim = def_use.contiguous_dim(access, variant.tensor(access.tensor).contiguous)
        if rank and (row := axes[-1 if dim is None else dim]) != ir.UNIT:
            yield row, access.tensor.dtype, rank >= most


def _room(def_use: DefUse, profile: Profile, pressure: int) -> list[tuple[tuple[ir.Axis, ...], int]]:
    """The most elements for each tile. An operand that goes straight from memory to the cube passes only through L1."""
    operands = [operand for dot in def_use.dots.values() for operand in (dot.left, dot.right)]
    direct = set()
    for operand in operands:
        source, _ = def_use.untransposed(operand)
        if isinstance(def_use.definitions.get(source), ir.Load) and def_use.use_counts[source] == 1:
            direct |= {operand, source}

    def most(value: ir.Value) -> int:
        if value in direct:
            return 2 * _OPERAND_BYTES // len(operands) // value.dtype.bytes
        return profile.shared_bytes // _LIVE_TILES // max(value.dtype.bytes, _COMPUTED_BYTES)

    return [(value.axes, most(value) >> pressure) for value in def_use.definitions]
