"""Times the Python that a repeated call runs before its target's runner, which is replaced by one that does nothing."""

import timeit
from unittest import mock

import torch

from portkit.library import matmul, rmsnorm, softmax
from portkit.runtime import dispatch

# The best of many short runs, which other work on the machine is unlikely to interrupt.
CALLS, RUNS = 50, 2000


def main() -> None:
    x, other, out, w = torch.ones(64, 64), torch.ones(64, 64), torch.ones(64, 64), torch.ones(64)
    calls = {
        "softmax(x, out)": lambda: softmax(x, out),
        "matmul(a, b, out=c)": lambda: matmul(x, other, out=out),
        "rmsnorm(x, w, out, eps=1e-5)": lambda: rmsnorm(x, w, out, eps=1e-5),
        "softmax(x), which allocates": lambda: softmax(x),
        "torch.empty alone": lambda: torch.empty(64, 64, dtype=torch.float32, device="cpu"),
    }
    # GPU tensors go to the runner as they are, so the conversion of host tensors is left out with it.
    with mock.patch.object(dispatch, "_on_host", return_value=lambda tensors, values: None):
        for name, call in calls.items():
            print(f"{name:<32}{min(timeit.repeat(call, number=CALLS, repeat=RUNS)) / CALLS * 1e6:5.1f} µs")


if __name__ == "__main__":
    main()
