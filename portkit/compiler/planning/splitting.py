"""Whether a grid's loops can be split among blocks, and into which launches."""

from collections.abc import Mapping
from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.exponentials import has_distinct_axes
from portkit.ir.analysis.loop_carries import Fold, folds_of, stores_apart


@dataclass(frozen=True)
class Phase:
    """One launch. It does a loop's stores, or else leaves each part's share of what the loop carries."""

    loop: ir.Loop
    folds: Mapping[ir.Carry, Fold]
    stores: bool


def phases_of(def_use: DefUse) -> list[Phase]:
    """Empty if the grid cannot be split."""
    body = def_use.grid.body
    written = [{one.tensor for one in ir.walk((statement,)) if isinstance(one, ir.Store)} for statement in body]
    in_loops = [tensors for tensors, statement in zip(written, body, strict=True) if isinstance(statement, ir.Loop)]
    is_reordered = any(own & other for own in in_loops for other in written if other is not own)
    # A store outside the loops waits for the last launch, so what was read before it is still as it was.
    is_reread = any(
        isinstance(load := getattr(one, "expression", None), ir.Load)
        and any(load.tensor in tensors for tensors in (*in_loops, *written[: number + 1]))
        for number, statement in enumerate(body)
        for one in ir.walk((statement,))
    )
    is_reread |= any(store.old for store in def_use.stores)
    if is_reordered or is_reread or any(isinstance(one, ir.Branch) and one.merges for one in body):
        return []
    phases = []
    for loop in (statement for statement in body if isinstance(statement, ir.Loop)):
        stores = [one for one in ir.walk(loop.body) if isinstance(one, ir.Store)]
        if (
            loop.step != 1
            or loop.is_reversed
            or (folds := folds_of(def_use, loop)) is None
            or not stores_apart(def_use, loop.index, stores)
        ):
            return []
        if stores and any(fold.maximum for fold in folds.values()):
            return []
        phases += [Phase(loop, folds, False)] * bool(folds) + [Phase(loop, folds, True)] * bool(stores)
    return phases if _is_free_of_tiles(def_use, phases) else []


def _is_free_of_tiles(def_use: DefUse, phases: list[Phase]) -> bool:
    """A later launch may have other tiles. So only a loop may ask where a grid's tile lies, and for its own rows."""
    results = [carry.result for phase in phases for carry in phase.loop.carries]
    edges = {x: one.axis for x, one in def_use.definitions.items() if isinstance(one, ir.TileEdge)}
    edges = {value: axis for value, axis in edges.items() if axis in def_use.grid.indices}
    last = (
        one
        for statement in def_use.grid.body
        if not isinstance(statement, ir.Let | ir.Loop)
        for one in ir.walk((statement,))
    )
    used_last = {source for one in last for value in ir.uses(one) for source in def_use.sources(value)}
    return used_last.isdisjoint(edges) and all(
        set(edges.values()) <= set(x.axes) and has_distinct_axes(x) for x in results
    )
