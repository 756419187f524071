"""Which target a call on a GPU takes when it names none. The GPU and both compilers are stood in for."""

import importlib.util
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from portkit import CompileError, Schedule, library
from portkit.backends.protocol import Place
from portkit.profiles import load_profile
from portkit.runtime import routing
from portkit.runtime.binding import bind
from portkit.runtime.locks import lock


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """`run` gives the targets that have run a call, in order."""
    state = SimpleNamespace(major=10, minor=0, name="card", has_triton=True, broken=None)
    cuda = SimpleNamespace(get_device_properties=lambda index: state)
    find_spec, ran = importlib.util.find_spec, []

    def load(job, target, loader, place):
        def launch(tensors, values):
            if target == state.broken:
                raise CompileError("no C compiler")
            ran.append(target)

        return SimpleNamespace(prepare=lambda *_: launch)

    def run(kernel, *shapes, dtype=np.float16, **scalars):
        call = replace(bind(kernel.spec, [np.empty(one, dtype) for one in shapes], scalars), place=Place("cuda"))
        runner = routing.Router(kernel.spec, kernel.choices).runner(call)
        runner([], {})
        return ran.pop()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, version=SimpleNamespace(hip=None)))
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: state.has_triton if x == "triton" else find_spec(x))
    monkeypatch.setattr(routing, "local_profile", lambda *_: load_profile(f"sm_{state.major}{state.minor}"))
    monkeypatch.setattr(routing.lookup, "load", load)
    state.run = run
    return state


SQUARES = [(4096, 4096)] * 2
# Made here, since `using` asks the real torch whether it is compiling.
ON_CUDA, SCHEDULED = library.matmul.using(target="cuda"), library.matmul.using(schedule=Schedule(warps=4))


def test_on_blackwell_triton_takes_what_matmuls_dominate(gpu):
    assert gpu.run(library.matmul, *SQUARES) == "triton"
    assert gpu.run(library.attention, *[(2, 8, 2048, 128)] * 3, scale=0.1) == "triton"
    assert gpu.run(library.matmul, (8, 4096), (4096, 4096)) == "cuda"
    assert gpu.run(library.matmul, *SQUARES, dtype=np.float32) == "cuda"
    assert gpu.run(library.softmax, (4096, 4096)) == "cuda"


@pytest.mark.parametrize(("major", "minor", "target"), [(10, 3, "triton"), (9, 0, "cuda"), (12, 0, "cuda")])
def test_only_chips_with_tcgen05_do(gpu, major, minor, target):
    gpu.major, gpu.minor = major, minor
    assert gpu.run(library.matmul, *SQUARES) == target


def test_a_choice_or_a_lack_keeps_cuda(gpu, monkeypatch):
    assert gpu.run(ON_CUDA, *SQUARES) == gpu.run(SCHEDULED, *SQUARES) == "cuda"
    gpu.broken = "triton"
    with pytest.warns(RuntimeWarning, match="runs as cuda.*no C compiler"):
        assert gpu.run(library.matmul, *SQUARES) == "cuda"
    gpu.broken, gpu.has_triton = None, False
    assert gpu.run(library.matmul, *SQUARES) == "cuda"


@pytest.mark.parametrize(
    ("name", "major", "cuda", "triton", "target"),
    [
        ("softmax", 9, ("card", 20.0), ("card", 10.0), "triton"),
        ("softmax", 9, ("card", 10.0), ("card", 20.0), "cuda"),
        ("softmax", 9, ("card", 20.0), ("another", 10.0), "cuda"),
        ("softmax", 9, ("card", 20.0), ("card", "fast"), "cuda"),
        ("matmul", 10, ("card", 10.0), ("card", 20.0), "cuda"),
    ],
)
def test_where_a_lock_has_timed_both_the_faster_serves(gpu, tmp_path, name, major, cuda, triton, target):
    kernel, shapes, gpu.major = library.KERNELS[name], SQUARES[: 1 + (name == "matmul")], major
    call = bind(kernel.spec, [np.empty(one, np.float16) for one in shapes], {})
    for one, (card, microseconds) in {"cuda": cuda, "triton": triton}.items():
        job = routing.make_job(call, routing.Choices(one, load_profile(f"sm_{major}0")))
        entry = lock.Entry(lock.key_of(job, one), Schedule(), True, card)
        lock.save(tmp_path / lock.NAME, name, job, entry, {"shape": {"m": 4096}, "microseconds": microseconds})
    assert gpu.run(kernel, *shapes) == target
