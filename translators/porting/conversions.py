"""The places in a function where a float may become an integer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import arguments_of
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of
from portkit.translators.frontend.syntax import Binary, Braces, Call, Name, Node, TypeName, Variable
from portkit.translators.frontend.variables import lambda_around
from portkit.translators.porting.numbers import Kind, Known, Numbers, agreed, element_kind

_ARITHMETIC = frozenset({"=", "+=", "-=", "*=", "/="})
_CONVERTS = frozenset({"(", "static_cast"})
_NEVER_FLOAT = (Known.INTEGER, Known.INTEGRAL, Known.OTHER)
# Every integer type holds these.
_ALWAYS_FITS = 128


@dataclass(slots=True)
class Conversion:
    # A cast, an assignment, a variable, a call or a `return`.
    node: Node
    value: Node
    target: Kind
    # The type that a cast names.
    named: TypeName | None = None
    # The value is an object that gives a float.
    is_object: bool = False
    # It is a constructor's one argument, for which the copy constructor is tried too.
    is_only_argument: bool = False


class Conversions:
    def __init__(self, analysis: Analysis, numbers: Numbers, function: Declaration) -> None:
        self._scopes, self._numbers, self._function = analysis.scopes, numbers, function

    def at(self, node: Node) -> list[Conversion]:
        return [each for each in self._candidates(node) if self._may_overflow(each)]

    def of_fields(self) -> Iterator[Conversion]:
        """Those in a constructor's initialisers."""
        function = self._function
        for call in function.signature.initializers:
            if self._numbers.of(call.callee, function) is not Known.INTEGER:
                yield from filter(self._may_overflow, self._of_part(call))
            elif len(call.arguments) == 1 and self._may_overflow(
                found := Conversion(call, call.arguments[0], Known.INTEGER)
            ):
                yield found

    def _of_part(self, call: Call) -> Iterator[Conversion]:
        """The arguments for the constructor of a base class or of a field."""
        scopes, function, given = self._scopes, self._function, arguments_of(call)
        if all(self._numbers.of(each, function) in _NEVER_FLOAT for each in given):
            return
        kind = self._numbers.named_type(call, function) or type_of(scopes, call.callee, function)
        classes = scopes.classes(scopes.resolve(kind)) if kind and not kind.pointers + len(kind.lengths) else []
        members = (each for whole in classes for each in whole.members if each.name == whole.name)
        overloads = [self._numbers.of_parameters(each) for each in members if each.arity and len(given) in each.arity]
        # A copy constructor takes no float.
        places = ({each[index] for each in overloads} - {Known.OTHER} for index in range(len(given)))
        yield from _to_integers(call, given, list(map(agreed, places)), is_constructor=True)

    def _may_overflow(self, conversion: Conversion) -> bool:
        target, value = conversion.target, conversion.value
        if target in (Known.FLOAT, Known.OTHER, Known.INTEGRAL) or _is_small(value):
            return False
        source = self._numbers.of(value, self._function)
        if source is Known.UNKNOWN:
            return conversion.named is not None and target is not Known.UNKNOWN
        if source is Known.OTHER and target is Known.INTEGER:
            conversion.is_object = self._numbers.converts_to_float(value, self._function)
            return conversion.is_object
        if source is Known.EITHER:
            return target is Known.INTEGER or (conversion.named is not None and target is not Known.UNKNOWN)
        is_open = target in (source, Known.UNKNOWN, Known.EITHER)
        return source is Known.FLOAT or (isinstance(source, Variable) and not is_open)

    def _candidates(self, node: Node) -> Iterator[Conversion]:
        numbers, function = self._numbers, self._function
        match node:
            case syntax.Cast(type=kind) if not kind.is_reference and function.text.words[node.token] in _CONVERTS:
                yield Conversion(node, node.operand, numbers.of_type(kind), kind)
            case Binary() if node.operator in _ARITHMETIC and not isinstance(node.right, Braces):
                yield Conversion(node, node.right, numbers.of(node.left, function))
            case Variable(initial=Braces(items=items)):
                yield from self._construction(node, node.type, items)
            case Variable(initial=Node() as value) if not node.type.is_reference:
                yield from self._copy(node, value, node.type)
            case Variable(initial=Node() as value) if "const" in node.type.qualifiers:
                if numbers.of_type(node.type) is Known.INTEGER and numbers.of(value, function) is Known.FLOAT:
                    yield Conversion(node, value, Known.INTEGER)
            case syntax.Jump(keyword="return", value=Node() as value):
                closure = lambda_around(function, node)
                result = (closure.function if closure else function.signature).result
                if isinstance(value, Braces):
                    yield from self._construction(node, result, value.items)
                elif not result.is_reference:
                    yield from self._copy(node, value, result)
            case Call():
                yield from self._call(node)

    def _copy(self, node: Node, value: Node, kind: TypeName) -> Iterator[Conversion]:
        if (target := self._numbers.of_type(kind)) is not Known.UNKNOWN:
            yield Conversion(node, value, target)

    def _call(self, call: Call) -> Iterator[Conversion]:
        given = arguments_of(call)
        if all(self._numbers.of(each, self._function) in _NEVER_FLOAT for each in given):
            return
        made = self._numbers.named_type(call, self._function)
        target = self._numbers.of_type(made)
        if made and target is not Known.OTHER and len(given) == 1 and given[0] is call.arguments[0]:
            yield Conversion(call, given[0], target, made)
        elif made:
            yield from self._construction(call, made, given)
        else:
            yield from _to_integers(call, given, self._parameters(call, len(given)))

    def _construction(self, node: Node, kind: TypeName, given: Sequence[Node]) -> Iterator[Conversion]:
        """Of a number, an array, a vector or a class."""
        numbers, scopes = self._numbers, self._scopes
        if all(numbers.of(each, self._function) in _NEVER_FLOAT for each in given):
            return
        classes = scopes.classes(scopes.resolve(kind)) if not kind.pointers + len(kind.lengths) else []
        if isinstance(node, Call | Variable) and classes and numbers.targets(node, self._function):
            targets = self._parameters(node, len(given))
        elif classes:
            members = [each for each in classes[0].members if not each.has("static")]
            fields = [one for each in members if each.kind == "variable" for one in each.variables]
            is_aggregate = all(each.name != classes[0].name for each in members)
            targets = [numbers.of_type(each.type) for each in fields] * is_aggregate
        else:
            targets = [numbers.of_element(kind)] * len(given)
        yield from _to_integers(node, given, targets, is_constructor=bool(classes))

    def _parameters(self, node: Call | Variable, count: int) -> list[Kind]:
        """Those on which all that it may call agree."""
        numbers, function = self._numbers, self._function
        callee = node.callee if isinstance(node, Call) else None
        word = callee.word if isinstance(callee, Name) else ""
        if word.startswith("make_") and element_kind(word) is Known.INTEGER:
            return [Known.INTEGER] * count
        if word.startswith("atomic") and count and isinstance(node, Call):
            address = syntax.Unary(node.token, "*", node.arguments[0])
            return [Known.OTHER, *[numbers.of_type(type_of(self._scopes, address, function))] * count]
        targets = numbers.targets(node, function)
        listed = getattr(callee, "arguments", None) or ()
        explicit = [
            numbers.of_type(each if isinstance(each, TypeName) else TypeName(each.token, each)) for each in listed
        ]
        given: dict[Kind, Kind] = {
            parameter: kind for each in targets for parameter, kind in zip(each.template, explicit, strict=False)
        }
        overloads = list(map(numbers.of_parameters, targets))
        if isinstance(callee, Name) and callee.local and isinstance(callee.local.initial, syntax.Lambda):
            overloads = [[numbers.of_type(each.type) for each in callee.local.initial.function.parameters]]
        places = ({each[index] for each in overloads if index < len(each)} for index in range(count))
        return [agreed(given.get(kind, kind) for kind in kinds) for kinds in places]


def _to_integers(
    node: Node, given: Sequence[Node], targets: Sequence[Kind], is_constructor: bool = False
) -> Iterator[Conversion]:
    for value, target in zip(given, targets, strict=False):
        if target is Known.INTEGER and not isinstance(value, Braces):
            yield Conversion(node, value, target, is_only_argument=is_constructor and len(given) == 1)


def _is_small(value: Node) -> bool:
    try:
        return isinstance(value, syntax.Literal) and float(value.text.rstrip("fFlL")) < _ALWAYS_FITS
    except ValueError:
        return False
