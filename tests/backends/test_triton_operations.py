"""Every operation and cast on awkward values, against the reference interpreter."""

import itertools

import numpy as np
import pytest

from portkit.backends.protocol import Job, Place, backend
from portkit.compiler.schedule import Schedule
from portkit.ir import interpreter
from portkit.ir import nodes as ir
from portkit.ir.building import Writer
from portkit.ir.dtypes import DTYPES, boolean, f32, f64, i32, i64, u32
from portkit.ir.formulas import Name
from portkit.ir.operations import OPERATIONS
from portkit.ir.variant import classify, dense
from portkit.profiles import load_profile
from portkit.runtime.arrays import numpy_dtype

pytestmark = pytest.mark.needs("triton")

WAYS = ["interpreted", pytest.param("on the GPU", marks=pytest.mark.gpu)]
APPROXIMATE = {"exp", "exp2", "log", "log2", "rsqrt", "tanh", "sigmoid", "erf", "sin", "cos", "pow"}
APPROXIMATE |= {"log1p", "expm1", "atan2"}
FLOATS = [
    0.0,
    -0.0,
    1e-9,
    0.003,
    -0.3,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2,
    2.5,
    -2.5,
    3,
    6,
    -7,
    12.25,
    1e6,
    np.inf,
    -np.inf,
    np.nan,
]
INTEGERS = [0, 1, -1, 2, 3, -3, 7, -7, 31, 32, 33, 63, 64, 1000, 2**31 - 1, -(2**31), 2**32 - 1, 2**63 - 1, -(2**63)]
# Ties and near ties of each narrower type, and the ends of their ranges.
EDGES = [
    *(1 + 2.0**-bits + nudge for bits in (3, 4, 8, 11, 24) for nudge in (0, 2.0**-40, -(2.0**-40))),
    *(2.0**power + step for power in (7, 8, 15, 23, 31, 32, 63) for step in (-1, -0.5, 0, 1)),
    *(scale * 2.0**power for power in (-9, -10, -11, -16, -17, -24, -25) for scale in (1, 1.5)),
    *(0.49999997, 240, 248, 448, 464, 470, 57344, 61440, 65504, 65520, 3.4e38, 1e300),
]


def samples(dtype, floats=FLOATS):
    with np.errstate(all="ignore"):
        if dtype.is_float:
            return np.array(floats).astype(numpy_dtype(dtype))
        return np.array([*INTEGERS, 127, 128, -129, 255, 2**15, 2**30 + 2**22 + 1]).astype(numpy_dtype(dtype))


class Table:
    """A program that writes one output for each expression over its 1-D inputs."""

    def __init__(self):
        self.writer, self.axis, self.arrays = Writer(), ir.LoopAxis("i"), {}
        self.at = (self.writer.let(ir.Positions(), i64, [self.axis]),)

    def load(self, name, dtype, array):
        tensor = ir.Tensor(name, dtype, (Name("n"),), "input")
        self.arrays[tensor], self.size = array, len(array)
        return self.let(ir.Load(tensor, self.at), dtype)

    def let(self, expression, dtype):
        return self.writer.let(expression, dtype, [self.axis])

    def store(self, name, value):
        tensor = ir.Tensor(name, value.dtype, (Name("n"),), "output")
        self.arrays[tensor] = np.zeros(self.size, numpy_dtype(value.dtype))
        self.writer.statements.append(ir.Store(tensor, self.at, value, (self.axis,)))

    def job(self, profile="hopper"):
        self.arrays = dict(sorted(self.arrays.items(), key=lambda item: item[0].role))
        grid = ir.Grid((self.axis,), (Name("n"),), tuple(self.writer.statements))
        program = ir.Program("table", tuple(self.arrays), ("n",), (), (grid,))
        variant = classify(program, [dense([self.size])] * len(self.arrays), {"n": self.size})
        return Job(program, variant, load_profile(profile), Schedule(tiles={"i": 128}, warps=4))

    def results(self, way):
        """The name, Triton's values and the reference's, for each output."""
        job, sizes = self.job(), {"n": self.size}
        expected, found = ([array.copy() for array in self.arrays.values()] for _ in range(2))
        interpreter.run(job.program, expected, sizes)
        place, tensors = Place(), found
        if way == "on the GPU":
            import torch

            place = Place("cuda")
            tensors = [torch.from_numpy(a.view("u1")).cuda().view(getattr(torch, a.dtype.name)) for a in found]
        backend("triton").load(job, place).prepare([dense([self.size])] * len(found), sizes)(tensors, sizes)
        if way == "on the GPU":
            found = [t.view(torch.uint8).cpu().numpy().view(a.dtype) for t, a in zip(tensors, found, strict=True)]
        for tensor, *pair in zip(self.arrays, found, expected, strict=True):
            if tensor.role == "output":
                yield tensor.name, *(array.astype(np.float64) if tensor.dtype.is_float else array for array in pair)


def operations(dtype):
    table = Table()
    pairs = np.array(list(itertools.product(samples(dtype), repeat=2)))
    x, y = (table.load(name, dtype, pairs[:, column].copy()) for column, name in enumerate("xy"))
    seven = table.writer.host(7.1 if dtype.is_float else 7, dtype)
    for name, operation in OPERATIONS.items():
        if dtype not in operation.dtypes:
            continue
        choices = [(x,)] if operation.arity == 1 else [(x, y), (x, seven), (seven, y)]
        for number, operands in enumerate(choices):
            condition = (table.writer.apply("ne", x, y),) if name == "where" else ()
            table.store(
                f"{name}_{number}", table.let(ir.Elementwise(name, condition + operands), operation.result or dtype)
            )
    return table


def casts():
    table = Table()
    for source in DTYPES.values():
        values = samples(source, [*FLOATS, *EDGES, *np.negative(EDGES)])
        values = np.arange(256, dtype="u1").view(values.dtype) if source.bytes == 1 and source != boolean else values
        x = table.load(f"x_{source}", source, np.resize(values, 256))
        for target in DTYPES.values():
            if target != source:
                table.store(f"{source}_to_{target}", table.let(ir.Cast(x), target))
            if target.bytes == source.bytes and target.is_integer:
                table.store(f"{source}_as_{target}", table.let(ir.Bitcast(x), target))
    return table


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", [f32, f64, i32, i64, u32, boolean], ids=str)
def test_operations(dtype, way):
    for name, found, expected in operations(dtype).results(way):
        if name.partition("_")[0] in APPROXIMATE:
            np.testing.assert_allclose(found, expected, 2e-6 if dtype == f32 else 1e-13, 1e-37, err_msg=name)
        else:
            np.testing.assert_array_equal(found, expected, name)
        if name == "neg_0" and dtype.is_float:
            np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("way", WAYS)
def test_casts(way):
    for name, found, expected in casts().results(way):
        np.testing.assert_array_equal(found, expected, name)


@pytest.mark.parametrize("profile", ["hopper", "cdna3"])
def test_the_real_compiler_takes_them(profile):
    for table in (casts(), *map(operations, (f32, f64, i64, u32, boolean))):
        assert backend("triton").compile(table.job(profile)).startswith(b"\x7fELF")
