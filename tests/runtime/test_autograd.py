import numpy as np
import pytest
from support.torch_kernels import DEVICES, cube, leaves, scale_in_place, split, times, torch

import portkit as pk
from portkit import Tensor
from portkit.library import matmul, rmsnorm, softmax
from portkit.runtime import routing


def gradient(y, x, **options):
    return torch.autograd.grad(y.sum(), x, **options)[0]


@pytest.mark.parametrize("device", DEVICES)
def test_first_and_second_derivatives_match_finite_differences(device):
    def function(x, y):
        total = x * 1
        scale_in_place(total[1:], y[1:])
        size, _, square = split(total, square=torch.empty_like(x))
        return cube(size), square

    assert torch.autograd.gradcheck(function, leaves((3,), (3,), device=device))
    assert torch.autograd.gradgradcheck(function, leaves((3,), (3,), device=device))
    assert torch.autograd.gradgradcheck(matmul, leaves((2, 3), (3, 2), device=device))


def test_the_kernels_of_a_written_backward_get_derived_ones():
    assert torch.autograd.gradgradcheck(softmax, leaves((2, 3)))


def test_the_documented_form_and_its_options():
    @pk.kernel("n, n, v -> n")
    def lookup(x: Tensor, ids: Tensor, table: Tensor, out: Tensor, *, gain: float = 2.0):
        for i in pk.grid(x.shape[0]):
            out[i] = x[i] * table[ids[i]] * gain

    x, table = leaves((3,), (5,))
    ids, seen = torch.tensor([4, 0, 4]), []

    @lookup.backward
    def grad(dy, *, ids, table, out, gain, needs):
        seen.append((out.tolist(), needs))
        return dy * table[ids] * gain, None

    out = lookup(x, ids, table.detach())
    torch.testing.assert_close(gradient(out, x), 2 * table[ids])
    assert seen == [(out.tolist(), {"x"})]
    assert gradient(lookup(x, ids, table), table, allow_unused=True) is None


def test_only_what_the_backward_names_is_kept():
    x, w = leaves((2, 3), (3,))
    y = rmsnorm(x, w)
    y += 1
    torch.testing.assert_close(gradient(y, x), gradient(torch.nn.functional.rms_norm(x, (3,), w, 1e-6), x))
    y = softmax(x)
    y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        gradient(y, x)


def test_gradients_that_exist_only_as_a_flag():
    (x,) = leaves((2, 3))
    assert not gradient(softmax(x).sgn(), x).any()
    dy = torch.complex(x, x).detach().conj().imag
    torch.testing.assert_close(torch.autograd.grad(softmax(x), x, dy), torch.autograd.grad(x.softmax(1), x, dy))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("write", [lambda t, x: cube(x, out=t), scale_in_place, scale_in_place.operator])
def test_overwriting_a_saved_tensor_is_noticed(write, device):
    (x,) = leaves((3,), device=device)
    for _ in range(2):
        saved = torch.ones_like(x)
        y = x * saved
        write(saved, x.detach())
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            gradient(y, x)


def test_an_overwritten_output_gets_no_gradient():
    x, y = leaves((3,), (3,))
    out = y * 2
    assert cube(x, out) is out
    dx, dy = torch.autograd.grad(out.sum(), (x, y))
    torch.testing.assert_close((dx, dy), (3 * x**2, 0 * y))


def test_a_kernel_that_is_not_differentiable_runs_forward_and_refuses_a_gradient():
    (x,) = leaves((3,))
    y = times(2)(x)
    torch.testing.assert_close(y, 2 * x)
    with pytest.raises(pk.UnsupportedError, match=r"scaled, which is not differentiable\nhelp: .*@scaled.backward"):
        (y + x).sum().backward()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not times(2)(x).requires_grad


def test_an_unrecorded_write_that_no_gradient_depends_on_warns():
    x, by = leaves((3,), (3,))
    wanted, array = (x * by).detach(), np.ones(3)
    with pytest.warns(UserWarning, match="`total` is a leaf that requires grad") as caught:
        scale_in_place(x[:], by.detach())
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="`total` is a NumPy array"):
        scale_in_place(array, by)
    assert (x.tolist(), x.is_leaf, array.tolist()) == (wanted.tolist(), True, by.tolist())


def view_under_no_grad(tensor):
    with torch.no_grad():
        return tensor[:3]


@pytest.mark.parametrize("view", [lambda t: t.chunk(2)[0], lambda t: t.view(2, 3).unbind()[1], view_under_no_grad])
@pytest.mark.parametrize("write", [scale_in_place, scale_in_place.operator, lambda t, x: cube(x, out=t)])
def test_a_write_that_would_spoil_a_gradient_is_refused_and_changes_nothing(view, write):
    (w,) = leaves((6,))
    hidden = w * 1
    with pytest.raises(pk.CallError, match="autograd cannot record"):
        write(view(hidden), torch.full((3,), 2.0, dtype=w.dtype))
    assert hidden.tolist() == w.tolist()


