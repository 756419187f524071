"""The notation of the instruction table, and the matching of an instruction against one row."""

import functools
from dataclasses import dataclass

from portkit.translators.ptx.problems import Problem

_INTEGER_TYPES = [f"{kind}{bits}" for kind in "bsu" for bits in (8, 16, 32, 64)]
TYPES = frozenset(
    [
        *_INTEGER_TYPES,
        *["pred", "b1", "s4", "u4", "b128", "s16x2", "u16x2", "f16", "f16x2", "bf16", "bf16x2", "tf32", "f32", "f64"],
        *["e4m3", "e5m2", "e4m3x2", "e5m2x2"],
    ]
)


@dataclass(frozen=True)
class Form:
    """One shape of one instruction, and the C++ function template that computes it.

    `modifiers` has a word for each group of alternatives, as in `lo|hi sat?`. A group that ends in `?` is optional, and
    one that starts with `~` does not change the result. Modifiers match in any order, as they do in ptxas.
    `types` has a word for each type suffix, in order.
    `operands` has a letter for each: `d` a result, `p` a result with an optional `|predicate`, `s` a source, `a` an
    address, `D` and `S` vectors in braces, `_` a source that does not change the result.
    The function is `pk_ptx_NAME<types..., MODIFIERS...>`, where NAME is `function`, or else the opcode.
    """

    opcode: str
    modifiers: str
    types: str
    operands: str
    function: str = ""
    header: str = "portkit_ptx_integer.h"
    remark: Problem | None = None

    def template_arguments(self, suffixes: list[str]) -> list[str] | None:
        """The C++ template arguments for an instruction with these suffixes, or None if it is not of this form."""
        types = [suffix for suffix in suffixes if suffix in TYPES]
        allowed = _groups(self.types)
        if len(types) != len(allowed) or any(t not in group.choices for t, group in zip(types, allowed, strict=True)):
            return None
        arguments = [f"pk_{name}" for name in types]
        left = [suffix for suffix in suffixes if suffix not in TYPES]
        for group in _groups(self.modifiers):
            chosen = next((suffix for suffix in left if suffix in group.choices), None)
            if chosen is None:
                if group.optional:
                    continue
                return None
            left.remove(chosen)
            if not group.ignored:
                arguments.append("pk_" + chosen.partition("::")[0].upper())
        return None if left else arguments


@dataclass(frozen=True)
class _Group:
    choices: frozenset[str]
    optional: bool
    ignored: bool


@functools.cache
def _groups(notation: str) -> tuple[_Group, ...]:
    return tuple(
        _Group(frozenset(word.strip("~?").split("|")), word.endswith("?"), word.startswith("~"))
        for word in notation.split()
    )
