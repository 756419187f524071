"""Variables where control flow meets: after a branch, and around a loop. A tuple's items are treated one by one."""

from collections.abc import Iterator
from typing import Any

from portkit.ir import nodes as ir
from portkit.language.builder import Builder
from portkit.language.promotion import common_axes, selection_dtype
from portkit.language.values import (
    SERIAL_MARK,
    Known,
    Operand,
    TileIndex,
    Unavailable,
    axes_of,
    describe,
    format_axis,
    is_operand,
)
from portkit.support.errors import SpecError


def is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, int | float | str):
        return repr(first) == repr(second)
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    return isinstance(first, Known | TileIndex) and first == second


def merged(builder: Builder, name: str, if_true: Any, if_false: Any) -> Any:
    """What the variable is after an `if`: new values wherever the branches differ."""
    if is_same(if_true, if_false):
        return if_true
    if unavailable := _first_unavailable(if_true, if_false):
        return unavailable
    if _are_alike_tuples(if_true, if_false):
        items = tuple(merged(builder, name, *pair) for pair in zip(if_true, if_false, strict=True))
        return _first_unavailable(*items) or items
    return _holding_both(builder, name, if_true, if_false) or Unavailable(
        f"{_subject(name)} is {describe(if_true)} in one branch of an `if`, and {describe(if_false)} in the other",
        "give it tiles over the same axes in both branches",
    )


def carried(builder: Builder, name: str, index: object, initial: Any, inside: Any, updated: Any) -> Any:
    """What the variable must be at the top of a loop. It is `inside` itself once that holds `updated` too."""
    if is_same(inside, updated):
        return inside
    if unavailable := _first_unavailable(inside, updated):
        return unavailable
    if _are_alike_tuples(inside, updated):
        items = tuple(carried(builder, name, index, *parts) for parts in zip(initial, inside, updated, strict=True))
        return _first_unavailable(*items) or (inside if is_same(inside, items) else items)
    change = f"`{name}` is {describe(initial)} before the loop, and {describe(updated)} at the end of its body"
    if isinstance(updated, ir.Value) and isinstance(index, ir.LoopAxis) and index in updated.axes:
        return Unavailable(
            change, f"the tile `{format_axis(index)}` ends with each iteration; reduce along it with pk.sum or pk.max"
        )
    # Zeros that an i8 dot accumulates into are i32.
    adapts = isinstance(inside, ir.Value) and inside in builder.untyped_zeros and isinstance(updated, ir.Value)
    wider = _holding_both(builder, name, inside, updated)
    if wider is None:
        return Unavailable(change, "a variable that a loop updates must be a tile or scalar, and keep its axes")
    if adapts and updated in builder.integer_dots:
        return ir.Value(updated.dtype, wider.axes, name)
    return inside if inside is not initial and (inside.dtype, inside.axes) == (wider.dtype, wider.axes) else wider


def changes(joined: Any, first: Any, second: Any) -> Iterator[tuple[ir.Value, Operand, Operand]]:
    """Each new value in what `merged` or `carried` gave, with the two that it stands for."""
    if isinstance(joined, tuple) and joined is not first:
        for parts in zip(joined, first, second, strict=True):
            yield from changes(*parts)
    elif isinstance(joined, ir.Value) and joined is not first:
        yield joined, first, second


def replaced(joined: Any, replacements: dict[ir.Value, ir.Value]) -> Any:
    if type(joined) is tuple:
        return tuple(replaced(item, replacements) for item in joined)
    return replacements.get(joined, joined) if isinstance(joined, ir.Value) else joined


def _subject(name: str) -> str:
    return f"`{name}`" if name else "the returned value"


def _first_unavailable(*values: Any) -> Unavailable | None:
    return next((value for value in values if isinstance(value, Unavailable)), None)


def _are_alike_tuples(first: Any, second: Any) -> bool:
    return isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second)


def _holding_both(builder: Builder, name: str, first: Any, second: Any) -> ir.Value | None:
    if not is_operand(first) or not is_operand(second):
        return None
    shapes = axes_of(first), axes_of(second)
    try:
        axes = common_axes(*shapes)
    except SpecError:
        return None
    # [i] with [i, 1] would broadcast to [i, i], which nobody means.
    if axes not in shapes and len(shapes[0]) != len(shapes[1]):
        return None
    return ir.Value(selection_dtype([first, second], builder.default_float), axes, name.partition(SERIAL_MARK)[0])
