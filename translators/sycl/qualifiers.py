"""CUDA's keywords. In SYCL a function runs wherever it is called, so most of them just go."""

from collections.abc import Container, Iterator, Mapping, Sequence

from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.words import KEYWORD_MACROS, MEMORY_SPACES
from portkit.translators.sycl.draft import SyclDraft

_DROPPED = MEMORY_SPACES | {"__global__", "__host__", "__noinline__", "__launch_bounds__", "__maxnreg__"}
_EXTERNAL = "SYCL_EXTERNAL "
_ALIGN = frozenset({"__align__", "__builtin_align__"})
_INLINE = frozenset({"__forceinline__", "__forceinline", "__inline_hint__"})
_STAYS_IN_UNIT = frozenset({"static", "inline", "__inline__", "template", "constexpr", "friend", "virtual"}) | _INLINE


def port_qualifiers(draft: SyclDraft) -> None:
    source, words = draft.source, draft.words
    for token in source.find((_DROPPED | _ALIGN | _INLINE) & source.vocabulary):
        word, names_a_macro = words[token], source.directive_at(token) is not None and not draft.is_in_macro(token)
        if word in KEYWORD_MACROS and _is_tested(draft, token) and draft.is_ported(token):
            draft.replace(token, draft.language.compiler_test, "macro")
        if names_a_macro or not draft.is_ported(token) or words[token - 3] == "__attribute__":
            continue
        closer = source.partner[token + 1] if words[token + 1] == "(" else 0
        if word in _INLINE:
            if "inline" in words[token - 3 : token + 4]:
                draft.erase(token, "qualifier")
            else:
                draft.replace(token, "inline", "qualifier")
        elif word in _ALIGN and closer:
            draft.replace(token, "__attribute__((aligned", "qualifier")
            draft.replace(closer, ")))", "qualifier")
        else:
            draft.erase(token, "qualifier", closer if word in ("__launch_bounds__", "__maxnreg__") else None)


def _is_tested(draft: SyclDraft, token: int) -> bool:
    line = draft.source.directive_at(token)
    return line is not None and line.keyword.startswith(("if", "elif"))


def _linkable(program: Program, source: Source) -> Iterator[Declaration]:
    """The device functions that another unit could call, and their prototypes."""
    for each in program.within(source):
        is_in_class = each.owner and (each.is_template or each.outermost.is_template or each.brace)
        is_inline = is_in_class or each.has(*_STAYS_IN_UNIT) or (each.is_template and each.has("__global__", "::"))
        is_marked = each.has("__device__", "__global__") and each.has("(") and "" not in each.namespaces
        is_defaulted = not each.brace and each.text.words[each.tokens.stop - 3] == "="
        if is_marked and not (is_inline or is_defaulted) and each.kind in ("function", "prototype"):
            yield each


def linked_functions(program: Program, units: Mapping[Source, Sequence[Source]], is_relocatable: bool) -> set[str]:
    """Those that one unit may define and another call. A header's prototype may serve a unit translated later."""
    declared = {source: list(_linkable(program, source)) for source in list(program.declarations)}
    linked = _linked_templates(program, units, declared)
    declared = {source: [each for each in found if not each.is_template] for source, found in declared.items()}
    if is_relocatable:
        return linked | {each.name for found in declared.values() for each in found}
    linked |= {
        each.name for source, found in declared.items() if source not in units for each in found if not each.brace
    }
    for root, files in units.items():
        bodies = {each.name for source in files for each in declared.get(source, ()) if each.brace}
        linked |= {each.name for each in declared.get(root, ())} - bodies
    return linked


def _linked_templates(
    program: Program, units: Mapping[Source, Sequence[Source]], declared: Mapping[Source, Sequence[Declaration]]
) -> set[str]:
    """Those that a unit instantiates for others, or only announces."""
    linked = set[str]()
    for files in units.values():
        templates = [each for source in files for each in declared.get(source, ()) if each.is_template]
        for name in {each.name for each in templates if not each.brace}:
            namesakes = [each for each in program.candidates_anywhere(name) if each.source in files]
            if any(each.has("template") for each in namesakes) or not any(each.brace for each in namesakes):
                linked.add(name)
    return linked


def mark_external(draft: SyclDraft, linked: Container[str]) -> None:
    text, starts = draft.program.text, set[int]()
    for declaration in _linkable(draft.program, draft.source):
        start = declaration.start + 2 * (
            text.words[declaration.start] == "extern" and text.words[declaration.start + 1][0] == '"'
        )
        # Ahead of the macro that begins it, and else where a macro's body spells it.
        is_first = (
            text.calls[start] != text.calls[start - 1] and text.calls[start] != text.calls[declaration.tokens.stop - 1]
        )
        owner, token = (draft, text.calls[start] or text.sites[start]) if is_first else draft.spellings(start)[-1]
        if declaration.name in linked and draft.is_ported(text.sites[start]) and token not in starts:
            starts.add(token)
            if not any(
                edit.start == owner.source.starts[token] and edit.text == _EXTERNAL
                for edit in owner.edits
                if owner is not draft
            ):
                owner.before(token, _EXTERNAL, "qualifier")
