"""Finds inline assembly and hands it to the PTX translator."""

from portkit.translators.frontend.edits import Edited
from portkit.translators.porting.draft import PortDraft

_KEYWORDS = frozenset({"asm", "__asm", "__asm__"})
_QUALIFIERS = frozenset({"volatile", "__volatile__", "__volatile", "inline", "goto"})


def port_assembly(draft: PortDraft) -> None:
    """Comes after the other rules, whose edits to the operands it takes along."""
    source, words = draft.source, draft.words
    if not _KEYWORDS & source.vocabulary:
        return
    from portkit.translators.ptx import translate_asm  # Most files have no assembly.

    edited = Edited(source.text, draft.edits)
    last = 0
    for token in source.find(_KEYWORDS):
        opener = token + 1
        while words[opener] in _QUALIFIERS:
            opener += 1
        if token < last or words[opener] != "(" or not draft.is_ported(token):
            continue
        if not (last := source.partner[opener]):
            draft.report("error", "ptx-syntax", token, "this asm statement never ends", "close its parenthesis")
            continue
        statement = edited.between(source.starts[token], source.ends[last])
        port = translate_asm(statement, draft.language.hardware)
        function = draft.outline.function_at(token)
        if port.code is None and function and not function.is_macro and not _may_run_on_device(draft, token):
            continue
        for problem in port.problems:
            draft.report(problem.severity, problem.code, token, problem.message, problem.help, last)
        if port.code is not None and port.code != statement:
            draft.replace(token, port.code, "ptx", last)
            for header in port.headers:
                draft.need(header, token)


def _may_run_on_device(draft: PortDraft, token: int) -> bool:
    """A function is surely the host's only if no macro among its specifiers could say otherwise."""
    function = draft.outline.function_at(token)
    head = draft.outline.head(function.body.start - 1) if function else []
    return draft.outline.is_on_device(token) or any(draft.words[i].isupper() and len(draft.words[i]) > 3 for i in head)
