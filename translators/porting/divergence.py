"""Barriers and warp functions under branches. Where lanes run in step, one branch runs after the other."""

from collections.abc import Iterator

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.guards import Guard, guards
from portkit.translators.frontend.synchronization import Meeting
from portkit.translators.frontend.syntax import Node
from portkit.translators.frontend.uniformity import Variation
from portkit.translators.frontend.variables import ancestors, lambda_around
from portkit.translators.porting.draft import PortDraft

ALLOW = "If a block's threads all go the same way, add `// portkit: allow divergent-barrier`"


def barriers_in(draft: PortDraft, function: Declaration) -> list[Meeting]:
    return [each for each in draft.analysis.synchronization.barriers(function) if draft.is_ported_node(each.node)]


def describe(draft: PortDraft, guard: Guard) -> str:
    line = draft.line_of(guard.control)
    if guard.is_loop:
        return f"this barrier is in the loop on line {line}, whose count depends on the thread"
    return f"this barrier is under the branch on line {line}, which depends on the thread"


def check_barriers(draft: PortDraft) -> None:
    """For hardware whose barrier, as NVIDIA's, does not wait for the threads that have ended."""
    uniformity = draft.analysis.uniformity
    for function in draft.device_functions(draft.analysis.synchronization.barriers.candidates):
        judged: set[Node] = set()
        for barrier in (barriers := barriers_in(draft, function)):
            for guard in guards(function, barrier.node):
                if guard.control in judged:
                    break
                judged.add(guard.control)
                is_doubtful = guard.is_loop or barrier.is_conditional
                if (is_doubtful and not function.outermost.is_live) or uniformity.of(
                    function, guard.test
                ) < Variation.BY_WARP:
                    continue
                if is_doubtful:
                    help = "check that a block's threads all reach it equally often"
                    draft.report_node("warning", "divergent-barrier", barrier.node, describe(draft, guard), help)
                elif not _others_end(draft, function, guard, barriers):
                    message, help = describe(draft, guard), f"move it out. {ALLOW}"
                    draft.report_node("error", "divergent-barrier", barrier.node, message, help, [guard.test])


def _others_end(draft: PortDraft, function: Declaration, guard: Guard, barriers: list[Meeting]) -> bool:
    """Whether the threads that skip a branch get to no other barrier, as if they had returned ahead of it."""
    if not isinstance(guard.control, syntax.If) or guard.control.if_false:
        return False

    def callers(place: tuple[Declaration, Node]) -> Iterator[tuple[Declaration, Node]]:
        if (calls := _calls_of_lambda(*place)) is not None:
            return ((place[0], call) for call in calls)
        return ((site.caller, site.node) for site in draft.analysis.calls.callers(place[0]))

    start: tuple[Declaration, Node] = function, guard.control
    for caller, node in reachable([start], callers):
        last = (barriers if caller is function else draft.analysis.synchronization.barriers(caller))[-1:]
        closure = lambda_around(caller, node)
        if closure:
            last = [
                each for each in draft.analysis.synchronization.barriers(caller) if each.node.token in closure.tokens
            ]
        is_repeated = any(isinstance(each, syntax.Loop) for each in ancestors(caller, node))
        is_repeated |= _calls_of_lambda(caller, node) == []
        if is_repeated or any(each.node.token >= node.tokens.stop for each in last) or "goto" in caller.vocabulary:
            return False
    return True


def _calls_of_lambda(function: Declaration, node: Node) -> list[Node] | None:
    """Of the one around a node, if there is one. Empty if it is handed on, and so may be called anywhere."""
    if (closure := lambda_around(function, node)) is None:
        return None
    holder = function.parents.get(closure)
    uses = function.uses.get(holder, []) if isinstance(holder, syntax.Variable) else [closure]
    calls = [call for use in uses if isinstance(call := function.parents.get(use), syntax.Call) and call.callee is use]
    return [*calls] if len(calls) == len(uses) else []


def check_collectives(draft: PortDraft) -> None:
    collectives = draft.analysis.synchronization.collectives
    for function in draft.device_functions(collectives.candidates):
        if function.vocabulary.isdisjoint(("if", "?", "switch")):
            continue
        calls = [each for each in collectives(function) if each.mask and draft.is_ported_node(each.node)]
        first_in: dict[tuple[Node, str, int | None], tuple[Node | int, Meeting]] = {}
        for call in calls if len(calls) > 1 else ():
            for control, test, branch in _branches_around(function, call.node):
                other_branch, other = first_in.setdefault((control, call.name, call.mask), (branch, call))
                if other_branch != branch and draft.analysis.uniformity.of(function, test) is Variation.BY_LANE:
                    message = (
                        f"this `{call.name}` meets one in another branch from line {draft.line_of(control)}; "
                        f"on {draft.language.hardware} they cannot"
                    )
                    help = "choose the operands in the branch, and make one call after it"
                    draft.report_node("error", "paired-collective", call.node, message, help, [test, other.node])


def _branches_around(function: Declaration, node: Node) -> Iterator[tuple[Node, Node, Node | int]]:
    """Each statement that parts the lanes on their way here, its test, and something that tells its branches apart."""
    for around in ancestors(function, node):
        match around:
            case syntax.If(is_constexpr=False) | syntax.Conditional() if node is not around.test:
                yield around, around.test, node
            case syntax.Block():
                earlier = around.statements[: around.statements.index(node)]
                if isinstance(switch := function.parents.get(around), syntax.Switch):
                    yield switch, switch.value, sum(isinstance(each, syntax.Case) for each in earlier)
                for each in (each for each in earlier if isinstance(each, syntax.If) and not each.if_false):
                    if not each.is_constexpr and (
                        _returns(each) or (each is earlier[-1] and _is_opposite(function, each, node))
                    ):
                        yield each, each.test, around
        node = around


def _returns(branch: syntax.If) -> bool:
    """What follows it is then its other branch."""
    body = branch.if_true
    last = body.statements[-1] if isinstance(body, syntax.Block) and body.statements else body
    return isinstance(last, syntax.Jump) and last.keyword == "return"


def _is_opposite(function: Declaration, branch: syntax.If, following: Node) -> bool:
    """Two tests of the same things that differ in their operators or numbers."""
    if not isinstance(following, syntax.If):
        return False
    first, second = (
        function.text.words[each.test.tokens.start : each.test.tokens.stop] for each in (branch, following)
    )
    return (
        first != second
        and {*filter(str.isidentifier, first)} == {*filter(str.isidentifier, second)}
        and "<" not in {*first} & {*second}
    )
