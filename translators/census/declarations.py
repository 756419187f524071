"""Reads the device functions, types and constants that CUDA's headers declare, as nvcc's preprocessor gives them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from portkit.backends.hip.executor.tools import run_tool, scratch_folder
from portkit.backends.toolchains import cuda
from portkit.translators.census.programs import INCLUDES

ARCH = "sm_90"
CONVERSION = "operator T"
# The headers of each part of the census.
_PARTS = {
    "math": r"math_functions|math_constants",
    "atomics": r"\w+_atomic_functions",
    "intrinsics": r"device_functions|device_double_functions|device_types|sm_\d+_(?:intrinsics|rt)",
    "half": r"cuda_fp16",
    "bfloat16": r"cuda_bf16",
    "fp8": r"cuda_fp[468]",
    "vectors": r"vector_types|vector_functions",
    "complex": r"cuComplex",
}
# What the headers and the compiler use among themselves.
_INTERNAL = re.compile(r"__(?:cuda|internal_|u128Atomic|nv_aligned_device|pow_helper|cmath_power)\w*|\w+_impl")
_ATTRIBUTE = re.compile(r'__attribute__\s*(\((?:[^()"]|"[^"]*"|\((?:[^()"]|"[^"]*"|\((?:[^()"]|"[^"]*")*\))*\))*\))')
_WITHDRAWN = re.compile(r"^.*is not valid on compute_70[^;]*;", re.MULTILINE)
_CONTAINERS = frozenset({"translation_unit", "linkage_specification", "declaration_list", "namespace_definition"})


@dataclass(frozen=True)
class Parameter:
    # With no `const`, `*` or `&`.
    type: str
    name: str
    is_pointer: bool
    # The function may change what it points or refers to.
    is_written: bool
    has_default: bool


@dataclass(frozen=True)
class Function:
    part: str
    name: str
    # Of a conversion operator, the type that it converts to.
    result: str
    parameters: tuple[Parameter, ...]
    on_host: bool
    is_explicit: bool
    is_volatile: bool
    # The type that it is a member of.
    owner: str = ""


@dataclass(frozen=True)
class Type:
    part: str
    name: str
    # The type and name of each public data member.
    members: tuple[tuple[str, str], ...] = ()
    alias_of: str = ""
    enumerators: tuple[str, ...] = ()


@dataclass
class Declarations:
    functions: list[Function] = field(default_factory=list)
    types: list[Type] = field(default_factory=list)
    # Each macro's part.
    constants: dict[str, str] = field(default_factory=dict)
    errors: tuple[str, ...] = ()

    @property
    def names(self) -> dict[str, str]:
        """Each device name's part."""
        free = {one.name: one.part for one in reversed(self.functions) if not one.owner and one.name.isidentifier()}
        types = {name: one.part for one in self.types for name in (one.name, *one.enumerators) if name}
        return free | types | self.constants


def read_declarations() -> Declarations:
    found, parser = Declarations(), Parser(Language(tree_sitter_cuda.language()))
    for path, text in _preprocessed().items():
        root = parser.parse(_ATTRIBUTE.sub(_keyword, _WITHDRAWN.sub("", text)).encode()).root_node
        part = next((part for part, pattern in _PARTS.items() if re.fullmatch(pattern, path.stem)), "")
        nodes = list(_top_level(root))
        if path.name == "driver_types.h":
            types = (one for node in nodes for one in _types(node, part))
            found.errors = next(one.enumerators for one in types if one.name == "cudaError")
        if not part:
            continue
        for node in nodes:
            # An .hpp file defines what its .h file declares, and otherwise helpers of its own, or a few constructors.
            found.functions += (one for one in _function(node, part) if path.suffix == ".h" or one.name[:5] == "make_")
            found.functions += _methods(node, part)
            found.types += _types(node, part)
        found.constants |= dict.fromkeys(re.findall(r"^#define (CUDART_\w+)\s", path.read_text(), re.MULTILINE), part)
    return found


def _preprocessed() -> dict[Path, str]:
    toolchain = cuda.require()
    with scratch_folder() as folder:
        (folder / "all.cu").write_text("".join(f"#include <{name}>\n" for name in INCLUDES))
        text = run_tool([*toolchain.command(ARCH), "-std=c++17", "-E", folder / "all.cu"], toolchain.env, "headers")
    files: dict[Path, str] = defaultdict(str)
    pieces = re.split(r'^# \d+ "(.*)".*', text, flags=re.MULTILINE)
    for name, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        files[Path(name)] += re.sub(r"^#.*", "", piece, flags=re.MULTILINE)
    return files


