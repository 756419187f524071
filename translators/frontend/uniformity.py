"""Whether an expression has one value in all the threads of a block that reach it together.

It follows assignments, branches, arguments and results, and takes a read of shared memory at one address to be a
broadcast. Each function is followed once, however many calls it has.
"""

from enum import IntEnum
from functools import cached_property

from portkit.translators.frontend import dependence, syntax
from portkit.translators.frontend.calls import CallGraph, CallSite
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.dependence import INDEX, LANE, UNKNOWN, WARP, either, of_parameter, scrambled
from portkit.translators.frontend.flow import Flow, Summary
from portkit.translators.frontend.graphs import components
from portkit.translators.frontend.slices import Slices
from portkit.translators.frontend.syntax import Node

# By its place, at which the object of a method comes first.
_Parameter = tuple[Declaration, int]


class Variation(IntEnum):
    UNIFORM = 0
    UNKNOWN = 1
    # From warp to warp, but not within one; and from lane to lane.
    BY_WARP = 2
    BY_LANE = 3


class Uniformity:
    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._flows: dict[Declaration, Flow] = {}
        self._slices = Slices(graph)
        self._values: dict[Node, int] = {}
        # What any call passes.
        self._arguments: dict[_Parameter, int] = {}

    def of(self, function: Declaration, node: Node) -> Variation:
        value = self._dependence(function, node)
        if value & (INDEX | LANE):
            return Variation.BY_LANE
        return Variation.BY_WARP if value & WARP else Variation.UNKNOWN if value else Variation.UNIFORM

    def is_thread_index(self, function: Declaration, node: Node, across_rows: bool) -> bool:
        """Whether it is `threadIdx.x` plus an offset. With `across_rows`, the offset must depend on the row."""
        return self._dependence(function, node) in ((INDEX | WARP,) if across_rows else (INDEX, INDEX | WARP))

    def _dependence(self, function: Declaration, node: Node) -> int:
        value = self._value(function, node)
        self._follow_calls([(function, place) for place in dependence.parameters_in(value)])
        return self._with_arguments(function, value)

    def _value(self, function: Declaration, node: Node) -> int:
        """In terms of the function's parameters."""

        def summary_of(callee: Declaration) -> Summary:
            return self._summary(callee) if self._is_plain(callee) else self._flow(callee).summary

        if isinstance(node, syntax.Literal):
            return 0
        if node not in self._values:
            kept = None if function in self._flows else self._slices.of(function, node)
            flow = Flow(self._graph, function, summary_of, kept) if kept else self._flow(function)
            self._values[node] = flow.values.get(node, UNKNOWN)
        return self._values[node]

    @cached_property
    def _sees_threads(self) -> set[Declaration]:
        telling = set(filter(dependence.THREAD_WORDS.fullmatch, self._graph.words))
        return self._graph.reaching(telling)

    def _is_plain(self, function: Declaration) -> bool:
        """It knows nothing of threads, and gives one number or a constant, so its head says all that matters."""
        if function in self._sees_threads:
            return False
        kinds, result = (each.type for each in function.signature.parameters), function.signature.result
        if any(
            (each.is_reference or each.pointers or each.lengths) and "const" not in each.qualifiers for each in kinds
        ):
            return False
        has_object = self._graph.scopes.class_of(function) and not function.has("static")
        return function.has("constexpr") or (isinstance(result.base, str) and result.base != "auto" and not has_object)

    def _flow(self, function: Declaration) -> Flow:
        def callees(caller: Declaration) -> list[Declaration]:
            return [
                each for each in self._graph.callees(caller) if each not in self._flows and not self._is_plain(each)
            ]

        if function not in self._flows:
            for group in components([function], callees):
                for each in group:
                    self._flows[each] = Flow(self._graph, each, self._summary)
        return self._flows[function]

    def _summary(self, function: Declaration) -> Summary:
        if function in self._flows:
            return self._flows[function].summary
        given = scrambled(either(map(of_parameter, range(len(function.signature.parameters) + 1))))
        # One that is not plain calls itself, as a template does that unrolls a loop.
        return Summary(given | UNKNOWN * (function in self._sees_threads))

    def _follow_calls(self, parameters: list[_Parameter]) -> None:
        def passed(parameter: _Parameter) -> list[tuple[Declaration, int]]:
            return [(site.caller, self._passed(site, parameter[1])) for site in self._graph.callers(parameter[0])]

        def outer(parameter: _Parameter) -> list[_Parameter]:
            found = ((caller, at) for caller, value in passed(parameter) for at in dependence.parameters_in(value))
            return [each for each in found if each not in self._arguments]

        for group in components([each for each in parameters if each not in self._arguments], outer):
            for each in group:
                values = [self._with_arguments(caller, value) for caller, value in passed(each)]
                self._arguments[each] = either(values) if values else UNKNOWN

    def _with_arguments(self, function: Declaration, value: int) -> int:
        places = range(max(dependence.parameters_in(value), default=-1) + 1)
        return dependence.substituted(value, [self._arguments.get((function, at), UNKNOWN) for at in places])

    def _passed(self, site: CallSite, place: int) -> int:
        if place:
            return either(self._value(site.caller, each) for each in site.arguments[place - 1 : place])
        callee = site.node.callee if isinstance(site.node, syntax.Call) else None
        if isinstance(callee, syntax.Name) and not callee.local:
            return of_parameter(0) if self._graph.scopes.class_of(site.caller) else 0
        return self._value(site.caller, callee.owner if isinstance(callee, syntax.Member) else callee) if callee else 0
