"""What a derived spec is like, what is refused, and how the commands take it."""

import dataclasses
import json

import pytest
from click.testing import CliRunner
from support.torch_kernels import leaves, torch

import portkit as pk
from portkit import Tensor
from portkit.cli import main
from portkit.differentiation.derive import derive
from portkit.differentiation.tensors import NotDerivable
from portkit.ir import nodes as ir
from portkit.ir.dtypes import bf16, f32
from portkit.runtime.default_variants import typed_program
from portkit.runtime.derived import derived_of
from portkit.testing.random_specs import define

pytest.importorskip("torch")
import gradient_cases as cases
from support import gradient_specs as specs

GATE = """
import portkit as pk


@pk.kernel("rows cols, cols -> rows cols")
def gate(x, w, out, *, gain: float = 2.0, squash: bool = False):
    for r, c in pk.grid(*out.shape):
        out[r, c] = (pk.tanh(x[r, c]) if squash else x[r, c] ** 2) * w[c] * gain
"""


def derived(kernel, wanted=None):
    return derived_of(kernel.spec, typed_program(kernel.spec, bf16, {}, {}), wanted)


def statements(program):
    return [statement for grid in program.grids for statement in ir.walk(grid.body)]


def portkit(*words):
    return CliRunner().invoke(main, list(map(str, words)))


@pytest.mark.parametrize("kernel", [cases.attention, specs.online_attention])
def test_attention_keeps_a_few_numbers_for_each_query_and_has_no_atomics(kernel):
    backward = derived(kernel)
    queries = backward.program.tensors[0].shape[:-1]
    assert {one.shape for one in backward.own_program.tensors if one.role == "scratch"} == {queries}
    assert not any(word in backward.derivation.source for word in ("atomic", "scatter", "argmax"))


@pytest.mark.parametrize("kernel", [cases.rmsnorm, cases.layernorm, cases.bias_gelu, cases.modulate])
def test_a_weights_gradient_comes_from_the_same_pass_over_the_data(kernel):
    lets = (one for one in statements(derived(kernel).own_program) if isinstance(one, ir.Let))
    loaded = [let.expression.tensor.name for let in lets if isinstance(let.expression, ir.Load)]
    assert loaded.count("dout") == loaded.count("x") == 1


@pytest.mark.parametrize(("kernel", "count"), [(specs.padded_convolution, 2), (specs.linear_loss, 5)])
def test_each_gradient_of_a_matmul_is_one_matmul(kernel, count):
    """The loss also makes its logits again, once in each of three grids."""
    program = derived(kernel).own_program
    dots = [one for one in statements(program) if isinstance(one, ir.Let) and isinstance(one.expression, ir.Dot)]
    assert len(dots) == count and not any(ir.UNIT in one.result.axes for one in dots)
    assert not any(isinstance(one, ir.Store) and one.atomic for one in statements(program))


def test_only_what_is_wanted_is_computed_and_only_what_is_read_is_kept():
    assert (derived(cases.matmul, ["a"]).kept, derived(cases.embedding).kept) == (("b",), ("ids",))
    a, b = leaves((2, 3), (3, 4))
    first = a * 1
    out = cases.matmul(first, b.detach())
    first += 1
    torch.testing.assert_close(torch.autograd.grad(out.sum(), a)[0], b.sum(1).expand(2, 3))


def test_updates_in_place_and_second_derivatives():
    @pk.kernel("n!, n -> n:i32")
    def update(state: Tensor, x: Tensor, sign: Tensor):
        for i in pk.grid(x.shape[0] - 1):
            state[i] = pk.sin(state[i]) * x[i + 1]
        for i in pk.grid(x.shape[0]):
            sign[i] = x[i] > 0

    def function(state, x):
        update(state := state * 1, x)
        return cases.softmax(state[None])

    assert torch.autograd.gradcheck(function, leaves((3,), (3,)))
    assert torch.autograd.gradgradcheck(function, leaves((3,), (3,)))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_tensors(shape):
    x, w = leaves(shape, shape[1:])
    dx, dw = torch.autograd.grad(cases.rmsnorm(x, w).sum(), (x, w))
    assert (dx.shape, dw.tolist()) == (shape, [0] * shape[1])


