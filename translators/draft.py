"""One file on its way to a port: what rules know about it, and the edits and diagnostics that they have made."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property

from portkit.support.diagnostics import Diagnostic, Severity
from portkit.support.text import printable
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.macros import Macro
from portkit.translators.frontend.model import Branch, Source
from portkit.translators.frontend.optouts import OptOuts
from portkit.translators.frontend.outline import Outline
from portkit.translators.frontend.tree import Tree


@dataclass(frozen=True)
class Surroundings:
    """What the translation units that hold a file say about it."""

    # The arms that are compiled, with the macros that were given.
    live: Container[Branch]
    live_on_device: Container[Branch]
    macros: Mapping[str, Macro]
    # Macros that stand for __device__ or __global__, and those that hold a launch.
    device_macros: Container[str]
    launch_macros: frozenset[str]


class Draft:
    def __init__(self, source: Source, surroundings: Surroundings) -> None:
        self.source, self.surroundings = source, surroundings
        self.words = source.words
        self.opt_outs = OptOuts(source)
        self.edits: list[Edit] = []
        self._diagnostics: dict[tuple[str, str, object], Diagnostic] = {}

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.source, self.surroundings.device_macros)

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.source, self.surroundings.device_macros)

    def is_live(self, token: int) -> bool:
        return self.source.branch_at(token) in self.surroundings.live

    def replace(self, first: int, text: str, rule: str, last: int | None = None) -> None:
        start, end = self.source.starts[first], self.source.ends[last or first]
        if self.source.text[start:end] != text and not self.opt_outs.ignores(first):
            self.edits.append(Edit(start, end, text, rule))

    def wrap(self, tokens: range, before: str, after: str, rule: str) -> None:
        if not self.opt_outs.ignores(tokens.start):
            start, end = self.source.starts[tokens.start], self.source.ends[tokens.stop - 1]
            self.edits += [Edit(at, at, text, rule) for at, text in ((start, before), (end, after)) if text]

    def report(
        self, severity: Severity, code: str, token: int, message: str, help: str = "", last: int | None = None
    ) -> None:
        """Errors are given at each place, the rest once a file, and those in code that is not compiled once a kind."""
        if self.opt_outs.allows(token, code):
            return
        location = self.source.locate(token, last)
        key: tuple[str, str, object] = (code, message, location.line if severity == "error" else None)
        if not self.is_live(token):
            if severity == "note":
                return
            severity, message, key = "note", f"in code that an #if switches off, {message}", (code, "", None)
        self._diagnostics.setdefault(key, Diagnostic(severity, code, printable(message), location, help))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        found = self._diagnostics.values()
        return tuple(
            sorted(found, key=lambda one: (one.location.line, one.location.column) if one.location else (0, 0))
        )
