"""Other plans than the cost model's choice, in a form that can be timed now and found again by a later compiler."""

import contextlib
import math
import random
from dataclasses import replace
from unittest import mock

from portkit.compiler import pipeline
from portkit.compiler.planning.choose_tiles import plan_spaces
from portkit.compiler.stages import Trace
from portkit.ir import nodes as ir
from portkit.ir.workspaces import with_workspaces
from portkit.tuning.resources import spilled_bytes

# A plan that the model finds this much slower than its choice teaches it little.
HOPELESS = 3
WALKS = 300


def spaces_of(job):
    """For each grid that the C++ targets plan, its plan spaces."""
    options = job.options("cuda")
    program = Trace().run(
        (*pipeline.FIRST_PASSES, *pipeline.OPERAND_PASSES, *pipeline.TILE_PASSES), job.program, options
    )
    options = replace(options, variant=with_workspaces(options.variant, program))
    return [list(plan_spaces(program, grid, options)) for grid in program.grids]


def name_of(axis):
    return axis.name if isinstance(axis, ir.LoopAxis) else f":{axis.size}"


def describe(grid, space, point):
    *sizes, warps, blocks, pair, split = point
    return {
        "grid": grid,
        "streamed": sorted(map(name_of, space.streamed)),
        "shifted": bool(space.shifted),
        "tiles": dict(zip(map(name_of, space.free), sizes, strict=True)),
        "rest": [warps, blocks, pair, split],
    }


def find(spaces, plan):
    """The space and the point of a description, or None if there is no such plan any more."""
    for space in spaces[plan["grid"]] if plan["grid"] < len(spaces) else ():
        is_same = (sorted(map(name_of, space.streamed)), bool(space.shifted)) == (plan["streamed"], plan["shifted"])
        if is_same and sorted(map(name_of, space.free)) == sorted(plan["tiles"]):
            return space, (*(plan["tiles"][name_of(axis)] for axis in space.free), *plan["rest"])
    return None


def sample(job, count, seed):
    """The model's choice, and others from random walks near the best of each space. Only the slowest grid varies."""
    rng, spaces = random.Random(seed), spaces_of(job)
    chosen = [
        min(((space, space.best_point) for space in own), key=lambda pair: pair[0].cost(pair[1])) for own in spaces
    ]
    costs = [space.cost(point) for space, point in chosen]
    grid, weights = costs.index(max(costs)), {}
    for _ in range(WALKS):
        point = (space := rng.choice(spaces[grid])).best_point
        for _ in range(rng.choice((0, 1, 1, 2, 2, 3, 4))):
            point = rng.choice([*space.neighbours(point), point])
        if (slowdown := space.cost(point) / costs[grid]) < HOPELESS:
            weights[space, point] = slowdown**-4
    others = sorted(weights, key=lambda pair: -math.log(1 - rng.random()) / weights[pair])
    by_tiling = {}
    for space, point in [chosen[grid], *others]:
        by_tiling.setdefault(repr(space.plan(point)).partition("microseconds")[0], (space, point))
    for pair in list(by_tiling.values())[: count + 1]:
        picks = [*chosen[:grid], pair, *chosen[grid + 1 :]]
        description = describe(grid, *pair) | {
            "others": [describe(n, *one) for n, one in enumerate(chosen) if n != grid]
        }
        yield description, _forcing([space.plan(point) for space, point in picks])


@contextlib.contextmanager
def _forcing(tilings):
    def choose_tiles(program, options):
        return pipeline.TiledProgram(program, tuple(tilings))

    with mock.patch.object(pipeline, "choose_tiles", choose_tiles):
        yield


def describe_call(call):
    return {
        "dtypes": [operand.dtype.name for operand in call.operands],
        "geometries": [[one.shape, one.strides, one.misalignment] for one in call.geometries],
        "values": dict(call.values),
    }


def describe_binary(binary, plan):
    return {
        "spilled": spilled_bytes(binary),
        "shared": [launch.shared_bytes for launch in plan.launches],
        "registers": _registers(binary),
    }


def _registers(binary):
    """Each kernel's, from the records of a cubin's `.nv.info`."""
    import re

    return [int.from_bytes(count, "little") for count in re.findall(rb"\x04\x2f\x08\x00.{4}(.{4})", binary, re.DOTALL)]
