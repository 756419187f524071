"""Evaluates expressions."""

from dataclasses import replace

from portkit.ir.dtypes import boolean, i64
from portkit.translators.frontend import syntax
from portkit.translators.frontend.syntax import ASSIGNMENTS, Node
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.logic import negate
from portkit.translators.lift.algebra.terms import U64, ZERO, Term, const
from portkit.translators.lift.execution import builtins, calls, names, numbers, places, ptx
from portkit.translators.lift.execution.machine import Machine
from portkit.translators.lift.execution.values import (
    ArrayType,
    Entity,
    Items,
    Number,
    Overloads,
    Place,
    Pointer,
    PointerType,
    Record,
    Shared,
    Special,
    Struct,
    Type,
    Value,
    size_of,
)
from portkit.translators.lift.refusal import MISSING_FLAGS, Refusal, unsupported


def evaluate(machine: Machine, node: Node) -> Entity:
    match node:
        case syntax.Literal(text="nullptr" | '""'):
            return Pointer(None, ZERO, PointerType(Special.VOID))
        case syntax.Literal():
            return numbers.literal(node.text)
        case syntax.Name(word="this") if machine.scope.this:
            return machine.scope.this.address
        case syntax.Name():
            return names.look_up(machine, node)
        case syntax.TypeName():
            return names.resolve(machine, node)
        case syntax.Cast():
            kind, operand = names.resolve(machine, node.type), machine.evaluate(node.operand)
            if node.type.is_reference and isinstance(operand, Place):
                return Place(places.part_of(operand.address, kind, 0))
            return Items() if kind is Special.VOID else calls.convert(machine, operand, kind)
        case syntax.Braces():
            return Items(tuple(rvalue(machine, item) for item in node.items))
        case syntax.Unary():
            return _unary(machine, node)
        case syntax.Binary():
            return _binary(machine, node)
        case syntax.Conditional():
            test = truth(machine, node.test)
            return machine.branch(test, lambda: rvalue(machine, node.if_true), lambda: rvalue(machine, node.if_false))
        case syntax.Member():
            return _member(machine, node)
        case syntax.Call():
            return _call(machine, node)
        case syntax.Lambda():
            return _closure(machine, node)
        case syntax.PackFold(operator="||" | "&&"):
            return _fold(machine, node)
        case syntax.Assembly():
            return ptx.run(machine, node)
        case syntax.Launch():
            raise unsupported("a launch from device code")
        case syntax.Unreadable():
            raise unsupported(node.what)
    raise unsupported("this expression")


def value_of(machine: Machine, node: Node) -> Value:
    found = machine.evaluate(node)
    if isinstance(found, Overloads) and _is_unknown(found):
        message = f"`{found.name}` is not declared in what was read"
        raise Refusal("unknown", message, MISSING_FLAGS, node.token)
    return found if isinstance(found, Value) else places.read(machine, found)


def _is_unknown(callee: Overloads) -> bool:
    return not (callee.candidates or callee.closure or builtins.covers(callee.name))


def _closure(machine: Machine, node: syntax.Lambda) -> Overloads:
    scope = machine.scope.inner()
    head = machine.unit.words[node.token : node.function.body.token]
    if "mutable" in head or any("=" in each[1:] or "this" in each for each in node.captures):
        raise unsupported("a lambda with such captures")
    used = (each.word for each in syntax.walk(node.function.body) if isinstance(each, syntax.Name))
    for word in sorted(
        word for word in {*(used if "=" in node.captures else node.captures)} if f"&{word}" not in node.captures
    ):
        found = machine.scope.find(word)
        if isinstance(found, Place) and isinstance(found.address.space, Shared) and found.address.space.name == word:
            continue
        if isinstance(found, Place):
            scope.names[word] = places.allocate(machine, "", found.type, places.whole(machine, found))
    return Overloads("", (), closure=(node.function, scope))


def rvalue(machine: Machine, node: Node) -> Value:
    with machine.at(node):
        return places.read(machine, value_of(machine, node))


def truth(machine: Machine, node: Node) -> Term:
    found = calls.convert(machine, rvalue(machine, node), boolean)
    if not isinstance(found, Number):
        raise unsupported("this condition", node.token)
    return found.term


def _unary(machine: Machine, node: syntax.Unary) -> Entity:
    operator = node.operator
    if operator in ("sizeof", "decltype"):
        saved = machine.state, machine.memory, machine.shared
        machine.state, machine.memory, machine.shared = saved[0].under(saved[0].path), saved[1].copy(), saved[2].copy()
        found = machine.evaluate(node.operand)
        machine.state, machine.memory, machine.shared = saved
        kind = found.type if isinstance(found, Value) else found
        if kind is Special.AUTO:
            raise unsupported(f"`{operator}` of what is not declared")
        return numbers.number(size_of(kind), U64) if operator == "sizeof" else kind
    if operator in ("new", "delete", "alignof"):
        raise unsupported(f"`{operator}`")
    if operator == "!":
        return Number(negate(truth(machine, node.operand)), boolean)
    operand = value_of(machine, node.operand)
    if operator == "length":
        if not isinstance(operand.type, ArrayType):
            raise unsupported("a loop over anything but an array")
        return numbers.number(operand.type.length)
    if operator == "&" and isinstance(operand, Place | Overloads):
        return operand.address if isinstance(operand, Place) else operand
    if overloaded := calls.call_operator(machine, operator, [operand]):
        return overloaded
    value = places.read(machine, operand)
    if operator in ("++", "--"):
        _assign(machine, operand, _combine(machine, operator[0], value, numbers.number(1)))
        return value if node.is_postfix else operand
    if operator == "*" and isinstance(value, Pointer | Overloads):
        return Place(value) if isinstance(value, Pointer) else value
    if isinstance(value, Number) and operator in "+-~":
        return numbers.unary(operator, value)
    raise unsupported(f"`{operator}` on this operand")


