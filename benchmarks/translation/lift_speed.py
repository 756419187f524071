"""Lifts the real kernels of lift_speed.toml, checks each on an NVIDIA GPU, and times it beside its original.

The original is launched as its own program launches it. The spec is not tuned.
"""

import argparse
import functools
import statistics
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

import lift_runs
from lift_runs import Pair

from portkit.translators.lift.checking import on_gpu
from portkit.translators.lift.checking.comparing import call_arguments, to_torch
from portkit.translators.lift.checking.planning import Planner, Scale

_LARGE = Scale(0, 1 << 40, 1 << 25)


def lifted() -> Iterator[Pair]:
    for name, cases in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        corpus = lift_runs.corpus(name)
        for title, sizes in cases.items():
            file, kernel = title.split(" ", 1)
            lifter, kernels = corpus.kernels(min(corpus.root.rglob(file)))
            declared = next(each for each in kernels if each.names[0] == kernel.partition("<")[0])
            attempt = next(lifter.attempts(declared, kernel))
            trial = Planner(attempt, 0, _LARGE, sizes).trial() if attempt.lift else None
            print(f"{title}: {attempt.refusal or (trial and f'<<<{trial.grid}, {trial.block}>>> {trial}')}", flush=True)
            if trial:
                yield Pair.of(f"{name} | {Path(file).name} | `{kernel}`", attempt, trial)


def microseconds(pair: Pair, targets: Sequence[str]) -> list[float]:
    """The original's, and then the spec's on each target."""
    import torch

    from portkit.benchmarking.timers import open_timer

    timer, trial, kernel = open_timer(True), pair.trials[-1], pair.kernel()
    tensors = [to_torch(each) for each in trial.arrays()]
    launch = on_gpu.Original(pair.cuda, pair.cpp_name).launcher(trial, [each.data_ptr() for each in tensors])
    arguments = call_arguments(kernel, trial, tensors)
    calls = [functools.partial(kernel.using(target=target), **arguments) for target in targets]
    replays = [timer.capture(call)[0] for call in (lambda: launch(torch.cuda.current_stream().cuda_stream), *calls)]
    return [timing.microseconds for timing in timer.time(replays, 0.01)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the kernels whose title holds one of these")
    parser.add_argument("--store", type=Path, help="keeps what was lifted, for a machine with a GPU and no network")
    parser.add_argument("--only", choices=("check", "time"))
    parser.add_argument("--target", action="append", choices=("cuda", "triton"), help="both, unless given")
    parser.add_argument("--jobs", type=int, default=4)
    options = parser.parse_args()
    pairs, targets = lift_runs.stored(options.store, lifted), options.target or ["cuda", "triton"]
    pairs = [pair for pair in pairs if any(name in pair.title for name in options.names or [""])]
    if not on_gpu.is_present():
        return print("there is no NVIDIA GPU to run them on")
    for target in targets if options.only != "time" else ():
        matching = 0
        for pair, verdict in lift_runs.verdicts(pairs, target, options.jobs):
            print(f"{pair.title} {verdict}", flush=True)
            matching += verdict.matches
        print(f"{matching} of {len(pairs)} match as {target}")
    ratios = []
    for pair in pairs if options.only != "check" else ():
        original, *ours = microseconds(pair, targets)
        ratios.append([original / each for each in ours])
        cells = " | ".join(f"{each:.1f} ({original / each:.2f})" for each in ours)
        print(f"| {pair.title} | {original:.1f} | {cells} |", flush=True)
    for target, column in zip(targets, zip(*ratios, strict=True), strict=False):
        print(f"as {target}: a geometric mean of {statistics.geometric_mean(column):.2f} times the original's speed")


if __name__ == "__main__":
    main()
