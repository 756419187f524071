"""Sorts, scans, parts of tiles and coded types, at the sizes where the compiler changes its method."""

import ml_dtypes
import numpy as np
import pytest
from support.rule_specs import RULES, movement
from support.rules import whole
from support.targets import RUNNERS, on, runner_for

import portkit as pk
from portkit.backends.protocol import backend

MOVING = [name for name, rule in RULES.items() if rule.kernel.__module__ == movement.__name__]
QUICK = [on(runner) for runner in RUNNERS if runner != "sycl"]


@pytest.mark.parametrize("name", MOVING)
@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu"), on("triton-gpu")])
def test_the_rule_holds_when_axes_are_streamed(runner, name):
    schedule = pk.Schedule(tiles={"j": 16}) if "reversed_tiles" in name else pk.Schedule(hold=16)
    RULES[name].check(runner_for(runner, RULES[name].kernel, schedule))


@pk.kernel("m n -> m k, m k:i64")
def greatest(x, values, ids, *, k: int):
    for r in pk.grid(x.shape[0]):
        values[r, :], ids[r, :] = pk.topk(x[r, :] * 2, k, axis=1)


def check_greatest(call, n, k):
    x = whole(np.random.default_rng(0), 3, n, low=-300, high=300)
    # In one row, all of the greatest are in one of the groups that a long row is cut into.
    x[1, 5::2048] = 999
    values, ids = np.zeros((3, k), np.float32), np.zeros((3, k), np.int64)
    call(x=x, values=values, ids=ids, k=k)
    np.testing.assert_array_equal(ids, np.argsort(-x, kind="stable")[:, :k])
    np.testing.assert_array_equal(values, -2 * np.sort(-x)[:, :k])


@pytest.mark.parametrize(("n", "k"), [(300, 40), (9001, 5), (9001, 700)])
@pytest.mark.parametrize("runner", QUICK)
def test_top_k_by_each_method(runner, n, k):
    check_greatest(runner_for(runner, greatest), n, k)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (256, 8), (4096, 4096), (5000, 5000), (128256, 50), (70001, 1500)])
@pytest.mark.parametrize("runner", [on("cuda-gpu"), on("triton-gpu")])
def test_top_k_of_long_rows(runner, n, k):
    check_greatest(runner_for(runner, greatest), n, k)


@pytest.mark.needs("triton")
def test_triton_compiles_a_part_that_is_shorter_than_its_tile():
    """Its interpreter takes any gather, and its compiler does not."""
    job = greatest.using(target="triton", profile="hopper").job(np.zeros((3, 9001), np.float32), k=5)
    assert backend("triton").compile(job)


@pk.kernel("m n, m n -> m n, m n, m")
def recurrence(a, b, forward, backward, last):
    for r in pk.grid(a.shape[0]):
        steps = a[r, :], b[r, :]
        forward[r, :] = pk.scan(movement.then_affine, steps, axis=1)[1]
        backward[r, :] = pk.scan(movement.then_affine, steps, axis=1, reverse=True)[1]
        last[r] = pk.reduce(movement.then_affine, steps, axis=1)[1]


@pytest.mark.parametrize(
    ("runner", "n"), [on("hip", 2500), *(on(gpu, n) for gpu in ("cuda-gpu", "triton-gpu") for n in (4096, 70001))]
)
def test_scans_across_warps(runner, n):
    rng = np.random.default_rng(0)
    a, b = rng.choice(np.float32([-1, 1]), (2, n)), whole(rng, 2, n)
    forward, backward, last = np.zeros_like(a), np.zeros_like(a), np.zeros(2, np.float32)
    runner_for(runner, recurrence)(a=a, b=b, forward=forward, backward=backward, last=last)
    np.testing.assert_array_equal(forward, movement.recurrence(a, b))
    np.testing.assert_array_equal(backward[:, ::-1], movement.recurrence(a[:, ::-1], b[:, ::-1]))
    np.testing.assert_array_equal(last, forward[:, -1])


@pk.kernel("m n, m n:e2m1, m n:i4!, m:e8m0 -> m n:e2m1, m n:u4, m n:e8m0, m n")
def recode(x, small, signed, scales, rounded, unsigned, powers, decoded):
    for i, j in pk.grid(*x.shape):
        decoded[i, j] = small[i, j + 1] * scales[i, None] + signed[i, j]
        rounded[i, j] = unsigned[i, j] = signed[i, j] = x[i, j]
        powers[i, j] = pk.abs(x[i, j]) + 0.125


