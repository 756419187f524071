"""One benchmark, as a worker process runs it."""

import contextlib
import functools
import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from portkit.benchmarking import peers
from portkit.benchmarking.agreement import disagreement, poison
from portkit.benchmarking.peers.attention import CUDNN, FLASH
from portkit.benchmarking.peers.kinds import BLAS, EAGER, Call, Peers, plain
from portkit.benchmarking.probes import check_job, make_probe
from portkit.benchmarking.results import OURS, Benchmark, Machine, Result, Score
from portkit.benchmarking.timers import Replay, Timer, open_timer
from portkit.benchmarking.work import least_work
from portkit.benchmarking.workloads import is_library, torch_function
from portkit.checking.flow import Flow
from portkit.checking.subjects import INTERPRETER, subject_for
from portkit.compiler.schedule import Schedule
from portkit.ir.dtypes import bf16
from portkit.runtime import arrays
from portkit.runtime.binding import bind
from portkit.runtime.kernel import Kernel
from portkit.support.errors import InputError, ToolchainError
from portkit.support.pool import Failed, failure_of

_CHOOSING_SECONDS = 0.01
# What this process has made ready and not yet measured.
_READY: list["_Comparison"] = []


class _Wrong(Exception):
    pass


def describe_machine(on_gpu: bool) -> Machine:
    if on_gpu and not torch.cuda.is_available():
        raise ToolchainError("torch finds no GPU to time on", "`--cpu` does a dry run of the benchmark on the CPU")
    timer, versions = open_timer(on_gpu), {}
    for package in ("portkit", "torch", "triton"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    if on_gpu:
        versions["cudnn"] = str(torch.backends.cudnn.version())
    rates = timer.bytes_per_second / 1e12, (timer.flops_per_second(bf16) or 0) / 1e12
    timer.release()
    return Machine(timer.description, str(timer.evidence), tuple(versions.items()), *rates)


def load_libraries() -> None:
    """Pays for the first use of torch.compile and cuDNN, which takes seconds."""
    x = torch.ones(1, 1, 64, 64, dtype=torch.bfloat16, device="cuda")
    uses = {"swiglu": {"gate": x, "up": x}, "attention": {"q": x, "k": x, "v": x, "scale": 1.0, "causal": False}}
    for name, arguments in uses.items():
        for peer in peers.contenders_of(peers.LIBRARY[name], arguments, on_gpu=True, with_triton=False):
            with contextlib.suppress(RuntimeError):
                peer.calls[0]()


def warm(benchmark: Benchmark, on_gpu: bool) -> None:
    """Fills the compilers' caches. Whatever fails here fails again, and is reported, when it is timed."""
    timer = open_timer(on_gpu)
    for contender in _Comparison(benchmark, timer).contenders:
        for call in () if contender.name in (EAGER, BLAS, FLASH, CUDNN) else contender.calls:
            with contextlib.suppress(Exception):
                call()
    timer.release()


def get_ready(benchmark: Benchmark, on_gpu: bool) -> None:
    """Compiles, captures and checks the contenders, and keeps them for `measure`. The GPU may be busy meanwhile."""
    comparison = _Comparison(benchmark, open_timer(on_gpu))
    comparison.capture()
    _READY[:] = [comparison]
    open_timer(on_gpu).release()


def measure(on_gpu: bool, seconds: float) -> Result:
    result = _READY.pop().measure(seconds)
    open_timer(on_gpu).release()
    return result


def run(benchmark: Benchmark, on_gpu: bool, seconds: float) -> Result:
    get_ready(benchmark, on_gpu)
    return measure(on_gpu, seconds)


class _Comparison:
    def __init__(self, benchmark: Benchmark, timer: Timer) -> None:
        self._benchmark, self._timer, self._on_gpu = benchmark, timer, timer.device != "cpu"
        kernel = benchmark.workload.kernel
        self._arguments = benchmark.workload.arguments(timer.device)
        self._call = bind(kernel.spec, (), self._arguments)
        self._arguments |= {scalar.name: self._call.values[scalar.name] for scalar in kernel.spec.scalars}
        self._flow = Flow(self._call.program)
        parameters = list(zip(kernel.spec.tensors, self._call.operands, strict=True))
        self._outputs = {one.name: arrays.allocator(operand)() for one, operand in parameters if one.role == "output"}
        self._originals = {
            one.name: self._arguments[one.name].clone() for one, _ in parameters if one.role == "inplace"
        }
        self._written = {name: self._arguments[name] for name in self._originals} | self._outputs

        self._peers = peers.LIBRARY.get(kernel.spec.name) if is_library(kernel) else None
        if benchmark.against:
            function = torch_function(benchmark.against)
            self._peers = Peers(function, plain(function))
        native = INTERPRETER if not self._on_gpu else "hip" if torch.version.hip else "cuda"
        self._ours = {OURS + (target or native): kernel.using(target=target) for target in benchmark.targets}
        self._scores: dict[str, Score] = {}
        self._replays: dict[str, list[Replay]] = {}

    @functools.cached_property
    def contenders(self) -> list[peers.Contender]:
        """They are kept, since a graph does not own the tensors that it reads."""
        ours = [peers.Contender(name, (functools.partial(self._launch, one),)) for name, one in self._ours.items()]
        if self._peers is None:
            return ours
        with_triton = "triton" in self._benchmark.targets
        return ours + peers.contenders_of(self._peers, self._arguments, on_gpu=self._on_gpu, with_triton=with_triton)

    def capture(self) -> None:
        expected = self._by_name(peers.reference(self._peers.function, self._arguments)) if self._peers else None
        self._timer.release()
        for contender in self.contenders:
            name, replays, problems = contender.name, [], []
            for call in contender.calls:
                try:
                    replays.append(self._checked_replay(contender, call, expected))
                except Exception as error:
                    problems.append(f"wrong: {error}" if isinstance(error, _Wrong) else str(failure_of(error)))
            if replays:
                self._scores[name], self._replays[name] = Score(name, schedule=self._schedule_of(name)), replays
            else:
                self._scores[name] = Score(name, problem=problems[0])

    def measure(self, seconds: float) -> Result:
        scores, fastest = self._scores, list(map(self._fastest, self._replays.values()))
        for name, timing in zip(self._replays, self._timer.time(fastest, seconds), strict=True):
            scores[name] = replace(scores[name], **vars(timing))

        moved, flops = least_work(self._call.program, self._call.values)
        floors = {"memory": moved / self._timer.bytes_per_second * 1e6}
        rate = self._timer.flops_per_second(self._flow.dots[0].left.dtype) if flops else None
        floors |= {"matrix": flops / rate * 1e6} if rate else {}
        result = Result(self._benchmark.name, tuple(scores.values()), moved, flops)
        if flops and (not rate or any(dot.precision == "tf32" for dot in self._flow.dots)):
            return result
        return replace(result, floor_microseconds=max(floors.values()), bound=max(floors, key=floors.__getitem__))

    def _launch(self, kernel: Kernel) -> tuple[Any, ...]:
        kernel(**self._arguments, **self._outputs)
        return tuple(self._written.values())

    def _by_name(self, returned: Any) -> dict[str, Any]:
        tensors = returned if isinstance(returned, tuple | list) else (returned,)
        if len(tensors) != len(self._written) or not all(map(torch.is_tensor, tensors)):
            advice = f"return {' and '.join(f'`{name}`' for name in self._written)}"
            raise InputError(f"{self._benchmark.against} does not return the tensors that the kernel writes", advice)
        return dict(zip(self._written, tensors, strict=True))

    def _fastest(self, replays: Sequence[Replay]) -> Replay:
        if len(replays) == 1:
            return replays[0]
        timings = self._timer.time(replays, _CHOOSING_SECONDS)
        return min(zip(timings, replays, strict=True), key=lambda pair: pair[0].microseconds)[1]

    def _checked_replay(self, contender: peers.Contender, call: Call, expected: Mapping[str, Any] | None) -> Replay:
        replay, returned = self._timer.capture(call)
        if not contender.is_checked:
            return replay
        # What is checked is the replay, since a graph that had captured nothing would be very fast.
        for name, original in self._originals.items():
            self._arguments[name].copy_(original)
        for output in self._outputs.values():
            poison(output)
        again = replay()
        found = self._by_name(returned if again is None else again)
        if fault := disagreement(self._flow, found, expected) if expected else self._oracle_fault(contender.name):
            raise _Wrong(fault)
        return replay

    def _oracle_fault(self, name: str) -> str | None:
        target = name.removeprefix(OURS)
        if target == INTERPRETER:
            return None
        job, subject = self._ours[name].job(**self._arguments), subject_for(target)
        subject.open(job.profile)
        verdict = check_job(job, make_probe(self._benchmark.workload), subject)
        return verdict.message if isinstance(verdict, Failed) else None

    def _schedule_of(self, name: str) -> str | None:
        if name not in self._ours or name == OURS + INTERPRETER:
            return None
        return "default" if self._ours[name].job(**self._arguments).schedule == Schedule() else "tuned"
