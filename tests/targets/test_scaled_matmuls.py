"""e8m0 scales that CDNA4's MFMA applies itself, and those that it must not."""

import ml_dtypes
import numpy as np
import pytest

import portkit as pk
from portkit.backends.protocol import backend
from portkit.backends.toolchains import hip

pytestmark = pytest.mark.needs("hip")
SIGNATURE = "m block*groups, n block*groups, m groups:e8m0, n groups:e8m0 -> m n:f32"


@pk.kernel(SIGNATURE, differentiable=False)
def both_sides(a, b, a_scale, b_scale, out, *, block: pk.Const[int]):
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for g in range(a_scale.shape[1]):
            k = g * block + pk.arange(block)
            acc += pk.dot(a[i, k], b[j, k].T) * (a_scale[i, g, None] * b_scale[j, g])
        out[i, j] = acc


@pk.kernel(SIGNATURE, differentiable=False)
def columns_only(a, b, a_scale, b_scale, out, *, block: pk.Const[int]):
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for g in range(a_scale.shape[1]):
            k = g * block + pk.arange(block)
            acc = b_scale[j, g] * pk.dot(a[i, k], b[j, k].T) + acc
        out[i, j] = acc


@pk.kernel(SIGNATURE, differentiable=False)
def past_the_end(a, b, a_scale, b_scale, out, *, block: pk.Const[int]):
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for g in range(a_scale.shape[1]):
            k = g * block + pk.arange(block)
            acc += pk.dot(a[i, k], b[j, k].T) * a_scale[i, g + 1, None] * b_scale[j, g]
        out[i, j] = acc


@pytest.mark.parametrize(
    ("kernel", "block", "tile", "dtype", "is_folded"),
    [
        (both_sides, 32, 64, ml_dtypes.float8_e4m3fn, True),
        (both_sides, 128, 16, ml_dtypes.float8_e5m2, True),
        (columns_only, 64, 32, ml_dtypes.float8_e4m3fn, True),
        (both_sides, 32, 16, ml_dtypes.float8_e4m3fn, False),
        (past_the_end, 64, 32, ml_dtypes.float8_e4m3fn, False),
    ],
    ids=lambda one: one.spec.name if isinstance(one, pk.Kernel) else None,
)
def test_scales_reach_their_rows_and_columns(kernel, block, tile, dtype, is_folded):
    rng, groups = np.random.default_rng(0), 3
    a, b = (rng.integers(-3, 4, (rows, groups, block)) for rows in (70, 41))
    a_codes, b_codes = (rng.integers(125, 130, (rows, groups)) for rows in (70, 41))
    b_codes[5, 1] = 255
    a_scale, b_scale = (np.where(codes == 255, np.nan, 2.0 ** (codes - 127)) for codes in (a_codes, b_codes))
    a_scale = {columns_only: np.ones_like(a_scale), past_the_end: np.pad(a_scale[:, 1:], ((0, 0), (0, 1)))}.get(
        kernel, a_scale
    )

    chosen = kernel.using(target="hip", profile="cdna4", schedule=pk.Schedule(tiles={"i": tile, "j": tile}, split=1))
    arguments = (
        *(x.reshape(len(x), -1).astype(dtype) for x in (a, b)),
        *(x.astype(np.uint8) for x in (a_codes, b_codes)),
    )
    np.testing.assert_array_equal(
        chosen(*arguments, block=block), np.einsum("igk,jgk,ig,jg->ij", a, b, a_scale, b_scale)
    )
    code = hip.require().disassemble(backend("hip").compile(chosen.job(*arguments, block=block)))
    assert ("v_mfma_scale" in code) == is_folded