def _keyword(attribute: re.Match[str]) -> str:
    return {"((host))": "__host__", "((device))": "__device__"}.get(attribute[1], "")


def _top_level(node: Node) -> Iterator[Node]:
    if node.type in _CONTAINERS:
        for child in node.named_children:
            yield from _top_level(child)
    else:
        yield node


def _text(node: Node | None) -> str:
    return " ".join(node.text.decode().split()) if node and node.text else ""


def _type_of(node: Node) -> str:
    return _spelling(_text(node.child_by_field_name("type")))


def _spelling(type: str) -> str:
    """The shortest, so that each type has one."""
    words = [word for word in type.split() if word not in ("enum", "struct", "const")]
    words = [word for word in words if word != "signed" or "char" in words]
    return " ".join(word for word in words if word != "int" or len(words) == 1)


def _inner(declarator: Node) -> Node | None:
    is_reference = declarator.type == "reference_declarator"
    return declarator.named_children[-1] if is_reference else declarator.child_by_field_name("declarator")


def _function(node: Node, part: str) -> Iterator[Function]:
    head, _, rest = _text(node).partition("{")[0].partition("(")
    declarator = node.child_by_field_name("declarator")
    while declarator and not declarator.type.endswith("function_declarator"):
        declarator = _inner(declarator)
    if declarator is None or "__device__" not in head:
        return
    name, result = _text(declarator.child_by_field_name("declarator")).replace(" ", ""), _type_of(node)
    # tree-sitter takes `operator float()` for a function whose result is an `operator`.
    if conversion := re.search(r"operator (\w[\w ]*)", head):
        name, result = CONVERSION, _spelling(conversion[1])
    listed = declarator.child_by_field_name("parameters")
    parameters = [_parameter(one) for one in (listed.named_children if listed else ()) if _text(one) != "void"]
    if not _INTERNAL.fullmatch(name):
        yield Function(
            part, name, result, tuple(parameters), "__host__" in head, "explicit" in head, "volatile" in rest
        )


def _parameter(node: Node) -> Parameter:
    declarator = _text(node.child_by_field_name("declarator"))
    is_constant = "const" in _text(node).partition("*")[0].split()
    return Parameter(
        _type_of(node),
        re.sub(r"\bconst\b|\W", "", declarator),
        "*" in declarator,
        declarator.startswith(("*", "&")) and not is_constant,
        node.type == "optional_parameter_declaration",
    )


def _definition(node: Node) -> Node | None:
    """The struct or the enumeration that a declaration defines."""
    specifier = node if node.type.endswith("_specifier") else node.child_by_field_name("type")
    return specifier if specifier and specifier.child_by_field_name("body") else None


def _body(definition: Node | None) -> list[Node]:
    body = definition.child_by_field_name("body") if definition else None
    return body.named_children if body else []


def _methods(node: Node, part: str) -> Iterator[Function]:
    if definition := _definition(node):
        owner = _text(definition.child_by_field_name("name"))
        yield from (replace(one, owner=owner) for member in _body(definition) for one in _function(member, part))


def _types(node: Node, part: str) -> Iterator[Type]:
    definition = _definition(node)
    alias = _text(node.child_by_field_name("declarator")) if node.type == "type_definition" else ""
    if definition:
        name = _text(definition.child_by_field_name("name")) or alias
        enumerators = (_text(one.child_by_field_name("name")) for one in _body(definition) if one.type == "enumerator")
        yield Type(part, name, tuple(_data_members(definition)), enumerators=tuple(enumerators))
    elif alias and alias != _type_of(node):
        yield Type(part, alias, alias_of=_type_of(node))


def _data_members(definition: Node) -> Iterator[tuple[str, str]]:
    is_public = True
    for member in _body(definition):
        if member.type == "access_specifier":
            is_public = _text(member) == "public"
        elif member.type == "field_declaration" and is_public:
            names = member.children_by_field_name("declarator")
            yield from ((_type_of(member), _text(name)) for name in names if name.type == "field_identifier")
