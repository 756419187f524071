"""The values that cases are tried on: edges first, each pair of them for two operands, and then random ones."""

import functools
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from portkit.translators.census.cases import Case, Operand

Values = NDArray[Any]
SLOT_BYTES = 32
SCALARS: dict[str, np.dtype[Any]] = {
    name: np.dtype(dtype)
    for name, dtype in {
        "bool": "?",
        "char": "i1",
        "signed char": "i1",
        "unsigned char": "u1",
        "short": "i2",
        "unsigned short": "u2",
        "int": "i4",
        "unsigned": "u4",
        "long": "i8",
        "unsigned long": "u8",
        "long long": "i8",
        "unsigned long long": "u8",
        "float": "f4",
        "double": "f8",
        "__half": "f2",
        "__nv_bfloat16": ml_dtypes.bfloat16,
    }.items()
}
# This many edges are tried in every pair.
_PAIRED = 24
_SPECIAL = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 0.5, -1.5, 2.0, 2.5, -3.0, 0.1)
# Where a conversion starts to overflow, to tie or to vanish, and where a function changes its method.
_THRESHOLDS = (
    *(-0.5, 0.25, 0.75, 1.25, 1.75, 3.5, 5.0, 6.0, 7.5, 7.75, 28.0, 30.0, 448.0, 464.0, 480.0, 57344.0, 61440.0),
    *(127.5, -128.5, 255.5, 300.0, 32767.5, -32768.5, 65504.0, 65520.0, 65535.5, 1e5, 1e10, -1e10, 1e20),
    *(2.0**power for power in (-149, -134, -133, -127, -126, -25, -24, -17, -14, -10, -9, 23, 24, 31, 32, 52, 63, 64)),
    *(-(2.0**31), -(2.0**63), 1 + 2**-8, 1 + 2**-11, 1 + 2**-24, 1 + 3 * 2**-8, 1 + 3 * 2**-11, 1.0625, 1.125),
    *(math.pi, math.pi / 2, -math.pi / 4, 8.0, 11.09, -17.0, 35.0, 88.7, -103.0, 171.6, 709.7, -745.0, -10.5, 26.6),
)
_SMALL_INTEGERS = (0, 1, -1, 2, 3, 7, 31, 32, 33, 63, 64, 127, 128, 255, -2, -32)
_DOMAINS: dict[str, Sequence[int]] = {
    "lane": range(32),
    "order": range(13),
    "count": [*range(72), 127, 128, 255, 256, 257, 288, -1, -31, -32, -33, 2**31, 2**32 + 1],
    "offset": range(-33, 34),
    "few": range(3),
}


@dataclass(frozen=True)
class Row:
    """The values of one operand. They depend on where it stands, and on whether it stands alone."""

    operand: Operand
    position: int
    is_alone: bool

    def values(self, count: int) -> Values:
        """One line for each sample, and a column for each member. A larger count only adds samples."""
        return _values(self, count)

    def slots(self, count: int) -> bytes:
        packed = np.ascontiguousarray(self.values(count)).view(np.uint8)
        return np.pad(packed, ((0, 0), (0, SLOT_BYTES - packed.shape[1]))).tobytes()


def rows_of(case: Case) -> list[Row]:
    return [Row(operand, position, len(case.operands) == 1) for position, operand in enumerate(case.operands)]


def layout(type: str) -> tuple[np.dtype[Any], int] | None:
    """The members' type and their number, or None if a case cannot take the type."""
    type = type.removeprefix("const ").removesuffix("&")
    if type in SCALARS:
        return SCALARS[type], 1
    if match := re.fullmatch(r"(u?)(char|short|int|long|longlong|float|double)([1-4])(?:_\d\da)?", type):
        scalar = "unsigned " * bool(match[1]) + match[2].replace("longlong", "long")
        return SCALARS[scalar.replace("unsigned int", "unsigned")], int(match[3])
    if match := re.fullmatch(r"(__half|__nv_bfloat16)(2?)(?:_raw)?", type):
        return SCALARS[match[1]], int(match[2] or 1)
    if match := re.fullmatch(r"cu(Float|Double|)Complex", type):
        return SCALARS[match[1].lower() or "float"], 2
    if match := re.fullmatch(r"__nv_fp([468])(?:x([24]))?_\w+", type):
        return np.dtype(f"u{max(int(match[2] or 1) // (2 if match[1] == '4' else 1), 1)}"), 1
    return (SCALARS["unsigned"], 3) if type == "dim3" else None