def packed(codes):
    return (codes[:, ::2] & 15 | codes[:, 1::2] << 4).astype(np.uint8)


@pytest.mark.parametrize("runner", [None, *(on(runner) for runner in RUNNERS)])
def test_coded_types_are_those_of_ml_dtypes(runner):
    x = np.append(np.arange(-40, 76) / 4, [-0.0, 1e30, -1e30, 0.26]).astype(np.float32).reshape(4, 30)
    codes, scales = np.arange(120, dtype=np.uint8).reshape(4, 30) % 16, np.uint8([0, 127, 130, 255])
    arguments = {"x": x, "small": packed(codes), "signed": packed(codes), "scales": scales}
    arguments |= {"rounded": packed(codes), "unsigned": packed(codes), "powers": codes.copy(), "decoded": x.copy()}
    (runner_for(runner, recode) if runner else recode)(**arguments)
    small = np.pad(codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)[:, 1:], ((0, 0), (0, 1)))
    decoded = small * scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)[:, None] + ((codes ^ 8) - 8.0)
    np.testing.assert_allclose(arguments["decoded"], decoded, rtol=0, atol=1e-30)
    np.testing.assert_array_equal(arguments["rounded"], packed(x.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)))
    np.testing.assert_array_equal(arguments["unsigned"], packed(np.rint(x).clip(0, 15).astype(int)))
    np.testing.assert_array_equal(arguments["signed"], packed(np.rint(x).clip(-8, 7).astype(int)))
    np.testing.assert_array_equal(arguments["powers"], (abs(x) + 0.125).astype(ml_dtypes.float8_e8m0fnu).view(np.uint8))


@pk.kernel("m 2*half -> m 2*half")
def rotate_pairs(x, out):
    for r in pk.grid(x.shape[0]):
        pairs = pk.exp(x[r, :]).reshape(r, -1, 2)
        out[r, :] = pk.stack((-pairs[:, :, 1], pairs[:, :, 0]), axis=2).reshape(r, -1)


def source_for_hopper(kernel, *arguments):
    return backend("cuda").render([kernel.using(target="cuda", profile="hopper").job(*arguments)])


def test_a_reshape_of_pairs_stays_in_registers():
    source = source_for_hopper(rotate_pairs, np.zeros((4096, 128), np.float16))
    assert "load_vector" in source or "load_once" in source
    assert "store_vector" in source
    assert "shared" not in source
    assert "shuffle" not in source


@pk.kernel("b m k, b k n -> b m n")
def batched(x, y, out):
    for h, i, j in pk.grid(*out.shape):
        acc = pk.zeros(h, i, j)
        for k in pk.tiles(x.shape[2]):
            acc = pk.dot(x[h, i, k], y[h, k, j], acc)
        out[h, i, j] = acc


def test_a_batched_dot_is_as_pipelined_as_a_plain_one():
    source = source_for_hopper(batched, *[np.zeros((8, 1024, 1024), np.float16)] * 2)
    assert "wgmma" in source
    assert "TensorMap" in source


@pytest.mark.parametrize(
    ("target", "name"),
    [
        pytest.param(target, name, marks=pytest.mark.needs(target))
        for target in ("cuda", "triton")
        for name in ("tiles_have_parts", "atomics_give_the_old_value", "loops_may_end_early")
    ],
)
def test_compiles_for_hopper(target, name):
    arguments, _ = RULES[name].example(np.random.default_rng(0))
    assert backend(target).compile(RULES[name].kernel.using(target=target, profile="hopper").job(**arguments))


@pk.kernel("few n, few few n -> few few n:f16")
def running_best(x: pk.Tensor, y: pk.Tensor, out: pk.Tensor):
    few = x.shape[0]
    for j in pk.grid(x.shape[1]):
        for step in range(few):
            best = pk.topk(x[:, j], min(few, 4), axis=0)[0][:few, :]
            out[step, :, j] = y[step, :, j] + pk.cumsum(best, axis=0)


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_indices_that_pass_through_shared_memory_in_32_bits_keep_their_vectors_aligned(runner):
    x = np.random.default_rng(0).integers(100, size=(32, 8)).astype(float)[:, ::2].T
    y, out = np.ones((2, 4, 4, 32), np.float16)
    runner_for(runner, running_best, pk.Schedule(tiles={"j": 8}, warps=1))(x=x, y=y, out=out)
    np.testing.assert_array_equal(out, y - np.sort(-x, axis=0).cumsum(axis=0))
