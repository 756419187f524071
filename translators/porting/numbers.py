"""Whether an expression is an integer or a float, as far as declarations tell. Templates are not instantiated."""

import functools
import re
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import arguments_of
from portkit.translators.frontend.constants import integer
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import classes_of, is_dependent, type_of, type_word, variable_of
from portkit.translators.frontend.syntax import Binary, Call, Member, Name, Node, TypeName, Unary, Variable
from portkit.translators.frontend.variables import lambda_around
from portkit.translators.frontend.words import COORDINATES
from portkit.translators.porting.device_names import device_names


class Known(Enum):
    INTEGER = auto()
    FLOAT = auto()
    # `bool` and the enumerations, to which no float converts as it does to an integer.
    INTEGRAL = auto()
    # A class or a pointer.
    OTHER = auto()
    # The program's templates or overloads decide it, in a way that is not followed.
    EITHER = auto()
    # It comes from a library.
    UNKNOWN = auto()


# A variable is the template's parameter that decides it.
Kind = Known | Variable

INTEGER_TYPE = re.compile(
    r"(?:(?:un)?signed |long |short |char |int )+|(?:u?int(?:_fast|_least)?(?:\d+|ptr|max)_t|s?size_t|ptrdiff_t) "
    r"|u(?:char|short|int|long) "
)
_VECTOR = re.compile(r"(?:make_)?(u?(?:char|short|int|long|longlong)|float|double)[1-4](?:_\d\da)?|dim3")
FLOAT_MACRO = re.compile(r"M_[\dA-Z_]+|(?:FLT|DBL)_(?:MAX|MIN|EPSILON)|INFINITY|NAN|HUGE_VALF?|CUDART_\w+(?<!16)")
_TRAIT = re.compile(r"(?:\w+_)?type|(?:conditional|common_type|decay|make_(?:un)?signed|remove_\w+|underlying_type)_t")
_RESULTS = {"integer": Known.INTEGER, "float": Known.FLOAT, "other": Known.OTHER}
_DECLARED = {"class": Known.OTHER, "enum": Known.INTEGRAL}
_ARITHMETIC = frozenset({"+", "-", "*", "/"})
_OF_INTEGERS = frozenset({"%", "&", "|", "^", "<<", ">>", "~"})
_OF_TRUTHS = frozenset({"<", ">", "<=", ">=", "==", "!=", "&&", "||", "!", "sizeof", "alignof"})


def joined(kinds: Iterable[Kind]) -> Kind:
    """That of arithmetic on these."""
    found = list(kinds)
    if found.count(Known.INTEGER) == len(found):
        return Known.INTEGER
    parameters = (each for each in found if isinstance(each, Variable))
    order = [Known.OTHER, Known.FLOAT, *parameters, Known.EITHER, Known.UNKNOWN]
    return next((each for each in order if each in found), Known.INTEGER)


def agreed(kinds: Iterable[Kind]) -> Kind:
    first, *others = {*kinds} or {Known.UNKNOWN}
    if not others:
        return first
    return Known.EITHER if any(map(may_be_float, (first, *others))) else Known.UNKNOWN


def may_be_float(kind: Kind) -> bool:
    return kind in (Known.FLOAT, Known.EITHER) or isinstance(kind, Variable)


def element_kind(vector: str) -> Kind:
    """Of the members of one of CUDA's vector types, or of the arguments of the function that makes it."""
    if not (match := _VECTOR.fullmatch(vector)):
        return Known.UNKNOWN
    return Known.FLOAT if match[1] in ("float", "double") else Known.INTEGER


@functools.lru_cache(maxsize=4096)
def _of_word(word: str) -> Known:
    if word == "bool":
        return Known.INTEGRAL
    if "float" in word.split() or "double" in word.split():
        return Known.FLOAT
    return Known.INTEGER if INTEGER_TYPE.fullmatch(f"{word} ") else Known.UNKNOWN


def _is_worked_out(name: Name) -> bool:
    """Whether it is a member of a template's parameter, or what one of a library's traits gives."""
    if name.owner and name.owner.local:
        return True
    return bool(_TRAIT.fullmatch(name.word)) and (name.owner is not None or name.arguments is not None)


