"""Preprocesses files as a compiler would, and again with each branch of an #if that it would skip.

A header is read once for all the units that give its macros the same meanings.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from portkit.support.diagnostics import Diagnostic
from portkit.translators.frontend.conditions import Condition, condition_words
from portkit.translators.frontend.expanded import Expanded
from portkit.translators.frontend.limits import DEEPEST_NESTING, LONGEST_EXPANSION, MOST_READINGS, too_deep, too_long
from portkit.translators.frontend.macros import Expansion, Macro, definition
from portkit.translators.frontend.model import CONTINUES_IF, OPENS_IF, Branch, Include, Place, Source
from portkit.translators.frontend.tokens import Directive

# Stands in the text for an included file. No token is spelled so.
INCLUDED = "#include"
# A long file may expand to this many times its length, beyond the limit for a short one.
_GROWTH = 100
_REMEMBERED = 32

_Table = dict[str, Macro]


@dataclass(eq=False)
class Reading:
    """One file, preprocessed once."""

    source: Source
    text: Expanded = field(default_factory=Expanded)
    tokens: range = range(0)
    # Where the text has an #include of a file.
    include_tokens: list[int] = field(default_factory=list)
    # By their places in the text. One that is included only once may be missing.
    included: dict[int, "Reading"] = field(default_factory=dict)
    # Those of them that turned out to stand within a declaration.
    spliced: list["Reading"] = field(default_factory=list)
    branches: set[Branch] = field(default_factory=set)
    # Those of an #if that may go either way, such as one that asks whether a header exists.
    undecided: set[Branch] = field(default_factory=set)
    # The file as it reads with the branches that this reading skips.
    alternatives: list["Reading"] = field(default_factory=list)
    # What each name that bears on it meant before it, and what those that it changes mean after it.
    before: dict[str, Macro | None] = field(default_factory=dict)
    after: dict[str, Macro | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _Test:
    branch: Branch
    condition: Condition
    is_first: bool


# A string undefines that macro, and None is an #endif.
_Step = _Test | Macro | Include | str | None


@dataclass(frozen=True, slots=True)
class _Call:
    """Of a macro: the tokens that it took, the names that bore on it with their meanings, and what it gave."""

    taken: "array[int]"
    names: list[str]
    meanings: list[Macro | None]
    words: Sequence[str]
    sites: "array[int]"
    origins: Sequence[Place | None]


class _File:
    """What every reading of a file needs."""

    def __init__(self, source: Source) -> None:
        # The code before each step ends at its number.
        self.steps: list[tuple[int, _Step]] = []
        self.readings: list[Reading] = []
        self.texts: list[Expanded] = []
        self.calls: dict[int, _Call] = {}
        self.sites = array("i", range(source.code.stop))
        # The tokens that may be macros.
        self.named: list[int] = []
        self.never: set[Branch] = set()
        # `#pragma once` defines this, which no program can spell.
        self.once = f"once {id(source)}"
        includes = {include.directive.start: include for include in source.includes}
        for directive, branch in zip(source.directives, source.branches, strict=True):
            for step in self._steps(source, directive, branch, includes):
                self.steps.append((directive.next_code, step))
        self.definitions = [step for _, step in self.steps if isinstance(step, Macro) and step.place]

    def _steps(self, source: Source, line: Directive, branch: Branch, includes: Mapping[int, Include]) -> list[_Step]:
        keyword, first = line.keyword, source.words[line.tokens.start]
        if (keyword in OPENS_IF or keyword in CONTINUES_IF) and branch.directive is line:
            words = condition_words(source, line)
            self.never.update([branch] if words in (["0"], ["false"]) else [])
            return [_Test(branch, Condition(words), keyword in OPENS_IF)]
        if keyword in ("endif", "undef"):
            return [first if keyword == "undef" else None]
        if keyword == "define":
            return [definition(source, line)]
        if (keyword, first) == ("pragma", "once"):
            return [Macro(self.once, None, ())]
        return [includes[line.start]] if line.start in includes else []


class Preprocessor:
    """`enter` gives the file that an #include names, or else the macros that including it defines.

    `given` names those macros and the predefined ones. The branches in `excluded` are never taken.
    Of the others that a build skips, `is_read_anyway` picks those that are read as alternatives.
    """

    def __init__(
        self,
        sources: Iterable[Source],
        given: Iterable[str],
        enter: Callable[[Source, Include], Source | Iterable[Macro]],
        excluded: Container[Branch] = (),
        is_read_anyway: Callable[[Branch], bool] = lambda _: True,
    ) -> None:
        self._enter, self._excluded, self._is_read_anyway = enter, excluded, is_read_anyway
        self._files = {source: _File(source) for source in sources}
        self.definitions = {source: file.definitions for source, file in self._files.items()}
        # No other word can be a macro.
        self.names = {*given, *(file.once for file in self._files.values())}
        self.names.update(macro.name for macros in self.definitions.values() for macro in macros)
        for source, file in self._files.items():
            file.named = source.among(self.names, source.code)
        self._open: list[Source] = []
        # The files that went past a limit, with what to say.
        self.problems: dict[Source, Diagnostic] = {}
        # By file: the token after each call of a macro.
        self.call_ends: dict[Source, dict[int, int]] = {source: {} for source in self._files}

    def read(self, source: Source, macros: _Table) -> Reading:
        """Leaves in `macros` those that are defined at the end."""
        file = self._files[source]
        for reading in file.readings:
            if list(map(macros.get, reading.before)) == list(reading.before.values()):
                _update(macros, reading.after)
                return reading
        is_first = not file.readings and source not in self._open
        reading = self._read(source, macros, {})
        file.readings = [reading, *file.readings[:_REMEMBERED]]
        if is_first:
            self._read_alternatives(reading, macros)
        return reading

    def _read_alternatives(self, reading: Reading, macros: _Table) -> None:
        source, file = reading.source, self._files[reading.source]
        possible = {source.whole}
        for branch in dict.fromkeys(source.branches):
            if (
                branch.parent in possible
                and branch not in self._excluded
                and branch not in file.never
                and self._is_read_anyway(branch)
            ):
                possible.add(branch)
        wanted = [branch for branch in dict.fromkeys(source.branches) if branch in possible]
        seen = reading.branches
        while (wanted := [one for one in wanted if one not in seen]) and len(reading.alternatives) < MOST_READINGS:
            earlier = dict(macros)
            _update(earlier, reading.before)
            reading.alternatives.append(self._read(source, earlier, _choices(wanted)))
            seen = reading.alternatives[-1].branches

    def _read(self, source: Source, macros: _Table, chosen: Mapping[Branch, Branch]) -> Reading:
        """`chosen` has, by the first branch of an #if, the one to take whatever its condition says."""
        reading = Reading(source, branches={source.whole})
        run = _Run(self, reading, self._files[source], macros)
        self._open.append(source)
        is_active, position = True, source.code.start
        # For each open #if: whether the text around it is active, the branch taken so far, and the one to take.
        chains: list[tuple[bool, Branch | None, Branch | None]] = []
        for stop, step in self._files[source].steps:
            if is_active and position < stop:
                run.waiting.append(range(position, stop))
            position = stop
            if isinstance(step, _Test):
                outer, taken, forced = (is_active, None, chosen.get(step.branch)) if step.is_first else chains.pop()
                if forced or not outer or step.branch in self._excluded:
                    is_active = outer and step.branch is forced
                elif taken:
                    is_active = False
                    reading.undecided.update([step.branch] if taken in reading.undecided else [])
                else:
                    verdict = run.holds(step.condition)
                    is_active = verdict is not False
                    reading.undecided.update([step.branch] if verdict is None else [])
                chains.append((outer, step.branch if is_active else taken, forced))
                reading.branches.update([step.branch] if is_active else [])
            elif step is None:
                is_active = chains.pop()[0] if chains else True
            elif is_active:
                run.expand()
                if isinstance(step, Include):
                    self._include(run, step)
                else:
                    run.change({step.name: step} if isinstance(step, Macro) else {step: None})
        run.waiting += [range(position, source.code.stop)] * is_active
        run.expand()
        self._open.pop()
        self._finish(reading)
        return reading

    def _finish(self, reading: Reading) -> None:
        """Readings that agree share a text."""
        text, texts = reading.text, self._files[reading.source].texts
        reading.tokens = text.add_padding()
        same = next((each for each in texts if each.sites == text.sites and each.words == text.words), None)
        if same is None:
            text.pair(reading.tokens)
            texts[:] = [text, *texts[:_REMEMBERED]]
        reading.text = same or text

    def _include(self, run: "_Run", include: Include) -> None:
        source, text = run.reading.source, run.reading.text
        header = self._enter(source, include)
        if not isinstance(header, Source):
            run.change({macro.name: macro for macro in header})
            return
        once = self._files[header].once
        run.consult([once])
        run.reading.include_tokens.append(place := len(text.words))
        text.add_plain([INCLUDED], array("i", [include.token]))
        if once in run.macros or (header in self.problems and header in self._open):
            return
        if len(self._open) > DEEPEST_NESTING:
            problem = too_deep("includes nest", DEEPEST_NESTING, source.locate(include.token))
            self.problems |= dict.fromkeys(set(self._open).difference(self.problems), problem)
            return
        inner = run.reading.included[place] = self.read(header, run.macros)
        run.reading.before = inner.before | run.reading.before
        run.reading.after |= inner.after


