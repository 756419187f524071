"""Lanes diverge, meet and exchange values as a wave's do, and correct code raises no alarm."""

import numpy as np
import pytest
from support.executor import PREAMBLE, launch

pytestmark = pytest.mark.needs("hip")

THREADS = 128
SOURCE = (
    PREAMBLE
    + """
#define CASE(name) KERNEL name(const int* x, long* out, int one)
#define LANE (TID % warpSize)
extern "C" __device__ int __ockl_wfred_add_i32(int), __ockl_wfscan_add_i32(int, bool);

CASE(butterfly) {
    int sum = x[TID];
    for (int step = warpSize / 2; step; step /= 2) sum += __shfl_xor(sum, step);
    out[TID] = sum;
}
CASE(shuffle_up) { out[TID] = __shfl_up(long(x[TID]) << 32, 3, 16) >> 32; }
CASE(ballot) { out[TID] = __ballot(x[TID] % 3 == 0); }
CASE(first_lane) { out[TID] = LANE > 4 ? __builtin_amdgcn_readfirstlane(x[TID]) : 0; }
// AMD wrote these two on DPP, swizzles and permutes.
CASE(library_sum) { out[TID] = __ockl_wfred_add_i32(x[TID]); }
CASE(library_scan) { out[TID] = __ockl_wfscan_add_i32(x[TID], true); }

CASE(loop_ending_in_conditional_meeting) {
    long seen = 0;
    for (int i = 0; i < 3 * one; i++) {
        seen = seen * 100 + __popcll(__activemask());
        if (LANE % 4 == i) seen += __popcll(__activemask());
    }
    out[TID] = seen;
}
CASE(uneven_loop) {
    long seen = 0;
    for (int i = 0; i < LANE % 4 * one; i++) seen += __popcll(__activemask());
    out[TID] = seen * 100 + __popcll(__activemask());
}
CASE(nested_continue) {
    long seen = 0;
    for (int i = 0; i < 2 * one; i++) {
        if (LANE % 2 == i) continue;
        for (int j = 0; j <= LANE % 4 / 2 * one; j++) seen += __popcll(__activemask());
    }
    out[TID] = seen;
}
__device__ __noinline__ int count_down(int depth) {
    int active = __popcll(__activemask());
    return depth ? count_down(depth - 1) + __popcll(__activemask()) + active : active;
}
CASE(recursion) { out[TID] = count_down(LANE % 2 * one) * 100 + __popcll(__activemask()); }

struct Many { int values[40]; };
__device__ __noinline__ Many doubled(Many many, int count) {
    for (int* value = many.values; value < many.values + count; value++) *value *= 2;
    return many;
}
CASE(structure_by_value) {
    Many many;
    for (int i = 0; i < 40; i++) many.values[i] = x[i];
    out[TID] = doubled(many, 40 * one).values[TID % 40] + many.values[TID % 40];
}

CASE(volatile_reduction) {
    __shared__ volatile int s[128];
    s[TID] = x[TID];
    for (int step = warpSize / 2; step; step /= 2)
        if (LANE < step) s[TID] += s[TID + step];
    out[TID] = s[TID - LANE];
}
CASE(volatile_scan) {
    __shared__ int s[128];
    volatile int* v = s;
    s[TID] = x[TID];
    for (int step = one; step < warpSize; step *= 2)
        if (LANE >= step) s[TID] = v[TID] + v[TID - step];
    out[TID] = v[TID];
}
CASE(wave_barrier) {
    __shared__ int s[128];
    s[TID] = x[TID];
    __builtin_amdgcn_wave_barrier();
    int other = s[TID ^ one];
    __builtin_amdgcn_wave_barrier();
    s[TID] = other + 1;
    __threadfence_block();
    out[TID] = s[TID ^ 2];
}
CASE(same_value) {
    __shared__ int s[2];
    s[one] = x[5];
    out[TID] = s[x[0] >= 0];
}
CASE(racing_load_left_unused) {
    __shared__ int s[2];
    if (TID == 0) s[one] = x[3];
    int seen = s[x[0] >= 0];
    __syncthreads();
    if (TID != 1) out[TID] = TID == 0 ? seen + 1 : 0;
    if (TID == one - 1) out[1] = seen;
}
CASE(neighbouring_halves) {
    __shared__ short s[128];
    s[TID % 64 * 2 + TID / 64] = x[TID];
    __syncthreads();
    out[TID] = s[TID];
}
CASE(histogram) {
    __shared__ int bins[8];
    if (TID < 8) bins[TID] = 0;
    __syncthreads();
    atomicAdd(&bins[x[TID] % 8], 1);
    __syncthreads();
    out[TID] = bins[TID % 8];
}
CASE(compare_and_swap_loop) {
    __shared__ int top;
    if (TID == 0) top = 0;
    __syncthreads();
    for (int old = top, seen; old < x[TID]; old = seen)
        if ((seen = atomicCAS(&top, old, x[TID])) == old) break;
    __syncthreads();
    out[TID] = top;
}
CASE(flag_between_waves) {
    __shared__ int data, flag;
    if (TID == 0) flag = 0;
    __syncthreads();
    if (TID == 127) { data = x[7]; __threadfence_block(); atomicExch(&flag, 1); }
    while (!atomicAdd(&flag, 0)) {}
    __threadfence_block();
    out[TID] = data;
}
CASE(early_return) {
    __shared__ int s[128];
    if (TID >= 40 * one) { atomicAdd(reinterpret_cast<unsigned long long*>(out + TID), 7); return; }
    s[TID] = x[TID];
    __syncthreads();
    out[TID] = s[39 - TID];
}
CASE(early_return_with_store) {
    __shared__ int s[128];
    if (TID >= 40 * one) {
        out[TID] = 7;
        return;
    }
    s[TID] = x[TID];
    __syncthreads();
    out[TID] = s[39 - TID];
}
CASE(barrier_count) { out[TID] = __syncthreads_count(x[TID] % 2) + 1000 * __syncthreads_or(TID == 99); }

// Each block waits for the next, which a GPU has running at the same time.
KERNEL chain(int* flags) {
    if (TID) return;
    int next = blockIdx.x + 1 < gridDim.x ? 0 : 1;
    while (!next) next = atomicAdd(flags + blockIdx.x + 1, 0);
    atomicExch(flags + blockIdx.x, next + 1);
}
"""
)


