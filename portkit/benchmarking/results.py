"""What is to be benchmarked, and what came of it."""

from collections.abc import Collection
from dataclasses import dataclass

from portkit.benchmarking.workloads import Workload

OURS = "portkit "


@dataclass(frozen=True)
class Benchmark:
    name: str
    workload: Workload
    # None is the GPU's own target, or the interpreter on the CPU.
    targets: tuple[str | None, ...] = (None,)
    # `FILE.py:NAME` of a torch function that does the same. Library kernels bring their own.
    against: str | None = None


@dataclass(frozen=True)
class Score:
    contender: str
    # None if it failed its check or could not run, as `problem` then says.
    microseconds: float | None = None
    # Between the quartiles.
    spread: float | None = None
    runs: int = 0
    problem: str | None = None
    # For ours: "tuned" if it is from a lock, or "default".
    schedule: str | None = None

    @property
    def is_ours(self) -> bool:
        return self.contender.startswith(OURS)


@dataclass(frozen=True)
class Result:
    name: str
    scores: tuple[Score, ...] = ()
    bytes: int = 0
    flops: float = 0
    # The time that those take at the measured ceilings, and which of "memory" and "matrix" decides it.
    floor_microseconds: float | None = None
    bound: str | None = None
    problem: str | None = None

    @property
    def has_failed(self) -> bool:
        return bool(self.problem or any(score.problem and score.is_ours for score in self.scores))

    def speedup(self, ours: str, over: Collection[str] | None = None) -> float | None:
        """Over the fastest of those peers, or of all of them."""
        times = {score.contender: score.microseconds for score in self.scores if score.microseconds}
        peers = [score.contender for score in self.scores if not score.is_ours] if over is None else over
        best = min((times[peer] for peer in peers if peer in times), default=None)
        return best / times[ours] if best and ours in times else None


@dataclass(frozen=True)
class Machine:
    device: str
    evidence: str
    versions: tuple[tuple[str, str], ...]
    copy_tb_per_s: float
    bf16_tflops: float
