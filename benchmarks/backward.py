"""Times the forward and backward of each library kernel together, in bf16, beside torch's own operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from portkit import library
from portkit.benchmarking.timers import open_timer

ROWS = ((16384, 4096), (32768, 1024), (8192, 5003))
SECONDS = 0.02


def add_rmsnorm(x: Any, residual: Any, w: Any) -> Any:
    total = x + residual
    return functional.rms_norm(total, w.shape, w, 1e-6), total


# torch's version of each kernel, and the sizes to time it at, in the order of its signature.
PEERS: dict[str, tuple[Callable[..., Any], tuple[tuple[int, ...], ...]]] = {
    "softmax": (lambda x: x.softmax(1), ROWS),
    "rmsnorm": (lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6), ROWS),
    "layernorm": (lambda x, w, b: functional.layer_norm(x, w.shape, w, b), ROWS),
    "add_rmsnorm": (add_rmsnorm, ROWS),
    "swiglu": (lambda gate, up: functional.silu(gate) * up, ROWS),
    "cross_entropy": (
        lambda logits, labels: functional.cross_entropy(logits, labels, reduction="none"),
        ((16384, 32000), (4096, 128256)),
    ),
    "matmul": (torch.matmul, ((4096, 4096, 4096),)),
}


def step(function: Callable[..., Any], inputs: list[Any]) -> Callable[[], Any]:
    def outputs(tensors: list[Any]) -> tuple[Any, ...]:
        result = function(*tensors)
        return result if isinstance(result, tuple) else (result,)

    incoming = [torch.ones_like(output) for output in outputs(inputs)]

    def run() -> Any:
        # New leaves, since autograd ties one to the stream that first used it.
        leaves = [tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in inputs]
        return torch.autograd.grad(outputs(leaves), [leaf for leaf in leaves if leaf.requires_grad], incoming)

    return run


def main() -> None:
    timer = open_timer(torch.cuda.is_available())
    print(f"Microseconds on {timer.description}\n\n| case | portkit | torch eager | speedup |\n|---|---|---|---|")
    for name, (peer, shapes) in PEERS.items():
        kernel = library.KERNELS[name]
        for shape in shapes if timer.device != "cpu" else [(16,) * len(shapes[0])]:
            sizes = dict(zip(kernel.spec.sizes, shape, strict=True))
            inputs = [
                (torch.zeros if tensor.dtype else torch.randn)(
                    [sizes[str(axis)] for axis in tensor.shape],
                    dtype=torch.int64 if tensor.dtype else torch.bfloat16,
                    device=timer.device,
                )
                for tensor in kernel.spec.tensors
                if tensor.role == "input"
            ]
            replays = [timer.capture(step(function, inputs))[0] for function in (kernel, peer)]
            ours, theirs = (timing.microseconds for timing in timer.time(replays, SECONDS))
            print(f"| {name} {'x'.join(map(str, shape))} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f}x |")


if __name__ == "__main__":
    main()
