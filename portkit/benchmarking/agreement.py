"""Compares results at full size, where the oracle would take too long. They stay on the device."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from portkit.checking.flow import Flow
from portkit.checking.oracle.intervals import format_of
from portkit.ir import nodes as ir
from portkit.ir.dtypes import f16

_CHUNK_ELEMENTS = 1 << 26
_POISON_BYTE = 0x5A
# Long sums in another order lose more than a few roundings of a wide float.
_LEAST_TOLERANCE = {4: 1e-4, 8: 1e-10}
# An integer that is rounded from a float, or an argmax of near equals, may fall either way.
_SHARE_OF_TIES = 1e-3


def poison(tensor: Any) -> None:
    """NaN for floats, so that an element that is not written cannot pass for a result."""
    tensor.view(-1).view(torch.uint8).fill_(
        1 if tensor.dtype == torch.bool else 0xFF if tensor.is_floating_point() else _POISON_BYTE
    )


def disagreement(flow: Flow, found: Mapping[str, Any], expected: Mapping[str, Any]) -> str | None:
    """What is wrong with `found`, if anything. The tolerance comes from the narrowest float in the program."""
    floats = {value.dtype for value in flow.definitions if value.dtype.is_float and value.axes}
    # An fp8 input is exact, and loosens nothing.
    rounded = {value.dtype for value, made in flow.definitions.items() if isinstance(made, ir.Cast)}
    floats = {dtype for dtype in floats if dtype.bytes > 1 or dtype in rounded}
    floats |= {f16 for dot in flow.dots if dot.precision == "tf32"}
    tolerances = (max(8 * format_of(dtype).roundoff, _LEAST_TOLERANCE.get(dtype.bytes, 0)) for dtype in floats)
    tolerance = max(tolerances, default=0)
    racing = {store.tensor.name for store in flow.scatters}
    # Rounding may move a few of many items from one count to the next.
    counts = {store.tensor.name for store in flow.stores if store.atomic == "sum" and store.tensor.dtype.is_integer}
    for name in expected.keys() - racing:
        if found[name].shape != expected[name].shape:
            return f"`{name}` has shape {tuple(found[name].shape)}, not {tuple(expected[name].shape)}"
        ours = found[name].double() if name in counts and tolerance else found[name]
        compare = _floats if ours.is_floating_point() else _integers
        if ours.numel() and (fault := compare(ours, expected[name], tolerance)):
            return f"`{name}` {fault}"
    return None


def _chunks(found: Any, expected: Any) -> Iterator[tuple[Any, Any]]:
    columns = found.shape[-1] if found.ndim else 1
    rows = max(_CHUNK_ELEMENTS // columns, 1)
    return zip(found.reshape(-1, columns).split(rows), expected.reshape(-1, columns).split(rows), strict=True)


def _floats(found: Any, expected: Any, tolerance: float) -> str | None:
    wide, limits = torch.float64 if found.dtype == torch.float64 else torch.float32, torch.finfo(found.dtype)
    wrong, squared_error, squared_size = 0, 0.0, 0.0
    for ours, theirs in _chunks(found, expected):
        ours, theirs = ours.to(wide), theirs.to(wide)
        size = theirs.nan_to_num(0, 0, 0).abs()
        error = torch.where((ours == theirs) | (ours.isnan() & theirs.isnan()), 0, (ours - theirs).abs())
        error = (error - limits.tiny * limits.eps).clamp(min=0)
        # A sum that cancels is wrong by a share of its terms, for which its neighbours stand in.
        squares = size.square()
        typical = torch.maximum(squares.mean(1, keepdim=True), squares.mean()).sqrt()
        wrong += int((~(error <= tolerance * (size + typical))).sum())
        squared_error += float(error.square().sum())
        squared_size += float(squares.sum())
    if wrong:
        return f"is wrong or unwritten in {wrong} of {found.numel()} elements"
    if math.sqrt(squared_error) > tolerance / 3 * math.sqrt(squared_size):
        return f"has a relative error of {math.sqrt(squared_error / squared_size):.1e}"
    return None


def _integers(found: Any, expected: Any, tolerance: float) -> str | None:
    wrong = sum(int((ours.long() != theirs.long()).sum()) for ours, theirs in _chunks(found, expected))
    allowed = found.numel() * _SHARE_OF_TIES if tolerance else 0
    return f"is wrong or unwritten in {wrong} of {found.numel()} elements" if wrong > allowed else None
