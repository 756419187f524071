"""Gives a variable to each labelled index that a statement repeats, or that would make it long."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from portkit.compiler.symbolic.expressions import Element, Expr, Var, operands_of, with_operands
from portkit.compiler.symbolic.names import identifier
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.launches import Launch

# In operators and operands.
_SMALLEST_NAMED, _LARGEST_PLAIN_STATEMENT = 7, 30


def name_indices(launch: Launch) -> Launch:
    return replace(launch, body=_Namer(launch).block(launch.body, {}, frozenset()))


class _Namer:
    def __init__(self, launch: Launch) -> None:
        declarations = [one for one in st.walk(launch.body) if isinstance(one, st.Declare | st.For)]
        self.taken = {one.variable.name for one in declarations} | {name for name, _ in launch.parameters}
        self.taken |= {buffer.array.name for buffer in launch.buffers}
        self.changing = {one.variable.name for one in declarations if isinstance(one, st.Declare) and one.mutable}

    def block(self, body: st.Block, outer: dict[Expr, Var], outer_names: frozenset[str]) -> st.Block:
        named, names = dict(outer), set(outer_names)
        result: list[st.Statement] = []
        for statement in body:
            own = [part for expression in st.expressions_of(statement) for part in _parts(expression)]
            fresh = {}
            if labelled := [part for part in own if part.label and not isinstance(statement, st.For)]:
                nested = (x for one in st.walk((statement,)) for x in st.expressions_of(one))
                uses = Counter(part for expression in nested for part in _parts(expression) if part.label)
                for part in labelled:
                    is_wanted = uses[part] > 1 or len(own) > _LARGEST_PLAIN_STATEMENT
                    if is_wanted and part not in named and _can_name(value := _with_names(part, named)):
                        names.add(name := self.new_name(part.label, names))
                        named[part] = fresh[part] = Var(part.dtype, name, known=part.known)
                        result.append(st.Declare(named[part], value))
            statement = st.with_expressions(statement, lambda expression: _with_names(expression, named))
            for part in filter(self.can_change, fresh):
                del named[part]
            blocks = [self.block(block, named, frozenset(names)) for block in st.blocks_of(statement)]
            result.append(st.with_blocks(statement, blocks))
        return tuple(result)

    def new_name(self, label: str, in_scope: set[str]) -> str:
        names = (f"{identifier(label)}{count if count > 1 else ''}" for count in itertools.count(1))
        return next(name for name in names if name not in self.taken and name not in in_scope)

    def can_change(self, value: Expr) -> bool:
        return any(isinstance(x, Element) or (isinstance(x, Var) and x.name in self.changing) for x in _parts(value))


def _parts(value: Expr) -> Iterator[Expr]:
    """From the inside out."""
    for operand in operands_of(value):
        yield from _parts(operand)
    yield value


def _can_name(value: Expr) -> bool:
    """It may come out from under a condition, so it must not read memory."""
    parts = list(_parts(value))
    return len(parts) >= _SMALLEST_NAMED and not any(isinstance(x, Element) and x.array.size is None for x in parts)


def _with_names(value: Expr, named: dict[Expr, Var]) -> Expr:
    if value.label and value in named:
        return named[value]
    return with_operands(value, lambda operand: _with_names(operand, named)) if named else value
