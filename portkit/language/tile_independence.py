"""Refuses a spec whose result depends on its tile sizes, or on the order in which its blocks run."""

from portkit.ir import nodes as ir
from portkit.ir.analysis.counterexamples import Counterexample, find_counterexample
from portkit.ir.analysis.dataflow import Dataflow
from portkit.ir.analysis.hazards import Hazard, Kind, find_hazards
from portkit.support.errors import SpecError

_WHOLE = "index that axis with `:` in place of `{axis}`"
_COMBINED = {
    "sum": "total += pk.sum(...)",
    "dot": "acc = pk.dot(a, b, acc)",
    "max": "top = pk.maximum(top, pk.max(...))",
    "min": "low = pk.minimum(low, pk.min(...))",
}
_PARTIAL = "`pk.{subject}` covers only one tile of `{axis}`, and its result is not combined over the tiles"
# What is wrong, and what to write instead.
_EXPLANATIONS = {
    Kind.OUTER_STORE: (
        "two indices of this store come from the loop `{axis}`, so it writes every pair of them within a tile",
        "for a paired store, write `pk.scatter({subject}, (rows, cols), value)`, with `add=True` to add atomically",
    ),
    Kind.UNSET_UPDATE: (
        "this updates `{subject}`, which nothing has written yet",
        "add with `pk.atomic_add`, whose output starts at zero, or accumulate in a variable and store that once",
    ),
    Kind.REDUCTION: (_PARTIAL, f"{_WHOLE}, or loop over it with `pk.tiles` and carry `{{combined}}`"),
    Kind.ARGMAX: (
        _PARTIAL,
        f"{_WHOLE}, or loop with `pk.tiles` and carry `at = pk.where(top > best, {{axis}}.start + pk.argmax(...), at)`",
    ),
    Kind.SCAN: (
        _PARTIAL,
        f"{_WHOLE}, or loop with `pk.tiles`, store `total + pk.cumsum(tile)` and then carry `total += pk.sum(tile)`",
    ),
    Kind.COMBINE: (
        "this `pk.{subject}` covers only one tile of `{axis}`, and its result is not combined over the tiles",
        f"{_WHOLE}, or loop with `pk.tiles`, carry the earlier tiles' `pk.reduce`, and combine that with each result",
    ),
    Kind.BREAK: (
        "this loop's `break` comes after a whole tile of `{axis}`, and the result depends on where that ends",
        "mask the elements past the stopping point with `pk.where`, or take one at a time with `range`",
    ),
    Kind.ONCE_A_TILE: (
        "`{subject}` is updated once for each tile of `{axis}`, however long the tile is",
        "count elements with `{axis}.stop - {axis}.start`, or take one at a time with `range` or `pk.each`",
    ),
    Kind.RUNNING_VALUE: (
        "this uses what the loop over `{axis}` has accumulated so far, which depends on where its tiles end",
        f"finish that in an earlier loop, rescale the earlier terms when it changes, or {_WHOLE}",
    ),
    Kind.EDGE: (
        "the result changes with `{axis}.{subject}`, which the tile size decides",
        "use `{axis}.index` for each element's own position, and mask with `pk.where` what a bound lets through",
    ),
    Kind.ACCUMULATION: (
        "the tiles of `{axis}` are not combined as this `pk.{subject}` combines elements",
        f"{_WHOLE}, or carry `{{combined}}` and do the rest after the loop",
    ),
    Kind.READ_OF_WRITTEN: (
        "this reads elements of `{subject}` that another tile writes, so the result depends on which runs first",
        "write to a separate output or use `pk.atomic_add`; if scalars keep the two apart, say so with `pk.require`",
    ),
}


def require_tile_independence(program: ir.Program) -> None:
    flow = Dataflow(program)
    if not (hazards := find_hazards(flow)):
        return
    if hazards[0].is_mistake:
        raise _error(hazards[0])
    may_race = any(hazard.kind is Kind.READ_OF_WRITTEN for hazard in hazards)
    is_suspect = hazards[0].kind in (Kind.REDUCTION, Kind.ONCE_A_TILE, Kind.ARGMAX, Kind.SCAN, Kind.COMBINE, Kind.BREAK)
    if example := find_counterexample(flow, may_race=may_race, is_suspect=is_suspect):
        causes = [hazard for hazard in hazards if example.tensor in hazard.reaches]
        causes.sort(key=lambda x: ((x.kind is Kind.READ_OF_WRITTEN) != example.is_race, x.kind is not Kind.BREAK))
        if causes:
            raise _error(causes[0], _shown(example))


def _error(hazard: Hazard, evidence: str = "") -> SpecError:
    message, help = _EXPLANATIONS[hazard.kind]
    if hazard.is_parallel and hazard.kind is Kind.REDUCTION and hazard.subject in ("sum", "dot"):
        help += ", or add each tile's part with `pk.atomic_add`"
    words = {"axis": hazard.axis and hazard.axis.name, "subject": hazard.subject}
    words["combined"] = _COMBINED.get(hazard.subject)
    return SpecError(message.format(**words) + evidence, help.format(**words), hazard.location)


def _shown(example: Counterexample) -> str:
    sizes = ", ".join(f"{name}={value}" for name, value in example.values.items())
    element = f"{example.tensor}[{', '.join(map(str, example.place)) or '()'}]"
    first, second = ("in one order", "in another") if example.is_race else ("with small tiles", "with one tile")
    one, other = example.results
    return (
        f": on a trial input{f' with {sizes}' * bool(sizes)}, {element} is {one:.6g} {first} and {other:.6g} {second}"
    )
