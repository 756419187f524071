"""One grid as block IR."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.facts import Facts
from portkit.compiler.symbolic.scope import GridPlan


@dataclass(frozen=True)
class Kernel:
    plan: GridPlan
    facts: Facts
    body: b.Body
    # Where each buffer starts in shared memory, once that is allocated.
    offsets: Mapping[b.Buffer, int] = field(default_factory=dict)
    # The blocks in a cluster.
    cluster: int = 1
    # Whether they share one program's warps. Otherwise each runs a program of its own.
    is_spread: bool = False

    @property
    def shared_bytes(self) -> int:
        return max((offset + buffer.bytes for buffer, offset in self.offsets.items()), default=0)

    @property
    def is_persistent(self) -> bool:
        return any(isinstance(node, b.Programs) and node.is_persistent for node in b.walk(self.body))

    @property
    def roles(self) -> b.Roles | None:
        return next((node for node in self.body if isinstance(node, b.Roles)), None)

    def rewritten(self, rule: Callable[[b.Node], Iterable[b.Node] | None]) -> "Kernel":
        return replace(self, body=b.rewrite(self.body, rule))
