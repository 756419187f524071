"""Translation units as their compiler sees them: preprocessed, cut into declarations, and mapped back to their files.

Units share the declarations of the headers that they read alike, so each is parsed and analysed once.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, compress, count

from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.lazy import cached_property
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expanded import Expanded
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.limits import DEEPEST_NESTING, LONGEST_EXPANSION, too_deep, too_long
from portkit.translators.frontend.macros import Macro
from portkit.translators.frontend.model import Branch, Place, Source
from portkit.translators.frontend.preprocessor import INCLUDED, Preprocessor, Reading
from portkit.translators.frontend.splitting import Part, index_word, namespace_names, split
from portkit.translators.frontend.tokens import grouped

# A reading, and the namespaces that are open where it is included.
_Inclusion = tuple[Reading, tuple[str, ...]]


class Program:
    """`units` has each unit's files, under any #if. A file sees the declarations of the units that hold it."""

    def __init__(self, preprocessor: Preprocessor, units: Mapping[Source, Sequence[Source]]) -> None:
        self.preprocessor, self._units = preprocessor, units
        self.text = Expanded()
        # Each file's outermost declarations, of all its readings.
        self.declarations: dict[Source, list[Declaration]] = defaultdict(list)
        self.classes: dict[Source, list[Declaration]] = defaultdict(list)
        self.usings: dict[Source, list[Declaration]] = defaultdict(list)
        # The `__shared__` variables of a fixed size that stand outside all functions.
        self.shared_outside: list[Declaration] = []
        # The branches that are compiled, and those that are compiled for the device.
        self.live: set[Branch] = set()
        self.live_on_device: set[Branch] = set()
        self.undecided: set[Branch] = set()
        self._all: list[Declaration] = []
        self._starts: list[int] = []
        self._by_name: dict[str, dict[Source, list[Declaration]]] = defaultdict(dict)
        self._device_prototypes: dict[str, list[Declaration]] = defaultdict(list)
        self._by_site: dict[tuple[Source, int], list[Declaration]] = defaultdict(list)
        self._contents: dict[_Inclusion, list[Declaration | _Inclusion]] = {}
        self._parts: dict[tuple[Expanded, range], list[Part]] = {}
        self._marked: set[tuple[_Inclusion, bool]] = set()
        self._roots: dict[Source, list[Source]] = defaultdict(list)
        for root, files in units.items():
            for source in files:
                self._roots[source].append(root)
        self._visible: dict[Source, set[Source]] = {}
        self._spans: dict[Source, _Spans] = {}
        # What each call of a macro gave, by its last token.
        self._in_site_order: dict[int, list[int]] = {}
        self._namespaces: set[str] = set()
        self._problems: dict[Diagnostic, None] = {}

    def read(self, root: Source, macros: dict[str, Macro], on_device: bool) -> Reading:
        """One pass of the compiler over a unit. It leaves in `macros` those that are defined at the end."""
        reading = self.preprocessor.read(root, macros)
        pending: list[_Inclusion] = [(reading, ())]
        while pending:
            if ((inclusion := pending.pop()), on_device) not in self._marked:
                self._marked.add((inclusion, on_device))
                self._mark(inclusion, on_device)
                pending += (each for each in self._content(inclusion) if isinstance(each, tuple))
        return reading

    def _mark(self, inclusion: _Inclusion, on_device: bool) -> None:
        for reading in reachable([inclusion[0]], lambda each: each.spliced):
            self.undecided |= reading.undecided
            self.live |= reading.branches | reading.undecided
            self.live_on_device.update(reading.branches | reading.undecided if on_device else ())
        for each in self._content(inclusion):
            if isinstance(each, Declaration):
                each.is_live, each.is_live_on_device = True, each.is_live_on_device or on_device

    def declared_by(self, reading: Reading) -> Iterator[Declaration]:
        """The outermost declarations of one pass over a unit, in order."""
        seen: set[Declaration | _Inclusion] = set()
        pending: list[Declaration | _Inclusion] = [(reading, ())]
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                if isinstance(each, Declaration):
                    yield each
                else:
                    pending += self._content(each)[::-1]

    def _content(self, inclusion: _Inclusion) -> list[Declaration | _Inclusion]:
        if inclusion not in self._contents:
            reading, namespaces = inclusion
            self._contents[inclusion] = list(self._split(reading, reading.tokens, namespaces, 0))
            while reading.alternatives:
                other = reading.alternatives.pop(0)
                list(self._split(other, other.tokens, namespaces, 0))
        return self._contents[inclusion]

    def _split(
        self, reading: Reading, tokens: range, namespaces: tuple[str, ...], depth: int
    ) -> Iterator[Declaration | _Inclusion]:
        text = reading.text
        if (text, tokens) not in self._parts:
            self._parts[text, tokens] = list(split(text, tokens))
        for part in self._parts[text, tokens]:
            if part.shape == "include":
                if part.start in reading.included:
                    self._content(inclusion := (reading.included[part.start], namespaces))
                    yield inclusion
            elif part.shape != "namespace":
                yield self._declaration(reading, part, namespaces)
            elif max(depth, len(namespaces)) < DEEPEST_NESTING:
                inside = range(part.brace + 1, text.partner[part.brace] or tokens.stop)
                yield from self._split(reading, inside, namespaces + namespace_names(text, part), depth + 1)
            else:
                place = reading.source.locate(text.sites[part.start])
                self._problems[too_deep("namespaces nest", DEEPEST_NESTING, place)] = None

    def _declaration(self, reading: Reading, part: Part, namespaces: tuple[str, ...]) -> Declaration:
        """The one that another reading gave, if it has the same tokens."""
        own, text, tokens = reading.text, self.text, part.tokens
        words, sites = own.words[tokens.start : tokens.stop], own.sites[tokens.start : tokens.stop]
        listed = reading.include_tokens
        includes = listed[bisect_left(listed, tokens.start) : bisect_left(listed, tokens.stop)]
        alike = self._by_site[reading.source, sites[0]]
        for other in alike if not includes else ():
            start, stop = other.tokens.start, other.tokens.stop
            if other.namespaces == namespaces and text.sites[start:stop] == sites and text.words[start:stop] == words:
                return other
        self._add_spliced(reading, tokens, includes)
        stored = text.add_padding()
        shift = stored.start - tokens.start
        part = Part(part.shape, stored, part.start + shift, part.brace and part.brace + shift)
        if includes:
            text.pair(stored)
            part = replace(next(split(text, stored), part), tokens=stored)
        else:
            text.copy_pairs(own, tokens, stored.start)
        found = Declaration(self, reading.source, part, namespaces)
        alike[:] = [found, *alike[:DEEPEST_NESTING]]
        self._all.append(found)
        self._starts.append(stored.start)
        self.declarations[reading.source].append(found)
        self._index(found)
        if part.shape == "other" and "__shared__" in words and found.has("__shared__") and not found.has("extern"):
            self.shared_outside.append(found)
        self._namespaces.update(namespaces, words[1:2] if words[0] == "namespace" else ())
        if words[0] in ("using", "namespace") and words[2:3] != ["="] * (words[0] == "using"):
            self.usings[reading.source].append(found)
        return found

    def _add_spliced(self, reading: Reading, tokens: range, includes: list[int]) -> None:
        """A file that is included within a declaration counts as a macro would."""
        text, position, room = self.text, tokens.start, LONGEST_EXPANSION
        for include in includes:
            text.add_from(reading.text, range(position, include))
            site, position = reading.text.sites[include - 1], include + 1
            pending = _enter(reading, include)
            while pending:
                inner, start = pending.pop()
                rest = range(start, inner.tokens.stop)
                stop = next((i for i in rest if inner.text.words[i] == INCLUDED), rest.stop)
                room -= 1 + (stop - start) * bool(pending)
                if room < 0:
                    self._problems[too_long(reading.source.locate(site))] = None
                    break
                own = inner.text
                origins = [own.origins[i] or (inner.source, own.sites[i]) for i in range(start, stop)]
                text.add_call(own.words[start:stop], array("i", [site]) * len(origins), origins, site)
                if stop in rest:
                    pending += [(inner, stop + 1), *_enter(inner, stop)]
        text.add_from(reading.text, range(position, tokens.stop))

    def _index(self, outermost: Declaration) -> None:
        pending = [outermost]
        while pending:
            declaration = pending.pop()
            for name in dict.fromkeys(declaration.possible_names):
                self._by_name[name].setdefault(declaration.source, []).append(declaration)
                if not declaration.brace and declaration.has("__device__"):
                    self._device_prototypes[name].append(declaration)
            if declaration.depth == DEEPEST_NESTING and declaration.shape == "class":
                self.note_depth(declaration.start, "classes nest", DEEPEST_NESTING)
                declaration.members = []
            self.classes[declaration.source] += [declaration] * (declaration.shape == "class")
            pending += declaration.members[::-1]

    def note_depth(self, token: int, what: str, limit: int) -> None:
        self._problems[too_deep(what, limit, self.locate(token))] = None

    @property
    def problems(self) -> list[Diagnostic]:
        """Where the input went past a limit, in all that has been asked about so far."""
        return list(dict.fromkeys([*self.preprocessor.problems.values(), *self._problems]))

    def visible_from(self, source: Source) -> set[Source]:
        if source not in self._visible:
            self._visible[source] = {source}.union(*(self._units[root] for root in self._roots[source]))
        return self._visible[source]

    def candidates(self, word: str, source: Source) -> list[Declaration]:
        """Those that may declare the word, members too. Nothing is parsed for this."""
        by_source = self._by_name.get(index_word(word))
        if not by_source:
            return []
        visible = self.visible_from(source)
        if len(by_source) <= len(visible):
            return [each for file, found in by_source.items() if file in visible for each in found]
        return sorted((each for file in visible for each in by_source.get(file, ())), key=lambda each: each.start)

    def device_prototypes(self, word: str, source: Source) -> list[Declaration]:
        """The candidates that say `__device__` and have no braces."""
        found = self._device_prototypes.get(word)
        return [each for each in found if each.source in self.visible_from(source)] if found else []

    def candidates_anywhere(self, word: str) -> list[Declaration]:
        return [each for found in self._by_name.get(word, {}).values() for each in found]

    def may_be_declared(self, word: str) -> bool:
        return word in self._by_name

    def is_namespace(self, word: str) -> bool:
        return word in self._namespaces

    def within(self, source: Source) -> list[Declaration]:
        """A file's declarations, with the members of its classes."""
        return reachable(self.declarations.get(source, ()), lambda each: each.members)

    def functions(self, source: Source) -> list[Declaration]:
        return [each for each in self.within(source) if each.shape == "function"]

    def holding(self, token: int) -> Declaration:
        """The innermost declaration around a token of the text. A function's own classes do not count."""
        found = self._outermost_at(token)
        while found.members and token in (member := _last_from(found.members, token)).tokens:
            found = member
        return found

    def _outermost_at(self, token: int) -> Declaration:
        return self._all[max(0, bisect_right(self._starts, token) - 1)]

    def site(self, token: int) -> Place:
        """Where a token of the text is in its file. What a macro gave is at the macro's name."""
        return self._outermost_at(token).source, self.text.sites[token]

    def origin(self, token: int) -> Place:
        """Where it is spelled, which may be in a macro's body."""
        origin = self.text.origins[token]
        return origin if origin and origin[0].text else self.site(token)

    def locate(self, token: int) -> Location:
        source, written = self.site(token)
        return source.locate(written)

    def written(self, tokens: range) -> range | None:
        """The tokens of the file that give just these. None if a macro's body gives a part of them and more."""
        if not tokens:
            return None
        text, first, last = self.text, tokens.start, tokens.stop - 1
        call = text.calls[first]
        if call and call == text.calls[last] and not (text.origins[first] or text.origins[last]):
            # In a macro's argument, which must hold both ends.
            source, written = self.site(first)[0], range(text.sites[first], text.sites[last] + 1)
            are_beside = source.parent[written.start] == source.parent[written.stop - 1] and "," not in (
                source.words[i] for i in source.level(written.start, written.stop)
            )
            if written and are_beside:
                return written
        if (call and call == text.calls[first - 1]) or (text.calls[last] and text.calls[last] == text.calls[last + 1]):
            return None
        ends = self.preprocessor.call_ends[self.site(first)[0]]
        stop = ends.get(text.calls[last]) if text.calls[last] else text.sites[last] + 1
        return range(call or text.sites[first], stop) if stop else None

    def uses(self, source: Source, token: int) -> list[int]:
        """The tokens of the text that a token of a file became: in each reading, and in each use of its macro."""
        if token not in source.code or not self.declarations.get(source):
            return [*self._by_origin.get((source, token), ())]
        found = [use for each in self.around(source, token) for use in self._uses_among(each.tokens, token)]
        return [each for each in found if not self.text.origins[each]] or found

    def _uses_among(self, tokens: range, token: int) -> list[int]:
        text = self.text
        last = tokens.start + bisect_right(tokens, token, key=text.anchor) - 1
        if last < tokens.start or not text.calls[last]:
            return [last] * (text.sites[last] == token)
        if last not in self._in_site_order:
            first = tokens.start + bisect_left(tokens, text.calls[last], key=text.anchor)
            self._in_site_order[last] = sorted(range(first, last + 1), key=text.sites.__getitem__)
        order, site = self._in_site_order[last], text.sites.__getitem__
        return order[bisect_left(order, token, key=site) : bisect_right(order, token, key=site)]

    def around(self, source: Source, token: int) -> list[Declaration]:
        """The outermost declarations, of any reading, between whose ends a token of a file lies."""
        spans = self._spans.get(source)
        if spans is None or len(spans.declarations) != len(self.declarations[source]):
            spans = self._spans[source] = _Spans(self.declarations[source], self.preprocessor.call_ends[source])
        return spans.around(token)

    @cached_property
    def _by_origin(self) -> "dict[Place, array[int]]":
        """Every unit must have been read by now."""
        origins = self.text.origins
        return grouped(filter(None, origins), compress(count(), origins))


