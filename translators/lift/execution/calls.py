"""Calls and conversions: chooses among overloads, and runs the function's body in place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from portkit.ir.dtypes import DType, boolean, f32, f64, i32
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Braces, Function, Name
from portkit.translators.lift.algebra.operations import where
from portkit.translators.lift.algebra.terms import FALSE, TRUE, ZERO, Buffer, Term
from portkit.translators.lift.cpp.returns import RESULT_TYPE
from portkit.translators.lift.cpp.unit import is_builtin
from portkit.translators.lift.execution import builtins, names, numbers, places
from portkit.translators.lift.execution.machine import Exits, Machine
from portkit.translators.lift.execution.values import (
    ArrayType,
    Choice,
    Entity,
    Items,
    Number,
    Overloads,
    Place,
    Pointer,
    PointerType,
    Record,
    Scope,
    Space,
    Special,
    Struct,
    Type,
    Value,
    leaves,
)
from portkit.translators.lift.refusal import Refusal, unsupported

_DEEPEST = 16
_RETURNS_PLACE = "returns a reference"


@dataclass(frozen=True)
class _Fit:
    declared: Declaration
    scope: Scope
    # How far the arguments must be converted, and then how general the function is.
    cost: tuple[int, bool, int]


def decayed(kind: Type) -> Type:
    return PointerType(kind.of) if isinstance(kind, ArrayType) else kind


def call(machine: Machine, callee: Overloads, arguments: Sequence[Value]) -> Value:
    if callee.closure:
        return _run(machine, *callee.closure, arguments)
    fit = choose(machine, callee, arguments)
    if builtins.covers(callee.name) and not callee.owner and (fit is None or fit.cost[0] > 0):
        return builtins.call(machine, callee.name, [places.read(machine, each) for each in arguments], call)
    if fit is None:
        raise builtins.unknown(callee)
    return _run(machine, fit.declared.function, fit.scope, arguments)


def choose(machine: Machine, callee: Overloads, arguments: Sequence[Value]) -> _Fit | None:
    fits: list[_Fit] = []
    for declared in callee.candidates:
        if is_builtin(declared) or declared.has("__device__", "constexpr"):
            try:
                fits += filter(None, [_fit(machine, callee, declared, arguments)])
            except Refusal:
                if len(callee.candidates) == 1 and not builtins.covers(callee.name):
                    raise
    fits.sort(key=lambda fit: fit.cost)
    # A class's const and other methods of one name do the same.
    if len(fits) > 1 and fits[0].cost == fits[1].cost and (arguments or not callee.owner):
        raise unsupported(f"this call, which fits several overloads of `{callee.name}`,")
    return fits[0] if fits else None


def _fit(machine: Machine, callee: Overloads, declared: Declaration, arguments: Sequence[Value]) -> _Fit | None:
    machine.unit.check_readable(declared)
    signature, template = declared.signature, declared.template
    parameters = [each for each in signature.parameters if not each.is_pack]
    if len(arguments) > len(parameters) == len(signature.parameters):
        return None
    if any(each.initial is None for each in parameters[len(arguments) :]):
        return None
    outer = replace(callee.owner.scope, this=callee.this) if callee.owner else Scope()
    deduced: names.Bindings = {}
    unknowns = [each.name for each in template[len(callee.arguments) :]]
    for parameter, argument in zip(parameters, arguments, strict=False):
        kind = argument.type if parameter.type.is_reference else decayed(argument.type)
        if not names.deduce(machine, parameter.type, kind, unknowns, deduced):
            return None
    pattern = zip(signature.pattern or (), callee.arguments, strict=False)
    if not all(names.deduce(machine, *pair, (), {}, exactly=True) for pair in pattern):
        return None
    if (
        callee.arguments
        and (len(callee.arguments) > len(template) > 0 or not declared.is_template)
        and not any(each.is_pack for each in template)
    ):
        return None
    scope = outer.inner()
    scope.names |= names.bind(machine, template, callee.arguments, deduced, outer)
    with machine.inside(scope):
        pairs = zip(parameters, arguments, strict=False)
        costs = [_cost(argument, names.parameter_type(machine, parameter)) for parameter, argument in pairs]
    if None in costs:
        return None
    return _Fit(declared, scope, (sum(filter(None, costs)), is_builtin(declared), len(template)))


def _cost(argument: Value, wanted: Type) -> int | None:
    given = decayed(argument.type)
    if wanted in (given, argument.type) or names.is_open(wanted):
        return 0
    if isinstance(given, DType) and isinstance(wanted, DType):
        return 1 if (given, wanted) == (f32, f64) or wanted == numbers.promoted(given) == i32 else 2
    if isinstance(given, PointerType) and isinstance(wanted, PointerType):
        return 2 if Special.VOID in (given.to, wanted.to) else None
    is_built = isinstance(wanted, Struct) and (isinstance(argument, Items) or _constructors(wanted).candidates)
    converts = isinstance(given, Struct) and not isinstance(wanted, Struct) and _methods(given, "operator").candidates
    return 8 if is_built or converts or (isinstance(given, PointerType) and wanted == boolean) else None


def _methods(struct: Struct, name: str, this: Place | None = None) -> Overloads:
    found = (each for each in struct.declared.members if each.kind == "function" and name in each.names)
    return Overloads(name, tuple(found), (), struct, this)


def _constructors(struct: Struct, this: Place | None = None) -> Overloads:
    return _methods(struct, struct.declared.name, this)


def _has_defaulted_constructor(struct: Struct) -> bool:
    own = (each for each in struct.declared.members if each.kind == "prototype" and each.name == struct.declared.name)
    return any("default" in each.vocabulary and not each.signature.parameters for each in own)


def _run(machine: Machine, function: Function, outer: Scope, arguments: Sequence[Value]) -> Value:
    scope = outer.inner()
    if machine.depth > _DEEPEST:
        raise unsupported(f"the recursion of `{function.name}`")
    exits, machine.exits = machine.exits, Exits()
    machine.depth += 1
    try:
        with machine.inside(scope):
            for at, parameter in enumerate(each for each in function.parameters if not each.is_pack):
                given = arguments[at] if at < len(arguments) else machine.evaluate(parameter.initial or parameter)
                kind = names.parameter_type(machine, parameter)
                scope.names[parameter.name] = initialised(machine, "", kind, given, parameter.type.is_reference)
            for each in function.initializers:
                field = each.callee.word if isinstance(each.callee, Name) else ""
                place = scope.owner and names.member(machine, scope.owner, scope.this, field)
                if not isinstance(place, Place):
                    raise unsupported("this initialiser", each.token)
                places.write(
                    machine, place, convert(machine, machine.evaluate(Braces(each.token, each.arguments)), place.type)
                )
            scope.names[RESULT_TYPE] = names.resolve(machine, function.result)
            scope.names[_RETURNS_PLACE] = numbers.number(function.result.is_reference)
            machine.execute(function.body)
        result = machine.meet([*machine.exits.returns, (machine.state, Items())])
        if isinstance(result, Number) and function.name.isidentifier() and function.token >= machine.unit.start:
            result.term.hint = function.name
        return result
    finally:
        machine.exits = exits
        machine.depth -= 1


def returned(machine: Machine, entity: Entity) -> Value:
    """What a `return` gives back, as the function's type."""
    kind = machine.scope.find(RESULT_TYPE)
    if not isinstance(kind, Type) or kind is Special.VOID:
        return Items()
    is_reference = machine.scope.find(_RETURNS_PLACE) == numbers.number(True)
    return entity if is_reference and isinstance(entity, Place) else convert(machine, entity, kind)


