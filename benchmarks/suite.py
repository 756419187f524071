"""Times the whole benchmark suite in bf16, and holds the results against portkit's speed goals."""

import functools
import json
import re
import statistics
import sys
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import click
import launch_cost
import tuning_quality

from portkit.benchmarking.chart import as_svg
from portkit.benchmarking.report import as_data, as_markdown, markdown_table
from portkit.benchmarking.results import OURS, Benchmark, Result
from portkit.benchmarking.sessions import Session
from portkit.benchmarking.workloads import Workload, is_library
from portkit.ir.dtypes import bf16
from portkit.runtime.locks import lock
from portkit.support.errors import PortkitError
from portkit.support.pool import Failed
from portkit.tuning.tuner import Tuner

HERE = Path(__file__).resolve().parent
ROWS = ((16384, 4096), (32768, 1024), (4096, 32768), (8192, 5003))
# m, n, k.
MATMULS = ((4096,) * 3, (8192,) * 3, (2048, 14336, 4096), (1024,) * 3, (16, 14336, 4096), (4095, 4097, 4099))
FUSED = (("matmul_bias_gelu", (4096, 4096, 4096)), ("gate_up_swiglu", (2048, 14336, 4096)))
MEMORY_BOUND = "^(softmax|rmsnorm|layernorm|add_rmsnorm|swiglu|cross_entropy) "
TORCH = ("torch eager", "torch.compile")
# A hung case costs this long.
PATIENCE_SECONDS = 40


@dataclass(frozen=True)
class Goal:
    name: str
    pattern: str
    peers: tuple[str, ...]
    least: float
    target: str = "cuda"
    # Of the cases' speedups. Otherwise the worst of them counts.
    mean: bool = False


GOALS = (
    Goal("memory-bound, geometric mean", MEMORY_BOUND, TORCH, 1.3, mean=True),
    Goal("memory-bound, worst", MEMORY_BOUND, TORCH, 0.97),
    Goal("large matmuls, worst", "^matmul (4096|8192|2048)x", ("cuBLAS",), 0.95),
    Goal("1024 cube", "^matmul 1024x", ("cuBLAS",), 0.9),
    Goal("16 x 14336 x 4096", "^matmul 16x", ("cuBLAS",), 1.0),
    Goal("4095 x 4097 x 4099", "^matmul 4095x", ("cuBLAS",), 2.0),
    Goal("fused user specs, worst", "^(matmul_bias_gelu|gate_up_swiglu) ", ("torch.compile",), 1.0),
    Goal("attention, worst", "^attention ", ("FlashAttention",), 1.4),
    Goal("attention, worst", "^attention ", ("cuDNN",), 0.85),
    Goal("generated Triton, worst", "^(softmax|matmul) ", ("hand-written Triton",), 0.95, "triton"),
    Goal("a cached call", launch_cost.NAME, (launch_cost.TRITON,), 1.0),
)
TUNING = Goal(
    f"tuning within {tuning_quality.MOST_SECONDS} s, worst",
    tuning_quality.NAME,
    ("the best schedule known",),
    1 / tuning_quality.MOST_SLOWDOWN,
)


def benchmarks():
    def case(source, sizes, suffix="", against=None, **scalars):
        name = f"{source.rpartition(':')[2]} {'x'.join(map(str, sizes.values()))}{suffix}"
        targets = (None, "triton") if source in ("softmax", "matmul") else (None,)
        return Benchmark(name, Workload(source, sizes, bf16, scalars), targets, against)

    for kernel in ("softmax", "rmsnorm", "layernorm", "add_rmsnorm", "swiglu"):
        for rows, cols in ROWS:
            yield case(kernel, {"rows": rows, "cols": cols})
    yield case("cross_entropy", {"rows": 4096, "classes": 128256})
    for kernel, sizes in FUSED:
        source = f"{HERE / 'fused_matmuls.py'}:{kernel}"
        yield case(source, dict(zip("mnk", sizes, strict=True)), against=f"{source}_in_torch")
    for sizes in MATMULS:
        yield case("matmul", dict(zip("mnk", sizes, strict=True)))
    for depth in (128, 64):
        for causal in (False, True):
            sizes = {"b": 4, "h": 32, "s": 4096, "t": 4096, "d": depth}
            yield case("attention", sizes, " causal" * causal, scale=depth**-0.5, causal=causal)


def in_miniature(benchmark):
    sizes = {name: min(size, 2 if name in "bh" else 32) + size % 2 for name, size in benchmark.workload.sizes.items()}
    name = f"{benchmark.name} in miniature"
    return replace(benchmark, name=name, workload=replace(benchmark.workload, sizes=sizes), targets=(None,))


def verdicts(results, tunings=()):
    """For each goal that has results: what was reached, and whether all of its cases ran and reach it."""
    names = [benchmark.name for benchmark in benchmarks()] + [launch_cost.NAME]
    for goal in GOALS:
        cases = [result for result in results if re.search(goal.pattern, result.name)]
        speedups = [speedup for result in cases if (speedup := result.speedup(OURS + goal.target, goal.peers))]
        wanted = sum(bool(re.search(goal.pattern, name)) for name in names)
        if cases:
            yield verdict(goal, speedups, wanted)
    if tunings:
        yield verdict(TUNING, [one.speedup for one in tunings if one.speedup], len(tuning_cases()))


