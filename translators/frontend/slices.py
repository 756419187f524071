"""The few statements that decide a value, where they can be told without following the whole function.

Most tests of loops and branches read only constants and counters.
"""

from portkit.translators.frontend import syntax
from portkit.translators.frontend.calls import CallGraph
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Binary, Call, Name, Node, Unary, Variable
from portkit.translators.frontend.variables import ancestors, target_of

_MOST_VARIABLES = 64


class Slices:
    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._statements: dict[Variable, list[Node] | None] = {}

    def of(self, function: Declaration, node: Node) -> syntax.Block | None:
        """It ends in the node. None if something else in the function may bear on that."""
        has_fields = bool(self._graph.scopes.class_of(function))
        found: list[Node] = [node]
        seen: set[Variable] = set()
        for each in (inner for statement in found for inner in syntax.walk(statement)):
            if isinstance(each, syntax.Lambda) or (isinstance(each, Name) and has_fields and not each.local):
                return None
            if isinstance(each, Name) and (variable := each.local) and variable not in seen:
                seen.add(variable)
                if variable not in self._statements:
                    self._statements[variable] = self._deciding(function, variable)
                if (statements := self._statements[variable]) is None or len(seen) > _MOST_VARIABLES:
                    return None
                found += statements
        return syntax.Block(node.token, (*sorted(found[1:], key=lambda each: each.token), node))

    def _deciding(self, function: Declaration, variable: Variable) -> list[Node] | None:
        kind, is_outer = variable.type, variable.token < function.brace
        if kind.qualifiers & {"__shared__", "typedef"} or function.template_scope.get(variable.name) is variable:
            return []
        is_constant = bool(kind.qualifiers & {"const", "constexpr"})
        if (kind.is_reference or kind.lengths or kind.pointers) and not (is_constant and is_outer):
            return None
        if not (is_outer or variable.declarator):
            return None
        own: list[Node] = [] if is_outer else [variable]
        uses = [] if is_constant and not kind.pointers else function.uses.get(variable, [])
        changes = [use for use in uses if not self._is_read(function, use)]
        if not changes:
            return own
        loop = next((each for each in ancestors(function, variable) if isinstance(each, syntax.Loop)), None)
        if not (loop and loop.step and loop.start and variable.token in loop.start.tokens):
            return None
        if any(use.token not in loop.step.tokens for use in changes):
            return None
        at = loop.step.token
        return [variable, syntax.Loop(at, syntax.Literal(at, "true"), loop.step, syntax.Block(at, ()), True, None)]

    def _is_read(self, function: Declaration, use: Name) -> bool:
        match around := function.parents.get(use):
            case Binary(operator="[]") if around.left is use:
                return use.local is not None and "const" in use.local.type.qualifiers
            case Binary() | Unary(operator="-" | "+" | "!" | "~"):
                return target_of(around) is not use and around.operator != ","
            case Variable(type=kind) | syntax.Cast(type=kind):
                return not kind.is_reference
            case Call() if use is not around.callee and not (isinstance(around.callee, Name) and around.callee.local):
                at = around.arguments.index(use)
                taken = (each.signature.parameters[at : at + 1] for each in self._graph.targets(around, function))
                return all(one and (not one[0].type.is_reference or "const" in one[0].type.qualifiers) for one in taken)
        return isinstance(around, syntax.If | syntax.Loop | syntax.Switch)
