"""The few statements that decide a value, so that the whole function need not be followed.

Most tests of loops and branches read only constants and counters.
"""

from collections.abc import Iterator

from portkit.translators.frontend import syntax
from portkit.translators.frontend.calls import CallGraph
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Binary, Call, Name, Node, Unary, Variable
from portkit.translators.frontend.variables import ancestors, target_of

_LARGEST = 600
_CONTROLS = syntax.If | syntax.Loop | syntax.Switch
_OPAQUE = syntax.Lambda | syntax.Unreadable


class Slices:
    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._deciding: dict[Variable, list[Node]] = {}

    def of(self, function: Declaration, node: Node) -> dict[Node, bool] | None:
        """Each node that bears on it is true, and one that only holds it is false. None if that cannot be told."""
        if "goto" in function.vocabulary or self._graph.scopes.class_of(function):
            return None
        around = list(ancestors(function, node))
        kept = dict.fromkeys(around, False)
        pending = [node, *(each for each in around if isinstance(each, _CONTROLS | _OPAQUE))]
        while pending:
            if kept.get(each := pending.pop()):
                continue
            kept[each] = True
            if isinstance(each, _OPAQUE) or len(kept) > _LARGEST:
                return None
            pending += self._needs(function, each)
            if each is not node and each in function.parents:
                pending.append(function.parents[each])
        return kept

    def _needs(self, function: Declaration, node: Node) -> Iterator[Node]:
        if isinstance(node, _CONTROLS):
            bodies = (node.if_true, node.if_false) if isinstance(node, syntax.If) else (node.body,)
            yield from (each for each in syntax.children(node) if each not in bodies)
            yield from (jump for jump in function.find(syntax.Jump) if jump.token in node.tokens)
        elif not isinstance(node, syntax.Block | syntax.Declarations):
            yield from syntax.children(node)
        if variable := node.local if isinstance(node, Name) else node if isinstance(node, Variable) else None:
            if variable not in self._deciding:
                self._deciding[variable] = self._changes(function, variable)
            yield from self._deciding[variable]

    def _changes(self, function: Declaration, variable: Variable) -> list[Node]:
        """Its declaration, and the expressions that may do more than read it."""
        kind = variable.type
        if kind.qualifiers & {"__shared__", "typedef"} or function.template_scope.get(variable.name) is variable:
            return []
        is_constant = kind.qualifiers & {"const", "constexpr"} and not kind.pointers
        uses = [] if is_constant else function.uses.get(variable, [])
        changes = (function.parents.get(use) for use in uses if not self._is_read(function, use))
        return [*[variable] * (variable in function.parents), *filter(None, changes)]

    def _is_read(self, function: Declaration, use: Name) -> bool:
        is_const = use.local is not None and "const" in use.local.type.qualifiers
        if use.local and (use.local.type.pointers or use.local.type.lengths) and not is_const:
            return False
        match around := function.parents.get(use):
            case Binary(operator="[]") if around.left is use:
                return is_const
            case Binary() | Unary(operator="-" | "+" | "!" | "~"):
                return target_of(around) is not use and around.operator != ","
            case Variable(type=kind) | syntax.Cast(type=kind):
                return not kind.is_reference
            case Call() if use is not around.callee and not (isinstance(around.callee, Name) and around.callee.local):
                at = around.arguments.index(use)
                taken = (each.signature.parameters[at : at + 1] for each in self._graph.targets(around, function))
                return all(one and (not one[0].type.is_reference or "const" in one[0].type.qualifiers) for one in taken)
        return isinstance(around, _CONTROLS)