def initialised(machine: Machine, name: str, kind: Type, initial: Entity, is_reference: bool = False) -> Entity:
    """A new variable, or what a reference is bound to."""
    if is_reference and isinstance(initial, Place) and (names.is_open(kind) or kind == initial.type):
        return initial
    value = convert(machine, initial, kind)
    return value if isinstance(value, Overloads) else places.allocate(machine, name, value.type, value)


def convert(machine: Machine, entity: Entity, kind: Type) -> Value:
    value = places.read(machine, entity)
    if kind is Special.VOID:
        return Items()
    if isinstance(value, Items):
        return construct(machine, kind, [each for each in value.items if isinstance(each, Value)])
    if names.is_open(kind) or isinstance(value, Overloads) or (isinstance(value, Record) and value.type == kind):
        return value
    if isinstance(value, Number) and isinstance(kind, DType):
        return numbers.convert(value, kind)
    if isinstance(value, Pointer) and isinstance(kind, PointerType):
        return replace(value, type=kind)
    if isinstance(value, Number) and isinstance(kind, PointerType) and value.term is ZERO:
        return Pointer(None, ZERO, kind)
    if isinstance(value, Pointer) and kind == boolean:
        return Number(_is_not_null(machine, value.space), boolean)
    if isinstance(value, Record) and isinstance(value.type, Struct) and not isinstance(kind, Struct):
        this = places.allocate(machine, "", value.type, value)
        operators = _methods(value.type, "operator", this)
        if (
            len(
                {
                    each.signature.result.base
                    for each in operators.candidates
                    if isinstance(each.signature.result.base, str)
                }
            )
            < 2
        ):
            return convert(machine, call(machine, operators, ()), kind)
    if isinstance(kind, Struct) and isinstance(value, Number):
        return construct(machine, kind, [value])
    raise unsupported("this conversion")


def _is_not_null(machine: Machine, space: Space) -> Term:
    if isinstance(space, Choice):
        return where(space.condition, _is_not_null(machine, space.if_true), _is_not_null(machine, space.if_false))
    if isinstance(space, Buffer):
        machine.assumptions[f"`{space.name}` is not null."] = None
    return TRUE if space else FALSE


