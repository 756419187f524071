"""One file on its way to a port: what rules know about it, and the edits and diagnostics that they have made.

A rule that changes a name works on the file's own tokens. One that must know what the code means asks the frontend,
whose tokens are those of the preprocessed text; here they are called `uses`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from portkit.support.diagnostics import Diagnostic, Severity
from portkit.support.lazy import cached_property
from portkit.support.text import printable
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.macros import Macro, body_of
from portkit.translators.frontend.model import Branch, Source
from portkit.translators.frontend.optouts import OptOuts
from portkit.translators.frontend.syntax import Node
from portkit.translators.frontend.words import MEMORY_SPACES

# With one of these a port still builds, and then hangs or computes something else.
_BUILDS_ANYWAY = frozenset(
    {"spin-loop", "divergent-barrier", "paired-collective", "mixed-warp", "grid-sync", "goto-into-loop"}
    | {"random-sequence"}
)


@dataclass(frozen=True)
class Surroundings:
    """What the translation units that hold a file say about it."""

    analysis: Analysis
    macros: Mapping[str, Macro]
    # The macros that hold a launch.
    launch_macros: frozenset[str]
    drafts: Mapping[Source, "Draft"]


class Draft:
    def __init__(self, source: Source, surroundings: Surroundings) -> None:
        self.source, self.surroundings, self.words = source, surroundings, source.words
        self.analysis, self.program = surroundings.analysis, surroundings.analysis.program
        self.opt_outs = OptOuts(source)
        # The codes of errors that are given as warnings.
        self.allowed: frozenset[str] = frozenset()
        self.edits: list[Edit] = []
        # The branches that the given macros switch off and that no build may switch on, with the reason.
        self.forbidden: dict[Branch, str] = {}
        self._diagnostics: dict[tuple[str, str, object], Diagnostic] = {}
        self._erring: set[tuple[str, int]] = set()

    @cached_property
    def functions(self) -> list[Declaration]:
        """Each as it reads under each set of macros, those that are compiled first."""
        found = self.program.functions(self.source)
        return sorted(found, key=lambda each: (not each.outermost.is_live_on_device, not each.outermost.is_live))

    def uses(self, token: int) -> list[int]:
        return self.program.uses(self.source, token)

    def uses_of_qualifier(self, token: int) -> list[int]:
        """Of a memory space. In a macro's body, another macro that stands for one leaves no token of its own."""
        if (uses := self.uses(token)) or not self.is_in_macro(token):
            return uses
        text, line = self.program.text, self.source.directive_at(token)
        assert line
        neighbours = sorted(body_of(self.source, line), key=lambda other: abs(other - token - 0.5))
        nearest = next(filter(self.uses, neighbours), token)
        found: list[int] = []
        for use in self.uses(nearest):
            i = use
            while text.calls[i] == text.calls[use] and text.words[i] and text.words[i] not in MEMORY_SPACES:
                i += 1 if nearest < token else -1
            found += [i] * (text.words[i] in MEMORY_SPACES)
        return found

    def function_at(self, token: int) -> Declaration | None:
        """The function whose body holds it. For a token of a macro, one in which the macro is used."""
        return next(filter(None, map(self.analysis.function_at, self.uses(token))), None)

    def is_in_macro(self, token: int) -> bool:
        directive = self.source.directive_at(token)
        return directive is not None and directive.keyword == "define" and token in body_of(self.source, directive)

    def is_in_body(self, token: int) -> bool:
        """Of a function or of a macro."""
        return self.is_in_macro(token) or self.function_at(token) is not None

    def is_on_device(self, token: int) -> bool:
        """Whether it is in a device function or a device lambda, or in a macro that one uses."""
        return any(map(self.analysis.is_on_device, self.uses(token)))

    def is_live(self, token: int) -> bool:
        return self.source.branch_at(token) in self.program.live

    def is_host_only(self, token: int) -> bool:
        """Whether an #if keeps it from the device's compiler alone."""
        return self.is_live(token) and self.source.branch_at(token) not in self.program.live_on_device

    def spellings(self, use: int) -> list[tuple["Draft", int]]:
        """Where a use stands in this file, and where a macro spells it, if one does."""
        places = dict.fromkeys([self.program.site(use), self.program.origin(use)])
        return [(self.surroundings.drafts[source], token) for source, token in places]

    def replace(self, first: int, text: str, rule: str, last: int | None = None) -> None:
        start, end = self.source.starts[first], self.source.ends[last or first]
        if self.source.text[start:end] != text and not self.opt_outs.ignores(first):
            self.edits.append(Edit(start, end, text, rule))

    def wrap(self, tokens: range, before: str, after: str, rule: str) -> None:
        if not self.opt_outs.ignores(tokens.start):
            start, end = self.source.starts[tokens.start], self.source.ends[tokens.stop - 1]
            self.edits += [Edit(at, at, text, rule) for at, text in ((start, before), (end, after)) if text]

    def before(self, token: int, text: str, rule: str) -> None:
        self.wrap(range(token, token + 1), text, "", rule)

    def after(self, token: int, text: str, rule: str) -> None:
        self.wrap(range(token, token + 1), "", text, rule)

    def line_of(self, node: Node) -> int:
        return self.program.locate(node.token).line

    def allows(self, node: Node, code: str) -> bool:
        return any(draft.opt_outs.allows(token, code) for draft, token in self.spellings(node.token))

    def report(
        self, severity: Severity, code: str, token: int, message: str, help: str = "", last: int | None = None
    ) -> None:
        """Errors are given at each place, the rest once a file, and those in code that is not compiled once a kind."""
        dead = [] if self.is_live(token) else [(self, self.source.branch_at(token))]
        self._report(Diagnostic(severity, code, message, self.source.locate(token, last), help), token, dead)

    def report_node(
        self, severity: Severity, code: str, node: Node, message: str, help: str = "", causes: Iterable[Node] = ()
    ) -> None:
        """About device code in one of this file's functions. `causes` may be why it arises under other macros only."""
        function, (_, token) = self.program.holding(node.token).outermost, self.program.site(node.token)
        if self.allows(node, code) or (code, token) in self._erring or function.is_live > function.is_live_on_device:
            return
        dead = []
        if not function.is_live:
            dead = self.dead_branches(each.token for each in (node, *causes)) or self.dead_branches(function.tokens)
            dead = dead or [(self, self.source.branch_at(token))]
        self._report(Diagnostic(severity, code, message, self.source.locate(token), help), token, dead)

    def dead_branches(self, uses: Iterable[int]) -> list[tuple["Draft", Branch]]:
        found = ((draft, draft.source.branch_at(token)) for use in uses for draft, token in self.spellings(use))
        return [each for each in dict.fromkeys(found) if each[1] not in self.program.live]

    def _report(self, found: Diagnostic, token: int, dead: list[tuple["Draft", Branch]]) -> None:
        if found.severity == "error" and found.code in self.allowed:
            found = replace(found, severity="warning")
        assert found.location
        if self.opt_outs.allows(token, found.code) or (dead and found.severity == "note"):
            return
        message = printable(found.message)
        key: tuple[str, str, object] = (found.code, message, found.location.line if found.severity == "error" else None)
        for draft, branch in dead if found.severity == "error" and found.code in _BUILDS_ANYWAY else ():
            draft.forbidden.setdefault(branch, f"{self.source.path.name}:{found.location.line}: {message}")
        if dead:
            key, message = (found.code, "", None), f"in code that an #if switches off, {message}"
        elif found.severity == "error":
            self._erring.add((found.code, token))
        severity = "note" if dead else found.severity
        self._diagnostics.setdefault(key, Diagnostic(severity, found.code, message, found.location, found.help))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        found = self._diagnostics.values()
        return tuple(
            sorted(found, key=lambda one: (one.location.line, one.location.column) if one.location else (0, 0))
        )
