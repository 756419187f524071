"""Splits a GNU-style `asm` statement into its template and its operands."""

import re
from dataclasses import dataclass

from portkit.translators.ptx.problems import malformed, shorten

_TOKEN = re.compile(
    r"""(?P<blank>\s+|//[^\r\n]*|/\*.*?(?:\*/|\Z))
      | (?P<string>R"(?P<fence>[^\s()\\"]{0,16})\(.*?(?:\)(?P=fence)"|\Z)|"(?:[^"\\\n]|\\.)*"?)
      | (?P<other>\d[\w.']*|\w+|'(?:[^'\\\n]|\\.){1,8}'|.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "v": " ", "f": " "}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

# Stands in the template for text that only the preprocessor knows.
UNKNOWN_TEXT = "\0"


@dataclass(frozen=True)
class Binding:
    """A C++ expression tied to `%N`."""

    constraint: str
    expression: str
    name: str = ""

    @property
    def is_output(self) -> bool:
        return self.constraint.startswith(("=", "+"))


@dataclass(frozen=True)
class Statement:
    template: str
    bindings: tuple[Binding, ...]


def parse_statement(text: str) -> Statement:
    tokens = _tokenize(re.sub(r"\\[ \t]*(?:\r\n?|\n)", "", text))
    if "(" not in tokens or tokens[-1] != ")":
        raise malformed("an asm statement needs its parentheses")
    body = tokens[tokens.index("(") + 1 : -1]
    template, *sections = _split(body, ":")
    bindings = [binding for section in sections[:2] for binding in _bindings(section)]
    return Statement(_template(template, bindings), tuple(bindings))


def _tokenize(text: str) -> list[str]:
    tokens = [" " if match.lastgroup == "blank" else match.group() for match in _TOKEN.finditer(text)]
    while tokens and tokens[-1] == " ":
        tokens.pop()
    return tokens


def _is_string(token: str) -> bool:
    return token.startswith(('"', 'R"'))


def _unquote(token: str) -> str:
    if len(token) < 2 or not token.endswith('"'):
        raise malformed("a string in this asm statement is not closed")
    if token.startswith("R"):
        return token[token.find("(") + 1 : token.rfind(")")]
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1], flags=re.DOTALL)


def _split(tokens: list[str], separator: str) -> list[list[str]]:
    """Cuts at each separator outside brackets."""
    parts: list[list[str]] = [[]]
    awaited: list[str] = []
    for token in tokens:
        if token in _CLOSERS:
            awaited.append(_CLOSERS[token])
        elif token in _CLOSERS.values() and (not awaited or awaited.pop() != token):
            raise malformed(f"unbalanced `{token}` in this asm statement")
        if token == separator and not awaited:
            parts.append([])
        else:
            parts[-1].append(token)
    if awaited:
        raise malformed(f"missing `{awaited[-1]}` in this asm statement")
    return parts


def _bindings(tokens: list[str]) -> list[Binding]:
    bindings = []
    # nvcc accepts operands with no comma between them, so each one ends at its own closing parenthesis.
    head: list[str] = []
    expression: list[str] = []
    depth = 0
    for token in tokens:
        depth -= token == ")"
        if depth:
            expression.append(token)
        elif token == ")":
            bindings.append(_binding(head, "".join(expression).strip()))
            head, expression = [], []
        elif token not in " ,(":
            head.append(token)
        depth += token == "("
    if head:
        raise malformed(f"the operand `{shorten(''.join(head))}` is not a constraint and an expression")
    return bindings


def _binding(head: list[str], expression: str) -> Binding:
    name = ""
    if len(head) > 3 and head[0] == "[" and head[2] == "]":
        name, head = head[1], head[3:]
    if not head or not expression or not all(map(_is_string, head)):
        raise malformed(f"the operand `{shorten(''.join(head))}({shorten(expression)})` has no literal constraint")
    return Binding("".join(map(_unquote, head)), expression, name)


def _template(tokens: list[str], bindings: list[Binding]) -> str:
    """Joins the strings. A macro's `#parameter` in an operand's place becomes one more binding, a constant."""
    text = ""
    words = iter(token for token in tokens if token != " ")
    for word in words:
        if _is_string(word):
            text += _unquote(word)
        elif word == "#" and text.rstrip().endswith((",", "+")):
            text += f"%{len(bindings)} "
            bindings.append(Binding("n", next(words, "")))
        else:
            text += UNKNOWN_TEXT
    return text
