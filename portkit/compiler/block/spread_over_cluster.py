"""Spreads one program's warps over the blocks of a cluster, so that a long row does not fill a multiprocessor.

The blocks meet only in reductions. Each warp sends its partial results to every block, which counts the bytes off on an
mbarrier. No block can end before it has received all of them, so none is written to after it has gone.
"""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.allocate_shared import allocate_shared
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.place_barriers import place_barriers
from portkit.compiler.planning.hoist_loads import can_spread
from portkit.ir.dtypes import i64


def spread_over_cluster(kernel: Kernel) -> Kernel:
    if not can_spread(kernel.plan.def_use, kernel.plan.tiling):
        return kernel
    inboxes: dict[b.Exchange, b.Exchange] = {}
    setup: list[b.Node] = []

    def rule(node: b.Node) -> list[b.Node] | None:
        match node:
            case b.WritePartials(value, exchange):
                inbox = replace(exchange.slot.buffer, is_permanent=True)
                arrival = b.Slot(b.Buffer(f"{inbox.name}_arrived", i64, 1, is_permanent=True))
                # Nothing is sent until every block has its mbarriers ready.
                meeting = [] if inboxes else [b.WaitForCluster()]
                inboxes[exchange] = replace(exchange, slot=b.Slot(inbox))
                setup.extend([b.InitBarrier(arrival.buffer, 1), b.ExpectBytes(arrival, inbox.bytes)])
                return [*meeting, b.WritePartials(value, inboxes[exchange], arrival), b.WaitPhase(arrival)]
            case b.JoinPartials(value, exchange):
                return [b.JoinPartials(value, inboxes[exchange])]
            case b.Programs(body) if setup:
                return [replace(node, body=(b.OneThread(tuple(setup)), b.ArriveAtCluster(), *body))]
        return None

    spread = replace(kernel.rewritten(rule), cluster=kernel.plan.tiling.cluster, is_spread=True)
    # A barrier holds only one block.
    needs_barrier = any(isinstance(node, b.Barrier) for node in b.walk(place_barriers(allocate_shared(spread)).body))
    return kernel if needs_barrier else spread
