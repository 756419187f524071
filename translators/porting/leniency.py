"""What nvcc accepts and clang does not, where no warning can be switched off instead."""

from itertools import zip_longest

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.expression_types import type_of
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.syntax import Member, Name, Node
from portkit.translators.frontend.tokens import Directive
from portkit.translators.porting.draft import PortDraft

HEADER = "portkit_nvcc.h"
_RULE = "nvcc"
_WARNED_OF = frozenset(
    {"register", "bool", "_Bool", "case", "constexpr", "template", "struct", "class", "std", "return", "&"}
)
_JOINS = frozenset({"::", ".", "->"})


def may_need_header(source: Source) -> bool:
    """For the warnings that it switches off: one of their words, a list in braces, or a macro that touches a string."""
    words = source.words
    if not _WARNED_OF.isdisjoint(source.vocabulary):
        return True
    strings = source.find([word for word in source.vocabulary if word.endswith('"')])
    return any(words[i - 1] not in ("{", "}", ";") and source.partner[i] for i in source.find({"}"})) or any(
        words[i + 1].isidentifier() and source.ends[i] == source.starts[i + 1] for i in strings
    )


def accept_as_nvcc_does(draft: PortDraft) -> None:
    if draft.shared.is_cuda and not draft.is_native:
        for rule in (_add_template_keywords, _drop_stray_unrolls, _widen_pointer_casts):
            rule(draft)


def _drop_stray_unrolls(draft: PortDraft) -> None:
    """nvcc passes over a `#pragma unroll` that no loop follows, and takes the last of two."""
    source, words = draft.source, draft.words
    for line, following in zip_longest(source.directives, source.directives[1:]):
        if not _is_unroll(draft, line) or not draft.is_ported(line.tokens.start):
            continue
        is_followed = following is not None and following.next_code == line.next_code
        word = words[line.next_code]
        if (
            _is_unroll(draft, following)
            if is_followed
            else word not in ("for", "while", "do") and word not in draft.surroundings.macros
        ):
            draft.edits.append(Edit(line.start, line.start, "// ", _RULE))


def _is_unroll(draft: PortDraft, line: Directive | None) -> bool:
    return line is not None and line.keyword == "pragma" and draft.words[line.tokens.start] == "unroll"


def _widen_pointer_casts(draft: PortDraft) -> None:
    """Device code may cast a pointer to `int`, as for a test of its alignment."""
    words = draft.words
    for kind in draft.source.find({"int", "unsigned", "uint32_t", "uint"}):
        if words[kind + 1] != ")" or "(" not in words[kind - 2 : kind] or not draft.is_ported(kind):
            continue
        name = words[kind + 2 + (words[kind + 2] in ("(", "&"))]
        for use in draft.uses(kind + 1)[:1] if name.isidentifier() else ():
            function = draft.analysis.function_at(use)
            if (
                function
                and function.is_on_device
                and _may_be_address(function, use + 1, name)
                and _casts_pointer(draft, function, use)
            ):
                draft.after(kind + 1, "(unsigned long long)", _RULE)


def _may_be_address(function: Declaration, operand: int, name: str) -> bool:
    """By its words alone, which spares most functions a parse."""
    text, words = function.text, function.text.words
    first = text.among([name], function.tokens)[:1]
    return words[operand] == "&" or any("*" in words[i - 2 : i] or words[i + 1] == "[" for i in first)


def _casts_pointer(draft: PortDraft, function: Declaration, closer: int) -> bool:
    cast = next(
        (each for each in function.parents if isinstance(each, syntax.Cast) and each.type.tokens.stop == closer), None
    )
    kind = cast and type_of(draft.analysis.scopes, cast.operand, function)
    return isinstance(kind, syntax.TypeName) and bool(kind.pointers or kind.lengths)


def _add_template_keywords(draft: PortDraft) -> None:
    """`A<T>::f<N>()` needs `template` before `f`, as does a member of an object whose type depends on a parameter."""
    words, program = draft.words, draft.program
    for angle in draft.source.find({"<"}):
        name = angle - 1
        if words[name - 1] not in _JOINS or not draft.is_ported(name):
            continue
        if any(each.is_template and each.owner for each in program.candidates(words[name], draft.source)) and any(
            _is_dependent(draft, use) for use in draft.uses(name)
        ):
            draft.before(name, "template ", _RULE)


def _is_dependent(draft: PortDraft, use: int) -> bool:
    holder = draft.program.holding(use)
    name = (
        holder.node_at(use)
        if holder.is_template or holder.outermost.is_template or "auto" in holder.vocabulary
        else None
    )
    if not isinstance(name, Name) or name.arguments is None:
        return False
    member = holder.parents.get(name)
    return _depends(draft, holder, name.owner or (member.owner if isinstance(member, Member) else None), 0)


def _depends(draft: PortDraft, holder: Declaration, node: Node | None, depth: int) -> bool:
    """On a template's parameter, through variables and aliases."""
    parameters = holder.template_scope.values()
    for each in syntax.walk(node) if node and depth < 8 else ():
        if not isinstance(each, Name):
            continue
        if each.local in parameters or (each.word == "this" and holder.owner and holder.owner.template_scope):
            return True
        if each.local and each.local.type.base == "auto" and not each.local.initial:
            return True
        scopes = draft.analysis.scopes
        kind = type_of(scopes, each, holder) or scopes.resolve(syntax.TypeName(each.token, each))
        if kind.base is not each and _depends(draft, draft.program.holding(kind.token or each.token), kind, depth + 1):
            return True
    return False
