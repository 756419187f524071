"""Triton's matmuls reach each NVIDIA chip's matrix units, as a disassembler reads the cubin."""

import ml_dtypes
import numpy as np
import pytest
from support.disassembly import disassembled

from portkit.backends.protocol import backend
from portkit.library import matmul, scaled_matmul

pytestmark = pytest.mark.needs("triton")


@pytest.mark.parametrize(
    ("profile", "dtype", "instruction"),
    [
        # These are tcgen05.mma in PTX.
        ("blackwell", ml_dtypes.bfloat16, "UTCHMMA"),
        ("blackwell", ml_dtypes.float8_e4m3fn, "UTCQMMA"),
        ("hopper", ml_dtypes.float8_e4m3fn, "QGMMA"),
    ],
)
def test_a_matmul_uses_the_chips_own_instruction(tmp_path, profile, dtype, instruction):
    a, scale = np.zeros((2048, 2048), dtype), np.zeros(2048, np.float32)
    kernel, arguments = (scaled_matmul, (a, a, scale, scale)) if a.itemsize == 1 else (matmul, (a, a))
    job = kernel.using(target="triton", profile=profile).job(*arguments)
    assert instruction in disassembled(backend("triton").compile(job), tmp_path)
