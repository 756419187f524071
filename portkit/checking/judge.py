"""Decides whether what a kernel left in memory is right."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from portkit.checking.buffers import Buffer
from portkit.checking.oracle.intervals import Interval, finite, format_of, hull, loosen, point, rounded, select
from portkit.checking.oracle.machine import Expected, Reading, Undecidable
from portkit.checking.reference import call_reference
from portkit.checking.samples import Sample
from portkit.ir import nodes as ir
from portkit.ir.dtypes import f64
from portkit.ir.operations import Array
from portkit.runtime.arrays import dtype_named
from portkit.support.errors import InputError

_SMALL_TILE = 16
# Those that schedules give a loop, the likeliest first.
_LOOP_TILES = (_SMALL_TILE, 32, 64, 128, 256, 8, 4, 2)
# These may overflow, and an infinity or NaN can reach a result at one tile size and be masked away at another.
_WILD_VALUES = ("shifted", "large", "huge", "small", "tiny")
# Of the grids and of the loops: the extremes of how far an infinity or NaN can reach, the cheapest to run first.
_OTHER_TILES = ((1 << 20, 1 << 20), (_SMALL_TILE, _SMALL_TILE), (1, None), (None, 1))
_MODEST = 1e30


@dataclass(frozen=True)
class Fault:
    # One of: compile, launch, crash, timeout, bounds, input, unwritten, value, reference, repeat, gradient.
    kind: str
    message: str


_REFERENCE_FAULTS: WeakKeyDictionary[Sample, Fault | None] = WeakKeyDictionary()


def reading_for(sample: Sample) -> Reading:
    tile, case = 128 if sample.recipe.flow.dots else 1024, sample.recipe.case
    tile = max(tile, *(size // 16 for operand in sample.call.operands for size in (0, *operand.shape)))
    return Reading(tile, tile, forgives_accumulators=not (case and case.reference))


def judge(sample: Sample, before: Sequence[Buffer], after: Sequence[Buffer]) -> Fault | None:
    with np.errstate(all="ignore"):
        for tensor, old, new in zip(sample.parameters, before, after, strict=True):
            if fault := _judge_memory(tensor, old, new):
                return fault
        expected = sample.expected(reading_for(sample))
        if isinstance(expected, Undecidable):
            return None
        for tensor, old, new in zip(sample.parameters, before, after, strict=True):
            if tensor.name in expected and (fault := _judge_values(sample, tensor, expected[tensor.name], old, new)):
                return fault
    if sample not in _REFERENCE_FAULTS:
        _REFERENCE_FAULTS[sample] = _reference_fault(sample)
    return _REFERENCE_FAULTS[sample]


def _bits(buffer: Buffer) -> Array:
    return buffer.view().view(f"u{buffer.dtype.bytes}")


def _judge_memory(tensor: ir.Tensor, old: Buffer, new: Buffer) -> Fault | None:
    if tensor.role == "input" and (changed := _bits(old) != _bits(new)).any():
        return Fault("input", f"the input {_element(tensor.name, changed)} was changed")
    restored = new.holding(new.memory)
    _bits(restored)[...] = _bits(old)
    if (strays := np.flatnonzero(restored.memory != old.memory)).size:
        distance = strays[0] // tensor.dtype.bytes - old.offset
        return Fault("bounds", f"memory outside `{tensor.name}` was written, {distance} elements from its first")
    return None


def _judge_values(sample: Sample, tensor: ir.Tensor, expected: Expected, old: Buffer, new: Buffer) -> Fault | None:
    changed, name = np.asarray(_bits(old) != _bits(new)), tensor.name
    if (stray := changed & expected.untouched).any():
        return Fault("value", f"{_element(name, stray)} was written, though the spec stores nothing there")
    # A bool is compared as a byte, since any but 0 and 1 is wrong.
    found = point(_bits(new) if tensor.dtype.kind == "bool" else new.view()).low
    wrong = ~(_holds(expected.bounds, found) | expected.untouched)
    for bounds in _wider_bounds(sample, tensor, expected.bounds, reading_for(sample)) if wrong.any() else ():
        if not (wrong := wrong & ~_holds(bounds, found)).any():
            break
    if not wrong.any():
        return None
    if tensor.role == "output" and not (wrong & changed).any():
        cause = "it was never written, or comes from memory outside the inputs"
        return Fault("unwritten", f"{_element(name, wrong)} holds poison: {cause}{_share(wrong)}")
    message = _difference(name, wrong, found, expected.bounds, "is")
    return Fault("value", message + _hint(sample, name, found, wrong))


def _holds(bounds: Interval, found: Array) -> Any:
    inside = (bounds.low <= found) & (found <= bounds.high)
    if bounds.is_float:
        return inside | (np.isnan(found) & (np.isnan(bounds.low) | bounds.unknown))
    return inside | ((bounds.low.dtype == bool) & bounds.varies & (found <= 1))


def _wider_bounds(sample: Sample, tensor: ir.Tensor, bounds: Interval, reading: Reading) -> Iterator[Interval]:
    """Allowances for other tile sizes. They take long to work out, and few results need them."""
    flow = sample.recipe.flow
    for tile in _LOOP_TILES if flow.rounds_by_tiles else (_SMALL_TILE,) * bool(flow.carried_by_tiles):
        # Other tiles round other numbers. A result that the tile moves by more than its rounding is still wrong.
        other = sample.expected(replace(reading, loop_tile=tile))
        unrounded = replace(reading, spans_unrounded=flow.rounds_by_tiles or reading.spans_unrounded)
        usual, cut = sample.expected(unrounded), sample.expected(replace(unrounded, loop_tile=tile))
        if isinstance(other, dict) and isinstance(usual, dict) and isinstance(cut, dict):
            first, second = usual[tensor.name].bounds, cut[tensor.name].bounds
            agree = (first.low <= second.high) & (second.low <= first.high)
            yield select(agree, hull(other[tensor.name].bounds, bounds), bounds)
    has_specials = sample.trial.values in ("infinite", "nan")
    if has_specials or (sample.trial.values in _WILD_VALUES and bounds.is_float):
        for tiles in _OTHER_TILES:
            result = sample.interpreted(*tiles)[tensor.name]
            both_finite = np.isfinite(result) & np.isfinite(bounds.low + bounds.high)
            yield bounds.forget(~_holds(bounds, result) & (has_specials | ~both_finite))
    elif bounds.is_float and (overflows := ~np.isfinite(bounds.low + bounds.high)).any():
        # A recurrence can overflow on ordinary values. The tile then decides between an infinity and NaN, and no more.
        for tiles in _OTHER_TILES:
            reached = point(sample.interpreted(*tiles)[tensor.name])
            yield select(overflows & ~np.isfinite(reached.low), reached, bounds)


def _hint(sample: Sample, name: str, found: Array, wrong: Array) -> str:
    reading = reading_for(sample)
    if not reading.forgives_accumulators and any(
        v.dtype.bytes < 4 and v.dtype.is_float for v in sample.recipe.flow.carried_by_tiles
    ):
        return "; the spec rounds an accumulator to less than 32 bits"
    small = sample.expected(replace(reading, grid_tile=_SMALL_TILE, loop_tile=_SMALL_TILE))
    if not isinstance(small, Undecidable) and _holds(small[name].bounds, found)[wrong].all():
        return "; the spec's result depends on the tile size"
    return ""


def _reference_fault(sample: Sample) -> Fault | None:
    """Whether the spec itself disagrees with the author's reference, beyond what its dtypes explain."""
    case, trial = sample.recipe.case, sample.trial
    if not case or not case.reference or trial.values not in ("normal", "large") or trial.layout != "dense":
        return None
    is_usual = all(sample.recipe.usual[name] == size for name, size in trial.sizes)
    try:
        results = call_reference(case.reference, sample)
    except InputError:
        if is_usual and trial.values == "normal":
            raise
        # The reference need not handle sizes and values that its author never meant.
        return None
    with np.errstate(all="ignore"):
        return _against_reference(sample, results or {}, is_usual)