class Numbers:
    def __init__(self, analysis: Analysis) -> None:
        self._scopes, self._calls = analysis.scopes, analysis.calls
        self._kinds: dict[Node, Kind] = {}
        self._parameters: dict[Declaration, list[Kind]] = {}

    def of_type(self, written: TypeName | None) -> Kind:
        if written is None:
            return Known.UNKNOWN
        if written.pointers or written.lengths:
            return Known.OTHER
        if written not in self._kinds:
            self._kinds[written] = Known.UNKNOWN
            self._kinds[written] = self._of_resolved(self._scopes.resolve(written))
        return self._kinds[written]

    def _of_resolved(self, kind: TypeName) -> Kind:
        base, word = kind.base, type_word(kind)
        if kind.pointers or kind.lengths or kind.is_function or word == "void":
            return Known.OTHER
        if isinstance(base, Unary):  # decltype
            return self.of(base.operand, self._scopes.program.holding(base.token))
        if (known := _of_word(word)) is not Known.UNKNOWN or not isinstance(base, Name):
            return known
        if base.local:
            return base.local if base.local.type.base == "auto" else Known.OTHER
        if word in device_names():
            return _RESULTS.get(device_names()[word].gives, Known.UNKNOWN)
        named = self._scopes.named(word, self._scopes.program.holding(base.token))
        types = [each for each in named if each.kind in (*_DECLARED, "alias")]
        if not types and _is_worked_out(base):
            return Known.EITHER
        return agreed(_DECLARED.get(each.kind) or self._of_alias(each, word) for each in types)

    def _of_alias(self, alias: Declaration, word: str) -> Kind:
        """One of several of its name, or a class's. What a template's parameter decides here, it does not there."""
        found = agreed(self.of_type(each.type) for each in alias.variables if each.name == word)
        return Known.EITHER if isinstance(found, Variable) else found

    def of_parameters(self, function: Declaration) -> list[Kind]:
        if function not in self._parameters:
            self._parameters[function] = [self.of_type(each.type) for each in function.signature.parameters]
        return self._parameters[function]

    def of_element(self, written: TypeName) -> Kind:
        """Of the innermost elements of an array, or of a vector's members."""
        kind = replace(self._scopes.resolve(written), lengths=())
        found = self.of_type(kind)
        return element_kind(type_word(kind)) if found is Known.OTHER and not kind.pointers else found

    def of(self, node: Node, at: Declaration) -> Kind:
        if type(node) is Name and node.local and node.local.type.base != "auto":
            return self.of_type(node.local.type)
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
            is_type = callee.word == "decltype" or at.is_type(callee.word) or _of_word(callee.word) is Known.INTEGER
            is_type |= callee.arguments is not None and callee.word.endswith("_t") and _is_worked_out(callee)
        return TypeName(callee.token, callee) if is_type else None

    def _work_out(self, node: Node, at: Declaration) -> Kind:
        if type(node) is Binary and node.operator in _ARITHMETIC:
            found = joined((self.of(node.left, at), self.of(node.right, at)))
            return self._overloaded(node, at) if found is Known.OTHER else found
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
            case syntax.PackFold():
                return Known.INTEGER if node.operator in _OF_TRUTHS | _OF_INTEGERS else self.of(node.pattern, at)
        return Known.UNKNOWN

    def _pointed_to(self, node: Node, pointer: Node, at: Declaration) -> Kind:
        if isinstance(pointer, Unary) and pointer.operator in ("++", "--"):
            node = Unary(node.token, "*", pointer.operand)
        if kind := type_of(self._scopes, node, at):
            return Known.EITHER if kind.base == "auto" and not kind.pointers else self.of_type(kind)
        operators = self._operators("[]" if isinstance(node, Binary) else "*", pointer, at)
        return (
            agreed(self.of_type(each.signature.result) for each in operators) if operators else self._part(pointer, at)
        )

    def _operators(self, symbol: str, operand: Node, at: Declaration) -> list[Declaration]:
        return self._scopes.members(classes_of(self._scopes, operand, at), f"operator{symbol}", at)

    def _overloaded(self, node: Binary, at: Declaration) -> Kind:
        """An operator on the program's classes may give a number."""
        classes = [each for side in (node.left, node.right) for each in classes_of(self._scopes, side, at)]
        names = {each.name for each in classes}
        found = self._scopes.named(f"operator{node.operator}", at) if classes else []
        fitting = (each for each in found if each.owner in classes or not names.isdisjoint(each.body_words))
        gives_float = any(self.of_type(each.signature.result) is Known.FLOAT for each in fitting)
        return Known.EITHER if gives_float else Known.OTHER

    def _part(self, whole: Node, at: Declaration) -> Kind:
        """Of an element or a result of something that is not declared as an array or a function."""
        return Known.EITHER if may_be_float(self.of(whole, at)) else Known.UNKNOWN

    def converts_to_float(self, node: Node, at: Declaration) -> bool:
        """Whether it is of a class that becomes a number only by way of a float."""
        members = (each for one in classes_of(self._scopes, node, at) for each in one.members if each.has("operator"))
        after = {each.text.words[each.text.words.index("operator", each.start) + 1] for each in members}
        casts = {word for word in after if word.isidentifier()}
        return bool(casts) and casts <= {"float", "double"} and "+" not in after

    def _named(self, node: Name | Member, at: Declaration) -> Kind:
        if found := variable_of(self._scopes, node, at):
            variable, home = found
            is_deduced = variable.type.base == "auto" and not variable.type.pointers
            if not is_deduced or variable.type.is_function:
                return self.of_type(variable.type)
            is_told = variable.initial and not isinstance(variable.initial, syntax.Unreadable)
            return self.of(variable.initial, home) if variable.initial and is_told else Known.EITHER
        if isinstance(node, Member):
            if isinstance(node.owner, Name) and node.owner.word in COORDINATES:
                return Known.INTEGER
            owner = type_of(self._scopes, node.owner, at)
            element, is_binding = element_kind(type_word(owner)), node.name.word.isdigit()
            if element is not Known.UNKNOWN or not (is_dependent(owner) or is_binding):
                return element
            # It may be any field of that name.
            fields = (one for each in self._scopes.named(node.name.word, at) if each.owner for one in each.variables)
            kinds = [self.of_type(each.type) for each in fields if each.name == node.name.word]
            is_vector = node.name.word in ("x", "y", "z", "w") and self.of(node.owner, at) is not Known.UNKNOWN
            return Known.EITHER if is_vector or is_binding else agreed(kinds)
        if node.word == "warpSize" or any(each.kind == "enum" for each in self._scopes.look_up(node, at)):
            return Known.INTEGER
        return Known.FLOAT if FLOAT_MACRO.fullmatch(node.word) else Known.UNKNOWN

    def _result(self, call: Call, at: Declaration) -> Kind:
        if made := self.named_type(call, at):
            return self.of_type(made)
        word = call.callee.word if isinstance(call.callee, Name) else ""
        if isinstance(call.callee, Name) and call.callee.local and not self.targets(call, at):
            closure = call.callee.local.initial
            return (
                self._returned(closure.function, at)
                if isinstance(closure, syntax.Lambda)
                else self._part(call.callee, at)
            )
        own = [self._own_result(each, call, at) for each in self._best(call, at)]
        if word in device_names() and device_names()[word].gives:
            return agreed([*own, _RESULTS[device_names()[word].gives]])
        if word in device_names():
            # It gives what it is given, as `max` and the shuffles do, or what that points to.
            given = call.arguments[word.endswith("_sync") :][: 1 if word.startswith(("__", "atomic")) else None]
            return joined(self._value_or_pointee(each, at) for each in given)
        return agreed(own)

    def _best(self, call: Call, at: Declaration) -> list[Declaration]:
        """Of overloads, those that take floats and integers just where they are given. A prototype will do."""
        found = self.targets(call, at)
        if not found and isinstance(call.callee, Name):
            found = [each for each in self._scopes.look_up(call.callee, at) if each.kind == "prototype"]
            found = [each for each in found if not each.class_head]
        given = [self.of(each, at) for each in call.arguments] if len(found) > 1 else []
        exact = [each for each in found if self.of_parameters(each) == given]
        return exact or found

    def _returned(self, function: syntax.Function, at: Declaration) -> Kind:
        if function.result.base != "auto" or function.result.pointers:
            return self.of_type(function.result)
        jumps = (each for each in at.find(syntax.Jump) if each.token in function.body.tokens)
        own = (
            each for each in jumps if ((closure := lambda_around(at, each)) and closure.function) in (function, None)
        )
        return agreed(self.of(each.value, at) for each in own if each.value)

    def targets(self, node: Call | Variable, at: Declaration) -> list[Declaration]:
        """Those that need no prototype's defaults, if there are any."""
        found, count = self._calls.targets(node, at), len(arguments_of(node))
        fitting = (each for each in found if each.arity is None or count in each.arity)
        return list(fitting) or list(found)

    def _own_result(self, function: Declaration, call: Call, at: Declaration) -> Kind:
        """Where a parameter of the template decides it, the call tells what that is."""
        is_deduced = function.signature.result.base == "auto" and function.shape == "function"
        found = self._returned(function.function, function) if is_deduced else self.of_type(function.signature.result)
        if not isinstance(found, Variable):
            return found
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
