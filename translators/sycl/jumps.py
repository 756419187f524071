"""Where a function's jumps lead."""

from collections.abc import Iterator

from portkit.translators.frontend.outline import Control, Function
from portkit.translators.sycl.draft import SyclDraft

LOOPS = frozenset({"for", "while", "do"})


def jump_target(draft: SyclDraft, function: Function, controls: list[Control], jump: int) -> range | None:
    """What the jump leaves. None for a return from a lambda."""
    source, words = draft.source, draft.words
    if words[jump] != "return":
        kinds = LOOPS | ({"switch"} if words[jump] == "break" else set())
        return next((one.body for one in reversed(controls) if words[one.keyword] in kinds and jump in one.body), None)
    opener = source.parent[jump]
    while opener >= function.body.start:
        if any(words[i] == "[" and words[source.partner[i] + 1] in ("(", "{") for i in draft.outline.head(opener)):
            return None
        opener = source.parent[opener]
    return function.body


def gotos(draft: SyclDraft, function: Function) -> Iterator[tuple[int, int]]:
    """Each with its label."""
    source, words = draft.source, draft.words
    for goto in source.find({"goto"}, function.body):
        yield from ((goto, label) for label in source.find({words[goto + 1]}, function.body) if words[label + 1] == ":")
