"""The inline PTX that matmuls use: `cp.async`, `ldmatrix` and `mma.sync` of 16-bit floats, with their addresses."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from portkit.ir.dtypes import DTYPES, DType, boolean, i16, u32
from portkit.translators.frontend import syntax
from portkit.translators.frontend.constants import integer
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.operations import compare, where
from portkit.translators.lift.algebra.terms import FALSE, INDEX, TRUE, U64, Term, const
from portkit.translators.lift.execution import copies, fragments, numbers, places, punning
from portkit.translators.lift.execution.machine import Machine
from portkit.translators.lift.execution.values import (
    Choice,
    Items,
    Number,
    Place,
    Pointer,
    PointerType,
    Shared,
    Space,
    Value,
)
from portkit.translators.lift.refusal import Refusal, unsupported
from portkit.translators.ptx import syntax as ptx
from portkit.translators.ptx.problems import Unportable

# Each shared array gets addresses of its own. They are not round, so that nothing can count on more alignment.
_WINDOW, _START = 1 << 20, 1 << 19 | 128


def shared_address(machine: Machine, arguments: Sequence[Value]) -> Number:
    fragments.require_whole_block(machine, "an address in shared memory, as a number,")
    if not isinstance(pointer := arguments[0], Pointer):
        raise unsupported("this conversion of an address")

    def start(space: Space) -> Term:
        if isinstance(space, Choice):
            return where(space.condition, start(space.if_true), start(space.if_false))
        if not isinstance(space, Shared):
            raise Refusal("pointer", "this takes the number of an address that may not be in shared memory")
        return const(machine.windows.setdefault(space, len(machine.windows)) * _WINDOW + _START)

    return Number(indices.add(start(pointer.space), pointer.offset), U64)


def _shared_pointer(machine: Machine, address: Value) -> Pointer:
    if isinstance(address, Pointer):
        return address
    if not (isinstance(address, Number) and address.term.dtype == INDEX and machine.windows):
        raise Refusal("pointer", "this address does not come from a shared array")
    position, (first, *others) = numbers.position(address), machine.windows
    space: Space = first
    offset = indices.sub(position, _START)
    for each in others:
        is_within = compare("le", const(machine.windows[each] * _WINDOW), position)
        space = each if is_within is TRUE else space if is_within is FALSE else Choice(is_within, each, space)
        offset = where(is_within, indices.sub(position, machine.windows[each] * _WINDOW + _START), offset)
    return Pointer(space, offset, PointerType(i16))


def run(machine: Machine, node: syntax.Assembly) -> Value:
    try:
        items = ptx.parse(ptx.tokenize(re.sub(r"\\[nt]", " ", node.text)))
    except Unportable:
        raise unsupported("inline PTX") from None
    steps = [(each, _rule(each)) for each in items if isinstance(each, ptx.Instruction)]
    if not steps or any(isinstance(each, ptx.Label) for each in items):
        raise unsupported("inline PTX")
    fragments.require_whole_block(machine, "inline PTX")
    statement = _Statement(machine, node)
    for instruction, rule in steps:
        guard = statement.number(instruction.guard).term if instruction.guard else TRUE
        machine.branch(guard, functools.partial(rule, statement, *instruction.operands), Items)
    return Items()


class _Statement:
    def __init__(self, machine: Machine, node: syntax.Assembly) -> None:
        self.machine = machine
        operands = dict.fromkeys((*node.outputs, *node.inputs))
        self._bound = {f"%{at}": machine.evaluate(each) for at, each in enumerate(operands)}
        # The registers that it declares. No guarded instruction may write to one.
        self._own: dict[str, Value] = {}
        self._path = machine.state.path

    def value(self, operand: ptx.Operand) -> Value:
        match operand:
            case ptx.Register(name, negated) if found := self._own.get(name) or self._bound.get(name):
                value = places.read(self.machine, found)
                return numbers.unary("!", value) if negated and isinstance(value, Number) else value
            case ptx.Constant((ptx.Token("number", text),)) if (literal := integer(text)) is not None:
                return numbers.number(literal)
            case ptx.Address(base, None):
                return self.value(base)
            case ptx.Address(base, ptx.Register() | ptx.Constant() as offset):
                if isinstance(start := self.value(base), Pointer):
                    return replace(start, offset=indices.add(start.offset, numbers.position(self.number(offset))))
                return numbers.binary("+", self.number(base), self.number(offset))
        raise unsupported("this operand of inline PTX")

    def number(self, operand: ptx.Operand) -> Number:
        if not isinstance(found := self.value(operand), Number):
            raise unsupported("this operand of inline PTX")
        return found

    def assign(self, operand: ptx.Operand, value: Number) -> Value:
        place = self._bound.get(operand.name) if isinstance(operand, ptx.Register) else None
        if isinstance(place, Place) and isinstance(place.type, DType) and place.type.bytes == value.type.bytes:
            is_count = place.type.is_integer and value.term.dtype == INDEX
            places.write(self.machine, place, (numbers.convert if is_count else punning.viewed)(value, place.type))
        elif isinstance(operand, ptx.Register) and not place and self.machine.state.path is self._path:
            self._own[operand.name] = value
        else:
            raise unsupported("this result of inline PTX")
        return Items()

    def elements(self, vector: ptx.Operand, dtype: DType) -> list[Number]:
        """Of the registers in braces."""
        words = map(self.number, _registers(vector))
        if dtype.bytes == 4:
            return [punning.viewed(each, dtype) for each in words]
        return [piece for each in words for piece in punning.pieces(self.machine, each, dtype)]

    def assign_elements(self, vector: ptx.Operand, elements: Sequence[Number]) -> Value:
        registers, count = _registers(vector), 4 // elements[0].type.bytes
        if len(registers) * count != len(elements):
            raise unsupported("this result of inline PTX")
        for at, register in enumerate(registers):
            own = elements[at * count : (at + 1) * count]
            self.assign(register, punning.joined(self.machine, own, u32) if count > 1 else own[0])
        return Items()


def _registers(operand: ptx.Operand) -> Sequence[ptx.Operand]:
    return operand.elements if isinstance(operand, ptx.Vector) else [operand]


def _to_shared(match: re.Match[str], statement: _Statement, target: ptx.Operand, source: ptx.Operand) -> Value:
    return statement.assign(target, shared_address(statement.machine, [statement.value(source)]))


def _narrowed(match: re.Match[str], statement: _Statement, target: ptx.Operand, source: ptx.Operand) -> Value:
    return statement.assign(target, numbers.convert(statement.number(source), u32))


def _test(match: re.Match[str], statement: _Statement, target: ptx.Operand, *operands: ptx.Operand) -> Value:
    left, right = (numbers.convert(statement.number(each), u32) for each in operands)
    return statement.assign(target, numbers.binary("==" if match[1] == "eq" else "!=", left, right))


def _copy(match: re.Match[str], statement: _Statement, *operands: ptx.Operand) -> Value:
    target, source, size, *more = map(statement.value, operands)
    if more and isinstance(more[0], Number) and more[0].type == boolean:
        raise unsupported("`cp.async` with a predicate for its size")
    target = _shared_pointer(statement.machine, target)
    return copies.copy_async(statement.machine, [target, source, size, *(more or [size])])


def _load_matrices(match: re.Match[str], statement: _Statement, target: ptx.Operand, address: ptx.Operand) -> Value:
    """Lane 4g + t gets elements 2t and 2t + 1 of row g, or of column g, of each 8 x 8. Lane 8i + r names a row."""
    machine, modifiers = statement.machine, match[0].split(".")
    own, (g, t) = statement.value(address), fragments.lane(machine)
    own = own if isinstance(own, Number) else shared_address(machine, [own])
    machine.shared.barrier(machine.state.path, machine.token, is_of_warp=True)
    found = []
    for at in range(2 * len(_registers(target))):
        row, column = (g, indices.add(indices.mul(t, 2), at % 2))[:: -1 if "trans" in modifiers else 1]
        start = fragments.from_lane(machine, numbers.position(own), indices.add(row, at // 2 * 8))
        pointer = _shared_pointer(machine, Number(indices.add(start, indices.mul(column, 2)), U64))
        found.append(places.read(machine, Place(pointer)))
    machine.shared.barrier(machine.state.path, machine.token, is_of_warp=True)
    return statement.assign_elements(target, [each for each in found if isinstance(each, Number)])


def _multiply(match: re.Match[str], statement: _Statement, target: ptx.Operand, *operands: ptx.Operand) -> Value:
    depth, result, *dtypes = int(match[1]), *(DTYPES[each] for each in match.groups()[1:])
    layouts = fragments.mma_layouts(depth)
    held = [statement.elements(*pair) for pair in zip(operands, dtypes, strict=False)]
    if [len(each) for each in held] != [each.distinct for each in layouts]:
        raise unsupported("`mma.sync` with these operands")
    return statement.assign_elements(target, fragments.product(statement.machine, layouts, held, result))


# With the numbers of operands that each may have.
_RULES: dict[str, tuple[Callable[..., Value], set[int]]] = {
    r"cvta\.to\.shared\.u64": (_to_shared, {2}),
    r"cvt\.u32\.u64": (_narrowed, {2}),
    r"setp\.(eq|ne)\.[bsu]32": (_test, {3}),
    r"cp\.async\.c[ag]\.shared(::cta)?\.global(\.L2::\d+B)?": (_copy, {3, 4}),
    r"cp\.async\.(commit_group|wait_group|wait_all)": (lambda *_: Items(), {0, 1}),
    r"ldmatrix(\.(sync|aligned|m8n8|x[124]|trans|shared|shared::cta))+\.b16": (_load_matrices, {2}),
    r"mma\.sync\.aligned\.m16n8k(8|16)\.row\.col\.(f16|f32)\.(b?f16)\.(b?f16)\.(f16|f32)": (_multiply, {4}),
}


def _rule(instruction: ptx.Instruction) -> Callable[..., Value]:
    for pattern, (rule, counts) in _RULES.items():
        if (match := re.fullmatch(pattern, instruction.opcode)) and len(instruction.operands) in counts:
            return functools.partial(rule, match)
    raise unsupported(f"inline PTX with `{instruction.opcode}`")
