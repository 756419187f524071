"""Times library kernels, with their shipped schedules, beside the libraries that specialise in the same work.

Each is replayed as a CUDA graph with a cold L2 cache, once its result has been compared with its peer's. The peers are
the packages flashinfer-python, sgl-deep-gemm and fla-core, and torch's cuDNN and `_scaled_mm`. NAMES picks cases.
"""

import functools
import importlib
import sys
from pathlib import Path

import click
import side_by_side

from portkit.benchmarking.report import markdown_table
from portkit.support.pool import spare_cores

OURS = "portkit"


def prepare(name, on_gpu):
    import torch
    from specialist_cases import CASES

    from portkit.benchmarking.timers import open_timer

    torch.manual_seed(0)
    case, timer = CASES[name], open_timer(on_gpu)
    arguments = case.arguments(timer.device)
    # Autograd ties a peer's backward to the stream of its forward, and the default one cannot be captured.
    torch.cuda.set_stream(torch.cuda.Stream())
    peer = case.peer(**arguments)
    theirs = peer()

    def verify(label, found):
        case.compare(found, theirs, arguments)

    calls = {OURS: functools.partial(case.kernel, **arguments), case.peer_name: peer}
    return side_by_side.prepare(name, timer, calls, verify)


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--workers", default=spare_cores(), help="How many cases compile side by side.")
@click.option("--seconds", default=400.0, show_default=True, help="The longest that one case may take to compile.")
def main(names, workers, seconds):
    # Workers find their functions by the module's name, which `__main__` is not.
    here = importlib.import_module(Path(__file__).stem)
    names = names or importlib.import_module("specialist_cases").CASES
    rows, device = [["work", "portkit, us", "peer", "peer, us", "ratio", "problems"]], ""
    for name, timed_on, times, problems in side_by_side.timed(names, here.prepare, True, workers, seconds):
        device, ours, (peer, theirs) = timed_on or device, times.pop(OURS, 0), next(iter(times.items()), ("", 0))
        figures = [f"{ours:.1f}", peer, f"{theirs:.1f}", f"{theirs / ours:.2f}x" if ours else ""]
        rows.append([name, *figures, "; ".join(f"{label}: {text!r}" for label, text in problems.items())])
    click.echo(f"{markdown_table(rows)}\n\nOn {device}.")
    sys.exit(any(row[-1] for row in rows[1:]))


if __name__ == "__main__":
    main()
