"""The conditions under which a part of a function runs, and where its jumps lead."""

from collections.abc import Iterator
from dataclasses import dataclass

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Node
from portkit.translators.frontend.variables import ancestors


@dataclass(frozen=True)
class Guard:
    """A branch, a loop, a `?:`, an `&&` or an `||`; or what could not be read, whose test is itself."""

    control: Node
    test: Node
    # Its part that holds what is guarded.
    part: Node

    @property
    def is_loop(self) -> bool:
        return isinstance(self.control, syntax.Loop)


def guards(function: Declaration, node: Node) -> Iterator[Guard]:
    """From the nearest out, as far as the function or the lambda that holds it."""
    for around in ancestors(function, node):
        match around:
            case syntax.Function():
                return
            case syntax.If(is_constexpr=False, test=test) | syntax.Conditional(test=test) | syntax.Switch(value=test):
                yield from [Guard(around, test, node)] * (node is not test)
            case syntax.Binary(operator="&&" | "||") if node is around.right:
                yield Guard(around, around.left, node)
            case syntax.Loop(test=Node() as test) if node is not around.start:
                yield Guard(around, test, node)
            case syntax.Unreadable():
                yield Guard(around, around, node)
        node = around


def body_around(function: Declaration, node: Node) -> syntax.Block:
    """That of the function or the lambda that holds it."""
    found = (each for each in ancestors(function, node) if isinstance(each, syntax.Function))
    return next(found, function.function).body


def jump_target(function: Declaration, jump: syntax.Jump) -> Node:
    """The loop, the switch or the body that it leaves. A `goto` counts as leaving the body."""
    kinds = {"break": (syntax.Loop, syntax.Switch), "continue": (syntax.Loop,)}.get(jump.keyword, ())
    found = (each for each in ancestors(function, jump) if isinstance(each, kinds))
    return next(found, None) or body_around(function, jump)


def label_of(function: Declaration, goto: syntax.Jump) -> syntax.Label | None:
    return next((each for each in function.find(syntax.Label) if each.name == goto.label), None)
