"""Cuts out the function around a diagnostic, and the declarations that it needs."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from portkit.support.diagnostics import Diagnostic, Location
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.macros import Macro, given_macros
from portkit.translators.frontend.model import CONTINUES_IF, OPENS_IF, Source
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.tokens import Directive, is_name
from portkit.translators.llm.steps import Step
from portkit.translators.project.loading import Project

_COMMENT = re.compile(r"//(?:\\\r?\n|[^\r\n])*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LONGEST_CONTEXT = 16_000


@dataclass(frozen=True)
class Shown:
    """A macro, or a declaration at file scope."""

    # With no comments, and no bodies of functions.
    text: str
    words: frozenset[str]
    place: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Excerpt:
    source: Source
    name: str
    location: Location
    # The tokens up to the opening brace, and those between the braces.
    head: range
    body: range
    on_device: bool
    errors: tuple[Diagnostic, ...]
    unit: "Context"

    @property
    def span(self) -> tuple[int, int]:
        """The offsets of the body, with its braces."""
        return self.source.starts[self.body.start - 1], self.source.ends[self.body.stop]

    @property
    def text(self) -> str:
        return without_comments(self.source, self.source.starts[self.head.start], self.span[1])

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(filter(is_name, self.source.words[self.head.start : self.body.stop]))

    @cached_property
    def context(self) -> list[Shown]:
        return self.unit.needed_by(self.names - {self.name})

    def holds(self, diagnostic: Diagnostic) -> bool:
        offset = offset_of(self.source, diagnostic.location)
        return offset is not None and self.span[0] <= offset < self.span[1]

    def is_at_fault(self, step: Step) -> bool:
        first = step.tokens.start - (0 if step.kind == "statement" else 2)  # A condition's keyword counts.
        span = range(self.source.starts[first], self.source.ends[step.tokens.stop - 1])
        return any(offset_of(self.source, error.location) in span for error in self.errors)

    def foreign_directive(self) -> Directive | None:
        """One that a rewrite would lose, and whose loss no run with one set of macros would show."""
        for line in self.source.directives:
            words = self.source.words[line.tokens.start : line.tokens.stop]
            if not self.span[0] <= line.start < self.span[1] or (line.keyword, *words[:1]) == ("pragma", "unroll"):
                continue
            is_condition = line.keyword in OPENS_IF | CONTINUES_IF | {"endif"}
            if not is_condition or set(filter(is_name, words)) - {"defined", "__CUDA_ARCH__"}:
                return line
        return None


def without_comments(source: Source, start: int = 0, end: int | None = None) -> str:
    """Comments are no part of the code, and may address the model, or portkit."""
    end = len(source.text) if end is None else end
    spans = sorted((a, b) for a, b in zip(source.starts, source.ends, strict=True) if start <= a < b <= end)
    pieces = []
    for first, last in (*spans, (end, end)):
        pieces += [_COMMENT.sub(" ", source.text[start:first]), source.text[first:last]]
        start = last
    return "\n".join(line.rstrip() for line in re.split(r"\r\n?|\n", "".join(pieces)) if line.strip())


def offset_of(source: Source, location: Location | None) -> int | None:
    if location is None or location.path != source.locate_text(0, 0).path:
        return None
    line_start = bisect_left(range(len(source.text)), location.line, key=source.line_at)
    return line_start + location.column - 1


class Context:
    """What the unit of a file declares, as a model is shown it."""

    def __init__(self, project: Project, source: Source) -> None:
        root, files = next(
            ((root, files) for root, files in project.units().items() if source in files), (source, [source])
        )
        macros = given_macros(["__CUDACC__", "__CUDA_ARCH__=800", *project.flags[root].defines])
        preprocessor = Preprocessor(files, macros, lambda file, include: project.includes[file].get(include) or ())
        self.program, self.source = Program(preprocessor, {root: files}), source
        self.program.read(root, macros, on_device=True)
        self._order = {file: -number for number, file in enumerate(files)}
        self._definitions: dict[str, list[Macro]] = defaultdict(list)
        for macro in (macro for file in files for macro in preprocessor.definitions[file]):
            self._definitions[macro.name].append(macro)
        self.macros = {name: found[0] for name, found in self._definitions.items()} | macros

    def is_macro(self, name: str) -> bool:
        return name in self._definitions

    def is_variable(self, name: str) -> bool:
        return any(each.kind in ("variable", "enum") for each in self._declarations(name))

    def declares(self, name: str) -> bool:
        return self.is_macro(name) or bool(self._declarations(name))

    def _declarations(self, name: str) -> list[Declaration]:
        return [each for each in self.program.candidates(name, self.source) if name in each.names]

    def shown(self, name: str) -> list[Shown]:
        found = [self._macro(each) for each in self._definitions.get(name, ())]
        return found + [self._declaration(each.outermost) for each in self._declarations(name)]

    def _macro(self, macro: Macro) -> Shown:
        assert macro.place
        source, line = macro.place[0], macro.place[0].directive_at(macro.place[1] - 1)
        assert line
        words = frozenset(source.words[line.tokens.start : line.tokens.stop])
        return Shown(without_comments(source, line.start, line.end), words, (self._order[source], line.start))

    def _declaration(self, whole: Declaration) -> Shown:
        source, text = whole.source, whole.text
        tokens = self.program.written(whole.tokens) or range(
            text.calls[whole.tokens.start], text.calls[whole.tokens.start] + 1
        )
        functions = (each for each in reachable([whole], lambda each: each.members) if each.shape == "function")
        bodies = [body for each in functions if (body := self.program.written(range(each.brace, each.tokens.stop)))]
        inner, ends = {token for body in bodies for token in body}, {body.start for body in bodies}
        words = [";" if i in ends else source.words[i] for i in tokens if i in ends or i not in inner]
        spelled = re.sub(r" (?=[,;()\[\]])|(?<=[(\[]) ", "", " ".join(words))
        return Shown(
            spelled + ";" * (spelled[-1:] != ";"), frozenset(words), (self._order[source], source.starts[tokens.start])
        )

    def needed_by(self, names: frozenset[str]) -> list[Shown]:
        """The nearest first, until the room is used up, and then in the order of the files."""
        found: dict[Shown, None] = {}
        pending, room = sorted(names), _LONGEST_CONTEXT
        for name in pending:
            for shown in self.shown(name):
                if shown not in found and len(shown.text) <= room:
                    found[shown], room = None, room - len(shown.text)
                    pending += sorted(shown.words)
        return sorted(found, key=lambda shown: shown.place)

    def reaching(self, words: frozenset[str]) -> set[str]:
        """`words`, and the macros, functions and types that use one of them, however indirectly."""
        users: dict[str, set[str]] = defaultdict(set)
        for name, macros in self._definitions.items():
            for word in (word for macro in macros for word in macro.body):
                users[word].add(name)
        for whole in (each for found in self.program.declarations.values() for each in found):
            names = {name for each in reachable([whole], lambda each: each.members) for name in each.possible_names}
            for word in whole.vocabulary:
                users[word] |= names
        return set(reachable(words, lambda word: users.get(word, ())))


def cut(project: Project, source: Source, errors: Sequence[Diagnostic]) -> list[Excerpt]:
    """The functions whose bodies hold some of `errors`."""
    context, found = Context(project, source), {}
    for function in context.program.functions(source):
        whole, brace = context.program.written(function.tokens), function.text.sites[function.brace]
        if not whole or function.text.calls[function.brace] or source.partner[brace] != whole[-1] or brace in found:
            continue
        offsets = range(source.starts[brace], source.ends[whole[-1]])
        if held := tuple(error for error in errors if offset_of(source, error.location) in offsets):
            name = function.text.sites[function.signature.token]
            parts = range(whole.start, brace), source.inside(brace), function.is_on_device
            found[brace] = Excerpt(source, source.words[name], source.locate(name), *parts, held, context)
    return [found[brace] for brace in sorted(found)]
