"""Ported matmuls use matrix instructions, and fragments change their layout only where no program can tell."""

import shutil
from pathlib import Path

import pytest
from support.porting import make_files, translate

from portkit.loading.sources import import_file

ROOT = Path(__file__).parents[2]
KERNEL = """
    #include <mma.h>
    using namespace nvcuda;
    using Sums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;
    template <class F> __device__ void scale(F& f, float by) { for (int i = 0; i < f.num_elements; ++i) f.x[i] *= by; }
    template <class F> __device__ float first(const F& f) { return *(const float*)&f; }
    __device__ float relu(float x) { return x > 0 ? x : 0; }
    __device__ float by_lane(float x) { return x * threadIdx.x; }
    struct Other { float x[8]; };
    __global__ void k(const half* in, float* out, float alpha, int n) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
      wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
      Sums c, d[2];
      const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
      wmma::load_matrix_sync(a, in, 16);
      wmma::load_matrix_sync(b, in, 16);
      wmma::fill_fragment(d[1], 0.f);
      wmma::mma_sync(c, a, b, d[1]);
      USE
      wmma::store_matrix_sync(out, c, 16, wmma::mem_row_major);
    }
"""
EACH = "for (int i = 0; i < c.num_elements; i++)"
BLIND = [
    "",
    f"{EACH} c.x[i] = alpha * c.x[i] + warp * d[1].x[i];",
    f"if (warp < n) {EACH} {{ float v = relu(c.x[i]); c.x[i] = v < 0 ? expf(v) : v; }}",
    "for (int i = 0; i < Sums::num_elements; ++i) c.x[i] += 1;",
    "for (int j = 0; j < 2; ++j) for (int i = 0; i < 8; ++i) d[j].x[i] = c.x[i] * j;",
    "scale(c, alpha); scale(a, 2);",
    "auto& e = d[1]; c = e; Other o; o.x[lane] = 1;",
]
LOOKING = [
    "c.x[0] = 0;",
    f"{EACH} c.x[i] += i;",
    f"{EACH} c.x[i] += out[lane];",
    f"{EACH} c.x[i] = by_lane(c.x[i]);",
    f"{EACH} c.x[i] = __shfl_xor_sync(~0u, c.x[i], 1);",
    f"{EACH} a.x[i] = c.x[i];",
    f"{EACH} if (c.x[i] < 0) break; else c.x[i] = 0;",
    f"{EACH} atomicAdd(out, c.x[i]);",
    f"float top = 0; {EACH} top = fmaxf(top, c.x[i]); out[lane] = top;",
    f"if (lane < 4) {EACH} c.x[i] = 0;",
    "for (int i = 0; i < 4; ++i) c.x[i] = 0;",
    "for (int i = 0; i < c.num_elements; i += 2) c.x[i] = 0;",
    "for (int i = 0; i < c.num_elements / 2; ++i) c.x[i] = 0;",
    "scale(c, lane);",
    "out[lane] = first(c);",
    "auto& e = d[1]; float* p = e.x; out[lane] = p[1];",
    "memcpy(out + 8 * lane, &c, sizeof c);",
    "Sums e = {{1, 2}}; c = e;",
    "c = *(Sums*)(out + 8 * lane);",
    "struct { Sums f; } held; held.f.x[0] = 1; wmma::mma_sync(c, a, b, held.f);",
    "[&] { c.x[0] = 1; }();",
    'asm("" : "+f"(c.x[0]));',
    "\n#ifdef MASKED\nc.x[0] = 0;\n#endif\n",
]


@pytest.mark.parametrize("use", [*BLIND, *LOOKING])
def test_fragments_are_opaque_only_if_their_layout_cannot_be_seen(use, tmp_path):
    result = translate(make_files(tmp_path, {"k.cu": KERNEL.replace("USE", use)}) / "k.cu", "-o", tmp_path / "out")
    is_opaque = "#define PORTKIT_OPAQUE_FRAGMENTS" in (tmp_path / "out/k.hip").read_text()
    assert (is_opaque, "NVIDIA's layout" in result.output) == (use in BLIND, use not in BLIND)


@pytest.mark.needs("hip")
def test_the_main_loops_of_ported_matmuls_are_short_and_need_no_scratch(tmp_path):
    for name in ("matmuls.cu", "harness.h"):
        shutil.copy(ROOT / "tests/compat/programs" / name, tmp_path)
    assert translate(tmp_path / "matmuls.cu", "-o", tmp_path / "out").exit_code == 0
    script = import_file(ROOT / "benchmarks/translation/tensor_loops.py")
    loops = script.main_loops(tmp_path / "out/matmuls.hip", "gfx942")
    assert [(each.matrix_instructions, each.scratch_bytes) for each in loops.values()] == [(64, 0), (32, 0)]
    # Against what shuffles take.
    assert loops["wmma_matmul"].instructions <= 3195 / 10 and loops["mma_matmul"].instructions <= 4754 / 4
