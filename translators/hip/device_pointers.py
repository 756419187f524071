"""Arithmetic on a CUdeviceptr, which is an integer in CUDA and a `void*` in HIP."""

from collections.abc import Set

from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of, type_word
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.syntax import Binary, Node, Unary
from portkit.translators.hip.draft import HipDraft

_TYPE = "CUdeviceptr"
_INTEGER_ONLY = frozenset({"%", "&", "|", "^", "/", "*", "<<", ">>", "%=", "&=", "|=", "^=", "++", "--"})
_CASTS = {"+": "(char*)", "-": "(char*)", "+=": "(char*&)", "-=": "(char*&)"}


def words_for_device_pointers(program: Program) -> set[str]:
    """Only a function that holds one of these can have such a value."""
    files = [source for source in program.declarations if _TYPE in source.vocabulary]
    holders = (each for source in files for each in program.within(source) if each.has(_TYPE))
    return {name for each in holders for name in each.possible_names} | ({_TYPE} if files else set())


def port_device_pointers(draft: HipDraft, words: Set[str]) -> None:
    if words.isdisjoint(draft.source.vocabulary):
        return
    casts: dict[range, str] = {}
    for function in (each for each in draft.functions if not words.isdisjoint(each.vocabulary)):
        for node in function.parents:
            if isinstance(node, Binary | Unary) and node.operator in (*_CASTS, *_INTEGER_ONLY):
                casts |= _port(draft, function, node)
    for tokens, cast in casts.items():
        draft.wrap(tokens, cast, "", "driver")


def _port(draft: HipDraft, function: Declaration, node: Binary | Unary) -> dict[range, str]:
    def is_pointer(operand: Node) -> bool:
        kind = type_of(draft.analysis.scopes, operand, function)
        return kind is not None and type_word(kind) == _TYPE and not (kind.pointers or kind.lengths)

    if isinstance(node, Unary):
        operands = [node.operand] * (node.operator in ("++", "--"))
    else:
        operands = [node.left, node.right] if node.operator in ("+", "-") else [node.left]
    operands = [each for each in operands if is_pointer(each) and draft.is_ported_node(each)]
    if node.operator in _CASTS:
        found = (draft.program.written(each.tokens) for each in operands)
        return {tokens: _CASTS[node.operator] for tokens in found if tokens}
    for operand in operands:
        message = f"`{node.operator}` needs an integer, and HIP's `hipDeviceptr_t` is a pointer"
        draft.report(
            "error",
            "signature",
            draft.program.site(operand.token)[1],
            message,
            "cast it to uintptr_t, and the result back",
        )
    return {}
