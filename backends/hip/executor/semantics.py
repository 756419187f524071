"""Rewrites what means one thing on an AMD GPU and another, or nothing, on the CPU."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from portkit.backends.hip.executor.llvm import (
    Block,
    Call,
    Function,
    Instruction,
    mangled,
    parse_value,
    split,
    unescape,
)

WAVE_BARRIER = "call void @llvm.amdgcn.wave.barrier()"
_LOAD_TO_LDS = "@llvm.amdgcn.global.load.lds"
_SCALED_MFMA = "@llvm.amdgcn.mfma.scale."
_HINT = re.compile(
    r"@llvm\.(lifetime|assume|invariant|dbg|prefetch|donothing|sideeffect|experimental\.noalias|amdgcn\."
    r"(s\.wait|s\.sleep|s\.nop|s\.setprio|s\.barrier\.signal|sched\.|iglp|buffer\.wbinvl1))"
)
_HINT_IN_ASSEMBLY = re.compile(r"(s_wait\w+|s_nop|s_sleep|s_setprio|buffer_wbl2|buffer_inv|buffer_gl\d_inv)\b")
_ACCESS_IN_ASSEMBLY = re.compile(r"(?:flat|global)_(load|store)_(dword(?:x\d)?|b32|b64|b128) \$0, \$1\b[^:]*")
_CONTRACTABLE = re.compile(r"((?:[a-z]+ )*?(?:contract|fast) (?:[a-z]+ )*?)((?:<\d+ x )?(?:half|float|double)>? .*)")
_BLOCK_SCOPE = re.compile(r'syncscope\("(workgroup|wavefront|singlethread)')


def with_gpu_meaning(function: Function) -> Function:
    names = (f"%pk.s{number}" for number in itertools.count())
    blocks = function.blocks
    if any(one.call and one.call.callee == _LOAD_TO_LDS for one in function.instructions()):
        blocks = tuple(map(_with_real_waits, blocks))
    return replace(function, blocks=tuple(_rewrite_block(block, names) for block in blocks))


def _with_real_waits(block: Block) -> Block:
    """Any other load is done before its value is used, so only these make s_waitcnt more than a hint."""

    def rewritten(one: Instruction) -> list[Instruction]:
        if one.call and one.call.callee == "@llvm.amdgcn.s.waitcnt":
            return list(one.becomes(f"call void @__portkit_wait_for_direct_loads({one.call.arguments[0]})"))
        return [one]

    return Block(block.label, tuple(new for one in block.instructions for new in rewritten(one)))


def _rewrite_block(block: Block, names: Iterator[str]) -> Block:
    products: dict[str | None, list[str]] = {}
    rewritten: list[Instruction] = []
    for position, instruction in enumerate(block.instructions):
        lines = None
        if instruction.call:
            lines = _call(instruction, instruction.call, names)
        elif instruction.opcode in ("fmul", "fadd", "fsub"):
            lines = _fuse(instruction, products, names)
        elif instruction.opcode in ("fptosi", "fptoui"):
            lines = _to_integer(instruction, names)
        elif instruction.opcode in ("sdiv", "udiv", "srem", "urem"):
            lines = _divide(instruction, names)
        elif instruction.opcode == "fence":
            lines = _fence(instruction, block.instructions[max(position - 1, 0) : position + 2])
        rewritten += [instruction] if lines is None else instruction.becomes(*lines)
    return Block(block.label, tuple(rewritten))


def _call(instruction: Instruction, call: Call, names: Iterator[str]) -> list[str] | None:
    if _HINT.match(call.callee):
        return [f"{instruction.result} = freeze {call.type} poison"] if instruction.result else []
    if call.callee.startswith(_SCALED_MFMA) and call.arguments[6].text == call.arguments[8].text == "0":
        # The compiler takes two constant scales of 0 to mean that there are none.
        return [str(instruction).replace(_SCALED_MFMA, "@__portkit_mfma.")]
    if call.callee.startswith("@llvm.canonicalize."):  # It would only quieten a NaN, and can crash x86's backend.
        return [f"{instruction.result} = freeze {call.arguments[0]}"]
    if call.callee.startswith("@llvm.fmuladd."):
        return [str(instruction).replace("@llvm.fmuladd.", "@llvm.fma.")]
    if call.callee.startswith(("@llvm.minnum.", "@llvm.maxnum.")):
        return _extreme(instruction, call, names)
    return _assembly(instruction, call, names) if call.callee.startswith("asm ") else None


def _extreme(instruction: Instruction, call: Call, names: Iterator[str]) -> list[str]:
    """The chip takes -0 to be less than 0, and x86 whichever comes second."""
    (a, b), (skipping_nan, ordered, has_nan) = call.arguments, itertools.islice(names, 3)
    flag = re.sub(r"half|bfloat|float|double", "i1", call.type)
    return [
        f"{skipping_nan} = call {call.type} {call.callee}({a}, {b})",
        f"{ordered} = call {call.type} {call.callee.replace('num.', 'imum.')}({a}, {b})",
        f"{has_nan} = fcmp uno {a}, {b.text}",
        f"{instruction.result} = select {flag} {has_nan}, {call.type} {skipping_nan}, {call.type} {ordered}",
    ]


def _assembly(instruction: Instruction, call: Call, names: Iterator[str]) -> list[str] | None:
    """Handles waits, compiler barriers and the uncached accesses of rocPRIM. The rest is refused later."""
    template, constraints = re.findall(r'"([^"]*)"', call.callee)
    statements = (line.partition(";")[0].strip() for line in unescape(template).decode(errors="replace").splitlines())
    work = [statement for statement in statements if statement and not _HINT_IN_ASSEMBLY.match(statement)]
    if work == ["s_barrier"]:
        return ["call void @llvm.amdgcn.s.barrier()"]
    if len(work) == 1 and (access := _ACCESS_IN_ASSEMBLY.fullmatch(work[0])) and call.arguments[0].type[:3] == "ptr":
        if access[1] == "load":
            return [f"{instruction.result} = load volatile {call.type}, {call.arguments[0]}, align 4"]
        return [f"store volatile {call.arguments[1]}, {call.arguments[0]}, align 4"]
    if work:
        return None
    lines = [WAVE_BARRIER] if "~{memory}" in constraints else []
    if not instruction.result:
        return lines
    inputs = [constraint for constraint in constraints.split(",") if not constraint.startswith(("=", "~"))]
    tied = [(int(output), value) for output, value in zip(inputs, call.arguments, strict=False) if output.isdigit()]
    if not call.type.startswith("{"):
        return [*lines, f"{instruction.result} = freeze {tied[0][1]}"] if tied else None
    outputs = "poison"
    for index, value in tied:
        lines.append(f"{(name := next(names))} = insertvalue {call.type} {outputs}, {value}, {index}")
        outputs = name
    return [*lines, f"{instruction.result} = freeze {call.type} {outputs}"]


def _fuse(instruction: Instruction, products: dict[str | None, list[str]], names: Iterator[str]) -> list[str] | None:
    """AMD's backend fuses a product into every sum of its block that allows it."""
    match = _CONTRACTABLE.fullmatch(instruction.operands)
    if not match:
        return None
    first, right = split(match[2])
    left = parse_value(first)
    if instruction.opcode == "fmul":
        products[instruction.result] = [left.text, right]
        return None
    if left.text in products:
        terms, subtracted = [*products[left.text], right], 2
    elif right in products:
        terms, subtracted = [*products[right], left.text], 0
    else:
        return None
    lines = []
    if instruction.opcode == "fsub":
        lines.append(f"{(negated := next(names))} = fneg {left.type} {terms[subtracted]}")
        terms[subtracted] = negated
    arguments = ", ".join(f"{left.type} {term}" for term in terms)
    return [*lines, f"{instruction.result} = call {left.type} @llvm.fma.{mangled(left.type)}({arguments})"]


