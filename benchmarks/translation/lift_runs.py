"""Real kernels and their lifted specs as plain values, which can be carried to a GPU and run there."""

import multiprocessing
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import corpora

from portkit.backends.cuda.device import open_device
from portkit.runtime.kernel import Kernel
from portkit.support.errors import LaunchError
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.lift.attempts import UnitLifter, kernels_of
from portkit.translators.lift.checking import on_gpu
from portkit.translators.lift.checking.comparing import Verdict
from portkit.translators.lift.checking.planning import trials_for
from portkit.translators.lift.checking.trials import Trial
from portkit.translators.lift.cpp.unit import read_units
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.writing import files
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.loading import Request, load

_BATCH = 8


@dataclass(frozen=True)
class Corpus:
    root: Path
    include_dirs: tuple[Path, ...]

    def kernels(self, path: Path) -> tuple[UnitLifter, list[Declaration]]:
        project = load(Request((path,), Flags(self.include_dirs)), lambda _: False)
        unit = next(read_units(project, project.units(), 800))
        return UnitLifter(unit, path, "spec"), list(kernels_of(unit))


def corpus(name: str) -> Corpus:
    if name == "samples":
        return Corpus(corpora.samples() / "Samples", (corpora.samples() / "Common",))
    return Corpus(corpora.ggml() / "src/ggml-cuda", (corpora.ggml() / "include", corpora.ggml() / "src"))


@dataclass(frozen=True)
class Pair:
    title: str
    cuda: str
    cpp_name: str
    spec: str
    trials: tuple[Trial, ...]

    @staticmethod
    def of(title: str, attempt: Attempt, *more: Trial) -> "Pair":
        return Pair(title, attempt.cuda, attempt.cpp_name, attempt.spec, (*trials_for(attempt), *more))

    def kernel(self) -> Kernel:
        return next(iter(files.load(self.spec).values()))


def stored(path: Path | None, make: Callable[[], Iterable[Pair]]) -> list[Pair]:
    """From the file if it exists, which is written otherwise."""
    if path and path.exists():
        return list(pickle.loads(path.read_bytes()))
    pairs = list(make())
    if path:
        path.write_bytes(pickle.dumps(pairs))
    return pairs


def verdicts(pairs: Sequence[Pair], target: str, jobs: int) -> Iterator[tuple[Pair, Verdict]]:
    """A fault ends all work on the GPU in its process, so what is left of that batch goes to a new one."""
    batches = [pairs[at : at + _BATCH] for at in range(0, len(pairs), _BATCH)]
    while batches:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            running, batches = [(batch, pool.submit(_check, batch, target)) for batch in batches], []
            for batch, future in running:
                yield from zip(batch, future.result(), strict=False)
                batches += filter(None, [batch[len(future.result()) :]])


def _check(batch: Sequence[Pair], target: str) -> list[Verdict]:
    found = []
    for pair in batch:
        found.append(on_gpu.check(pair.cuda, pair.cpp_name, pair.kernel(), pair.trials, target))
        try:
            open_device().call("wait for the GPU", "cuCtxSynchronize")
        except LaunchError:
            break
    return found
