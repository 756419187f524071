"""Kernels as operators: opcheck, torch.compile, export, and tensors with no memory."""

import concurrent.futures
import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.torch_kernels import DEVICES, cube, histogram, leaves, pad, ramp, scale_in_place, split, times, torch

import portkit as pk
from portkit import Tensor
from portkit.library import add_rmsnorm, cross_entropy, layernorm, matmul, rmsnorm, softmax, swiglu


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def compiled(function, device="cpu", **options):
    # Inductor's C++ takes seconds a graph on the CPU, so there few tests use it.
    return torch.compile(function, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor", **options)


def samples(device):
    x, y, w, b, square = leaves((5, 12), (5, 12), (12,), (12,), (12, 12), device=device, dtype=torch.float32)
    labels = torch.tensor([0, 3, -100, 11, 2], device=device)
    return {
        "softmax": (softmax.operator, (x,), {}),
        "rmsnorm": (rmsnorm.operator, (x, w), {"eps": 1e-3}),
        "layernorm": (layernorm.operator, (x, w, b), {}),
        "add_rmsnorm": (add_rmsnorm.operator, (x, y, w), {}),
        "swiglu": (swiglu.operator, (x, y), {}),
        "cross_entropy": (cross_entropy.operator, (x, labels), {}),
        "matmul": (matmul.operator, (x, square.T), {}),
        "integer output": (split.operator, (w,), {}),
        "derived sizes": (pad.operator, (w.detach(),), {"n": 7}),
        "atomics": (histogram.operator, (labels,), {"bins": 12}),
        "in place": (scale_in_place.operator, (w.detach(), b.detach()), {}),
        "into": (softmax.operator_into, (x.detach(), y.detach()), {}),
        "no input": (ramp.operator, (w.detach(),), {"n": 12}),
    }


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", samples("cpu"))
def test_opcheck(name, device):
    assert set(torch.library.opcheck(*samples(device)[name]).values()) == {"SUCCESS"}


def block(x, w, weight, labels):
    normed, total = add_rmsnorm(x, x.sin(), w, eps=1e-3)
    return cross_entropy(matmul(swiglu(normed, total), weight.T), labels).mean()


def eager_block(x, w, weight, labels):
    total, functional = x + x.sin(), torch.nn.functional
    normed = functional.rms_norm(total, w.shape, w, 1e-3)
    return functional.cross_entropy((functional.silu(normed) * total) @ weight.T, labels)


def assert_same_block(function, rows, device="cpu"):
    inputs = leaves((rows, 16), (16,), (9, 16), device=device, dtype=torch.float32)
    labels = torch.arange(rows, device=device) % 9
    found, wanted = function(*inputs, labels), eager_block(*inputs, labels)
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(torch.autograd.grad(found, inputs), torch.autograd.grad(wanted, inputs))


@pytest.mark.parametrize("device", DEVICES)
def test_one_graph_serves_every_shape(device):
    function = compiled(block, device, dynamic=True)
    assert_same_block(function, 5, device)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_block(function, 23, device)


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_the_operators_and_a_dynamic_batch(strict, tmp_path):
    class Block(torch.nn.Module):
        def forward(self, x, w, weight, labels):
            return block(x, w, weight, labels)

    rows = torch.export.Dim("rows")
    example = (*leaves((5, 16), (16,), (9, 16), dtype=torch.float32), torch.arange(5))
    program = torch.export.export(Block(), example, dynamic_shapes=({0: rows}, None, None, {0: rows}), strict=strict)
    assert {add_rmsnorm.operator, matmul.operator} <= {node.target for node in program.graph.nodes}
    torch.export.save(program, tmp_path / "block.pt2")
    assert_same_block(torch.export.load(tmp_path / "block.pt2").module(), 8)


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_writes_reach_the_callers_tensors(device):
    def function(total, x, buffer):
        scale_in_place(total[1:], x)
        assert cube(x, out=buffer) is buffer
        return pad(x, out=total.new_empty(3), n=3)[0], ramp(out=torch.empty_like(x), n=x.shape[0])

    total, x, buffer = torch.ones(4, device=device), torch.arange(3.0, device=device), torch.zeros(3, device=device)
    twice, counted = compiled(function, device)(total, x, buffer)
    assert (total.tolist(), buffer.tolist()) == ([1, 0, 1, 2], [0, 1, 8])
    assert (twice.tolist(), counted.tolist()) == ([0, 0, 1, 1, 2, 2], [0, 1, 2])


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_writes_are_differentiated(device):
    def function(x, y):
        total = x * 2
        scale_in_place(total[1:], y[1:])
        return cube(total, out=torch.empty_like(x)).sum()

    x, y = leaves((4,), (4,), device=device)
    wanted = (torch.cat([x[:1], x[1:] * y[1:]]) * 2).pow(3).sum()
    found = compiled(function, device)(x, y)
    torch.testing.assert_close(torch.autograd.grad(found, (x, y)), torch.autograd.grad(wanted, (x, y)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_inductor_writes_to_the_right_elements_of_a_clone_of_a_slice(device):
    def function(x, y):
        whole, strided, turned = (x[1:].clone() for _ in range(3))
        scale_in_place(whole, y[1:])
        scale_in_place(strided[::2], y[:4])
        softmax(y[1:].view(2, 4), out=turned.view(4, 2).T)
        return torch.stack([whole, strided, turned])

    x, y = (tensor.detach() for tensor in leaves((9,), (9,), device=device))
    torch.testing.assert_close(torch.compile(function, fullgraph=True)(x, y), function(x, y))


def test_views_of_a_graphs_input_are_written_with_no_copy():
    def function(cache, by):
        for layer in range(2):
            scale_in_place(cache[layer], by)

    def note(graph, inputs):
        names.extend(str(node.target) for node in graph.graph.nodes)
        return graph

    names, cache = [], torch.ones(3, 2)
    backend = torch._dynamo.backends.common.aot_autograd(fw_compiler=note)
    torch.compile(function, fullgraph=True, backend=backend)(cache, torch.tensor([2.0, 3.0]))
    assert cache.tolist() == [[2, 3], [2, 3], [1, 1]]
    assert names.count("auto_functionalized_v2") == 2 and "aten.clone.default" not in names


def test_derived_sizes_stay_symbolic():
    @pk.kernel("rows+1, 2*h -> rows h, min(rows,h)")
    def derived(edges: Tensor, pairs: Tensor, out: Tensor, least: Tensor):
        for i, j in pk.grid(*out.shape):
            out[i, j] = edges[i][:, None] + pairs[j][None, :]

    function = compiled(lambda x, y: [out.shape for out in (*derived(x, y), *pad(x, n=y.shape[0]))], dynamic=True)
    assert function(torch.ones(4), torch.ones(10)) == [(3, 5), (3,), (8,), (10,)]
    with torch.compiler.set_stance("fail_on_recompile"):
        assert function(torch.ones(9), torch.ones(6)) == [(8, 3), (3,), (18,), (6,)]


def test_a_size_that_depends_on_data():
    function = compiled(lambda x: softmax(x[x[:, 0] > 0]))
    (x,) = leaves((9, 4))
    torch.testing.assert_close(function(x), x[x[:, 0] > 0].softmax(1))


@pytest.mark.parametrize("device", DEVICES)
def test_a_compiled_call_sees_each_new_scalar(device):
    function, (x, w) = compiled(lambda x, w, eps: rmsnorm(x, w, eps=eps), device), leaves((3, 8), (8,), device=device)
    for eps in (0.5, 2.0, 7.0, 0.5):
        torch.testing.assert_close(function(x, w, eps), torch.nn.functional.rms_norm(x, (8,), w, eps))


def test_using_works_inside_and_outside_a_compiled_function():
    outside = cube.using(schedule=pk.Schedule(tiles={"i": 2}))
    function = compiled(lambda x: outside(x) + cube.using(profile="cdna3", schedule=pk.Schedule(tiles={"i": 4}))(x))
    (x,) = leaves((9,))
    torch.testing.assert_close(torch.autograd.grad(function(x).sum(), x)[0], 6 * x**2)
    assert outside.operator is not cube.operator
    with pytest.raises(pk.ScheduleError, match="not a tiled loop"):
        compiled(lambda x: cube.using(schedule=pk.Schedule(tiles={"z": 4}))(x))(x)


def test_a_kernel_can_itself_be_compiled():
    (x,) = leaves((3, 4))
    torch.testing.assert_close(compiled(softmax)(x), x.softmax(1))


def test_numpy_arguments_break_the_graph():
    x = np.arange(3.0)
    np.testing.assert_array_equal(torch.compile(lambda x: cube(x) + 1, backend="eager")(x), x**3 + 1)


def test_kernels_of_one_name_stay_apart():
    class Settings:
        def __init__(self, factor):
            self.factor = factor

    function, x = compiled(lambda kernel, x: kernel(x)), torch.ones(2)
    for settings in (Settings(2), Settings(3)):

        @pk.kernel("n -> n")
        def twin(x: Tensor, out: Tensor):
            for i in pk.grid(x.shape[0]):
                out[i] = x[i] * settings.factor  # noqa: B023

        assert function(twin, x).tolist() == twin.operator(x).tolist() == [settings.factor] * 2


def test_a_new_backward_replaces_a_compiled_one():
    kernel, (x,) = times(2), leaves((2,))
    chosen = kernel.using(profile="cdna3")
    function = compiled(lambda x: chosen(x))
    for factor in (2, 5):
        kernel.backward(lambda dy, *, factor=factor: dy * factor)
        assert torch.autograd.grad(function(x).sum(), x)[0].tolist() == [factor] * 2


def test_a_compiled_kernel_with_no_backward_fails_only_if_a_gradient_reaches_it():
    kernel, (x,) = times(2), leaves((3,))
    loss, metric = compiled(lambda x: (cube(x).sum(), kernel(x)))(x)
    torch.testing.assert_close(metric, 2 * x)
    torch.testing.assert_close(torch.autograd.grad(loss, x)[0], 3 * x**2)
    with pytest.raises(pk.UnsupportedError, match="is not differentiable"):
        compiled(lambda x: kernel(x))(x).sum().backward()


SCRIPT = """
import sys, torch
from support.torch_kernels import times
kernel, helper = times(2), times(int(sys.argv[1]))

@kernel.backward
def grad(dy):
    return helper(dy)

x = torch.ones(1, requires_grad=True)
torch.compile(lambda x: kernel(x), fullgraph=True)(x).backward(torch.ones(1))
print(x.grad.item(), kernel.operator, times(2).operator)
"""


@pytest.mark.slow
def test_inductors_cache_never_serves_an_edited_kernel(tmp_path):
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])}
    before, after = (
        subprocess.check_output([sys.executable, "-c", SCRIPT, factor], env=environment, text=True).split()
        for factor in "35"
    )
    assert (before[0], after[0]) == ("3.0", "5.0")
    assert before[1] != after[1]
    assert before[2] == after[2]


