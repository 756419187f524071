"""Puts the #include and #define lines that a port needs ahead of the code that needs them."""

import json
from collections import defaultdict
from collections.abc import Callable

from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.model import Branch
from portkit.translators.porting.bundles import bundled, bundles_in
from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.predefined import header_name


def add_prologue(
    draft: PortDraft, runtime: str, states_arch: bool, path_to: Callable[[str], str], bundles: bool
) -> set[str]:
    """`runtime` leads the file. With `states_arch`, the host's queries must report the GPU that __CUDA_ARCH__ names.

    With `bundles`, one line stands for several, and the headers that this takes are returned.
    """
    source, arch = draft.source, header_name(draft.settings)
    for token, header in draft.compat_includes.items():
        draft.replace(token, f'"{path_to(header)}"', "include")
    if states_arch:
        draft.needs[arch] += draft.needs.get(draft.language.device_queries, [])
    wanted = {runtime: {source.whole}} if runtime else {}
    first = [line for line in draft.lines if line.startswith("#if")]
    wanted = {line: _branches(draft, draft.lines[line]) for line in first} | wanted
    needed = {
        header: _branches(draft, [token for token in tokens if not _is_included_before(draft, header, token)])
        for header, tokens in draft.needs.items()
    }
    everywhere = [header for header, branches in needed.items() if source.whole in branches and header != arch]
    implied = {inner for header in everywhere for inner in draft.tables.closure([header])[1:]}
    for header in sorted(needed.keys() - implied, key=lambda header: (header != arch, header)):
        if (line := f'#include "{path_to(header)}"') not in runtime:
            wanted[line] = needed[header]
    wanted |= {line: _branches(draft, tokens) for line, tokens in sorted(draft.lines.items()) if line not in first}
    lines: dict[Branch, list[str]] = defaultdict(list)
    for line, branches in wanted.items():
        for branch in branches:
            lines[branch] += line.split("\n")
    for branch, reason in draft.forbidden.items():
        lines[branch].append(f"#error {json.dumps(f'portkit: this cannot be ported. {reason}', ensure_ascii=False)}")
    lines = {branch: list(bundled(added)) for branch, added in lines.items()} if bundles else lines
    for branch, added in lines.items():
        offset = start_of(draft, branch)
        lead = "" if offset == 0 or source.text[offset - 1] in "\r\n" else source.newline
        # Ahead of whatever a rule has put before the first token.
        draft.edits.insert(0, Edit(offset, offset, lead + "".join(line + source.newline for line in added), "include"))
    return {name for added in lines.values() for line in added for name in bundles_in(line)}


def _is_included_before(draft: PortDraft, header: str, token: int) -> bool:
    source = draft.source
    return any(
        name == header and source.starts[place] < source.starts[token] and source.branch_at(place).parent is None
        for place, name in draft.compat_includes.items()
    )


def _branches(draft: PortDraft, tokens: list[int]) -> set[Branch]:
    """The innermost branches around these tokens that begin at file scope. A build needs nothing for one it skips."""
    source = draft.source
    branches = set()
    for branch in {source.branch_at(token) for token in tokens}:
        while branch.parent and branch.directive and not source.is_at_file_scope(branch.directive):
            branch = branch.parent
        while branch.parent and branch.directive and not _starts_statement(draft, branch.directive.next_code):
            branch = branch.parent
        branches.add(branch)
    return {branch for branch in branches if not _is_inside(branch, branches)}


def _starts_statement(draft: PortDraft, token: int) -> bool:
    return draft.words[token - 1] in ("", ";", "}")


def _is_inside(branch: Branch, others: set[Branch]) -> bool:
    outer = branch.parent
    while outer and outer not in others:
        outer = outer.parent
    return outer is not None


def start_of(draft: PortDraft, branch: Branch) -> int:
    """After the comments that open a file, and after its guard."""
    source = draft.source
    opening = branch.directive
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
