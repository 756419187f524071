"""How an operand of `dot` lies in shared memory."""

import functools
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.expressions import Expr, lift
from portkit.ir.dtypes import DType
from portkit.ir.layouts import Digit, Layout
from portkit.ir.variant import VECTOR_BYTES

# One pass over all the banks.
BANK_BYTES = 128
_SWIZZLE_ROWS = 8
TILE_ALIGNMENT = BANK_BYTES * _SWIZZLE_ROWS


@dataclass(frozen=True)
class SharedLayout:
    """Panels of up to 128 bytes along `inner`. Within one, each row's 16-byte pieces are permuted by its number.

    Eight rows' pieces at one column then fall in different banks. TMA and wgmma use the same arrangement.
    """

    dtype: DType
    shape: tuple[int, ...]
    inner: int
    # The first element, which moves from one stage of a buffer to the next.
    base: Expr = lift(0)  # noqa: RUF009 (immutable)
    # A permutation of its own, where no hardware fixes one: a bit of the row's number, and what it XORs the place with.
    swizzle: tuple[tuple[int, int], ...] | None = None
    # In place of panels, the digits of an element's offset, where a matrix instruction fixes them.
    order: tuple[Digit, ...] = ()

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.shape[self.inner]

    @property
    def panel(self) -> int:
        """Elements in a row of a panel."""
        length = self.shape[self.inner]
        return min(length & -length, BANK_BYTES // self.dtype.bytes)

    @property
    def panel_bytes(self) -> int:
        return self.panel * self.dtype.bytes

    @property
    def is_swizzled(self) -> bool:
        return self.panel_bytes > VECTOR_BYTES and self.rows % _SWIZZLE_ROWS == 0

    def transposed(self) -> Self:
        order = Layout(self.order, ()).renamed((1, 0)).registers
        return replace(self, shape=self.shape[::-1], inner=1 - self.inner, order=order)

    def offset(self, cursor: Cursor, *, swizzle: bool = True) -> Expr:
        if self.order:
            return self.base + cursor.number(self.order)
        if self.swizzle:
            return self._own_offset(cursor, self.swizzle)

        def on(dim: int, low: int, high: int) -> Expr:
            """The cursor's coordinate along `dim`, keeping only the digits with strides from `low` up to `high`."""
            kept = {d: field for d, field in cursor.fields.items() if d.dim == dim and low <= d.stride < high}
            return replace(cursor, fields=kept).coordinate(dim)

        outer, length = 1 - self.inner, self.shape[self.inner]
        column, rows_per_pass = on(self.inner, 1, self.panel), BANK_BYTES // self.panel_bytes
        start = self.base + on(self.inner, self.panel, length) * self.rows
        if swizzle and self.swizzle is None and self.is_swizzled:
            piece = VECTOR_BYTES // self.dtype.bytes
            column = column ^ on(outer, rows_per_pass, _SWIZZLE_ROWS) // rows_per_pass * piece
        return start + cursor.coordinate(outer) * self.panel + column

    def _own_offset(self, cursor: Cursor, swizzle: tuple[tuple[int, int], ...]) -> Expr:
        """The unrolled digits that nothing permutes are added last, which makes them the instruction's own offset."""
        permuted = functools.reduce(operator.or_, (mask for _, mask in swizzle))
        moves = {Digit(1 - self.inner, stride): mask for stride, mask in swizzle}

        def step(digit: Digit) -> int:
            if digit.dim != self.inner:
                return digit.stride * self.panel
            return digit.stride * (1 if digit.stride < self.panel else self.rows)

        def total(these: Iterable[Digit]) -> Expr:
            return cursor.weighted({digit: step(digit) for digit in these})

        last = [
            digit
            for digit in cursor.fields
            if digit not in cursor.threads and not (digit.count == 2 and step(digit) & permuted)
        ]
        place = total(digit for digit in cursor.fields if digit not in last)
        for digit, mask in moves.items():
            place = place ^ cursor.number([digit]) * mask
        return self.base + place + total(last)
