"""Locks and spin loops. Lanes that run in step cannot overtake each other, so one that waits may wait for ever."""

import re
from bisect import bisect_left

from portkit.translators.frontend.outline import ASSIGNMENTS, Control
from portkit.translators.frontend.tokens import is_name
from portkit.translators.porting.draft import PortDraft

_SWAPS = re.compile(r"atomic(?:CAS|Exch)(?:_block|_system)?|exchange|test_and_set|compare_exchange_\w+")
# With an operand of 0 these only read.
_UPDATES = re.compile(r"atomic(?:Add|Sub|Or|Xor|Max)(?:_block|_system)?|fetch_(?:add|or)")
_READS = re.compile(
    r"load|test|__ldcv|__ldcg|__nv_atomic_load\w*|(?:ld|load)_?(?:[aA]cquire|[vV]olatile|[rR]elaxed|flag)\w*"
)
_POLLS = re.compile("|".join(kind.pattern for kind in (_SWAPS, _UPDATES, _READS)))
_EXITS = frozenset({"break", "return", "goto"})
_LONGEST_LOOP = 3000
_HELP = "use one atomic, or two kernels. If it waits for another block only, add `// portkit: allow spin-loop`"


def check_spinning(draft: PortDraft) -> None:
    source, words = draft.source, draft.words
    if not {"while", "for"} & source.vocabulary:
        return
    volatile = _volatile_names(draft)
    calls = {word for word in source.vocabulary if _POLLS.fullmatch(word)}
    polls = [token for token in source.find(calls | volatile | {"volatile"}) if _polls(draft, token, volatile)]
    for function in filter(None, dict.fromkeys(draft.outline.function_at(token) for token in polls)):
        for loop in draft.outline.controls(function.body):
            whole = range(loop.keyword, max(loop.body.stop, loop.condition.stop))
            if words[loop.keyword] in ("if", "switch") or len(whole) > _LONGEST_LOOP:
                continue
            for poll in polls[bisect_left(polls, whole.start) : bisect_left(polls, whole.stop)]:
                on_device = draft.outline.is_on_device(poll) or (function.is_macro and words[poll][:6] == "atomic")
                if on_device and draft.is_ported(loop.keyword) and _spins(draft, loop, whole, poll):
                    message = (
                        f"this loop waits for another thread, which on {draft.language.hardware} may never get to run"
                    )
                    draft.report("error", "spin-loop", loop.keyword, message, _HELP)


def _volatile_names(draft: PortDraft) -> set[str]:
    names, words = set(), draft.words
    for token in draft.source.find({"volatile"}) if "volatile" in draft.source.vocabulary else ():
        end = token + 1
        while is_name(words[end]) or words[end] in ("*", "&", "::"):
            end += 1
        if is_name(words[end - 1]) and end - 1 > token and words[end] != "(":
            names.add(words[end - 1])
    return names - {"int", "unsigned", "float", "long", "bool", "const", "char", "short", "double"}


def _polls(draft: PortDraft, token: int, volatile: set[str]) -> bool:
    words = draft.words
    if words[token] == "volatile":
        is_asm = "asm" in words[token - 1]
        return (
            bool(re.match(r'"\s*(?:ld\.(?:[\w.]*\.)?(?:acq|vol|rel|c[vg])|atom\.)', words[token + 2]))
            if is_asm
            else True
        )
    if words[token] in volatile:
        return True
    arguments = draft.source.arguments(token)
    if arguments and _UPDATES.fullmatch(words[token]):
        return draft.source.spelling(arguments[-1]).rstrip("uUlLf.") in ("0", "0.0") or words[token][:8] == "atomicOr"
    return arguments is not None and (words[token] not in ("load", "test") or words[token - 1] in (".", "->"))


def _operand(draft: PortDraft, poll: int) -> range:
    """The tokens that say which memory is polled, and for which value."""
    source, words = draft.source, draft.words
    if words[poll] == "volatile" and words[poll + 1] != "(":  # A cast, and then what is cast.
        closer = max(source.partner[source.parent[poll]], poll)
        return range(poll, max(source.partner[closer + 1], source.partner[closer + 2], closer + 1) + 1)
    arguments = source.arguments(poll)
    if words[poll] == "volatile":
        return range(max([poll, *source.find({":"}, source.inside(poll + 1))[1:2]]), source.partner[poll + 1])
    start = poll
    while words[start - 1] in (".", "->"):
        start = source.partner[start - 2] - 1 if words[start - 2] == "]" and source.partner[start - 2] else start - 2
    if arguments and words[poll].startswith("atomic"):
        return range(start, arguments[min(1, len(arguments) - 1) if "CAS" in words[poll] else 0].stop)
    return range(start, max(poll, source.partner[poll + 1] if words[poll + 1] in ("(", "[") else poll) + 1)


def _spins(draft: PortDraft, loop: Control, whole: range, poll: int) -> bool:
    """It does if it asks the same question each time round, and the answer decides when it ends."""
    source, words = draft.source, draft.words
    operand = _operand(draft, poll)
    changed = {
        words[i]
        for i in whole
        if is_name(words[i]) and (words[i + 1] in ASSIGNMENTS or {words[i - 1], words[i + 1]} & {"++", "--"})
        if words[i - 1] != "*" or is_name(words[i - 2])
    }
    if words[poll].startswith("compare_exchange"):  # It updates its first argument, so a lock must reset that.
        expected = (source.arguments(poll) or [range(0)])[0]
        resets = [i for i in source.find({source.spelling(expected)}, whole) if words[i + 1] == "="]
        return any(words[i + 2][:1].isdigit() or words[i + 2] == "false" for i in resets)
    if words[operand.stop] in ASSIGNMENTS or any(words[i] in changed for i in operand if i != poll):
        return False
    polled = words[operand.start : operand.stop]
    if any(words[i : i + len(polled) + 1] == [*polled, "="] for i in source.find({polled[0]}, whole)):
        return False  # It reads back what it wrote, and tries again.
    test = source.split(loop.condition, ";")[1:2] or [loop.condition]
    if poll in test[0]:
        # `i < *count` with a counter that moves is an ordinary loop.
        return (
            not any(words[i] in changed and words[i + 1] != "=" for i in test[0] if i != poll)
            or "&&" in words[test[0].start : test[0].stop]
        )
    if words[loop.keyword] == "for" and test[0] and source.split(loop.condition, ";")[-1]:
        return False
    head = [*draft.outline.head(poll)]
    result = {words[i - 1] for i in head if words[i] == "="}
    if words[poll] == "volatile" and words[poll + 1] == "(":
        result = {words[i + 2] for i in source.inside(poll + 1) if words[i].startswith('"=')}
    if result & set(words[test[0].start : test[0].stop]):
        return True
    flags = _EXITS | {word for word in words[test[0].start : test[0].stop] if is_name(word)}
    for branch in draft.outline.controls(loop.body):
        decides = poll in branch.condition or result & set(words[branch.condition.start : branch.condition.stop])
        arms = range(branch.body.start, max(branch.body.stop, branch.otherwise.stop))
        if decides and any(words[i] in _EXITS or (words[i] in flags and words[i + 1] == "=") for i in arms):
            return True
    return False
