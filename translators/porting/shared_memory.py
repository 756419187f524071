"""Writes a `__shared__` variable as a reference to an object that a compatibility header provides."""

from portkit.translators.frontend import syntax
from portkit.translators.frontend.edits import Edit, Edited
from portkit.translators.frontend.variables import ancestors
from portkit.translators.frontend.words import ALIGNMENTS, BUILTIN_TYPES, KNOWN_TYPE, MEMORY_SPACES
from portkit.translators.frontend.written import WrittenVariables, name_tokens, qualifiers_of
from portkit.translators.porting.draft import PortDraft

STORAGE = frozenset({"static", "extern", "inline"})
ACCESSOR = "_on_device"


def write_as_objects(
    draft: PortDraft, written: WrittenVariables, edited: Edited, is_local: bool, accessor: str = "static"
) -> None:
    """Outside a function, the name becomes that of a function which gives the reference, with those specifiers."""
    source, words, macros = draft.source, draft.words, draft.surroundings.macros
    dropped = [
        range(i, i + 1)
        for i in source.level(written.tokens.start, written.tokens.stop)
        if qualifiers_of(words[i], macros) & (MEMORY_SPACES | STORAGE)
    ]
    alignment = ""
    for i in source.level(written.tokens.start, written.tokens.stop):
        if words[i] in ALIGNMENTS or (words[i] == "__attribute__" and "aligned" in words[i + 3]):
            value = source.inside(i + 1 if words[i] in ALIGNMENTS else i + 4)
            asked = edited.between(source.starts[value.start], source.ends[value[-1]]) if value else "16"
            alignment = f"alignof({asked})" if words[i] == "alignas" and _is_type(draft, value) else asked
            dropped.append(range(i, source.partner[i + 1] + 1))
    if "extern" in written.qualifiers:
        macro = "PK_DYNAMIC_SHARED("
    else:
        macro = f"PK_ALIGNED_SHARED({alignment}, " if alignment else "PK_SHARED("

    def spelled(tokens: range, without: list[range]) -> str:
        cuts = sorted((cut for cut in without if cut.start in tokens), key=lambda cut: cut.start)
        kept = map(range, [tokens.start, *(cut.stop for cut in cuts)], [*(cut.start for cut in cuts), tokens.stop])
        return " ".join(edited.between(source.starts[part.start], source.ends[part[-1]]) for part in kept if part)

    kind, statements = spelled(written.specifiers, dropped), []
    if written.defines_type:
        alias = joined(draft, name_tokens(source, written.variables[0]), "_type")
        statements, kind = [f"typedef {kind} {alias}"], alias
    for variable in written.variables:
        name = name_tokens(source, variable)
        declarator = range(min(name.start, variable.declarator.start), variable.declarator.stop)
        memory = f"{macro}{kind}{spelled(declarator, [*dropped, name])})"
        if is_local:
            statements.append(f"auto& {source.spelling(name)} = {memory}")
            _capture_by_reference(draft, variable.token)
        else:
            statements.append(f"{accessor} auto& {joined(draft, name, ACCESSOR)}() {{ return {memory}; }}")
    _replace_keeping_lines(draft, written.tokens, "; ".join(statements))


def _is_type(draft: PortDraft, tokens: range) -> bool:
    for use in draft.uses(tokens.start)[:1] if tokens else ():
        holder, word = draft.program.holding(use), draft.program.text.words[use]
        parameter = holder.template_scope.get(word)
        is_known = word in BUILTIN_TYPES or KNOWN_TYPE.fullmatch(word) or holder.is_type(word)
        return "typedef" in parameter.type.qualifiers if parameter else bool(is_known)
    return False


def joined(draft: PortDraft, name: range, suffix: str) -> str:
    return draft.source.spelling(name) + "##" * draft.is_in_macro(name.start) + suffix


def _replace_keeping_lines(draft: PortDraft, tokens: range, text: str) -> None:
    source = draft.source
    missing = source.spelling(tokens).count(source.newline) - text.count(source.newline)
    line_end = " \\" * bool(source.directive_at(tokens.start)) + source.newline
    draft.edits.append(Edit(source.starts[tokens.start], source.ends[tokens[-1]], text + line_end * missing, "shared"))


def _capture_by_reference(draft: PortDraft, name: int) -> None:
    """A __shared__ variable is static, so no lambda captures it. The reference in its place must not be copied."""
    for use in draft.uses(name):
        function = draft.analysis.function_at(use)
        variable = function and function.find(syntax.Lambda) and function.node_at(use)
        if not (function and isinstance(variable, syntax.Variable)):
            continue
        closures = (
            each
            for one in function.uses.get(variable, ())
            for each in ancestors(function, one)
            if isinstance(each, syntax.Lambda)
        )
        for closure in dict.fromkeys(closures):
            if variable.token < closure.token and closure.captures[:1] != ("&",):
                owner, closer = draft.spellings(function.text.partner[closure.token])[-1]
                at, capture = owner.source.starts[closer], f"&{variable.name}"
                earlier = [edit.text.lstrip(", ") for edit in owner.edits if edit.start == at and edit.rule == "shared"]
                if capture not in earlier:
                    owner.before(closer, ", " * bool(closure.captures or earlier) + capture, "shared")
