"""Times the suite's memory-bound cases as SYCL and as CUDA on an NVIDIA GPU, once their results agree.

"plain SYCL" is the same kernel without the PTX instructions that NVIDIA's profiles add to its helpers.
"""

import argparse
import functools
import os
import re
import statistics
from concurrent.futures import ThreadPoolExecutor

import suite
import torch

from portkit.backends.cpp.source import Dialect
from portkit.backends.protocol import Executable, Job, Place, backend, local_profile
from portkit.backends.sycl.backend import SyclBackend
from portkit.benchmarking.agreement import disagreement, poison
from portkit.benchmarking.timers import open_timer
from portkit.benchmarking.workloads import Workload
from portkit.checking.flow import Flow
from portkit.compiler.schedule import Schedule
from portkit.ir.variant import classify
from portkit.profiles import Profile
from portkit.runtime.locks import lookup


class PlainSycl(SyclBackend):
    def dialect_for(self, profile: Profile) -> Dialect:
        return self.dialect


BACKENDS = {"CUDA": backend("cuda"), "SYCL": backend("sycl"), "plain SYCL": PlainSycl()}
GPU = Place("cuda")


def load(workload: Workload, name: str) -> Executable:
    call, target = workload.call(), "cuda" if name == "CUDA" else "sycl"
    job = Job(
        call.program, classify(call.program, call.geometries, call.values), local_profile(target, GPU), Schedule()
    )
    return BACKENDS[name].load(lookup.with_locked_schedule(job, target), GPU)


def microseconds(workload: Workload, executables: list[Executable]) -> list[float]:
    call, timer, inputs = workload.call(), open_timer(True), workload.arguments("cuda")
    outputs = {
        tensor.name: torch.empty(operand.shape, dtype=getattr(torch, operand.dtype.array_name), device="cuda")
        for tensor, operand in zip(call.program.tensors, call.operands, strict=False)
        if tensor.role != "input"
    }
    tensors = [(inputs | outputs)[tensor.name] for tensor in workload.kernel.spec.tensors]
    replays, expected = [], {}
    for executable in executables:
        run = functools.partial(executable.prepare(call.geometries, call.values), tensors, call.values)
        replays.append(timer.capture(run)[0])
        for name, output in outputs.items():
            output.copy_(inputs[name]) if name in inputs else poison(output)
        replays[-1]()
        expected = expected or {name: output.clone() for name, output in outputs.items()}
        if fault := disagreement(Flow(call.program), outputs, expected):
            raise SystemExit(f"{workload.label}: {fault}")
    return [timing.microseconds for timing in timer.time(replays, 0.05)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    cases = [one for one in suite.benchmarks() if re.search(suite.MEMORY_BOUND, one.name)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        loading = [[pool.submit(load, case.workload, name) for name in BACKENDS] for case in cases]
    print(f"Microseconds on {torch.cuda.get_device_name()}\n\n| case | {' | '.join(BACKENDS)} |\n|---|---|---|---|")
    rows = []
    for case, futures in zip(cases, loading, strict=True):
        rows.append(microseconds(case.workload, [future.result() for future in futures]))
        print(f"| {case.name} | {' | '.join(f'{spent:.1f}' for spent in rows[-1])} |", flush=True)
    for what, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        speeds = (summary([row[0] / row[column] for row in rows]) for column in range(len(BACKENDS)))
        print(f"| speed beside CUDA, {what} | {' | '.join(f'{speed:.2f}x' for speed in speeds)} |")


if __name__ == "__main__":
    main()
