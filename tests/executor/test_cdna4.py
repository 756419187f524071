"""gfx950's loads to LDS and scaled MFMA. Triton's code, which knows them from elsewhere, is the witness."""

import json
import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from support.executor import PREAMBLE, launch

from portkit.support.errors import LaunchError

pytestmark = pytest.mark.needs("hip")

# The tile's side, which picks the instruction, and the two operands' formats.
SCALED = [(32, "e4m3", "e5m2"), (16, "e4m3", "e4m3"), (32, "e2m1", "e4m3"), (16, "e2m1", "e2m1")]
FORMATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}
DEPTH, THREADS = 256, 128
COMPILER = """
import json, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def looped(a, b, c, depth):
    n, k, acc = tl.arange(0, 64), tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for first in range(0, depth, 64):
        left, right = tl.load(a + n[:, None] * depth + first + k), tl.load(b + n * depth + first + k[:, None])
        acc = tl.dot(left, right, acc)
    tl.store(c + n[:, None] * 64 + n, acc)

@triton.jit
def rows(x, N: tl.constexpr, K: tl.constexpr):
    return tl.load(x + tl.arange(0, N)[:, None] * K + tl.arange(0, K))

@triton.jit
def scaled(a, b, a_scale, b_scale, c, N: tl.constexpr, K: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    left, right = rows(a, N, K // (1 + (A == "e2m1"))), rows(b, N, K // (1 + (B == "e2m1")))
    product = tl.dot_scaled(left, rows(a_scale, N, K // 32), A, right.T, rows(b_scale, N, K // 32), B)
    tl.store(c + tl.arange(0, N)[:, None] * N + tl.arange(0, N), product)

def save(name, function, types, constants):
    signature = dict(zip(function.arg_names, [*types, *["constexpr"] * len(constants)]))
    facts = {(number,): [["tt.divisibility", 16]] for number in range(len(types))}
    source = triton.compiler.ASTSource(function, signature, constants, facts)
    kernel = triton.compile(source, target=GPUTarget("hip", "gfx950", 64), options={"num_warps": 2, "num_stages": 2})
    with open(name, "w") as file:
        json.dump([kernel.asm["llir"], kernel.metadata.shared], file)

save("looped", looped, ["*fp16", "*fp16", "*fp32", "i32"], {})
for side, left, right in SCALED:
    save(f"{side}{left}{right}", scaled, ["*u8"] * 4 + ["*fp32"], {"N": side, "K": DEPTH, "A": left, "B": right})
"""
DIRECT = """
#define LOAD(from, to) __builtin_amdgcn_global_load_lds( \\
    (__attribute__((address_space(1))) void*)(from), (__attribute__((address_space(3))) void*)(to), 4, 0, 0)
#define REVERSE(name, lane, counts) KERNEL name(const int* x, int* out) { \\
  __shared__ int both[256]; \\
  LOAD(x + TID, both + TID / 64 * 64 + lane); \\
  LOAD(x + TID + 128, both + TID / 64 * 64 + 128); \\
  __builtin_amdgcn_s_waitcnt(counts); \\
  __builtin_amdgcn_s_barrier(); \\
  out[TID] = both[127 - TID]; \\
}
REVERSE(one_left, 0, 0x0f71) REVERSE(two_left, 0, 0x0f72) REVERSE(by_lane, TID % 2, 0x0f70)
"""


@pytest.fixture(scope="module")
def by_triton(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    (folder / "compile_all.py").write_text(f"SCALED, DEPTH = {SCALED}, {DEPTH}\n{COMPILER}")
    env = os.environ | {"TRITON_INTERPRET": "0", "AMDGCN_USE_BUFFER_OPS": "0", "TRITON_CACHE_DIR": str(folder / "c")}
    subprocess.run([sys.executable, "compile_all.py"], cwd=folder, env=env, check=True)

    def run(name, function, instruction, *arguments):
        gpu_ir, shared_bytes = json.loads((folder / name).read_text())
        # Triton's LLVM may be newer than ours, which then does not know its spelling of these.
        gpu_ir = re.sub(r"target triple = .*", 'target triple = "amdgcn-amd-amdhsa"', gpu_ir)
        gpu_ir = re.sub(r" nocreateundeforpoison| nofree|\.async(?=\.lds)|.*@llvm\.amdgcn\.asyncmark.*", "", gpu_ir)
        gpu_ir = gpu_ir.replace("wait.asyncmark(i16 0)", "s.waitcnt(i32 0)").replace(
            "wait.asyncmark(i16", "s.waitcnt(i32"
        )
        assert f"@llvm.amdgcn.{instruction}" in gpu_ir
        scratch = [np.uint64(0)] * 2  # Triton's own last two parameters.
        options = {"arch": "gfx950", "threads": THREADS, "shared_bytes": shared_bytes, "is_ir": True}
        launch(gpu_ir, function, *arguments, *scratch, **options)

    return run


@pytest.mark.needs("triton")
def test_tritons_loads_to_lds_bring_the_right_operands(by_triton):
    a, b = np.random.default_rng(0).integers(-7, 8, (2, 64, DEPTH))
    out = np.zeros((64, 64), np.float32)
    by_triton("looped", "looped", "global.load.lds", a.astype(np.float16), b.astype(np.float16), out, DEPTH)
    np.testing.assert_array_equal(out, a @ b.T)


@pytest.mark.needs("triton")
@pytest.mark.parametrize(("side", "left", "right"), SCALED)
def test_tritons_scales_reach_their_own_blocks(by_triton, side, left, right):
    def codes(values, name):
        bits = values.astype(FORMATS[name]).view(np.uint8)
        return bits[:, ::2] | bits[:, 1::2] << 4 if name == "e2m1" else bits

    rng, out = np.random.default_rng(0), np.zeros((side, side), np.float32)
    values, powers = rng.integers(-4, 5, (2, side, DEPTH)), rng.integers(-2, 3, (2, side, DEPTH // 32))
    operands = (*map(codes, values.astype(np.float32), (left, right)), *(powers + 127).astype(np.uint8))
    by_triton(f"{side}{left}{right}", "scaled", f"mfma.scale.f32.{side}x{side}", *operands, out)
    a, b = values * 2.0 ** powers.repeat(32, axis=2)
    np.testing.assert_array_equal(out, a @ b.T)


def test_a_load_to_lds_lands_only_when_it_is_waited_for():
    def reverse(name):
        x, out = np.arange(256, dtype=np.int32), np.zeros(128, np.int32)
        launch(PREAMBLE + DIRECT, name, x, out, arch="gfx950", threads=THREADS)
        return out

    np.testing.assert_array_equal(reverse("one_left"), np.arange(128)[::-1])
    with pytest.raises(LaunchError, match="race"):
        reverse("two_left")
    with pytest.raises(LaunchError, match="do not give one address"):
        reverse("by_lane")
