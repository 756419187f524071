"""Rows that are read off a vector boundary and written on one, as in repacking or from a view into a fresh tensor."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.targets import on, runner_for

import portkit as pk
from portkit.backends.cpp.hostplan import host_plan
from portkit.backends.protocol import backend
from portkit.compiler.planning import choose_tiles
from portkit.ir.formulas import evaluate
from portkit.library import matmul
from portkit.runtime.arrays import aligned_empty

BF16 = ml_dtypes.bfloat16
DTYPES = [(BF16, BF16), (np.float32, np.float16), (np.int8, np.int8), (np.float16, np.int8)]
PROFILES = {"cuda-gpu": "hopper", "hip": "cdna3"}


def kernels_for(output):
    written = {BF16: "bf16", np.float16: "f16", np.int8: "i8"}[output]

    @pk.kernel(f"m n, m n, n -> m n :{written}")
    def tiled(x, y, w, out):
        for i, j in pk.grid(*x.shape):
            out[i, j] = x[i, j] - y[i, j] + w[None, j]

    @pk.kernel(f"m n, m n, n -> m n :{written}")
    def by_row(x, y, w, out):
        for i in pk.grid(x.shape[0]):
            row = x[i, :]
            out[i, :] = row - pk.max(row, axis=1, keepdims=True) - y[i, :] + w[None, :]

    @pk.kernel(f"n, n -> n :{written}")
    def flat(x, y, out):
        for i in pk.grid(x.shape[0]):
            out[i] = x[i] - y[i]

    return tiled, by_row, flat


def small_integers(rng, shape, dtype, lead=0):
    """With a `lead`, the stride is odd too, which gives the rows every misalignment in turn."""
    frame = aligned_empty((*shape[:-1], -(-shape[-1] // 16) * 16 + lead), np.dtype(dtype))
    frame[...] = rng.integers(-20, 20, frame.shape)
    return frame[..., lead : lead + shape[-1]]


@pytest.mark.parametrize(
    ("runner", "dtypes", "length"),
    [
        *(on("cuda-gpu", dtypes, length) for dtypes in DTYPES for length in (1024, 2051, 40001)),
        on("hip", DTYPES[0], 1024),
        on("hip", DTYPES[1], 1031),
        on("hip", DTYPES[2], 1031),
        on("hip", DTYPES[3], 1031),
    ],
)
def test_misaligned_rows_are_cut_from_vectors_exactly(runner, dtypes, length, monkeypatch):
    # At sizes that a test can afford, the cost model seldom finds a shifted origin worth its price.
    every = choose_tiles.plan_spaces
    monkeypatch.setattr(
        choose_tiles, "plan_spaces", lambda *grid: [x for x in every(*grid) if x.shifted] or every(*grid)
    )
    (read, written), rng, shape = dtypes, np.random.default_rng(length), (17, length)
    x, y = small_integers(rng, shape, read, lead=1), small_integers(rng, shape, read)
    w = small_integers(rng, (length,), read)
    exact, unsplit = x.astype(float) - y.astype(float), pk.Schedule(split=1)
    target, (tiled, by_row, flat) = runner.removesuffix("-gpu"), kernels_for(written)
    for kernel, inputs, expected in [
        (tiled, {"x": x, "y": y, "w": w}, exact + w),
        (by_row, {"x": x, "y": y, "w": w}, exact + w - x.astype(float).max(1, keepdims=True)),
        *((flat, {"x": x[row], "y": y[row]}, exact[row]) for row in (0, 1, 2)),
    ]:
        out = small_integers(rng, expected.shape, written)
        job = kernel.using(target=target, profile=PROFILES[runner], schedule=unsplit).job(**inputs, out=out)
        assert re.search(r"origin = .*misalignment\(&?out\b", backend(target).kernels(job)[1])
        runner_for(runner, kernel, unsplit)(**inputs, out=out)
        np.testing.assert_array_equal(out.astype(float), expected, kernel.spec.name)


def product_plan(m, n, k):
    job = matmul.using(target="cuda", profile="hopper").job(np.empty((m, k), BF16), np.empty((k, n), BF16))
    return backend("cuda").kernels(job)


def test_repacking_moves_whole_vectors_both_ways():
    _, source = product_plan(1023, 1025, 1027)
    assert source.count("pk::load_across_vectors<8>(") == source.count("pk::store_vector<8>(&a_packed[") * 2 == 2
    assert "pk::is_aligned" not in source


@pytest.mark.parametrize(("length", "padded"), [(9, 16), (511, 512), (449, 456), (513, 576), (4099, 4160)])
def test_only_long_rows_of_a_workspace_are_padded_to_cache_lines(length, padded):
    plan, _ = product_plan(1023, 1025, 1027)
    shape = host_plan(plan).allocations[0]
    assert [evaluate(size, {"m": 7, "k": length}) for size in shape] == [7, padded]
