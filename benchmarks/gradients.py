"""Times the forward and the derived backward of plain specs, in bf16, against torch.compile of the same functions.

Each step is `torch.autograd.grad(f(*inputs), inputs, dy)`, replayed as a CUDA graph with a cold L2 cache. Its results
are first compared with torch's in f32. Liger's norms join in if `liger_kernel` can be imported. NAMES picks cases.
"""

import functools
import importlib
import statistics
import sys
import warnings
from pathlib import Path

import click
import side_by_side

from portkit.benchmarking.report import markdown_table
from portkit.support.pool import spare_cores

# Of the norm of the difference, against that of the reference.
TOLERANCE = 2e-2
OURS, PEER = "derived", "torch.compile"


def prepare(name, on_gpu):
    import torch
    from gradient_cases import CASES, shrunk

    from portkit.benchmarking.timers import open_timer

    warnings.simplefilter("ignore")
    case, timer = CASES[name], open_timer(on_gpu)
    inputs = case.tensors(timer.device, torch.bfloat16, int if on_gpu else shrunk)

    def step(function, tensors, dy):
        leaves = [one.detach().requires_grad_(one.requires_grad) for one in tensors]
        out = function(*leaves)
        return out.detach(), *torch.autograd.grad(out, [one for one in leaves if one.requires_grad], dy)

    with torch.no_grad():
        dy = torch.randn_like(case.function(*inputs))
    wanted = step(case.function, [one.float() if one.is_floating_point() else one for one in inputs], dy.float())
    compiled = torch.compile(case.function, dynamic=False, backend="inductor" if on_gpu else "aot_eager")
    contenders = {OURS: case.kernel, PEER: compiled, **case.others}

    def verify(label, found):
        # A peer is timed even if it rounds more coarsely.
        if label == OURS and not (error := side_by_side.distance(found, wanted)) <= TOLERANCE:
            raise ValueError(f"wrong by {error:.2g}")

    calls = {label: functools.partial(step, function, inputs, dy) for label, function in contenders.items()}
    return side_by_side.prepare(name, timer, calls, verify)


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--cpu", is_flag=True, help="A dry run at small shapes. Its times say nothing about any GPU.")
@click.option("--workers", default=spare_cores(), help="How many cases compile side by side.")
@click.option("--seconds", default=55.0, show_default=True, help="The longest that one case may take to compile.")
def main(names, cpu, workers, seconds):
    # Workers find their functions by the module's name, which `__main__` is not.
    here, names = importlib.import_module(Path(__file__).stem), names or importlib.import_module("gradient_cases").CASES
    rows, ratios, device = [["kernel", f"{OURS}, us", f"{PEER}, us", "speed-up", "others, us", "problems"]], [], ""
    for name, timed_on, times, problems in side_by_side.timed(names, here.prepare, not cpu, workers, seconds):
        device, ours, peer = timed_on or device, times.pop(OURS, 0), times.pop(PEER, 0)
        ratios += [peer / ours] if ours and peer else []
        figures = [f"{ours:.1f}", f"{peer:.1f}", f"{ratios[-1]:.2f}x"] if ours and peer else [""] * 3
        others = ", ".join(f"{label} {time:.1f}" for label, time in times.items())
        rows.append([name, *figures, others, "; ".join(f"{label}: {text!r}" for label, text in problems.items())])
    click.echo(markdown_table(rows))
    if ratios:
        mean = statistics.geometric_mean(ratios)
        click.echo(f"\nOn {device}, {len(ratios)} of {len(names)} kernels have a geometric mean of {mean:.2f}x {PEER}.")
    sys.exit(len(ratios) < len(names))


if __name__ == "__main__":
    main()
