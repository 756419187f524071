"""Statements that are short for others. The variables that they add have names that no program can spell."""

from collections.abc import Sequence
from dataclasses import replace

from portkit.translators.frontend import syntax
from portkit.translators.frontend.syntax import Binary, Block, Literal, Name, Node, TypeName, Unary, Variable


def _use(variable: Variable) -> Name:
    return Name(variable.token, variable.name, local=variable)


def loop_over(token: int, declared: Sequence[Node], items: Node, body: Node) -> Block:
    """`for (declared : items) body`, over an array or a list in braces."""
    kind = TypeName(token, "auto", is_reference=True)
    if isinstance(items, syntax.Braces) and items.items:
        length = Literal(token, str(len(items.items)))
        kind = TypeName(token, Unary(token, "decltype", replace(items.items[0])), lengths=(length,))
    array = Variable(token, f"items {token}", kind, items)
    turn = Variable(token, f"turn {token}", TypeName(token, "int"), Literal(token, "0"))
    if declared and isinstance(declared[0], Variable):
        declared[0].initial = Binary(token, "[]", _use(array), _use(turn))
    test = Binary(token, "<", _use(turn), Unary(token, "length", _use(array)))
    loop = syntax.Loop(token, test, Unary(token, "++", _use(turn)), Block(token, (*declared, body)))
    return Block(token, (array, turn, loop))


def loop_that_declares(declared: Sequence[Node], test: Node, body: Node) -> syntax.Loop:
    """`while (T x = next()) body`"""
    token = test.token
    leave = syntax.If(token, Unary(token, "!", test), syntax.Jump(token, "break"), None)
    return syntax.Loop(token, None, None, Block(token, (*declared, leave, body)))


def bindings(kind: TypeName, names: Sequence[tuple[int, str]], initial: Node | None) -> list[Variable]:
    """`kind [names] = initial`: the whole, and its parts. A member named by a number is the field at that place."""
    whole, field = (
        Variable(kind.token, f"fields {kind.token}", kind, initial),
        TypeName(kind.token, "auto", is_reference=True),
    )
    parts = (
        Variable(token, name, field, syntax.Member(token, _use(whole), Name(token, str(at))))
        for at, (token, name) in enumerate(names)
    )
    return [whole, *parts]


def name_of(defined: Node) -> Name:
    """Of a class or an enumeration, which need not have one."""
    return Name(defined.token, getattr(defined, "name", "") or f"type {defined.token}")