def test_meta_and_fake_tensors_give_shapes_and_gradients():
    rmsnorm(torch.ones(4, 6)[1:], torch.ones(7)[1:])
    x, w = torch.ones(4, 6, device="meta")[1:], torch.ones(7, device="meta")[1:]
    assert (rmsnorm(x, w).shape, rmsnorm(x, w).device.type) == ((3, 6), "meta")
    assert torch.autograd.grad(rmsnorm(x, w.requires_grad_()).sum(), w)[0].shape == (6,)
    with pytest.raises(pk.CallError, match="axis 0 of `w` has length 5"):
        rmsnorm(x, w[1:])

    with torch._subclasses.FakeTensorMode():
        logits, labels = torch.empty(3, 9, dtype=torch.bfloat16), torch.empty(3, dtype=torch.int64)
        inside = cross_entropy(logits, labels)
    for loss in (inside, cross_entropy(logits, labels)):
        assert (type(loss), loss.shape, loss.dtype) == (type(logits), (3,), torch.float32)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracers_of_real_tensors_see_the_call():
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.arange(3.0)
    cube(x)
    for traced in (make_fx(lambda x: cube(x))(x), torch.jit.trace(lambda x: cube(x), x)):
        assert traced(x + 1).tolist() == [1, 8, 27]


def test_any_parameter_name_and_default_makes_an_operator():
    @pk.kernel("n -> n")
    def größe(self: Tensor, out: Tensor, *, λ: float = -np.inf, keys: int = -3, flag: bool = True):
        for i in pk.grid(self.shape[0]):
            out[i] = pk.maximum(self[i] * keys, λ) if flag else 0.0

    assert compiled(lambda x: (größe(x), größe(self=x, λ=-1)))(torch.ones(1)) == (-3, -1)


def test_threads_register_one_operator():
    kernel = times(7)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: kernel.operator, range(8)))) == 1


def test_a_module_that_holds_a_kernel_can_be_copied():
    module = torch.nn.Identity()
    module.kernel = softmax.using(profile="cdna3")
    assert copy.deepcopy(module).kernel is module.kernel


def test_kernels_do_not_import_torch():
    script = "import sys, numpy; from portkit.library import softmax; softmax(numpy.ones((1, 1))); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