def _agrees_at_a_glance(sample: Sample, results: Mapping[str, Array]) -> bool:
    """With the bounds that are already at hand, give or take the rounding of the store."""
    expected = sample.expected(reading_for(sample))
    if isinstance(expected, Undecidable):
        return True
    for tensor in (tensor for tensor in sample.parameters if tensor.name in results):
        bounds = expected[tensor.name].bounds
        bounds = loosen(bounds, format_of(tensor.dtype).roundoff) if bounds.is_float else bounds
        if expected[tensor.name].untouched.any() or not _holds(bounds, point(results[tensor.name]).low).all():
            return False
    return True


def _against_reference(sample: Sample, results: Mapping[str, Array], is_usual: bool) -> Fault | None:
    if _agrees_at_a_glance(sample, results):
        return None
    reading = replace(reading_for(sample), spans_unrounded=True)
    expected = sample.expected(reading)
    for tensor in sample.parameters:
        if isinstance(expected, Undecidable) or tensor.name not in results:
            continue
        name, given = tensor.name, results[tensor.name]
        bounds, found = expected[name].bounds, point(given).low
        if (unwritten := expected[name].untouched).any():
            return Fault("unwritten", f"the spec never stores to {_element(name, unwritten)}{_share(unwritten)}")
        if sample.trial.values == "large":
            # Scaled inputs may not be valid ones, so only an overflow that the reference avoids is held against it.
            is_modest = bounds.is_float and (np.abs(found) < _MODEST).all()
            wrong = is_modest & ~np.isfinite(bounds.low) & ~np.isfinite(bounds.high) & ~bounds.unknown
        else:
            wrong = ~_holds(_allowing_for(given, bounds, tensor), found) & (is_usual | ~np.isnan(found + 0.0))
            if any(0 in operand.shape for operand in sample.call.operands):
                # An average of nothing is NaN to one author and 0 to another.
                wrong = wrong & (bounds.low == bounds.low)
        for wider in _wider_bounds(sample, tensor, bounds, reading) if wrong.any() else ():
            wrong = wrong & ~_holds(_allowing_for(given, wider, tensor), found)
        if wrong.any():
            return Fault("reference", _difference(name, wrong, found, bounds, "is, by the reference,"))
    return None


