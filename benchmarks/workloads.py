"""Times the library's real workloads beside the best that torch offers for each, and writes the table."""

import json
import re
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import click

from portkit.benchmarking.report import as_data, caption, markdown_table, problems_of
from portkit.benchmarking.results import Benchmark
from portkit.benchmarking.sessions import Session
from portkit.benchmarking.workloads import Workload
from portkit.ir.dtypes import bf16, e4m3, f32, i8
from portkit.support.errors import PortkitError

HEADS = {"h": 32, "g": 8, "d": 128}
PREFILL = {"b": 2, **HEADS, "s": 4096, "t": 4096}
SCALE = HEADS["d"] ** -0.5
LINEAR = {"m": 4096, "n": 14336, "k": 4096}
ROWS = {"rows": 16384, "cols": 4096}
WORKLOADS = (
    Workload("grouped_query_attention", PREFILL, bf16, {"scale": SCALE, "causal": True}),
    Workload("sliding_window_attention", PREFILL, bf16, {"scale": SCALE, "window": 1024}),
    Workload("soft_cap_attention", PREFILL, bf16, {"scale": SCALE, "cap": 50.0, "causal": True}),
    Workload("relative_bias_attention", {**PREFILL, "reach": 128}, bf16, {"scale": SCALE, "causal": True}),
    Workload("varlen_attention", {"tokens": 16384, **HEADS, "sequences": 8}, bf16, {"scale": SCALE, "causal": True}),
    Workload("attention_backward", PREFILL, bf16, {"scale": SCALE, "causal": True}),
    Workload("paged_decode", {"b": 32, **HEADS, "pages": 2048, "page": 128, "slots": 64}, bf16, {"scale": SCALE}),
    Workload("scaled_matmul", LINEAR, e4m3),
    Workload("int8_matmul", LINEAR, i8),
    Workload("w4a16_matmul", {"m": 16, "n": 14336, "groups": 32, "half": 64}, bf16),
    Workload("quantize_int8", ROWS, bf16),
    Workload("quantize_fp8", ROWS, bf16),
    Workload("grouped_swiglu", {"tokens": 32768, "experts": 64, "n": 1408, "k": 2048}, bf16),
    Workload("gumbel_sample", {"b": 64, "d": 4096, "vocab": 128256}, bf16, {"seed": 1}),
    Workload("rope", {"tokens": 16384, "h": 32, "half": 64, "places": 8192}, bf16),
    Workload("adamw", {"n": 14336 * 4096}, f32, {"step": 100}),
    Workload("dora_compose", ROWS, bf16, {"scale": 2.0}),
    Workload("causal_conv1d", {"b": 4, "time": 4096, "channels": 4096, "width": 4}, bf16, {"activate": True}),
    Workload("spmv", {"entries": 27 << 20, "rows": 1 << 20, "cols": 1 << 20}, f32),
    Workload("jacobi", {"m": 8192, "n": 8192}, f32, {"spacing": 0.5}),
    Workload("axpy", {"n": 1 << 26}, f32, {"alpha": 0.5}),
    Workload("gemv", {"m": 14336, "n": 4096}, bf16),
    Workload("histogram", {"n": 1 << 26}, f32, {"bins": 256, "low": -4.0, "high": 4.0}),
)
MINIATURE = {"b": 2, "h": 4, "g": 2, "groups": 2, "experts": 3, "sequences": 3, "slots": 3, "width": 4, "entries": 200}


def in_miniature(workload):
    return replace(workload, sizes={name: MINIATURE.get(name, 24) for name in workload.sizes})


def table(machine, workloads, results):
    ours = list(dict.fromkeys(score.contender for result in results for score in result.scores if score.is_ours))
    rows = [["kernel", "at", *ours, "peers", *(f"{name} over the best" for name in ours)]]
    for workload, result in zip(workloads, results, strict=False):
        times = {
            score.contender: f"{score.microseconds:.1f}{'*' * (score.schedule == 'tuned')}"
            if score.microseconds
            else "failed"
            for score in sorted(result.scores, key=lambda score: score.microseconds or sys.maxsize)
        }
        peers = ", ".join(f"{name} {time}" for name, time in times.items() if name not in ours)
        speedups = (f"{speedup:.2f}x" if (speedup := result.speedup(name)) else "" for name in ours)
        shape = workload.label.partition(" ")[2].replace(",", " ")
        rows.append([f"`{result.name}`", shape, *(times.get(name, "failed") for name in ours), peers, *speedups])
    lines = [f"Median microseconds. A * marks a tuned schedule. It {caption(machine)}.", "", markdown_table(rows), ""]
    for name in ours:
        if speedups := [speedup for result in results if (speedup := result.speedup(name))]:
            mean, cases = statistics.geometric_mean(speedups), f"{len(speedups)} of {len(workloads)} kernels"
            lines.append(f"- {name}: geometric mean {mean:.2f}x and worst {min(speedups):.2f}x, over {cases}")
    return "\n".join([*lines, *problems_of(results), ""])


def run(workloads, targets, folder, seconds, at_once, on_gpu):
    benchmarks, results = [Benchmark(one.source, one, targets) for one in workloads], []
    folder.mkdir(parents=True, exist_ok=True)
    with Session(on_gpu) as session:
        machine = None
        for result in session.run_together(benchmarks, seconds, at_once):
            # Not sooner, or the other processes would start only once this one had loaded torch.
            machine = machine or session.machine()
            results.append(result)
            page = table(machine, workloads, results)
            (folder / "workloads.md").write_text(page, encoding="utf-8")
            (folder / "workloads.json").write_text(json.dumps(as_data(machine, results), indent=1), encoding="utf-8")
            click.echo(f"[{len(results)}/{len(benchmarks)}] {result.name}", err=True)
    click.echo(page)
    return not any(result.has_failed for result in results)


@click.command(help=__doc__)
@click.option("--only", metavar="PATTERN", default="", help="A regular expression for the names of the kernels to run.")
@click.option("--target", "targets", type=click.Choice(("cuda", "hip", "triton")), multiple=True)
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="build/suite", metavar="DIR")
@click.option("--seconds", default=0.05, show_default=True, help="How long each contender is timed.")
@click.option(
    "--at-once", type=click.IntRange(1), default=4, show_default=True, help="Kernels made ready side by side."
)
@click.option("--cpu", is_flag=True, help="A dry run in miniature on the CPU.")
def main(only, targets, output, seconds, at_once, cpu):
    try:
        chosen = [workload for workload in WORKLOADS if re.search(only, workload.source)]
    except re.error as error:
        raise click.BadParameter(str(error), param_hint="--only") from None
    if not chosen:
        raise click.BadParameter(f"the kernels are {', '.join(one.source for one in WORKLOADS)}", param_hint="--only")
    try:
        chosen = list(map(in_miniature, chosen)) if cpu else chosen
        sys.exit(0 if run(chosen, targets or (None,), output, seconds, at_once, not cpu) else 1)
    except PortkitError as error:
        click.echo(str(error), err=True)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
