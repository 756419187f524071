"""Code that one thread of a block runs alone, as under `if (threadIdx.x == 0)`."""

import functools
from collections.abc import Iterator, Sequence

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import arguments_of, callee_word
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.guards import guards
from portkit.translators.frontend.syntax import Binary, Member, Name, Node, Unary
from portkit.translators.frontend.uniformity import Variation
from portkit.translators.frontend.values import constant
from portkit.translators.frontend.variables import ancestors, changes_of

_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_DEEPEST = 16


def leader_at(analysis: Analysis, function: Declaration, node: Node) -> str | None:
    """The index of the only thread that gets here, as it is written. None if several may."""

    @functools.cache
    def own(function: Declaration, node: Node) -> str | None:
        return _own_leader(analysis, function, node)

    def outer(place: tuple[Declaration, Node]) -> Iterator[tuple[Declaration, Node]]:
        if own(*place) is None:
            sites = list(analysis.calls.callers(place[0]))
            is_open.extend([] if sites else [place])
            yield from ((site.caller, site.node) for site in sites)

    is_open: list[tuple[Declaration, Node]] = []
    leaders = {own(*place) for place in reachable([(function, node)], outer)} - {None}
    return leaders.pop() if len(leaders) == 1 and not is_open else None


def _own_leader(analysis: Analysis, function: Declaration, node: Node) -> str | None:
    pinned = [
        each for test, holds in _conditions(function, node) for each in _pinned(analysis, function, test, holds, 0)
    ]
    axes = {axis for home in {home for home, _, _ in pinned} for axis in _other_axes(analysis, home)}
    axes -= {each.name.word for _, each, _ in pinned if isinstance(each, Member)}
    for home, index, value in pinned:
        # Where the block has rows, the index must count through them, or the row be pinned too.
        if analysis.uniformity.is_thread_index(home, index, across_rows=bool(axes)):
            return value
    return None


def _other_axes(analysis: Analysis, function: Declaration) -> set[str]:
    """Those beside x along which its block may extend, going by its callers' code and by their launches."""
    words, found = function.text.words, set()
    for caller in reachable([function], lambda each: (site.caller for site in analysis.calls.callers(each))):
        found |= {words[i + 2] for i in caller.text.among(["threadIdx"], caller.tokens)}
        for host, launch in analysis.calls.launches(caller):
            sizes = zip("xyz", _sizes(launch.configuration[1]) if launch.configuration[1:] else (), strict=False)
            found |= {axis for axis, size in sizes if constant(analysis.scopes, size, host) != 1}
    return found & {"y", "z"}


def _sizes(block: Node) -> Sequence[Node]:
    """Those that are written out, in place or where a variable is declared."""
    if isinstance(block, Name) and block.local and block.local.initial:
        block = block.local.initial
    if isinstance(block, syntax.Call) and callee_word(block) == "dim3":
        return arguments_of(block)
    return block.items if isinstance(block, syntax.Braces) else ()


def _conditions(function: Declaration, node: Node) -> Iterator[tuple[Node, bool]]:
    """Each test on the way here, and how it came out."""
    for guard in guards(function, node):
        match guard.control:
            case syntax.If(if_true=first) | syntax.Conditional(if_true=first):
                yield guard.test, guard.part is first
            case Binary(operator=operator):
                yield guard.test, operator == "&&"
    for around in ancestors(function, node):
        for each in around.statements[: around.statements.index(node)] if isinstance(around, syntax.Block) else ():
            if isinstance(each, syntax.If) and not each.if_false:
                last = each.if_true.statements[-1:] if isinstance(each.if_true, syntax.Block) else [each.if_true]
                yield from (
                    (each.test, False) for jump in last if isinstance(jump, syntax.Jump) and jump.keyword != "goto"
                )
        node = around


def _pinned(
    analysis: Analysis, function: Declaration, test: Node, holds: bool, depth: int
) -> Iterator[tuple[Declaration, Node, str]]:
    """The expressions that have one value if the test comes out so, each with its function and that value."""
    match test:
        case Unary(operator="!"):
            yield from _pinned(analysis, function, test.operand, not holds, depth)
        case Binary(operator="&&" | "||") if holds == (test.operator == "&&"):
            for part in (test.left, test.right):
                yield from _pinned(analysis, function, part, holds, depth)
        case Binary(operator=written) if written in _OPPOSITE:
            operator = written if holds else _OPPOSITE[written]
            bound = constant(analysis.scopes, test.right, function)
            if (operator, bound) in (("<", 1), ("<=", 0)):
                yield function, test.left, "0"
            for index, other in ((test.left, test.right), (test.right, test.left)) if operator == "==" else ():
                if analysis.uniformity.of(function, other) is Variation.UNIFORM:
                    spelled = function.text.words[other.tokens.start : other.tokens.stop]
                    yield function, index, "".join(spelled).strip("()uU")
        case Name(local=syntax.Variable(initial=Node() as initial) as flag) if flag.type.base in ("bool", "auto"):
            if depth < _DEEPEST and flag.declarator and not changes_of(function, flag):
                yield from _pinned(analysis, function, initial, holds, depth + 1)
        case syntax.Call() if depth < _DEEPEST and (returned := _only_result(analysis, function, test)):
            yield from _pinned(analysis, *returned, holds, depth + 1)
        case _ if not holds:
            yield function, test, "0"


def _only_result(analysis: Analysis, function: Declaration, call: syntax.Call) -> tuple[Declaration, Node] | None:
    """The function that it calls and what that returns, if it is a test that does nothing else."""
    targets = analysis.calls.targets(call, function)
    match targets[0].function.body.statements if len(targets) == 1 else ():
        case (syntax.Jump(value=Node() as value),) if targets[0].signature.result.base == "bool":
            return targets[0], value
    return None