def _allowing_for(given: Array, bounds: Interval, tensor: ir.Tensor) -> Interval:
    """The bounds with the reference's own rounding, and with an integer result left unrounded."""
    if given.dtype.kind in "iub":
        return bounds
    if not bounds.is_float:
        return loosen(bounds.map(lambda end: end.astype(np.float64)), absolute=0.5)
    dtype = dtype_named(given.dtype.name) or f64
    # A float64 reference may cancel where the spec does not, so its error scales with the whole tensor.
    roundoff = format_of(dtype).roundoff
    loose = loosen(bounds, 8 * roundoff, 1024 * format_of(f64).roundoff * bounds.magnitude.max(initial=0))
    return hull(loose, rounded(bounds, dtype)) if dtype != f64 else loose


def pinned_share(sample: Sample) -> tuple[int, int]:
    """How many stored elements the bounds are narrow enough to say something about, and how many there are."""
    expected = sample.expected(reading_for(sample))
    if isinstance(expected, Undecidable):
        return 0, 1
    pinned = stored = 0
    with np.errstate(all="ignore"):
        for one in expected.values():
            low, high = (end.astype(np.float64)[~one.untouched] for end in (one.bounds.low, one.bounds.high))
            scale = np.minimum(np.abs(finite(low)), np.abs(finite(high))).max(initial=0)
            pinned, stored = pinned + int(np.sum(~(high - low > scale / 4))), stored + low.size
    return pinned, stored


def repeat_fault(sample: Sample, first: Sequence[Buffer], second: Sequence[Buffer]) -> Fault | None:
    expected = sample.expected(reading_for(sample))
    if not sample.recipe.flow.is_deterministic or isinstance(expected, Undecidable):
        return None
    for tensor, one, other in zip(sample.parameters, first, second, strict=True):
        if tensor.name not in expected:
            continue
        with np.errstate(all="ignore"):
            a, b = point(one.view()).low, point(other.view()).low
        bounds = expected[tensor.name].bounds
        # An unknown element may come from memory that nothing wrote.
        is_open = bounds.unknown if bounds.is_float else bounds.varies
        if (differs := (a != b) & ((a == a) | (b == b)) & ~is_open).any():
            place = _first(differs)
            return Fault(
                "repeat", f"{_element(tensor.name, differs)} is {a[place]} in one run and {b[place]} in the next"
            )
    return None


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(np.argmax(mask), np.shape(mask)))


def _element(name: str, mask: Array) -> str:
    return f"{name}[{', '.join(map(str, _first(mask)))}]" if np.ndim(mask) else name


def _share(mask: Array) -> str:
    return f" ({np.count_nonzero(mask)} of {np.size(mask)} elements)"


def _difference(name: str, wrong: Array, found: Array, bounds: Interval, verb: str) -> str:
    place = _first(wrong)
    low, high = bounds.low[place].item(), bounds.high[place].item()
    if low == high or low != low:
        wanted = f"{low:.9g}" if bounds.is_float else str(low)
    elif bounds.is_float and np.isfinite(high - low):
        wanted = f"{(low + high) / 2:.9g} ± {(high - low) / 2:.2g}"
    else:
        wanted = f"{low} to {high}"
    value = f"{found[place].item():.9g}" if found.dtype.kind == "f" else found[place].item()
    return f"{_element(name, wrong)} {verb} {value}, but the spec gives {wanted}{_share(wrong)}"
