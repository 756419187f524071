"""`portkit explain`, and the warnings of a kernel that stays slow."""

import json
import warnings

import pytest
from click.testing import CliRunner
from support.compiled import empty

import portkit as pk
from portkit import Tensor, library
from portkit.backends.protocol import Place, backend, warn_of_slow_paths
from portkit.cli import main
from portkit.compiler.explanation import explain
from portkit.runtime.binding import bind


def report(*arguments):
    result = CliRunner().invoke(main, ["explain", *arguments, "--dtype", "bf16", "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["calls"]


def test_a_matmul_is_explained_for_each_target():
    cuda, triton = report("matmul", "--shape", "m=3000,n=2000,k=1000", "--target", "cuda", "--target", "triton")
    ((launch,), (other,)) = cuda["launches"], triton["launches"]
    tiles = launch["tiles"]
    assert launch["programs"] == -(-3000 // tiles["i"]) * -(-2000 // tiles["j"])
    assert {"wgmma on bf16", "TMA"} <= set(launch["instructions"]) and other["instructions"] is None
    assert launch["memory_bytes"] == other["memory_bytes"] == 2 * (3000 * 2000 + 3000 * 1000 + 1000 * 2000)
    assert 2 * 3000 * 2000 * 1000 / 989e6 <= launch["roofline_microseconds"] < launch["microseconds"]
    assert 0 < launch["shared_bytes"] <= 227 << 10 and not cuda["slow_paths"]


@pytest.mark.parametrize("profile", ["hopper", "cdna3", "xe-hpc"])
def test_decode_attention_fills_the_chip_through_workspaces(profile):
    (call,) = report("attention", "--shape", "b=1,h=8,s=1,t=32768,d=128", "--profile", profile)
    assert len(call["launches"]) == 2 and call["launches"][0]["share_of_chip"] > 0.4
    assert len(call["workspace_bytes"]) == 3 and not call["slow_paths"]


def test_the_text_names_the_launch_and_a_missing_size_is_an_error():
    text = CliRunner().invoke(main, ["explain", "softmax", "--shape", "rows=4096,cols=1024"]).output
    assert "launch 1 of 1, from " in text and "bytes moved   32 MiB" in text
    assert "needs the size `cols`" in CliRunner().invoke(main, ["explain", "softmax", "--shape", "rows=4"]).output


@pk.kernel("t d -> t d")
def recurrence(x: Tensor, out: Tensor):
    for d in pk.grid(x.shape[1]):
        state = pk.zeros(d)
        for t in range(x.shape[0]):
            state = pk.tanh(state + x[t, d])
            out[t, d] = state


@pk.kernel("r c -> r c")
def long_state(x: Tensor, out: Tensor):
    for r in pk.grid(pk.each(x.shape[0])):
        state = x[r, :].to(pk.f32)
        for _ in range(x.shape[0]):
            state = state / pk.max(state, axis=0) + 1
        out[r, :] = state


@pk.kernel("h s d, h s d -> h s d")
def masked(q: Tensor, k: Tensor, out: Tensor):
    for h, i in pk.grid(pk.each(q.shape[0]), q.shape[1]):
        is_seen = pk.arange(k.shape[1])[None, :] <= i.index[:, None]
        out[h, i, :] = pk.where(is_seen, q[h, i, :] @ k[h, :, :].T, 0).to(k.dtype) @ k[h, :, :]


@pk.kernel("r c -> r c")
def strided(x: Tensor, out: Tensor):
    for r, c in pk.grid(*x.shape):
        out[r, c] = x[r, c] * 2


def slow_paths(kernel, *arrays):
    job = kernel.using(target="cuda", profile="hopper").job(*arrays)
    return explain(job.program, job.options("cuda"), bind(kernel.spec, arrays, {}).values).slow_paths


@pytest.mark.parametrize(
    ("kernel", "arrays", "code", "line"),
    [
        (recurrence, [empty(4096, 8)], "idle-chip", "for t in range"),
        (long_state, [empty(512, 1 << 18)], "spilled-tile", "state = state /"),
        (masked, [empty(32, 4096, 128)] * 2, "masked-tiles", "pk.where(is_seen"),
        (strided, [empty(4096, 4096, 16)[:, :, 0]], "scattered-access", "x[r, c] * 2"),
        (library.matmul, [empty(2048, 2048, dtype="f4")] * 2, "scalar-matmul", "pk.dot"),
    ],
)
def test_a_slow_path_is_named_at_its_line_unless_the_call_is_small(kernel, arrays, code, line):
    found = slow_paths(kernel, *arrays)
    assert {one.code for one in found} == {code}
    assert line in found[0].location.text and found[0].help
    assert not slow_paths(kernel, *(array[(slice(4),) * array.ndim] for array in arrays))


def test_a_line_warns_once_and_only_on_a_gpu():
    jobs = [recurrence.using(target="cuda", profile="hopper").job(empty(steps, 8)) for steps in (4096, 16384)]
    found = [backend("cuda").kernels(job)[0].slow_paths for job in jobs]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_of_slow_paths(found[0], jobs[0], Place("cpu"))
        assert not caught
        for job, paths in zip(jobs, found, strict=True):
            warn_of_slow_paths(paths, job, Place("cuda"))
    assert ["warning[idle-chip]" in str(one.message) for one in caught] == [True]


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["cuda", "triton"])
def test_a_slow_call_warns(target, monkeypatch):
    import torch

    monkeypatch.setattr("portkit.backends.protocol._warned", set())
    with pytest.warns(RuntimeWarning, match="idle-chip"):
        recurrence.using(target=target)(torch.zeros(4096, 8, device="cuda"))
