"""Variables in shared, constant, device and managed memory, for which SYCL has objects where CUDA has keywords."""

from collections.abc import Iterator

from portkit.translators.frontend.edits import Edit, Edited
from portkit.translators.frontend.macros import Expansion, reaching
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.outline import Outline
from portkit.translators.frontend.tokens import is_name
from portkit.translators.sycl.declarators import (
    ALIGNMENTS,
    SPACES,
    STORAGE,
    Declarator,
    Placed,
    Variables,
    placed_variables,
)
from portkit.translators.sycl.draft import Facts, SyclDraft
from portkit.translators.sycl.tables import CORE

_HEADER = "portkit_sycl_variables.h"
_ACCESSOR = "_on_device"
_NULL = frozenset({"=", "{", "}", ",", "0", "NULL", "nullptr"})


def survey_variables(draft: SyclDraft) -> Facts:
    facts = Facts()
    for outline, placed in _at_namespace_scope(draft):
        words = outline.source.words
        for declarator in placed.variables.declarators:
            if _is_constant(words, placed, declarator):
                continue
            name = words[declarator.name.start]
            facts.variables.add(name)
            facts.managed.update([name] if "__managed__" in placed.spaces else [])
            facts.externs.update([name] if _has(words, placed.variables, "extern") else [])
    return facts


def _at_namespace_scope(draft: SyclDraft) -> Iterator[tuple[Outline, Placed]]:
    """With those that macros declare there."""
    source, outline, macros = draft.source, draft.outline, draft.surroundings.macros
    yield from (
        (outline, placed)
        for placed in placed_variables(outline, macros)
        if not outline.function_at(placed.marks[0]) and draft.is_ported(placed.marks[0])
    )
    used = [macros[word] for word in source.vocabulary if word in macros]
    for token in source.find(reaching(used, SPACES), source.code):
        macro = macros[draft.words[token]]
        if len(macro.body) < 3 or outline.function_at(token):
            continue
        end = source.partner[token + 1] if macro.parameters is not None else token
        expanded = Outline(Source(" ".join(Expansion(macros).expand(draft.words[token : end + 1]))))
        yield from ((expanded, one) for one in placed_variables(expanded, {}) if not expanded.function_at(one.marks[0]))


def _has(words: list[str], variables: Variables, word: str) -> bool:
    return word in words[variables.specifiers.start : variables.specifiers.stop]


def _is_const(words: list[str], variables: Variables, declarator: Declarator) -> bool:
    before = words[declarator.tokens.start : declarator.name.start]
    return before[-1] == "const" if before else _has(words, variables, "const")


def _is_constant(words: list[str], placed: Placed, declarator: Declarator) -> bool:
    """A constant that has its value needs no more in SYCL than in C++."""
    is_const = _has(words, placed.variables, "constexpr") or _is_const(words, placed.variables, declarator)
    return is_const and bool(declarator.initializer) and "__shared__" not in placed.spaces


def port_variables(draft: SyclDraft) -> None:
    """Comes after the renaming, whose edits to a type it copies."""
    placed_here = list(placed_variables(draft.outline, draft.surroundings.macros))
    declaring = {one.name.start for placed in placed_here for one in placed.variables.declarators}
    for mention in draft.mentions(draft.facts.variables):
        token = mention[-1]
        is_reached = draft.words[token] in draft.facts.managed or not draft.is_in_host_function(token)
        if token not in declaring and is_reached:
            draft.replace(token, f"{draft.words[token]}{_ACCESSOR}()", "variable")
    edited = Edited(draft.source.text, draft.edits)
    for placed in placed_here:
        if not draft.is_ported(placed.marks[0]):
            continue
        if "__shared__" in placed.spaces:
            _port_shared(draft, placed, edited)
        else:
            _port_global(draft, placed)


def _is_local(draft: SyclDraft, token: int) -> bool:
    function = draft.outline.function_at(token)
    if function is None or not function.is_macro:
        return function is not None
    return function.name in draft.facts.device_words or draft.source.parent[token] in function.body


