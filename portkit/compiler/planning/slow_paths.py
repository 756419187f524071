"""Finds the lines of a spec that keep a planned program off the fast path, each with its remedy."""

import math
from collections.abc import Iterator

from portkit.compiler.options import Options
from portkit.compiler.planning.estimates import Estimate
from portkit.compiler.planning.tiling import TiledProgram
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.loop_carries import folds_of
from portkit.ir.dtypes import f32
from portkit.ir.formulas import product
from portkit.ir.ranges import formula_range
from portkit.support.diagnostics import Diagnostic

# A shorter launch is not worth a word, whatever it wastes.
_LEAST_MICROSECONDS = 30
_FAR_FROM_ROOFLINE = 2
_IDLE_SHARE = 0.25
_SMALLEST_UNCACHED = 1 << 16


def slow_paths(tiled: TiledProgram, options: Options) -> tuple[Diagnostic, ...]:
    """A warning is for what an edit can mend, and a note for what may well be meant."""
    found: list[Diagnostic] = []
    for grid, tiling in zip(tiled.program.grids, tiled.tilings, strict=True):
        (estimate,) = tiling.estimates
        if estimate.microseconds < _LEAST_MICROSECONDS:
            continue
        def_use = DefUse(grid)
        found += (*_masked_tiles(def_use), *_scalar_matmuls(def_use, options))
        if estimate.microseconds > _FAR_FROM_ROOFLINE * estimate.roofline:
            found += () if tiling.can_split else _idle_chip(def_use, estimate)
            found += _spilled_tiles(def_use, tiling.spilled)
            found += _scattered_accesses(def_use, options) if estimate.bound in ("cache", "memory") else ()
        if math.isinf(tiling.microseconds):
            message = f"no plan fits a block: each thread would need about {estimate.registers:.0f} registers"
            remedy = "give the schedule smaller tiles or more warps, or keep fewer whole axes in one tile"
            found.append(Diagnostic("warning", "register-spill", message, grid.location, remedy))
    return tuple(dict.fromkeys(found))


def _idle_chip(def_use: DefUse, estimate: Estimate) -> Iterator[Diagnostic]:
    if (share := estimate.waves * estimate.resident) >= _IDLE_SHARE:
        return
    loops = [statement for statement in def_use.grid.body if isinstance(statement, ir.Loop)]
    serial = next((loop for loop in loops if folds_of(def_use, loop) is None), None)
    cause = "its iterations may touch the same elements"
    if serial:
        names = ", ".join(f"`{carry.inside.name}`" for carry in serial.carries if carry.inside.name)
        cause = f"each iteration needs the {names or 'result'} of the one before"
    if loop := serial or next(iter(loops), None):
        yield Diagnostic(
            "warning",
            "idle-chip",
            f"the grid fills {share:.0%} of the chip, and this loop is not split among blocks: {cause}",
            loop.location,
            "move an independent axis into pk.grid; only sums, maxima, minima and online softmaxes can be split",
        )


def _spilled_tiles(def_use: DefUse, spilled: frozenset[ir.Tensor]) -> Iterator[Diagnostic]:
    for tensor, store in {store.tensor: store for store in def_use.stores if store.tensor in spilled}.items():
        yield Diagnostic(
            "warning",
            "spilled-tile",
            f"this tile is too long to stay on chip, so it goes through the workspace `{tensor.name}`",
            store.location,
            "tile its long axis in pk.grid, so that each program has a part of it",
        )


def _scattered_accesses(def_use: DefUse, options: Options) -> Iterator[Diagnostic]:
    for statement in def_use.statements:
        match statement:
            case ir.Let(ir.Value(axes=axes), ir.Load() as load):
                access: ir.Load | ir.Store = load
            case ir.Store(axes=axes):
                access = statement
            case _:
                continue
        contiguous, name = options.variant.tensor(access.tensor).contiguous, access.tensor.name
        if access.tensor.role == "scratch" or not axes or def_use.contiguous_dim(access, contiguous) is not None:
            continue
        is_gather = any(index.axes and not def_use.as_slice(index) for index in access.indices)
        if formula_range(product(access.tensor.shape), options.variant).high < _SMALLEST_UNCACHED:
            continue
        yield Diagnostic(
            "note" if is_gather else "warning",
            "scattered-access",
            f"neighbours in this tile are not neighbours in `{name}`, so each element is a transaction of its own",
            statement.location,
            f"index the contiguous axis of `{name}` with a tile or `:`, or pass a copy that is laid out that way",
        )


def _scalar_matmuls(def_use: DefUse, options: Options) -> Iterator[Diagnostic]:
    profile = options.profile
    for let in def_use.lets:
        if isinstance(dot := let.expression, ir.Dot) and not profile.instructions_for(dot.left.dtype, dot.precision):
            may_round = dot.left.dtype == f32 and bool(profile.instructions_for(f32, "tf32"))
            yield Diagnostic(
                "note",
                "scalar-matmul",
                f"{profile.name} has no matrix instruction for this {dot.left.dtype} matmul",
                let.location,
                "convert the operands to 16 bits" + ', or write pk.dot(a, b, precision="tf32")' * may_round,
            )


def _masked_tiles(def_use: DefUse) -> Iterator[Diagnostic]:
    """Skipping them is left to the author, since a NaN in a masked tile would then no longer reach the result."""
    feeding = def_use.sources(*(dot.left for dot in def_use.dots.values()))
    rows = {index.name: index for index in def_use.grid.indices if isinstance(index, ir.LoopAxis)}
    for let in def_use.lets:
        match let.expression:
            case ir.Elementwise("lt" | "le" | "gt" | "ge", operands) if let.result in feeding:
                roots = [def_use.behind_views(operand) for operand in operands]
                axes = {root.axes[0] for root in roots if def_use.definitions.get(root) == ir.Positions()}
                row = next((name for name, index in rows.items() if index in axes), None)
                loop = next((loop for index, loop in def_use.loops.items() if index in axes), None)
                if row and loop and not _depends_on_a_tile(def_use, loop.start, loop.stop):
                    yield Diagnostic(
                        "warning",
                        "masked-tiles",
                        "about half of the tiles are worked out only to be masked here",
                        let.location,
                        f"bound the axis by the tile, as in `for j in pk.tiles({row}.stop)`, with an online softmax",
                    )


def _depends_on_a_tile(def_use: DefUse, *values: ir.Value) -> bool:
    return any(isinstance(def_use.definitions.get(one), ir.TileEdge) for one in def_use.sources(*values))
