"""Spreads one cell's warps over the blocks of a cluster, so that a long row does not fill a multiprocessor.

The blocks meet only in reductions. Each warp sends its partial results to every block, which counts the bytes off on an
mbarrier. No block can end before it has received all of them, so none is written to after it has gone.
"""

from dataclasses import dataclass, field, replace

from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.code import Code
from portkit.compiler.lowering.expressions import Address, Array, Expr, compare
from portkit.compiler.passes.survey import Survey
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64, u32


def can_spread(survey: Survey) -> bool:
    """An mbarrier serves once here, and the engine sends only words."""
    across_threads = [let for let in survey.lets if isinstance(let.expression, ir.Reduce | ir.Scan | ir.Dot)]
    return bool(across_threads) and all(
        isinstance(let.expression, ir.Reduce) and let in survey.grid.body and let.result.dtype.bytes >= u32.bytes
        for let in across_threads
    )


@dataclass
class Cluster:
    blocks: int
    # Each buffer that the blocks fill together, and the mbarrier on which its bytes arrive.
    inboxes: dict[st.Buffer, st.Buffer] = field(default_factory=dict)

    def new_inbox(self, code: Code, buffer: st.Buffer) -> st.Buffer:
        if not self.inboxes:
            code.do("wait_for_cluster")
        inbox = replace(buffer, permanent=True)
        self.inboxes[inbox] = st.Buffer(Array(code.name("arrived", kernel_wide=True), i64, None), 1, permanent=True)
        return inbox

    def send(self, code: Code, inbox: st.Buffer, place: Address, element: Expr) -> None:
        code.do("send_to_cluster", place, element, self.inboxes[inbox].array.at(0), parameters=[self.blocks])

    def receive(self, code: Code, inbox: st.Buffer) -> None:
        code.do("wait_for_phase", self.inboxes[inbox].array.at(0), 0)

    def open(self, code: Code, thread_in_block: Expr) -> None:
        """Comes first in the cell. Nothing is sent until every block has been here."""
        if not self.inboxes:
            return
        code.emit(*(st.Touch(arrived, "read") for arrived in self.inboxes.values()))
        with code.when(compare("eq", thread_in_block, 0)):
            for inbox, arrived in self.inboxes.items():
                code.do("init_barrier", arrived.array.at(0), 1)
                code.do("expect_bytes", arrived.array.at(0), inbox.bytes)
        code.do("arrive_at_cluster")
