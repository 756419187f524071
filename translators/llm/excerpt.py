"""Cuts out the function around a diagnostic, and the declarations that it needs."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from portkit.support.diagnostics import Diagnostic, Location
from portkit.translators.frontend.macros import definition, reaching
from portkit.translators.frontend.model import CONTINUES_IF, OPENS_IF, Source
from portkit.translators.frontend.outline import DEVICE_MARKS
from portkit.translators.frontend.tokens import Directive, is_name
from portkit.translators.frontend.tree import Tree
from portkit.translators.llm.steps import Step
from portkit.translators.project.loading import Project

_COMMENT = re.compile(r"//(?:\\\r?\n|[^\r\n])*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CONTAINERS = frozenset({"translation_unit", "namespace_definition", "linkage_specification", "declaration_list"})
_LONGEST_CONTEXT = 16_000


@dataclass(frozen=True)
class Declared:
    """A macro, or a declaration at file scope."""

    # With no comments, and no bodies of functions.
    text: str
    # The names in `text`, and those in the bodies too.
    shown: frozenset[str]
    used: frozenset[str]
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
    declarations: "Declarations"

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
    def context(self) -> list[Declared]:
        return self.declarations.needed_by(self.names - {self.name})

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


def tokens_of(source: Source, start: int, end: int) -> range:
    first, stop = (bisect_left(source.starts, offset, source.code.start, source.code.stop) for offset in (start, end))
    return range(first, stop)


class Declarations:
    """What a file and its local headers declare."""

    def __init__(self, sources: Sequence[Source]) -> None:
        lines = [(source, line) for source in sources for line in source.directives if line.keyword == "define"]
        self.device_marks = DEVICE_MARKS | reaching([definition(*line) for line in lines], DEVICE_MARKS)
        self.trees = {source: Tree(source, self.device_marks - DEVICE_MARKS) for source in sources}
        self.by_name: dict[str, list[Declared]] = defaultdict(list)
        order = {source: -number for number, source in enumerate(sources)}
        for source, line in lines:
            words = frozenset(source.words[line.tokens.start : line.tokens.stop])
            text = without_comments(source, line.start, line.end)
            self.by_name[source.words[line.tokens.start]].append(
                Declared(text, words, words, (order[source], line.start))
            )
        for source, tree in self.trees.items():
            for node in _at_file_scope(tree.root):
                names, declared = _declared(source, node, order[source])
                for name in names:
                    self.by_name[name].append(declared)

    def needed_by(self, names: frozenset[str]) -> list[Declared]:
        """The nearest first, until the room is used up, and then in the order of the files."""
        found: dict[Declared, None] = {}
        pending, room = sorted(names), _LONGEST_CONTEXT
        for name in pending:
            for declared in self.by_name.get(name, ()):
                if declared not in found and len(declared.text) <= room:
                    found[declared], room = None, room - len(declared.text)
                    pending += sorted(declared.shown)
        return sorted(found, key=lambda declared: declared.place)

    def reaching(self, words: frozenset[str]) -> set[str]:
        """`words`, and the macros, functions and types that use one of them, however indirectly."""
        found = set(words)
        while fresh := {
            name for name, all in self.by_name.items() if name not in found and any(found & one.used for one in all)
        }:
            found |= fresh
        return found


def cut(project: Project, source: Source, errors: Sequence[Diagnostic]) -> list[Excerpt]:
    """The functions whose bodies hold some of `errors`."""
    unit = next((files for files in project.units().values() if source in files), [source])
    declarations = Declarations(unit)
    by_function: dict[Node, list[Diagnostic]] = defaultdict(list)
    for error in errors:
        offset = offset_of(source, error.location)
        node = None if offset is None else declarations.trees[source].root.descendant_for_byte_range(offset, offset)
        while node and node.parent and not (node.parent.type == "function_definition" and node == _body(node.parent)):
            node = node.parent
        if node and node.parent:
            by_function[node.parent].append(error)
    found = []
    for function, held in by_function.items():
        start = function
        while start.parent and start.parent.type == "template_declaration":
            start = start.parent
        braces = tokens_of(source, _body(function).start_byte, function.end_byte)
        first = tokens_of(source, start.start_byte, start.end_byte).start
        while is_name(source.words[first - 1]) or source.words[first - 1] == '"C"':
            first -= 1  # Its linkage, and attributes that the parser was not shown.
        name = tokens_of(source, _name(function).start_byte, function.end_byte).start
        if source.partner[braces.start] == braces.stop - 1:  # Or else the parser lost its way.
            head, body = range(first, braces.start), source.inside(braces.start)
            on_device = not declarations.device_marks.isdisjoint(source.words[head.start : head.stop])
            found.append(
                Excerpt(source, source.words[name], source.locate(name), head, body, on_device, (*held,), declarations)
            )
    return [excerpt for excerpt in found if not any(_is_within(excerpt, other) for other in found)]


def _is_within(inner: Excerpt, outer: Excerpt) -> bool:
    return inner.head.start in outer.body


def _body(function: Node) -> Node:
    return function.child_by_field_name("body") or function


def _name(node: Node) -> Node:
    while inner := node.child_by_field_name("declarator") or node.child_by_field_name("name"):
        node = inner
    return _name(node.named_children[-1]) if node.type.endswith("declarator") and node.named_children else node


def _at_file_scope(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type in _CONTAINERS:
            pending += node.named_children
        elif node.type != "comment" and node.named_child_count:
            yield node


def _declared(source: Source, top: Node, order: int) -> tuple[set[str], Declared]:
    names, bodies, pending = set(), [], [top]
    while pending:
        node = pending.pop()
        named = node.children_by_field_name("declarator") if node.type != "function_declarator" else []
        if node.type in ("enumerator", "alias_declaration", "concept_definition") or node.child_by_field_name("body"):
            named = [*named, *node.children_by_field_name("name")]
        names |= {source.text[name.start_byte : name.end_byte] for name in map(_name, named)}
        if node.type == "function_definition":
            bodies += node.children_by_field_name("body")
        elif node.type not in ("parameter_list", "template_parameter_list", "initializer_list"):
            pending += node.named_children
    tokens = tokens_of(source, top.start_byte, top.end_byte)
    hidden = [tokens_of(source, body.start_byte, body.end_byte) for body in bodies]
    inner = {token for body in hidden for token in body}
    ends = {body.start for body in hidden}
    words = [";" if i in ends else source.words[i] for i in tokens if i in ends or i not in inner]
    text = re.sub(r" (?=[,;()\[\]])|(?<=[(\[]) ", "", " ".join(words))
    used = frozenset(source.words[tokens.start : tokens.stop])
    return names, Declared(text + ";" * (text[-1:] != ";"), frozenset(words), used, (order, top.start_byte))