def expected(case, x, lanes):
    thread = np.arange(THREADS)
    lane, waves = thread % lanes, x.reshape(-1, lanes)
    sums, scans = waves.sum(axis=1).repeat(lanes), waves.cumsum(axis=1).ravel()
    votes = ((waves % 3 == 0).astype(np.uint64) << lane[:lanes].astype(np.uint64)).sum(axis=1)
    early = np.where(thread < 40, x[39 - thread], 7)
    return {
        "butterfly": sums,
        "shuffle_up": x[np.where(lane % 16 >= 3, thread - 3, thread)],
        "ballot": votes.view(np.int64).repeat(lanes),
        "first_lane": np.where(lane > 4, waves[:, 5].repeat(lanes), 0),
        "library_sum": sums,
        "library_scan": scans,
        "loop_ending_in_conditional_meeting": sum(
            (lanes + (lane % 4 == i) * lanes // 4) * 100 ** (2 - i) for i in range(3)
        ),
        "uneven_loop": np.array([0, 3, 5, 6])[lane % 4] * lanes // 4 * 100 + lanes,
        "nested_continue": lanes // 2 + (lane % 4 >= 2) * lanes // 4,
        "recursion": np.where(lane % 2, 2 * lanes, lanes) * 100 + lanes,
        "structure_by_value": 3 * x[thread % 40],
        "volatile_reduction": sums,
        "volatile_scan": scans,
        "wave_barrier": x[thread ^ 3] + 1,
        "same_value": np.full(THREADS, x[5]),
        "racing_load_left_unused": np.pad([x[3] + 1, x[3]], (0, THREADS - 2)),
        "neighbouring_halves": x.reshape(2, 64).T.ravel(),
        "histogram": np.bincount(x % 8)[thread % 8],
        "compare_and_swap_loop": np.full(THREADS, x.max()),
        "flag_between_waves": np.full(THREADS, x[7]),
        "early_return": early,
        "early_return_with_store": early,
        "barrier_count": np.full(THREADS, (x % 2).sum() + 1000),
    }[case]


CASES = [line[len("CASE(") : line.index(")")] for line in SOURCE.splitlines() if line.startswith("CASE(")]


@pytest.mark.parametrize(("arch", "lanes"), [("gfx942", 64), ("gfx1100", 32)])
@pytest.mark.parametrize("case", CASES)
def test_a_wave_computes_what_lock_step_would(case, arch, lanes):
    x = np.random.default_rng(0).integers(0, 1000, THREADS, dtype=np.int32)
    for _ in range(8):  # The order of the waves changes from launch to launch.
        out = np.zeros(THREADS, np.int64)
        launch(SOURCE, case, x, out, 1, arch=arch, threads=THREADS)
        np.testing.assert_array_equal(out, expected(case, x, lanes))


def test_a_partial_wave_has_only_its_own_lanes():
    out = np.zeros(70, np.int64)
    launch(SOURCE, "ballot", np.zeros(70, np.int32), out, 1, threads=70)
    assert list(out) == [-1] * 64 + [0b111111] * 6


def test_blocks_may_wait_for_later_blocks():
    flags = np.zeros(40, np.int32)
    launch(SOURCE, "chain", flags, blocks=40)
    assert list(flags) == list(range(41, 1, -1))