def verdict(goal, speedups, wanted):
    reached = (statistics.geometric_mean if goal.mean else min)(speedups) if speedups else None
    met = len(speedups) == wanted and reached >= goal.least
    return asdict(goal) | {"reached": reached, "cases": f"{len(speedups)} of {wanted}", "met": met}


@functools.cache
def tuning_cases():
    return tuning_quality.cases_among(list(benchmarks()))


def write_reports(folder, machine, results, tunings):
    goals = list(verdicts(results, tunings))
    rows = [("goal", "over", "wanted", "reached", "cases", "met")]
    for goal in goals:
        reached, met = f"{goal['reached']:.2f}x" if goal["reached"] else "", "yes" if goal["met"] else "no"
        wanted = f"{round(goal['least'], 3)}x"
        rows.append((goal["name"], ", ".join(goal["peers"]), wanted, reached, goal["cases"], met))
    tuned = [tuning_quality.as_markdown(tunings)] if tunings else []
    page = "\n\n".join([as_markdown(machine, results), *tuned, markdown_table(rows)]) + "\n"
    data = json.dumps(as_data(machine, results) | {"tunings": list(map(asdict, tunings)), "goals": goals}, indent=1)
    for name, text in (("suite.md", page), ("suite.json", data), ("suite.svg", as_svg(machine, results))):
        (folder / f"{name}.new").write_text(text, encoding="utf-8")
        (folder / f"{name}.new").replace(folder / name)
    return page


def run(chosen, with_launch_cost, to_tune, folder, seconds, on_gpu):
    started, results, tunings = time.monotonic(), [], []

    def say(text):
        click.echo(f"[{time.monotonic() - started:4.0f} s] {text}", err=True)

    def outcomes():
        yield from session.run(chosen, seconds)
        if with_launch_cost:
            cost = session.timing_worker.submit(PATIENCE_SECONDS, launch_cost.measure, on_gpu).result()
            yield Result(launch_cost.NAME, problem=str(cost)) if isinstance(cost, Failed) else cost

    folder.mkdir(parents=True, exist_ok=True)
    # A few cases are not compiled beforehand, and so need longer.
    with Session(on_gpu, PATIENCE_SECONDS * (1 if len(chosen) > 2 else 3)) as session:
        # The cases with most to compile start first.
        machine = session.prepare(sorted(chosen, key=lambda one: (-len(one.targets), "matmul" not in one.name)))
        say(f"ready on {machine.device}")
        for result in outcomes():
            results.append(result)
            page = write_reports(folder, machine, results, tunings)
            times = (f"{score.microseconds:.1f}" if score.microseconds else "failed" for score in result.scores)
            say(f"{result.name}: {result.problem or ' '.join(times)}")
    for tuning in tuning_quality.measure(to_tune):
        tunings.append(tuning)
        page = write_reports(folder, machine, results, tunings)
        say(f"tuning {tuning.name}: {tuning.problem or f'{tuning.tuned:.1f} {tuning.best_known:.1f}'}")
    click.echo(page)
    return not any(result.has_failed for result in results) and not any(tuning.problem for tuning in tunings)


def tune(chosen, seconds, targets):
    outcomes = []
    with Tuner() as tuner:
        if isinstance(tuner.gpu, str):
            raise click.ClickException(f"the suite is tuned only on a GPU, and {tuner.gpu}")
        for target, profile in tuner.destinations(targets or (tuner.gpu.target, "triton"), ()):
            for case in (case for case in chosen if target != "triton" or target in case.targets):
                folder = lock.LIBRARY if is_library(case.workload.kernel) else HERE
                outcomes.append(tuner.tune(case.workload, target, profile, folder / lock.NAME, seconds))
                click.echo(outcomes[-1])
    return all(outcome.choice for outcome in outcomes)


@click.command(help=__doc__)
@click.option("--only", metavar="PATTERN", default="", help="A regular expression for the names of the cases to run.")
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="build/suite", metavar="DIR")
@click.option("--seconds", default=0.1, show_default=True, help="How long each contender is timed.")
@click.option("--cpu", is_flag=True, help="A dry run in miniature on the CPU.")
@click.option(
    "--tune", "budget", type=float, metavar="SECONDS", help="Tune each case this long, in place of timing it."
)
@click.option("--target", "targets", type=click.Choice(("cuda", "hip", "triton")), multiple=True, help="To tune for.")
def main(only, output, seconds, cpu, budget, targets):
    try:
        chosen = [benchmark for benchmark in benchmarks() if re.search(only, benchmark.name)]
    except re.error as error:
        raise click.BadParameter(str(error), param_hint="--only") from None
    with_launch_cost = bool(re.search(only, launch_cost.NAME))
    measures_tuning = not (cpu or budget)
    to_tune = tuning_cases() if measures_tuning and re.search(only, tuning_quality.NAME) else []
    if not (chosen or with_launch_cost or to_tune):
        names = [*(one.name for one in benchmarks()), launch_cost.NAME, *[tuning_quality.NAME] * measures_tuning]
        raise click.BadParameter(f"the cases are {', '.join(names)}", param_hint="--only")
    chosen = list(map(in_miniature, chosen)) if cpu else chosen
    try:
        if budget:
            passed = tune(chosen, budget, targets)
        else:
            passed = run(chosen, with_launch_cost, to_tune, output, seconds, not cpu)
        sys.exit(0 if passed else 1)
    except PortkitError as error:
        click.echo(str(error), err=True)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
