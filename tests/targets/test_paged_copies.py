"""Gathers of whole runs of rows, as from a paged cache, and gathered operands that are first repacked."""

import ml_dtypes
import numpy as np
import pytest
from support.compiled import trace
from support.library_cases import check_library_kernel, library_arguments
from support.targets import runner_for

import portkit as pk
from portkit.compiler.block import nodes as b
from portkit.library import KERNELS


@pk.kernel("m d, pages page d, slots:i32 -> m d:f32")
def paged(q: pk.Tensor, cache: pk.Tensor, table: pk.Tensor, out: pk.Tensor, *, first: int, end: int):
    depth, page = q.shape[1], cache.shape[1]
    for i in pk.grid(q.shape[0]):
        query, acc = q[i, :], pk.zeros(i, depth)
        for j in pk.tiles(first // 64 * 64, end):
            rows = pk.gather(cache, (table[j.index // page][:, None], j.index[:, None] % page, pk.arange(depth)))
            acc = pk.dot(pk.maximum(pk.dot(query, rows.T), 0).to(rows.dtype), rows, acc)
        out[i, :] = acc


def paged_arguments(page, end=500):
    rng, slots = np.random.default_rng(0), -(-640 // page)
    q, cache = (rng.integers(-1, 2, shape).astype(ml_dtypes.bfloat16) for shape in ((200, 64), (slots + 3, page, 64)))
    return {"q": q, "cache": cache, "table": rng.permutation(slots).astype(np.int32) + 1, "first": 70, "end": end}


def copied_rows(kernel, arguments, schedule=None):
    """By tensor, the rows in one box of TMA."""
    kernels = trace(kernel, **arguments, schedule=schedule).after("place_waits")
    copies = (node for one in kernels for node in b.walk(one.body) if isinstance(node, b.TmaCopy))
    return {copy.tensor_map.tensor.name: copy.tensor_map.box[1] for copy in copies}


@pytest.mark.parametrize(("page", "rows"), [(16, 16), (48, 16), (32, 32), (256, 64), (8, None), (20, None)])
def test_tma_copies_as_many_rows_as_surely_lie_in_one_page(page, rows):
    assert copied_rows(paged, paged_arguments(page), {"tiles": {"i": 64, "j": 64}}).get("cache") == rows


@pytest.mark.gpu
@pytest.mark.parametrize("page", [8, 16, 48, 64, 256])
@pytest.mark.parametrize("end", [0, 65, 500, 700])
def test_missing_pages_give_zeros_and_rows_past_the_end_are_not_read(page, end):
    arguments, out = paged_arguments(page, end), np.empty((200, 64), np.float32)
    cache, table = arguments["cache"], arguments["table"]
    table[1], table[2] = -1, len(cache)
    places = [(table[j // page], j % page) for j in range(64, min(end, len(table) * page))]
    places += [(0, j % page) for j in range(len(table) * page, end)]
    is_read = np.zeros(cache.shape[:2], bool)
    for place in (places := [place for place in places if 0 <= place[0] < len(cache)]):
        is_read[place] = True
    cache[~is_read] = np.nan
    runner_for("cuda-gpu", paged)(**arguments, out=out)
    rows = np.array([cache[place] for place in places], float).reshape(-1, 64)
    np.testing.assert_array_equal(out, np.maximum(arguments["q"].astype(float) @ rows.T, 0) @ rows)


LATENT = {"dtype": "bf16", "b": 5, "h": 128, "c": 512, "r": 64, "page": 64}


def test_two_warp_groups_share_the_keys_of_a_wide_accumulator():
    arguments = library_arguments("mla_decode", **LATENT | {"b": 64, "slots": 64})
    (kernel,) = trace(KERNELS["mla_decode"], **arguments).after("place_barriers")
    assert all(plan.accumulator.warps[-1].dim == 1 for plan in kernel.plan.layouts.matrices.values())
    # One joins the maxima and one hands over the weights. The sums are joined after the loop.
    loop = next(node for node in b.walk(kernel.roles.consumers) if isinstance(node, b.Loop))
    assert sum(isinstance(node, b.Barrier) for node in loop.body) == 2


@pytest.mark.gpu
@pytest.mark.parametrize("page", [16, 64])
def test_latent_attention_at_a_models_size(page):
    call = runner_for("cuda-gpu", KERNELS["mla_decode"], pk.Schedule(tiles={"h": 64, "j": 64}, warps=8))
    check_library_kernel("mla_decode", call, **LATENT | {"page": page})


IMAGES = {"dtype": "bf16", "b": 4, "c": 128, "h": 33, "w": 35, "o": 512}


@pytest.mark.parametrize(("filters", "is_repacked"), [(512, True), (16, False)])
def test_a_gathered_operand_is_repacked_if_it_is_used_often_enough(filters, is_repacked):
    arguments = library_arguments("conv2d", **IMAGES | {"o": filters})
    assert ("x_packed" in trace(KERNELS["conv2d"], **arguments).listing("repack_operands")) == is_repacked


@pytest.mark.gpu
def test_a_convolution_of_repacked_images():
    check_library_kernel("conv2d", runner_for("cuda-gpu", KERNELS["conv2d"]), **IMAGES)
