import concurrent.futures
import itertools
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import portkit as pk
from portkit import Tensor
from portkit.runtime import dispatch, routing
from portkit.runtime.arrays import describe
from portkit.runtime.overlap import overlap, overlaps_itself


@pk.kernel("m n, m n -> m n")
def axpy(x: Tensor, y: Tensor, out: Tensor, *, a: float = 1.0, negate: bool = False):
    for i, j in pk.grid(*x.shape):
        total = a * x[i, j] + y[i, j]
        out[i, j] = (-total if negate else total).to(out.dtype)


@pk.kernel("n!, n ->")
def add_to(total: Tensor, x: Tensor):
    for i in pk.grid(x.shape[0]):
        total[i] = total[i] + x[i]


@pk.kernel("rows+1 -> rows, rows :i64")
def steps(edges: Tensor, width: Tensor, number: Tensor, *, first: int = 0):
    pk.require(first >= 0)
    for i in pk.grid(width.shape[0]):
        width[i] = edges[i + 1] - edges[i]
        number[i] = i.index + first


@pk.kernel("k//2 -> k, n")
def pad(x: Tensor, twice: Tensor, out: Tensor, *, n: int):
    for i in pk.grid(twice.shape[0]):
        twice[i] = x[i.index // 2]
    for j in pk.grid(n):
        out[j] = x[j]


def matrix(dtype=np.float32, shape=(3, 4)):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def misaligned(array):
    shifted = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), 1)
    shifted[...] = array
    return shifted


def in_a_record(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


ARRANGEMENTS = [
    np.copy,
    np.asfortranarray,
    lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    lambda array: np.repeat(array, 3, axis=1)[:, 1::3],
    lambda array: array.astype(array.dtype.newbyteorder()),
    misaligned,
    in_a_record,
]


def test_every_arrangement_of_inputs_and_outputs_gives_the_same_result():
    for arrange_input, arrange_output in itertools.product(ARRANGEMENTS, repeat=2):
        out = arrange_output(np.zeros((3, 4), np.float32))
        assert axpy(arrange_input(matrix()), matrix(), out, a=2) is out
        np.testing.assert_array_equal(out, 3 * matrix())


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.int8])
@pytest.mark.parametrize("shape", [(2, 3), (0, 3)])
def test_outputs_are_allocated_in_the_first_inputs_dtype(dtype, shape):
    out = axpy(matrix(dtype, shape), np.broadcast_to(np.float32(1), shape), out=None)
    assert (out.dtype, out.shape) == (dtype, shape)
    np.testing.assert_array_equal(out.astype(float), matrix(float, shape) + 1)


def test_a_repeated_call_sees_new_scalars_and_keywords():
    x, y = matrix(), matrix() + 1
    for a, negate in itertools.product((2.0, 3, np.float32(5)), (False, True, False)):
        np.testing.assert_array_equal(axpy(x, y, a=a, negate=negate), (-1) ** negate * (a * x + y))
        np.testing.assert_array_equal(axpy(y=x, a=a, x=y), a * y + x)
    np.testing.assert_array_equal(axpy(x, y), x + y)


def test_sizes_are_solved_from_expressions_and_parameters():
    width, number = steps(np.array([1, 3, 8], np.float32), first=5)
    assert (width.tolist(), number.tolist(), number.dtype) == ([2, 5], [5, 6], np.int64)
    x = np.array([1, 2], np.int32)
    for n in (3, 1, 3):
        assert [out.tolist() for out in pad(x, n=n)] == [[1, 1, 2, 2], [1, 2, 0][:n]]
    assert pad(x, np.empty(5, np.int32), n=0)[0].tolist() == [1, 1, 2, 2, 0]


def test_an_input_is_updated_in_place():
    total = np.ones(4, ">f4")
    assert add_to(total, np.arange(4, dtype=np.float32)) is None
    assert total.tolist() == [1, 2, 3, 4]


