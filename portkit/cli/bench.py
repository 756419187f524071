"""`portkit bench`: a kernel's speed beside its peers'."""

import sys
from pathlib import Path

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._reports import CHART, ReportPath
from portkit.cli._workloads import read_workloads, workload_options
from portkit.support.errors import InputError
from portkit.support.outputs import Writer
from portkit.support.progress import counting, showing_progress

_SECONDS_EACH = 0.25


@click.command()
@click.argument("sources", metavar="SPEC.py[:NAME]...", nargs=-1, required=True)
@workload_options
@click.option("--against", metavar="FILE.py:NAME", help="A torch function that does the same, to time beside it.")
@click.option("--chart", type=ReportPath(), metavar="FILE.svg", help="Draw a chart too.")
@click.option("--cpu", is_flag=True, help="A dry run on the CPU. Its times say nothing about any GPU.")
@json_option
def command(
    sources: tuple[str, ...],
    shapes: tuple[str, ...],
    dtypes: tuple[str, ...],
    scalars: tuple[str, ...],
    targets: tuple[str, ...],
    backward: bool,
    against: str | None,
    chart: Path | None,
    cpu: bool,
    as_json: bool,
) -> None:
    """Check a kernel, then time it in turn with torch and the vendor's libraries.

    SPEC may also be the name of a library kernel, which brings its own peers.

    \b
    Examples:
      portkit bench softmax --shape rows=16384,cols=4096 --dtype bf16
      portkit bench k.py:fused --shape m=4096,n=512 --against k.py:in_torch
    """
    from portkit.benchmarking.chart import as_svg
    from portkit.benchmarking.report import as_data, as_markdown
    from portkit.benchmarking.results import Benchmark
    from portkit.benchmarking.sessions import Session
    from portkit.benchmarking.workloads import torch_function

    if backward and against:
        raise InputError("--against is a peer of the forward pass, and does not go with --backward", "leave one out")
    workloads = read_workloads(sources, shapes, dtypes, scalars, backward)
    for workload in workloads:
        workload.call()  # Mistakes in the spec or its sizes are reported before anything slow starts.
    if against:
        torch_function(against)
    if chart and (chart.suffix.lower() != ".svg" or not chart.parent.is_dir()):
        raise InputError(f"cannot write a chart to {chart}", "name a .svg file in a folder that exists")
    if chart:
        CHART.check(Writer(), chart)
    benchmarks = [Benchmark(workload.label, workload, targets or (None,), against) for workload in workloads]
    with showing_progress("compiling, and measuring the device"), Session(on_gpu=not cpu) as session:
        machine = session.prepare(benchmarks)
        results = list(counting(session.run(benchmarks, _SECONDS_EACH), len(benchmarks), "timing"))
    print_json(as_data(machine, results)) if as_json else click.echo(as_markdown(machine, results))
    if chart:
        CHART.write(Writer(), chart, as_svg(machine, results))
    if any(result.has_failed for result in results):
        sys.exit(1)
