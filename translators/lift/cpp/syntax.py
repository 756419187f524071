"""The syntax tree of the C++ that kernels are written in. Each node has its first or most telling token."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    token: int


@dataclass(frozen=True)
class Literal(Node):
    text: str


@dataclass(frozen=True)
class Name(Node):
    """`owner::word<arguments>`. In `::word`, the owner has no word."""

    word: str
    arguments: tuple[Node, ...] | None = None
    owner: "Name | None" = None


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node
    is_postfix: bool = False


@dataclass(frozen=True)
class Binary(Node):
    """Assignments and `[]` too."""

    operator: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Conditional(Node):
    test: Node
    if_true: Node
    if_false: Node


@dataclass(frozen=True)
class Call(Node):
    callee: Node
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Member(Node):
    owner: Node
    name: Name


@dataclass(frozen=True)
class Cast(Node):
    type: TypeName
    operand: Node


@dataclass(frozen=True)
class Braces(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True)
class PackFold(Node):
    """`(pattern || ...)`"""

    operator: str
    pattern: Node


@dataclass(frozen=True)
class Variable(Node):
    """A variable, a field, a parameter, or with the qualifier "typedef" a type's name."""

    name: str
    type: TypeName
    initial: Node | None = None
    is_pack: bool = False


@dataclass(frozen=True)
class Block(Node):
    statements: tuple[Node, ...]
    has_scope: bool = True


@dataclass(frozen=True)
class LocalClass(Node):
    """A struct or a union that a function defines. Its token is the keyword."""

    name: str
    closing: int


@dataclass(frozen=True)
class If(Node):
    test: Node
    if_true: Node
    if_false: Node | None


@dataclass(frozen=True)
class Loop(Node):
    test: Node | None
    step: Node | None
    body: Node
    tests_first: bool = True


@dataclass(frozen=True)
class Switch(Node):
    value: Node
    body: Block


@dataclass(frozen=True)
class Case(Node):
    # None for `default`.
    value: Node | None


@dataclass(frozen=True)
class Jump(Node):
    keyword: str
    value: Node | None = None


@dataclass(frozen=True)
class Unreadable(Node):
    """A statement that refuses the kernel only if it is reached."""

    what: str


@dataclass(frozen=True)
class Function(Node):
    name: str
    result: TypeName
    parameters: tuple[Variable, ...]
    body: Block
    # A constructor's.
    initializers: tuple[tuple[str, Node], ...] = ()
    # What follows the name of an explicit specialisation.
    pattern: tuple[Node, ...] | None = None


@dataclass(frozen=True)
class Lambda(Node):
    function: Function
    # The names in its body that it takes copies of.
    copied: frozenset[str]


@dataclass(frozen=True)
class Class(Node):
    name: str
    body: range
    pattern: tuple[Node, ...] | None
    alignment: Node | None
    is_union: bool