class _Spans:
    """Finds declarations by the tokens of their file. Those of different readings overlap."""

    def __init__(self, declarations: list[Declaration], call_ends: Mapping[int, int]) -> None:
        ends = {each: (each.text.anchor(each.tokens[0]), each.text.anchor(each.tokens[-1])) for each in declarations}
        spans = {each: (first, call_ends.get(last, last + 1) - 1) for each, (first, last) in ends.items()}
        self.declarations = sorted(declarations, key=lambda each: spans[each][0])
        self._firsts, self._lasts = ([spans[each][end] for each in self.declarations] for end in (0, 1))
        self._furthest = list(accumulate(self._lasts, max))

    def around(self, token: int) -> list[Declaration]:
        """Those that are compiled come first."""
        near = range(bisect_left(self._furthest, token), bisect_right(self._firsts, token))
        found = [self.declarations[i] for i in near if self._lasts[i] >= token]
        return sorted(found, key=lambda each: (not each.is_live_on_device, not each.is_live))


def _enter(reading: Reading, include: int) -> list[tuple[Reading, int]]:
    """The file that is spliced in there, with its first token."""
    found = [reading.included[include]] if include in reading.included else []
    reading.spliced += found
    return [(each, each.tokens.start) for each in found]


def _last_from(declarations: Sequence[Declaration], token: int) -> Declaration:
    return declarations[max(0, bisect_right(declarations, token, key=lambda each: each.tokens.start) - 1)]
