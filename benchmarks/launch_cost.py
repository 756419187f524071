"""What a repeated call costs in Python, on a tensor so small that the GPU is never the one that is waited for."""

import statistics
import time

from portkit.benchmarking.results import OURS, Result, Score

NAME = "cost of a cached call"
TORCH, TRITON = "torch operator", "Triton launch"
# Other work on the host comes in bursts. Rounds of a millisecond, over seconds, spread those over every contender.
ROUNDS, CALLS = 1000, 100


def measure(on_gpu: bool) -> Result:
    import torch

    from portkit.library import softmax

    x = torch.randn(4, 128, device="cuda" if on_gpu else "cpu")
    out = torch.empty_like(x)
    calls = {OURS + ("cuda" if on_gpu else "interpreter"): lambda: softmax(x, out)}
    calls[TORCH] = lambda: torch.softmax(x, 1, out=out)
    if on_gpu:
        from portkit.benchmarking.peers.handwritten import softmax_row

        calls[TRITON] = lambda: softmax_row[(4,)](x, out, 128, 128)
    for name, call in calls.items():
        out.zero_()
        call()
        torch.testing.assert_close(out, x.softmax(1), msg=f"{name} gave a wrong result")

    rounds, repeats = (ROUNDS, CALLS) if on_gpu else (9, 5)
    samples = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if on_gpu:
                torch.cuda.synchronize()
            started = time.perf_counter()
            for _ in range(repeats):
                call()
            samples[name].append((time.perf_counter() - started) / repeats * 1e6)
    quartiles = {name: statistics.quantiles(times) for name, times in samples.items()}
    return Result(NAME, tuple(Score(name, mid, high - low, rounds) for name, (low, mid, high) in quartiles.items()))
