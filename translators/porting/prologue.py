"""Puts the #include and #define lines that a port needs ahead of the code that needs them."""

import json
from collections import defaultdict
from collections.abc import Callable

from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.model import Branch
from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.predefined import header_name


def add_prologue(draft: PortDraft, runtime: str, states_arch: bool, path_to: Callable[[str], str]) -> None:
    """`runtime` leads the file. With `states_arch`, the host's queries must report the GPU that __CUDA_ARCH__ names."""
    source, arch = draft.source, header_name(draft.settings)
    for token, header in draft.compat_includes.items():
        draft.replace(token, f'"{path_to(header)}"', "include")
    if states_arch:
        draft.needs[arch] += draft.needs.get(draft.language.device_queries, [])
    wanted = {runtime: {source.whole}} if runtime else {}
    first = [line for line in draft.lines if line.startswith("#if")]
    wanted = {line: _arms(draft, draft.lines[line]) for line in first} | wanted
    needed = {
        header: _arms(draft, [token for token in tokens if not _is_included_before(draft, header, token)])
        for header, tokens in draft.needs.items()
    }
    everywhere = [header for header, arms in needed.items() if source.whole in arms and header != arch]
    implied = {inner for header in everywhere for inner in draft.tables.closure([header])[1:]}
    for header in sorted(needed.keys() - implied, key=lambda header: (header != arch, header)):
        wanted[f'#include "{path_to(header)}"'] = needed[header]
    wanted |= {line: _arms(draft, tokens) for line, tokens in sorted(draft.lines.items()) if line not in first}
    lines: dict[Branch, list[str]] = defaultdict(list)
    for line, arms in wanted.items():
        for arm in arms:
            lines[arm] += line.split("\n")
    for arm, reason in draft.forbidden.items():
        lines[arm].append(f"#error {json.dumps(f'portkit: this cannot be ported. {reason}', ensure_ascii=False)}")
    for arm, added in lines.items():
        offset = start_of(draft, arm)
        lead = "" if offset == 0 or source.text[offset - 1] in "\r\n" else source.newline
        # Ahead of whatever a rule has put before the first token.
        draft.edits.insert(0, Edit(offset, offset, lead + "".join(line + source.newline for line in added), "include"))


def _is_included_before(draft: PortDraft, header: str, token: int) -> bool:
    source = draft.source
    return any(
        name == header and source.starts[place] < source.starts[token] and source.branch_at(place).parent is None
        for place, name in draft.compat_includes.items()
    )


def _arms(draft: PortDraft, tokens: list[int]) -> set[Branch]:
    """The innermost arms around these tokens that begin at file scope. A build that skips one needs nothing for it."""
    source = draft.source
    arms = set()
    for arm in {source.branch_at(token) for token in tokens}:
        while arm.parent and arm.directive and not source.is_at_file_scope(arm.directive):
            arm = arm.parent
        while arm.parent and arm.directive and not _starts_statement(draft, arm.directive.next_code):
            arm = arm.parent
        arms.add(arm)
    return {arm for arm in arms if not _is_inside(arm, arms)}


def _starts_statement(draft: PortDraft, token: int) -> bool:
    return draft.words[token - 1] in ("", ";", "}")


def _is_inside(arm: Branch, others: set[Branch]) -> bool:
    outer = arm.parent
    while outer and outer not in others:
        outer = outer.parent
    return outer is not None


def start_of(draft: PortDraft, arm: Branch) -> int:
    """After the comments that open a file, and after its guard."""
    source = draft.source
    opening = arm.directive
    following = next((line for line in source.directives if opening is None or line.start > opening.start), None)
    if following and following.next_code == (opening.next_code if opening else source.code.start):
        word = source.words[following.tokens.start]
        is_guard = (
            opening is not None
            and following.keyword == "define"
            and word in source.words[opening.tokens.start : opening.tokens.stop]
        )
        if is_guard or (following.keyword, word) == ("pragma", "once"):
            return following.end
    if opening:
        return opening.end
    first = min(source.starts[source.code.start], following.start if following else len(source.text))
    line_start = max(source.text.rfind("\n", 0, first), source.text.rfind("\r", 0, first)) + 1
    return 0 if source.text[line_start:first].strip() else line_start