def is_floating(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"


@functools.cache
def _values(row: Row, count: int) -> Values:
    found = layout(row.operand.type)
    assert found, row
    dtype, members = found
    with np.errstate(all="ignore"):
        return np.stack([_member(row, dtype, member, count) for member in range(members)], axis=1)


def _member(row: Row, dtype: np.dtype[Any], member: int, count: int) -> Values:
    stream = 4 * row.position + member
    if row.operand.domain:
        domain = np.array(_DOMAINS[row.operand.domain]).astype(dtype)
        return domain[(np.arange(count) if stream == 0 else _noise(stream, count)) % len(domain)]
    edges, index = _edges(dtype), np.arange(_PAIRED**2)
    if row.is_alone:
        picked = np.roll(edges, 5 * member)
    elif row.position < 2:
        # Backwards in the other members, so that equal operands meet there too.
        picked = edges[(index // _PAIRED**row.position % _PAIRED)[:: -1 if member % 2 else 1]]
    else:
        picked = edges[_noise(stream, len(index)) % _PAIRED]
    random = _random(dtype, stream, count)
    if row.position:
        # Some are close to the first operand, or cancel the product of the first two.
        first, second = _random(dtype, member, count), _random(dtype, member + 4, count)
        related = first if row.position == 1 or not is_floating(dtype) else -first * second
        nudged = related.view(f"u{dtype.itemsize}") ^ (_noise(stream, count) % 2).astype(f"u{dtype.itemsize}")
        random = np.where(np.arange(count) % 8 == row.position, nudged.view(dtype), random)
    return np.concatenate([picked, random[len(picked) :]])[:count]


def _edges(dtype: np.dtype[Any]) -> Values:
    if dtype.kind == "b":
        return np.equal(np.arange(_PAIRED) % 2, 1)
    if is_floating(dtype):
        info = ml_dtypes.finfo(dtype)
        tiny, least, most, step = map(float, (info.smallest_subnormal, info.smallest_normal, info.max, info.eps))
        extremes = (tiny, tiny - least, least, most, -most, 1 + step, 1 - step / 2, step / 2, 2 / step + 2)
        first = np.array([*_SPECIAL, *extremes, 3 * math.sqrt(most), math.sqrt(least) / 3]).astype(dtype)
        bits = np.array(_THRESHOLDS).astype(dtype).view(f"u{dtype.itemsize}")
        return np.concatenate([first, *(each.view(dtype) for each in (bits, bits - 1, bits + 1))])
    top = 1 << 8 * dtype.itemsize - 1
    patterns = (top, top - 1, top + 1, 0x8080808080808080, 0x7F7F7F7F7F7F7F7F, 0x80007FFF, 0x01FF807F, 0xFFFFFF)
    # Just beside the ties of every floating-point format.
    powers = [(sign, power) for power in (8, 11, 15, 16, 24, 25, 31, 32, 53, 54, 62) for sign in (1, -1)]
    ties = (sign * ((1 << power) + near) for (sign, power), near in itertools.product(powers, (-1, 1, 3)))
    double_ties = ((1 << power) + (1 << power - bits) + 1 for power in (30, 62) for bits in (8, 11, 24))
    values = [*_SMALL_INTEGERS, *patterns, *(range(256) if dtype.itemsize == 1 else (*ties, *double_ties))]
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


def _random(dtype: np.dtype[Any], stream: int, count: int) -> Values:
    bits, choice = _noise(16 + stream, count), _noise(32 + stream, count)
    if dtype.kind == "b":
        return np.asarray(bits % 2 == 1)
    if not is_floating(dtype):
        width = 8 * dtype.itemsize
        shift = np.where(choice % 2, choice // 2 % width, 0) + (64 - width)
        return np.asarray((bits.view(np.int64) >> shift.astype(np.int64)).astype(dtype))
    fraction = (bits >> 11).astype(np.float64) / 2**53
    info, kind, rest = ml_dtypes.finfo(dtype), choice % 8, (choice >> 8).astype(np.int64)
    lowest = info.minexp - info.nmant
    exponent = np.where(kind == 0, lowest + rest % (info.maxexp - lowest), rest % 14 - 7).astype(np.int32)
    magnitude = np.select([kind < 5, kind < 7], [np.ldexp(1 + fraction, exponent), fraction], rest % 4096 / 4)
    return np.asarray(np.where(choice >> 3 & 3, magnitude, -magnitude).astype(dtype))


def _noise(stream: int, count: int) -> NDArray[np.uint64]:
    """A hash of each sample's number. NumPy's generators may change from release to release, and this must not."""
    bits = (np.arange(count, dtype=np.uint64) + np.uint64(stream + 1 << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(multiplier)
    return np.asarray(bits ^ bits >> np.uint64(31))
