"""Arithmetic and conversions, against NumPy and ml_dtypes."""

import math

import ml_dtypes
import numpy as np
import pytest
from support.executor import PREAMBLE, launch

pytestmark = pytest.mark.needs("hip")

FUNCTIONS = {
    **{
        name: getattr(np, name) for name in ("exp", "exp2", "log", "log1p", "sqrt", "cbrt", "sin", "cos", "tan", "tanh")
    },
    "atan": np.arctan,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
}
SOURCE = (
    "#include <hip/hip_bf16.h>\n#include <hip/hip_fp16.h>\n#include <hip/hip_fp8.h>\n"
    + PREAMBLE
    + """
#define MAP(name, From, To, result) \\
    KERNEL name(const From* in, To* out, int count) { \\
        for (int i = TID; i < count; i += blockDim.x) { From x = in[i]; out[i] = result; } \\
    }
MAP(round_to_int, float, int, __float2int_rn(x))
MAP(to_unsigned, double, unsigned, unsigned(x))
MAP(to_long, float, long, long(x))
MAP(fast_sine, float, float, __sinf(x))
MAP(divide, int2, int, x.x / x.y)
MAP(multiply_add, float2, float, x.x * x.x - x.y)
MAP(to_half, float, __half, __float2half(x))
MAP(double_to_half, double, _Float16, _Float16(x))
MAP(to_bfloat16, float, __hip_bfloat16, __float2bfloat16(x))
MAP(to_native_bfloat16, float, __bf16, __bf16(x))
MAP(half_product, __half2, __half, __low2half(x) * __high2half(x))
MAP(to_e4m3, float, char, __builtin_amdgcn_cvt_pk_fp8_f32(0, x, 0, true) >> 24)
MAP(to_e5m2, float, char, __builtin_amdgcn_cvt_pk_bf8_f32(x, 0, 0, false))
MAP(from_e4m3, char, float, __builtin_amdgcn_cvt_f32_fp8(x << 8, 1))
MAP(from_e5m2, char, float, __builtin_amdgcn_cvt_pk_f32_bf8(x << 24, true)[1])
MAP(saturate_e4m3, float, char, __hip_cvt_float_to_fp8(x, __HIP_SATFINITE, __HIP_E4M3_FNUZ))
MAP(byte_dot, int2, int, __builtin_amdgcn_sdot4(x.x, x.y, 5, false))
MAP(reverse_bytes, int, int, __builtin_amdgcn_perm(x, 0, 0x04050607))
KERNEL atomics(float* sum, __half2* halves, double* top, unsigned* wrapping) {
    atomicAdd(sum, 1.0f);
    if (TID == 0) unsafeAtomicAdd(halves, __floats2half2_rn(1, 2));
    atomicMax(top, double(blockIdx.x * TID));
    atomicInc(wrapping, 6);
}
"""
    + "".join(
        f"MAP({name}_32, float, float, {name}f(x))\nMAP({name}_64, double, double, {name}(x))\n" for name in FUNCTIONS
    )
)


def apply(kernel, values, dtype):
    out = np.zeros(len(values), dtype)
    launch(SOURCE, kernel, np.ascontiguousarray(values), out, len(values))
    return out


def assert_same(actual, wanted):
    """NaN equals NaN, and the sign of zero counts."""
    actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
    np.testing.assert_array_equal(actual, wanted)
    np.testing.assert_array_equal(np.signbit(actual)[wanted == 0], np.signbit(wanted)[wanted == 0])


@pytest.fixture(scope="module")
def floats():
    """Every float whose low 12 bits are 0, which includes all ties of the narrow formats, and random ones."""
    random = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16, dtype=np.uint32)
    return np.concatenate([np.arange(1 << 20, dtype=np.uint32) << 12, random]).view(np.float32)


