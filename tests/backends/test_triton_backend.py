"""What is Triton's own. tests/targets holds it to the language's rules, as it does every target."""

import importlib.metadata
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from click.testing import CliRunner
from support.library_cases import CORE
from support.targets import seeds

import portkit as pk
from portkit.backends.protocol import backend
from portkit.backends.triton.isolation import INTERPRETER
from portkit.cli import main
from portkit.library import KERNELS, matmul, softmax
from portkit.testing.random_specs import generate

pytestmark = pytest.mark.needs("triton")

SPECS = """
import portkit as pk

@pk.kernel("rows+1:i32, rows 2*half -> rows half:bf16, rows:i32")
def fold(tl, torch, out, widths, *, float: float, shift: int):
    pk.require(shift >= 0)
    rows, half = out.shape
    for range in pk.grid(rows):
        widths[range] = tl[range + 1] - tl[range] + shift
        for num_warps in pk.tiles(half):
            out[range, num_warps] = (torch[range, num_warps] + torch[range, num_warps + half]) * float
"""
USER = """
import sys, torch
sys.modules["portkit"] = None
from fold_triton import fold
from softmax_triton import softmax

def rejects(words, function, *arguments, **scalars):
    try:
        function(*arguments, **scalars)
    except ValueError as error:
        assert words in str(error), error
    else:
        raise AssertionError(words)

torch.set_default_device(sys.argv[1])
torch.manual_seed(0)
for x in torch.randn(16, 64), torch.randn(301, 7).T, torch.randn(2, 5000), torch.randn(0, 3):
    x = x.bfloat16()
    torch.testing.assert_close(softmax(x).double(), x.double().softmax(1), rtol=2**-8, atol=0)
rejects("x must have 2 axes", softmax, x[:, 0])
rejects("x must be torch.bfloat16", softmax, x.float())
rejects("out must be", softmax, x, x.T)

starts, x = torch.tensor([0, 2, 7, 8], dtype=torch.int32), torch.randn(3, 10).bfloat16()
out, widths = fold(starts, x, float_=2.0, shift=1)
assert torch.equal(out, (2 * (x[:, :5].float() + x[:, 5:].float())).bfloat16()) and widths.tolist() == [3, 6, 2]
rejects("requires shift >= 0", fold, starts, x, float_=2.0, shift=-1)
rejects("must be", fold, starts, x[:, :9], float_=2.0, shift=0)
"""


@pk.kernel("rows cols -> rows cols")
def add(x, out, *, far: int):
    for i, j in pk.grid(*out.shape):
        out[i, j] = (x[i, j] + x[i + far, j] + (far >> 31)).to(out.dtype)


@pk.kernel("n -> n, n")
def swap_turns(x, first, second, *, turns: int):
    for i in pk.grid(x.shape[0]):
        a, b = x[i], x[i] * 0 + 1
        for _ in range(turns, 0, -1):
            a, b = b, a + b
        first[i], second[i] = a, b


@pk.kernel("m k, k n -> m n:f64")
def wide_matmul(a, b, out):
    for i, j in pk.grid(*out.shape):
        out[i, j] = pk.dot(a[i, :], b[:, j]) + pk.dot(a[i, :].to(pk.f64), b[:, j].to(pk.f64))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_rendered_files_stand_alone(tmp_path, device):
    (tmp_path / "specs.py").write_text(SPECS)
    options = ["--to", "triton", "--dtype", "bf16", "-o", str(tmp_path)]
    result = CliRunner().invoke(main, ["render", "softmax", str(tmp_path / "specs.py"), *options])
    assert result.exit_code == 0, result.output
    env = os.environ | {"TRITON_INTERPRET": str(int(device == "cpu"))}
    # Triton 3.6 cannot interpret a loop under NumPy 2.4.
    mend = "from portkit.backends.triton.worker import _adjust_interpreter as adjust; adjust()\n"
    is_old = device == "cpu" and importlib.metadata.version("triton").startswith("3.6.")
    subprocess.run([sys.executable, "-c", mend * is_old + USER, device], cwd=tmp_path, env=env, check=True)


@pytest.mark.parametrize("far", [1, 2**31 + 1, 2**32 + 1, -(2**32) + 1])
def test_offsets_and_indices_past_32_bits(far):
    # Only the pages that are touched take memory.
    x = np.lib.stride_tricks.as_strided(np.zeros(2**32 + 8, np.int8), (3, 4), (2**31 + 1, 1))
    x[...] = np.arange(12).reshape(3, 4)
    expected = x + (far >> 31)
    if far == 1:
        expected[:2] += x[1:]
    np.testing.assert_array_equal(add.using(target="triton")(x, far=far), expected)


