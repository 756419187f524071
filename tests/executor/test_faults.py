"""Each kind of bug ends its launch with the kernel, the thread and the line, and leaves the process usable."""

import re

import numpy as np
import pytest
from support.executor import PREAMBLE, launch

from portkit.backends.device import Entry
from portkit.backends.hip.executor import open_device
from portkit.support.errors import CompileError, LaunchError, UnsupportedError

pytestmark = pytest.mark.needs("hip")

# `x` has 256 elements, all 0, and `one` is 1. The line to be blamed ends in a comment that names its kernel.
SOURCE = (
    PREAMBLE
    + """
#define BUG(name) KERNEL name(int* x, int one)
__device__ int table[8];
__device__ inline int fetch(const int* from, int at) {
    return from[at];  // through_inlined_call
}
__device__ __noinline__ int forever(int depth, int* x) {
    return depth ? forever(depth + 1, x) * x[depth & 1] + depth : 0;  // endless_recursion
}

BUG(sound) { x[TID] = TID + one; }
BUG(past_end) {
    x[TID + 128 + one] = 1;  // past_end
}
BUG(before_start) {
    x[0] = x[TID - one];  // before_start
}
BUG(far_away) {
    x[TID + one * 100000] = 1;  // far_away
}
BUG(through_inlined_call) { x[TID] = fetch(x, 255 + one); }
BUG(atomic_past_end) {
    atomicAdd(x + 255 + one, 1);  // atomic_past_end
}
BUG(null_pointer) {
    int* pointer = *reinterpret_cast<int**>(x);
    x[9] = pointer[TID];  // null_pointer
}
BUG(misaligned) {
    reinterpret_cast<int4*>(x + one)[TID % 8] = reinterpret_cast<int4*>(x)[20];  // misaligned
}
BUG(past_global) {
    x[TID] = table[7 + one];  // past_global
    table[one] = 1;
}
BUG(past_local) {
    int local[100];
    for (int i = 0; i < 100; i++) local[(i + one) % 100] = x[i];
    x[TID] = local[99 + one];  // past_local
}
__device__ __noinline__ void overrun(int* local, int count) {
    for (int i = 0; i < count; i++) local[i] = i * count;  // past_local_of_caller
}
BUG(past_local_of_caller) {
    int local[4];
    overrun(local, 500 * one), overrun(x, one);
    x[TID] = local[one];
}
BUG(past_shared) {
    __shared__ int first[128], second[128];
    second[TID] = one;
    first[TID + one] = one + TID;  // past_shared
    __syncthreads();
    x[TID] = first[127 - TID] + second[127 - TID];
}
BUG(past_dynamic) {
    extern __shared__ int dynamic[];
    dynamic[TID] = one;  // past_dynamic
}
BUG(missing_barrier) {
    __shared__ int s[128];
    s[TID] = TID; x[TID] = s[127 - TID];  // missing_barrier
}
BUG(missing_second_barrier) {
    __shared__ int s[128];
    for (int i = 0; i < 4 * one; i++) {
        s[TID] = TID + i; __syncthreads(); x[TID] += s[(TID + 64) % 128];  // missing_second_barrier
    }
}
BUG(write_after_read) {
    __shared__ int s[128];
    s[TID] = TID;
    __syncthreads();
    int other = s[TID == 126 ? 127 * one : TID];
    s[TID] = other + 1;  // write_after_read
    __syncthreads();
    x[TID] = s[TID ^ 1];
}
BUG(race_used_later) {
    __shared__ int s[128];
    s[TID] = TID;
    int other = s[TID ^ one];  // race_used_later
    __syncthreads();
    if (TID == 9) x[0] = other;
}
BUG(two_writers) {
    __shared__ int s[2];
    s[one] = TID;  // two_writers
    __syncthreads();
    x[TID] = s[TID % 2];
}
BUG(race_within_wave) {
    __shared__ int s[128];
    s[TID] = TID; x[TID] = s[TID ^ one];  // race_within_wave
}
BUG(race_on_bytes) {
    __shared__ char s[128];
    s[TID] = TID; __builtin_amdgcn_wave_barrier(); x[TID] = s[TID ^ (64 * one)];  // race_on_bytes
}
BUG(atomic_before_barrier) {
    __shared__ int s[2];
    if (TID == 64) s[one] = 0; atomicAdd(&s[one], 1);  // atomic_before_barrier
    __syncthreads();
    x[TID] = s[one];
}
BUG(read_after_atomics) {
    __shared__ int count;
    if (TID == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, one); x[TID] = count;  // read_after_atomics
}
BUG(barrier_in_one_branch) {
    if (TID < 16 * one) __syncthreads();  // barrier_in_one_branch
    x[TID] = 1;
}
BUG(barrier_for_one_wave) {
    if (TID < 64 * one) __syncthreads();  // barrier_for_one_wave
    x[TID] = 1;
}
BUG(barrier_then_barrier) {
    if (TID % 2 == one) { x[TID] = 1; __syncthreads(); x[TID + 1] = 1; }  // barrier_then_barrier
    __syncthreads();
}
BUG(barrier_in_uneven_loop) {
    for (int i = 0; i < TID * one; i++) __syncthreads();  // barrier_in_uneven_loop
    x[TID] = 1;
}
BUG(partial_mfma) {
    typedef float Four __attribute__((ext_vector_type(4)));
    if (TID < 32 * one) x[TID] = __builtin_amdgcn_mfma_f32_16x16x4f32(1, one, Four{}, 0, 0, 0)[0];  // partial_mfma
}
BUG(lock_within_wave) {
    while (atomicCAS(x, 0, one)) {}  // lock_within_wave
    x[1]++;
    atomicExch(x, 0);
}
BUG(endless_loop) {
    for (unsigned i = 0; i != 7; i += 2 * one) x[TID + i % 64] = i;  // endless_loop
}
BUG(endless_recursion) { x[TID] = forever(one, x); }
BUG(failed_assert) {
    assert(TID != 70 * one);  // failed_assert
}
BUG(wild_call) {
    (*reinterpret_cast<void (**)()>(x))();  // wild_call
}

KERNEL from_pointer(int* x, int* other) { x[TID] = other[TID]; }
KERNEL uninitialised(float* x, int one) {
    __shared__ float s[64];
    if (TID < one) s[TID] = 1;
    __syncthreads();
    x[TID] = s[TID];
}
KERNEL __launch_bounds__(64) bounded(int* x, int one) {
    __shared__ int s[8192];
    s[TID + one] = one;
    __syncthreads();
    x[TID] = s[TID];
}
KERNEL first_wave(int* x) { atomicCAS(x + blockIdx.x, 0, 1 + TID / 64); }
"""
)

