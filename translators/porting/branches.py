"""Barriers and warp functions under branches. Where lanes run in step, the arms of a branch run one after the other."""

import re
from bisect import bisect_left
from collections.abc import Container, Mapping

from portkit.translators.frontend.constants import integer
from portkit.translators.frontend.divergence import Divergence, Varies
from portkit.translators.frontend.macros import Expansion
from portkit.translators.frontend.outline import Control, Function
from portkit.translators.frontend.values import constant
from portkit.translators.porting.draft import PortDraft

BARRIERS = frozenset({"__syncthreads", "__syncthreads_or", "__syncthreads_and", "__syncthreads_count"})
_COLLECTIVE = re.compile(r"__(?:shfl\w*|ballot|any|all|uni|match_\w+|reduce_\w+)_sync|__syncwarp")
_BLOCK_GROUP = frozenset({"thread_block", "this_thread_block", "grid_group", "this_grid"})
_EVERY_LANE = "every lane"
_BRANCHES = ("if", "switch", "?")


def meeting_points(draft: PortDraft) -> dict[str, str]:
    """The functions and macros in which a block or a whole warp always meets, and the call by which it does."""
    found: dict[str, str] = {}
    for token in draft.source.find(_meeting_names(draft)):
        word, function = draft.words[token], draft.outline.function_at(token)
        if function is None:
            continue
        if word not in BARRIERS:
            if _mask(draft, token) == _EVERY_LANE:
                found.setdefault(function.name, word)
        elif function.is_macro or draft.source.parent[token] == function.body.start - 1:
            found[function.name] = word
    return found


def _meeting_names(draft: PortDraft) -> set[str]:
    return {
        word
        for word in draft.source.vocabulary
        if word in BARRIERS or (word[:2] == "__" and _COLLECTIVE.fullmatch(word))
    }


def check_branches(draft: PortDraft, helpers: Mapping[str, str], made_safe: Container[Function] = ()) -> None:
    """`helpers` are the meeting points that the file can call. The barriers of `made_safe` have been seen to."""
    source, words = draft.source, draft.words
    names = _meeting_names(draft) | ({"sync", *helpers} & source.vocabulary)
    barriers, collectives = [], []
    for token in source.find(names):
        if words[token] == "sync" or helpers.get(words[token], words[token]) in BARRIERS:
            barriers += [token] if waits_for_block(draft, token) else []
        elif words[token - 1] not in (".", "->"):
            collectives.append(token)
    functions = dict.fromkeys(draft.outline.function_at(token) for token in sorted(barriers + collectives))
    for function in filter(None, functions):
        if not within(barriers, function.body) and len(within(collectives, function.body)) < 2:
            continue
        for control, varies in Divergence(draft.outline, function, draft.surroundings.macros).controls:
            if varies and draft.is_ported(control.keyword) and words[control.keyword + 1] != "constexpr":
                _check_barriers(draft, control, [] if function in made_safe else barriers)
                if varies is Varies.BY_LANE and words[control.keyword] in _BRANCHES:
                    _check_pairs(draft, function, control, collectives)


def within(tokens: list[int], span: range) -> list[int]:
    return tokens[bisect_left(tokens, span.start) : bisect_left(tokens, span.stop)] if span else []


def waits_for_block(draft: PortDraft, token: int, groups: frozenset[str] = _BLOCK_GROUP) -> bool:
    """`groups` are the kinds of cooperative group whose `sync` counts."""
    words, function = draft.words, draft.outline.function_at(token)
    if function is None or words[draft.source.after_template(token + 1)] not in ("(", ";"):
        return False
    if words[token] != "sync":
        return words[token - 1] not in (".", "->")
    group = words[token - 2] if words[token - 1] == "." else words[token + 2]
    if group == ")":
        return words[token - 4] in groups
    mentions = within(draft.source.occurrences.get(group, []), range(function.parameters.start, token))
    return group in groups or any(groups.intersection(words[i - 2 : i + 5]) for i in mentions[:1])


