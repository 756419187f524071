"""Runs benchmarks: every compile first, in parallel, then the timings in one process with the device to itself.

This process never imports torch, and nothing that a benchmark does can end it.
"""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

from portkit.benchmarking.results import Benchmark, Machine, Result
from portkit.support.errors import ToolchainError
from portkit.support.pool import Failed, Pool, spare_cores

_WARMING_SECONDS = 300
_RUNNING_SECONDS = 300
# With fewer, starting the processes costs more than they save.
_FEWEST_TO_WARM = 3


def _in_worker(function: str, *arguments: Any) -> Any:
    from portkit.benchmarking import worker

    return getattr(worker, function)(*arguments)


class Session:
    def __init__(self, on_gpu: bool, patience: float = _RUNNING_SECONDS) -> None:
        """A benchmark that takes longer than `patience` seconds is taken to hang."""
        if not importlib.util.find_spec("torch"):
            raise ToolchainError("benchmarks need torch", "run `pip install torch`")
        self._on_gpu, self._patience = on_gpu, patience
        self._resources = ExitStack()
        self.timing_worker = self._resources.enter_context(Pool(1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def prepare(self, benchmarks: Sequence[Benchmark]) -> Machine:
        """Compiles what the benchmarks need, and then measures the ceilings."""
        workers = min(spare_cores() - 1, len(benchmarks))
        if self._on_gpu and workers >= _FEWEST_TO_WARM:
            loading = self.timing_worker.submit(_WARMING_SECONDS, _in_worker, "load_libraries")
            with Pool(workers) as pool:
                jobs = [pool.submit(_WARMING_SECONDS, _in_worker, "warm", one, self._on_gpu) for one in benchmarks]
                for job in (*jobs, loading):
                    job.result()
        return self.machine()

    def machine(self) -> Machine:
        machine = self.timing_worker.submit(_WARMING_SECONDS, _in_worker, "describe_machine", self._on_gpu).result()
        if isinstance(machine, Failed):
            raise machine.error or ToolchainError(f"the device could not be measured: {machine}")
        assert isinstance(machine, Machine)
        return machine

    def run(self, benchmarks: Sequence[Benchmark], seconds: float) -> Iterator[Result]:
        """Each contender is timed for about `seconds`."""
        for benchmark in benchmarks:
            result = self.timing_worker.submit(
                self._patience, _in_worker, "run", benchmark, self._on_gpu, seconds
            ).result()
            yield _result_of(benchmark, result)

    def run_together(self, benchmarks: Sequence[Benchmark], seconds: float, at_once: int) -> Iterator[Result]:
        """For peers that take long to trace: `at_once` processes get ready side by side, and are then timed in turn."""
        workers = [self.timing_worker, *(self._resources.enter_context(Pool(1)) for _ in range(at_once - 1))]
        for first in range(0, len(benchmarks), at_once):
            batch = list(zip(benchmarks[first : first + at_once], workers, strict=False))
            jobs = [
                worker.submit(_WARMING_SECONDS, _in_worker, "get_ready", one, self._on_gpu) for one, worker in batch
            ]
            for (benchmark, worker), failed in zip(batch, [job.result() for job in jobs], strict=True):
                result = failed or worker.submit(self._patience, _in_worker, "measure", self._on_gpu, seconds).result()
                yield _result_of(benchmark, result)


def _result_of(benchmark: Benchmark, result: Result | Failed) -> Result:
    return Result(benchmark.name, problem=str(result)) if isinstance(result, Failed) else result
