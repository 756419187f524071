"""Fits tiles to Ascend, which moves rows in blocks of 32 bytes, or 512 between its cube and vector cores."""

import math
from collections.abc import Iterator
from dataclasses import replace

from portkit.backends.protocol import Job
from portkit.compiler.passes.choose_tiles import Tiling
from portkit.compiler.passes.ranges import formula_range, next_power_of_two
from portkit.compiler.passes.survey import Survey
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType
from portkit.ir.variant import Variant
from portkit.profiles.model import Profile

_ROW_BYTES, _MIXED_ROW_BYTES = 32, 512
_CUBE_SIDE = 16
# Of L1's 512 KiB, for each of two operands that are double-buffered.
_OPERAND_BYTES = 128 << 10
# The unified buffer holds several tiles at once, with their masks and indices.
_LIVE_TILES = 6
_COMPUTED_BYTES = 4


def is_ascend(profile: Profile) -> bool:
    return profile.vendor == "huawei"


def cores_for(grid: ir.Grid, profile: Profile) -> int:
    """A program that has a `dot` takes a cube core and its two vector cores."""
    return max(profile.units // 2, 1) if Survey(grid).dots else profile.units


def refit(job: Job, pressure: int, grid: ir.Grid, tiling: Tiling) -> Tiling:
    """Lengthens the rows that are loaded and stored, and shrinks what it can until the tiles fit again."""
    survey, sizes = Survey(grid), dict(tiling.sizes)
    pinned = {axis for axis in sizes if isinstance(axis, ir.LoopAxis) and axis.name in job.schedule.tiles}
    free = [axis for axis in sizes if isinstance(axis, ir.LoopAxis) or axis in tiling.streamed if axis not in pinned]
    least = dict.fromkeys(sizes, 1)
    for dot in survey.dots.values():
        least |= {axis: max(least[axis], _CUBE_SIDE) for axis in dot.left.axes + dot.right.axes if axis != ir.UNIT}
        least[dot.left.axes[1]] = max(least[dot.left.axes[1]], _ROW_BYTES // dot.left.dtype.bytes)
    preferred = dict(least)
    for row, dtype, is_main in _rows(survey, job.variant):
        if row in pinned:
            continue
        preferred[row] = max(preferred[row], _ROW_BYTES // dtype.bytes)
        if is_main:
            least[row] = max(least[row], _ROW_BYTES // dtype.bytes)
        if is_main and survey.dots and row in free:
            bounds = (formula_range(size, job.variant).high for size in survey.ceilings(row))
            longest = next_power_of_two(min(bounds, default=_MIXED_ROW_BYTES))
            preferred[row] = max(preferred[row], min(_MIXED_ROW_BYTES // dtype.bytes, longest))
        sizes[row] = max(sizes[row], preferred[row] if row in free else least[row])

    room = _room(survey, job.profile, pressure)
    while large := [shape for shape, most in room if math.prod(sizes[axis] for axis in shape) > most]:
        candidates = [axis for axis in free if sizes[axis] > least[axis] and any(axis in shape for shape in large)]
        if not candidates:
            break
        sizes[max(candidates, key=lambda axis: (sizes[axis] > preferred[axis], sizes[axis]))] //= 2
    return replace(tiling, sizes=sizes)


def _rows(survey: Survey, variant: Variant) -> Iterator[tuple[ir.Axis, DType, bool]]:
    """Each access's axis along memory, and whether it is more than a vector beside matrices, which may be padded."""
    ranked = [(access, axes, len(axes) - axes.count(ir.UNIT)) for access, axes in survey.accesses()]
    most = min(max((rank for _, _, rank in ranked), default=0), 2)
    for access, axes, rank in ranked:
        dim = survey.contiguous_dim(access, variant.tensor(access.tensor).contiguous)
        if rank and (row := axes[-1 if dim is None else dim]) != ir.UNIT:
            yield row, access.tensor.dtype, rank >= most


def _room(survey: Survey, profile: Profile, pressure: int) -> list[tuple[tuple[ir.Axis, ...], int]]:
    """The most elements for each tile. An operand that goes straight from memory to the cube passes only through L1."""
    operands = [operand for dot in survey.dots.values() for operand in (dot.left, dot.right)]
    direct = set()
    for operand in operands:
        source, _ = survey.untransposed(operand)
        if isinstance(survey.definitions.get(source), ir.Load) and survey.use_counts[source] == 1:
            direct |= {operand, source}

    def most(value: ir.Value) -> int:
        if value in direct:
            return 2 * _OPERAND_BYTES // len(operands) // value.dtype.bytes
        return profile.shared_bytes // _LIVE_TILES // max(value.dtype.bytes, _COMPUTED_BYTES)

    return [(value.axes, most(value) >> pressure) for value in survey.definitions]
