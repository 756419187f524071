"""CUDA names in a macro's argument that # turns into text, which must read as it did."""

from collections.abc import Iterator

from portkit.translators.frontend.macros import Expansion
from portkit.translators.frontend.tokens import is_name
from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.names import replacement
from portkit.translators.porting.pasting import call_at

_CONDITIONS = frozenset({"if", "?", "&&", "||"})
_SHOWS = frozenset({"printf", "fprintf", "sprintf", "snprintf", "puts", "fputs", "string", "sizeof", "strlen"})
# No other header has a name like these, so a #define of one changes the author's code alone.
_VENDOR_PREFIXES = ("cu", "CU", "nv", "NV")


def keep_quoted_names(draft: PortDraft, stringifying_macros: set[str]) -> None:
    """A name that is only text stays. One that is code too stays with a #define, unless it is a checker's."""
    source, words = draft.source, draft.words
    for token in source.find(stringifying_macros & source.vocabulary, source.code):
        call = call_at(draft, token)
        found = [i for i in call if words[i] in draft.tables.plain_names and i not in draft.unrenamed]
        if not found or draft.is_foreign(token) or draft.opt_outs.ignores(token):
            continue
        expansion = Expansion(draft.surroundings.macros)
        expanded = expansion.expand(words[call.start : call.stop])
        quoted = {word for text in expansion.quotes.values() for word in text}
        shown = {word for text in _always_shown(expanded) for word in expansion.quotes.get(text, ())}
        for i in found:
            name = words[i]
            if name in quoted and name not in expanded:
                draft.unrenamed.add(i)
            elif name in shown and name.startswith(_VENDOR_PREFIXES) and draft.is_ported(i) and not draft.is_own(i):
                _keep_with_define(draft, i)


def _keep_with_define(draft: PortDraft, token: int) -> None:
    name = draft.words[token]
    if (new := replacement(draft, name, token)) and new.replacement != name:
        draft.unrenamed.add(token)
        draft.need(new.header, token)
        draft.lines[f"#define {name} {new.replacement}"].append(token)


def _always_shown(words: list[str]) -> Iterator[str]:
    """The strings ahead of any condition that are not handed to a function, which may be a checker."""
    callers: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if word in _CONDITIONS:
            return
        if word == "(":
            callers.append(before)
        elif word == ")":
            del callers[-1:]
        elif word[0] == '"' and all(caller in _SHOWS or not is_name(caller) for caller in callers):
            yield word