def _to_integer(instruction: Instruction, names: Iterator[str]) -> list[str]:
    """The chip converts to 32 bits, saturating, and a narrower result is the low bits of that."""
    operand, _, target = instruction.operands.rpartition(" to ")
    value = parse_value(operand)
    if target == "i64" and value.type in ("float", "double"):
        return [f"{instruction.result} = call i64 @__portkit_{instruction.opcode}_{value.type}({value})"]
    wide = re.sub(r"\bi(1|8|16)\b", "i32", target)
    convert = f"call {wide} @llvm.{instruction.opcode}.sat.{mangled(wide)}.{mangled(value.type)}({value})"
    if wide == target:
        return [f"{instruction.result} = {convert}"]
    return [f"{(name := next(names))} = {convert}", f"{instruction.result} = trunc {wide} {name} to {target}"]


def _divide(instruction: Instruction, names: Iterator[str]) -> list[str] | None:
    """A GPU gives some value for x / 0 and INT_MIN / -1, where x86 traps."""
    first, divisor = split(instruction.operands.removeprefix("exact "))
    if re.fullmatch(r"-?[1-9]\d*", divisor) and divisor != "-1":
        return None
    dividend = parse_value(first)
    type, bits = dividend.type, int(re.findall(r"i(\d+)", dividend.type)[0])
    flag = re.sub(r"i\d+", "i1", type)

    def constant(number: int) -> str:
        return f"splat (i{bits} {number})" if type.startswith("<") else str(number)

    traps, minus_one, lowest, overflows, either, safe = itertools.islice(names, 6)
    lines = [f"{traps} = icmp eq {type} {divisor}, {constant(0)}"]
    if instruction.opcode.startswith("s"):
        lines += [
            f"{minus_one} = icmp eq {type} {divisor}, {constant(-1)}",
            f"{lowest} = icmp eq {dividend}, {constant(-(1 << bits - 1))}",
            f"{overflows} = and {flag} {minus_one}, {lowest}",
            f"{either} = or {flag} {traps}, {overflows}",
        ]
        traps = either
    return [
        *lines,
        f"{safe} = select {flag} {traps}, {type} {constant(1)}, {type} {divisor}",
        f"{instruction.result} = {instruction.opcode} {dividend}, {safe}",
    ]


def _fence(instruction: Instruction, neighbours: tuple[Instruction, ...]) -> list[str]:
    """A fence holds the compiler back, and then lock step orders the accesses of a wave's lanes."""
    beside_barrier = any(other.call and other.call.callee.endswith(".barrier") for other in neighbours)
    lines = [] if beside_barrier else [WAVE_BARRIER]
    return lines if _BLOCK_SCOPE.match(instruction.operands) else [*lines, str(instruction)]