def construct(machine: Machine, kind: Type, arguments: Sequence[Value]) -> Value:
    if not isinstance(kind, Struct | ArrayType):
        return convert(machine, arguments[0] if arguments else numbers.number(0), kind)
    if len(arguments) == 1 and (arguments[0].type == kind or (isinstance(arguments[0], Items) and not _nests(kind))):
        return convert(machine, arguments[0], kind)
    if isinstance(kind, Struct) and not arguments and _has_defaulted_constructor(kind):
        return places.read(machine, _with_defaults(machine, kind, ()))
    if isinstance(kind, Struct) and _constructors(kind).candidates:
        this = _with_defaults(machine, kind, None)
        call(machine, _constructors(kind, this), arguments)
        return places.read(machine, this)
    if isinstance(kind, Struct) and _starts_itself(kind):
        return places.read(machine, _with_defaults(machine, kind, arguments))
    if isinstance(kind, ArrayType):
        kind = replace(kind, length=kind.length or len(arguments))
    parts: list[Type] = (
        [kind.of] * kind.length if isinstance(kind, ArrayType) else [each for each, _ in kind.fields.values()]
    )
    is_flat = all(isinstance(each.type, DType) for each in arguments) or len(list(leaves(kind))) == 1
    if is_flat and not _starts_itself(kind):
        parts = [leaf for leaf, *_ in leaves(kind)]
    padded = [*arguments, *[Items()] * (len(parts) - len(arguments))]
    values = [convert(machine, *pair) for pair in zip(padded, parts, strict=False)]
    found = (leaf for value in values for leaf in (value.leaves if isinstance(value, Record) else (value,)))
    return Record(kind, tuple(leaf for leaf in found if isinstance(leaf, Number | Pointer)))


def _nests(kind: Struct | ArrayType) -> bool:
    first = kind.of if isinstance(kind, ArrayType) else next((each for each, _ in kind.fields.values()), None)
    return isinstance(first, Struct | ArrayType)


def default_value(machine: Machine, kind: Type) -> Value | None:
    """What a variable with no initialiser starts as."""
    if not _starts_itself(kind):
        return None
    if isinstance(kind, Struct) and (_has_defaulted_constructor(kind) or not _constructors(kind).candidates):
        return places.read(machine, _with_defaults(machine, kind, None))
    return construct(machine, kind, ())


def _starts_itself(kind: Type) -> bool:
    """By a constructor or a field's default, its own or those of a part."""
    if not isinstance(kind, Struct):
        return isinstance(kind, ArrayType) and _starts_itself(kind.of)
    has_own = kind.defaults or (_constructors(kind).candidates and not _has_defaulted_constructor(kind))
    return bool(has_own) or any(_starts_itself(part) for part, _ in kind.fields.values())


def _with_defaults(machine: Machine, struct: Struct, listed: Sequence[Value] | None) -> Place:
    """A new object. A field that has no default and is not in a list is zero, or with no list has no value."""
    this, given = places.allocate(machine, "", struct), dict(zip(struct.fields, listed or (), strict=False))
    if len(given) < len(listed or ()):
        raise unsupported("a list that leaves out its inner braces")
    with machine.inside(replace(struct.scope, this=this)):
        for name, (kind, offset) in struct.fields.items():
            if name in given and isinstance(kind, Struct | ArrayType) and isinstance(given[name].type, DType):
                raise unsupported("a list that leaves out its inner braces")
            initial = given.get(name) or (name in struct.defaults and machine.evaluate(struct.defaults[name]))
            if initial or listed is not None:
                value: Value | None = convert(machine, initial or Items(), kind)
            else:
                # A constructor's own list may be what starts such a field.
                value = None if _needs_arguments(machine, kind) else default_value(machine, kind)
            if value:
                places.write(machine, Place(places.part_of(this.address, kind, offset)), value)
    return this


def _needs_arguments(machine: Machine, kind: Type) -> bool:
    constructors = _constructors(kind) if isinstance(kind, Struct) and not _has_defaulted_constructor(kind) else None
    return bool(constructors and constructors.candidates and not choose(machine, constructors, ()))


def call_operator(machine: Machine, symbol: str, operands: Sequence[Value]) -> Value | None:
    """None if no operand is of a class."""
    first, name = operands[0], f"operator{symbol}"
    if not any(isinstance(each.type, Struct) for each in operands):
        return None
    if isinstance(first.type, Struct):
        this = first if isinstance(first, Place) else places.allocate(machine, "", first.type, first)
        if fit := choose(machine, _methods(first.type, name, this), operands[1:]):
            return _run(machine, fit.declared.function, fit.scope, operands[1:])
    free = Overloads(name, tuple(each for each in machine.unit.named(name) if each.kind == "function"))
    fit = choose(machine, free, operands)
    return _run(machine, fit.declared.function, fit.scope, operands) if fit else None
