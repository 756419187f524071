"""A parser for the PTX inside one asm statement. It knows the grammar, and no instruction."""

import re
from dataclasses import dataclass

from portkit.translators.ptx.problems import Unportable, malformed, shorten

_TOKEN = re.compile(
    r"""(?P<blank>\s+|//[^\r\n]*|/\*.*?(?:\*/|\Z))
      | (?P<number>0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}|0[xX][0-9a-fA-F]+U?|0[bB][01]+U?
                   |(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|\d+U?)
      | (?P<binding>%\d+|%\[\w+\])
      | (?P<word>(?:%{1,2}|\.)?[A-Za-z_$](?:[\w$.]|::|%=)*)
      | (?P<mark><<|>>|"[^"]*"|.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_CONSTANT_MARKS = frozenset(["+", "-", "*", "/", "~", "&", "|", "^", "<<", ">>", "(", ")"])


@dataclass(frozen=True)
class Token:
    kind: str
    text: str


@dataclass(frozen=True)
class Register:
    """`%0`, a declared register, a special register, a label, or the sink `_`."""

    name: str
    negated: bool = False


@dataclass(frozen=True)
class Constant:
    """A number, or arithmetic on numbers and on the statement's constant operands."""

    tokens: tuple[Token, ...]


Scalar = Register | Constant


@dataclass(frozen=True)
class Address:
    base: Scalar
    offset: Scalar | None


@dataclass(frozen=True)
class Vector:
    """`{a, b}`, or the two results `a|p`."""

    elements: tuple[Scalar, ...]
    braced: bool = True


Operand = Scalar | Address | Vector


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[Operand, ...]
    guard: Register | None


@dataclass(frozen=True)
class Declaration:
    """`.reg .type name`, or `name<count>` for name0, name1 and so on."""

    type: str
    name: str
    count: int | None


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Brace:
    opens: bool


Item = Instruction | Declaration | Label | Brace
_END = Token("end", "")


def tokenize(template: str) -> list[Token]:
    return [
        Token(match.lastgroup or "mark", match.group().replace("%%", "%").replace("%=", ""))
        for match in _TOKEN.finditer(template)
        if match.lastgroup != "blank"
    ]


def parse(tokens: list[Token]) -> list[Item]:
    return _Parser(tokens).items()


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._position = 0

    def items(self) -> list[Item]:
        items: list[Item] = []
        while self._peek() is not _END:
            if self._accept(";"):
                continue
            if self._peek().text in ("{", "}"):
                items.append(Brace(self._take().text == "{"))
            elif self._peek().text.startswith("."):
                items += self._directive()
            elif self._peek(1).text == ":":
                items.append(Label(self._word()))
                self._take()
            else:
                items.append(self._instruction())
        return items

    def _peek(self, ahead: int = 0) -> Token:
        index = self._position + ahead
        return self._tokens[index] if index < len(self._tokens) else _END

    def _take(self) -> Token:
        token = self._peek()
        self._position += 1
        return token

    def _accept(self, text: str) -> bool:
        found = self._peek().text == text
        self._position += found
        return found

    def _expected(self, what: str) -> Unportable:
        found = "the end" if self._peek() is _END else f"`{shorten(self._peek().text)}`"
        return malformed(f"expected {what} in this PTX, but found {found}")

    def _require(self, text: str) -> None:
        if not self._accept(text):
            raise self._expected(f"`{text}`")

    def _word(self) -> str:
        if self._peek().kind != "word":
            raise self._expected("a name")
        return self._take().text

    def _dotted(self) -> str:
        """A word and its suffixes, which may stand apart from it."""
        words = [self._word()]
        while self._peek().kind == "word" and self._peek().text.startswith("."):
            words.append(self._take().text)
        return "".join(words)

    def _directive(self) -> list[Declaration]:
        directive = self._dotted()
        if directive == ".pragma":
            self._take()
            return []
        if not directive.startswith(".reg."):
            raise Unportable(
                "ptx-unknown", f"the PTX directive `{shorten(directive)}` has no port", "declare this in C++ instead"
            )
        declarations: list[Declaration] = []
        while not declarations or self._accept(","):
            declarations.append(Declaration(directive.removeprefix(".reg."), self._word(), self._count()))
        self._require(";")
        return declarations

    def _count(self) -> int | None:
        if not self._accept("<"):
            return None
        if not re.fullmatch(r"[0-9]{1,6}", self._peek().text):
            raise self._expected("a number of registers")
        count = int(self._take().text)
        self._require(">")
        return count

    def _instruction(self) -> Instruction:
        guard = self._register() if self._accept("@") else None
        opcode = self._dotted()
        operands: list[Operand] = []
        if self._peek().text != ";":
            while not operands or self._accept(","):
                operands.append(self._operand())
        self._require(";")
        return Instruction(opcode, tuple(operands), guard)

    def _operand(self) -> Operand:
        if self._accept("["):
            base = self._scalar()
            offset = self._scalar() if self._accept("+") or self._peek().text == "-" else None
            self._require("]")
            return Address(base, offset)
        if self._accept("{"):
            elements: list[Scalar] = []
            while not elements or self._accept(","):
                elements.append(self._scalar())
            self._require("}")
            return Vector(tuple(elements))
        first = self._scalar()
        return Vector((first, self._register()), braced=False) if self._accept("|") else first

    def _register(self) -> Register:
        negated = self._accept("!")
        if self._peek().kind not in ("word", "binding"):
            raise self._expected("a register")
        return Register(self._take().text, negated)

    def _scalar(self) -> Scalar:
        if self._peek().kind != "number" and self._peek().text not in ("-", "+", "~", "("):
            return self._register()
        tokens: list[Token] = []
        depth, wants_value = 0, True
        while self._peek().kind in ("number", "binding") or self._peek().text in _CONSTANT_MARKS:
            token = self._peek()
            starts_value = token.kind != "mark" or token.text in ("(", "~")
            if (starts_value != wants_value and token.text not in ("-", "+")) or (token.text == ")" and not depth):
                raise self._expected("a constant")
            depth += (token.text == "(") - (token.text == ")")
            wants_value = token.kind == "mark" and token.text != ")"
            tokens.append(self._take())
        if depth or wants_value:
            raise self._expected("the rest of a constant")
        return Constant(tuple(tokens))