class _Run:
    """Expands the code of one reading, and notes which macros that depends on."""

    def __init__(self, preprocessor: Preprocessor, reading: Reading, file: _File, macros: _Table) -> None:
        self.reading, self.macros, self._file = reading, macros, file
        self._problems, self._call_ends = preprocessor.problems, preprocessor.call_ends[reading.source]
        self._budget = LONGEST_EXPANSION + _GROWTH * len(reading.source.words)
        # A call may span directives, so code is expanded only when a macro is about to change.
        self.waiting: list[range] = []
        self._names = preprocessor.names

    def consult(self, names: Iterable[str]) -> None:
        before, macros = self.reading.before, self.macros
        before |= {name: macros.get(name) for name in self._names.intersection(names) if name not in before}

    def change(self, meanings: Mapping[str, Macro | None]) -> None:
        self.consult(meanings)
        self.reading.after |= meanings
        _update(self.macros, meanings)

    def holds(self, condition: Condition) -> bool | None:
        verdict, names = condition.holds(self.macros)
        self.consult(names)
        return verdict

    def expand(self) -> None:
        if not self.waiting:
            return
        text, named = self.reading.text, self._file.named
        words: list[str] = []
        starts: list[int] = []
        sites, position = array("i"), 0
        for part in self.waiting:
            shift = len(words) - part.start
            starts += [i + shift for i in named[bisect_left(named, part.start) : bisect_left(named, part.stop)]]
            words += self.reading.source.words[part.start : part.stop]
            sites += self._file.sites[part.start : part.stop]
        self.waiting = []
        consulted = set(map(words.__getitem__, starts))
        for start in starts:
            if start >= position and words[start] in self.macros and self._budget > 0:
                if position < start:
                    text.add_plain(words[position:start], sites[position:start])
                call = self._call(words, sites, start)
                text.add_call(call.words, call.sites, call.origins, sites[start])
                consulted.update(call.names)
                position = start + len(call.taken)
        text.add_plain(words[position:], sites[position:])
        self.consult(consulted)

    def _call(self, words: list[str], sites: "array[int]", start: int) -> _Call:
        call = self._file.calls.get(sites[start])
        is_same = call and call.taken == sites[start : start + len(call.taken)]
        if not (call and is_same and list(map(self.macros.get, call.names)) == call.meanings):
            call = self._file.calls[sites[start]] = self._expand_call(words, sites, start)
        return call

    def _expand_call(self, words: list[str], sites: "array[int]", start: int) -> _Call:
        """Past a limit, it gives nothing."""
        site, source, expansion = sites[start], self.reading.source, Expansion(self.macros, self._budget)
        pieces, stop = expansion.call(words, sites, start)
        names, self._budget = [*self._names & expansion.consulted], expansion.budget
        self._call_ends[site] = sites[stop - 1] + 1
        if expansion.is_too_deep:
            self._problems.setdefault(source, too_deep("macros nest", DEEPEST_NESTING, source.locate(site)))
        elif expansion.budget < 0:
            self._problems.setdefault(source, too_long(source.locate(site)))
        given, places, origins, _ = zip(*pieces, strict=True) if pieces and self._budget >= 0 else ((),) * 4
        return _Call(sites[start:stop], names, list(map(self.macros.get, names)), given, array("i", places), origins)


def _choices(wanted: list[Branch]) -> dict[Branch, Branch]:
    """As many of these as one reading can take, with the branches around them."""
    chosen: dict[Branch, Branch] = {}
    for branch in wanted:
        path = []
        while branch.parent and branch.first not in chosen:
            path.append(branch)
            branch = branch.parent
        if branch.parent is None or chosen[branch.first] is branch:
            chosen |= {each.first: each for each in path}
    return chosen


def _update(macros: _Table, meanings: Mapping[str, Macro | None]) -> None:
    for name, macro in meanings.items():
        if macro:
            macros[name] = macro
        else:
            macros.pop(name, None)
