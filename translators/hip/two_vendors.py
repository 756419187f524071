"""Keeps source that built for both vendors building with nvcc, once it is ported.

A name that the port changed gets a #define back to CUDA's. Any other line that it changed is there twice, under an #if.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from portkit.translators.frontend.conditions import condition_words
from portkit.translators.frontend.edits import Edit, apply, outermost
from portkit.translators.frontend.model import CONTINUES_IF, OPENS_IF, Source
from portkit.translators.frontend.tokens import Directive
from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.sides import Side
from portkit.translators.porting.prologue import start_of

_ON_AMD = "defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)"
# No header of NVIDIA's has a name like these.
_OURS = re.compile(r"(?:pk_|hip|HIP)\w+")
# These edits serve both vendors.
_FOR_BOTH = frozenset({"path", "switch", "nvcc"})


def keep_for_nvcc(units: Sequence[Sequence[HipDraft]]) -> None:
    drafts = dict.fromkeys(draft for unit in units if any(map(_includes_hip, unit)) for draft in unit)
    olds: dict[str, set[str]] = defaultdict(set)
    for draft in drafts:
        for edit in draft.edits:
            olds[edit.text].add(draft.source.text[edit.start : edit.end])
    names = {
        new: old for new, (old, *others) in olds.items() if _OURS.fullmatch(new) and old.isidentifier() and not others
    }
    for draft in drafts:
        for token in draft.source.find(names):
            if not draft.is_adapted(token):  # NVIDIA's build has a use of its own for it.
                names.pop(draft.words[token], None)
    for draft in (draft for draft in drafts if draft.edits and not draft.is_native):
        draft.edits = list(_for_both(draft, names))


def _includes_hip(draft: HipDraft) -> bool:
    """Under an #if, since nvcc's build would not find it."""
    source = draft.source
    lines = (line for line in source.includes if line.name.startswith("hip/hip_runtime"))
    return any(draft.side is Side.AMD or source.branch_at(line.token).parent for line in lines)


def _for_both(draft: HipDraft, names: dict[str, str]) -> Iterator[Edit]:
    source, defined = draft.source, {}
    by_lines: list[tuple[int, int, list[Edit]]] = []
    # In the order in which they were made, as that of insertions at one place matters.
    edits = outermost(draft.edits)
    for edit in edits:
        branch = source.branch_at_offset(edit.start)
        if edit.rule in _FOR_BOTH or draft.side is Side.AMD or draft.sides.of_branch[branch] is Side.AMD:
            continue
        line = _directive_around(source, edit.start)
        if (
            edit.text in names
            and branch not in draft.sides.switched
            and not (line and line.keyword != "define")
            and not _is_defined(source, line, edit)
        ):
            defined[edit.text] = names[edit.text]
            continue
        start, end = (edit.start, edit.end) if _adds_lines(source, edit) else _lines_around(source, edit)
        while by_lines and (start < by_lines[-1][1] or _are_neighbours(source, by_lines[-1][:2], (start, end))):
            earlier = by_lines.pop()
            start, end = min(start, earlier[0]), max(end, earlier[1])
        by_lines.append((start, end, [edit] * _adds_lines(source, edit)))
    if defined:
        lines = [f"#if !({_ON_AMD})", *(f"#define {new} {old}" for new, old in sorted(defined.items())), "#endif", ""]
        start = min(start_of(draft, source.whole), edits[0].start)
        yield Edit(start, start, source.newline.join(lines), "include")
    starts, taken = [edit.start for edit in edits], set[int]()
    for start, end, added in by_lines:
        within = [
            edit for edit in edits[bisect_left(starts, start) : bisect_left(starts, end)] if id(edit) not in taken
        ]
        within = added if start == end else within
        taken.update(map(id, within))
        yield Edit(start, end, _alternatives(source, start, end, within), within[0].rule)
    yield from (edit for edit in edits if id(edit) not in taken)


def _are_neighbours(source: Source, first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Runs of lines that one #if can hold."""
    can_join = all(start < end and not _condition_at(source, start) for start, end in (first, second))
    return can_join and not source.text[first[1] : second[0]].strip()


def _condition_at(source: Source, start: int) -> Directive | None:
    line = _directive_around(source, start + 1)
    return line if line and line.start == start and line.keyword in OPENS_IF | CONTINUES_IF else None


def _adds_lines(source: Source, edit: Edit) -> bool:
    return edit.start == edit.end and edit.text.endswith(source.newline) and edit.rule == "include"


def _is_defined(source: Source, line: Directive | None, edit: Edit) -> bool:
    return line is not None and source.starts[line.tokens.start] == edit.start


def _directive_around(source: Source, offset: int) -> Directive | None:
    before = bisect_left(source.directives, offset, key=lambda line: line.start)
    return next((line for line in source.directives[max(before - 1, 0) : before] if offset < line.end), None)


def _lines_around(source: Source, edit: Edit) -> tuple[int, int]:
    """Whole lines, which neither start nor end within a comment, a directive or a macro's arguments."""
    if line := _directive_around(source, edit.start):
        return line.start, line.end
    code, starts, ends, words = source.code, source.starts, source.ends, source.words
    first = bisect_left(ends, edit.start, code.start, code.stop - 1)
    last = max(first, bisect_left(starts, edit.end, code.start, code.stop) - 1)
    while True:
        opener = next(
            (
                each
                for each in (source.parent[first], source.parent[last])
                if words[each] == "(" and source.partner[each]
            ),
            0,
        )
        if opener and source.branch_at(opener - 1) is source.branch_at(source.partner[opener]) is source.branch_at(
            first
        ):
            first, last = min(first, opener - 1), max(last, source.partner[opener])
        elif first > code.start and source.line_at(ends[first - 1]) == source.line_at(starts[first]):
            first -= 1
        elif last + 1 < code.stop and source.line_at(ends[last]) == source.line_at(starts[last + 1]):
            last += 1
        else:
            return starts[first], ends[last]


def _alternatives(source: Source, start: int, end: int, edits: list[Edit]) -> str:
    ported = apply(source.text, edits, start, end)
    original = apply(source.text, [edit for edit in edits if edit.rule in _FOR_BOTH], start, end)
    if start < end and (line := _condition_at(source, start)):
        keyword = "if" if line.keyword in OPENS_IF else "elif"
        return f"#{keyword} ({_ON_AMD}) ? {_condition(ported)} : {_condition(original)}{source.newline}"
    parts = [f"#if {_ON_AMD}", ported, *(["#else", original] if original else []), "#endif"]
    is_whole = start == end or source.text[end - 1] in "\r\n"
    lead = source.newline * (source.text[:start].rstrip(" \t")[-1:] not in ("", "\n", "\r"))
    return lead + source.newline.join(part.strip("\r\n") for part in parts) + source.newline * is_whole


def _condition(text: str) -> str:
    line = Source(text)
    return f"({' '.join(condition_words(line, line.directives[0]))})"
