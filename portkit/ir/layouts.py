"""Which element of a tile each register of each thread holds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Digit:
    """One digit of a register, lane or warp number. Each count of it moves `stride` elements along `dim`.

    A digit is a bit, but for one odd repeat count on top of a dimension. With no `dim` it replicates.
    """

    dim: int | None
    stride: int = 0
    count: int = 2

    def before_repeats(self, dim: int, times: int) -> "Digit":
        if self.dim != dim:
            return self
        return replace(self, stride=self.stride // times) if self.stride >= times else REPLICATED


REPLICATED = Digit(None)
WORD_BYTES = 4


@dataclass(frozen=True)
class Layout:
    """Digits go from the least significant up. An element's coordinates are the sum of their moves."""

    registers: tuple[Digit, ...]
    lanes: tuple[Digit, ...]
    warps: tuple[Digit, ...] = ()

    @property
    def size(self) -> int:
        """Registers in a thread."""
        return math.prod(digit.count for digit in self.registers)

    @property
    def threads(self) -> tuple[Digit, ...]:
        """The bits of a thread's number in its block. Layouts equal in these differ only in register order."""
        return self.lanes + self.warps

    def extent(self, dim: int) -> int:
        return math.prod(digit.count for digit in self.registers + self.threads if digit.dim == dim)

    def run(self, dim: int) -> int:
        """How many neighbours along `dim` lie in consecutive registers."""
        length = 1
        for digit in self.registers:
            if digit != Digit(dim, length):
                break
            length *= 2
        return length

    def renamed(self, dims: Sequence[int | None]) -> "Layout":
        """Dimension n becomes `dims[n]`. For None it is dropped, and the threads along it hold copies."""

        def moved(digits: Iterable[Digit]) -> tuple[Digit, ...]:
            return tuple(
                REPLICATED if digit.dim is None or dims[digit.dim] is None else replace(digit, dim=dims[digit.dim])
                for digit in digits
            )

        registers = tuple(digit for digit in moved(self.registers) if digit != REPLICATED)
        return Layout(registers, moved(self.lanes), moved(self.warps))

    def before_repeats(self, dim: int, times: int) -> "Layout":
        """Of the tile whose elements are each repeated so many times along `dim` in this one."""
        registers, lanes, warps = (
            tuple(digit.before_repeats(dim, times) for digit in level)
            for level in (self.registers, self.lanes, self.warps)
        )
        return Layout(tuple(digit for digit in registers if digit != REPLICATED), lanes, warps)

    def without_dim(self, dim: int) -> "Layout":
        """After a reduction along `dim`: the threads along it hold copies."""
        highest = max((digit.dim or 0 for digit in self.registers + self.threads), default=0)
        return self.renamed([None if other == dim else other for other in range(highest + 1)])

    def without_digit(self, digit: Digit) -> "Layout":
        lanes, warps = (tuple(REPLICATED if one == digit else one for one in bits) for bits in (self.lanes, self.warps))
        return Layout(tuple(one for one in self.registers if one != digit), lanes, warps)

    def running_along(self, dim: int) -> "Layout":
        """The same elements in each thread, with its neighbours along `dim` in consecutive registers."""
        run: list[Digit] = []
        while (digit := Digit(dim, 1 << len(run))) in self.registers:
            run.append(digit)
        return replace(self, registers=(*run, *(digit for digit in self.registers if digit not in run)))

    def __str__(self) -> str:
        def emit(digits: tuple[Digit, ...]) -> str:
            return " ".join(
                "*" if d.dim is None else f"{d.dim}:{d.stride}" + (f"x{d.count}" if d.count != 2 else "")
                for d in digits
            )

        return f"registers[{emit(self.registers)}] lanes[{emit(self.lanes)}] warps[{emit(self.warps)}]"


def digits(dim: int, stride: int, extent: int) -> tuple[Digit, ...]:
    """The digits that step along `dim` from `stride` up to `extent`."""
    found = []
    while extent // stride % 2 == 0 and stride < extent:
        found.append(Digit(dim, stride))
        stride *= 2
    if stride < extent:
        found.append(Digit(dim, stride, extent // stride))
    return tuple(found)


def lane_trades(old: Layout, new: Layout, item_bytes: int) -> list[tuple[int, Digit, Digit]] | None:
    """The lane bits that shuffles must trade for register digits, each with its digit before and after.

    None if the layouts differ in more than that, or if the elements of a word would have to part.
    """
    per_word = WORD_BYTES // item_bytes
    word = old.registers[: per_word.bit_length() - 1]
    if per_word < 1 or old.warps != new.warps or any(digit.count != 2 for digit in word):
        return None
    trades = [(bit, a, b) for bit, (a, b) in enumerate(zip(old.lanes, new.lanes, strict=True)) if a != b]
    movable = old.registers[len(word) :]
    return trades if all(before != REPLICATED and after in movable for _, before, after in trades) else None


def shared_lane_bit(old: Layout, new: Layout, item_bytes: int) -> int | None:
    """If the layouts differ only in that pairs of lanes hold what both did, the bit that tells a pair apart."""
    changed = [bit for bit, (a, b) in enumerate(zip(old.threads, new.threads, strict=True)) if a != b]
    has_words = item_bytes <= WORD_BYTES and lane_trades(old, old, item_bytes) is not None
    if len(changed) != 1 or changed[0] >= len(old.lanes) or not has_words or old.size * item_bytes < WORD_BYTES:
        return None
    return changed[0] if new.lanes[changed[0]] == REPLICATED and old.lanes[changed[0]] in new.registers else None


def blocked(shape: Sequence[int], fastest: int, run: int, lanes: int, warps: int) -> Layout:
    """Runs along `fastest` in registers, then neighbouring threads, so that global accesses coalesce."""
    order = sorted(range(len(shape)), key=lambda dim: (dim != fastest, -dim))
    every = [digit for dim in order for digit in digits(dim, 1, shape[dim])]
    bits = [digit for digit in every if digit.count == 2]
    lane_bits, warp_bits = lanes.bit_length() - 1, warps.bit_length() - 1
    in_run = [digit for digit in bits if digit.dim == fastest and digit.stride < run]
    free = [digit for digit in bits if digit not in in_run]
    in_lanes, free = free[:lane_bits], free[lane_bits:]
    # Warps take separate rows first, so that a reduction along a row needs no shared memory.
    in_warps = sorted(free, key=lambda digit: digit.dim == fastest)[:warp_bits]
    return Layout(
        tuple(digit for digit in every if digit not in in_lanes + in_warps),
        (*in_lanes, *[REPLICATED] * (lane_bits - len(in_lanes))),
        (*in_warps, *[REPLICATED] * (warp_bits - len(in_warps))),
    )
