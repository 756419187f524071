"""How the ways that torch offers to do a kernel's work are described."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch

EAGER, COMPILED, HANDWRITTEN = "torch eager", "torch.compile", "hand-written Triton"
BLAS = "hipBLAS" if torch.version.hip else "cuBLAS"

# Returns the tensors that the kernel writes.
Call: TypeAlias = Callable[[], Any]
# Takes the kernel's arguments by name. What it does before it returns, such as repacking weights, is not timed.
Way: TypeAlias = Callable[..., Call]


@dataclass(frozen=True)
class Peers:
    # Plain torch that takes the kernel's arguments by name. In float64, it is the reference.
    function: Callable[..., Any]
    # On a GPU, by name. If a name has several, the fastest competes.
    ways: Mapping[str, Sequence[Way]]
    # Takes random arguments by name, and returns replacements for those that must have some structure.
    structure: Callable[..., Mapping[str, Any]] = field(default=lambda **_: {})
    # The ways draw from torch's own generator, so their results cannot be compared.
    is_random: bool = False


def eager(function: Callable[..., Any]) -> Way:
    return lambda **arguments: functools.partial(function, **arguments)


def compiled(function: Callable[..., Any]) -> Way:
    return lambda **arguments: functools.partial(torch_compile(function), **arguments)


def plain(function: Callable[..., Any]) -> dict[str, Sequence[Way]]:
    return {EAGER: [eager(function)], COMPILED: [compiled(function)]}


def torch_compile(function: Callable[..., Any]) -> Any:
    # Inductor must not keep the choices that it timed while other processes were warming up on the same GPU.
    return torch.compile(function, dynamic=False, options={"autotune_local_cache": False})


def wide(x: Any) -> Any:
    """As f32 at least, which is what specs compute in."""
    return x if x.dtype == torch.float64 else x.float()


def uneven_starts(starts: Any, total: int) -> Any:
    """Like `starts`, cutting `total` items into runs of up to twice the mean length."""
    runs = len(starts) - 1
    jitter = torch.rand(runs + 1, generator=torch.Generator().manual_seed(0), dtype=torch.float64) - 0.5
    cuts = ((torch.arange(runs + 1) + jitter) * (total / runs)).round()
    cuts[0], cuts[-1] = 0, total
    return cuts.to(starts)
