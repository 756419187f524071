import math

import numpy as np

import portkit as pk
from support.rules import bf16, e4m3, e5m2, rule, whole

AWKWARD = [0.5, 1.5, 2.5, -0.5, -1.5, 127.5, -128.6, 255.5, 449, 1e6, -3e9, 5e9, 1e19, np.inf, -np.inf, np.nan, 0]


@pk.kernel("n -> n:i8, n:u8, n:i32, n:u32, n:i64, n:bool, n:i8")
def casts_to_integers_round_and_saturate(x, to_i8, to_u8, to_i32, to_u32, to_i64, to_bool, narrowed):
    for i in pk.grid(x.shape[0]):
        to_i8[i] = to_u8[i] = to_i32[i] = to_u32[i] = to_i64[i] = to_bool[i] = x[i]
        narrowed[i] = x[i].to(pk.i64)


@rule(casts_to_integers_round_and_saturate)
def _(rng):
    x = np.array(AWKWARD, np.float32)

    def saturated(dtype):
        limits = np.iinfo(dtype)
        return np.array([0 if math.isnan(v) else round(min(max(v, limits.min), limits.max)) for v in x.tolist()], dtype)

    expected = {f"to_{kind[0]}{bits}": saturated(f"{kind}{bits}") for kind, bits in CAST_TARGETS}
    return {"x": x}, expected | {"to_bool": x != 0, "narrowed": saturated(np.int8)}


CAST_TARGETS = (("int", 8), ("uint", 8), ("int", 32), ("uint", 32), ("int", 64))


def awkward_floats(rng):
    ties = [1 + 2.0**-bits * odd for bits in (3, 4, 8, 11) for odd in (1, 3)] + [2.0**-10, 3 * 2.0**-10, 2.0**-25]
    return np.concatenate([AWKWARD, ties, rng.standard_normal(99) * 10.0 ** rng.integers(-6, 5, 99)]).astype(np.float32)


@pk.kernel("n -> n:f16, n:bf16")
def casts_to_floats_round_to_even(x, half, brain):
    for i in pk.grid(x.shape[0]):
        half[i] = brain[i] = x[i]


@rule(casts_to_floats_round_to_even)
def _(rng):
    x = awkward_floats(rng)
    return {"x": x}, {"half": x.astype(np.float16), "brain": x.astype(bf16)}


@pk.kernel("n -> n:e4m3, n:e5m2, n:u8")
def casts_to_fp8_saturate(x, small, wide, bits):
    for i in pk.grid(x.shape[0]):
        small[i] = wide[i] = x[i]
        bits[i] = x[i].to(pk.e4m3).view(pk.u8) & 0x7F


@rule(casts_to_fp8_saturate)
def _(rng):
    x = awkward_floats(rng)
    small, wide = np.clip(x, -448, 448).astype(e4m3), np.clip(x, -57344, 57344).astype(e5m2)
    return {"x": x}, {"small": small, "wide": wide, "bits": small.view(np.uint8) & 0x7F}


@pk.kernel("n:i32, n:i32 -> n, n, n:f32, n:f32, n:f32")
def division_floors(a, b, quotient, remainder, float_quotient, float_remainder, ratio):
    for i in pk.grid(a.shape[0]):
        quotient[i], remainder[i] = a[i] // b[i], a[i] % b[i]
        float_quotient[i], float_remainder[i] = (a[i] * 0.5) // -1.5, (a[i] * 0.5) % -1.5
        ratio[i] = a[i] / 4


