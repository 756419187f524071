"""Removes the declarations and parameters that nothing reads."""

from dataclasses import replace

from portkit.compiler.symbolic.expressions import names_in
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.launches import Launch


def remove_unused(launch: Launch) -> Launch:
    body, names = _pruned(launch.body)
    return replace(launch, body=body, parameters=tuple((name, one) for name, one in launch.parameters if name in names))


def _pruned(body: st.Block) -> tuple[st.Block, set[str]]:
    """The block without them, and the names that it mentions."""
    kept: list[st.Statement] = []
    needed: set[str] = set()
    for statement in reversed(body):
        if isinstance(statement, st.Declare) and statement.variable.name not in needed:
            continue
        if isinstance(statement, st.Comment) and (not kept or isinstance(kept[-1], st.Comment)):
            continue
        if isinstance(statement, st.Declare):
            needed.discard(statement.variable.name)
        blocks = [_pruned(block) for block in st.blocks_of(statement)]
        inside = {name for _, names in blocks for name in names}
        needed |= inside - {statement.variable.name} if isinstance(statement, st.For) else inside
        needed.update(name for expression in st.expressions_of(statement) for name in names_in(expression))
        kept.append(st.with_blocks(statement, [block for block, _ in blocks]))
    return tuple(reversed(kept)), needed
