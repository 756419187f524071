"""How far a port's result may be from the recorded one. A function with no row here must give the same bits.

The bounds are those of the CUDA C++ Programming Guide, under "Mathematical Functions". They are distances from the
correctly rounded result, so two results that both keep a bound can be twice that far apart.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from portkit.translators.census.cases import Case
from portkit.translators.census.operands import SCALARS, Values, is_floating, rows_of

# Takes each operand's values, as float64.
Formula = Callable[..., Values | float]


@dataclass(frozen=True)
class Bound:
    """The larger of the two holds. An infinite one marks operands for which CUDA promises nothing."""

    ulps: float | Formula = 0
    absolute: float | Formula = 0


def _ulps(listed: str) -> dict[str, Bound]:
    return {name: Bound(int(ulps)) for names, ulps in re.findall(r"([^=]+)=(\d+)", listed) for name in names.split()}


def _bessel(ulps: int, absolute: float) -> Bound:
    return Bound(ulps, lambda x: np.where(abs(x) < 8, 0, absolute))


def _bessel_j(absolute: float) -> Bound:
    """CUDA's own gives NaN at and near 0."""
    return Bound(0, lambda n, x: np.where(abs(x) < 2**-20, math.inf, absolute))


def _lgamma(ulps: int, low: float, high: float) -> Bound:
    return Bound(ulps, lambda x: np.where((low < x) & (x < high), math.inf, 0))


def _near_one(absolute: float, ulps: int) -> Bound:
    return Bound(ulps, lambda x: np.where((x >= 0.5) & (x <= 2), absolute, 0))


def _fast_sine(x: Values) -> Values:
    """The bound is for [-pi, pi]. Outside of that the error grows, as the argument's own rounding does."""
    return np.asarray(2**-21.19 * np.maximum(abs(x) / math.pi, 1))


def _fast_tangent(x: Values) -> Values:
    """That of __sinf(x) / __cosf(x)."""
    cosine = abs(np.cos(x)) - _fast_sine(x)
    return np.where(cosine > 0, 2 * _fast_sine(x) / cosine**2, np.where(np.isfinite(x), math.inf, 0))


def _fast_power(x: Values, y: Values) -> Values:
    """That of exp2f(y * __log2f(x)), in ulps."""
    return np.asarray(np.nan_to_num(2 + 3 * abs(y) * np.maximum(abs(np.log2(x)), 1), posinf=0))


def _complex(type: str, size: Callable[..., Values]) -> Bound:
    """Each compiler fuses other products, so the error goes with the size of the terms, and so does an overflow."""
    limits = np.finfo(SCALARS[type])

    def absolute(*operands: Values) -> Values:
        terms = size(*(abs(operand).sum(axis=1, keepdims=True) for operand in operands))
        has_nan = np.any([np.isnan(operand).any(axis=1, keepdims=True) for operand in operands], axis=0)
        return np.where(
            terms < limits.max, limits.eps * terms + limits.smallest_subnormal, np.where(has_nan, 0, math.inf)
        )

    return Bound(0, absolute)


