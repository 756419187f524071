"""Injects faults into kernels, and counts how many `portkit check` catches, beside allclose(1e-2) on one input.

Faults in the tile IR run on the interpreter. Dropped masks and barriers in generated HIP run on the CPU executor.
Whether a fault changes results is settled without the checker, on inputs that this file makes.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import contextlib
import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import faults
import kernels
import ml_dtypes
import numpy as np

from portkit import library
from portkit.backends.protocol import Job, backend
from portkit.checking.buffers import lay_out
from portkit.checking.case_check import CaseCheck
from portkit.checking.isolation import Isolated
from portkit.checking.plan import Plan, make_plan
from portkit.checking.recipes import Pins
from portkit.checking.subjects import Subject, TargetSubject
from portkit.checking.trials import Group
from portkit.ir import interpreter
from portkit.ir import nodes as ir
from portkit.ir.dtypes import bf16, f32
from portkit.ir.formulas import evaluate
from portkit.ir.operations import Array
from portkit.ir.variant import Range, Variant
from portkit.profiles import load_profile
from portkit.runtime.arrays import numpy_dtype
from portkit.support.errors import LaunchError
from portkit.support.workers import WorkerError

PROBES = 24
PROFILE = load_profile("cdna3")
LIBRARY = ("softmax", "rmsnorm", "layernorm", "add_rmsnorm", "swiglu", "cross_entropy", "matmul", "attention")


@dataclass(frozen=True)
class Result:
    where: str
    kind: str
    name: str
    # Any bit of any output changed; and the error against float64 more than doubled, or the executor objected.
    differs: bool
    changes: bool
    caught: bool
    caught_by_allclose: bool


@dataclass(frozen=True)
class Probe:
    values: dict[str, int | float]
    arrays: list[Array]


def make_probe(program: ir.Program, number: int, variant: Variant) -> Probe:
    """The first is what a usual test runs: one middling shape, of standard normal values."""
    rng = np.random.default_rng(1000 + number)
    values: dict[str, int | float] = {"eps": 1e-5, "scale": 0.125}
    for name in program.sizes:
        wanted = int(
            rng.integers(1, 3) if name in ("b", "h") else rng.integers(1, 130) if number else rng.integers(64, 130)
        )
        allowed = dict(variant.integers).get(name, Range(1, 1 << 30))
        values[name] = min(max(-(-wanted // allowed.divisor) * allowed.divisor, allowed.low), allowed.high)
    scale, offset = (10 ** rng.uniform(-2, 1.5), rng.choice([-3, 0, 0, 3])) if number else (1, 0)
    arrays = []
    for tensor in program.tensors:
        shape = [evaluate(size, values) for size in tensor.shape]
        if tensor.role == "output":
            data = np.full(shape, 77.0)
        elif tensor.dtype.is_float:
            data = (rng.standard_normal(shape) + offset) * scale
        else:
            extent = int(values.get("classes", values.get("words", 0)))
            data = rng.integers(-1, extent + 1, shape) if number else rng.integers(extent, size=shape)
        arrays.append(interpreter.convert(np.asarray(data), tensor.dtype))
    return Probe(values, arrays)


def interpret(program: ir.Program, probe: Probe, exact: bool = False) -> list[Array]:
    arrays = [array.astype(np.float64) if exact and array.dtype.kind != "i" else array.copy() for array in probe.arrays]
    interpreter.run(program, arrays, probe.values, tile=faults.TILE, exact=exact)
    return outputs(program, arrays)


def outputs(program: ir.Program, arrays: Sequence[Array]) -> list[Array]:
    return [
        array.astype(np.float64)
        for tensor, array in zip(program.tensors, arrays, strict=True)
        if tensor.role == "output"
    ]


def is_same(found: Sequence[Array], wanted: Sequence[Array], tolerance: float = 0) -> bool:
    return all(np.allclose(a, b, tolerance, tolerance, equal_nan=True) for a, b in zip(found, wanted, strict=True))


def doubles_the_error(
    program: ir.Program, found: Sequence[Array], sound: Sequence[Array], exact: Sequence[Array]
) -> bool:
    written = [tensor.dtype for tensor in program.tensors if tensor.role == "output"]
    for dtype, faulty, right, truth in zip(written, found, sound, exact, strict=True):
        finite = np.isfinite(right) & np.isfinite(truth)
        if not np.isfinite(faulty[finite]).all():
            return True
        # A few elements can be exact by luck, so the error to beat is at least that of rounding the result.
        rounding = float(ml_dtypes.finfo(numpy_dtype(dtype)).eps) / 4 if dtype.is_float else 0
        before = max(np.linalg.norm((right - truth)[finite]), rounding * np.linalg.norm(truth[finite]))
        if np.linalg.norm((faulty - truth)[finite]) > 2 * before:
            return True
    return False


def is_rejected(plan: Plan, groups: Sequence[Group], subject: Subject) -> bool:
    outcome = CaseCheck(replace(plan, groups=list(groups)), subject, PROFILE).run(shrink=False)
    assert outcome.failure or outcome.trials, outcome.reason
    assert not outcome.failure or outcome.failure.fault.kind != "compile", outcome.failure
    return outcome.failure is not None


def in_the_ir(plan: Plan, rejected: list[str]) -> Iterator[Result]:
    for dtype in (f32, bf16):
        groups = [group for group in plan.groups if group.flavour.dtype == dtype and not group.flavour.flipped]
        program = plan.recipe(groups[0].flavour).flow.program
        if is_rejected(plan, groups, faults.FaultyInterpreter(program)):
            rejected.append(f"{program.name} {dtype} on the interpreter")
        probes = [make_probe(program, number, Variant()) for number in range(PROBES)]
        answers = [(interpret(program, probe), interpret(program, probe, exact=True)) for probe in probes]
        for fault in faults.ir_faults(program):
            differs = changes = False
            for probe, (sound, exact) in zip(probes, answers, strict=True):
                found = interpret(fault.result, probe)
                differs |= not is_same(found, sound)
                if changes := doubles_the_error(program, found, sound, exact):
                    break
            caught = is_rejected(plan, groups, faults.FaultyInterpreter(fault.result))
            by_allclose = not is_same(interpret(fault.result, probes[0]), answers[0][0], 1e-2)
            name = f"{program.name} {dtype} {fault.what}"
            yield Result("interpreter", fault.kind, name, differs, changes, caught, by_allclose)


def execute(worker: Isolated, job: Job, probe: Probe) -> list[Array] | None:
    """None if the executor objects."""
    buffers = [
        lay_out(array.shape, t.dtype, "dense", 0) for t, array in zip(job.program.tensors, probe.arrays, strict=True)
    ]
    for buffer, array in zip(buffers, probe.arrays, strict=True):
        buffer.view()[...] = array
    try:
        memories = worker.run(buffers, probe.values)
    except (LaunchError, WorkerError):
        return None
    return outputs(job.program, [one.holding(memory).view() for one, memory in zip(buffers, memories, strict=True)])


@contextlib.contextmanager
def started(subject: Subject, job: Job) -> Iterator[Isolated]:
    with contextlib.closing(Isolated(subject, 120)) as worker:
        worker.open(PROFILE)
        worker.load(job)
        yield worker


def in_hip(plans: Sequence[Plan], count: int, rejected: list[str]) -> Iterator[Result]:
    sites: dict[str, list[tuple[Plan, Group, Job, faults.Fault]]] = {"mask": [], "barrier": []}
    for plan in plans:
        for group in (group for group in plan.groups if group.kind in ("usual", "small", "strided", "aligned")):
            job = CaseCheck(plan, TargetSubject("hip"), PROFILE).job(group)
            for fault in faults.hip_faults(backend("hip").kernels(job)[1], job.program.sizes):
                sites[fault.kind].append((plan, group, job, fault))
    chosen = [site for found in sites.values() for site in random.Random(0).sample(found, min(count // 2, len(found)))]
    answers: dict[tuple[str, str], list[list[Array] | None]] = {}
    for plan, group, job, fault in chosen:
        key = job.program.name, group.name
        probes = [make_probe(job.program, number, job.variant) for number in range(PROBES // 3)]
        if key not in answers:
            with started(TargetSubject("hip"), job) as worker:
                answers[key] = [execute(worker, job, probe) for probe in probes]
                if is_rejected(plan, [group], worker):
                    rejected.append(f"{' '.join(key)} on HIP")
        with started(faults.FaultyHip(fault.result), job) as worker:
            changes = by_allclose = False
            for probe, sound in zip(probes, answers[key], strict=True):
                found = execute(worker, job, probe)
                by_allclose |= probe is probes[0] and (found is None or not is_same(found, sound, 1e-2))
                # Atomic additions come in any order, which moves the last bits.
                if changes := found is None or not is_same(found, sound, 1e-5):
                    break
            caught = is_rejected(plan, [group], worker)
        yield Result("HIP executor", fault.kind, f"{' '.join(key)} {fault.what}", changes, changes, caught, by_allclose)


def report(results: Sequence[Result]) -> None:
    changing = [result for result in results if result.changes]
    rows = {f"{r.kind} ({r.where})": [o for o in changing if (o.where, o.kind) == (r.where, r.kind)] for r in changing}
    rows |= {"all": changing, "any bit changed": [result for result in results if result.differs]}
    print(f"\n{'fault':<28}{'count':>6}{'check':>16}{'allclose(1e-2)':>18}")
    for name, chosen in rows.items():
        counts = sum(one.caught for one in chosen), sum(one.caught_by_allclose for one in chosen)
        shares = [f"{count} ({count / len(chosen):.1%})" for count in counts]
        print(f"{name:<28}{len(chosen):>6}{shares[0]:>16}{shares[1]:>18}")
    others = [result for result in results if not result.changes]
    print(
        f"\n{len(others)} more faults did not count as changing results; check rejected {sum(o.caught for o in others)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hip-faults", type=int, default=32, help="how many to sample; each costs a compile")
    parser.add_argument("--skip-ir", action="store_true", help="leave out the faults in the tile IR")
    parser.add_argument("--kernel", action="append", help="only this kernel; repeatable")
    options = parser.parse_args()
    every = [*(library.KERNELS[name] for name in LIBRARY), *kernels.KERNELS]
    plans = [make_plan(one, Pins()) for one in every if not options.kernel or one.spec.name in options.kernel]
    results: list[Result] = []
    rejected: list[str] = []
    runs = [] if options.skip_ir else [in_the_ir(plan, rejected) for plan in plans]
    runs += [in_hip(plans, options.hip_faults, rejected)] if options.hip_faults else []
    with np.errstate(all="ignore"):
        for result in (result for run in runs for result in run):
            results.append(result)
            print(result, file=sys.stderr)
            if result.differs and not result.caught:
                print(f"{'missed' if result.changes else 'within rounding'}: {result.name}", flush=True)
    report(results)
    print(f"correct kernels rejected: {', '.join(rejected) or 'none'}")


if __name__ == "__main__":
    main()
