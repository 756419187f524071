"""Where the threads of a block, or the lanes of a warp, wait for each other."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from portkit.translators.frontend import syntax
from portkit.translators.frontend.calls import CallGraph, callee_word
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import is_dependent, type_of, type_word
from portkit.translators.frontend.graphs import components, reachable
from portkit.translators.frontend.guards import guards
from portkit.translators.frontend.syntax import Call, Member, Name, Node
from portkit.translators.frontend.values import constant
from portkit.translators.frontend.variables import ancestors, lambda_around

BARRIERS = frozenset({"__syncthreads", "__syncthreads_or", "__syncthreads_and", "__syncthreads_count"})
GRID_GROUPS = frozenset({"grid_group", "this_grid"})
EVERY_LANE = 0xFFFFFFFF
_BLOCK_GROUPS = GRID_GROUPS | {"thread_block", "this_thread_block"}
_CUB_BLOCKS = frozenset({"BlockReduce", "BlockScan", "BlockExchange", "BlockRadixSort"})
_CUB_METHOD = re.compile(r"Sum|Reduce|(?:In|Ex)clusive(?:Sum|Scan)|Sort\w*|BlockedTo\w+|\w+ToBlocked")
_PTX_BARRIER = re.compile(
    r"(?<![\w.])bar(?:rier)?\.(?:cta\.)?(?:sync|red)(?:\.\w+)*\s*(?:%\w+\s*,\s*)?0\b(?!\s*,\s*\d)"
)
_COLLECTIVE = re.compile(r"__(?:shfl\w*|ballot|any|all|uni|match_\w+|reduce_\w+)_sync|__syncwarp")


@dataclass(frozen=True)
class Meeting:
    """A call or an asm statement at which threads wait."""

    node: Node
    # CUDA's function that does it. For a warp's, the lanes that it names, if that can be told.
    name: str
    mask: int | None = None
    # It is within a function or a lambda that this calls; and that may not always get to it.
    is_indirect: bool = False
    is_conditional: bool = False


class _Meetings:
    """Of one kind, in each function. `direct` finds those that a function itself holds."""

    def __init__(self, graph: CallGraph, words: set[str], direct: Callable[[Declaration], Iterator[Meeting]]) -> None:
        self._graph, self._direct = graph, direct
        # No other function has any.
        self.candidates = graph.reaching(words)
        self._found: dict[Declaration, list[Meeting]] = {}
        self._offered: dict[Declaration, list[Meeting]] = {}

    def __call__(self, function: Declaration) -> list[Meeting]:
        def callees(caller: Declaration) -> list[Declaration]:
            targets = (each for site in self._graph.sites_among(caller, self.candidates) for each in site.targets)
            return [each for each in targets if each in self.candidates and each not in self._found]

        if function in self.candidates and function not in self._found:
            for group in components([function], callees):
                for each in group:
                    self._found[each] = sorted(self._gather(each), key=lambda meeting: meeting.node.token)
                    self._offered[each] = _distinct(each, self._found[each])
        return self._found.get(function, [])

    def _gather(self, function: Declaration) -> list[Meeting]:
        found = list(self._direct(function))
        for site in self._graph.sites_among(function, self.candidates):
            offered = [self._offered.get(each, []) for each in site.targets]
            for inner in {(each.name, each.mask): each for meetings in offered for each in meetings}.values():
                found.append(Meeting(site.node, inner.name, inner.mask, True, inner.is_conditional or not all(offered)))
        return reachable(found, lambda meeting: _calls_of_lambda(function, meeting))


def _distinct(function: Declaration, meetings: list[Meeting]) -> list[Meeting]:
    """What a caller meets. Of a warp's, those of all its lanes."""
    found: dict[str, Meeting] = {}
    for each in meetings:
        if each.mask == EVERY_LANE or not _COLLECTIVE.fullmatch(each.name):
            is_conditional = each.is_conditional or any(
                isinstance(around, syntax.If | syntax.Switch | syntax.Conditional)
                for around in ancestors(function, each.node)
            )
            if each.name not in found or not is_conditional:
                found[each.name] = Meeting(each.node, each.name, each.mask, True, is_conditional)
    return list(found.values())


def _calls_of_lambda(function: Declaration, meeting: Meeting) -> Iterator[Meeting]:
    """Where the lambda that holds it is called, or handed to a function."""
    closure = lambda_around(function, meeting.node)
    holder = closure and function.parents.get(closure)
    uses = function.uses.get(holder, []) if isinstance(holder, syntax.Variable) else [closure] if closure else []
    for use in uses:
        if isinstance(call := function.parents.get(use), Call):
            yield Meeting(call, meeting.name, meeting.mask, True, any(guards(function, meeting.node)))


class Synchronization:
    def __init__(self, graph: CallGraph) -> None:
        self._graph, self._scopes = graph, graph.scopes

    @cached_property
    def barriers(self) -> _Meetings:
        words = {word for word in self._graph.words if word[0] == '"' and "bar" in word} | {"sync", *BARRIERS}
        return _Meetings(self._graph, words | set(filter(_CUB_METHOD.fullmatch, self._graph.words)), self._barriers)

    @cached_property
    def collectives(self) -> _Meetings:
        return _Meetings(self._graph, set(filter(_COLLECTIVE.fullmatch, self._graph.words)), self._collectives)

    def _barriers(self, function: Declaration) -> Iterator[Meeting]:
        for call in function.find(Call):
            word, callee = callee_word(call), call.callee
            if (word in BARRIERS and isinstance(callee, Name)) or (
                word == "sync" and self.groups(function, call) & _BLOCK_GROUPS
            ):
                yield Meeting(call, word)
            elif (
                isinstance(callee, Member)
                and _CUB_METHOD.fullmatch(word)
                and self._types(function, callee.owner) & _CUB_BLOCKS
            ):
                yield Meeting(call, word, is_indirect=True)
        for statement in function.find(syntax.Assembly):
            if _PTX_BARRIER.search(statement.text.replace("\\n", " ").replace("\\t", " ")):
                yield Meeting(statement, "bar.red" if "bar.red" in statement.text else "bar.sync")

    def groups(self, function: Declaration, call: Call) -> set[str]:
        """The types of cooperative group that `group.sync()` or `sync(group)` may be given."""
        group = call.callee.owner if isinstance(call.callee, Member) else next(iter(call.arguments), None)
        return self._types(function, group) if group else set()

    def _types(self, function: Declaration, node: Node) -> set[str]:
        """A parameter that takes any group has the types of its arguments."""

        def passed(place: tuple[Declaration, Node]) -> Iterator[tuple[Declaration, Node]]:
            callee, value = place
            kind, parameters = type_of(self._scopes, value, callee), callee.signature.parameters
            if (
                isinstance(value, Name)
                and value.local in parameters
                and (is_dependent(kind) or type_word(kind) == "thread_group")
            ):
                at = parameters.index(value.local)
                yield from (
                    (site.caller, each) for site in self._graph.callers(callee) for each in site.arguments[at : at + 1]
                )
            elif isinstance(value, Name) and value.local and value.local.initial and type_word(kind) == "thread_group":
                yield callee, value.local.initial

        return {type_word(type_of(self._scopes, value, at)) for at, value in reachable([(function, node)], passed)}

    def _collectives(self, function: Declaration) -> Iterator[Meeting]:
        for call in function.find(Call):
            if isinstance(call.callee, Name) and _COLLECTIVE.fullmatch(call.callee.word):
                mask = constant(self._scopes, call.arguments[0], function) if call.arguments else EVERY_LANE
                yield Meeting(call, call.callee.word, mask and mask & EVERY_LANE)
