"""What a function does with its variables."""

from collections.abc import Iterator

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import ASSIGNMENTS, Binary, Member, Name, Node, Unary, Variable


def ancestors(function: Declaration, node: Node) -> Iterator[Node]:
    """The nodes around one, from the nearest out."""
    parents = function.parents
    while node in parents:
        yield (node := parents[node])


def lambda_around(function: Declaration, node: Node) -> syntax.Lambda | None:
    around = ancestors(function, node) if function.find(syntax.Lambda) else ()
    return next((each for each in around if isinstance(each, syntax.Lambda)), None)


def changes_of(function: Declaration, variable: Variable) -> list[Node]:
    """The expressions that assign to it or to a field of it, or take its address, in the order of the text."""
    found = []
    for name in function.uses.get(variable, ()):
        node: Node = name
        for around in ancestors(function, name):
            if not (isinstance(around, Member) and around.owner is node):
                found += [around] if target_of(around) is node or is_address_of(around) else []
                break
            node = around
    return found


def target_of(node: Node) -> Node | None:
    """What an assignment or an increment changes."""
    if isinstance(node, Binary):
        return node.left if node.operator in ASSIGNMENTS else None
    return node.operand if isinstance(node, Unary) and node.operator in ("++", "--") else None


def is_address_of(node: Node) -> bool:
    return isinstance(node, Unary) and node.operator == "&"


def root_of(node: Node) -> Name | None:
    """The variable from which an element, a field or an address is reached."""
    while not isinstance(node, Name):
        match node:
            case Member(owner=inner) | syntax.Cast(operand=inner) | Unary(operator="*" | "&", operand=inner):
                node = inner
            case Binary(operator="[]" | "+" | "-", left=inner):
                node = inner
            case _:
                return None
    return node
