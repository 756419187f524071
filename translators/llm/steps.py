"""A function's body as a list of simple statements and conditions, and which of them an answer changed."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field

from portkit.translators.frontend.model import Source
from portkit.translators.frontend.outline import Outline


@dataclass(frozen=True)
class Step:
    """Two steps are equal if they read the same, under the same conditions."""

    # The keyword whose condition it is, or "statement", or "label".
    kind: str
    words: tuple[str, ...]
    under: tuple[tuple[str, ...], ...]
    tokens: range = field(compare=False)


@dataclass(frozen=True)
class Difference:
    kept: tuple[Step, ...]
    # Each run of the original's steps that is gone, and the answer's steps in its place. Either may be empty.
    hunks: tuple[tuple[list[Step], list[Step]], ...]

    @property
    def removed(self) -> list[Step]:
        return [step for old, _ in self.hunks for step in old]

    @property
    def added(self) -> list[Step]:
        return [step for _, new in self.hunks for step in new]


def difference(before: list[Step], after: list[Step]) -> Difference:
    """`kept` are the answer's."""
    opcodes = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    kept = (step for kind, _, _, start, stop in opcodes if kind == "equal" for step in after[start:stop])
    return Difference((*kept,), (*((before[a:b], after[c:d]) for kind, a, b, c, d in opcodes if kind != "equal"),))


def steps_of(source: Source, body: range) -> list[Step]:
    outline, words = Outline(source), source.words
    controls = {control.keyword: control for control in outline.controls(body)}
    found: list[Step] = []
    pending: list[tuple[range, tuple[tuple[str, ...], ...]]] = [(body, ())]

    def add(kind: str, tokens: range) -> tuple[str, ...]:
        found.append(Step(kind, tuple(words[tokens.start : tokens.stop]), under, tokens))
        return (kind, *found[-1].words)

    while pending:
        tokens, under = pending.pop()
        if not tokens:
            continue
        start, end = tokens.start, min(max(outline.statement_end(tokens.start), tokens.start + 1), tokens.stop)
        inner = []
        if words[start] == "{":
            inner = [(source.inside(start), under)]
        elif control := controls.get(start):
            condition = add(words[start], control.condition)
            inner = [(control.body, (*under, condition)), (control.otherwise, (*under, ("else", *condition)))]
        elif words[start] in ("case", "default"):
            end = next((i + 1 for i in source.level(start, end) if words[i] == ":"), end)
            add("label", range(start, end))
        elif words[start] != ";":
            statement = add("statement", range(start, end))
            inner = [(block, (*under, statement)) for block in inner_bodies(source, range(start, end))]
        pending += [(range(end, tokens.stop), under), *reversed(inner)]
    return found


def inner_bodies(source: Source, tokens: range) -> Iterator[range]:
    """The outermost blocks of statements within a statement: those of lambdas and of local classes' functions."""
    resume = 0
    for brace in source.find({"{"}, tokens):
        block = source.inside(brace)
        holds_statements = any(source.words[i] == ";" for i in source.level(block.start, block.stop))
        is_body = source.words[brace - 1] in (")", "]", "const") or "return" in source.words[block.start : block.stop]
        if brace >= resume and (is_body and (holds_statements or source.words[block.stop - 1] == "}")):
            resume = block.stop
            yield block
