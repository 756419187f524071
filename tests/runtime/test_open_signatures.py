"""Any rank, optional inputs and function parameters."""

from collections.abc import Callable

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner
from support.targets import on, runner_for
from support.torch_kernels import torch

import portkit as pk
from portkit.checking.case_check import CaseCheck
from portkit.checking.plan import make_plan
from portkit.checking.recipes import Pins
from portkit.checking.subjects import InterpreterSubject
from portkit.cli import main
from portkit.language.function_constants import token_of
from portkit.profiles import load_profile
from portkit.support.evidence import Evidence


@pk.inline
def double(x):
    return x * 2


@pk.kernel("... d, d?, ... d? -> ... d, ...")
def affine(x, bias, residual, out, total, *, activation: pk.Const[Callable] = double):
    for r in pk.grid(x.shape[0]):
        row = x[r, :]
        if bias is not None:
            row += bias[:]
        if activation is not None:
            row = activation(row)
        out[r, :] = row if residual is None else row + residual[r, :]
        total[r] = pk.sum(row, axis=1)


def reference(x, bias, residual, activation):
    row = {double: lambda t: 2 * t, pk.abs: abs, None: lambda t: t}[activation](x + (0 if bias is None else bias))
    assert x.ndim == 3
    return row + (0 if residual is None else residual), row.sum(2)


@affine.case(reference=reference)
def _(rng, d=7):
    return {"x": rng.standard_normal((2, 3, d), np.float32), "bias": rng.standard_normal(d, np.float32)}


@affine.backward
def _(dout, dtotal, *, bias, residual, activation):
    assert activation is double
    dx = 2 * (dout + dtotal[:, None])
    return dx, None if bias is None else dx.sum(0), None if residual is None else dout


@pk.kernel("b ... c! -> b c")
def double_and_pool(x, out):
    for b, c in pk.grid(pk.each(x.shape[0]), x.shape[2]):
        x[b, :, c] *= 2
        out[b, c] = pk.sum(x[b, :, c], axis=0)


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("leading", [(), (3,), (2, 3), (2, 1, 3), (0, 2)])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_outputs_get_the_leading_axes_back(leading, convert):
    x = numbers(*leading, 5)
    out, total = affine(convert(x), convert(numbers(5)), convert(x))
    assert (out.shape, total.shape) == (x.shape, leading)
    np.testing.assert_array_equal(out, 3 * x + 2 * numbers(5))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_axes_that_no_one_stride_spans_are_read_and_written(convert):
    x, out = numbers(4, 3, 5), np.zeros((4, 7, 5), np.float32)
    given = convert(out)[:, 2:5]
    assert affine(convert(numbers(4, 3, 5).swapaxes(0, 1).copy().swapaxes(0, 1)), out=given)[0] is given
    np.testing.assert_array_equal(out, np.pad(2 * x, ((0, 0), (2, 2), (0, 0))))
    pooled = double_and_pool(convert(images := numbers(2, 3, 4, 5))[:, :, 1:])
    np.testing.assert_array_equal(pooled, images[:, :, 1:].sum((1, 2)))
    np.testing.assert_array_equal(images, numbers(2, 3, 4, 5) * [[1], [2], [2], [2]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"residual": numbers(3, 2, 5)}, r"axes \(3, 2\) where `x` has \(2, 3\)"),
        ({"bias": numbers(4)}, "has length 4"),
        ({"out": np.broadcast_to(numbers(3, 5), (2, 3, 5))}, "share memory"),
        ({"activation": np.tanh}, "a spec cannot call"),
        ({"activation": 5}, "a spec cannot call"),
        ({"x": np.float32(1)[...]}, "give it more axes"),
    ],
)
def test_a_mistake_in_the_call(arguments, message):
    with pytest.raises(pk.CallError, match=message):
        affine(**{"x": numbers(2, 3, 5)} | arguments)


@pytest.mark.parametrize("runner", [on("hip"), on("triton"), on("cuda-gpu"), on("triton-gpu")])
@pytest.mark.parametrize(("bias", "activation"), [(None, pk.abs), (numbers(5), None)])
def test_each_choice_is_its_own_kernel(runner, bias, activation):
    x, out, total = numbers(2, 3, 5) - 9, numbers(2, 3, 5), numbers(2, 3)
    runner_for(runner, affine)(x=x, bias=bias, out=out, total=total, activation=activation)
    np.testing.assert_array_equal(out, reference(x, bias, None, activation)[0])


def test_functions_that_look_alike_but_read_other_values_differ():
    def scaling(factor):
        @pk.inline
        def scale(x):
            return x * factor

        return scale

    assert token_of(scaling(3)) == token_of(scaling(3))
    assert [affine(numbers(2), activation=scaling(factor))[1] for factor in (3, 4)] == [3, 4]


def test_autograd_and_torch_compile_see_through_all_three():
    def loss(x, bias, activation=double):
        return affine(x, bias, activation=activation)[0].sum()

    x, bias = (torch.from_numpy(numbers(*shape)).requires_grad_() for shape in ((2, 3, 5), (5,)))
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    for function in (loss, compiled):
        dx, dbias = torch.autograd.grad(function(x, bias), (x, bias))
        torch.testing.assert_close((dx, dbias), (torch.full_like(x, 2), torch.full_like(bias, 12)))
        torch.testing.assert_close(torch.autograd.grad(function(x, None), x)[0], dx)
    assert [compiled(-x.detach(), None, function).item() for function in (double, pk.abs)] == [-870, 435]


@pk.kernel("... n:e2m1, ...:e8m0 -> ... n:f32, ...:e8m0")
def dequantize(x, scales, out, doubled):
    for r in pk.grid(x.shape[0]):
        out[r, :] = x[r, :] * scales[r, None]
        doubled[r] = scales[r] * 2


def test_coded_tensors_come_as_bytes_or_in_their_own_dtypes():
    x, scales = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8), torch.tensor([128], dtype=torch.uint8)
    out, doubled = dequantize(x.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu))
    assert (out.tolist(), doubled.float().tolist()) == ([[1, 2, 12, -12]], [4])
    assert dequantize(x.numpy(), scales.numpy())[1].dtype == ml_dtypes.float8_e8m0fnu
    with pytest.raises(pk.CallError, match="two elements to a byte"):
        dequantize(np.zeros((1, 4), ml_dtypes.float4_e2m1fn), scales.numpy())


@pytest.mark.parametrize("kernel", [affine, double_and_pool, dequantize], ids=lambda kernel: kernel.spec.name)
def test_they_pass_a_check(kernel):
    outcome = CaseCheck(make_plan(kernel, Pins()), InterpreterSubject(), load_profile("cdna3")).run(shrink=False)
    assert (outcome.failure, outcome.evidence) == (None, Evidence.CPU)


def test_the_command_line_names_a_function(tmp_path):
    options = ["--to", "triton", "--set", "activation=erf,has_bias=false", "-o", str(tmp_path)]
    result = CliRunner().invoke(main, ["render", f"{__file__}:affine", *options])
    assert result.exit_code == 0, result.output
    (rendered,) = tmp_path.iterdir()
    assert "tl.erf(" in rendered.read_text()
