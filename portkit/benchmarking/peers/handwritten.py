# mypy: ignore-errors
"""Triton kernels as a person would write them, for generated Triton to be measured against.

Each function gives one call for each configuration, and the fastest of them is the one that competes.
"""

import functools
from collections.abc import Callable

import torch
import triton
import triton.language as tl

from portkit.benchmarking.peers.kinds import Call

_LONGEST_HELD_ROW = 1 << 16
# Tile rows, columns and depth, warps, stages.
_LARGE_TILES = ((128, 256, 64, 8, 3), (128, 256, 64, 8, 4), (128, 128, 64, 4, 4), (64, 128, 64, 4, 4))
_SKINNY_TILES = ((16, 64, 128, 4, 5), (16, 128, 128, 4, 4), (16, 32, 256, 4, 4), (64, 128, 64, 4, 5))
_GROUP_ROWS = 8


@triton.jit
def softmax_row(x, out, cols, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0).to(tl.int64) * cols + columns
    row = tl.load(x + offsets, columns < cols, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + offsets, weights / tl.sum(weights, 0), columns < cols)


@triton.jit
def matmul_tile(
    a, b, out, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, GROUP: tl.constexpr, WHOLE_K: tl.constexpr
):
    # Programs go down a band of GROUP tile rows before they move right, so that neighbours share operands in L2.
    per_band = GROUP * tl.cdiv(n, N)
    first, within = tl.program_id(0) // per_band * GROUP, tl.program_id(0) % per_band
    height = tl.minimum(tl.cdiv(m, M) - first, GROUP)
    rows = (first + within % height) * M + tl.arange(0, M)
    columns = within // height * N + tl.arange(0, N)
    depths = tl.arange(0, K)
    left = a + (rows % m)[:, None] * k + depths[None, :]
    right = b + depths[:, None] * n + (columns % n)[None, :]
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        if WHOLE_K:
            x, y = tl.load(left), tl.load(right)
        else:
            x, y = tl.load(left, depths[None, :] < k - start, 0.0), tl.load(right, depths[:, None] < k - start, 0.0)
        total = tl.dot(x, y, total, input_precision="ieee")
        left += K
        right += K * n
    tl.store(out + rows[:, None] * n + columns[None, :], total, (rows < m)[:, None] & (columns < n)[None, :])


def softmax(x):
    rows, cols = x.shape
    block, out = triton.next_power_of_2(cols), torch.empty_like(x)

    def run(warps):
        softmax_row[(rows,)](x, out, cols, block, num_warps=warps)
        return out

    counts = sorted({min(max(block // (32 * per_thread), 1), 32) for per_thread in (8, 16, 32, 64)})
    return [functools.partial(run, warps) for warps in counts if 0 < block <= _LONGEST_HELD_ROW]


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)

    def run(rows, columns, depth, warps, stages):
        depth = max(depth * 2 // a.element_size(), 16)
        grid = (triton.cdiv(m, rows) * triton.cdiv(n, columns),)
        sizes = (m, n, k, rows, columns, depth, _GROUP_ROWS, k % depth == 0)
        matmul_tile[grid](a, b, out, *sizes, num_warps=warps, num_stages=stages)
        return out

    is_covered = a.is_floating_point() and a.element_size() in (2, 4) and max(m * k, k * n, m * n) < 1 << 31
    return [functools.partial(run, *tile) for tile in (_SKINNY_TILES if m <= 32 else _LARGE_TILES) if is_covered]


KERNELS: dict[str, Callable[..., list[Call]]] = {"softmax": softmax, "matmul": matmul}
