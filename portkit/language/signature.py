"""Parses a signature such as `"m k, k n -> m n:f32"`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from portkit.ir.dtypes import DTYPES, DType
from portkit.ir.formulas import Formula, Name, apply
from portkit.language.codings import CODINGS, Coding
from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError

_TOKEN = re.compile(r"->|//|\.\.\.|\(\s*\)|(?:min|max)\(|\w+|\S")
_PRECEDENCE = (("+", "-"), ("*", "//", "%"))
_DTYPES: dict[str, DType | Coding] = {**DTYPES, **CODINGS}
# The size of the axes that `...` stands for, unless they are given a name, as in `*rows`.
LEADING = "leading"
_EXAMPLE = 'a signature reads like "m k, k n -> m n", with "n:i64" to pin a dtype and "n!" for in place'


@dataclass(frozen=True)
class Entry:
    """What the signature says of one tensor."""

    shape: tuple[Formula, ...]
    dtype: DType | Coding | None
    in_place: bool
    location: Location
    # Nothing was written: a 0-d tensor, or no tensor at all.
    blank: bool
    # The axis that stands for any number of the argument's.
    variadic: int | None
    is_optional: bool


def parse_signature(text: str, locate: Callable[[int, int], Location]) -> tuple[list[Entry], list[Entry]]:
    """The inputs and the outputs. `locate` places a span of `text`, given its offset and width."""
    parser = _Parser(text, locate)
    inputs = parser.entries()
    outputs = parser.entries() if parser.accept("->") else []
    if parser.token:
        parser.fail(f"unexpected `{parser.token}` in the signature")
    return inputs, outputs


class _Parser:
    def __init__(self, text: str, locate: Callable[[int, int], Location]) -> None:
        self.tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)] + [("", len(text))]
        self.position = 0
        self.locate = locate

    @property
    def token(self) -> str:
        return self.tokens[self.position][0]

    def take(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1][0]

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(f"the signature needs `{token}` here")

    def fail(self, message: str, help: str = _EXAMPLE) -> NoReturn:
        raise SpecError(message, help, self.locate(self.tokens[self.position][1], len(self.token)))

    def entries(self) -> list[Entry]:
        entries = [self.entry()]
        while self.accept(","):
            entries.append(self.entry())
        return entries

    def entry(self) -> Entry:
        first, shape, dtype, variadic = self.position, list[Formula](), None, None
        if re.fullmatch(r"\(\s*\)", self.token):
            self.take()
        else:
            while self.token not in ("", ",", "->", ":", "!", "?"):
                if self.token == "..." or (self.token == "*" and not shape):
                    if variadic is not None:
                        self.fail("a tensor can have only one `...`", "name its other axes")
                    variadic = len(shape)
                    shape.append(Name(LEADING) if self.take() == "..." else self.variadic_name())
                else:
                    shape.append(self.formula())
        marks = self.marks()
        if self.accept(":"):
            if self.token not in _DTYPES:
                self.fail(f"`{self.token}` is not a dtype", f"the dtypes are {', '.join(_DTYPES)}")
            dtype = _DTYPES[self.take()]
        marks += self.marks()
        start, (last, last_start) = self.tokens[first][1], self.tokens[self.position - 1]
        location = self.locate(start, max(1, last_start + len(last) - start) if self.position > first else 1)
        return Entry(tuple(shape), dtype, "!" in marks, location, self.position == first, variadic, "?" in marks)

    def marks(self) -> list[str]:
        return [mark for mark in "?!?" if self.accept(mark)]

    def variadic_name(self) -> Name:
        if not self.token.isidentifier():
            self.fail("`*` must be followed by a name for the axes", 'write "*rows d", or "... d"')
        return Name(self.take())

    def formula(self, level: int = 0) -> Formula:
        if level == len(_PRECEDENCE):
            return self.atom()
        result = self.formula(level + 1)
        while self.token in _PRECEDENCE[level]:
            operator = self.take()
            right = self.formula(level + 1)
            if operator in ("//", "%") and right == 0:
                self.position -= 1
                self.fail("the signature divides by zero", "divide by a positive number")
            result = apply(operator, result, right)
        return result

    def atom(self) -> Formula:
        if self.token.isdecimal():
            return int(self.take())
        if self.token.isidentifier():
            return Name(self.take())
        if self.token not in ("(", "min(", "max("):
            found = f"`{self.token}`" if self.token else "its end"
            self.fail(
                f"the signature needs an axis, and has {found}", "an axis is a name, a number, or + - * // % of them"
            )
        function, result = self.take()[:-1], self.formula()
        if function:
            self.expect(",")
            result = apply(function, result, self.formula())
        self.expect(")")
        return result
