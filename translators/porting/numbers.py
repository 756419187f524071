"""Whether an expression is an integer or a float, as far as declarations tell. Templates are not instantiated."""

import re
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import arguments_of
from portkit.translators.frontend.constants import integer
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of, type_word, variable_of
from portkit.translators.frontend.syntax import Binary, Call, Member, Name, Node, TypeName, Unary, Variable
from portkit.translators.frontend.words import COORDINATES
from portkit.translators.porting.device_names import device_names


class Known(Enum):
    INTEGER = auto()
    FLOAT = auto()
    # `bool` and the enumerations, to which no float converts as it does to an integer.
    INTEGRAL = auto()
    # A class or a pointer.
    OTHER = auto()
    # It comes from a library, or from a template in a way that is not followed.
    UNKNOWN = auto()


# A variable is the template's parameter that decides it.
Kind = Known | Variable

_INTEGER = re.compile(
    r"(?:(?:un)?signed |long |short |char |int )+|(?:u?int(?:_fast|_least)?(?:\d+|ptr|max)_t|s?size_t|ptrdiff_t) "
    r"|u(?:char|short|int|long) "
)
_VECTOR = re.compile(r"(?:make_)?(u?(?:char|short|int|long|longlong)|float|double)[1-4](?:_\d\da)?|dim3")
_FLOAT_MACRO = re.compile(r"M_[\dA-Z_]+|(?:FLT|DBL)_(?:MAX|MIN|EPSILON)|INFINITY|NAN|HUGE_VALF?|CUDART_\w+(?<!16)")
_RESULTS = {"integer": Known.INTEGER, "float": Known.FLOAT, "other": Known.OTHER}
_DECLARED = {"class": Known.OTHER, "enum": Known.INTEGRAL}
_OF_INTEGERS = frozenset({"%", "&", "|", "^", "<<", ">>", "~"})
_OF_TRUTHS = frozenset({"<", ">", "<=", ">=", "==", "!=", "&&", "||", "!", "sizeof", "alignof"})


def joined(kinds: Iterable[Kind]) -> Kind:
    """That of arithmetic on these."""
    found = list(kinds)
    order = [Known.OTHER, Known.FLOAT, *(each for each in found if isinstance(each, Variable)), Known.UNKNOWN]
    return next((each for each in order if each in found), Known.INTEGER)


def agreed(kinds: Iterable[Kind]) -> Kind:
    first, *others = {*kinds} or {Known.UNKNOWN}
    return Known.UNKNOWN if others else first


def element_kind(vector: str) -> Kind:
    """Of the members of one of CUDA's vector types, or of the arguments of the function that makes it."""
    if not (match := _VECTOR.fullmatch(vector)):
        return Known.UNKNOWN
    return Known.FLOAT if match[1] in ("float", "double") else Known.INTEGER


