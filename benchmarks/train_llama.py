"""Trains a small Llama-style model with torch's operators and with portkit's kernels, from one seed, and compares."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import click
import torch
from torch import Tensor, nn
from torch.nn import functional

from portkit import library

EPS = 1e-5
# How far a step's loss may be from eager's, as a share of it. One rounding to bf16 is up to 4e-3.
TOLERANCES = {"f32": 1e-4, "bf16": 1e-2}
WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    heads: int
    hidden: int
    vocabulary: int
    batch: int
    length: int
    learning_rate: float


# At twice its rate the tiny model amplifies rounding: torch's own bf16 and f32 curves then part by up to 2%.
SIZES = {"tiny": Size(1, 32, 2, 48, 64, 2, 16, 5e-3), "small": Size(4, 1024, 8, 2816, 32000, 16, 1024, 3e-4)}


@dataclass(frozen=True)
class Operations:
    """All that differs between the two models."""

    rmsnorm: Callable[[Tensor, Tensor], Tensor]
    add_rmsnorm: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
    linear: Callable[[Tensor, Tensor], Tensor]
    attention: Callable[[Tensor, Tensor, Tensor], Tensor]
    swiglu: Callable[[Tensor, Tensor], Tensor]
    loss: Callable[[Tensor, Tensor], Tensor]


def eager_add_rmsnorm(x: Tensor, update: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    total = x + update
    return functional.rms_norm(total, w.shape, w, EPS), total


OPERATIONS = {
    "torch": Operations(
        lambda x, w: functional.rms_norm(x, w.shape, w, EPS),
        eager_add_rmsnorm,
        functional.linear,
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
        lambda gate, up: functional.silu(gate) * up,
        functional.cross_entropy,
    ),
    "portkit": Operations(
        lambda x, w: library.rmsnorm(x, w, eps=EPS),
        lambda x, update, w: library.add_rmsnorm(x, update, w, eps=EPS),
        lambda x, weight: library.matmul(x, weight.T),
        lambda q, k, v: library.attention(q, k, v, scale=q.shape[3] ** -0.5, causal=True),
        library.swiglu,
        lambda logits, labels: library.cross_entropy(logits, labels).mean(),
    ),
}


def matrix(rows: int, cols: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, cols) * 0.02)


class Layer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.qkv, self.merge = matrix(3 * size.width, size.width), matrix(size.width, size.width)
        self.gate_up, self.down = matrix(2 * size.hidden, size.width), matrix(size.width, size.hidden)
        self.inner_norm, self.next_norm = nn.Parameter(torch.ones(size.width)), nn.Parameter(torch.ones(size.width))


class Llama(nn.Module):
    def __init__(self, size: Size, operations: Operations) -> None:
        super().__init__()
        self.size, self.operations = size, operations
        self.embedding, self.head = matrix(size.vocabulary, size.width), matrix(size.vocabulary, size.width)
        self.first_norm = nn.Parameter(torch.ones(size.width))
        self.layers = nn.ModuleList(Layer(size) for _ in range(size.layers))
        half = size.width // size.heads // 2
        self.register_buffer("angles", torch.arange(size.length)[:, None] * 1e4 ** (-torch.arange(half) / half))

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        do, size = self.operations, self.size
        x = functional.embedding(tokens.flatten(), self.embedding)
        normed = do.rmsnorm(x, self.first_norm)
        for layer in self.layers:
            q, k, v = do.linear(normed, layer.qkv).view(*tokens.shape, 3, size.heads, -1).permute(2, 0, 3, 1, 4)
            attended = do.attention(self.rotate(q), self.rotate(k), v).transpose(1, 2).reshape(-1, size.width)
            normed, x = do.add_rmsnorm(x, do.linear(attended, layer.merge), layer.inner_norm)
            hidden = do.swiglu(*do.linear(normed, layer.gate_up).chunk(2, dim=1))
            normed, x = do.add_rmsnorm(x, do.linear(hidden, layer.down), layer.next_norm)
        return do.loss(do.linear(normed, self.head), labels.flatten())

    def rotate(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, dim=3)
        cos, sin = self.angles.cos().to(x.dtype), self.angles.sin().to(x.dtype)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=3)


@dataclass(frozen=True)
class Run:
    name: str
    losses: list[float]
    # The median after the warm-up, for forward, backward and the optimiser together.
    step_milliseconds: float
    # How long Python took to queue that work. Where this is about as long, the GPU is waiting for the host.
    queue_milliseconds: float

    def distance(self, other: "Run") -> float:
        """NaN if a loss is."""
        return (torch.tensor(self.losses).double() / torch.tensor(other.losses) - 1).abs().max().item()


def batches(size: Size, steps: int) -> Tensor:
    """Text that can be learnt: a few tokens are common, and every other one follows from the one before."""
    generator = torch.Generator().manual_seed(1)
    text = (size.vocabulary ** torch.rand(steps, size.batch, size.length + 1, generator=generator)).long() - 1
    text[..., 1::2] = (text[..., :-1:2] * 7 + 3) % size.vocabulary
    return text


def train(operations: str, size: Size, device: str, dtype: str, steps: int, compiled: bool = False) -> Run:
    torch.manual_seed(0)
    with torch.device(device):
        model = Llama(size, OPERATIONS[operations])
    optimizer = torch.optim.AdamW(model.parameters(), size.learning_rate, fused=True)
    forward = torch.compile(model, fullgraph=True) if compiled else model
    losses, queued, seconds = [], [], []
    for text in batches(size, steps).to(device):
        started = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bf16"):
            loss = forward(text[:, :-1], text[:, 1:])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        queued.append(time.perf_counter() - started)
        # Reading it waits for the whole step.
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
    name = f"{operations} {'compiled' if compiled else 'eager'}"
    return Run(name, losses, *(statistics.median(times[WARM_UP_STEPS:]) * 1e3 for times in (seconds, queued)))


@click.command(help=__doc__)
@click.option("--size", type=click.Choice(list(SIZES)), help="[default: small on a GPU, else tiny]")
@click.option("--dtype", type=click.Choice(list(TOLERANCES)), default="bf16", help="bf16 is autocast over f32 weights.")
@click.option("--steps", type=click.IntRange(WARM_UP_STEPS + 1), default=20)
@click.option("--compile", "also_compiled", is_flag=True, help="Also train both under torch.compile(fullgraph=True).")
@click.option("--json", "as_json", is_flag=True)
def main(size: str | None, dtype: str, steps: int, also_compiled: bool, as_json: bool) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = SIZES[size or ("small" if device == "cuda" else "tiny")]
    modes = (False, True) if also_compiled else (False,)
    runs = [train(name, chosen, device, dtype, steps, compiled) for compiled in modes for name in OPERATIONS]
    agree = all(run.distance(runs[0]) <= TOLERANCES[dtype] for run in runs)
    where = torch.cuda.get_device_name() if device == "cuda" else "the CPU, with portkit's interpreter"
    if as_json:
        click.echo(json.dumps({"device": where, "dtype": dtype, "agree": agree, "runs": list(map(asdict, runs))}))
    else:
        rows = [("step", *(run.name for run in runs))]
        rows += [(step + 1, *(f"{run.losses[step]:.5f}" for run in runs)) for step in range(steps)]
        rows.append(("furthest from eager", *(f"{run.distance(runs[0]):.1e}" for run in runs)))
        rows.append(("ms a step", *(f"{run.step_milliseconds:.2f}" for run in runs)))
        rows.append(("ms to queue it", *(f"{run.queue_milliseconds:.2f}" for run in runs)))
        click.echo(f"{chosen}\n{dtype} on {where}, torch {torch.__version__}")
        click.echo("\n".join("".join(f"{cell:>20}" for cell in row) for row in rows))
        click.echo(f"The loss curves {'agree to' if agree else 'DIFFER by more than'} {TOLERANCES[dtype]:.0e}.")
    sys.exit(0 if agree else 1)


if __name__ == "__main__":
    main()
