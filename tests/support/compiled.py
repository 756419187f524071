"""The IR of a call, after any pass."""

import ml_dtypes
import numpy as np

from portkit.compiler.pipeline import traced
from portkit.compiler.schedule import Schedule


def empty(*shape, dtype=ml_dtypes.bfloat16):
    return np.empty(shape, dtype)


def trace(kernel, *arrays, profile="hopper", schedule=None, **scalars):
    target = {"cdna3": "hip", "xe-hpc": "sycl"}.get(profile, "cuda")
    chosen = kernel.using(target=target, profile=profile, schedule=Schedule(**schedule or {}))
    job = chosen.job(*arrays, **scalars)
    return traced(job.program, job.options(target))


def steps(listing, *kinds):
    """The lines of printed block IR that begin with one of `kinds`, with their depth."""
    lines = [line for line in listing.splitlines() if line.lstrip().startswith(kinds)]
    depths = sorted({len(line) - len(line.lstrip()) for line in lines})
    return ["  " * depths.index(len(line) - len(line.lstrip())) + line.strip() for line in lines]