# The kernel, what is said of it, and the thread if only one is at fault.
BUGS = [
    ("past_end", "write of 4 bytes at offset 1024 of an allocation of 1024 bytes", 127),
    ("before_start", "read of 4 bytes at offset -4 of an allocation", 0),
    ("far_away", "out-of-bounds write", None),
    ("through_inlined_call", "out-of-bounds read .*called from kernel.hip:", None),
    ("atomic_past_end", "out-of-bounds write", None),
    ("null_pointer", "null pointer", None),
    ("misaligned", "misaligned write of 16 bytes", None),
    ("past_global", "offset 32 of a variable of 32 bytes", None),
    ("past_local", "offset 400 of a variable of 400 bytes", None),
    ("past_local_of_caller", "outside every local variable", None),
    ("past_shared", "offset 512 of shared `first`, which has 512 bytes", 127),
    ("past_dynamic", "offset 508 of dynamic shared memory, which has 508 bytes", 127),
    ("missing_barrier", "shared-memory race", None),
    ("missing_second_barrier", "shared-memory race", None),
    ("write_after_read", r"it writes offset 508 of shared `s`, which thread \(126,0,0\) read at kernel.hip", 127),
    ("race_used_later", "shared-memory race: it reads offset 32", 9),
    ("two_writers", "shared-memory race: it writes .* wrote at", None),
    ("race_within_wave", "shared-memory race", 1),
    ("race_on_bytes", "shared-memory race", None),
    ("atomic_before_barrier", "shared-memory race", None),
    ("read_after_atomics", "shared-memory race", None),
    ("barrier_in_one_branch", "divergent barrier", 0),
    ("barrier_for_one_wave", "divergent barrier", 0),
    ("barrier_then_barrier", "divergent barrier", None),
    ("barrier_in_uneven_loop", "divergent barrier", None),
    ("partial_mfma", "only 32 of its 64 lanes", 0),
    ("lock_within_wave", "deadlock: it spins", None),
    ("endless_recursion", "stack overflow", None),
    ("failed_assert", "an assertion failed", 70),
    ("wild_call", "not a device function", None),
]


def fault_of(kernel, *arguments, **options):
    with pytest.raises(LaunchError) as caught:
        launch(SOURCE, kernel, np.zeros(256, np.int32), *arguments, **options)
    return caught.value.diagnostic


