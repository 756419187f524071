"""Says what needs work in code that uses a library which the language lacks, or has only in part."""

import functools
import re
from pathlib import Path

from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.names import refuse
from portkit.translators.porting.tables import rows


@functools.cache
def _names_in(header: str) -> re.Pattern[str] | None:
    listed = rows(Path(__file__).with_suffix(".tsv"), 2)
    return next((re.compile(names) for headers, names in listed if re.fullmatch(headers, header)), None)


def check_libraries(draft: PortDraft) -> None:
    for included in sorted(filter(_names_in, draft.shared.headers)):
        header, pattern = draft.tables.header(included), _names_in(included)
        if not (header and pattern) or (header.ported and not header.is_compat):
            continue
        wanted = set(filter(pattern.fullmatch, draft.source.vocabulary)).difference(draft.tables.plain_names)
        wanted.difference_update(*map(draft.tables.words_in, draft.tables.closure(header.ported)))
        for token in draft.source.find(wanted):
            name, is_member = draft.words[token], draft.words[token - 1] in (".", "->")
            if is_member or name in draft.surroundings.macros or not draft.is_ported(token) or draft.is_own(token):
                continue
            if header.ported:
                if draft.source.directive_at(token) is None or draft.is_in_macro(token):
                    refuse(draft, name, token)
            elif draft.words[token + 1] == "(":
                draft.report("note", "unsupported-call", token, f"`{name}` of <{included}> needs a replacement")
