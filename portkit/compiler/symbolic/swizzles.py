"""Finds the permutation of a shared tile under which the lanes that are served together use different banks.

Every lane's address is an XOR of its number's bits' addresses, so conflicts are a matter of linear dependence.
"""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence

from portkit.compiler.symbolic.shared_layouts import SharedLayout
from portkit.ir.layouts import Digit, Layout
from portkit.ir.variant import VECTOR_BYTES

_WORD_BYTES = 4
# Each element is written once and read by several warps.
_READ_WEIGHT = 4


def choose_swizzle(
    tile: SharedLayout, written: Layout, reads: Sequence[Layout], wide_read_lanes: Sequence[int]
) -> tuple[tuple[int, int], ...]:
    """For `SharedLayout.swizzle`."""
    banks = VECTOR_BYTES << len(wide_read_lanes)
    if tile.panel_bytes < VECTOR_BYTES or tile.rows * tile.panel_bytes % banks:
        return ()
    groups = [(1, _served_together(tile, written, None, banks))]
    groups += [(_READ_WEIGHT, _served_together(tile, layout, wide_read_lanes, banks)) for layout in reads]
    # What a bit of the row's number may do to the place of a 16-byte piece, the simplest first.
    choices = sorted(range(0, banks, VECTOR_BYTES), key=int.bit_count)
    moves: dict[int, int] = {}
    for row in (1 << bit for bit in range((tile.rows & -tile.rows).bit_length() - 1)):
        if (address := row * tile.panel_bytes) >= banks:
            costs = [
                sum(weight * _conflicts(group, moves | {address: move}, 2 * address, banks) for weight, group in groups)
                for move in choices
            ]
            moves[address] = choices[costs.index(min(costs))]
    return tuple((address // tile.panel_bytes, move // tile.dtype.bytes) for address, move in moves.items() if move)


def _served_together(
    tile: SharedLayout, layout: Layout, wide_lanes: Sequence[int] | None, bank_bytes: int
) -> list[int]:
    """The addresses whose XORs are those of one cycle's words, if the first is at 0 and nothing is permuted."""
    item = tile.dtype.bytes
    width = max(min(layout.run(tile.inner) * item, VECTOR_BYTES), _WORD_BYTES)
    masks = wide_lanes if wide_lanes and width == VECTOR_BYTES else _powers(1, bank_bytes // width)

    def address(digit: Digit) -> int:
        if digit.dim is None:
            return 0
        if digit.dim != tile.inner:
            return digit.stride * tile.panel_bytes
        return digit.stride * item * (1 if digit.stride < tile.panel else 1 << tile.rows.bit_length())

    lanes = [_xor(address(digit) for bit, digit in enumerate(layout.lanes) if mask >> bit & 1) for mask in masks]
    return [*_powers(_WORD_BYTES, width), *(lane - lane % _WORD_BYTES for lane in lanes)]


def _conflicts(group: Sequence[int], moves: Mapping[int, int], decided_below: int, bank_bytes: int) -> int:
    """The logarithm of the cycles that it takes, among the addresses whose every bit has its move."""
    words = [word for word in _basis(group) if word < decided_below]
    banks = [word % bank_bytes ^ _xor(move for bit, move in moves.items() if word & bit) for word in words]
    return len(words) - len(_basis(banks))


def _basis(vectors: Iterable[int]) -> list[int]:
    """Independent vectors with the same XORs, each with a highest bit of its own."""
    found: list[int] = []
    for vector in vectors:
        if reduced := functools.reduce(lambda rest, one: min(rest, rest ^ one), found, vector):
            found.append(reduced)
    return found


def _powers(first: int, end: int) -> list[int]:
    return [1 << bit for bit in range(first.bit_length() - 1, end.bit_length() - 1)]


def _xor(numbers: Iterable[int]) -> int:
    return functools.reduce(operator.xor, numbers, 0)
