"""What nvcc accepts and clang does not, where no warning can be switched off instead."""

from itertools import groupby, islice, takewhile, zip_longest

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.expression_types import type_of
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.syntax import Member, Name, Node
from portkit.translators.frontend.tokens import Directive
from portkit.translators.frontend.values import constant
from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.pointers import port_pointer_idioms
from portkit.translators.porting.returns import add_returns

HEADER = "portkit_nvcc.h"
_RULE = "nvcc"
_WARNED_OF = frozenset(
    {"register", "bool", "_Bool", "case", "constexpr", "template", "struct", "class", "std", "return", "enum", "&", "<"}
    | {"__builtin_align__", "__maxnreg__"}
)
_NAME_TYPES = frozenset({"typename", "struct", "class", "enum", "union", "using"})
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
        for rule in (_add_template_keywords, _add_typenames, _drop_stray_unrolls, _brace_cases, port_pointer_idioms):
            rule(draft)
        add_returns(draft)
        _spell_typeof(draft)
        _zero_variable_arrays(draft)


def _spell_typeof(draft: PortDraft) -> None:
    """It is a keyword only in GNU's dialects, which nvcc reads by default."""
    if "typeof" in draft.source.vocabulary and "typeof" not in draft.surroundings.macros:
        is_own = any(each.shape == "function" for each in draft.program.candidates("typeof", draft.source))
        for token in filter(draft.is_ported, draft.source.find({"typeof"})):
            if draft.words[token + 1] == "(" and not is_own:
                draft.replace(token, "__typeof__", _RULE)


def _zero_variable_arrays(draft: PortDraft) -> None:
    """On the host, an array whose length is not constant may start as `= {0}`."""
    words = draft.words
    for closer in draft.source.find({"]"}):
        if words[closer + 1] != "=" or words[closer + 2 : closer + 6] != ["{", "0", "}", ";"]:
            continue
        name = draft.source.partner[closer] - 1
        for use in draft.uses(name)[:1] if draft.is_ported(closer) and not words[name + 2].isdigit() else ():
            function = draft.analysis.function_at(use)
            if function and not function.is_on_device and _is_variable_array(draft, function, function.node_at(use)):
                cleared = f"; __builtin_memset({words[name]}, 0, sizeof {words[name]})"
                draft.edits.append(Edit(draft.source.ends[closer], draft.source.ends[closer + 4], cleared, _RULE))


def _is_variable_array(draft: PortDraft, function: Declaration, array: Node | None) -> bool:
    """Of numbers, with a length that reads a variable."""
    if not isinstance(array, syntax.Variable) or array.type.qualifiers or not (length := array.type.lengths[0]):
        return False
    read = (each.local for each in syntax.walk(length) if isinstance(each, Name) and each.local)
    varies = any(
        each not in function.template_scope.values() and "constexpr" not in each.type.qualifiers for each in read
    )
    scopes = draft.analysis.scopes
    return varies and isinstance(scopes.resolve(array.type).base, str) and constant(scopes, length, function) is None


def _drop_stray_unrolls(draft: PortDraft) -> None:
    """nvcc passes over a `#pragma unroll` that no loop follows or has a negative count, and takes the last of two."""
    source, words = draft.source, draft.words
    for line, following in zip_longest(source.directives, source.directives[1:]):
        if not _is_unroll(draft, line) or not draft.is_ported(line.tokens.start):
            continue
        is_followed = following is not None and following.next_code == line.next_code
        word = words[line.next_code]
        is_negative = any(words[i] == "-" and words[i - 1] in ("unroll", "(", "?", ":") for i in line.tokens)
        if is_negative or (
            _is_unroll(draft, following)
            if is_followed
            else word not in ("for", "while", "do") and word not in draft.surroundings.macros
        ):
            draft.edits.append(Edit(line.start, line.start, "// ", _RULE))


def _is_unroll(draft: PortDraft, line: Directive | None) -> bool:
    return line is not None and line.keyword == "pragma" and draft.words[line.tokens.start] == "unroll"


def _brace_cases(draft: PortDraft) -> None:
    """In device code, a `case` may follow a variable that has an initialiser."""
    wrapped: set[range] = set()
    for function in draft.functions:
        if "case" not in function.vocabulary or not function.is_on_device or not _declares_in_switch(function):
            continue
        for body in (each.body for each in function.parents if isinstance(each, syntax.Switch)):
            runs = [
                list(run)
                for is_label, run in groupby(body.statements, lambda each: isinstance(each, syntax.Case))
                if not is_label
            ]
            for run in runs[:-1]:
                tokens = range(run[0].tokens.start, run[-1].tokens.stop)
                declared = [one for each in run if isinstance(each, syntax.Declarations) for one in each.statements]
                variables = [each for each in declared if isinstance(each, syntax.Variable)]
                stay = all(use.token in tokens for each in variables for use in function.uses.get(each, ()))
                written = draft.program.written(tokens) if stay and any(each.initial for each in variables) else None
                if (
                    written
                    and written not in wrapped
                    and draft.is_ported(written.start)
                    and draft.source.branch_at(written.start) is draft.source.branch_at(written[-1])
                ):
                    wrapped.add(written)
                    draft.wrap(written, "{ ", " }", _RULE)


def _declares_in_switch(function: Declaration) -> bool:
    """By its words alone, which spares most functions a parse."""
    text, words = function.text, function.text.words
    bodies = (text.partner[i + 1] + 2 for i in text.among(["switch"], function.tokens))
    values = (i for body in bodies for i in text.level(body) if words[i] in ("=", "{") and words[i - 1].isidentifier())
    return any(words[i - 2] in ("*", "&", ">") or words[i - 2].isidentifier() for i in values)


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


def _add_typenames(draft: PortDraft) -> None:
    """In a function, `A<T>::B` needs `typename` if it is a type."""
    words, program = draft.words, draft.program
    for token in (colons + 1 for colons in draft.source.find({"::"}) if words[colons - 1] in (">", ">>")):
        if words[token + 1] == "::" or not draft.is_ported(token) or not program.may_be_declared(words[token]):
            continue
        if _is_after_keyword(draft, token) or not any(
            each.owner and each.has("struct", "class", "typedef", "using")
            for each in program.candidates(words[token], draft.source)
        ):
            continue
        for use in draft.uses(token)[:1]:
            holder = draft.analysis.function_at(use)
            name = holder.node_at(use) if holder and use > holder.brace else None
            if not (holder and isinstance(name, Name) and _depends(draft, holder, name.owner, 0)):
                continue
            found, written = draft.analysis.scopes.look_up(name, holder), program.written(name.tokens)
            is_type = bool(found) and all(each.kind in ("class", "alias") for each in found)
            if is_type and written and token in written and holder.text.words[name.tokens.start - 1] not in _NAME_TYPES:
                draft.before(written.start, "typename ", _RULE)


def _is_after_keyword(draft: PortDraft, token: int) -> bool:
    """Whether its statement has said `typename` already, which spares most functions a parse."""
    before = takewhile(lambda word: word not in (";", "{", "}", ""), (draft.words[i] for i in range(token, 0, -1)))
    return "typename" in islice(before, 64)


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
