"""Runs a kernel's roles in a hostile order: whoever is favoured runs for as long as it can."""

import random
from collections.abc import Callable

from portkit.compiler.block.kernel import Kernel
from portkit.compiler.simulator.hardware import Cluster, Task
from portkit.compiler.simulator.memory import SynchronisationFault
from portkit.compiler.simulator.warps import Warps

_CHANCE_TO_FALL_BEHIND = 0.02


def simulate(kernel: Kernel, seed: int) -> None:
    """Raises `SynchronisationFault`. The seed decides the order, the lengths of loops and the arms of branches."""
    rng = random.Random(seed)
    cluster = Cluster(kernel, rng)
    groups = min(kernel.plan.tiling.warps, 2) if kernel.roles else 2
    roles = [*range(groups), *[None] * bool(kernel.roles)]
    everyone = [Warps(kernel, cluster, block, group, groups) for block in cluster.blocks for group in roles]
    for warps in everyone:
        warps.block.members.append(warps)
        cluster.running.add(warps)
    _run([warps.run() for warps in rng.sample(everyone, len(everyone))], cluster, rng)
    if cluster.running:
        waiting = (str(warps) for warps in everyone if warps in cluster.running)
        raise SynchronisationFault(f"deadlock: {'; '.join(waiting)}")
    for block in cluster.blocks:
        ended = 0
        for warps in everyone:
            ended |= warps.ended if warps.block is block else 0
        block.memory.require_quiet(ended)


def _run(order: list[Task], cluster: Cluster, rng: random.Random) -> None:
    """Until no task can go on. Copies land either at once or as late as they can."""
    conditions: dict[Task, Callable[[], bool]] = {}
    lands_late = rng.random() < 0.5
    while task := next((one for one in order if one not in conditions or conditions[one]()), None):
        if (condition := next(task, None)) is None:
            order.remove(task)
        else:
            conditions[task] = condition
            if rng.random() < _CHANCE_TO_FALL_BEHIND:
                order.append(order.pop(order.index(task)))
        while cluster.started:
            order.insert(len(order) if lands_late else 0, cluster.started.pop())
