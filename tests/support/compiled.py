"""The IR of a call, after any pass."""

from dataclasses import replace

import ml_dtypes
import numpy as np

from portkit.compiler.pipeline import tile_program, traced
from portkit.compiler.schedule import Schedule
from portkit.ir import interpreter
from portkit.ir import nodes as ir
from portkit.runtime.binding import bind


def empty(*shape, dtype=ml_dtypes.bfloat16):
    return np.empty(shape, dtype)


def trace(kernel, *arrays, profile="hopper", schedule=None, **scalars):
    target = {"cdna3": "hip", "xe-hpc": "sycl"}.get(profile, "cuda")
    chosen = kernel.using(target=target, profile=profile, schedule=Schedule(**schedule or {}))
    job = chosen.job(*arrays, **scalars)
    return traced(job.program, job.options(target))


def run_planned(kernel, schedule=None, **arguments):
    """Interprets what the tile passes leave. With one multiprocessor, a few programs are many, as in a large call."""
    job, call = kernel.using(target="cuda", schedule=schedule).job(**arguments), bind(kernel.spec, (), arguments)
    tiled = tile_program(job.program, replace(job, profile=replace(job.profile, units=1)).options("cuda"))
    tiles = {axis.name: size for x in tiled.tilings for axis, size in x.sizes.items() if isinstance(axis, ir.LoopAxis)}
    interpreter.run(tiled.program, [arguments[tensor.name] for tensor in kernel.spec.tensors], call.values, tile=tiles)
    return tiled.program


def steps(listing, *kinds):
    """The lines of printed block IR that begin with one of `kinds`, with their depth."""
    lines = [line for line in listing.splitlines() if line.lstrip().startswith(kinds)]
    depths = sorted({len(line) - len(line.lstrip()) for line in lines})
    return ["  " * depths.index(len(line) - len(line.lstrip())) + line.strip() for line in lines]
