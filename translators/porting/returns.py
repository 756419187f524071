"""Functions that end without their `return`. nvcc's go back to the caller, and clang assumes that none gets there."""

import re

from portkit.translators.frontend import syntax
from portkit.translators.frontend.calls import callee_word
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_word
from portkit.translators.frontend.syntax import Node
from portkit.translators.frontend.words import BUILTIN_TYPES, KNOWN_TYPE
from portkit.translators.porting.draft import PortDraft

_NEVER_RETURNS = re.compile(r"abort|exit|trap|unreachable|terminate|fatal|panic|throw", re.IGNORECASE)
_STATUS = re.compile(r"cu\w+_t|CUresult|cufftResult")


def add_returns(draft: PortDraft) -> None:
    added = set()
    for function in draft.functions:
        if _may_lack_return(function) and _has_zero(draft, function) and _completes(function.function.body):
            owner, closer = draft.spellings(function.tokens[-1])[-1]
            if (owner, closer) not in added and draft.is_ported(function.text.sites[function.tokens[-1]]):
                added.add((owner, closer))
                owner.before(closer, "return {}; ", "nvcc")


def _may_lack_return(function: Declaration) -> bool:
    """By its words alone, which spares most functions a parse."""
    text, words = function.text, function.text.words
    if (function.has("void") and not function.has("*")) or function.has("auto", "main", "constexpr"):
        return False
    ends = [i for i in text.level(function.brace + 1) if words[i] in (";", "{")]
    last = max(ends[-2], text.partner[ends[-2]]) + 1 if len(ends) > 1 else function.brace + 1
    return words[function.tokens[-1]] == "}" and words[last] not in ("return", "switch", "throw")


def _has_zero(draft: PortDraft, function: Declaration) -> bool:
    """Whether its result is a number, a vector, a status or a pointer."""
    kind = draft.analysis.scopes.resolve(function.signature.result)
    word = type_word(kind)
    is_plain = word.split()[-1:] != ["void"] and word.rpartition(" ")[2] in BUILTIN_TYPES - {"auto"}
    is_known = is_plain or KNOWN_TYPE.fullmatch(word) or _STATUS.fullmatch(word)
    return bool(is_known or kind.pointers) and not kind.is_reference and not function.head.stuck


def _completes(statement: Node | None) -> bool:
    """Whether it is likely that some run goes on after it."""
    match statement:
        case syntax.Jump():
            return statement.keyword in ("break", "continue")
        case syntax.Block():
            labels = [at for at, each in enumerate(statement.statements) if isinstance(each, syntax.Label)]
            return all(map(_completes, statement.statements[max(labels, default=0) :]))
        case syntax.If(is_constexpr=True, if_false=None):
            return _completes(statement.if_true)
        case syntax.If():
            return _completes(statement.if_true) or _completes(statement.if_false)
        case syntax.Loop(tests_first=False):
            return _completes(statement.body)
        case syntax.Loop(test=None | syntax.Literal()):
            return any(getattr(each, "keyword", "") == "break" for each in syntax.walk(statement.body))
        case syntax.Switch():
            return not any(getattr(each, "keyword", "") == "return" for each in syntax.walk(statement.body))
        case syntax.Call():
            return not _NEVER_RETURNS.search(callee_word(statement))
        case syntax.Unreadable():
            return False
    return True