def _check_barriers(draft: PortDraft, control: Control, barriers: list[int]) -> None:
    arms = [within(barriers, arm) for arm in (control.body, control.otherwise)]
    first = next((arm[0] for arm in arms if arm), None)
    if first is None or not draft.is_ported(first):
        return
    line = draft.source.line_at(draft.source.starts[control.keyword])
    if draft.words[control.keyword] in _BRANCHES:
        message = f"this barrier is under the branch on line {line}, which depends on the thread"
        help = "move it out. If a block's threads all take one arm, add `// portkit: allow divergent-barrier`"
        draft.report("error", "divergent-barrier", first, message, help)
    else:
        message = f"this barrier is in the loop on line {line}, whose count depends on the thread"
        draft.report(
            "warning", "divergent-barrier", first, message, "check that a block's threads all loop equally often"
        )


def _check_pairs(draft: PortDraft, function: Function, control: Control, collectives: list[int]) -> None:
    words, arms = draft.words, [control.body, control.otherwise]
    if words[control.keyword] == "switch":
        labels = [i for i in draft.source.level(control.body.start + 1) if words[i] in ("case", "default")]
        arms = [range(start, stop) for start, stop in zip(labels, [*labels[1:], control.body.stop], strict=False)]
    elif not control.otherwise and control.body:
        rest = draft.source.level(control.body.start + (words[control.body.start] == "{"), control.body.stop)
        if any(words[i] == "return" for i in rest):  # What follows is then the other arm.
            arms[1] = range(control.body.stop, function.body.stop)
        elif words[control.body.stop] == "if":
            following = range(control.body.stop, draft.outline.statement_end(control.body.stop))
            arms[1] = following if _is_opposite(draft, control, draft.source.inside(following.start + 1)) else arms[1]
    seen: set[tuple[str, str]] = set()
    for arm in arms:
        calls = {(words[token], _mask(draft, token)): token for token in reversed(within(collectives, arm))}
        for (name, mask), token in calls.items():
            if mask and (name, mask) in seen and draft.is_ported(token):
                line = draft.source.line_at(draft.source.starts[control.keyword])
                draft.report(
                    "error",
                    "paired-collective",
                    token,
                    f"this `{name}` meets one in another arm of the branch on line {line}; "
                    f"on {draft.language.hardware} they cannot",
                    "choose the operands in the branch, and make one call after it",
                )
        seen |= set(calls)


def _is_opposite(draft: PortDraft, control: Control, other: range) -> bool:
    """Two tests of the same things that differ in their operators or numbers."""
    first, second = (draft.words[span.start : span.stop] for span in (control.condition, other))
    return (
        first != second
        and {*filter(str.isidentifier, first)} == {*filter(str.isidentifier, second)}
        and "<" not in {*first} & {*second}
    )


def _mask(draft: PortDraft, token: int) -> str:
    """Equal for two calls that name the same lanes; empty if that cannot be told."""
    arguments = draft.source.arguments(token)
    if not arguments or not _COLLECTIVE.fullmatch(draft.words[token]):
        return "" if arguments is None else _EVERY_LANE
    spelled = Expansion(draft.surroundings.macros).expand(draft.words[arguments[0].start : arguments[0].stop])
    bare = [word for word in spelled if word not in ("(", ")", "unsigned")]
    if (len(bare) == 1 and integer(bare[0]) == 0xFFFFFFFF) or "".join(bare).rstrip("uU") in ("~0", "-1"):
        return _EVERY_LANE
    if len(bare) == 1 and bare[0].isidentifier():
        value = constant(draft.outline, arguments[0], draft.surroundings.macros)
        return "" if value is None else _EVERY_LANE if value & 0xFFFFFFFF == 0xFFFFFFFF else str(value)
    return "".join(bare) if len(bare) == 1 else ""
