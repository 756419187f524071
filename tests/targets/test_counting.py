"""Scatters of ones, which a block counts by itself before it adds to the tensor."""

import numpy as np
import pytest
from support.targets import on, runner_for

import portkit as pk
from portkit.backends.protocol import backend


@pk.kernel("n:i64, bins:i32!")
def tally(ids: pk.Tensor, counts: pk.Tensor):
    for i in pk.grid(ids.shape[0]):
        pk.atomic_add(counts, ids[i], 1)


@pytest.mark.parametrize(("bins", "counts_first"), [(100, True), (5000, False)])
def test_triton_counts_into_few_bins_first(bins, counts_first):
    job = tally.using(target="triton").job(np.empty(9001, np.int64), np.empty(bins, np.int32))
    assert ("tl.histogram" in backend("triton").render([job])) == counts_first


@pytest.mark.parametrize("runner", [on(runner) for runner in ("hip", "triton", "cuda-gpu", "triton-gpu")])
def test_what_is_out_of_range_is_not_counted(runner):
    ids, memory = np.random.default_rng(0).integers(-9, 140, 9001), np.full(400, 5, np.int32)
    ids[:3] = 2**32, 2**32 + 7, -(2**32) + 1
    runner_for(runner, tally)(ids=ids, counts=memory[:200:2])
    expected = np.full(400, 5)
    expected[:200:2] += np.bincount(ids[(ids >= 0) & (ids < 100)])
    np.testing.assert_array_equal(memory, expected)