def test_carried_variables_change_together():
    first, second = swap_turns.using(target="triton")(np.array([0, 2], np.int32), turns=10)
    assert (first.tolist(), second.tolist()) == ([55, 123], [89, 199])


def test_backward_repeated_and_interleaved_views():
    x = np.broadcast_to(np.arange(5.0)[::-1], (3, 5))
    both = np.full((3, 10), -1.0)
    add.using(target="triton")(x, both[::-1, ::2], far=9)
    np.testing.assert_array_equal(both, np.stack([x, np.full((3, 5), -1)], axis=2).reshape(3, 10))


def test_the_callers_triton_is_left_alone():
    script = """
        import os, sys, numpy as np
        from portkit.library import softmax
        assert softmax.using(target="triton")(np.zeros((1, 4), np.float32)).tolist() == [[0.25] * 4]
        assert "triton" not in sys.modules and "TRITON_INTERPRET" not in os.environ
    """
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], env=env, check=True)


def test_a_crash_is_an_error_and_the_next_call_works():
    with pytest.raises(pk.LaunchError, match="ended with status 3"):
        INTERPRETER.call(pk.LaunchError, "go on", os._exit, 3)
    assert softmax.using(target="triton")(np.zeros((1, 2), np.float32)).tolist() == [[0.5, 0.5]]


def compiled(kernel, *arguments, profile="hopper", schedule=None, **named):
    job = kernel.using(target="triton", profile=profile, schedule=schedule).job(*arguments, **named)
    return backend("triton").compile(job)


@pytest.mark.parametrize(
    ("name", "profile"), [*((name, "hopper") for name in CORE), ("matmul", "blackwell"), ("attention", "cdna3")]
)
def test_library_compiles_for_the_chip(name, profile):
    arguments = KERNELS[name].cases[0].inputs(np.random.default_rng(0), dtype="bf16")
    binary = compiled(KERNELS[name], profile=profile, **arguments)
    assert binary.startswith(b"\x7fELF") and name.encode() in binary


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_other_matmuls_compile(dtype):
    assert compiled(wide_matmul, np.zeros((20, 9), dtype), np.zeros((9, 30), dtype)).startswith(b"\x7fELF")


@pytest.mark.parametrize("seed", seeds(6))
def test_random_specs_compile(seed):
    spec = generate(seed)
    assert compiled(spec.kernel, schedule=spec.schedule, **spec.arguments()).startswith(b"\x7fELF")


def test_what_cannot_be_compiled_says_why():
    square = np.zeros((4096, 4096), np.float16)
    with pytest.raises(pk.ScheduleError, match="Triton allows"):
        compiled(matmul, square, square, schedule=pk.Schedule(tiles={"i": 2048, "j": 2048}))
    with pytest.raises(pk.UnsupportedError, match="vendor's Triton"):
        compiled(softmax, square, profile="xe-hpc")


@pytest.mark.gpu
def test_runs_on_the_current_stream_beside_the_interpreter():
    import torch

    kernel = matmul.using(target="triton")
    a, b = (torch.randint(-4, 5, (1024, 1024)).half() for _ in range(2))
    assert torch.equal(kernel(a[:9, :20], b[:20, :5]), (a[:9, :20].float() @ b[:20, :5].float()).half())
    with torch.cuda.stream(torch.cuda.Stream()):
        left, right = torch.zeros_like(a, device="cuda"), b.cuda()
        kernel(left, right)
        source = a.cuda()
        torch.cuda._sleep(100_000_000)
        found = kernel(left.copy_(source), right).cpu()
    assert torch.equal(found, (a.float() @ b.float()).half())


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements_on_the_gpu():
    import torch

    x = torch.randint(0, 50, (2**16 + 1, 2**15), dtype=torch.int8, device="cuda")
    found = add.using(target="triton")(x, far=1)
    assert torch.equal(found[:-1], x[:-1] + x[1:]) and torch.equal(found[-1], x[-1])


@pytest.mark.gpu
def test_a_schedule_too_large_for_the_gpu_says_so():
    import torch

    square = torch.zeros(1024, 1024, dtype=torch.half, device="cuda")
    schedule = pk.Schedule(tiles={"i": 128, "j": 128, "k": 128}, stages=8)
    with pytest.raises(pk.ScheduleError, match="shared memory"):
        matmul.using(target="triton", schedule=schedule)(square, square)
