"""Derives the block's barriers from what each stretch of code touches."""

from collections.abc import Mapping
from typing import TypeAlias

from portkit.compiler.lowering import statements as st

# What has been touched since the last barrier.
_Pending: TypeAlias = frozenset[st.Touch]
_COMMUTING = ({"read"}, {"atomic"})


def insert_barriers(body: st.Block, offsets: Mapping[st.Buffer, int], threads: int | None) -> st.Block:
    """Replaces the Touch markers. `threads` take part, or the whole block for None."""
    return _Inserter(offsets, threads).block(body, frozenset())[0]


class _Inserter:
    def __init__(self, offsets: Mapping[st.Buffer, int], threads: int | None) -> None:
        self.offsets, self.threads = offsets, threads

    def block(self, body: st.Block, pending: _Pending) -> tuple[st.Block, _Pending]:
        result: list[st.Statement] = []
        # Markers whose code has not come yet, and so will follow any barrier that is placed now.
        announced: _Pending = frozenset()
        for statement in body:
            # What came before a loop is settled before it, not in every iteration.
            ahead = st.walk((statement,)) if _is_settled_before(statement) else (statement,)
            if any(isinstance(touch, st.Touch) and self.conflicts(touch, pending) for touch in ahead):
                result.append(st.Barrier(any(map(_feeds_tensor_cores, pending)), self.threads))
                pending = announced
            if isinstance(statement, st.Touch):
                pending |= {statement} if statement.mode != "issue" else set()
                announced |= {statement} if statement.mode not in ("issue", "land") else set()
                continue
            announced = frozenset()
            blocks = [self.block(block, pending) for block in st.blocks_of(statement)]
            while isinstance(statement, st.For) and not (carried := _carried(statement, blocks[0][1])) <= pending:
                pending |= carried
                blocks = [self.block(statement.body, pending)]
            if isinstance(statement, st.If):
                pending = blocks[0][1] | blocks[1][1]
            result.append(st.with_blocks(statement, [block for block, _ in blocks]))
        return tuple(result), pending

    def conflicts(self, touch: st.Touch, pending: _Pending) -> bool:
        return touch.mode != "land" and any(
            {touch.mode, earlier.mode} not in _COMMUTING and self.overlap(touch, earlier) for earlier in pending
        )

    def overlap(self, a: st.Touch, b: st.Touch) -> bool:
        if isinstance(a.memory, st.Buffer) and isinstance(b.memory, st.Buffer):
            first, second = self.offsets[a.memory], self.offsets[b.memory]
            return first < second + b.memory.bytes and second < first + a.memory.bytes
        return a.memory == b.memory


def _carried(loop: st.For, pending: _Pending) -> _Pending:
    """What the next iteration has to mind."""
    return frozenset(touch for touch in pending if isinstance(touch.memory, st.Buffer) or not loop.over_cells)


def _is_settled_before(statement: st.Statement) -> bool:
    """A loop is, but for one over the slots of a ring, where each turn has a barrier anyway."""
    return isinstance(statement, st.For) and not (
        statement.unroll is True and any(isinstance(one, st.Touch) and one.mode == "land" for one in statement.body)
    )


def _feeds_tensor_cores(touch: st.Touch) -> bool:
    return touch.mode != "read" and isinstance(touch.memory, st.Buffer) and touch.memory.read_asynchronously
