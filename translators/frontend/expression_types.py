"""The types of expressions, as far as declarations tell them. Templates are not instantiated."""

from dataclasses import replace

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.scopes import Scopes
from portkit.translators.frontend.syntax import Name, Node, TypeName, Variable

_MOST_STEPS = 32


def variable_of(
    scopes: Scopes, node: Node, at: Declaration, steps: int = _MOST_STEPS
) -> tuple[Variable, Declaration] | None:
    """The variable or the field that a name or a member means, and where it is declared."""
    if isinstance(node, Name):
        if node.local:
            return node.local, at
        word, found = node.word, scopes.look_up(node, at)
    elif isinstance(node, syntax.Member):
        word = node.name.word
        found = scopes.members(classes_of(scopes, node.owner, at, steps - 1), word, at)
    else:
        return None
    return next(((one, each) for each in found for one in each.variables if one.name == word), None)


def classes_of(scopes: Scopes, node: Node, at: Declaration, steps: int = _MOST_STEPS) -> list[Declaration]:
    if isinstance(node, syntax.Unary) and isinstance(node.operand, Name) and node.operand.word == "this":
        return scopes.class_of(at)
    kind = type_of(scopes, node, at, steps)
    return scopes.classes(kind) if kind and not kind.pointers + len(kind.lengths) else []


def type_of(scopes: Scopes, node: Node, at: Declaration, steps: int = _MOST_STEPS) -> TypeName | None:
    """With aliases resolved. The result of a function that nothing declares has that function's name for a type."""
    if steps < 0:
        return None
    match node:
        case Name() | syntax.Member() if found := variable_of(scopes, node, at, steps):
            variable, home = found
            if variable.type.base == "auto" and variable.initial and not variable.type.is_function:
                return type_of(scopes, variable.initial, home, steps - 1)
            return scopes.resolve(variable.type)
        case syntax.Cast():
            return scopes.resolve(node.type)
        case syntax.Unary(operator="*", operand=inner) | syntax.Binary(operator="[]", left=inner):
            kind = type_of(scopes, inner, at, steps - 1)
            if kind and kind.lengths:
                return replace(kind, lengths=kind.lengths[1:])
            return replace(kind, pointers=kind.pointers - 1) if kind and kind.pointers else None
        case syntax.Unary(operator="&") if kind := type_of(scopes, node.operand, at, steps - 1):
            return replace(kind, pointers=kind.pointers + 1)
        case syntax.Binary(operator="+" | "-") if kind := type_of(scopes, node.left, at, steps - 1):
            return kind if kind.pointers or kind.lengths else None
        case syntax.Call(callee=Name() as callee):
            functions = [each for each in scopes.look_up(callee, at) if isinstance(each.nodes[0], syntax.Function)]
            return scopes.resolve(functions[0].signature.result if functions else TypeName(callee.token, callee))
    return None


def type_word(kind: TypeName | None) -> str:
    """Its name without namespaces or arguments."""
    base = kind.base if kind else ""
    return base.word if isinstance(base, Name) else base if isinstance(base, str) else ""


def is_dependent(kind: TypeName | None) -> bool:
    """Whether it could be any class."""
    base = kind.base if kind else "auto"
    while isinstance(base, Name) and base.owner:
        base = base.owner
    return base == "auto" or isinstance(base, syntax.Unary) or (isinstance(base, Name) and base.local is not None)