def _port_shared(draft: SyclDraft, placed: Placed, edited: Edited) -> None:
    source, words, variables = draft.source, draft.words, placed.variables
    start, is_local = variables.specifiers.start, _is_local(draft, placed.marks[0])
    dropped = [range(i, i + 1) for i in variables.specifiers if i in placed.marks or words[i] in STORAGE]
    alignment = ""
    for i in source.level(start, variables.last + 1):
        if words[i] in ALIGNMENTS or (words[i] == "__attribute__" and "aligned" in words[i + 3]):
            value = source.inside(i + 1 if words[i] in ALIGNMENTS else i + 4)
            asked = edited.between(source.starts[value.start], source.ends[value[-1]]) if value else "16"
            is_type = words[i] == "alignas" and len(value) == 1 and is_name(asked) and not asked[1:].isupper()
            alignment = "" if is_type else asked
            dropped.append(range(i, source.partner[i + 1] + 1))
    if _has(words, variables, "extern"):
        macro = "PK_DYNAMIC_SHARED("
    else:
        macro = f"PK_ALIGNED_SHARED({alignment}, " if alignment else "PK_SHARED("

    def spelled(tokens: range, without: list[range]) -> str:
        cuts = sorted((cut for cut in without if cut.start in tokens), key=lambda cut: cut.start)
        kept = map(range, [tokens.start, *(cut.stop for cut in cuts)], [*(cut.start for cut in cuts), tokens.stop])
        return " ".join(edited.between(source.starts[part.start], source.ends[part[-1]]) for part in kept if part)

    kind, statements = spelled(variables.specifiers, dropped), []
    if "{" in words[start : variables.specifiers.stop]:
        alias = source.spelling(variables.declarators[0].name) + "_type"
        statements, kind = [f"typedef {kind} {alias}"], alias
    for declarator in variables.declarators:
        name = source.spelling(declarator.name)
        memory = f"{macro}{kind}{spelled(declarator.tokens, [*dropped, declarator.name])})"
        accessor = f"{_joined(draft, declarator, _ACCESSOR)}()"
        statements.append(f"auto& {name} = {memory}" if is_local else f"static auto& {accessor} {{ return {memory}; }}")
        if is_local:
            _capture_by_reference(draft, declarator.name.start)
    _replace_keeping_lines(draft, range(start, variables.last + 1), "; ".join(statements))
    draft.need(CORE, start)


def _joined(draft: SyclDraft, declarator: Declarator, suffix: str) -> str:
    return (
        draft.source.spelling(declarator.name) + "##" * bool(draft.source.directive_at(declarator.name.start)) + suffix
    )


def _replace_keeping_lines(draft: SyclDraft, tokens: range, text: str) -> None:
    source = draft.source
    missing = source.spelling(tokens).count(source.newline) - text.count(source.newline)
    line_end = " \\" * bool(source.directive_at(tokens.start)) + source.newline
    draft.edits.append(Edit(source.starts[tokens.start], source.ends[tokens[-1]], text + line_end * missing, "shared"))


def _capture_by_reference(draft: SyclDraft, name: int) -> None:
    """A __shared__ variable is static, so no lambda captures it. The reference in its place must not be copied."""
    source, words = draft.source, draft.words
    for bracket in source.find({"["}, range(name, source.partner[source.parent[name]])):
        before, closer = words[bracket - 1], source.partner[bracket]
        if (is_name(before) and before != "return") or before in ("]", ")", "[") or words[bracket + 1] == "[":
            continue
        body = next((i for i in source.level(closer + 1) if words[i] in ("{", ";")), 0)
        takes_all = words[bracket + 1] == "&" and words[bracket + 2] in ("]", ",")
        if words[body] == "{" and not takes_all and source.find({words[name]}, source.inside(body)):
            is_first = closer == bracket + 1 and not any(edit.start == source.starts[closer] for edit in draft.edits)
            draft.before(closer, f"{'' if is_first else ', '}&{words[name]}", "shared")


def _port_global(draft: SyclDraft, placed: Placed) -> None:
    words, variables = draft.words, placed.variables
    start, is_extern = variables.specifiers.start, _has(words, variables, "extern")
    declarators = [one for one in variables.declarators if not _is_constant(words, placed, one)]
    if not declarators:
        return
    if _is_local(draft, start) or _has(words, variables, "template"):
        message = "SYCL has device variables only at namespace scope, and not as templates"
        draft.report("error", "device-variable", placed.marks[0], message, "declare a plain variable outside")
        return
    is_managed, calls = "__managed__" in placed.spaces, []
    memory = "pk_memoryTypeManaged" if is_managed else "pk_memoryTypeDevice"
    for declarator in declarators:
        _check_initializer(draft, declarator)
        name = draft.source.spelling(declarator.name)
        if is_extern or name in draft.facts.externs:
            calls.append(f"PK_{'DECLARE' if is_extern else 'DEFINE'}_VARIABLE({name}, {memory})")
        else:
            calls.append(f"PK_{'MANAGED' if is_managed else 'DEVICE'}_VARIABLE({name})")
    # Without relocatable device code, each unit has its own.
    is_linked = any(words[one.name.start] in draft.facts.linked for one in declarators)
    specifiers = Expansion(draft.surroundings.macros).expand(words[start : variables.specifiers.stop])
    if not is_linked and STORAGE.isdisjoint(specifiers):
        draft.before(start, "static ", "variable")
    if _is_const(words, variables, declarators[0]) and not is_extern:
        draft.after(variables.last, "{}", "variable")
    draft.after(variables.last, "".join(f"; {call}" for call in calls), "variable")
    draft.need(_HEADER, start)


def _check_initializer(draft: SyclDraft, declarator: Declarator) -> None:
    words, facts = draft.words, draft.facts
    is_pointer = "*" in words[declarator.tokens.start : declarator.name.start]
    for i in declarator.initializer:
        is_address = words[i] in facts.variables or (words[i] in facts.functions and words[i + 1] != "(")
        if (is_address and words[i - 2] != "sizeof") or (is_pointer and words[i] not in _NULL):
            message = "this device variable starts as an address, which SYCL does not know before a kernel runs"
            draft.report("error", "device-variable", i, message, "set it with cudaMemcpyToSymbol, or in a kernel")
            return
