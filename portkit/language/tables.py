"""Looks up a constant tuple or array at indices that the kernel computes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DTYPES, DType, boolean, i32, i64
from portkit.ir.operations import Array
from portkit.language import indexing
from portkit.language.arithmetic import compute, select
from portkit.language.builder import Block, Builder
from portkit.language.constants import LONGEST_TABLE
from portkit.language.values import Operand, TileIndex, describe, integer
from portkit.support.errors import SpecError

# A longer table is written to scratch by a launch of its own, one entry to a statement.
_LONGEST_CHOICE = 16


def as_table(owner: Any) -> Array | None:
    """If it is all numbers."""

    def is_numeric(item: Any) -> bool:
        return all(map(is_numeric, item)) if isinstance(item, tuple) else isinstance(item, int | float)

    if isinstance(owner, np.ndarray):
        return (
            owner
            if owner.dtype.kind in "biuf" or any(owner.dtype.name == x.array_name for x in DTYPES.values())
            else None
        )
    try:
        table = np.array(owner) if isinstance(owner, tuple) and is_numeric(owner) else None
    except ValueError:
        return None
    return table if table is not None and table.dtype.kind in "bif" else None


def look_up(builder: Builder, table: Array, subscript: Any) -> ir.Value:
    """Indexes as a tensor's `[]` does."""
    if table.size > LONGEST_TABLE:
        raise SpecError(f"a table may have {LONGEST_TABLE} entries, and this has {table.size}", "pass it as a tensor")
    dtype = _dtype(builder, table)
    if table.ndim != 1 or not 0 < table.size <= _LONGEST_CHOICE or not isinstance(subscript, ir.Value | TileIndex):
        return indexing.load(builder, _written(builder, table, dtype), subscript)
    index = indexing.positions_of(builder, subscript) if isinstance(subscript, TileIndex) else subscript
    integer(index, f"an index into {describe(tuple(table))}")

    def chosen(entries: Sequence[Any]) -> Operand:
        if len(entries) == 1:
            return builder.convert(entries[0], dtype)
        half = 1 << (len(entries) - 1).bit_length() - 1
        is_upper = compute(builder, "ne", compute(builder, "and", index, half), 0)
        return select(builder, is_upper, chosen(entries[half:]), chosen(entries[:half]))

    inside = indexing.in_range(builder, [index], table.shape)
    return builder.value(select(builder, inside, chosen(_numbers(table)), builder.convert(0, dtype)))


def _numbers(table: Array) -> list[Any]:
    return list((table if table.dtype.kind in "biu" else table.astype(np.float64)).ravel().tolist())


def _dtype(builder: Builder, table: Array) -> DType:
    """Python's own floats and integers adapt, as literals do."""
    if table.dtype.kind == "b":
        return boolean
    if table.dtype == np.float64:
        return builder.default_float
    named = next((dtype for dtype in DTYPES.values() if dtype.array_name == table.dtype.name), i64)
    fits = named == i64 and all(i32.limits[0] <= number <= i32.limits[1] for number in _numbers(table))
    return i32 if fits else named


def _written(builder: Builder, table: Array, dtype: DType) -> ir.Tensor:
    if (key := (dtype, table.shape, table.tobytes())) not in builder.tables:
        tensor = builder.tables[key] = builder.new_scratch("table", dtype, table.shape)
        outer, builder.blocks = builder.blocks, [block := Block()]
        for place, number in zip(np.ndindex(table.shape), _numbers(table), strict=True):
            indices = tuple(builder.convert(at, i64) for at in place)
            block.statements.append(ir.Store(tensor, indices, builder.convert(number, dtype), ()))
        builder.blocks = outer
        builder.first_grids.append(ir.Grid((ir.Value(i64, (), "cell"),), (1,), tuple(block.statements)))
    return builder.tables[key]
