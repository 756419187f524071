"""How values depend on the maximum of a softmax. One that only scales with `exp(-maximum)` can be corrected later."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer
from portkit.ir.dtypes import bf16, f32, f64
from portkit.ir.formulas import Formula, apply


@dataclass(frozen=True)
class Decay:
    """A value is something independent of the maximum, times `exp(-rate * maximum)`, times or over some factors."""

    rate: Formula
    # The `mul` and `div` values that apply a factor which is not known until the reductions have ended.
    late_factors: tuple[ir.Value, ...] = ()
    # It is an exponential or a part of one, so at most 1.
    is_weight: bool = True


class Softmax:
    """`scores` are what `maximum` is taken of. `changing` has all that is not final yet, the maximum included."""

    def __init__(self, def_use: DefUse, scores: ir.Value, maximum: ir.Value, changing: Collection[ir.Value]) -> None:
        self.def_use, self.scores, self.maximum, self.changing = def_use, scores, maximum, changing
        self.rows = set(maximum.axes) - {ir.UNIT}
        # Each `scores - maximum` that has been met.
        self.differences: set[ir.Value] = set()

    def decay(self, value: ir.Value, late_axis: ir.Axis | None = None) -> Decay | None:
        """With `late_axis`, a changing factor may be put off if it is the same all along that axis."""
        if not has_distinct_axes(value):
            return None
        match self.def_use.definitions.get(value):
            case ir.Elementwise("exp" | "exp2"):
                rate = self.rate(value, self.scores)
                return None if rate is None else Decay(rate)
            case ir.Rearrange(source) | ir.Broadcast(source):
                return self.decay(source, late_axis)
            case ir.Cast(source) if value.dtype.is_float and (inner := self.decay(source, late_axis)):
                # Without its factors, it must still be in the narrow type's range.
                return inner if inner.is_weight or not inner.late_factors or value.dtype in (bf16, f32, f64) else None
            case ir.Reduce("sum", source, dim) if source.axes[dim] not in self.rows and not late_axis:
                return self.decay(source)
            case ir.Elementwise("where", (mask, chosen, other)) if mask not in self.changing:
                kept = [one for one in (chosen, other) if not self.def_use.is_zero(one)]
                return self.decay(kept[0], late_axis) if len(kept) == 1 else None
            case ir.Elementwise("mul" | "div" as operation, (left, right)):
                if operation == "mul" and not self.decay(left, late_axis):
                    left, right = right, left
                if not (inner := self.decay(left, late_axis)):
                    return None
                if right not in self.changing:
                    return replace(inner, is_weight=False)
                is_late = late_axis and late_axis not in right.axes and set(right.axes) <= {*self.rows, ir.UNIT}
                return replace(inner, late_factors=(*inner.late_factors, value)) if is_late else None
        return None

    def decay_of_product(self, dot: ir.Dot, late_axis: ir.Axis | None = None) -> Decay | None:
        changing = [side for side in (dot.left, dot.right) if side in self.changing]
        return self.decay(changing[0], late_axis) if len(changing) == 1 and dot.left.axes[1] not in self.rows else None

    def rate(self, power: ir.Value, minuend: ir.Value) -> Formula | None:
        """If `power` is `exp(rate * (minuend - maximum))`."""
        definitions = self.def_use.definitions
        match definitions.get(self.def_use.behind_views(power)):
            case ir.Elementwise("exp" | "exp2" as base, (exponent,)):
                exponent, rate = self.def_use.unscaled(exponent)
            case _:
                return None
        match definitions.get(exponent):
            case ir.Elementwise("sub", (first, shift)) if self.is_maximum(shift) and has_distinct_axes(exponent):
                if self.def_use.behind_views(first) is self.def_use.behind_views(minuend):
                    self.differences.add(exponent)
                    return apply("*", rate, math.log(2)) if base == "exp2" else rate
        return None

    def is_maximum(self, value: ir.Value) -> bool:
        return self.def_use.behind_views(value) is self.maximum or self.is_guarded_maximum(value)

    def is_guarded_maximum(self, value: ir.Value) -> bool:
        """`where(maximum == -inf, 0, maximum)`, by which a row with no score gives zeros in place of NaN."""
        def_use = self.def_use
        match def_use.definitions.get(def_use.behind_views(value)):
            case ir.Elementwise("where", (mask, zero, kept)) if def_use.behind_views(kept) is self.maximum:
                return def_use.is_zero(zero) and def_use.tests_for_floor(mask, self.maximum)
        return False

    @property
    def is_guarded(self) -> bool:
        shifts = (ir.operands(self.def_use.definitions[difference])[1] for difference in self.differences)
        return all(map(self.is_guarded_maximum, shifts))


def has_distinct_axes(value: ir.Value) -> bool:
    """Then an axis says which dimension is meant, whatever the order."""
    axes = [axis for axis in value.axes if axis != ir.UNIT]
    return len(set(axes)) == len(axes)


def guarded(writer: Writer, maximum: ir.Value) -> ir.Value:
    is_empty = writer.apply("eq", maximum, writer.host(-math.inf, maximum.dtype))
    return writer.apply("where", is_empty, writer.host(0, maximum.dtype), maximum, name="shift")


def fading(writer: Writer, old: ir.Value, new: ir.Value, rate: Formula) -> ir.Value:
    """What corrects a sum that was made under the maximum `old`. Under -inf, nothing has been summed."""
    gap = writer.apply("sub", old, guarded(writer, new))
    power = writer.apply("exp", gap if rate == 1 else writer.apply("mul", gap, writer.host(rate, old.dtype)))
    is_empty = writer.apply("eq", old, writer.host(-math.inf, old.dtype))
    return writer.apply("where", is_empty, writer.host(0, old.dtype), power, name="fade")


def undefined_if_empty(writer: Writer, total: ir.Value, maximum: ir.Value) -> ir.Value:
    """With no guard, `exp(-inf - -inf)` makes NaN of a row that has no score."""
    is_empty = writer.apply("eq", writer.aligned(maximum, total.axes), writer.host(-math.inf, maximum.dtype))
    return writer.apply("where", is_empty, writer.host(math.nan, total.dtype), total)
