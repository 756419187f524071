"""The matrix instructions, checked by code that knows their layouts from elsewhere: Triton's own matmul."""

import json
import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from support.executor import launch

pytestmark = pytest.mark.needs("hip", "triton")

# The instruction, then what makes Triton choose it: the chip, the operands' types, the tile's side and an option.
CASES = [
    ("mfma.f32.16x16x16f16", "gfx942", "fp16", "fp16", 16, "ieee"),
    ("mfma.f32.32x32x8f16", "gfx942", "fp16", "fp16", 32, "ieee"),
    ("mfma.f32.16x16x16bf16.1k", "gfx942", "bf16", "bf16", 16, "ieee"),
    ("mfma.f32.32x32x8bf16.1k", "gfx942", "bf16", "bf16", 32, "ieee"),
    ("mfma.f32.16x16x4f32", "gfx942", "fp32", "fp32", 16, "ieee"),
    ("mfma.f32.32x32x2f32", "gfx942", "fp32", "fp32", 32, "ieee"),
    ("mfma.f32.16x16x8.xf32", "gfx942", "fp32", "fp32", 16, "tf32"),
    ("mfma.f32.32x32x4.xf32", "gfx942", "fp32", "fp32", 32, "tf32"),
    ("mfma.f64.16x16x4f64", "gfx942", "fp64", "fp64", 16, "ieee"),
    ("mfma.i32.16x16x32.i8", "gfx942", "i8", "i8", 16, "ieee"),
    ("mfma.i32.32x32x16.i8", "gfx942", "i8", "i8", 32, "ieee"),
    ("mfma.f32.16x16x32.fp8.fp8", "gfx942", "fp8e4b8", "fp8e4b8", 16, "ieee"),
    ("mfma.f32.32x32x16.bf8.fp8", "gfx942", "fp8e4b8", "fp8e5b16", 32, "ieee"),
    ("mfma.f32.16x16x32.f16", "gfx950", "fp16", "fp16", 16, "ieee"),
    ("mfma.f32.32x32x16.bf16", "gfx950", "bf16", "bf16", 32, "ieee"),
    ("mfma.i32.16x16x64.i8", "gfx950", "i8", "i8", 16, "ieee"),
    ("mfma.i32.32x32x32.i8", "gfx950", "i8", "i8", 32, "ieee"),
    ("mfma.scale.f32.16x16x128.f8f6f4", "gfx950", "fp8e4nv", "fp8e5", 16, "ieee"),
    ("mfma.scale.f32.32x32x64.f8f6f4", "gfx950", "fp8e5", "fp8e4nv", 32, "ieee"),
    ("mfma.i32.16x16x16i8", "gfx90a", "i8", "i8", 16, "ieee"),
    ("mfma.i32.32x32x8i8", "gfx90a", "i8", "i8", 32, "ieee"),
    ("wmma.f32.16x16x16.f16.v8f32.v16f16", "gfx1100", "fp16", "fp16", 16, "ieee"),
    ("wmma.f32.16x16x16.bf16.v8f32.v16i16", "gfx1100", "bf16", "bf16", 16, "ieee"),
    ("wmma.i32.16x16x16.iu8.v8i32.v4i32", "gfx1100", "i8", "i8", 16, "ieee"),
    ("wmma.f32.16x16x16.f16.v8f32.v8f16", "gfx1201", "fp16", "fp16", 16, "ieee"),
    ("wmma.f32.16x16x16.bf16.v8f32.v8i16", "gfx1201", "bf16", "bf16", 16, "ieee"),
    ("wmma.f32.16x16x16.bf8.fp8.v8f32.v2i32", "gfx1201", "fp8e4nv", "fp8e5", 16, "ieee"),
    ("wmma.i32.16x16x16.iu8.v8i32.v2i32", "gfx1201", "i8", "i8", 16, "ieee"),
]
# At least one instruction's.
DEPTHS = {case[0]: max(int(re.search(r"\dx\d+x(\d+)", case[0])[1]), 32) for case in CASES}
DTYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp64": np.float64,
    "i8": np.int8,
    "i32": np.int32,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
}
# Run in a process of its own, since Triton cannot compile where other tests have switched its interpreter on.
COMPILER = """
import json, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def matmul(a, b, c, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    n, k = tl.arange(0, N), tl.arange(0, K)
    out = c + n[:, None] * N + n[None, :]
    left, right = tl.load(a + n[:, None] * K + k[None, :]), tl.load(b + k[:, None] + n[None, :] * K)
    tl.store(out, tl.dot(left, right, tl.load(out), input_precision=PRECISION, out_dtype=c.dtype.element_ty))

for name, arch, left, right, side, precision in CASES:
    result = {"i8": "i32", "fp64": "fp64"}.get(left, "fp32")
    constants = {"N": side, "K": DEPTHS[name], "PRECISION": precision}
    signature = {"a": "*" + left, "b": "*" + right, "c": "*" + result} | dict.fromkeys(constants, "constexpr")
    target = GPUTarget("hip", arch, 32 if arch.startswith("gfx1") else 64)
    source = triton.compiler.ASTSource(matmul, signature, constants)
    kernel = triton.compile(source, target=target, options={"num_warps": 1})
    with open(name, "w") as file:
        json.dump([kernel.asm["llir"], kernel.metadata.shared, result, target.warp_size], file)
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    (folder / "compile_all.py").write_text(f"CASES, DEPTHS = {CASES}, {DEPTHS}\n{COMPILER}")
    env = os.environ | {
        "TRITON_INTERPRET": "0",
        "AMDGCN_USE_BUFFER_OPS": "0",
        "TRITON_CACHE_DIR": str(folder / "cache"),
    }
    subprocess.run([sys.executable, "compile_all.py"], cwd=folder, env=env, check=True)
    return folder


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_tritons_matmul_is_exact_on_small_integers(compiled, case):
    instruction, arch, left, right, side, _ = case
    gpu_ir, shared_bytes, result, lanes = json.loads((compiled / instruction).read_text())
    assert f"@llvm.amdgcn.{instruction}" in gpu_ir
    # Triton's LLVM may be newer than ours, which then does not know its spelling of these.
    gpu_ir = re.sub(r"target triple = .*", 'target triple = "amdgcn-amd-amdhsa"', gpu_ir)
    gpu_ir = gpu_ir.replace(" nocreateundeforpoison", "").replace(" nofree", "")
    rng, depth = np.random.default_rng(0), DEPTHS[instruction]
    a, b, c = (rng.integers(-7, 8, shape) for shape in ((side, depth), (depth, side), (side, side)))
    out = c.astype(DTYPES[result])
    scratch = [np.uint64(0)] * 2  # Triton's own last two parameters.
    operands = a.astype(DTYPES[left]), b.T.astype(DTYPES[right], order="C")
    launch(gpu_ir, "matmul", *operands, out, *scratch, arch=arch, threads=lanes, shared_bytes=shared_bytes, is_ir=True)
    np.testing.assert_array_equal(out, a @ b + c)
