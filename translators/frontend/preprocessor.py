"""Follows a translation unit's directives, to learn which arms are compiled and which macros exist."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from portkit.support.diagnostics import Diagnostic
from portkit.translators.frontend.conditions import Condition, condition_words
from portkit.translators.frontend.limits import DEEPEST_NESTING, over_limit
from portkit.translators.frontend.macros import Macro, definition
from portkit.translators.frontend.model import CONTINUES_IF, OPENS_IF, Branch, Include, Source

# A header without a guard may be included many times, but not so often that the walk grows exponentially.
_MOST_VISITS = 4


@dataclass(frozen=True)
class _Branch:
    arm: Branch
    condition: Condition
    first: bool


# A string undefines that macro, and None is an #endif.
_Step = _Branch | Macro | Include | str | None


class Preprocessor:
    """`enter` gives the file that an #include names, or else the macros that including it defines."""

    def __init__(
        self, enter: Callable[[Source, Include], Source | Iterable[Macro]], excluded: Container[Branch]
    ) -> None:
        self._enter, self._excluded = enter, excluded
        self._steps: dict[Source, list[_Step]] = {}
        self._once: set[Source] = set()
        self.problems: dict[Diagnostic, None] = {}

    def run(self, root: Source, predefined: Mapping[str, Macro]) -> tuple[set[Branch], dict[str, Macro]]:
        """The arms that may be compiled, and the macros at the end."""
        macros, live = dict(predefined), {root.whole}
        visits = Counter([root])
        stack = [(root, self._includes(root, macros, live))]
        while stack:
            entered, include = next(stack[-1][1], (None, None))
            if entered is None or include is None:
                stack.pop()
            elif visits[entered] >= (1 if entered in self._once else _MOST_VISITS):
                continue
            elif len(stack) > DEEPEST_NESTING:
                self.problems[over_limit("includes nest", DEEPEST_NESTING, stack[-1][0].locate(include.token))] = None
            else:
                visits[entered] += 1
                live.add(entered.whole)
                stack.append((entered, self._includes(entered, macros, live)))
        return live, macros

    def _includes(
        self, source: Source, macros: dict[str, Macro], live: set[Branch]
    ) -> Iterator[tuple[Source, Include]]:
        active = True
        # For each open #if: whether the text around it is active, and whether an arm has been chosen.
        chains: list[tuple[bool, bool]] = []
        for step in self._steps_of(source):
            if isinstance(step, _Branch):
                outer, chosen = (active, False) if step.first else chains.pop()
                verdict = outer and not chosen and step.arm not in self._excluded and step.condition.holds(macros)
                chains.append((outer, chosen or verdict is True))
                if active := verdict is not False:
                    live.add(step.arm)
            elif step is None:
                active = chains.pop()[0] if chains else True
            elif not active:
                continue
            elif isinstance(step, Macro):
                macros[step.name] = step
            elif isinstance(step, str):
                macros.pop(step, None)
            elif isinstance(entered := self._enter(source, step), Source):
                yield entered, step
            else:
                macros.update((macro.name, macro) for macro in entered)

    def _steps_of(self, source: Source) -> list[_Step]:
        if source not in self._steps:
            steps = self._steps[source] = []
            includes = {include.directive.start: include for include in source.includes}
            for directive, arm in zip(source.directives, source.branches, strict=True):
                keyword, first = directive.keyword, source.words[directive.tokens.start]
                if (keyword in OPENS_IF or keyword in CONTINUES_IF) and arm.directive is directive:
                    steps.append(_Branch(arm, Condition(condition_words(source, directive)), keyword in OPENS_IF))
                elif keyword in ("endif", "undef"):
                    steps.append(first if keyword == "undef" else None)
                elif keyword == "define":
                    steps.append(definition(source, directive))
                elif (keyword, first) == ("pragma", "once"):
                    self._once.add(source)
                elif directive.start in includes:
                    steps.append(includes[directive.start])
        return self._steps[source]