def test_torch_compile_traces_it_with_symbolic_shapes():
    def function(table, ids, w):
        return cases.rmsnorm(cases.embedding(table, ids), w).square().sum()

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for words, stance in ((5, "default"), (9, "fail_on_recompile")):
        (table, w), ids = leaves((words, 3), (3,)), torch.tensor([4, 0, 4, 1])
        with torch.compiler.set_stance(stance):
            found = torch.autograd.grad(compiled(table, ids, w), (table, w))
        wanted = torch.nn.functional.rms_norm(table[ids], (3,), w, 1e-6).square().sum()
        torch.testing.assert_close(found, torch.autograd.grad(wanted, (table, w)))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_function_transforms():
    x, w = (one.detach() for one in leaves((2, 3), (3,)))

    def mixed(norm):
        return torch.func.jacrev(torch.func.grad(lambda x, w: norm(x, w).pow(3).sum()), 1)(x, w)

    torch.testing.assert_close(mixed(cases.rmsnorm), mixed(cases.CASES["rmsnorm"].function))


@pk.kernel("n -> n")
def bit_trick(x: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        bits = x[i].view(pk.i32) & 0x7FFFFFFF
        out[i] = bits.view(pk.f32)  # refused


@pk.kernel("n -> n")
def overwritten(x: Tensor, out: Tensor):
    for t in range(x.shape[0]):
        out[t] = x[t]  # refused
        out[t // 2] = 2 * x[t]


@pk.kernel("n -> n")
def loaded_length(x: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        h = x[i]
        for _ in range(int(x[0] * 0 + 3)):  # refused
            h = pk.sin(h)
        out[i] = h


@pk.kernel("n -> n")
def unbounded(x: Tensor, out: Tensor):
    for i in pk.grid(pk.each(x.shape[0])):
        value = x[i]
        while abs(value) > 0.01:  # refused
            value = value / 2
        out[i] = value


@pk.kernel("n -> 1")
def greatest(x: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        pk.atomic_max(out, (0,), pk.max(x[i]))  # refused


@pk.kernel("n -> n")
def earlier_total(x: Tensor, out: Tensor):
    total = pk.scratch((1,), pk.f32)
    for i in pk.grid(pk.each(x.shape[0])):
        out[i] = pk.atomic_add(total, (0,), x[i])  # refused


@pk.kernel("n -> n")
def ragged_total(x: Tensor, out: Tensor):
    for _ in pk.grid(pk.each(1)):
        total = 0.0
        for t in pk.tiles(int(x[0] * 0 + 3)):  # refused
            out[t] = total + pk.cumsum(x[t], axis=0)
            total += pk.sum(x[t])


REFUSED = [bit_trick, overwritten, loaded_length, unbounded, greatest, earlier_total, ragged_total]


@pytest.mark.parametrize("kernel", REFUSED)
def test_a_refusal_names_its_line_once_a_gradient_arrives(kernel):
    (x,) = leaves((3,), dtype=torch.float32)
    out = kernel(x)
    with pytest.raises(pk.UnsupportedError, match=rf"(?s)cannot be derived.*@{kernel.spec.name}.backward") as caught:
        out.sum().backward()
    assert caught.value.diagnostic.location.text.endswith("# refused")


def test_a_node_that_has_more_to_say_than_is_understood_is_refused():
    @dataclasses.dataclass(frozen=True)
    class Clamped(ir.Load):
        pass

    def changed(one):
        is_load = isinstance(one, ir.Let) and isinstance(one.expression, ir.Load)
        return dataclasses.replace(one, expression=Clamped(**vars(one.expression))) if is_load else one

    program = typed_program(cases.softmax.spec, f32, {}, {})
    grid = dataclasses.replace(program.grids[0], body=tuple(map(changed, program.grids[0].body)))
    with pytest.raises(NotDerivable, match=r"(?s)no derivative.*row = x\[r, :\]"):
        derive(dataclasses.replace(program, grids=(grid,)), ["x"], "backward")


def test_render_prints_a_spec_that_runs(tmp_path):
    (path := tmp_path / "gate.py").write_text(GATE)
    result = portkit("render", path, "--backward", "--dtype", "f64", "--set", "squash=true")
    x, w, dy = (one.detach() for one in leaves((2, 3), (3,), (2, 3)))
    found = define(result.stdout, "gate_backward")(dy, x, w, gain=3.0)
    torch.testing.assert_close(found, (3 * dy * w / x.cosh() ** 2, (3 * dy * x.tanh()).sum(0)))
    assert portkit("render", path, "--backward", "--to", "cuda", "-o", tmp_path).exit_code == 0
    assert "launch_gate_backward" in (tmp_path / "gate_backward.cu").read_text()


WRITTEN = """

@gate.backward{}
def _(dy, *, x, w, gain, squash):
    return dy * w * gain * (1 / x.cosh() ** 2 if squash else 2 * x), {} * (dy * (x.tanh() if squash else x * x)).sum(0)
"""


@pytest.mark.parametrize(
    ("options", "factor", "passes"), [("", "gain", True), ("", "gain * 1.02", False), ("(exact=False)", "1", True)]
)
def test_check_compares_a_written_backward_with_differences(tmp_path, options, factor, passes):
    (path := tmp_path / "gate.py").write_text(GATE + WRITTEN.format(options, factor))
    result = portkit("check", path, "--target", "interpreter", "--quick")
    assert (result.exit_code == 0, "the backward is wrong for `w`" in result.stdout) == (passes, not passes)


def test_check_catches_a_wrong_derivative(tmp_path, monkeypatch):
    from portkit.differentiation.derivatives import DERIVATIVES

    monkeypatch.setitem(DERIVATIVES, "tanh", DERIVATIVES["sigmoid"])
    (path := tmp_path / "gate.py").write_text(GATE)
    result = portkit("check", path, "--target", "interpreter", "--quick")
    assert (result.exit_code, "the derived backward is wrong for `x`" in result.stdout) == (1, True)


@pytest.mark.needs("hip")
def test_check_runs_a_derived_backward_on_each_target(tmp_path, monkeypatch):
    from portkit.checking.case_check import CaseCheck

    ran, run = [], CaseCheck.run

    def noting(check, *arguments):
        outcome = run(check, *arguments)
        ran.append((check._plan.kernel.spec.name, outcome.evidence.name, outcome.failure))
        return outcome

    monkeypatch.setattr(CaseCheck, "run", noting)
    (path := tmp_path / "gate.py").write_text(GATE)
    assert portkit("check", path, "--target", "hip", "--quick").exit_code == 0
    assert [name for name, *_ in ran] == ["gate", "gate_backward"] and ran[0][1:] == ran[1][1:]


def test_tune_keeps_a_schedule_that_the_backward_finds(tmp_path):
    from portkit.loading.sources import find_kernels
    from portkit.runtime.locks import lookup

    (path := tmp_path / "gate.py").write_text(GATE)
    words = ["--shape", "rows=512,cols=512", "--profile", "xe-hpc", "--backward", "--seconds", "1"]
    assert portkit("tune", path, *words).exit_code == 0
    forward, backward = (lock := json.loads((tmp_path / "portkit.lock").read_text()))["entries"]
    backward["schedule"] = {"warps": 2}
    (tmp_path / "portkit.lock").write_text(json.dumps(lock))
    assert (forward["kernel"], backward["kernel"]) == (
        "gate.py:gate",
        "gate.py:gate.backward@f32,f32,f32,squash=0,+x,+w",
    )
    (kernel,) = find_kernels(f"{tmp_path}/{backward['kernel']}").values()
    x = torch.zeros(512, 512)
    job = kernel.using(target="sycl", profile="xe-hpc").job(x, x, x[0], gain=1.0)
    assert lookup.with_locked_schedule(job, "sycl").schedule == pk.Schedule(warps=2)
