import runpy
from pathlib import Path

import numpy as np
import pytest
from support.library_cases import check_library_kernel

import portkit as pk
from portkit.library import KERNELS, cross_entropy


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "f64"])
@pytest.mark.parametrize("name", KERNELS)
def test_matches_float64_numpy(name, dtype, strided):
    check_library_kernel(name, KERNELS[name], dtype=dtype, strided=strided)


@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize(("name", "axis"), [(name, axis) for name in KERNELS for axis in KERNELS[name].spec.sizes])
def test_an_axis_may_be_empty_or_single(name, axis, size):
    check_library_kernel(name, KERNELS[name], **{axis: size})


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