@rule(division_floors)
def _(rng):
    a, b = whole(rng, 2, 99, dtype=np.int32)
    pairs = [divmod(x, y) if y else (0, 0) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    expected = dict(zip(("quotient", "remainder"), np.transpose(pairs), strict=True))
    return {"a": a, "b": b}, expected | {
        "float_quotient": a / 2 // -1.5,
        "float_remainder": a / 2 % -1.5,
        "ratio": a / 4,
    }


@pk.kernel("n:u32 -> n, n")
def wrapped_bits_stay_lost(word, low_byte, thirds):
    for i in pk.grid(word.shape[0]):
        low_byte[i], thirds[i] = word[i] << 24 >> 24, word[i] * 3 // 3


@rule(wrapped_bits_stay_lost)
def _(rng):
    word = rng.integers(1 << 32, size=99, dtype=np.uint32)
    return {"word": word}, {"low_byte": word & 255, "thirds": word * 3 // 3}


@pk.kernel("n:f16, n:u8, n:u32 -> n:f32, n:i32, n:u32, n:i64, n:i64, ():i32")
def narrow_types_compute_wide(half, byte, word, cube, product, hashed, mixed, far, positives):
    for i in pk.grid(half.shape[0]):
        cube[i] = half[i] ** 3
        product[i] = byte[i] * byte[i] - 300
        hashed[i] = (word[i] * 0x9E3779B9) ^ (word[i] >> 15)
        mixed[i] = word[i] + product[i]
        far[i] = i.index * half.shape[0] * 1_000_000_000
    positives[()] = pk.sum(half[:] > 0)


@rule(narrow_types_compute_wide)
def _(rng):
    half, byte = whole(rng, 50, dtype=np.float16, low=-200, high=200), whole(rng, 50, dtype=np.uint8, low=0, high=256)
    word, product = whole(rng, 50, dtype=np.uint32, low=0, high=1 << 32), byte.astype(int) ** 2 - 300
    return {"half": half, "byte": byte, "word": word}, {
        "cube": half.astype(float) ** 3,
        "product": product,
        "hashed": [(w * 0x9E3779B9) % 2**32 ^ w >> 15 for w in word.tolist()],
        "mixed": word.astype(np.int64) + product,
        "far": np.arange(50) * 50_000_000_000,
        "positives": (half > 0).sum(),
    }


@pk.kernel("m n -> m, m, m:i64, m n")
def nan_propagates(x, top, bottom, first, clamped):
    for i in pk.grid(x.shape[0]):
        row = x[i, :]
        top[i], bottom[i], first[i] = pk.max(row, axis=1), pk.min(row, axis=1), pk.argmax(row, axis=1)
        clamped[i, :] = pk.clip(row, -1, 1)


@rule(nan_propagates)
def _(rng):
    x = whole(rng, 6, 70)
    x[1, 0] = x[2, 69] = x[3, 33] = x[3, 50] = np.nan
    x[4] = -np.inf
    return {"x": x}, {"top": x.max(1), "bottom": x.min(1), "first": x.argmax(1), "clamped": np.clip(x, -1, 1)}


FUNCTIONS = {
    pk.exp: math.exp, pk.exp2: math.exp2, pk.log: math.log, pk.log2: math.log2, pk.sqrt: math.sqrt,
    pk.rsqrt: lambda x: x**-0.5, pk.tanh: math.tanh, pk.sigmoid: lambda x: (1 + math.tanh(x / 2)) / 2,
    pk.erf: math.erf, pk.sin: math.sin, pk.cos: math.cos, pk.floor: math.floor, pk.ceil: math.ceil, pk.abs: abs,
}  # fmt: skip
EACH_FUNCTION = tuple(FUNCTIONS)


@pk.inline
def every_function(x, out, scale):
    for i in pk.grid(x.shape[0]):
        for row, function in enumerate(EACH_FUNCTION):
            out[row, i] = function(x[i] * scale)
        out[14, i] = x[i] ** 0.3 + 2 ** x[i] + x[i] ** -2 + math.pi / math.sqrt(x.shape[0] + scale) + i.index * 0.1


@pk.kernel("n:f32 -> 15 n")
def functions_in_f32(x, out, *, scale: float):
    every_function(x, out, scale)


@pk.kernel("n:f64 -> 15 n")
def functions_in_f64(x, out, *, scale: float):
    every_function(x, out, scale)


def _functions(rng, dtype):
    x = rng.uniform(0.01, 6, 90).astype(dtype)
    wide = x.astype(float)
    rows = [[function(value * 1.1) for value in wide] for function in FUNCTIONS.values()]
    rows.append(wide**0.3 + 2**wide + wide**-2 + math.pi / math.sqrt(91.1) + np.arange(90) * 0.1)
    return {"x": x, "scale": 1.1}, {"out": rows}


rule(functions_in_f32, 2e-6)(lambda rng: _functions(rng, np.float32))
rule(functions_in_f64, 1e-14)(lambda rng: _functions(rng, np.float64))


@pk.kernel("-> n:f32")
def uniform_is_philox(out, *, n: int, seed: int):
    for i in pk.grid(n):
        out[i] = pk.uniform(seed, i.index * 0x1_0000_0003 - 5)


def philox_word(seed, counter):
    words, key = [counter % 2**32, counter % 2**64 >> 32, 0, 0], [seed % 2**32, seed % 2**64 >> 32]
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return words[0]


@rule(uniform_is_philox)
def _(rng):
    # The published answer for a key and counter of zeros.
    assert philox_word(0, 0) == 0x6627E8D5
    seed = -0x123456789ABCDEF
    return {"n": 70, "seed": seed}, {
        "out": [((philox_word(seed, i * 0x1_0000_0003 - 5) >> 9) + 0.5) / 2**23 for i in range(70)]
    }


@pk.kernel("n -> 9")
def scalars_follow_python(x, out, *, k: int, a: float):
    n = x.shape[0]
    out[0], out[1], out[2] = k // 4, k % 4, -k % n
    out[3], out[4] = int(a), math.ceil(n / 4) + math.floor(a)
    out[5] = min(n, k, 2) + max(a, 1) + abs(k) + float(n) / 2
    out[6] = (k or 5) + (k + 7 and n) + (a if k > 0 else -a)
    out[7] = (n << 2) + (k >> 1) + (k & 7) + (k ^ n) + n**2
    out[8] = n // (k + 7) + int(x[0]) + (n in (3, 10))


@rule(scalars_follow_python)
def _(rng):
    out = [-2, 1, 7, -2, 0, -7 + 1 + 7 + 5, -7 + 2.5, 40 - 4 + 1 + (-7 ^ 10) + 100, 0 - 1 + 1]
    return {"x": np.full(10, -1.75, np.float32), "k": -7, "a": -2.5}, {"out": out}


@pk.kernel("n:i64 -> n:bf16, n, n")
def integers_have_64_bits(x, rounded, hashed, far, *, seed: int):
    for i in pk.grid(x.shape[0]):
        rounded[i] = x[i]
        hashed[i] = (seed * 1000003 + 1) % 1009 + max(seed * 3, 0) + i.index
        total = x[i + seed] + x[i + 2**32]
        for k in pk.tiles(2**31 - 20, 2**31 + 1):
            total += pk.sum(k.index)
        far[i] = total


@rule(integers_have_64_bits)
def _(rng):
    seed, just_over_a_tie = 2**62 + 1, np.array([2**24 + 2**16 + 1, -(2**40) - 2**32 - 1])
    hashed = ((seed * 1000003 + 1 + 2**63) % 2**64 - 2**63) % 1009 + np.arange(2)
    expected = {"rounded": [2**24 + 2**17, -(2**40) - 2**33], "hashed": hashed, "far": [21 * (2**31 - 10)] * 2}
    return {"x": just_over_a_tie, "seed": seed}, expected


@pk.kernel("n, n -> 8 n")
def small_functions_are_numpys(x, y, out):
    for i in pk.grid(x.shape[0]):
        t = x[i]
        results = pk.log1p(t) / t, pk.expm1(t) / t, pk.atan2(t, y[i]), pk.sign(t), pk.round(t), pk.isnan(t), pk.isinf(t)
        for row, result in enumerate((*results, 1 / pk.round(t))):
            out[row, i] = result


@rule(small_functions_are_numpys, tolerance=1e-6)
def _(rng):
    x = np.array(
        [0, -0.0, 1e-10, -1e-5, -0.3, 0.5, 1.5, -2.5, -1, 7.25, 2**23 + 1, np.inf, -np.inf, np.nan], np.float32
    )
    y = np.array([-1, -1, 1, -2, 0, 0.5, -3, -0.1, 4, np.inf, 5, np.inf, 1, 1], np.float32)
    results = [np.log1p(x) / x, np.expm1(x) / x, np.arctan2(x, y), np.sign(x), np.round(x), np.isnan(x), np.isinf(x)]
    return {"x": x, "y": y}, {"out": [*results, 1 / np.round(x)]}


@pk.kernel("m n -> 7 m")
def small_reductions_are_numpys(x, out):
    for i in pk.grid(x.shape[0]):
        t = x[i, :]
        moments = t.mean(axis=1), pk.var(t, axis=1), pk.std(t, axis=1, ddof=1), pk.logsumexp(t * 50, axis=1)
        for row, result in enumerate((*moments, pk.any(t > 7, axis=1), (t > -8).all(axis=1), t.argmin(axis=1))):
            out[row, i] = result


@rule(small_reductions_are_numpys, tolerance=1e-6)
def _(rng):
    x = whole(rng, 9, 13)
    x[0], x[1, 5], x[2, 3] = -np.inf, np.inf, np.nan
    moments = [x.mean(1), x.var(1), x.std(1, ddof=1), np.logaddexp.reduce(x * 50.0, 1)]
    return {"x": x}, {"out": [*moments, (x > 7).any(1), (x > -8).all(1), x.argmin(1)]}