_FLOAT = _ulps(
    """cbrt rcbrt expm1 log log2 log1p sinpi cospi sincospi =1
    rsqrt rhypot rnorm3d rnorm4d exp exp2 exp10 log10 sin cos sincos asin acos atan cosh tanh erf erfinv =2
    hypot norm3d norm4d atan2 sinh asinh atanh =3  tan acosh pow erfc erfcinv erfcx =4
    normcdf normcdfinv =5  cyl_bessel_i0 cyl_bessel_i1 =6"""
) | {
    "tgamma": Bound(5, 2**-149),
    "lgamma": _lgamma(6, -10.001, -2.264),
    **dict.fromkeys(("j0", "j1", "y0", "y1"), _bessel(9, 2.2e-6)),
    "jn": _bessel_j(2.2e-6),
    "yn": Bound(lambda n, x: np.ceil(2 + 2.5 * n), lambda n, x: np.where(abs(x) < n, 0, 2.2e-6)),
    "__fdivide": Bound(2),
    "__exp": Bound(lambda x: 2 + np.floor(abs(1.173 * x))),
    "__exp10": Bound(lambda x: 2 + np.floor(abs(2.97 * x))),
    "__log": _near_one(2**-21.41, 3),
    "__log2": _near_one(2**-22, 2),
    "__log10": _near_one(2**-24, 3),
    **dict.fromkeys(("__sin", "__cos", "__sincos"), Bound(0, _fast_sine)),
    "__tan": Bound(0, _fast_tangent),
    "__pow": Bound(_fast_power),
    "__tanh": Bound(0, lambda x: 2**-11 * abs(np.tanh(x))),
}
_DOUBLE = _ulps(
    """rsqrt cbrt rcbrt rhypot rnorm3d rnorm4d exp exp2 exp10 expm1 log log2 log10 log1p cosh tanh =1
    hypot norm3d norm4d sin cos tan sincos sinpi cospi sincospi asin acos atan atan2 sinh atanh pow erf =2
    asinh acosh =3  erfcx =4  erfc erfinv normcdf =5  erfcinv cyl_bessel_i0 cyl_bessel_i1 =6  normcdfinv =8"""
) | {
    "tgamma": Bound(10, 2**-1074),
    "lgamma": _lgamma(4, -23.0001, -2.2637),
    **dict.fromkeys(("j0", "j1", "y0", "y1"), _bessel(7, 5e-12)),
    "jn": _bessel_j(5e-12),
    "yn": Bound(0, lambda n, x: np.where(abs(x) > 1.5 * n, 5e-12, math.inf)),
}
# The guide has no figure for these.
for _type, _table in (("float", _FLOAT), ("double", _DOUBLE)):
    _table |= _ulps("cuCabs =1  norm rnorm =2") | {
        "cuCmul": _complex(_type, lambda a, b: a * b),
        "cuCfma": _complex(_type, lambda a, b, c: a * b + c),
        "cuCdiv": _complex(_type, lambda a, b: 2 * a / b),
    }
# PTX says that an atomic sum in global memory flushes subnormal floats to zero. Other GPUs keep them.
_FLOAT |= dict.fromkeys(("atomicAdd", "atomicAdd_block", "atomicAdd_system"), Bound(0, 2**-126))


def _of_halves(approximate_tanh: float) -> dict[str, Bound]:
    """CUDA's go through approximate instructions, so they may round to the neighbouring number."""
    bounds = dict.fromkeys(("sin", "cos", "tanh", "exp", "exp2", "exp10", "log", "log2", "log10", "rsqrt"), Bound(0.5))
    bounds["tanh_approx"] = Bound(0, approximate_tanh)
    return {prefix + name: bound for name, bound in bounds.items() for prefix in ("h", "h2")}


_BOUNDS = {"float": _FLOAT, "double": _DOUBLE, "__half": _of_halves(2**-10.987), "__nv_bfloat16": _of_halves(2**-8)}


def bound_of(case: Case, side: str, element: str) -> Bound:
    if side == "host" and re.fullmatch("f?(?:min|max)f?", case.name):  # C lets them give either zero.
        return Bound(0, 2**-1074)
    table = _BOUNDS.get(element, {})
    return table.get(case.name) or table.get(case.name.removesuffix("f")) or Bound()


def disagreeing(case: Case, side: str, element: str, recorded: Values, actual: Values) -> Values:
    """Whether each sample differs by more than CUDA allows. Any NaN is as good as another."""
    if case.name.startswith("remquo") and element == "int":  # Only its three lowest bits are promised.
        recorded, actual = recorded & 7, actual & 7
    bound, unsigned = bound_of(case, side, element), f"u{recorded.itemsize}"
    with np.errstate(all="ignore"):
        operands = [row.values(len(recorded)).astype(np.float64) for row in rows_of(case)]
        ulps, absolute = (part(*operands) if callable(part) else part for part in (bound.ulps, bound.absolute))
        agrees = (recorded.view(unsigned) == actual.view(unsigned)) | np.isinf(absolute)
        if is_floating(recorded.dtype):
            wanted, given = recorded.astype(np.float64), actual.astype(np.float64)
            agrees |= np.isnan(wanted) & np.isnan(given)
            # An infinity is one step past the largest number. Only an absolute bound excuses the sign of a zero.
            steps = abs(_rank(recorded) - _rank(actual))
            agrees |= (steps > 0) & (steps <= 2 * ulps) & ~np.isnan(wanted) & ~np.isnan(given)
            agrees |= abs(wanted - given) < 2 * absolute
    return np.asarray(~agrees.all(axis=1))


def _rank(values: Values) -> Values:
    """Each number's place among those of its format."""
    bits = values.view(f"i{values.itemsize}").astype(object)
    return np.where(bits < 0, -(bits & (1 << ml_dtypes.finfo(values.dtype).bits - 1) - 1), bits)
