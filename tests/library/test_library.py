import runpy
from pathlib import Path

import numpy as np
import pytest
from support.library_cases import check_library_kernel, library_arguments

import portkit as pk
from portkit.ir.building import loop_axes
from portkit.library import KERNELS, cross_entropy, gumbel_sample
from portkit.runtime.binding import bind


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "f64"])
@pytest.mark.parametrize("name", KERNELS)
def test_matches_float64_numpy(name, dtype, strided):
    check_library_kernel(name, KERNELS[name], dtype=dtype, strided=strided)


# An index needs something to point at, and a group of heads needs members.
NEVER_EMPTY = {
    "varlen_attention": {"sequences"},
    "paged_decode": {"pages"},
    "mla_decode": {"pages"},
    "top_k_top_p_sample": {"vocab"},
    "grouped_swiglu": {"experts"},
    "gumbel_sample": {"vocab"},
    "rope": {"places"},
    "spmv": {"rows", "cols"},
}


@pytest.mark.parametrize(
    ("name", "axis", "size"),
    [
        (name, axis, size)
        for name, kernel in KERNELS.items()
        for axis in kernel.spec.sizes
        for size in (0, 1)
        if size or axis not in NEVER_EMPTY.get(name, set()) | {"g"}
        # With one key, a query's gradient cancels to zero, which leaves no scale to measure its rounding against.
        if not (name.endswith("_backward") and axis in ("s", "t") and size)
    ],
)
def test_an_axis_may_be_empty_or_single(name, axis, size):
    groups = {"g": 1} if "g" in KERNELS[name].spec.sizes and axis == "h" else {}
    check_library_kernel(name, KERNELS[name], **{axis: size}, **groups)


@pytest.mark.parametrize("name", KERNELS)
def test_small_tiles_change_nothing(name):
    arguments = library_arguments(name)
    loops = loop_axes(bind(KERNELS[name].spec, (), arguments).program)
    check_library_kernel(name, KERNELS[name].using(schedule=pk.Schedule(tiles={axis.name: 16 for axis in loops})))


@pytest.mark.parametrize("dtype", ["e5m2", "e4m3fnuz", "i8"])
def test_scaled_matmul_takes_any_8_bit_operands(dtype):
    check_library_kernel("scaled_matmul", KERNELS["scaled_matmul"], dtype=dtype)


def test_samples_follow_the_softmax():
    logits, draws = np.array([[0.0], [1.0], [-1.0], [2.0], [0.5]], np.float32), 20000
    tokens = gumbel_sample(np.ones((draws, 1), np.float32), logits, seed=5, temperature=2.0, span=2)
    odds = np.exp(logits[:, 0] / 2)
    np.testing.assert_allclose(np.bincount(tokens) / draws, odds / odds.sum(), atol=0.01)
    assert gumbel_sample(np.ones((1, 1), np.float32), logits, seed=5, temperature=0.0).tolist() == [3]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"k": 9}, 5),
        ({"k": 3}, 3),
        ({"k": 9, "p": 0.6}, 2),
        ({"k": 2, "p": 0.55}, 1),
        ({"k": 9, "temperature": 0.0}, 1),
    ],
)
def test_only_the_likeliest_are_sampled(options, kept):
    chances, draws = np.array([0.1, 0.3, 0.05, 0.4, 0.15]), 8000
    tokens = KERNELS["top_k_top_p_sample"](np.tile(np.log(chances, dtype=np.float32), (draws, 1)), seed=5, **options)
    odds = np.where(chances >= np.sort(chances)[-kept], chances, 0)
    np.testing.assert_allclose(np.bincount(tokens, minlength=5) / draws, odds / odds.sum(), atol=0.015)


