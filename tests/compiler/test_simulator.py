"""The simulator passes what the compiler makes, and catches it when any one step of synchronisation is broken."""

import functools
from dataclasses import replace

import pytest
from support import matmul_specs as specs
from support.compiled import empty, trace
from support.library_cases import library_arguments
from support.synchronisation_faults import faulty_versions

from portkit.compiler.block import nodes as b
from portkit.compiler.simulator.memory import SynchronisationFault
from portkit.compiler.simulator.simulate import simulate
from portkit.library import KERNELS

SEEDS = range(24)
SQUARES = empty(4096, 4096), empty(4096, 4096)


def attention(depth, **options):
    return trace(KERNELS["attention"], *[empty(4, 32, 4096, depth)] * 3, scale=0.1, **options)


def library(name, profile="hopper", **sizes):
    return trace(KERNELS[name], profile=profile, **library_arguments(name, "bf16", **sizes))


CASES = {
    "tma": lambda: trace(specs.plain, *SQUARES),
    "multicast": lambda: trace(specs.plain, *SQUARES, schedule={"cluster": 2}),
    "tma stores": lambda: trace(KERNELS["matmul"], *SQUARES, schedule={"store_stages": 2}),
    "cleared tails": lambda: trace(specs.shortened, *SQUARES),
    "tma and cp.async": lambda: trace(specs.gathered, *SQUARES),
    "tma and registers": lambda: trace(specs.computed, *SQUARES),
    "tma read by threads": lambda: trace(KERNELS["matmul"], *[empty(4096, 4096, dtype="float64")] * 2),
    "nested loops": lambda: trace(specs.nested, *SQUARES),
    "cp.async": lambda: trace(specs.plain, *SQUARES, profile="blackwell"),
    "registers": lambda: trace(specs.plain, *SQUARES, profile="cdna3"),
    "no pipeline": lambda: trace(specs.plain, *SQUARES, schedule={"stages": 1}),
    "deferred mma": lambda: attention(128),
    "causal": lambda: attention(128, causal=True),
    "ping-pong": lambda: attention(64, schedule={"warps": 8, "resident": 1, "tiles": {"i": 128, "j": 128}}),
    "attention on mfma": lambda: attention(128, profile="cdna3"),
    "queued mmas": lambda: library("attention_backward", s=256, t=256, d=64),
    "cluster": lambda: trace(KERNELS["softmax"], empty(64, 32768), schedule={"cluster": 4, "warps": 32}),
    "reductions": lambda: trace(KERNELS["layernorm"], empty(64, 8192), empty(8192), empty(8192)),
    "paged decode": lambda: library("paged_decode"),
}


@functools.cache
def kernels_of(case):
    return CASES[case]().after("ping_pong")


def fault_in(kernel):
    try:
        for seed in SEEDS:
            simulate(kernel, seed)
    except SynchronisationFault as fault:
        return str(fault)
    return None


@pytest.mark.parametrize("case", CASES)
def test_what_the_compiler_makes_has_no_fault(case):
    assert [fault_in(kernel) for kernel in kernels_of(case)] == [None] * len(kernels_of(case))


def test_the_cases_have_every_kind_of_synchronisation():
    kinds = {type(node) for case in CASES for kernel in kernels_of(case) for node in b.walk(kernel.body)}
    assert set(b.Synchronisation.__subclasses__()) <= kinds


def test_injected_faults_are_caught():
    broken = [
        (f"{case}: {x}", one) for case in CASES for kernel in kernels_of(case) for x, one in faulty_versions(kernel)
    ]
    missed = [fault for fault, kernel in broken if not fault_in(kernel)]
    print(f"caught {len(broken) - len(missed)} of {len(broken)}", *missed, sep="\n")
    assert len(broken) >= 200
    assert len(missed) <= 0.02 * len(broken)


@pytest.mark.parametrize(
    ("dropped", "complaint"),
    [(b.Arrive, "deadlock: .*the producer, in WaitPhase"), (b.WaitMma, "MMA that is still in flight|races with Mma")],
)
def test_a_fault_is_named(dropped, complaint):
    broken = kernels_of("tma")[0].rewritten(lambda node: [] if isinstance(node, dropped) else None)
    with pytest.raises(SynchronisationFault, match=complaint):
        for seed in SEEDS:
            simulate(broken, seed)


def test_tma_may_not_overwrite_what_threads_have_read_with_no_fence():
    (kernel,) = kernels_of("tma read by threads")
    unfenced = kernel.rewritten(lambda node: [b.Arrive(node.barrier)] if isinstance(node, b.Arrive) else None)
    assert "with no proxy fence after Mma" in fault_in(unfenced)


def test_buffers_that_share_bytes_while_both_are_in_use_are_caught():
    (kernel,) = kernels_of("cp.async")
    assert "races with" in fault_in(replace(kernel, offsets=dict.fromkeys(kernel.offsets, 0)))


def test_a_copy_into_the_wrong_stage_is_caught():
    def early(node):
        return [replace(node, target=replace(node.target, offset=0))] if isinstance(node, b.AsyncCopy) else None

    assert fault_in(kernels_of("cp.async")[0].rewritten(early))
