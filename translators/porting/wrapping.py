"""Changes expressions of the preprocessed text where they are written: in a function, or in a macro that it uses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.macros import body_of
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.program import Program
from portkit.translators.porting.draft import PortDraft

_Place = tuple[Source, range]


class Wrapper:
    """Each method says whether it could. `anchor` is a token beside the others, such as their operator."""

    def __init__(self, program: Program, drafts: Sequence[PortDraft], rule: str, header: str) -> None:
        self._program, self._rule, self._header = program, rule, header
        self._drafts = {draft.source: draft for draft in drafts}
        # A macro's body, and a file that is read in several ways, is changed once.
        self._changed: set[tuple[_Place, str]] = set()

    def spelling(self, tokens: range, anchor: int) -> str | None:
        place = self._find(tokens, anchor)
        return place[0].spelling(place[1]) if place else None

    def call(self, function: str, tokens: range, anchor: int) -> bool:
        """Makes them its argument. Their own parentheses serve, if they hold no comma."""
        if not (place := self._find(tokens, anchor)):
            return False
        source, written = place
        is_enclosed = source.words[written[0]] == "(" and source.partner[written[0]] == written[-1]
        # A fold and a statement within an expression need their own.
        inside = (source.words[i] for i in source.level(written[0] + 1))
        if is_enclosed and {"...", "{"}.isdisjoint(inside) and len(source.split(written[1:-1])) == 1:
            return self.wrap(function, tokens, "", anchor)
        return self.wrap(f"{function}(", tokens, ")", anchor)

    def wrap(self, before: str, tokens: range, after: str, anchor: int) -> bool:
        place = self._find(tokens, anchor)
        if place and (draft := self._claim(place, before)):
            draft.wrap(place[1], _spaced(place, before), after, self._rule)
        return place is not None

    def replace(self, texts: Mapping[int, str]) -> bool:
        """All of these tokens or none."""
        places = []
        for token in texts:
            place = self._find(range(token, token + 1), token)
            if not place or place[0].spelling(place[1]) != self._program.text.words[token]:
                return False
            places.append(place)
        for place, text in zip(places, texts.values(), strict=True):
            if draft := self._claim(place, text):
                draft.replace(place[1].start, _spaced(place, text), self._rule)
        return True

    def _claim(self, place: _Place, change: str) -> PortDraft | None:
        """The draft to make the change in, unless it is made already or the place is not ported."""
        draft, token = self._drafts[place[0]], place[1].start
        if (place, change) in self._changed or not draft.is_ported(token):
            return None
        self._changed.add((place, change))
        draft.need(self._header, token)
        return draft

    def _find(self, tokens: range, anchor: int) -> _Place | None:
        """An #if cannot call functions, so its macros stay as they are, and their arguments must do."""
        place = _in_macro(self._program, tokens, anchor)
        if not place or self._is_tested(*place):
            written = self._program.written(tokens)
            place = (self._program.site(tokens.start)[0], written) if written else None
        return place if place and place[0] in self._drafts else None

    def _is_tested(self, source: Source, tokens: range) -> bool:
        directive = source.directive_at(tokens.start)
        return directive is not None and source.words[directive.tokens.start] in self._tested_macros

    @cached_property
    def _tested_macros(self) -> set[str]:
        tested, bodies = list[str](), defaultdict[str, list[str]](list)
        for source in self._drafts:
            words = source.words
            for line in source.directives:
                if line.keyword in ("if", "elif"):
                    tested += (words[i] for i in line.tokens if "defined" not in words[i - 2 : i])
                elif line.keyword == "define" and line.tokens:
                    bodies[words[line.tokens.start]] += (words[i] for i in body_of(source, line))
        return set(reachable(tested, lambda name: bodies.get(name, ())))


def _spaced(place: _Place, text: str) -> str:
    """So that `return(x)` does not become one word with it."""
    source, token = place[0], place[1].start
    touches = source.ends[token - 1] == source.starts[token] and source.words[token - 1].isidentifier()
    return " " * (touches and text[:1].isalpha()) + text


def _in_macro(program: Program, tokens: range, anchor: int) -> _Place | None:
    """The tokens that give these, in the body of the macro that spells `anchor`."""
    text = program.text
    source, token = program.origin(anchor)
    directive = source.directive_at(token) if text.origins[anchor] else None
    if directive is None or directive.keyword != "define":
        return None
    body = body_of(source, directive)

    def place(use: int) -> int | None:
        origin = text.origins[use]
        return origin[1] if origin and origin[0] is source and origin[1] in body else None

    def edge(inside: int, step: int, of_body: int) -> int | None:
        """An argument or another macro may give the token, and then its neighbour tells where."""
        outside = inside + step
        if found := place(inside):
            return found
        if found := place(outside):
            return found - step
        ends_body = text.calls[outside] != text.calls[inside] or text.origins[outside]
        return of_body if ends_body else None

    first, last = edge(tokens[0], -1, body[0]), edge(tokens[-1], 1, body[-1])
    if first is None or last is None or first > last or source.parent[first] != source.parent[last]:
        return None
    is_whole = not {"#", "##"} & {source.words[first - 1], source.words[last + 1]}
    is_one = all(source.words[i] not in (";", ",") for i in source.level(first, last + 1))
    return (source, range(first, last + 1)) if is_whole and is_one else None
