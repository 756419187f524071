"""Just enough of LLVM's textual IR to rewrite it an instruction at a time. Attributes and metadata are dropped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

NAME = r'(?:[-\w$.]+|"[^"]*")'
_BRACKETS = re.compile(r'"[^"]*"|[(\[{<>}\]),]')
_SIMPLE_TYPE = re.compile(rf"ptr(?: addrspace\(\d+\))?|%{NAME}|\w+")
# Unlike a constant expression, an attribute has no space before its parenthesis.
_ATTRIBUTE = re.compile(
    r"(?:noundef|nonnull|signext|zeroext|inreg|noalias|nocapture|nofree|readnone|readonly|writeonly|writable|returned"
    r"|immarg|dead_on_\w+|align \d+|(?=\w+\())"
)
_CALL_WORDS = re.compile(r"(?:(?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|fastcc|coldcc) )*")
_INSTRUCTION = re.compile(rf"\s*(?:(%{NAME}) = )?(?:(?:must|no)?tail )?(\w+) ?(.*?)(?: #\d+)?((?:, ![\w.]+ !\d+)*)$")
_CALLEE = re.compile(rf'([@%]{NAME}|asm [a-z ]*"[^"]*", "[^"]*")\(')
_DEFINITION = re.compile(rf"define (.*?)@({NAME})\(")
_LINKAGE = re.compile(
    r"(?:(?:private|internal|weak\w*|linkonce\w*|available_externally|dso_local|hidden|protected|amdgpu_kernel) )*"
)
_GLOBAL = re.compile(rf"@({NAME}) = (.*?)\b(global|constant|alias) (.*)")
_LABEL = re.compile(rf"({NAME}):")
_TARGET = re.compile(rf"label %({NAME})")


@dataclass(frozen=True)
class Value:
    type: str
    text: str
    # What a call promises of a pointer argument.
    alignment: int = 1

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


@dataclass(frozen=True)
class Call:
    type: str
    # @name, %name, or inline assembly.
    callee: str
    arguments: tuple[Value, ...]


@dataclass(frozen=True)
class Instruction:
    result: str | None
    opcode: str
    operands: str
    # The number of its DILocation.
    location: str | None = None
    call: Call | None = None

    def __str__(self) -> str:
        return f"{self.result} = {self.opcode} {self.operands}" if self.result else f"{self.opcode} {self.operands}"

    def becomes(self, *lines: str) -> list["Instruction"]:
        return [replace(parse_instruction(line), location=self.location) for line in lines]


@dataclass(frozen=True)
class Block:
    label: str | None
    instructions: tuple[Instruction, ...]

    @property
    def successors(self) -> list[str]:
        return _TARGET.findall(self.instructions[-1].operands)


@dataclass(frozen=True)
class Parameter:
    value: Value
    # The type of the structure, if it is passed in memory.
    pointee: str | None


@dataclass(frozen=True)
class Function:
    name: str
    is_kernel: bool
    # The calling convention and the result, then the parameters, as they were written.
    prefix: str
    signature: str
    max_threads: int
    blocks: tuple[Block, ...]

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(parse_value(text), _pointee(text)) for text in split(self.signature)]

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions


@dataclass(frozen=True)
class Global:
    name: str
    type: str
    # Empty if it is only declared.
    initializer: str
    alignment: int
    is_lds: bool


@dataclass(frozen=True)
class Module:
    types: tuple[str, ...]
    globals: tuple[Global, ...]
    aliases: dict[str, str]
    functions: tuple[Function, ...]
    declarations: tuple[str, ...]
    metadata: dict[str, str]


def closing(text: str, start: int) -> int:
    """The position just past the first bracket that opens at or after `start` and all that it holds."""
    depth = 0
    for match in _BRACKETS.finditer(text, start):
        depth += (match[0] in "([{<") - (match[0] in ")]}>")
        if depth == 0 and match[0] in ")]}>":
            return match.end()
    raise ValueError(f"unbalanced brackets in {text!r}")


def split(text: str) -> list[str]:
    """The parts between the commas that no bracket encloses."""
    parts, depth, start = [], 0, 0
    for match in _BRACKETS.finditer(text):
        depth += (match[0] in "([{<") - (match[0] in ")]}>")
        if depth == 0 and match[0] == ",":
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def parse_value(text: str) -> Value:
    simple = _SIMPLE_TYPE.match(text)
    end = simple.end() if simple else closing(text, 0)
    value = _without_attributes(text[end:].lstrip())
    promised = text[end : len(text) - len(value)].partition(" align ")[2].split()
    return Value(text[:end], value, int(promised[0]) if promised else 1)


def parse_instruction(line: str) -> Instruction:
    match = _INSTRUCTION.match(line)
    if not match:
        raise ValueError(f"not an instruction: {line!r}")
    result, opcode, operands, attached = match.groups()
    location = attached.partition("!dbg !")[2].partition(",")[0] or None
    return Instruction(result, opcode, operands, location, _parse_call(operands) if opcode == "call" else None)


def parse_module(text: str) -> Module:
    limits = dict(re.findall(r'^attributes #(\d+) .*"amdgpu-flat-work-group-size"="\d+, ?(\d+)"', text, re.MULTILINE))
    types, variables, functions, declarations = [], [], [], []
    aliases, metadata = {}, {}
    lines = iter(text.split("\n"))
    for line in lines:
        if line.startswith("!"):
            number, _, node = line[1:].partition(" = ")
            metadata[number] = node
        elif line.startswith("define "):
            functions.append(_parse_function(line, lines, limits))
        elif line.startswith("declare "):
            declarations.append(re.sub(r"^declare !dbg !\d+|^declare| #\d+$", "", line).strip())
        elif line.startswith("%"):
            types.append(line)
        elif (match := _GLOBAL.match(line)) and not match[1].startswith(("llvm.", "__hip_cuid")):
            if match[3] == "alias":
                aliases[match[1]] = parse_value(split(match[4])[1]).text
            else:
                variables.append(_parse_global(match[1], match[2], match[4]))
    return Module(tuple(types), tuple(variables), aliases, tuple(functions), tuple(declarations), metadata)


def _without_attributes(text: str) -> str:
    while match := _ATTRIBUTE.match(text):
        end = match.end() or closing(text, 0)
        text = text[end:].lstrip()
    return text


def _pointee(parameter: str) -> str | None:
    match = re.search(r" by(ref|val)\(", parameter)
    return parameter[match.end() : closing(parameter, match.start()) - 1] if match else None


def _parse_call(operands: str) -> Call | None:
    """None for a call through a constant expression."""
    text = _without_attributes(_CALL_WORDS.sub("", operands, count=1))
    result = parse_value(text)
    rest = result.text[closing(result.text, 0) :].lstrip() if result.text.startswith("(") else result.text
    callee = _CALLEE.match(rest)
    if not callee:
        return None
    arguments = rest[callee.end() : closing(rest, callee.end() - 1) - 1]
    return Call(result.type, callee[1], tuple(map(parse_value, split(arguments))))


def _parse_global(name: str, qualifiers: str, rest: str) -> Global:
    first, *options = split(rest)
    value = parse_value(first)
    alignment = next((int(option.split()[1]) for option in options if option.startswith("align ")), 16)
    return Global(name, value.type, value.text, alignment, "addrspace(3)" in qualifiers)


def _parse_function(header: str, lines: Iterator[str], limits: dict[str, str]) -> Function:
    match = _DEFINITION.match(header)
    if not match:
        raise ValueError(f"not a function: {header!r}")
    end = closing(header, match.end() - 1)
    group = re.search(r"#(\d+)", header[end:])
    blocks: list[Block] = []
    label: str | None = None
    body: list[Instruction] = []
    for line in lines:
        if line == "}":
            break
        if named := _LABEL.match(line):
            if body:
                blocks.append(Block(label, tuple(body)))
            label, body = named[1], []
        elif line.strip() and not line.lstrip().startswith((";", "#dbg")):
            if line.startswith("  switch ") and line.endswith("["):
                while not line.rpartition("\t")[2].startswith("]"):
                    line += "\t" + next(lines).strip()
            body.append(parse_instruction(line))
    return Function(
        name=match[2],
        is_kernel="amdgpu_kernel " in match[1],
        prefix=_LINKAGE.sub("", match[1], count=1),
        signature=header[match.end() : end - 1],
        max_threads=int(limits.get(group[1] if group else "", 1024)),
        blocks=(*blocks, Block(label, tuple(body))),
    )


def size_of(type: str) -> str:
    """The bytes that a load or store of `type` touches, as an i64 constant."""
    if match := re.fullmatch(r"(?:<(\d+) x )?(i\d+|half|bfloat|float|double|ptr[^>]*)>?", type):
        named = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
        bits = int(match[2][1:]) if match[2][0] == "i" else named.get(match[2], 64)
        return str((int(match[1] or 1) * bits + 7) // 8)
    return extent_of(type)


def extent_of(type: str) -> str:
    """The bytes that a variable of `type` takes, padding included, as an i64 constant."""
    return f"ptrtoint (ptr getelementptr ({type}, ptr null, i32 1) to i64)"


def mangled(type: str) -> str:
    """How `type` is written in the name of an intrinsic."""
    count, element = re.fullmatch(r"(?:<(\d+) x )?(.*?)>?", type).groups()  # type: ignore[union-attr]
    short = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}.get(element, element)
    return f"v{count}{short}" if count else str(short)


def unescape(text: str) -> bytes:
    raw = text.strip('"').encode(errors="surrogateescape")
    return re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), raw)
