"""What a torch user would call in place of each kernel."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from portkit.benchmarking.peers import attention, matmuls, memory_bound
from portkit.benchmarking.peers.kinds import EAGER, HANDWRITTEN, Call, Peers, Way

LIBRARY: dict[str, Peers] = {**memory_bound.PEERS, **matmuls.PEERS, **attention.PEERS}


@dataclass(frozen=True)
class Contender:
    name: str
    # If there are several, the fastest competes.
    calls: tuple[Call, ...]
    is_checked: bool = True


def reference(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The function in float64, on copies."""
    wide = {
        name: x.to(torch.float64 if x.is_floating_point() else x.dtype, copy=True) if torch.is_tensor(x) else x
        for name, x in arguments.items()
    }
    return function(**wide)


def contenders_of(peers: Peers, arguments: Mapping[str, Any], *, on_gpu: bool, with_triton: bool) -> list[Contender]:
    if not on_gpu:
        return [Contender(EAGER, (functools.partial(peers.function, **arguments),))]
    # Dynamo gives up on a function that it has seen at a few shapes.
    torch.compiler.reset()
    found = [
        Contender(name, tuple(_when_needed(way, arguments) for way in ways), not peers.is_random)
        for name, ways in peers.ways.items()
    ]
    if with_triton and peers.function in (memory_bound.softmax, matmuls.matmul):
        from portkit.benchmarking.peers.handwritten import KERNELS  # It imports Triton.

        calls = KERNELS[peers.function.__name__](**arguments)
        found += [Contender(HANDWRITTEN, tuple(calls))] if calls else []
    return found


def _when_needed(way: Way, arguments: Mapping[str, Any]) -> Call:
    """Set up by its first call, so that a way that torch refuses fails alone."""
    set_up = functools.cache(lambda: way(**arguments))
    return lambda: set_up()()
