"""Finds the tensors of which each element is loaded once, so that they need not push others out of the cache.

It is a hint, and may be wrong.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.cost.extents import Extents, typical_values
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.ranges import formula_range

# Beyond what the cache can keep, the hint only makes room for more stores, and was measured to cost 3%.
_MOST_STORED_BYTES = 32 << 20


def mark_read_once(tiled: TiledProgram, options: Options) -> TiledProgram:
    def_uses = [DefUse(grid) for grid in tiled.program.grids]
    loaded = [{load.tensor for load, _ in def_use.accesses() if isinstance(load, ir.Load)} for def_use in def_uses]
    shared = {tensor for tensor, grids in Counter(itertools.chain(*loaded)).items() if grids > 1}
    tilings = (
        replace(tiling, read_once=frozenset(tensors - shared - set(_read_again(def_use, tiling, options))))
        if _stored_bytes(tiled.program, def_use, options) <= _MOST_STORED_BYTES
        else tiling
        for tensors, def_use, tiling in zip(loaded, def_uses, tiled.tilings, strict=True)
    )
    return replace(tiled, tilings=tuple(tilings))


def _stored_bytes(program: ir.Program, def_use: DefUse, options: Options) -> float:
    extents = Extents(def_use, typical_values(program, options.variant))
    return sum(math.prod(map(extents.of, tensor.shape)) * tensor.dtype.bytes for tensor in def_use.written)


def _read_again(def_use: DefUse, tiling: Tiling, options: Options) -> Iterator[ir.Tensor]:
    yield from def_use.written
    loads = {value: load for value, load in def_use.definitions.items() if isinstance(load, ir.Load)}
    branches = (one for one in def_use.statements if isinstance(one, ir.Branch))
    arms = [[_results(arm) for arm in (branch.if_true, branch.if_false)] for branch in branches]
    for one, other in itertools.combinations(loads, 2):
        if def_use.may_meet(loads[one], loads[other]) and not any(one in x and other in y for x, y in arms):
            yield loads[one].tensor
    repeats = {
        index
        for index, extent in zip(def_use.grid.indices, def_use.grid.extents, strict=True)
        if formula_range(extent, options.variant).high > tiling.step(index)
    }
    around = [(loop, _results(loop.body)) for loop in def_use.loops.values()]
    for value, load in loads.items():
        own, loops = {*value.axes, *load.indices}, [loop for loop, inside in around if value in inside]
        # The parts of a split loop differ by where they start.
        own |= def_use.sources(*(loop.start for loop in loops if loop.index in own))
        is_gather = any(index.axes and not def_use.as_slice(index) for index in load.indices)
        if is_gather or not own >= repeats | {loop.index for loop in loops}:
            yield load.tensor


def _results(body: tuple[ir.Statement, ...]) -> set[ir.Value]:
    return {one.result for one in ir.walk(body) if isinstance(one, ir.Let)}
