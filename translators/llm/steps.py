"""A function's body as a list of simple statements and conditions, and which of them an answer changed."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field

from portkit.translators.frontend import syntax
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.splitting import split
from portkit.translators.frontend.syntax import Node
from portkit.translators.frontend.written import written_function

_Under = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Step:
    """Two steps are equal if they read the same, under the same conditions."""

    # The keyword whose condition it is, or "statement", or "label".
    kind: str
    words: tuple[str, ...]
    under: _Under
    tokens: range = field(compare=False)
    # What the braces of its lambdas hold, and the test of each `?:` in it.
    bodies: tuple[range, ...] = field(compare=False)
    choices: tuple[range, ...] = field(compare=False)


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


def steps_of(source: Source, body: Node, under: _Under = ()) -> Iterator[Step]:
    """`body` is a statement of the file's own tokens."""
    words, word = source.words, source.words[body.token]

    def step(kind: str, tokens: range, node: Node | None = None) -> Step:
        choices = (
            each.test.tokens for each in (syntax.walk(node) if node else ()) if isinstance(each, syntax.Conditional)
        )
        bodies = tuple(each.tokens[1:-1] for each in _inner_bodies(source, node)) if node else ()
        return Step(kind, tuple(words[tokens.start : tokens.stop]), under, tokens, bodies, tuple(choices))

    kinds = syntax.If | syntax.Loop | syntax.Switch
    control = next((each for each in syntax.walk(body) if isinstance(each, kinds) and each.token == body.token), None)
    if isinstance(body, syntax.Block) and word == "{":
        for each in body.statements:
            yield from steps_of(source, each, under)
    elif control and not isinstance(body, syntax.Unreadable):
        opener = source.partner[body.tokens.stop - 2] if word == "do" else words.index("(", body.token)
        yield (
            head := step(
                word, source.inside(opener), control.value if isinstance(control, syntax.Switch) else control.test
            )
        )
        first = control.if_true if isinstance(control, syntax.If) else control.body
        while isinstance(first, syntax.Block) and not first.tokens:  # What a loop over a range stands for.
            first = first.statements[-1]
        yield from steps_of(source, first, (*under, (word, *head.words)))
        if isinstance(control, syntax.If) and control.if_false:
            yield from steps_of(source, control.if_false, (*under, ("else", word, *head.words)))
    elif isinstance(body, syntax.Case):
        yield step("label", range(body.token, words.index(":", body.token) + 1))
    elif word != ";":
        yield (whole := step("statement", body.tokens, body))
        for inner in _inner_bodies(source, body):
            yield from steps_of(source, inner, (*under, ("statement", *whole.words)))


def _inner_bodies(source: Source, node: Node) -> Iterator[Node]:
    """The outermost blocks within a statement: those of lambdas and of local classes' functions."""
    if isinstance(node, syntax.Lambda):
        yield node.function.body
    elif isinstance(node, syntax.Class) and node.body:
        for part in (part for part in split(source, node.body) if part.shape == "function"):
            yield from written_function(source, range(part.start, part.brace), source.inside(part.brace), {})[1].nodes
    else:
        for child in syntax.children(node):
            yield from _inner_bodies(source, child)
