"""Finds inline assembly and hands it to the PTX translator."""

from portkit.translators.frontend.edits import Edited
from portkit.translators.frontend.words import ASSEMBLY
from portkit.translators.porting.draft import PortDraft

_QUALIFIERS = frozenset({"volatile", "__volatile__", "__volatile", "inline", "goto"})


def port_assembly(draft: PortDraft) -> None:
    """Comes after the other rules, whose edits to the operands it takes along."""
    source, words = draft.source, draft.words
    if not ASSEMBLY & source.vocabulary:
        return
    from portkit.translators.ptx import translate_asm  # Most files have no assembly.

    edited = Edited(source.text, draft.edits)
    last = 0
    for token in source.find(ASSEMBLY):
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
        if port.code is None and _is_on_host(draft, token):
            continue
        for problem in port.problems:
            draft.report(problem.severity, problem.code, token, problem.message, problem.help, last)
        if port.code is not None and port.code != statement:
            draft.replace(token, port.code, "ptx", last)
            for header in port.headers:
                draft.need(header, token)


def _is_on_host(draft: PortDraft, token: int) -> bool:
    """A function is surely the host's only if no unknown macro among its specifiers could say otherwise."""
    function = draft.function_at(token)
    return function is not None and not (draft.is_on_device(token) or function.unknown_specifiers)