def test_a_leaf_cannot_be_updated_from_a_tensor_that_wants_a_gradient():
    x, by = leaves((3,), (3,))
    with pytest.raises(pk.CallError, match="`total`, which is a leaf that requires grad"):
        scale_in_place(x, by)


def test_tensors_that_autograd_shuns_still_work():
    x, w = leaves((2, 3), (3,))
    wanted = rmsnorm(x, w)
    with torch.inference_mode():
        frozen, buffer = x.clone(), torch.empty_like(x)
    torch.testing.assert_close(gradient(rmsnorm(frozen, w), w), gradient(wanted, w))
    for out, words in [(buffer, "an inference tensor"), (x.new_empty(2, 2, 3).unbind()[0], "together with others")]:
        with pytest.raises(pk.CallError, match=words):
            rmsnorm(x, w, out)
        with torch.inference_mode():
            torch.testing.assert_close(rmsnorm(x, w, out), wanted)


def test_numpy_inputs_beside_a_leaf():
    (x,), w = leaves((2, 3)), np.arange(3.0)[::-1]
    wanted = torch.nn.functional.rms_norm(x, (3,), torch.tensor(w.copy()), 1e-6)
    torch.testing.assert_close(gradient(rmsnorm(x, w), x), gradient(wanted, x))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda dy, x: dy, r"takes 2 gradients.*\n.*\n.*\nhelp: write `def grad\(dout, \*, x, out\)`"),
        (lambda dy, *, ouy: dy, "did you mean `out`"),
        (lambda dy: (dy, dy), "returned 2 gradients for the inputs x"),
        (lambda dy: dy[None], r"returned shape \(1, 3\) for `x`"),
        (lambda dy: 1.0, "returned float for `x`"),
    ],
)
def test_a_wrong_backward_is_explained(function, words):
    kernel, (x,) = times(2), leaves((3,))
    with pytest.raises(pk.CallError, match=words):
        kernel.backward(function)
        gradient(kernel(x), x)


def test_a_mistake_under_autograd_is_marked_on_the_callers_line():
    x, w = leaves((2, 3), (4,))
    with pytest.raises(pk.CallError, match="has length 4") as caught:
        rmsnorm(x, w)
    assert caught.value.diagnostic.location.text.strip() == "rmsnorm(x, w)"


@pytest.mark.needs("hip")
def test_the_backward_runs_on_the_forwards_target(monkeypatch):
    ran, runner = [], routing.Router.runner

    def noting(router, call):
        ran.append((call.program.name, router.choices.target))
        return runner(router, call)

    monkeypatch.setattr(routing.Router, "runner", noting)
    (x,) = leaves((3, 29), dtype=torch.float32)
    torch.testing.assert_close(gradient(softmax.using(target="hip")(x) ** 2, x), gradient(x.softmax(1) ** 2, x))
    assert ran == [("softmax", "hip"), ("softmax_backward", "hip")]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_autocast_narrows_matmuls_and_nothing_else(backend, device):
    def function(x, w, weight, product=matmul):
        with torch.autocast(device, torch.bfloat16):
            normed = rmsnorm(x, w)
            return normed, product(normed, weight)

    inputs = leaves((4, 16), (16,), (16, 8), device=device, dtype=torch.float32)
    normed, found = (torch.compile(function, backend=backend, fullgraph=True) if backend else function)(*inputs)
    wanted = function(*inputs, torch.matmul)[1]
    assert (normed.dtype, found.dtype) == (torch.float32, torch.bfloat16)
    gradients = (torch.autograd.grad(y.sum(), inputs) for y in (found, wanted))
    torch.testing.assert_close(*gradients, rtol=2e-2, atol=2e-2)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_function_transforms():
    (x,) = leaves((4, 2, 3))

    def per_sample(function):
        return torch.vmap(torch.func.grad(lambda x: function(x).pow(2).sum()))(x)

    torch.testing.assert_close(torch.vmap(softmax)(x.detach()), x.softmax(2))
    torch.testing.assert_close(per_sample(softmax), per_sample(lambda x: x.softmax(1)))


def test_a_tangent_is_refused_and_not_dropped():
    x = torch.ones(3)
    cube(x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(pk.UnsupportedError, match="no forward-mode"):
        cube(torch.autograd.forward_ad.make_dual(x, x))


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    from torch.utils.checkpoint import checkpoint

    (x,) = leaves((3,))
    checkpoint(cube, x, use_reentrant=reentrant).sum().backward()
    torch.testing.assert_close(x.grad, 3 * x**2)
