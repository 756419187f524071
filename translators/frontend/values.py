"""The value of an integer expression, as far as constants and sizeof decide it."""

import math
import re

from portkit.translators.frontend import syntax
from portkit.translators.frontend.constants import Value, apply, integer
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of, type_word, variable_of
from portkit.translators.frontend.scopes import Scopes
from portkit.translators.frontend.syntax import Name, Node, TypeName
from portkit.translators.frontend.variables import changes_of

WARP = 32
_SCALARS = {"char": 1, "bool": 1, "short": 2, "half": 2, "bfloat16": 2, "int": 4, "unsigned": 4, "float": 4}
_SCALARS |= {"long": 8, "longlong": 8, "double": 8, "size_t": 8}
_MOST_LOOKUPS = 64


def constant(scopes: Scopes, node: Node, at: Declaration) -> Value:
    return _Evaluation(scopes).value(node, at)


def size_of(scopes: Scopes, kind: TypeName, at: Declaration) -> Value:
    """Of arithmetic types, their vectors, and arrays of those."""
    return _Evaluation(scopes).size(kind, at)


def _scalar_size(words: list[str]) -> Value:
    name = next((word for word in ("long", "short") if word in words and "double" not in words), "".join(words[-1:]))
    name = name.removeprefix("__").removeprefix("nv_")
    if fixed := re.fullmatch(r"u?int(8|16|32|64)_t", name):
        return int(fixed[1]) // 8
    vector = re.fullmatch(r"u?(\w+?)([1-4])", name)
    return _SCALARS.get(name) or (_SCALARS[vector[1]] * int(vector[2]) if vector and vector[1] in _SCALARS else None)


class _Evaluation:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes, self._lookups = scopes, 0

    def value(self, node: Node, at: Declaration) -> Value:
        match node:
            case syntax.Literal():
                return {"true": 1, "false": 0}.get(node.text, integer(node.text))
            case syntax.Unary(operator="sizeof", operand=operand):
                is_type = isinstance(operand, Name) and not variable_of(self._scopes, operand, at)
                kind = operand if isinstance(operand, TypeName) else type_of(self._scopes, operand, at)
                return self.size(TypeName(node.token, operand) if is_type else kind, at)
            case syntax.Unary(operator="!" | "~" | "-" | "+"):
                return apply(f"u{node.operator}", [self.value(node.operand, at)])
            case syntax.Binary() if node.operator not in (",", "[]", *syntax.ASSIGNMENTS):
                return apply(node.operator, [self.value(node.left, at), self.value(node.right, at)])
            case syntax.Conditional():
                return apply(":", [self.value(each, at) for each in (node.test, node.if_true, node.if_false)])
            case (
                syntax.Cast(operand=inner)
                | syntax.Call(callee=TypeName(), arguments=(inner,))
                | syntax.Braces(items=(inner,))
            ):
                return self.value(inner, at)
            case Name():
                return self._named(node, at)
            case TypeName(base=Name() as name):  # As the grammar takes any name among a template's arguments.
                return self._named(name, at)
        return None

    def _named(self, name: Name, at: Declaration) -> Value:
        """A constant, or a function's variable that is given a value once."""
        self._lookups += 1
        if self._lookups > _MOST_LOOKUPS:
            return None
        enumerations = (node for each in self._scopes.look_up(name, at) for node in each.nodes)
        for node in (node for node in enumerations if isinstance(node, syntax.Enumeration)):
            initial = next((each.initial for each in node.enumerators if each.name == name.word), None)
            return self.value(initial, self._scopes.program.holding(node.token)) if initial else None
        if (found := variable_of(self._scopes, name, at)) is None:
            return WARP if name.word == "warpSize" else None
        variable, home = found
        is_constant = not variable.type.qualifiers.isdisjoint(("const", "constexpr"))
        is_parameter = variable in home.signature.parameters or variable in home.template_scope.values()
        if variable.initial is None or is_parameter or variable.type.pointers:
            return None
        is_fixed = is_constant or (name.local and home.shape == "function" and not changes_of(home, variable))
        return self.value(variable.initial, home) if is_fixed else None

    def size(self, written: TypeName | None, at: Declaration) -> Value:
        if written is None:
            return None
        kind = self._scopes.resolve(written)
        sizes = [length and self.value(length, at) for length in kind.lengths]
        sizes.append(8 if kind.pointers else _scalar_size(type_word(kind).split()))
        return None if None in sizes else math.prod(size or 0 for size in sizes)