def assert_still_works():
    x = np.zeros(64, np.int32)
    launch(SOURCE, "sound", x, 1)
    np.testing.assert_array_equal(x, np.arange(64) + 1)


@pytest.mark.parametrize(("kernel", "what", "thread"), BUGS, ids=[bug[0] for bug in BUGS])
def test_a_bug_is_reported_with_its_kernel_thread_and_line(kernel, what, thread):
    fault = fault_of(kernel, 1, threads=128, shared_bytes=508)
    assert re.search(what, fault.message)
    assert re.match(
        rf"kernel `{kernel}`, block \(0,0,0\), thread \({'[0-9]+' if thread is None else thread},", fault.message
    )
    assert fault.location.text.endswith(f"// {kernel}")
    assert SOURCE.splitlines()[fault.location.line - 1] == fault.location.text
    assert_still_works()


def test_an_endless_loop_is_stopped_in_every_block(monkeypatch):
    monkeypatch.setenv("PORTKIT_CPU_BLOCK_SECONDS", "0.1")
    fault = fault_of("endless_loop", 1, blocks=1000)
    assert "endless loop" in fault.message
    assert fault.location.text.endswith("// endless_loop")
    assert_still_works()


def test_host_and_freed_pointers_are_refused():
    host = np.zeros(64, np.int32)
    assert "a host pointer" in fault_of("from_pointer", np.uint64(host.ctypes.data)).message
    device = open_device("gfx942")
    freed = device.allocate(256)
    device.free(freed)
    assert "has been freed" in fault_of("from_pointer", np.uint64(freed)).message
    with pytest.raises(LaunchError, match="not allocated"):
        device.free(freed)
    with pytest.raises(LaunchError, match="no allocation holds"):
        device.upload(freed, host.ctypes.data, 256)


@pytest.mark.parametrize(
    ("kernel", "options", "what"),
    [
        ("sound", {"threads": 2048}, "2048 x 1 x 1 threads is over the limit of 1024"),
        ("sound", {"shared_bytes": 100_000}, "100000 bytes of shared memory are over the limit of 65536"),
        ("sound", {"blocks": 1 << 26}, "2^32 threads"),
        ("bounded", {"threads": 128}, "over its launch bounds of 64"),
        ("bounded", {"shared_bytes": 32769}, "65537 bytes of shared memory"),
    ],
)
def test_the_limits_of_the_chip_hold(kernel, options, what):
    assert what in fault_of(kernel, 1, **options).message


def test_memory_starts_poisoned():
    x = np.zeros(64, np.float32)
    launch(SOURCE, "uninitialised", x, 1)
    assert x[0] == 1
    assert np.isnan(x[1:]).all()
    device = open_device("gfx942")
    fresh = device.allocate(x.nbytes)
    device.download(x.ctypes.data, fresh, x.nbytes)
    device.free(fresh)
    assert np.isnan(x).all()


def test_any_wave_may_run_first():
    x = np.zeros(256, np.int32)
    launch(SOURCE, "first_wave", x, blocks=256, threads=256)
    assert set(x) == {1, 2, 3, 4}


def test_race_detection_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("PORTKIT_CPU_RACES", "0")
    x = np.zeros(64, np.int32)
    launch(SOURCE, "two_writers", x, 1)
    assert x[1] in range(64)


def test_arguments_must_fit_the_kernel():
    device = open_device("gfx942")
    with pytest.raises(LaunchError, match=r"take \[8, 4\] bytes"):
        device.load(SOURCE, "gfx942", [Entry("sound", ("P", "q"), 64)])
    with pytest.raises(CompileError, match="kernel named absent"):
        device.load(SOURCE, "gfx942", [Entry("absent", (), 64)])


@pytest.mark.parametrize(
    ("body", "error", "what"),
    [
        ("*x = __builtin_amdgcn_s_getpc();", UnsupportedError, "`llvm.amdgcn.s.getpc`"),
        ('asm volatile("v_bfrev_b32 %0, %1" : "=v"(*x) : "v"(x[1]));', UnsupportedError, "v_bfrev_b32"),
        # Only the real backend objects to these two.
        ("__shared__ int s[25600]; s[*x] = 1; x[1] = s[x[2]];", CompileError, "local memory"),
        ('asm volatile("no_such_instruction");', CompileError, "invalid instruction"),
        ("undeclared();", CompileError, "kernel.hip:4"),
    ],
)
def test_what_cannot_run_is_refused_by_name(body, error, what):
    with pytest.raises(error, match=re.escape(what)):
        launch(f"{PREAMBLE}KERNEL k(int* x) {{ {body} }}", "k", np.zeros(4, np.int32))
