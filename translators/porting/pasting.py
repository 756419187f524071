"""CUDA names that no token spells, because ## makes them."""

from collections import defaultdict
from collections.abc import Iterable

from portkit.translators.frontend.macros import Expansion, Paste, body_of
from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.names import refuse, replacement

_LONGEST_CALL = 4000


def port_pasted_names(drafts: Iterable[PortDraft], pasting_macros: set[str]) -> None:
    """Where every use of `cuda##x` becomes `hip##x`, the macro is changed. Any other name gets a #define of its own."""
    drafts = list(drafts)
    uses: dict[tuple[str, str], list[tuple[PortDraft, int, Paste]]] = defaultdict(list)
    for draft in drafts:
        for token, paste in _pastes(draft, pasting_macros):
            uses[paste.macro, paste.parts[0]].append((draft, token, paste))
    changed = set()
    for draft in drafts:
        for token, macro in _prefixes(draft):
            old = draft.words[token]
            if all(_is_regular(*use) for use in uses.get((macro, old), ())):
                draft.replace(token, draft.language.prefixes[old], "macro")
                changed.add((macro, old))
    for key, found in uses.items():
        for draft, token, paste in found:
            if key in changed or paste.word not in draft.tables.plain_names or draft.is_own_global(paste.word):
                continue
            if (new := replacement(draft, paste.word, token)) is None:
                refuse(draft, paste.word, token)
                continue
            draft.need(new.header, token)
            if new.replacement != paste.word:
                draft.lines[f"#define {paste.word} {new.replacement}"].append(token)


def call_at(draft: PortDraft, token: int) -> range:
    """A macro's name, and the lists of arguments that follow it."""
    partner, end = draft.source.partner, token + 1
    while draft.words[end] == "(" and 0 < partner[end] - token < _LONGEST_CALL:
        end = partner[end] + 1
    return range(token, end)


def _pastes(draft: PortDraft, pasting_macros: set[str]) -> Iterable[tuple[int, Paste]]:
    source, macros = draft.source, draft.surroundings.macros
    if source in draft.program.preprocessor.problems:
        return
    for token in source.find(pasting_macros & source.vocabulary, source.code):
        if not draft.is_ported(token):
            continue
        call = call_at(draft, token)
        expansion = Expansion(macros)
        expansion.expand(draft.words[call.start : call.stop])
        operands = {part for paste in expansion.pastes for part in paste.parts}
        for i in source.find(operands & draft.tables.plain_names, call):
            # The argument keeps its spelling for ##, and is defined for the macro's other uses of it.
            draft.unrenamed.add(i)
            yield token, Paste(draft.words[i], ("",), "")
        yield from ((token, paste) for paste in expansion.pastes if paste.word not in macros)


def _prefixes(draft: PortDraft) -> Iterable[tuple[int, str]]:
    source, words = draft.source, draft.words
    for token in source.find(draft.language.prefixes) if "##" in source.vocabulary else ():
        directive = source.directive_at(token)
        if directive and words[token + 1] == "##" and words[token - 1] != "##" and draft.is_ported(token):
            name = directive.tokens.start
            if words[token] not in words[name : body_of(source, directive).start]:
                yield token, words[name]


def _is_regular(draft: PortDraft, token: int, paste: Paste) -> bool:
    new = replacement(draft, paste.word, token)
    swapped = draft.language.prefixes[paste.parts[0]] + paste.word.removeprefix(paste.parts[0])
    return new is not None and new.replacement == swapped and not draft.is_own_global(paste.word)
