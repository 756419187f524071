"""Statements that are short for others. The variables that they add have names that no program can spell."""

from collections.abc import Sequence
from dataclasses import replace

from portkit.translators.lift.cpp import syntax
from portkit.translators.lift.cpp.syntax import Binary, Block, Literal, Name, Node, TypeName, Unary, Variable


def loop_over(variable: Variable, items: Node, body: Node) -> Block:
    """`for (variable : items) body`, over an array or a list in braces."""
    token, kind = variable.token, TypeName(variable.token, "auto", is_reference=True)
    if isinstance(items, syntax.Braces) and items.items:
        kind = TypeName(
            token, Unary(token, "decltype", items.items[0]), lengths=(Literal(token, str(len(items.items))),)
        )
    array, turn = Name(token, f"items {token}"), Name(token, f"turn {token}")
    test = Binary(token, "<", turn, Unary(token, "length", array))
    each = Block(token, (replace(variable, initial=Binary(token, "[]", array, turn)), body))
    start = Variable(token, turn.word, TypeName(token, "int"), Literal(token, "0"))
    loop = syntax.Loop(token, test, Unary(token, "++", turn), each)
    return Block(token, (Variable(token, array.word, kind, items), start, loop))


def bindings(kind: TypeName, names: Sequence[str], initial: Node | None) -> Block:
    """`kind [names] = initial`. A member that is named by a number is the field at that place."""
    token, field = kind.token, TypeName(kind.token, "auto", is_reference=True)
    whole = Name(token, f"fields {token}")
    parts = (
        Variable(token, name, field, syntax.Member(token, whole, Name(token, str(at)))) for at, name in enumerate(names)
    )
    return Block(token, (Variable(token, whole.word, kind, initial), *parts), has_scope=False)