class Numbers:
    def __init__(self, analysis: Analysis) -> None:
        self._scopes, self._calls = analysis.scopes, analysis.calls
        self._kinds: dict[Node, Kind] = {}

    def of_type(self, written: TypeName | None) -> Kind:
        if written is None:
            return Known.UNKNOWN
        if written not in self._kinds:
            self._kinds[written] = self._of_resolved(self._scopes.resolve(written))
        return self._kinds[written]

    def _of_resolved(self, kind: TypeName) -> Kind:
        base, word = kind.base, type_word(kind)
        if kind.pointers or kind.lengths or kind.is_function or word == "void":
            return Known.OTHER
        if word == "bool":
            return Known.INTEGRAL
        if "float" in word.split() or "double" in word.split():
            return Known.FLOAT
        if _INTEGER.fullmatch(f"{word} "):
            return Known.INTEGER
        if not isinstance(base, Name):
            return Known.UNKNOWN
        if base.local:
            return base.local if base.local.type.base == "auto" else Known.OTHER
        if word in device_names():
            return _RESULTS.get(device_names()[word].gives, Known.UNKNOWN)
        named = self._scopes.named(word, self._scopes.program.holding(base.token))
        return agreed(_DECLARED.get(each.kind, Known.UNKNOWN) for each in named if each.kind in (*_DECLARED, "alias"))

    def of_element(self, written: TypeName) -> Kind:
        """Of the innermost elements of an array, or of a vector's members."""
        kind = replace(self._scopes.resolve(written), lengths=())
        found = self.of_type(kind)
        return element_kind(type_word(kind)) if found is Known.OTHER and not kind.pointers else found

    def of(self, node: Node, at: Declaration) -> Kind:
        if node not in self._kinds:
            self._kinds[node] = Known.UNKNOWN
            self._kinds[node] = self._work_out(node, at)
        return self._kinds[node]

    def named_type(self, call: Call, at: Declaration) -> TypeName | None:
        """The type in `int(x)` or `T{x}`."""
        callee = call.callee
        if not isinstance(callee, Name):
            return callee if isinstance(callee, TypeName) else None
        if callee.local:
            is_type = "typedef" in callee.local.type.qualifiers
        else:
            is_type = at.is_type(callee.word) or bool(_INTEGER.fullmatch(f"{callee.word} "))
        return TypeName(callee.token, callee) if is_type else None

    def _work_out(self, node: Node, at: Declaration) -> Kind:
        match node:
            case syntax.Literal(text=text):
                is_number = text[0] in ".0123456789"
                return Known.FLOAT if is_number and integer(text) is None else Known.INTEGER
            case Unary(operator=symbol) | Binary(operator=symbol) if symbol in _OF_TRUTHS:
                return Known.INTEGER
            case Unary(operator="&" | "new") | syntax.Lambda():
                return Known.OTHER
            case Unary(operator="*", operand=inner) | Binary(operator="[]", left=inner):
                return self._pointed_to(node, inner, at)
            case Unary(operator=symbol) | Binary(operator=symbol) if symbol in _OF_INTEGERS:
                return Known.OTHER if self.of(syntax.children(node)[0], at) is Known.OTHER else Known.INTEGER
            case Unary(operand=inner) | Binary(operator=",", right=inner):
                return self.of(inner, at)
            case Binary():
                sides = (node.left,) if node.operator in syntax.ASSIGNMENTS else (node.left, node.right)
                return joined(self.of(each, at) for each in sides)
            case syntax.Conditional():
                return joined(self.of(each, at) for each in (node.if_true, node.if_false))
            case syntax.Cast():
                return self.of_type(node.type)
            case Call():
                return self._result(node, at)
            case Name() | Member():
                return self._named(node, at)
        return Known.UNKNOWN

    def _pointed_to(self, node: Node, pointer: Node, at: Declaration) -> Kind:
        if isinstance(pointer, Unary) and pointer.operator in ("++", "--"):
            node = Unary(node.token, "*", pointer.operand)
        return self.of_type(type_of(self._scopes, node, at))

    def _named(self, node: Name | Member, at: Declaration) -> Kind:
        if found := variable_of(self._scopes, node, at):
            variable, home = found
            is_deduced = variable.type.base == "auto" and not variable.type.pointers
            return self.of(variable.initial, home) if is_deduced and variable.initial else self.of_type(variable.type)
        if isinstance(node, Member):
            if isinstance(node.owner, Name) and node.owner.word in COORDINATES:
                return Known.INTEGER
            return element_kind(type_word(type_of(self._scopes, node.owner, at)))
        if node.word == "warpSize" or any(each.kind == "enum" for each in self._scopes.look_up(node, at)):
            return Known.INTEGER
        return Known.FLOAT if _FLOAT_MACRO.fullmatch(node.word) else Known.UNKNOWN

    def _result(self, call: Call, at: Declaration) -> Kind:
        if made := self.named_type(call, at):
            return self.of_type(made)
        word = call.callee.word if isinstance(call.callee, Name) else ""
        own = [self._own_result(each, call, at) for each in self.targets(call, at)]
        if word in device_names() and device_names()[word].gives:
            return agreed([*own, _RESULTS[device_names()[word].gives]])
        if word in device_names():
            # It gives what it is given, as `max` and the shuffles do, or what that points to.
            given = call.arguments[word.endswith("_sync") :][: 1 if word.startswith(("__", "atomic")) else None]
            return joined(self._value_or_pointee(each, at) for each in given)
        return agreed(own)

    def targets(self, node: Call | Variable, at: Declaration) -> list[Declaration]:
        """Those that need no prototype's defaults, if there are any."""
        found, count = self._calls.targets(node, at), len(arguments_of(node))
        fitting = (each for each in found if sum(not one.initial for one in each.signature.parameters) <= count)
        return list(fitting) or list(found)

    def _own_result(self, function: Declaration, call: Call, at: Declaration) -> Kind:
        """Where a parameter of the template decides it, the call tells what that is."""
        found = self.of_type(function.signature.result)
        given = getattr(call.callee, "arguments", None) or ()
        for parameter, argument in zip(function.template, given, strict=False):
            if parameter is found:
                return self.of_type(argument if isinstance(argument, TypeName) else TypeName(argument.token, argument))
        for parameter, argument in zip(function.signature.parameters, call.arguments, strict=False):
            if found in function.template and self.of_type(replace(parameter.type, pointers=0)) is found:
                return self._value_or_pointee(argument, at) if parameter.type.pointers else self.of(argument, at)
        return found

    def _value_or_pointee(self, node: Node, at: Declaration) -> Kind:
        found = self.of(node, at)
        return self._pointed_to(Unary(node.token, "*", node), node, at) if found is Known.OTHER else found
