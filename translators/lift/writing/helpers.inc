# What C has and the spec language lacks. A lifted file gets those that it uses.

FLT_MAX = 3.4028234663852886e38


@pk.inline
def trunc(x):
    """Rounds towards zero, as C's casts to integers do."""
    return pk.where(x < 0, pk.ceil(x), pk.floor(x))


@pk.inline
def c_round(x):
    """Halves go away from zero."""
    whole = trunc(x)
    return pk.where(pk.abs(x - whole) >= 0.5, pk.where(x < 0, whole - 1, whole + 1), whole)


@pk.inline
def rint(x):
    """Halves go to the even number."""
    return pk.where(pk.abs(x) < 4e18, x.to(pk.i64).to(x.dtype), x)


@pk.inline
def c_div(a, b):
    """C's `/`, which rounds towards zero."""
    return pk.where((a < 0) ^ (b < 0), -(-a // b), a // b)


@pk.inline
def c_mod(a, b):
    """C's `%` and fmod, which have the sign of `a`."""
    return pk.where((a < 0) ^ (b < 0), -(-a % b), a % b)


@pk.inline
def fmax(a, b):
    """C's, which passes over NaN."""
    return pk.where((a > b) | (b != b), a, b)


@pk.inline
def fmin(a, b):
    """C's, which passes over NaN."""
    return pk.where((a < b) | (b != b), a, b)


@pk.inline
def nanmax(x, axis=None):
    return pk.max(pk.where(x == x, x, -math.inf), axis=axis)


@pk.inline
def nanmin(x, axis=None):
    return pk.min(pk.where(x == x, x, math.inf), axis=axis)


@pk.inline
def copysign(a, b):
    return pk.where((b < 0) | (1 / b < 0), -pk.abs(a), pk.abs(a))


@pk.inline
def cbrt(x):
    return copysign(pk.abs(x) ** (1 / 3), x)


@pk.inline
def hypot(a, b):
    large, small = pk.maximum(pk.abs(a), pk.abs(b)), pk.minimum(pk.abs(a), pk.abs(b))
    ratio = pk.where(large == small, 1, small / large)
    return large * pk.sqrt(1 + ratio * ratio)


@pk.inline
def expm1(x):
    return pk.tanh(x / 2) * (pk.exp(x) + 1)


@pk.inline
def log1p(x):
    rounded = 1 + x
    return pk.where(rounded == 1, x, pk.log(rounded) * pk.where(x > 1e15, 1, x / (rounded - 1)))


@pk.inline
def erfc(x):
    """1 - erf(x) would lose a small result's digits, so that comes from a continued fraction."""
    far = pk.minimum(pk.maximum(x, 1.25), 30)
    base = 2 * far * far + 1
    tail = base + 160
    for k in range(40, 0, -1):
        tail = base + 4 * (k - 1) - 2 * k * (2 * k - 1) / tail
    return pk.where(x < 1.25, 1 - pk.erf(x), 2 / math.sqrt(math.pi) * far / tail * pk.exp(-far * far))


@pk.inline
def cosh(x):
    return (pk.exp(x) + pk.exp(-x)) / 2


@pk.inline
def sinh(x):
    return pk.tanh(x) * cosh(x)


@pk.inline
def tan(x):
    return pk.sin(x) / pk.cos(x)


@pk.inline
def atan2(y, x):
    """A guess within the first octant, and two steps that each triple its digits."""
    large, small = pk.maximum(pk.abs(x), pk.abs(y)), pk.minimum(pk.abs(x), pk.abs(y))
    slope = pk.where(large == 0, 0, pk.where(large == small, 1, small / large))
    angle = slope / (1 + 0.28 * slope * slope)
    for _ in (1, 2):
        sine, cosine = pk.sin(angle), pk.cos(angle)
        angle += (slope * cosine - sine) / (cosine + slope * sine)
    angle = pk.where(pk.abs(y) > pk.abs(x), math.pi / 2 - angle, angle)
    return copysign(pk.where((x < 0) | (1 / x < 0), math.pi - angle, angle), y)