def _binary(machine: Machine, node: syntax.Binary) -> Entity:
    operator = node.operator
    if operator == ",":
        machine.evaluate(node.left)
        return machine.evaluate(node.right)
    if operator in ("&&", "||"):
        left = truth(machine, node.left)
        branches = [
            lambda: Number(truth(machine, node.right), boolean),
            lambda: numbers.number(operator == "||", boolean),
        ]
        return machine.branch(left if operator == "&&" else negate(left), *branches)
    if operator in ASSIGNMENTS:
        right = rvalue(machine, node.right)
        target = value_of(machine, node.left)
        if overloaded := calls.call_operator(machine, operator, [target, right]):
            return overloaded
        if operator != "=":
            right = _combine(machine, operator[:-1], places.read(machine, target), right)
        with machine.at(node.left):
            return _assign(machine, target, right)
    first = value_of(machine, node.left)
    first = first if isinstance(first.type, Struct) else places.read(machine, first)
    return _combine(machine, operator, first, rvalue(machine, node.right))


def _assign(machine: Machine, target: Value, value: Value) -> Value:
    if not isinstance(target, Place):
        raise unsupported("an assignment to this")
    value = calls.convert(machine, value, target.type)
    if isinstance(value, Overloads):
        raise unsupported("a pointer to a function")
    places.write(machine, target, value)
    return value


def _combine(machine: Machine, operator: str, left: Value, right: Value) -> Value:
    if isinstance(left, Number) and isinstance(right, Number) and operator != "[]":
        return numbers.binary(operator, left, right)
    if overloaded := calls.call_operator(machine, operator, [left, right]):
        return overloaded
    if isinstance(right, Pointer) and operator in ("+", "==", "!=") and not (isinstance(left, Pointer) and left.space):
        left, right = right, left
    if isinstance(left, Pointer) and isinstance(right, Number) and operator in ("+", "-", "[]"):
        moved = places.advanced(left, indices.mul(numbers.position(right), -1 if operator == "-" else 1))
        return Place(moved) if operator == "[]" else moved
    if isinstance(left, Pointer) and isinstance(right, Pointer) and left.space == right.space:
        first, second = Number(left.offset, i64), Number(right.offset, i64)
        if operator != "-":
            return numbers.binary(operator, first, second)
        return Number(indices.floordiv(indices.sub(left.offset, right.offset), const(size_of(left.type.to))), i64)
    is_null = (isinstance(right, Pointer) and right.space is None) or (isinstance(right, Number) and right.term is ZERO)
    if isinstance(left, Pointer) and is_null and operator in ("==", "!="):
        exists = calls.convert(machine, left, boolean)
        assert isinstance(exists, Number)
        return exists if operator == "!=" else numbers.unary("!", exists)
    raise unsupported(f"`{operator}` on these operands")


def _member(machine: Machine, node: syntax.Member) -> Entity:
    owner, word = value_of(machine, node.owner), node.name.word
    if isinstance(owner, Record):
        owner = places.allocate(machine, "", owner.type, owner)
    if isinstance(owner, Place) and isinstance(owner.type, Struct):
        word = dict(enumerate(owner.type.fields)).get(int(word), word) if word.isdigit() else word
        arguments = tuple(names.template_argument(machine, each) for each in node.name.arguments or ())
        if found := names.member(machine, owner.type, owner, word, arguments):
            return found
    raise unsupported(f"the member `{word}`", node.name.token)


def _call(machine: Machine, node: syntax.Call) -> Value:
    callee = machine.evaluate(node.callee)
    if isinstance(callee, Overloads) and _is_unknown(callee):
        raise builtins.unknown(callee)
    arguments = [value_of(machine, each) for each in node.arguments]
    if isinstance(callee, Type):
        return calls.construct(machine, callee, arguments)
    if isinstance(callee, Overloads):
        return calls.call(machine, callee, arguments)
    if called := calls.call_operator(machine, "()", [callee, *arguments]):
        return called
    raise unsupported("a call through a pointer")


def _fold(machine: Machine, node: syntax.PackFold) -> Value:
    words = [each.word for each in syntax.walk(node.pattern) if isinstance(each, syntax.Name)]
    packs = {word: pack for word in words if isinstance(pack := machine.scope.find(word), Items)}
    parts = []
    for items in zip(*(pack.items for pack in packs.values()), strict=True):
        with machine.inside(replace(machine.scope.inner(), names=dict(zip(packs, items, strict=True)))):
            parts.append(truth(machine, node.pattern))
    return Number(operations.operate("all" if node.operator == "&&" else "any", *parts), boolean)