def test_overlap_is_judged_on_every_call_and_by_element():
    memory = np.arange(16, dtype=np.float32)
    add_to(memory[0:8:2], memory[8:16:2])
    with pytest.raises(pk.CallError, match="shares memory with `x`"):
        add_to(memory[4:12:2], memory[8:16:2])
    add_to(memory[0::2], memory[1::2])
    assert memory[0] == 0 + 8 + 1


def test_overlap_agrees_with_counting_elements():
    rng, memory = np.random.default_rng(0), np.arange(200, dtype=np.int32)
    for _ in range(400):
        a, b = (
            np.ndarray(rng.integers(1, 4, 3), np.int32, memory, 4 * rng.integers(90, 110), 4 * rng.integers(-9, 10, 3))
            for _ in range(2)
        )
        assert overlaps_itself(describe("a", a)) == (len(set(a.flat)) < a.size)
        shared = bool(set(a.flat) & set(b.flat))
        assert overlap(describe("a", a), describe("b", b), b.ctypes.data - a.ctypes.data) == shared


x, wide, frozen, edges = matrix(), matrix(shape=(3, 5)), np.broadcast_to(matrix(), (3, 4)), np.zeros(3, np.float32)
folded = np.lib.stride_tricks.as_strided(matrix(), (3, 4), (4, 4))


@pytest.mark.parametrize(
    ("call", "marked", "words"),
    [
        (lambda: axpy(x, wide), "wide", "axis 1 of `y` has length 5.*\n.*\n.*\nhelp: axis 1 of `x` makes n = 4"),
        (lambda: axpy(x, x[0]), "x[0]", "reshape it to 2-D"),
        (lambda: axpy(x, x, out=matrix(np.float16)), "matrix(np.float16)", "takes that of `x`, f32"),
        (lambda: steps(edges, number=np.zeros(2)), "np.zeros(2)", "pins it to i64"),
        (lambda: axpy(x, [1.0]), "[1.0]", "is a list"),
        (lambda: axpy(x, None), "None", "is a NoneType"),
        (lambda: axpy(x, x.astype(complex)), "x.astype(complex)", "complex128"),
        (lambda: axpy(x, np.ma.array(x)), "np.ma.array(x)", "mask would be ignored"),
        (lambda: axpy(x, x, 2.0), "2.0", "keyword-only"),
        (lambda: axpy(x, x, None, 2.0), "axpy(x, x, None, 2.0)", "keyword-only"),
        (lambda: axpy(x), "axpy(x)", "needs `y`"),
        (lambda: axpy(x, x, y=wide), "x", "both by position and by name"),
        (lambda: axpy(x, x, negat=True), "True", "did you mean `negate`"),
        (lambda: axpy(x, x, target="hip"), '"hip"', r"axpy.using\(target"),
        (lambda: axpy(x, x, a="2"), '"2"', "pass a float"),
        (lambda: axpy(x, x, negate=[]), "[]", "True or False"),
        (lambda: axpy(x, x, out=x), "x", "shares memory"),
        (lambda: axpy(x, x, frozen), "frozen", "read-only"),
        (lambda: axpy(x, x, folded), "folded", "elements share memory"),
        (lambda: steps(edges, first=1.0), "1.0", "pass an int"),
        (lambda: [steps(edges, first=n) for n in (1, -1)], "n", "requires `first >= 0`, but first = -1"),
        (lambda: [steps(edges, first=n) for n in (1, 2**63)], "n", "64-bit"),
        (lambda: steps(edges[:0]), "edges[:0]", "no single size for rows"),
        (lambda: pad(edges, n=-1), "-1", "would have length -1"),
        (lambda: axpy.using(target="metal"), '"metal"', "choose from cuda"),
        (lambda: axpy.job(x, x), "axpy.job(x, x)", "no target"),
    ],
)
def test_a_mistake_is_marked_on_the_callers_line(call, marked, words):
    with pytest.raises(pk.CallError, match=words) as caught:
        call()
    place = caught.value.diagnostic.location
    assert (place.path, place.text[place.column - 1 :][: place.width]) == (__file__, marked)
    assert [entry.path.name for entry in caught.traceback if entry.path.name != "test_calls.py"] == ["kernel.py"]


