"""A fast matmul with one small change is refused, or lifts to a spec that has the change."""

import numpy as np
import pytest
from support.porting import make_files

from portkit.support.errors import PortkitError
from portkit.translators.lift.port import port_to_spec
from portkit.translators.lift.writing import files
from portkit.translators.porting.draft import Settings
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request

MATMUL = """
    __global__ void matmul(const float* A, const float* B, float* C, int M, int N, int K, int mode, bool flag) {
      __shared__ float left[2][4][8], right[2][4][8];
      const int t = threadIdx.x, top = blockIdx.y * 8, side = blockIdx.x * 8;
      float sums[4];
      memset(sums, 0, sizeof sums);
      int now = 0;
      for (int start = 0; start < K; start += 4) {
        for (int at = t; at < 32; at += 16) {
          const int m = top + at / 4, k = start + at % 4, row = start + at / 8, n = side + at % 8;
          left[now][at % 4][at / 4] = m < M && k < K ? A[m * K + k] : 0;
          right[now][at / 8][at % 8] = row < K && n < N ? B[row * N + n] : 0;
        }
        __syncthreads();
        for (int k = 0; k < 4; ++k)
          for (int i = 0; i < 4; ++i) sums[i] += left[now][k][t / 4 * 2 + i / 2] * right[now][k][t % 4 * 2 + i % 2];
        now ^= 1;
      }
      for (int i = 0; i < 4; ++i) {
        const int m = top + t / 4 * 2 + i / 2, n = side + t % 4 * 2 + i % 2;
        if (m < M && n < N) C[m * N + n] = sums[i];
      }
    }
    void launch(float* a, float* b, float* c, int m, int n, int k, int mode, bool flag, dim3 grid) {
      matmul<<<grid, 16>>>(a, b, c, m, n, k, mode, flag);
    }
"""
LOAD, RESULT = "A[m * K + k]", "= sums[i];"


def attempt(folder, old, new):
    assert MATMUL.count(old) == 1
    request = Request((make_files(folder, {"a.cu": MATMUL.replace(old, new)}) / "a.cu",), Flags())
    (found,) = port_to_spec(request, Placement(folder), Settings()).kernels
    return found


def operands(m, n, k):
    random = np.random.default_rng(0)
    return [random.integers(-9, 10, shape).astype(np.float32) for shape in ((m, k), (k, n), (m, n))]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("__syncthreads();", ""),
        ("now ^= 1;", ""),
        ("k < 4; ++k", "k < 3; ++k"),
        ("B[row * N + n]", "C[row * N + n]"),
        ("start < K;", "start < K && start < 1000;"),
        ("k < K ?", "k < K && 100 * (k + 1) > K ?"),
        (LOAD, "A[(short)m * K + k]"),
        (LOAD, "A[mode ? k * M + m : m * K + k]"),
        (LOAD, "A[mode == 1 ? k * M + m : m * K + k]"),
        (LOAD, "A[flag ? k * M + m : m * K + k]"),
        ("int now = 0;", "int now = 0; if (blockIdx.z == 9) return;"),
        (RESULT, "= m == M - 1 ? 0 : sums[i];"),
        (RESULT, "= N % 64 == 13 && M % 64 == 7 ? 0 : sums[i];"),
    ],
)
def test_what_is_no_matmul_for_some_size_block_or_argument_is_refused(old, new, tmp_path):
    assert attempt(tmp_path, old, new).refusal


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("+= left", "-= left", lambda a, b: -a @ b),
        (LOAD, f"fmaxf({LOAD}, 0.f)", lambda a, b: np.maximum(a, 0) @ b),
        (RESULT, "= sums[i] + m;", lambda a, b: a @ b + np.arange(len(a))[:, None]),
    ],
)
def test_a_change_to_the_formula_is_in_the_spec(old, new, expected, tmp_path):
    spec, (a, b, c) = attempt(tmp_path, old, new).spec, operands(11, 21, 13)
    files.load(spec)["matmul"](a, b, c)
    assert "pk.dot(" in spec and np.array_equal(c, expected(a, b))


@pytest.mark.parametrize(
    ("old", "new", "depth"),
    [
        (RESULT, "= K == 13 ? 0 : sums[i];", 13),
        (RESULT, "= now ? 0 : sums[i];", 12),
        ("k < K ?", "k < K && (start != 8 || K - start != 7) ?", 15),
    ],
)
def test_a_spec_rejects_the_depths_at_which_the_original_is_no_matmul(old, new, depth, tmp_path):
    kernel, (a, b, c) = files.load(attempt(tmp_path, old, new).spec)["matmul"], operands(11, 21, 16)
    kernel(a, b, c)
    assert np.array_equal(c, a @ b)
    with pytest.raises(PortkitError, match="K % "):
        kernel(*operands(11, 21, depth))
