"""Checks that a thread's program declares every name once, before it uses it."""

from portkit.compiler.symbolic.expressions import names_in
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.launches import Launch


def verify_launch(launch: Launch) -> None:
    _verify(launch.body, {*(name for name, _ in launch.parameters), *(one.array.name for one in launch.buffers)})


def _verify(body: st.Block, outer: set[str]) -> None:
    scope = set(outer)
    for statement in body:
        unknown = {name for expression in st.expressions_of(statement) for name in names_in(expression)} - scope
        assert not unknown, f"{', '.join(sorted(unknown))} is not in scope"
        declared = {statement.variable.name} if isinstance(statement, st.Declare | st.For) else set()
        assert not declared & scope, f"{declared.pop()} hides another of its name"
        for block in st.blocks_of(statement):
            _verify(block, scope | declared)
        if isinstance(statement, st.Declare):
            scope |= declared