def test_using_combines_and_checks_its_choices():
    chosen = axpy.using(target="hip").using(profile="gfx1100")
    assert chosen is axpy.using(target="hip", profile="gfx1100")
    job = chosen.job(x, x, negate=True)
    assert (job.profile.lanes, dict(job.program.constants)) == (32, {"negate": True})
    with pytest.raises(pk.ProfileError, match="cannot be built for cuda"):
        chosen.using(target="cuda")
    with pytest.raises(pk.ScheduleError, match="its tiled loops are i, j"):
        axpy.using(schedule=pk.Schedule(tiles={"k": 4}))(x, x)
    with pytest.raises(pk.UnsupportedError, match="`x` of axpy is f64, which ascend lacks"):
        axpy.using(target="triton", profile="ascend")(matrix(np.float64), x)


def test_threads_share_variants_and_a_bounded_cache(monkeypatch):
    loaded = []

    class Recording:
        def load(self, job, place):
            loaded.append(job)
            return self

        def prepare(self, geometries, sizes):
            return lambda arrays, values: arrays[2].fill(values["a"] * sizes["m"])

    monkeypatch.setattr(routing, "backend", lambda target: Recording())
    monkeypatch.setattr(dispatch, "_MAX_PLANS", 3)
    kernel = pk.Kernel(axpy.spec, routing.Choices()).using(target="hip", profile="cdna3")

    def call(turn):
        rows = 17 + 2 * (turn % 7)
        return np.all(kernel(*[matrix(shape=(rows, 4))] * 2, a=turn) == turn * rows)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(300)))
    assert len(loaded) == 1
    assert len(kernel.callee.launch.__self__._plans) == 3


@pytest.mark.needs("torch")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e5m2", "int64"])
def test_torch_tensors_give_torch_tensors(dtype):
    import torch

    x = torch.arange(4.0).reshape(2, 2).to(getattr(torch, dtype))
    out = axpy(x.T, torch.ones(1, requires_grad=True).expand(2, 2))
    assert (out.dtype, out.float().tolist()) == (x.dtype, [[1, 3], [2, 4]])
    axpy(x, x, out.T)
    assert out.float().tolist() == [[0, 4], [2, 6]]


@pytest.mark.needs("torch")
def test_torch_tensors_without_plain_memory_are_refused():
    import torch

    plain, complex_ones = torch.ones(2, 2), torch.ones(2, 2, dtype=torch.complex64)
    axpy(plain, plain)
    axpy(plain, complex_ones.imag)
    negated = complex_ones.conj().imag
    for strange, words in [(plain.to("meta"), "meta"), (plain.to_sparse(), "sparse"), (negated, "negated")]:
        with pytest.raises(pk.CallError, match=words):
            axpy(plain, strange)


@pytest.mark.gpu
def test_gpu_tensors_run_where_they_live():
    import torch

    x = torch.randn(33, 70, device="cuda")
    for a in (2.0, 3.0):
        torch.testing.assert_close(axpy(x, x, a=a), (a + 1) * x)
    with pytest.raises(pk.CallError, match="`y` is on the host, but `x` is on cuda:0"):
        axpy(x, x.cpu())
    with pytest.raises(pk.CallError, match="cannot reach"):
        axpy.using(target="hip")(x, x)
    with pytest.raises(pk.CallError, match="shares memory"):
        axpy(x, x, x)


def test_help_imports_nothing_heavy():
    script = (
        "import sys, portkit.cli\n"
        "portkit.cli.main(['--help'], standalone_mode=False)\n"
        "print(sorted({'torch', 'triton', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "[]"