def test_conversions_to_integers_saturate():
    values = np.float32([3e9, -3e9, np.nan, np.inf, 2.5, -3.5])
    assert list(apply("round_to_int", values, np.int32)) == [2**31 - 1, -(2**31), 0, 2**31 - 1, 2, -4]
    assert list(apply("to_unsigned", np.float64([-1, 5e9, 4e9]), np.uint32)) == [0, 2**32 - 1, 4 * 10**9]
    in_range = np.float32([-3e9, 1e18, -0.9, 2**32, -(2**63)])
    np.testing.assert_array_equal(apply("to_long", in_range, np.int64), in_range.astype(np.int64))


def test_division_never_traps():
    assert apply("divide", np.int32([[1, 0], [-(2**31), -1], [-7, 2]]), np.int32)[2] == -3


def test_multiply_and_add_are_fused():
    assert apply("multiply_add", np.float32([[1 + 2**-12, 1 + 2**-11]]), np.float32) == [2**-24]


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [
        ("to_half", np.float16),
        ("to_bfloat16", ml_dtypes.bfloat16),
        ("to_native_bfloat16", ml_dtypes.bfloat16),
        ("to_e4m3", ml_dtypes.float8_e4m3fnuz),
        ("to_e5m2", ml_dtypes.float8_e5m2fnuz),
    ],
)
def test_narrowing_rounds_to_nearest_even(floats, kernel, dtype):
    with np.errstate(all="ignore"):
        assert_same(apply(kernel, floats, dtype), floats.astype(dtype))


def test_a_double_is_rounded_to_half_once():
    values = np.float64([1 + 2**-11 + 2**-40, 1 + 2**-11, 2**-25 + 2**-70, 65519.9, -65520])
    assert_same(apply("double_to_half", values, np.float16), np.float16([1 + 2**-10, 1, 2**-24, 65504, -np.inf]))


def test_half_arithmetic():
    pairs = np.random.default_rng(0).integers(0, 1 << 16, (10_000, 2), dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        assert_same(apply("half_product", pairs, np.float16), pairs[:, 0] * pairs[:, 1])


def test_fp8_widens_exactly_and_saturates_through_the_header():
    codes = np.arange(256, dtype=np.uint8)
    assert_same(apply("from_e4m3", codes, np.float32), codes.view(ml_dtypes.float8_e4m3fnuz))
    assert_same(apply("from_e5m2", codes, np.float32), codes.view(ml_dtypes.float8_e5m2fnuz))
    assert_same(
        apply("saturate_e4m3", np.float32([1e9, -300, 1]), ml_dtypes.float8_e4m3fnuz), np.float32([240, -240, 1])
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_math_library_is_within_a_few_units_in_the_last_place(name, dtype):
    # Large arguments of the trigonometric functions go through v_trig_preop.
    largest = np.log(np.finfo(dtype).max) - 1 if not name.startswith("exp") else 4
    x = np.exp(np.random.default_rng(0).uniform(-10, [[2], [largest]], (2, 1000))).ravel().astype(dtype)
    out = apply(f"{name}_{8 * x.itemsize}", x, dtype)
    np.testing.assert_array_max_ulp(out, FUNCTIONS[name](x.astype(np.float64)).astype(dtype), 4)


def test_the_fast_sine_takes_radians_and_square_roots_keep_denormals():
    np.testing.assert_allclose(apply("fast_sine", np.float32([0.5, 2]), np.float32), np.sin([0.5, 2]), atol=1e-6)
    assert apply("sqrt_32", np.float32([2.0**-140]), np.float32) == [2.0**-70]


def test_packed_bytes():
    pairs = np.random.default_rng(0).integers(-128, 128, (100, 2, 4), dtype=np.int8)
    np.testing.assert_array_equal(apply("byte_dot", pairs, np.int32), pairs.astype(int).prod(axis=1).sum(axis=1) + 5)
    words = pairs.view(np.int32).ravel()
    np.testing.assert_array_equal(apply("reverse_bytes", words, np.int32), words.byteswap())


def test_atomics_hold_across_blocks():
    total, halves, top, wrapping = np.float32([0]), np.float16([0, 0]), np.float64([0]), np.uint32([0])
    launch(SOURCE, "atomics", total, halves, top, wrapping, blocks=1000)
    assert (total[0], list(halves), top[0], wrapping[0]) == (64000, [1000, 2000], 999 * 63, 64000 % 7)
