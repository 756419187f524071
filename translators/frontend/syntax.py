"""The syntax tree of C++, made from tree-sitter's. Its tokens are those of the preprocessed text.

Nothing changes a node once it is parsed. They are not frozen, as that would treble the cost of making one.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, fields

ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})


@dataclass(slots=True, eq=False)
class Node:
    # Its first or most telling token, and all of them. One that stands for no text has none of the latter.
    token: int
    tokens: range = field(default=range(0), kw_only=True, repr=False)


@dataclass(slots=True, eq=False)
class Literal(Node):
    """Any string is `""`."""

    text: str


@dataclass(slots=True, eq=False)
class Name(Node):
    """`owner::word<arguments>`. In `::word`, the owner has no word."""

    word: str
    arguments: tuple[Node, ...] | None = None
    owner: "Name | None" = None
    # What it means, if a function or a template declares that.
    local: "Variable | None" = field(default=None, repr=False)


@dataclass(slots=True, eq=False)
class TypeName(Node):
    # A name, the words of a built-in type such as "unsigned int", or the operand of decltype.
    base: Node | str
    pointers: int = 0
    is_reference: bool = False
    # An array's lengths, outermost first.
    lengths: tuple[Node | None, ...] = ()
    qualifiers: frozenset[str] = frozenset()
    # It points to such an array: `float (*rows)[16]`.
    is_row_pointer: bool = False
    # It is a function, or points to one. Its base is then `auto`.
    is_function: bool = False


@dataclass(slots=True, eq=False)
class Unary(Node):
    """`sizeof`, `decltype`, `new`, `delete` and `throw` too."""

    operator: str
    operand: Node
    is_postfix: bool = False


@dataclass(slots=True, eq=False)
class Binary(Node):
    """Assignments, `,` and `[]` too."""

    operator: str
    left: Node
    right: Node


@dataclass(slots=True, eq=False)
class Conditional(Node):
    test: Node
    if_true: Node
    if_false: Node


@dataclass(slots=True, eq=False)
class Call(Node):
    callee: Node
    arguments: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Launch(Node):
    """Its token is the `<<<`."""

    kernel: Node
    configuration: tuple[Node, ...]
    arguments: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Member(Node):
    """`p->name` is `(*p).name`."""

    owner: Node
    name: Name


@dataclass(slots=True, eq=False)
class Cast(Node):
    type: TypeName
    operand: Node


@dataclass(slots=True, eq=False)
class Braces(Node):
    """A list in braces, or a constructor's arguments."""

    items: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class PackFold(Node):
    """`(pattern || ...)`"""

    operator: str
    pattern: Node


@dataclass(slots=True, eq=False)
class Assembly(Node):
    text: str
    outputs: tuple[Node, ...]
    inputs: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Variable(Node):
    """A variable, a field, a parameter, or with the qualifier "typedef" a type's name. Its token is its name."""

    name: str
    type: TypeName
    initial: Node | None = None
    is_pack: bool = False
    # From its first `*` to its last `]`.
    declarator: range = field(default=range(0), repr=False)


@dataclass(slots=True, eq=False)
class Block(Node):
    statements: tuple[Node, ...]
    has_scope: bool = True


@dataclass(slots=True, eq=False)
class Declarations(Block):
    """One statement that declares variables, types or functions."""

    has_scope: bool = False


@dataclass(slots=True, eq=False)
class If(Node):
    test: Node
    if_true: Node
    if_false: Node | None
    is_constexpr: bool = False


@dataclass(slots=True, eq=False)
class Loop(Node):
    test: Node | None
    step: Node | None
    body: Node
    tests_first: bool = True
    start: Node | None = None


@dataclass(slots=True, eq=False)
class Switch(Node):
    value: Node
    body: Block


@dataclass(slots=True, eq=False)
class Case(Node):
    # None for `default`.
    value: Node | None


@dataclass(slots=True, eq=False)
class Label(Node):
    name: str


@dataclass(slots=True, eq=False)
class Jump(Node):
    keyword: str
    value: Node | None = None
    # Where a `goto` leads.
    label: str = ""


@dataclass(slots=True, eq=False)
class Unreadable(Node):
    """What did not parse, or has no node of its own. Its parts may run in any order, or not at all."""

    what: str
    parts: tuple[Node, ...] = ()
    is_error: bool = False


@dataclass(slots=True, eq=False)
class Function(Node):
    """Its token is its name. A prototype's body is empty."""

    name: str
    result: TypeName
    parameters: tuple[Variable, ...]
    body: Block
    # A constructor's: each is the call of a field or a base.
    initializers: tuple[Call, ...] = ()
    # What follows the name of an explicit specialisation.
    pattern: tuple[Node, ...] | None = None
    # The class or namespace in `owner::name`.
    owner: Name | None = None


@dataclass(slots=True, eq=False)
class Lambda(Node):
    function: Function
    # Each without blanks, such as "=", "&x" or "this".
    captures: tuple[str, ...]


@dataclass(slots=True, eq=False)
class Class(Node):
    """Its token is its name, or its keyword if it has none. Its members are declarations of their own."""

    name: str
    # What its braces hold; None if it is only announced.
    body: range | None
    pattern: tuple[Node, ...] | None = None
    bases: tuple[Name, ...] = ()
    is_union: bool = False


@dataclass(slots=True, eq=False)
class Enumeration(Node):
    name: str
    base: TypeName | None
    enumerators: tuple[Variable, ...]
    is_scoped: bool = False


@dataclass(slots=True, eq=False)
class Using(Node):
    """`using target`, `using namespace target`, or `namespace alias = target`."""

    target: Name
    is_namespace: bool
    alias: str = ""


@functools.cache
def _fields(kind: type[Node]) -> tuple[str, ...]:
    """Those that may hold nodes, in the order in which they run."""
    plain = (int, str, bool, range, range | None, frozenset[str], tuple[str, ...])
    names = [one.name for one in fields(kind) if one.type not in plain and one.name != "local"]
    return ("start", "test", "body", "step") if kind is Loop else tuple(names)


def children(node: Node) -> list[Node]:
    # Four nodes in five are one of these.
    if type(node) is Binary:
        return [node.left, node.right]
    if type(node) is Literal or (type(node) is Name and not (node.arguments or node.owner)):
        return []
    found: list[Node] = []
    for name in _fields(type(node)):  # type: ignore[arg-type]
        value = getattr(node, name)
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is tuple:
            found += filter(None, value)
    return found


def walk(root: Node) -> Iterator[Node]:
    """Each node before its children, in the order of the text."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += children(node)[::-1]
