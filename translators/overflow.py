"""Products of `int` that host code expects to wrap around.

nvcc leaves host code unoptimised unless asked, so they do wrap there. hipcc and icpx optimise it, on the assumption
that no signed product overflows. Computed as unsigned, such a product means the same to every compiler.
"""

from portkit.translators.draft import Draft
from portkit.translators.frontend.constants import integer
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Binary, Literal, Loop, Name, Node, Variable
from portkit.translators.frontend.values import constant
from portkit.translators.frontend.variables import ancestors

_INT_MAX = 2**31 - 1
_LARGEST_ROOT = 46340


def wrap_host_products(draft: Draft) -> None:
    """For a file that nvcc compiles: a counter's square or large multiple, and a hash's `h = h * 31 + c`."""
    words = draft.words
    for star in draft.source.find({"*"}, draft.source.code):
        before, after = words[star - 1], words[star + 1]
        factor = _factor(after) or _factor(before)
        may_feed_itself = factor and not {before, after}.isdisjoint(words[star - 4 : star - 2])
        if not (may_feed_itself or factor > _LARGEST_ROOT or (before == after and before.isidentifier())):
            continue
        for use in draft.uses(star)[:1]:
            function = draft.analysis.function_at(use)
            if function and not draft.analysis.is_on_device(use) and _may_overflow(draft, function, use, factor):
                draft.wrap(range(star - 1, star + 2), "int(1u * ", ")", "overflow")


def _factor(word: str) -> int:
    value = integer(word) if word[:1].isdigit() and word[-1] not in "uUlLzZ" else None
    return value if value and 2 < value <= _INT_MAX else 0


def _may_overflow(draft: Draft, function: Declaration, star: int, factor: int) -> bool:
    name = function.node_at(star - 1) or function.node_at(star + 1)
    product = name and function.parents.get(name)
    if not (isinstance(name, Name) and name.local and isinstance(product, Binary) and product.token == star):
        return False
    kind = name.local.type
    if (
        kind.base != "int"
        or kind.pointers
        or kind.qualifiers
        or not all(isinstance(each, Name | Literal) for each in (product.left, product.right))
    ):
        return False
    total, assignment = [*ancestors(function, product), None][:2]
    if factor and isinstance(total, Binary) and total.operator in "+^" and _assigns(assignment, name.local):
        return True
    is_large = factor > _LARGEST_ROOT or not factor
    return is_large and _may_count_past(draft, function, name.local, _INT_MAX // factor if factor else _LARGEST_ROOT)


def _assigns(node: Node | None, variable: Variable) -> bool:
    return (
        isinstance(node, Binary)
        and node.operator == "="
        and isinstance(node.left, Name)
        and node.left.local is variable
    )


def _may_count_past(draft: Draft, function: Declaration, counter: Variable, limit: int) -> bool:
    loop = [*ancestors(function, counter), None, None][1]
    test = loop.test if isinstance(loop, Loop) else None
    if not (isinstance(test, Binary) and test.operator in ("<", "<=") and getattr(test.left, "local", None) is counter):
        return False
    bound = constant(draft.analysis.scopes, test.right, function)
    return bound is None or bound > limit
