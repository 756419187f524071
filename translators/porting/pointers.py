"""What nvcc lets a program do with pointers, and clang does not."""

from collections.abc import Callable, Iterator

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of
from portkit.translators.frontend.syntax import Node, TypeName
from portkit.translators.porting.draft import PortDraft

_RULE = "nvcc"
_ORDERS = frozenset({"<", ">", "<=", ">="})


def port_pointer_idioms(draft: PortDraft) -> None:
    _widen_casts(draft)
    _compare_with_null(draft)
    _count_void_in_bytes(draft)


def _widen_casts(draft: PortDraft) -> None:
    """Device code may cast a pointer to `int`, as for a test of its alignment."""
    words = draft.words
    for kind in draft.source.find({"int", "unsigned", "uint32_t", "uint"}):
        if words[kind + 1] != ")" or "(" not in words[kind - 2 : kind]:
            continue
        name = kind + 2 + (words[kind + 2] in ("(", "&"))
        for function, use in _mentions(draft, name, _anything if words[kind + 2] == "&" else _has_star):
            casts = function.find(syntax.Cast) if function.is_on_device else ()
            cast = next((each for each in casts if each.type.tokens.stop == use - (name - kind - 1)), None)
            if cast and _pointer_type(draft, function, cast.operand):
                draft.after(kind + 1, "(unsigned long long)", _RULE)


def _compare_with_null(draft: PortDraft) -> None:
    """Device code may ask whether a pointer is greater than 0, or equal to a null character."""
    words = draft.words
    for zero in draft.source.find({"0", "NULL", "'\\0'"}):
        if words[zero - 1] in _ORDERS or (words[zero - 1] in ("==", "!=") and words[zero][0] == "'"):
            for function, use in _mentions(draft, zero - 2, _has_star):
                if function.is_on_device and _left_pointer(draft, function, use):
                    draft.replace(zero, "(const void*)0", _RULE)


def _count_void_in_bytes(draft: PortDraft) -> None:
    words, source = draft.words, draft.source
    names = {words[i + 2] for i in source.find({"void"}) if words[i + 1] == "*" and words[i + 2].isidentifier()}
    for name in (i for i in source.find(names) if words[i + 1] in ("+", "-", "+=", "-=")):
        for function, use in _mentions(draft, name, lambda before: before == ["void", "*"]):
            kind = _left_pointer(draft, function, use)
            if kind and kind.base == "void" and kind.pointers == 1:
                const = "const " * ("const" in kind.qualifiers)
                if words[name + 1][-1] == "=":
                    draft.replace(name + 1, f"= ({const}char*){words[name]} {words[name + 1][0]}", _RULE)
                else:
                    draft.before(name, f"({const}char*)", _RULE)


def _has_star(before: list[str]) -> bool:
    return "*" in before


def _anything(_: list[str]) -> bool:
    return True


def _mentions(
    draft: PortDraft, name: int, may_be_pointer: Callable[[list[str]], bool]
) -> Iterator[tuple[Declaration, int]]:
    """The words before its first mention in a function spare most functions a parse."""
    word = draft.words[name]
    for use in draft.uses(name)[:1] if word.isidentifier() and draft.is_ported(name) else ():
        if function := draft.analysis.function_at(use):
            words = function.text.words
            first = words.index(words[use], function.tokens.start)
            if may_be_pointer(words[first - 2 : first]) or words[first + 1] == "[":
                yield function, use


def _left_pointer(draft: PortDraft, function: Declaration, use: int) -> TypeName | None:
    """The type of a name that is a pointer, and the whole left operand of the operator after it."""
    name = function.node_at(use)
    around = function.parents.get(name) if name else None
    is_left = isinstance(around, syntax.Binary) and around.left is name
    return _pointer_type(draft, function, name) if name and is_left else None


def _pointer_type(draft: PortDraft, function: Declaration, node: Node) -> TypeName | None:
    kind = type_of(draft.analysis.scopes, node, function)
    return kind if kind and (kind.pointers or kind.lengths) else None