@pytest.mark.parametrize("name", [name for name, kernel in KERNELS.items() if kernel.spec.tensors[0].variadic == 0])
def test_leading_axes_are_rows(name):
    kernel = KERNELS[name]
    sizes = {kernel.spec.tensors[0].variadic_name: 6}
    flat, nested = (library_arguments(name, **sizes) for _ in range(2))
    for tensor in kernel.spec.tensors:
        if tensor.variadic == 0 and tensor.name in nested:
            nested[tensor.name] = nested[tensor.name].reshape(2, 3, *nested[tensor.name].shape[1:])
    results = [kernel(**arguments) for arguments in (flat, nested)]
    written = [one if isinstance(one, tuple) else () if one is None else (one,) for one in results]
    for one, other in zip((*written[0], *flat.values()), (*written[1], *nested.values()), strict=True):
        np.testing.assert_array_equal(np.ravel(one), np.ravel(other))


def test_a_hadamard_transform_needs_a_power_of_two():
    with pytest.raises(pk.CallError, match="require"):
        KERNELS["hadamard"](np.ones((2, 12), np.float32))


@pytest.mark.needs("torch")
@pytest.mark.parametrize("has_bias", [False, True])
def test_images_are_treated_as_torch_treats_them(has_bias):
    import torch

    generator, functional = torch.Generator().manual_seed(0), torch.nn.functional
    x, weight, bias = (
        torch.randn(shape, dtype=torch.float64, generator=generator) for shape in ((2, 6, 7, 9), (6, 6, 3, 2), (6,))
    )
    bias = bias if has_bias else None
    torch.testing.assert_close(
        KERNELS["conv2d"](x, weight, bias, stride=2, padding=1), functional.conv2d(x, weight, bias, 2, 1)
    )
    torch.testing.assert_close(KERNELS["group_norm"](x, bias, bias, groups=3), functional.group_norm(x, 3, bias, bias))


@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("name", "groups", "options"),
    [
        ("attention", 4, {"causal": False}),
        ("attention", 4, {"causal": True}),
        ("grouped_query_attention", 2, {"causal": True}),
        ("sliding_window_attention", 2, {"window": 6}),
        ("soft_cap_attention", 1, {"cap": 0.8, "causal": False}),
    ],
)
def test_attention_has_the_gradients_of_torch(name, groups, options):
    import torch

    generator = torch.Generator().manual_seed(0)
    q, k, v, dout = (
        torch.randn(2, heads, length, 8, dtype=torch.float64, generator=generator, requires_grad=True)
        for heads, length in ((4, 21), (groups, 17), (groups, 17), (4, 21))
    )
    keys, values = (x.repeat_interleave(4 // groups, 1) for x in (k, v))
    scores, behind = q @ keys.mT * 0.4, torch.arange(21)[:, None] - torch.arange(17)
    if cap := options.get("cap"):
        scores = cap * torch.tanh(scores / cap)
    if options.get("causal", True):
        scores = scores.where((behind >= 0) & (behind < options.get("window", 21)), -torch.inf)
    results = KERNELS[name](q, k, v, scale=0.4, **options), scores.softmax(3) @ values
    torch.testing.assert_close(*(torch.autograd.grad(out, (q, k, v), dout) for out in results))


@pytest.mark.parametrize("causal", [False, True])
def test_attention_over_several_tiles(causal):
    tiled = KERNELS["attention"].using(schedule=pk.Schedule(tiles={"i": 32, "j": 16}))
    check_library_kernel("attention", tiled, causal=causal, s=90, t=70)


def test_cross_entropy_survives_masked_and_huge_logits():
    logits = np.full((2, 40), -np.inf, np.float32)
    logits[:, 35:37] = [[1e4, 1e4], [0, -np.inf]]
    loss = cross_entropy.using(schedule=pk.Schedule(tiles={"c": 8}))(logits, np.array([35, 35]))
    np.testing.assert_allclose(loss, [np.log(2), 0], atol=1e-7)


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fused_norm.py"))["main"]()
    assert "matches float64 NumPy" in capsys.readouterr().out
