"""Turns parsed PTX into calls of the functions in the portkit_ptx_*.h headers."""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field

from portkit.translators.ptx import instructions, refusals
from portkit.translators.ptx.forms import TYPES, Form
from portkit.translators.ptx.problems import Problem, Unportable, malformed, shorten
from portkit.translators.ptx.statement import Binding
from portkit.translators.ptx.syntax import (
    Address,
    Brace,
    Constant,
    Declaration,
    Instruction,
    Item,
    Label,
    Operand,
    Register,
    Token,
    Vector,
)

_FORMS: dict[str, list[Form]] = defaultdict(list)
for _form in instructions.FORMS:
    _FORMS[_form.opcode].append(_form)

_SIDE_EFFECT = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=|[\w>]\s*\(")
_CAST = re.compile(r"\b\w+_cast\s*<[^()]*>")
_SLOW_CARRY = Problem(
    "note",
    "slow-port",
    "the carry flag comes from an earlier asm statement, so it is passed through 1 KB of shared memory",
    "for speed, put the whole carry chain in one asm statement",
)


@dataclass(frozen=True)
class Lowered:
    """C++ statements, without their semicolons."""

    statements: tuple[str, ...]
    headers: frozenset[str]
    remarks: tuple[Problem, ...]


@dataclass
class _Scope:
    number: int
    declarations: list[Declaration] = field(default_factory=list)

    def find(self, name: str) -> Declaration | None:
        for declaration in self.declarations:
            if declaration.count is None:
                if declaration.name == name:
                    return declaration
            elif name.startswith(declaration.name):
                index = name.removeprefix(declaration.name)
                if re.fullmatch(r"\d{1,6}", index) and int(index) < declaration.count:
                    return declaration
        return None


def find_form(instruction: Instruction) -> tuple[Form, list[str]]:
    """The row of the table for this instruction, and the template arguments of its function."""
    name, *suffixes = instruction.opcode.split(".")
    for form in _FORMS.get(name, ()):
        arguments = form.template_arguments(suffixes)
        if arguments is not None and _fits(form.operands, instruction.operands):
            if form in instructions.BARRIER_FORMS and not _is_zero(instruction.operands[form.operands.index("_")]):
                break
            return form, arguments
    if name in ("bar", "barrier"):
        raise refusals.named_barrier(instruction.opcode)
    count = len(instruction.operands)
    raise refusals.unknown(
        f"the PTX instruction `{shorten(instruction.opcode)}` with {count} operand{'s' * (count != 1)}"
    )


def lower(items: list[Item], bindings: tuple[Binding, ...]) -> Lowered:
    return _Lowering(items, bindings).run()


def _is_zero(operand: Operand) -> bool:
    return operand == Constant((Token("number", "0"),))


def _fits(letters: str, operands: tuple[Operand, ...]) -> bool:
    return len(letters) == len(operands) and all(map(_fits_letter, letters, operands))


def _fits_letter(letter: str, operand: Operand) -> bool:
    match operand:
        case Address():
            return letter in "a_"
        case Vector(braced=False):
            return letter == "p"
        case Vector(elements):
            return letter in "DS" or (letter in "ds" and len(elements) == 1)
        case Constant():
            return letter in "s_"
    return letter in "dps_"


def _number(text: str, is_double: bool) -> str:
    """A PTX literal in C++. Floating-point ones become the bits of the instruction's own type."""
    if re.fullmatch(r"0[fd][0-9a-f]+", text, re.IGNORECASE):
        if (text[1] in "dD") == is_double:
            return f"0x{text[2:]}u"
        value = struct.unpack(">f" if is_double else ">d", bytes.fromhex(text[2:]))[0]
        return _number("0d" + struct.pack(">d", value).hex(), True) if is_double else _real(value)
    if re.fullmatch(r"0[xb].*|\d+U?", text, re.IGNORECASE):
        return text
    return text if is_double else f"static_cast<float>({text})"


def _real(value: float) -> str:
    spelled = {"inf": "__builtin_inf()", "-inf": "-__builtin_inf()", "nan": '__builtin_nan("")'}
    return f"static_cast<float>({spelled.get(repr(value), repr(value))})"


class _Lowering:
    def __init__(self, items: list[Item], bindings: tuple[Binding, ...]) -> None:
        self._items = items
        self._bindings = bindings
        self._headers = {"portkit_ptx_integer.h"}
        self._remarks: dict[Problem, None] = {}
        self._scopes = [_Scope(0)]
        self._variables: dict[tuple[int, str], tuple[str, str]] = {}
        self._carry_steps: list[Instruction] = []
        self._labels = [item.name for item in items if isinstance(item, Label)]
        steps = [item for item in items if isinstance(item, Instruction)]
        # One unconditional instruction reads its sources before it writes, so it can use the expressions as they are.
        self._is_direct = (
            len(steps) == 1
            and steps[0].guard is None
            and not any(_SIDE_EFFECT.search(_CAST.sub("", binding.expression)) for binding in bindings)
        )

    def run(self) -> Lowered:
        if len(set(self._labels)) != len(self._labels):
            raise refusals.unknown("a PTX label that is defined twice in one statement")
        body = [line for number, item in enumerate(self._items, 1) for line in self._item(item, number)]
        if len(self._scopes) > 1:
            raise self._split_scope()
        before, after = self._carry()
        head = [f"__label__ pk_label{number}" for number in range(len(self._labels))]
        if not self._is_direct:
            head += [self._bind(number, binding) for number, binding in enumerate(self._bindings)]
        head += [f"pk_{type} {variable}{{}}" for variable, type in self._variables.values()]
        return Lowered((*head, *before, *body, *after), frozenset(self._headers), tuple(self._remarks))

    def _bind(self, number: int, binding: Binding) -> str:
        return f"[[maybe_unused]] auto{'&' * binding.is_output} pk_{number} = ({binding.expression})"

    def _carry(self) -> tuple[list[str], list[str]]:
        """The flag outlives a statement, so a chain that is split over several passes it through shared memory."""
        if not self._carry_steps:
            return [], []
        first = self._carry_steps[0]
        inherits = first.guard is not None or first.opcode.split(".")[0] in ("addc", "subc", "madc")
        if inherits:
            self._remarks[_SLOW_CARRY] = None
        leaves = "cc" in self._carry_steps[-1].opcode.split(".")
        start = "pk_ptx_saved_carry()" if inherits else "false"
        return [f"bool pk_carry = {start}"], ["pk_ptx_saved_carry() = pk_carry"] * leaves

    def _split_scope(self) -> Unportable:
        return Unportable(
            "ptx-split",
            "this asm statement shares a PTX scope or register with another one",
            "merge them into one asm statement, or pass the value through a C++ variable",
        )

    def _item(self, item: Item, number: int) -> list[str]:
        match item:
            case Brace(opens=True):
                self._scopes.append(_Scope(number))
            case Brace():
                if len(self._scopes) == 1:
                    raise self._split_scope()
                self._scopes.pop()
            case Declaration(type):
                if type not in TYPES:
                    raise refusals.unknown(f"a PTX register of type `.{shorten(type)}`")
                self._scopes[-1].declarations.append(item)
            case Label(name):
                return [f"pk_label{self._labels.index(name)}:"]
            case Instruction(guard=guard):
                code = self._branch(item) if item.opcode in ("bra", "bra.uni") else self._call(item)
                return [f"if ({self._register(guard)}) {code}" if guard else code]
        return []

    def _branch(self, instruction: Instruction) -> str:
        match instruction.operands:
            case (Register(name),) if name in self._labels:
                return f"goto pk_label{self._labels.index(name)}"
        raise refusals.unknown("a PTX branch out of its asm statement")

    def _call(self, instruction: Instruction) -> str:
        form, template_arguments = find_form(instruction)
        self._headers.add(form.header)
        if form.remark:
            self._remarks[form.remark] = None
        is_double = template_arguments[-1:] == ["pk_b64"] or "pk_f64" in template_arguments
        if form.opcode in ("cvt", "set"):
            is_double = template_arguments[1] == "pk_f64"
        results: list[str] = []
        sources: list[str] = []
        for letter, operand in zip(form.operands, instruction.operands, strict=True):
            elements = operand.elements if isinstance(operand, Vector) else (operand,)
            if letter in "dDp":
                results += map(self._result, elements)
            elif letter != "_":
                values = ", ".join(self._source(element, is_double) for element in elements)
                sources.append(f"pk_ptx_list({values})" if letter == "S" else values)
            if form.function in ("pack", "unpack") and letter in "DS":
                template_arguments.append(str(len(elements)))
        if form in instructions.CARRY_FORMS:
            self._carry_steps.append(instruction)
            sources.insert(0, "&pk_carry")
        if form.function == "cp_async_part":
            template_arguments.append(str(self._is_predicate(instruction.operands[3])).lower())
        function = f"pk_ptx_{form.function or form.opcode}"
        if template_arguments:
            function += f"<{', '.join(template_arguments)}>"
        call = f"pk_ptx<{function}>({', '.join(sources)})"
        return f"pk_ptx_to({', '.join(results)}) = {call}" if results else call

    def _is_predicate(self, operand: Operand) -> bool:
        found = self._declared(operand.name) if isinstance(operand, Register) else None
        return found is not None and found[1] == "pred"

    def _result(self, operand: Operand) -> str:
        if isinstance(operand, Register) and not operand.negated:
            if operand.name == "_":
                return "pk_ptx_sink{}"
            number = self._binding_number(operand.name)
            if self._declared(operand.name) if number is None else self._bindings[number].is_output:
                return self._register(operand)
            if number is None:
                raise self._undeclared(operand.name)
            if not self._is_direct:  # PTX may use an input's register as scratch.
                return f"pk_{number}"
        raise malformed("a PTX instruction writes to something that is not an output or a register")

    def _source(self, operand: Operand, is_double: bool) -> str:
        match operand:
            case Address(base, offset):
                address = self._source(base, False)
                return f"pk_ptx_offset({address}, {self._source(offset, False)})" if offset else address
            case Constant(tokens):
                return self._constant(tokens, is_double)
            case Register():
                return self._register(operand)
        raise malformed("a PTX vector cannot stand here")

    def _constant(self, tokens: tuple[Token, ...], is_double: bool) -> str:
        parts = []
        for token in tokens:
            if token.kind == "number":
                number = _number(token.text, is_double)
                if len(tokens) > 1 and token.text[:2].lower() in ("0f", "0d"):
                    number = f"pk_as<pk_f{64 if is_double else 32}>({number})"
                elif len(tokens) > 1 and re.fullmatch(r"0[xXbB].*|\d+U?", number):
                    number += "LL"  # PTX computes its constants in 64 bits.
                parts.append(number)
            else:
                parts.append(f"({self._register(Register(token.text))})" if token.kind == "binding" else token.text)
        return "".join(parts) if len(parts) == 2 else " ".join(parts)

    def _binding_number(self, name: str) -> int | None:
        if name.startswith("%["):
            names = [f"%[{binding.name}]" for binding in self._bindings]
            number = names.index(name) if name in names else len(names)
        elif re.fullmatch(r"%\d{1,6}", name):
            number = int(name[1:])
        else:
            return None
        if number >= len(self._bindings):
            raise malformed(f"this asm statement has no operand `{shorten(name)}`")
        return number

    def _declared(self, name: str) -> tuple[str, str] | None:
        """The C++ variable and the type of a declared register."""
        for scope in reversed(self._scopes):
            if declaration := scope.find(name):
                variable = f"pk_{re.sub(r'[^A-Za-z0-9]', '', name)}_{len(self._variables)}"
                return self._variables.setdefault((scope.number, name), (variable, declaration.type))
        return None

    def _register(self, register: Register) -> str:
        return "!" * register.negated + self._value(register.name)

    def _value(self, name: str) -> str:
        number = self._binding_number(name)
        if number is not None:
            return self._bindings[number].expression if self._is_direct else f"pk_{number}"
        if declared := self._declared(name):
            return declared[0]
        self._headers.add("portkit_warp.h")
        if name in instructions.DEVICE_SPECIFIC_REGISTERS:
            self._remarks[instructions.OWN_CLOCK] = None
            return instructions.DEVICE_SPECIFIC_REGISTERS[name]
        if name in instructions.SPECIAL_REGISTERS:
            return instructions.SPECIAL_REGISTERS[name]
        raise self._undeclared(name)

    def _undeclared(self, name: str) -> Unportable:
        if name.startswith("%") or "." in name:
            return refusals.unknown(f"the PTX register `{shorten(name)}`")
        return Unportable(
            "ptx-split",
            f"`{shorten(name)}` is not declared in this asm statement",
            "merge the statements that share it into one, or pass it as an operand",
        )
