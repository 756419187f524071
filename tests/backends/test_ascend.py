"""Triton for Ascend: Huawei's compiler must accept it, and the interpreter must give NumPy's answers."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner
from support.rule_specs import RULES

import portkit as pk
from portkit.backends.protocol import backend
from portkit.backends.toolchains import ascend
from portkit.backends.triton.plan import make_plan
from portkit.cli import main
from portkit.library import matmul, softmax, swiglu

pytestmark = pytest.mark.needs("triton")
needs_compiler = pytest.mark.needs("ascend")


def on_ascend(kernel, schedule=None):
    return kernel.using(target="triton", profile="ascend", schedule=schedule)


def tiles(kernel, *arguments):
    (launch,) = make_plan(on_ascend(kernel).job(*arguments)).launches
    return {one.name: int(one.argument) for one in launch.kernel.parameters if one.type == "constexpr"}


@pk.kernel("rows cols -> rows cols")
def crowded(x, out):
    """Many tiles are live at once."""
    for r in pk.grid(x.shape[0]):
        a = x[r, :]
        b, c, d, e, f, g = pk.exp(a), pk.exp(a * 2), pk.exp(a * 3), pk.exp(a * 4), pk.exp(a * 5), pk.exp(a * 6)
        h, i, j, k, m, n = pk.log(a), pk.log(a + 2), pk.log(a + 3), pk.log(a + 4), pk.log(a + 5), pk.log(a + 6)
        total = pk.sum(b * c + d * e + f * g + h * i + j * k + m * n, axis=1, keepdims=True)
        out[r, :] = ((((((total + b) * c + d) * e + f) * g + h) * i + j) * k + m) * n


@pk.kernel("n:i64 -> n:bf16")
def narrowed(x, out):
    for i in pk.grid(x.shape[0]):
        out[i] = x[i].to(pk.bf16)


@needs_compiler
@pytest.mark.parametrize(
    "name",
    [
        "a_cell_sees_its_own_stores",
        "casts_to_floats_round_to_even",
        "division_floors",
        "functions_in_f32",
        "i8_accumulates_in_i32",
        "ragged_edges_do_not_count",
        "tf32_is_close",
        "uniform_is_philox",
        "vectors_dot_too",
    ],
)
def test_it_compiles_and_follows_the_rule(name):
    kernel = on_ascend(RULES[name].kernel)

    def call(**arguments):
        assert b"hivm" in backend("triton").compile(kernel.job(**arguments))
        kernel(**arguments)

    RULES[name].check(call)


@pk.kernel("n -> 2")
def scalar_quotients(x, out):
    for _ in pk.grid(pk.each(1)):
        out[0] = x[:].sum() / x[0]
        out[1] = x[1] // x[0]


@needs_compiler
def test_scalars_divide():
    x, kernel = np.array([3, -7, 10], np.float32), on_ascend(scalar_quotients)
    assert b"hivm" in backend("triton").compile(kernel.job(x))
    assert kernel(x).tolist() == [2, -3]


def test_large_integers_round_once_without_f64():
    ties = [(1 << size) + (1 << size - 8) for size in range(9, 63)]
    x = np.array([sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)])
    expected = [
        sign * (2.0**n + 2.0 ** (n - 7) * (step > 0)) for n in range(9, 63) for step in (-1, 0, 1) for sign in (1, -1)
    ]
    np.testing.assert_array_equal(on_ascend(narrowed)(x).astype(np.float64), expected)


def test_a_program_for_each_core_covers_the_grid():
    x = np.random.default_rng(0).standard_normal((131, 9)).astype(np.float32)
    kernel = on_ascend(softmax, pk.Schedule(tiles={"r": 1}))
    np.testing.assert_allclose(kernel(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)

    def programs(job):
        source, names = backend("triton").kernels(job)
        launches = re.search(rf"{names[0]}\[(.*)\]", source)[1]
        grid = re.search(r"def _grid.*?\n\n", source, re.DOTALL)[0]
        exec(grid, scope := {"_tile_count": 10**6})
        return eval(launches, scope)

    assert programs(kernel.job(x)) == (48,)
    assert programs(on_ascend(matmul).job(x, x.T.copy())) == (24,)


def test_rows_are_whole_blocks():
    narrow, square = np.zeros((5000, 3), np.float16), np.zeros((4096, 4096), ml_dtypes.bfloat16)
    assert tiles(softmax, narrow)["BLOCK_COLS"] * 2 == 32
    product = tiles(matmul, square, square)
    assert (product["BLOCK_K"] * 2, product["BLOCK_J"] * 2) == (512, 512)


@needs_compiler
def test_tiles_shrink_until_the_compiler_finds_room(monkeypatch):
    job = on_ascend(crowded).job(np.zeros((4096, 4096), np.float32))
    fitted = backend("triton").render([job])
    assert b"hivm" in backend("triton").compile(job)
    monkeypatch.setattr(ascend, "find", lambda: None)
    assert backend("triton").render([job]) != fitted


@needs_compiler
def test_tiles_that_overflow_a_buffer_are_an_error():
    x = np.zeros((4096, 4096), np.float32)
    with pytest.raises(pk.ScheduleError, match=r"needs \d+ bytes of the buffer UB, and Ascend910B2 has 196608"):
        on_ascend(swiglu, pk.Schedule(tiles={"r": 256, "c": 256}))(x, x)


@pytest.mark.parametrize("dtype", [np.float64, np.uint32, ml_dtypes.float8_e4m3fn])
def test_a_dtype_that_it_lacks_is_an_error(dtype):
    @pk.kernel("n -> n")
    def copy(x: pk.Tensor, out: pk.Tensor):
        out[:] = x[:]

    with pytest.raises(pk.UnsupportedError, match="which ascend lacks"):
        on_ascend(copy)(np.ones(2, dtype))


def test_f64_arithmetic_on_scalars_is_an_error_at_its_line():
    rule = RULES["scalars_follow_python"]
    with pytest.raises(pk.UnsupportedError, match=r"arithmetic.py:\d+.*in f64 within the kernel"):
        rule.check(on_ascend(rule.kernel))


def test_a_check_says_when_the_compiler_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PORTKIT_CACHE_DIR", str(tmp_path))
    words = ["check", "swiglu", "--profile", "ascend", "--quick", "--dtype", "f32", "--json"]
    (case,) = json.loads(CliRunner().invoke(main, words).stdout)["cells"]
    assert (case["evidence"], case["notes"]) == (
        "cpu",
        ["Huawei's compiler has not seen it; run `portkit setup ascend`"],
    )
