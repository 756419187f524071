"""The library's backwards, against torch's autograd in float64."""

import runpy
from pathlib import Path

import pytest
from support.torch_kernels import DEVICES, leaves, torch

from portkit.library import KERNELS, add_rmsnorm, cross_entropy, matmul, rmsnorm

functional = torch.nn.functional
# Each kernel in torch, the axes of its float inputs, and its scalars.
PEERS = {
    "softmax": (lambda x: x.softmax(1), ["rc"], {}),
    "rmsnorm": (lambda x, w, eps: functional.rms_norm(x, w.shape, w, eps), ["rc", "c"], {"eps": 0.1}),
    "layernorm": (lambda x, w, b, eps: functional.layer_norm(x, w.shape, w, b, eps), ["rc", "c", "c"], {"eps": 0.1}),
    "add_rmsnorm": (
        lambda x, y, w, eps: (functional.rms_norm(x + y, w.shape, w, eps), x + y),
        ["rc", "rc", "c"],
        {"eps": 0.1},
    ),
    "swiglu": (lambda gate, up: functional.silu(gate) * up, ["rc", "rc"], {}),
    "cross_entropy": (lambda x, labels: functional.cross_entropy(x, labels, reduction="none"), ["rc"], {}),
    "matmul": (torch.matmul, ["rc", "cr"], {}),
}
# Relative to the largest expected value. A narrow gradient is rounded once, and may start from a rounded output.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 3e-6, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
ARRANGEMENTS = {
    "dense": lambda dy: dy,
    "transposed": lambda dy: dy.t().contiguous().t(),
    "expanded": lambda dy: dy[:1].expand_as(dy),
}


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def assert_near(found, wanted, dtype):
    slack = TOLERANCES[dtype] * wanted.abs().max().item() if wanted.numel() else 0
    torch.testing.assert_close(found.double(), wanted.double(), rtol=0, atol=slack)


def check(name, dtype, rows, cols, device="cpu", target=None, arrangement="dense"):
    peer, axes, scalars = PEERS[name]
    inputs = leaves(*([{"r": rows, "c": cols}[axis] for axis in one] for one in axes), device=device, dtype=dtype)
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    labels = torch.arange(rows, device=device) * 7 % cols
    labels[2::5] = -100
    integers = [labels] if name == "cross_entropy" else []
    outputs = as_tuple(KERNELS[name].using(target=target)(*inputs, *integers, **scalars))
    torch.manual_seed(0)
    incoming = [ARRANGEMENTS[arrangement](torch.randn_like(output)) for output in outputs]
    found = torch.autograd.grad(outputs, inputs, incoming)
    wanted = torch.autograd.grad(peer(*exact, *integers, **scalars), exact, [dy.double() for dy in incoming])
    for one, other in zip(found, wanted, strict=True):
        assert one.dtype == dtype
        assert_near(one, other, dtype)


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("device", DEVICES)
def test_every_dtype(name, dtype, device):
    check(name, dtype, 37, 301, device)


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("arrangement", ["transposed", "expanded"])
@pytest.mark.parametrize("device", DEVICES)
def test_incoming_gradients_of_any_strides(name, arrangement, device):
    check(name, torch.bfloat16, 64, 128, device, arrangement=arrangement)


@pytest.mark.parametrize("name", PEERS)
def test_no_rows(name):
    check(name, torch.float32, 0, 5)


def test_more_rows_than_the_shortest_runs_hold():
    check("layernorm", torch.float64, 4500, 3)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize(("target", "rows", "cols"), [("cuda", 5000, 4096), ("cuda", 70, 70001), ("triton", 300, 1000)])
def test_large_on_the_gpu(name, target, rows, cols):
    check(name, torch.bfloat16, rows, cols, "cuda", target)


def test_an_unused_output_adds_nothing():
    x, y, w = leaves((3, 5), (3, 5), (5,))
    dx, dy, dw = torch.autograd.grad(add_rmsnorm(x, y, w)[1].sum(), (x, y, w))
    torch.testing.assert_close((dx, dy, dw), (torch.ones_like(x), torch.ones_like(y), torch.zeros_like(w)))


def test_a_wide_weight_gets_a_wide_gradient():
    (x,), (w,) = leaves((40, 8), dtype=torch.bfloat16), leaves((8,), dtype=torch.float32)
    (dw,) = torch.autograd.grad(rmsnorm(x, w).sum(), w)
    assert_near(dw, functional.rms_norm(x.double(), (8,), eps=1e-6).sum(0), torch.float32)


def test_masked_logits_and_ignored_rows():
    logits = torch.tensor([[0, 0, -torch.inf], [1e4, 1e4, -1e9], [torch.nan, 0, 0]], requires_grad=True)
    cross_entropy(logits, torch.tensor([0, 2, -100])).sum().backward()
    assert logits.grad.tolist() == [[-0.5, 0.5, 0], [0.5, 0.5, -1], [0, 0, 0]]


def test_a_transposed_weights_gradient_is_laid_out_like_it():
    x, weight = leaves((3, 4), (5, 4))
    (found,) = torch.autograd.grad(matmul(x.detach(), weight.T).sum(), weight)
    torch.testing.assert_close(found, x.sum(0).expand(5, 4))
    assert found.is_contiguous()


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_a_llama_trains_as_it_does_in_torch(device, dtype):
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "train_llama.py"))
    eager, ours = (script["train"](name, script["SIZES"]["tiny"], device, dtype, 20) for name in ("torch", "portkit"))
    assert ours.distance(eager) <= script["TOLERANCES"][dtype]
    assert ours.losses[-1] < 0.8 * ours.losses[0]
