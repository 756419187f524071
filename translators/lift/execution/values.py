"""C++ types, and the values that the symbolic thread holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from portkit.ir.dtypes import DTYPES, DType, bf16, boolean, f16, f32, f64, i8, i16, i32, i64, u8, u32
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Function, Node
from portkit.translators.lift.algebra.terms import U16, U64, Buffer, Term
from portkit.translators.lift.refusal import unsupported


class Special(Enum):
    VOID = "void"
    AUTO = "auto"


@dataclass(frozen=True)
class PointerType:
    to: "Type"
    is_volatile: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class ArrayType:
    of: "Type"
    length: int


@dataclass(eq=False)
class Struct:
    name: str
    declared: Declaration
    arguments: tuple["Entity", ...]
    scope: "Scope"
    # Each field's type and offset.
    fields: dict[str, tuple["Type", int]] = field(default_factory=dict)
    defaults: dict[str, Node] = field(default_factory=dict)
    size: int = 0
    alignment: int = 1


Type = DType | PointerType | ArrayType | Struct | Special

SPELLINGS: dict[DType, str] = {
    boolean: "bool",
    i8: "signed char",
    u8: "unsigned char",
    i16: "short",
    U16: "unsigned short",
    i32: "int",
    u32: "unsigned",
    i64: "long",
    U64: "unsigned long",
    f16: "__half",
    bf16: "__nv_bfloat16",
    f32: "float",
    f64: "double",
}


def builtin_type(words: str) -> Type:
    parts = words.split()
    if words in ("void", "auto"):
        return Special(words)
    if words == "long double":
        raise unsupported("`long double`")
    base = next((word for word in parts if word not in ("signed", "unsigned", "int")), "")
    sign = "unsigned" if "unsigned" in parts else "signed" if base == "char" else ""
    return next(dtype for dtype, text in SPELLINGS.items() if text == (f"{sign} {base}".strip() or "int"))


def size_of(kind: Type) -> int:
    if isinstance(kind, ArrayType):
        return kind.length * size_of(kind.of)
    return (
        kind.bytes
        if isinstance(kind, DType)
        else kind.size
        if isinstance(kind, Struct)
        else 8
        if isinstance(kind, PointerType)
        else 1
    )


def alignment_of(kind: Type) -> int:
    if isinstance(kind, ArrayType):
        return alignment_of(kind.of)
    return kind.alignment if isinstance(kind, Struct) else size_of(kind)


def leaves(kind: Type, offset: int = 0, name: str = "") -> Iterator[tuple[DType | PointerType, int, str]]:
    """The numbers and pointers in an object, each with its offset and a name that starts with `name`."""
    if isinstance(kind, DType | PointerType):
        yield kind, offset, name
    elif isinstance(kind, ArrayType):
        for at in range(kind.length):
            yield from leaves(kind.of, offset + at * size_of(kind.of), f"{name}{at}")
    elif isinstance(kind, Struct):
        for member, (inner, at) in list(kind.fields.items())[: 1 if kind.declared.has("union") else None]:
            yield from leaves(inner, offset + at, f"{name}_{member}")


def element_of(kind: Type) -> DType | None:
    """The one type of all the numbers in it. None for bytes too, which stand for anything."""
    while isinstance(kind, ArrayType):
        kind = kind.of
    first, *others = {leaf for leaf, _, _ in leaves(kind)} or {u8}
    return first if isinstance(first, DType) and first in DTYPES.values() and first.bytes > 1 and not others else None


@dataclass(eq=False)
class Local:
    """One of the thread's variables."""

    name: str
    type: Type

    @cached_property
    def numbers_by_byte(self) -> dict[int, tuple[DType, int]]:
        """The type of the number that each byte belongs to, and which of its bytes it is."""
        found = ((leaf, offset) for leaf, offset, _ in leaves(self.type) if isinstance(leaf, DType))
        return {offset + at: (leaf, at) for leaf, offset in found for at in range(leaf.bytes)}


@dataclass(eq=False)
class Shared:
    name: str
    # In bytes, or 0 if the launch gives it.
    size: int
    declared: DType | None = None


@dataclass(frozen=True)
class Choice:
    """One of two spaces."""

    condition: Term
    if_true: "Space"
    if_false: "Space"


Space = Local | Shared | Buffer | Choice | None


@dataclass(frozen=True)
class Number:
    """An integer that does not come from memory is a term of dtype INDEX, within the range of `type`."""

    term: Term
    type: DType


@dataclass(frozen=True)
class Pointer:
    space: Space
    # In bytes.
    offset: Term
    type: PointerType


@dataclass(frozen=True)
class Record:
    type: Struct | ArrayType
    leaves: tuple[Number | Pointer, ...]


@dataclass(frozen=True)
class Place:
    """An lvalue."""

    address: Pointer

    @property
    def type(self) -> Type:
        return self.address.type.to


@dataclass(frozen=True)
class Overloads:
    name: str
    candidates: tuple[Declaration, ...]
    arguments: tuple["Entity", ...] = ()
    owner: Struct | None = None
    this: Place | None = None
    # A lambda has no candidates, but a function and the scope that it has captured.
    closure: "tuple[Function, Scope] | None" = None
    type = Special.AUTO


@dataclass(frozen=True)
class Items:
    """A list in braces, or a pack. With no items it is also what a void function gives."""

    items: tuple["Entity", ...] = ()
    type = Special.VOID


Value = Number | Pointer | Record | Place | Overloads | Items
Entity = Value | Type


@dataclass
class Scope:
    parent: "Scope | None" = None
    names: dict[str, Entity] = field(default_factory=dict)
    # Within a class.
    owner: Struct | None = None
    this: Place | None = None

    def inner(self) -> "Scope":
        return Scope(self, {}, self.owner, self.this)

    def find(self, name: str) -> Entity | None:
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.parent
        return scope.names[name] if scope else None


def to_cpp(entity: Entity) -> str:
    """As a template's argument."""
    if isinstance(entity, DType):
        return SPELLINGS[entity]
    if isinstance(entity, Number) and entity.term.is_const:
        return str(entity.term.data).lower()
    if isinstance(entity, Struct | Overloads):
        return entity.name + (f"<{', '.join(map(to_cpp, entity.arguments))}>" if entity.arguments else "")
    if isinstance(entity, PointerType):
        return f"{to_cpp(entity.to)}*"
    if isinstance(entity, Items):
        return ", ".join(map(to_cpp, entity.items))
    if isinstance(entity, Special):
        return entity.value
    raise unsupported("a template argument that is not a constant")
