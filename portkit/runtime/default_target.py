"""Whether a call on an NVIDIA or AMD GPU that names no target is better served by Triton than by the GPU's own."""

import importlib.util
from dataclasses import replace

from portkit.backends import torch_gpus
from portkit.backends.protocol import Job
from portkit.compiler.pipeline import choose_plan
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.variant import classify
from portkit.profiles import Profile, choose_profile, load_profile
from portkit.profiles.derived import has_tensor_memory
from portkit.runtime.binding import Call
from portkit.runtime.locks import lookup
from portkit.support.errors import PortkitError

# We take mma.sync to reach this much of the rate of tcgen05. No Blackwell has timed it.
_MMA_SHARE_OF_PEAK = 0.25


def prefers_triton(call: Call, native: str, profile: Profile | None) -> bool:
    """By the lock if it has timed both. Otherwise where only Triton reaches the tensor cores, and they set the pace."""
    lets = (let for grid in call.program.grids for let in ir.walk(grid.body) if isinstance(let, ir.Let))
    has_matmuls = native == "cuda" and any(isinstance(let.expression, ir.Dot) for let in lets)
    if not (has_matmuls or lookup.has_timed(call.program, "triton")) or not importlib.util.find_spec("triton"):
        return False
    profile = profile or torch_gpus.limits(call.place).applied_to(choose_profile(native, torch_gpus.arch(call.place)))
    if "triton" not in profile.targets:
        return False
    job = Job(call.program, classify(call.program, call.geometries, call.values), profile, Schedule())
    if faster := lookup.faster_target(job, native, "triton"):
        return faster == "triton"
    return has_matmuls and has_tensor_memory(profile.arch) and _matmuls_dominate(job)


def _matmuls_dominate(job: Job) -> bool:
    """Whether they would take longer on mma.sync than all the tensors take to cross the memory bus."""
    peaks = load_profile("blackwell")
    assert peaks.dense_tflops and peaks.memory_tb_per_s
    # With no end to the bandwidth, the roofline is the time of the matrix instructions alone.
    profile = replace(job.profile, dense_tflops=peaks.dense_tflops * _MMA_SHARE_OF_PEAK, memory_tb_per_s=1e9)
    try:
        plan = choose_plan(job.program, replace(job, profile=profile).options("triton"))
    except PortkitError:
        return False
    launches = [tiling.estimates[0] for tiling in plan.tilings]
    moving = sum(one.memory_bytes for one in launches) / (peaks.memory_tb_per_s * 1e6)
    return sum(one.roofline for one in launches) > moving
