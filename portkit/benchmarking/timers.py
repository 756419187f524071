"""Times calls in turn, so that a change of clock speed falls on all of them alike."""

import functools
import gc
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from portkit.ir.dtypes import DType
from portkit.support.evidence import Evidence

Replay = Callable[[], object]
_FIRST_ROUNDS, _FEWEST_ROUNDS, _MOST_ROUNDS = 2, 5, 200


@dataclass(frozen=True)
class Timing:
    """The median, and the distance between the quartiles."""

    microseconds: float
    spread: float
    runs: int


class Timer(ABC):
    # In torch's words.
    device: str
    description: str
    evidence: Evidence
    _copied_bytes: int
    _matmul_size: int

    @abstractmethod
    def capture(self, call: Callable[[], Any]) -> tuple[Replay, Any]:
        """What repeats the call, and the call's result."""

    @abstractmethod
    def _microseconds(self, replays: Sequence[Replay]) -> list[float]: ...

    def release(self) -> None:  # noqa: B027
        """Waits for the device, which raises if a kernel has faulted, and gives back unused memory."""

    def time(self, replays: Sequence[Replay], seconds: float) -> list[Timing]:
        """Spends about `seconds` on each."""
        if not replays:
            return []
        started = time.perf_counter()
        self._microseconds(list(replays) * _FIRST_ROUNDS)
        each = (time.perf_counter() - started) / _FIRST_ROUNDS / len(replays)
        rounds = min(max(int(seconds / each), _FEWEST_ROUNDS), _MOST_ROUNDS)
        # Each round starts with another, so that none is always first.
        order = [(first + n) % len(replays) for first in range(rounds) for n in range(len(replays))]
        samples: list[list[float]] = [[] for _ in replays]
        for n, microseconds in zip(order, self._microseconds([replays[n] for n in order]), strict=True):
            samples[n].append(microseconds)
        return [Timing(median, high - low, rounds) for low, median, high in map(statistics.quantiles, samples)]

    @functools.cached_property
    def bytes_per_second(self) -> float:
        """Read and written by a large copy. It is not captured, as a graph would hand it to the slower copy engine."""
        source = torch.randn(self._copied_bytes // 4, device=self.device)
        return 2e6 * self._copied_bytes / self._alone(functools.partial(torch.empty_like(source).copy_, source))

    @functools.cache  # noqa: B019
    def flops_per_second(self, dtype: DType) -> float | None:
        """Of a large matmul in the vendor's library, for the dtypes that `torch.matmul` takes."""
        if not dtype.is_float or dtype.bytes < 2:
            return None
        size = self._matmul_size * 2 // dtype.bytes
        a, b, out = torch.randn(3, size, size, device=self.device, dtype=getattr(torch, dtype.array_name))
        return 2e6 * float(size) ** 3 / self._alone(functools.partial(torch.matmul, a, b, out=out))

    def _alone(self, call: Replay) -> float:
        return self.time([call], 0.03)[0].microseconds


class GpuTimer(Timer):
    """Graph replays between device events, with the L2 cache flushed before each."""

    evidence = Evidence.DEVICE
    _copied_bytes, _matmul_size = 1 << 30, 8192

    def __init__(self) -> None:
        self.device = f"cuda:{torch.cuda.current_device()}"
        self.description = torch.cuda.get_device_name()
        self._stream = torch.cuda.Stream()
        # Clearing it also keeps the GPU busy while Python queues the replay, so that no gap is timed.
        self._flush = torch.empty(1 << 26, dtype=torch.int32, device=self.device)

    def capture(self, call: Callable[[], Any]) -> tuple[Replay, Any]:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            call()  # Compiles, and makes this stream's handles and workspaces.
            torch.cuda.synchronize()
            graph.capture_begin()
            # Collecting an older graph would end this capture with an error.
            gc.disable()
            try:
                result = call()
            finally:
                gc.enable()
                graph.capture_end()
        torch.cuda.synchronize()
        return graph.replay, result

    def release(self) -> None:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()

    def _microseconds(self, replays: Sequence[Replay]) -> list[float]:
        events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in replays]
        for replay, (start, end) in zip(replays, events, strict=True):
            self._flush.zero_()
            start.record()
            replay()
            end.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) * 1e3 for start, end in events]


class HostTimer(Timer):
    """The wall clock. Its figures say nothing about any GPU."""

    device, description, evidence = "cpu", "the CPU", Evidence.CPU
    _copied_bytes, _matmul_size = 1 << 24, 128

    def capture(self, call: Callable[[], Any]) -> tuple[Replay, Any]:
        return call, call()

    def _microseconds(self, replays: Sequence[Replay]) -> list[float]:
        spent = []
        for replay in replays:
            started = time.perf_counter()
            replay()
            spent.append((time.perf_counter() - started) * 1e6)
        return spent


@functools.cache
def open_timer(on_gpu: bool) -> Timer:
    return GpuTimer() if on_gpu else HostTimer()
