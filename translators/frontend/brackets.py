"""A list of tokens whose brackets are paired, which is all the structure that any text has."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from portkit.translators.frontend.tokens import is_name, places_of

OPENER = {")": "(", "]": "[", "}": "{"}
_BRACKETS = frozenset({*OPENER, *OPENER.values()})
_ANGLES = {"<": 1, ">": -1, ">>": -2}
_LONGEST_LIST = 400


@dataclass(frozen=True)
class LaunchBrackets:
    # `<<<` and `>>>`, which may have been written with spaces inside.
    opener: range
    closer: range


def pair(words: Sequence[str], tokens: range, partner: "array[int]") -> None:
    opened: list[int] = []
    opener_of = OPENER.get
    for i in compress(tokens, map(_BRACKETS.__contains__, words[tokens.start : tokens.stop])):
        if (wanted := opener_of(words[i])) is None:
            opened.append(i)
        elif opened and (words[opened[-1]] == wanted or (wanted == "{" and _back_to_brace(words, opened))):
            partner[i] = opener = opened.pop()
            partner[opener] = i


def _back_to_brace(words: Sequence[str], opened: list[int]) -> bool:
    """Drops the parentheses that were left open."""
    while opened and words[opened[-1]] != "{":
        opened.pop()
    return bool(opened)


class Bracketed:
    """An empty word ends each stretch of tokens."""

    words: list[str]
    # For each bracket the one that pairs with it, and 0 for any other token.
    partner: "array[int]"

    def among(self, wanted: Collection[str], within: range) -> list[int]:
        """The tokens that spell one of `wanted`."""
        if len(wanted) <= 2:
            return sorted(token for word in wanted for token in places_of(word, self.words, within))
        return list(compress(within, map(wanted.__contains__, self.words[within.start : within.stop])))

    def inside(self, opener: int) -> range:
        return range(opener + 1, max(self.partner[opener], opener + 1))

    def level(self, start: int, stop: int | None = None) -> Iterator[int]:
        """The tokens from `start` to the end of the brackets around it, leaving out what nested brackets hold."""
        words, partner = self.words, self.partner
        i, stop = start, len(words) if stop is None else stop
        while i < stop and (word := words[i]) and word not in OPENER:
            yield i
            i = (partner[i] if partner[i] > i else i) + 1

    def split(self, tokens: range, separator: str = ",") -> list[range]:
        """`tokens` cut at each separator that is neither in brackets nor among template arguments."""
        parts, start, skip_to = [], tokens.start, 0
        for i in self.level(tokens.start, tokens.stop):
            if i < skip_to:
                continue
            if self.words[i] == "<" and is_name(self.words[i - 1]):
                skip_to = self.after_template(i)
            elif self.words[i] == separator:
                parts.append(range(start, i))
                start = i + 1
        return [*parts, range(start, tokens.stop)] if tokens else []

    def arguments(self, name: int) -> list[range] | None:
        """The arguments of a call to the token `name`, or None if it is not called."""
        opener = self.after_template(name + 1)
        if self.words[opener] != "(" or not self.partner[opener]:
            return None
        return self.split(self.inside(opener))

    def after_template(self, token: int) -> int:
        """The token after the template arguments that start at `token`; `token` itself if none do."""
        if self.words[token] != "<":
            return token
        depth = 0
        for i in self.level(token, token + _LONGEST_LIST):
            word = self.words[i]
            depth += _ANGLES.get(word, 0)
            if depth <= 0:
                return i + 1
            if word in (";", "<<<"):
                break
        return token

    def launches(self, within: range) -> Iterator[LaunchBrackets]:
        words = self.words
        for i in self.among(("<<<", "<<"), within):
            i -= words[i - 1] == "<"
            size = next((n for n in (1, 2) if "".join(words[i : i + n]) == "<<<"), 0)
            if size and words[i - 1] != "operator" and (closer := self._launch_closer(i + size)):
                yield LaunchBrackets(range(i, i + size), closer)

    def _launch_closer(self, start: int) -> range:
        words = self.words
        for end in self.level(start, start + _LONGEST_LIST):
            is_last = words[end] in (">", ">>") and words[end + 1] not in (">", ">>")
            if is_last and (count := next((n for n in (2, 3) if "".join(words[end + 1 - n : end + 1]) == ">>>"), 0)):
                return range(end + 1 - count, end + 1)
        return range(0)
