"""Ping-pong: two warp groups take turns at the tensor cores, so one's elementwise work falls under the other's MMAs.

A turn spans the MMAs that are issued back to back: an iteration's first, and the last of the iteration before.
"""

from collections.abc import Iterator
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.overlap import is_shallow
from portkit.compiler.block.specialize_warps import has_two_warp_groups
from portkit.compiler.symbolic.scope import GridPlan


def ping_pong(kernel: Kernel) -> Kernel:
    """More than two groups keep the tensor cores busy without it."""
    if not (roles := kernel.roles) or not has_two_warp_groups(kernel.plan.tiling):
        return kernel
    consumers = b.rewrite(roles.consumers, lambda x: [_taking_turns(kernel.plan, x)] if isinstance(x, b.Loop) else None)
    if not any(isinstance(node, b.TakeTurn) for node in b.walk(consumers)):
        return kernel
    return replace(kernel, body=(*kernel.body[:-1], replace(roles, consumers=(b.StartPingPong(), *consumers))))


def _taking_turns(plan: GridPlan, loop: b.Loop) -> b.Node:
    mmas = [node for node in loop.body if isinstance(node, b.Mma)]
    tracked = next((node.pipeline for node in loop.prologue if isinstance(node, b.TrackPrevious)), None)
    # A group that held the turn at a barrier would wait there for the other, which is waiting for the turn.
    if len(mmas) < 2 or not tracked or any(isinstance(node, b.Barrier) for node in b.walk(loop.body + loop.epilogue)):
        return loop
    first, last = mmas[0], mmas[-1]
    if loop.peeled:
        peeled, body = _around(loop.peeled, first, first, b.PassTurn()), _around(loop.body, first, last, b.PassTurn())
        return replace(loop, peeled=tuple(peeled), body=tuple(body))
    # With deeper MMAs the tensor cores are busy enough to keep the groups apart, and waiting only costs.
    if loop.running != {last.value} or not is_shallow(plan, first.value):
        return loop
    passing = b.IfPrevious(tracked, (b.PassTurn(),))
    return replace(loop, body=tuple(_around(loop.body, last, first, passing)), epilogue=(passing, *loop.epilogue))


def _around(body: b.Body, opening: b.Mma, closing: b.Mma, passing: b.Node) -> Iterator[b.Node]:
    for node in body:
        yield from [b.TakeTurn()] * (node == opening) + [node] + [passing] * (node == closing)
