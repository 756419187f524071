"""Products of `int` that host code expects to wrap around.

nvcc leaves host code unoptimised unless asked, so they do wrap there. hipcc and icpx optimise it, on the assumption
that no signed product overflows. Computed as unsigned, such a product means the same to every compiler.
"""

from collections.abc import Iterator

from portkit.translators.draft import Draft
from portkit.translators.frontend.constants import evaluate, integer
from portkit.translators.frontend.declarations import declarations
from portkit.translators.frontend.outline import ASSIGNMENTS, Function
from portkit.translators.frontend.tokens import is_name

_INT_MAX = 2**31 - 1
_LARGEST_ROOT = 46340
# Next to any other word, `a * b` may not be a product of just these two.
_BEFORE = ASSIGNMENTS | {"(", "[", "{", ",", "?", ":", "+", "-", "<", ">", "<=", ">=", "==", "!=", "^", "|", "return"}
_NOT_AFTER = frozenset({"(", "[", ".", "->", "++", "--", "::"})
_STATEMENT_STARTS = frozenset({";", "{", "}", "(", ","})


def wrap_host_products(draft: Draft) -> None:
    """For a file that nvcc compiles: a counter's square or large multiple, and a hash's `h = h * 31 + c`."""
    for function in draft.outline.functions:
        if function.on_device or function.is_macro:
            continue
        for product in _overflowing(draft, function):
            if not draft.outline.is_on_device(product.start):
                draft.wrap(product, "int(1u * ", ")", "overflow")


def _overflowing(draft: Draft, function: Function) -> Iterator[range]:
    words = draft.words
    for star in draft.source.find({"*"}, function.body):
        if words[star - 2] not in _BEFORE or words[star + 2] in _NOT_AFTER:
            continue
        variable, other = (star - 1, star + 1) if is_name(words[star - 1]) else (star + 1, star - 1)
        name, is_square = words[variable], words[variable] == words[other]
        factor = integer(words[other]) if words[other][-1:] not in "uUlLzZ" else None
        if not is_name(name) or not (is_square or (factor and 2 < factor <= _INT_MAX)):
            continue
        feeds_itself = any(words[i : i + 2] == [name, "="] for i in (star - 3, star - 4)) and words[star + 2] in (
            "+",
            "^",
        )
        is_large = is_square or (factor or 0) > _LARGEST_ROOT
        if not (is_large or feeds_itself) or not (declared := _int_declaration(draft, variable)):
            continue
        if feeds_itself or _may_count_past(draft, declared, _INT_MAX // factor if factor else _LARGEST_ROOT):
            yield range(star - 1, star + 2)


def _int_declaration(draft: Draft, use: int) -> int | None:
    """Where the variable is declared, if it is a plain local `int`."""
    words = draft.words
    found = declarations(draft.outline, {words[use]}, draft.tree.is_declared_at)
    declared = max((one.token for one in found if any(use in scope for scope in one.scopes)), default=None)
    is_int = declared is not None and words[declared - 1] == "int" and words[declared - 2] in _STATEMENT_STARTS
    return declared if is_int else None


def _may_count_past(draft: Draft, declared: int, limit: int) -> bool:
    source, words = draft.source, draft.words
    if words[declared - 3] != "for" or len(parts := source.split(source.inside(declared - 2), ";")) != 3:
        return False
    test = words[parts[1].start : parts[1].stop]
    if test[:2] not in ([words[declared], "<"], [words[declared], "<="]):
        return False
    bound = evaluate(test[2:], lambda _: None)
    return bound is None or bound > limit
