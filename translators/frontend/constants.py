"""Integer constant expressions, in which some values may be unknown."""

import functools
import operator
import re
from collections.abc import Callable, Sequence

Value = int | None

_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,32})[uUlLzZ]*")
_LIMIT = 1 << 128


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "*": (12, operator.mul),
    "/": (12, _divide),
    "%": (12, lambda left, right: left - _divide(left, right) * right),
    "+": (11, operator.add),
    "-": (11, operator.sub),
    "<<": (10, lambda left, right: left << min(right, 128)),
    ">>": (10, operator.rshift),
    **dict(
        zip(("<", "<=", ">", ">="), ((9, getattr(operator, name)) for name in ("lt", "le", "gt", "ge")), strict=True)
    ),
    "==": (8, operator.eq),
    "!=": (8, operator.ne),
    "&": (7, operator.and_),
    "^": (6, operator.xor),
    "|": (5, operator.or_),
    "&&": (4, lambda left, right: bool(left and right)),
    "||": (3, lambda left, right: bool(left or right)),
}
_UNARY: dict[str, Callable[[int], int]] = {"u!": operator.not_, "u~": operator.inv, "u-": operator.neg, "u+": int}
_PRECEDENCE = {name: entry[0] for name, entry in _BINARY.items()} | dict.fromkeys(_UNARY, 13) | {"(": 0, "?": 1, ":": 2}
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!", "true": "1", "false": "0"}


@functools.lru_cache(maxsize=4096)
def integer(word: str) -> Value:
    match = _INTEGER.fullmatch(word.replace("'", ""))
    if match is None:
        return None
    digits = match[1]
    return int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)


def evaluate(words: Sequence[str], value_of: Callable[[str], Value]) -> Value:
    """None if the result depends on a name whose value is None, or if `words` is no such expression."""
    values: list[Value] = []
    pending: list[str] = []

    def reduce(down_to: int) -> None:
        while pending and _PRECEDENCE[pending[-1]] >= down_to:
            values.append(apply(pending.pop(), values))

    wants_operand = True
    try:
        for word in (_SPELLED_OUT.get(word, word) for word in words):
            if wants_operand and (word == "(" or f"u{word}" in _UNARY):
                pending.append(word if word == "(" else f"u{word}")
            elif wants_operand:
                values.append(integer(word) if word[:1].isdigit() else value_of(word))
                wants_operand = False
            elif word in (")", ":"):
                reduce(2)
                if pending.pop() != ("(" if word == ")" else "?"):
                    return None
                if word == ":":
                    pending.append(word)
                    wants_operand = True
            else:
                reduce(3 if word == "?" else _BINARY[word][0])
                pending.append(word)
                wants_operand = True
        reduce(2)
    except (IndexError, KeyError):
        return None
    return values[0] if len(values) == 1 and not pending else None


def apply(symbol: str, values: list[Value]) -> Value:
    """Takes its operands off the end of `values`. A unary operator has `u` in front, and `?:` is `:`."""
    right = values.pop()
    if symbol in _UNARY:
        return None if right is None else int(_UNARY[symbol](right))
    left = values.pop()
    if symbol == ":":
        condition = values.pop()
        return None if condition is None else left if condition else right
    if symbol == "&&" and 0 in (left, right):
        return 0
    if symbol == "||" and (left or right):
        return 1
    if left is None or right is None:
        return None
    try:
        result = int(_BINARY[symbol][1](left, right))
    except (ZeroDivisionError, ValueError, OverflowError, KeyError):
        return None
    return result if abs(result) < _LIMIT else None
