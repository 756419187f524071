"""Ports inline PTX to C++ that calls the compatibility headers."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from portkit.translators.ptx import refusals
from portkit.translators.ptx.lowering import lower
from portkit.translators.ptx.problems import HARDWARE, Problem, Unportable, malformed
from portkit.translators.ptx.statement import UNKNOWN_TEXT, Statement, parse_statement
from portkit.translators.ptx.syntax import Instruction, Token, parse, tokenize

__all__ = ["AsmPort", "Problem", "translate_asm"]

_PTX_CONSTRAINT = re.compile(r"[=+]?&?[hrlqfdnC]|i|\d+")
_PTX_SIGN = re.compile(
    r"(?:^|[;{}:]|@!?%{0,2}\w+\s)\s*(?:\.reg\b|\.pragma\b|\.shared\b|\.local\b|(?:trap|exit|brkpt|bra\s+\S+)\s*;"
    r"|(?![vs]_)[a-z][a-z0-9]*\s?\.[a-zA-Z])|^\s*[{}]\s*$"
)
_LINE_BREAK = re.compile(r"(?:\\[ \t]*)?\r?\n[ \t]*")
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|ifdef|ifndef|elif|else|endif)\b.*\n", re.MULTILINE)
_MOST_CONDITIONALS = 16


@dataclass(frozen=True)
class AsmPort:
    """`code` replaces the statement, or is None if `problems` holds an error. It needs `headers`."""

    code: str | None
    headers: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()


def translate_asm(statement: str, hardware: str = "AMD GPUs") -> AsmPort:
    """Ports one statement, from `asm` to its closing parenthesis. Assembly that is not PTX comes back as it is."""
    try:
        port = _translate_branches(statement)
    except Unportable as refusal:
        port = AsmPort(None, problems=(refusal.problem,))
    problems = (replace(one, message=one.message.replace(HARDWARE, hardware)) for one in port.problems)
    return replace(port, problems=tuple(problems))


def _translate_branches(text: str) -> AsmPort:
    """Moves an `#if` from inside the statement to around it, with a whole statement in each branch."""
    directives = list(_CONDITIONAL.finditer(text))
    if not directives:
        return _translate(text)
    if len(directives) > _MOST_CONDITIONALS:
        raise refusals.unknown("an asm statement with this many preprocessor conditions")
    outer = _first_conditional(directives)
    head, tail = text[: outer[0].start()], text[outer[-1].end() :]
    branches = [(start.group(), text[start.end() : stop.start()]) for start, stop in pairwise(outer)]
    if outer[-2][1] != "else":
        branches.append(("#else\n", ""))
    ports = [_translate_branches(head + branch + tail) for _, branch in branches]
    if all(port.code == head + branch + tail for port, (_, branch) in zip(ports, branches, strict=True)):
        return AsmPort(text)
    code = "".join(f"\n{directive}{port.code}" for (directive, _), port in zip(branches, ports, strict=True))
    return AsmPort(
        f"{code}\n#endif\n",
        tuple(sorted({header for port in ports for header in port.headers})),
        tuple(dict.fromkeys(problem for port in ports for problem in port.problems)),
    )


def _first_conditional(directives: list[re.Match[str]]) -> list[re.Match[str]]:
    """The `#if`, `#elif`, `#else` and `#endif` of the first conditional, without those nested in it."""
    outer, depth = [], 0
    for directive in directives:
        depth += directive[1].startswith("if")
        if depth == 0:
            break
        if depth == 1:
            outer.append(directive)
        depth -= directive[1] == "endif"
        if depth == 0:
            return outer
    raise refusals.unknown("an asm statement that starts and ends in different branches of an `#if`")


def _translate(text: str) -> AsmPort:
    statement = parse_statement(text)
    tokens = tokenize(statement.template)
    has_foreign_operand = not all(_PTX_CONSTRAINT.fullmatch(binding.constraint) for binding in statement.bindings)
    if has_foreign_operand and not any(map(_is_instruction, tokens)):
        return AsmPort(text)
    for token in tokens:
        if (_is_instruction(token) or token.text[0] == "%") and (refusal := refusals.refusal(token.text)):
            raise refusal
    if UNKNOWN_TEXT in statement.template:
        raise Unportable(
            "ptx-macro",
            "the text of this asm statement is put together by the preprocessor",
            "write the instruction as string literals, or rewrite it in C++",
        )
    if not tokens:
        # An empty statement only holds the optimiser back, and NVIDIA's register classes mean nothing elsewhere.
        return AsmPort(_lay_out(['asm volatile("" ::: "memory")'], text) if statement.bindings else text)
    is_symbol_name = len(tokens) == 1 and tokens[0].kind == "word" and not statement.bindings
    if is_symbol_name or not _PTX_SIGN.search(
        " ".join(token.text for token in tokens).replace("@ ", "@").replace("@! ", "@!")
    ):
        return AsmPort(text)
    return _port(statement, tokens, text)


def _is_instruction(token: Token) -> bool:
    return token.kind == "word" and re.match(r"[a-z][a-z0-9]+\.[a-zA-Z]", token.text) is not None


def _port(statement: Statement, tokens: list[Token], text: str) -> AsmPort:
    for binding in statement.bindings:
        if binding.constraint.isdigit() or not _PTX_CONSTRAINT.fullmatch(binding.constraint):
            raise refusals.unknown(f'the asm constraint "{binding.constraint[:16]}"')
        if binding.constraint.startswith("+") and re.search(r"\+\+|--", binding.expression):
            raise refusals.unknown('a "+" operand with a side effect, which nvcc evaluates twice,')
        if not binding.expression:
            raise malformed("an operand of this asm statement is empty")
    items = parse(tokens)
    lowered = lower(items, statement.bindings)
    lines = list(lowered.statements)
    if not any(isinstance(item, Instruction) for item in items) or not lines:
        lines = ["static_cast<void>(0)"]
    elif len(lines) > 1 or lines[0].startswith("if "):
        lines = ["({", *(f"{line};" for line in lines), "})"]
    elif re.search(r"pk_ptx<[^(]*,", lines[0]):
        lines = [f"({lines[0]})"]  # The statement may be a macro's argument, which a bare comma would split.
    return AsmPort(_lay_out(lines, text), tuple(sorted(lowered.headers)), lowered.remarks)


def _lay_out(lines: list[str], original: str) -> str:
    """Spreads the code over the original's line breaks, so that line numbers hold and a macro stays one macro."""
    breaks = [" " * found.startswith("\\") + found for found in _LINE_BREAK.findall(original)]
    pieces = lines if len(lines) > len(breaks) else re.split(r"(?<=[,;=]) (?=[\w(\[])(?![^\"']*[\"'])", " ".join(lines))
    width = sum(map(len, pieces)) / (len(breaks) + 1)
    code, filled = pieces[0], len(pieces[0])
    used = 0
    for piece in pieces[1:]:
        if used < len(breaks) and filled + len(piece) / 2 > width * (used + 1):
            code += breaks[used] + piece
            used += 1
        else:
            code += " " + piece
        filled += len(piece)
    return code + "".join(breaks[used:])
