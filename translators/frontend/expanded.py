"""Preprocessed tokens, each of which knows where it was written."""

from array import array
from collections.abc import Sequence

from portkit.translators.frontend.brackets import Bracketed, pair
from portkit.translators.frontend.model import Place
from portkit.translators.frontend.tokens import PADDING


class Expanded(Bracketed):
    def __init__(self) -> None:
        self.words: list[str] = []
        self.partner = array("i")
        # The token of the file that each stands for. What a macro's body gave is at the macro's name.
        self.sites = array("i")
        # Where a macro's body, or a file included within a declaration, has it. None if the file itself does.
        self.origins: list[Place | None] = []
        # The name of the outermost macro whose call it came out of, or 0.
        self.calls = array("i")
        self.add_padding()

    def add_plain(self, words: list[str], sites: "array[int]") -> None:
        self.add_call(words, sites, [None] * len(words), 0)

    def add_call(self, words: Sequence[str], sites: "array[int]", origins: Sequence[Place | None], name: int) -> None:
        self.words += words
        self.sites += sites
        self.origins += origins
        self.calls += array("i", [name]) * len(words)

    def anchor(self, token: int) -> int:
        """The token of the file at which it stands. Unlike its site, this never falls from one token to the next."""
        return self.calls[token] or self.sites[token]

    def add_from(self, other: "Expanded", tokens: range) -> None:
        part = slice(tokens.start, tokens.stop)
        self.words += other.words[part]
        self.sites += other.sites[part]
        self.origins += other.origins[part]
        self.calls += other.calls[part]

    def add_padding(self) -> range:
        """Ends a stretch of tokens, and returns it."""
        added = range(len(self.partner), len(self.words))
        self.add_plain([""] * PADDING, array("i", [0]) * PADDING)
        self.partner += array("i", [0]) * (len(added) + PADDING)
        return added

    def copy_pairs(self, other: "Expanded", tokens: range, start: int) -> None:
        """For those tokens of another text, which are here from `start` on."""
        shift, theirs, mine = start - tokens.start, other.partner[tokens.start : tokens.stop], self.partner
        first, stop = tokens.start, tokens.stop
        for partner in filter(None, theirs):
            if first <= partner < stop:
                mine[other.partner[partner] + shift] = partner + shift

    def pair(self, tokens: range) -> None:
        pair(self.words, tokens, self.partner)
