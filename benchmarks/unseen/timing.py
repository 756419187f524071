"""In a worker: compiles and checks the contenders of some cases, and later times them with the GPU to itself."""

import functools
import warnings
from dataclasses import dataclass, field, replace

import plans
import sources
import torch

from portkit.backends.protocol import Place, backend
from portkit.benchmarking.timers import open_timer
from portkit.compiler.schedule import Schedule
from portkit.runtime import arrays
from portkit.runtime.binding import bind
from portkit.support.pool import failure_of

# Of the norm of the difference, against that of the reference: 16-bit inputs and results round on both sides.
TOLERANCES = {2: 3e-2, 4: 2e-3, 8: 1e-9}
WAITING = []


@dataclass(frozen=True)
class Settings:
    on_gpu: bool
    targets: tuple[str, ...]
    with_peers: bool
    max_autotune: bool
    # How many other plans to time beside the default.
    sweep: int
    with_locks: bool
    seconds: float


@dataclass
class Comparison:
    record: dict
    replays: dict = field(default_factory=dict)
    # A graph does not own the tensors that it reads.
    kept: list = field(default_factory=list)


def prepare(source, key, settings):
    """Returns the share of device memory that this worker now holds."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    timer = open_timer(settings.on_gpu)
    case = sources.make(source, key, timer.device, small=not settings.on_gpu)
    comparison = Comparison({"source": source, "key": key, "label": case.label, "family": case.family, "problems": {}})
    call = bind(case.kernel.spec, case.tensors, case.scalars)
    outputs = [arrays.allocator(operand)() for operand in call.operands[len(case.tensors) :]]
    comparison.kept += [case, outputs]
    narrowest = (
        min(x.element_size() for x in (*case.tensors, *outputs) if x.is_floating_point())
        if any(x.is_floating_point() for x in (*case.tensors, *outputs))
        else 8
    )
    expected = []

    def enter(name, run, is_ours):
        try:
            replay, result = timer.capture(run)
            for output in outputs if is_ours else ():
                output.view(-1).view(torch.uint8).fill_(0x7B)
            replay()
            found = outputs if is_ours else list(result) if isinstance(result, tuple | list) else [result]
            if not expected:
                expected.extend(one.clone() for one in found)
            elif is_ours and (error := max(map(_error, found, expected), default=0)) > TOLERANCES[max(narrowest, 2)]:
                raise ValueError(f"wrong by {error:.2g}")
            comparison.replays[name] = replay
            comparison.kept.append((run, result))
        except Exception as error:
            comparison.record["problems"][name] = str(failure_of(error))[:400]

    for name, (function, may_compile) in case.peers.items():
        if settings.with_peers or not expected:
            enter(name, functools.partial(function, *case.tensors, **case.scalars), False)
        if may_compile and settings.with_peers and settings.on_gpu:
            torch.compiler.reset()
            mode = "max-autotune-no-cudagraphs" if settings.max_autotune and case.family == "matmul" else None
            compiled = torch.compile(function, dynamic=False, mode=mode)
            enter(f"{name} compiled", functools.partial(compiled, *case.tensors, **case.scalars), False)
    for target in settings.targets:
        # Any schedule but the empty one keeps a lock from serving.
        chosen = case.kernel.using(target=target, schedule=None if settings.with_locks else Schedule(prefetch=0))
        run = functools.partial(chosen if settings.on_gpu else case.kernel, *case.tensors, *outputs, **case.scalars)
        enter(f"portkit {target}", run, True)
    if settings.sweep:
        job = case.kernel.using(target="cuda", profile=None if settings.on_gpu else "hopper").job(
            *case.tensors, *outputs, **case.scalars
        )
        job = replace(job, schedule=Schedule())
        comparison.record |= {"call": plans.describe_call(call), "profile": job.profile.units, "plans": {}}
        for number, (plan, forcing) in enumerate(plans.sample(job, settings.sweep, f"{source} {key}")):
            comparison.record["plans"][f"plan {number}"] = plan
            if settings.on_gpu:
                enter(f"plan {number}", _planned(job, call, [*case.tensors, *outputs], forcing, plan), True)
    WAITING.append(comparison)
    timer.release()
    return torch.cuda.memory_reserved() / torch.cuda.mem_get_info()[1] if settings.on_gpu else 0


def _planned(job, call, tensors, forcing, plan):
    @functools.cache
    def runner():
        with forcing:
            launches, source = backend("cuda").kernels(job)
        plan["compiled"] = plans.describe_binary(backend("cuda").compile_source(source, job.profile.arch), launches)
        executable = backend("cuda").load_source(launches, source, job.profile.arch, Place("cuda", 0))
        return executable.prepare(call.geometries, call.values)

    return lambda: runner()(tensors, call.values)


def _error(found, expected):
    """Integers, such as the places of maxima, may differ where the values that they come from tie."""
    found, expected = found.reshape(-1), expected.reshape(-1)
    if not found.is_floating_point():
        return 0 if (found != expected).float().mean() <= 0.05 else float("inf")
    gap = (
        (found.float() - expected.float()).norm() / expected.float().norm().clamp_min(1e-30)
        if found.dtype != torch.float64
        else (found - expected).norm() / expected.norm()
    )
    return float(gap.nan_to_num(float("inf")))


def measure(settings):
    timer, records = open_timer(settings.on_gpu), []
    while WAITING:
        comparison = WAITING.pop()
        timings = timer.time(list(comparison.replays.values()), settings.seconds)
        times = {name: timing.microseconds for name, timing in zip(comparison.replays, timings, strict=True)}
        records.append(comparison.record | {"device": timer.description, "microseconds": times})
    comparison = None
    timer.release()
    return records
