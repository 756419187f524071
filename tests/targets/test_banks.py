"""A model of gfx942's LDS, run on the addresses that kernels compute, and the order of programs over its dies.

LDS has 32 banks of 4 bytes. A wave's access is served in phases, and lanes of one phase conflict if they want
different words of one bank. The phases are those that the Composable Kernel documentation lists.
"""

import operator
import re

import ml_dtypes
import numpy as np
import pytest

from portkit import Schedule
from portkit.backends.protocol import backend
from portkit.compiler.block import copies
from portkit.compiler.symbolic.expressions import Address, Const, Element, Op, Var
from portkit.compiler.thread import statements as st
from portkit.library import KERNELS

WIDE_READ_PHASES = [
    [half + lane for first in firsts for lane in range(first, first + 4)]
    for half in (0, 32)
    for firsts in ((0, 20), (4, 16), (8, 28), (12, 24))
]
OPERATIONS = {"div": operator.floordiv, "rem": operator.mod, "convert": lambda x: x, "minimum": np.minimum}


def evaluate(expression, names):
    match expression:
        case Const():
            return expression.value
        case Var():
            return names[expression.name]
        case Op(name="thread_index" | "block_index"):
            return names[expression.name]
    operation = OPERATIONS.get(expression.name) or getattr(operator, expression.name)
    return operation(*(evaluate(operand, names) for operand in expression.operands))


def accesses(body, names, offsets):
    """(is it a read, its bytes, each thread's address) for every access to the operands' stages."""
    for statement in body:
        match statement:
            case st.For(variable, Const(value=start), Const(value=stop), unroll=True):
                for number in range(start, stop):
                    yield from accesses(statement.body, names | {variable.name: number}, offsets)
            case st.Declare(Var(name=name), value) if value and re.search("^thread$|stage", name):
                names = names | {name: evaluate(value, names)}
            case st.For() | st.If():
                yield from accesses(statement.body, names, offsets)
            case st.Do(Op(name="load_vector" | "store_vector", operands=places, parameters=(count,))):
                yield from placed(places, count, names, offsets)
            case st.Assign(target, value):
                yield from placed((target, value), 1, names, offsets)


def placed(places, count, names, offsets):
    for is_read, place in enumerate(places):
        if isinstance(place, Address | Element) and place.array.name in offsets:
            yield (
                is_read,
                count * place.dtype.bytes,
                offsets[place.array.name] + evaluate(place.index, names) * place.dtype.bytes,
            )


def cycles(is_read, width, addresses):
    """Of the slowest phase."""
    phases = WIDE_READ_PHASES if is_read and width == 16 else np.arange(64).reshape(-1, min(128 // width, 32))
    words = [
        np.unique((wave[phase][:, None] + np.arange(width)) // 4)
        for wave in addresses.reshape(-1, 64)
        for phase in phases
    ]
    return max(np.bincount(phase % 32).max() for phase in words)


def launch_of(name, *arrays, schedule=None, **scalars):
    """A split matmul's second launch only adds the parts."""
    job = KERNELS[name].using(target="hip", profile="cdna3", schedule=schedule).job(*arrays, **scalars)
    return backend("hip").kernels(job)[0].launches[0]


def read_widths_and_cycles(launch):
    assert launch.shared_bytes <= 65536
    offsets = {one.array.name: one.offset for one in launch.buffers if one.array.name.endswith("_stages")}
    found = list(accesses(launch.body, {"thread_index": np.arange(launch.threads)}, offsets))
    return {width for is_read, width, _ in found if is_read}, max(cycles(*access) for access in found)


def matmul(dtype, orders, size=4096):
    return launch_of("matmul", *(np.empty((size, size), dtype, order=order) for order in orders))


@pytest.mark.parametrize("size", [512, 2048, 4096])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.float8_e4m3fnuz])
def test_matmul_reads_16_bytes_a_lane_and_has_no_conflict(dtype, orders, size):
    assert read_widths_and_cycles(matmul(dtype, orders, size)) == ({16}, 1)


@pytest.mark.parametrize("depth", [64, 96, 128])
def test_attention_reads_16_bytes_a_lane_and_has_no_conflict(depth):
    arrays = [np.empty((4, 32, 4096, depth), ml_dtypes.bfloat16)] * 3
    assert read_widths_and_cycles(launch_of("attention", *arrays, scale=0.1, causal=True)) == ({16}, 1)


def test_the_model_sees_the_conflicts_of_an_unswizzled_tile(monkeypatch):
    monkeypatch.setattr(copies, "choose_swizzle", lambda *_: ())
    assert read_widths_and_cycles(matmul(np.float16, "CF"))[1] == 4


@pytest.mark.parametrize(("m", "n"), [(8192, 8192), (5000, 7000), (300, 600)])
def test_every_tile_is_visited_once_and_a_die_gets_neighbours(m, n):
    square = Schedule(tiles={"i": 256, "j": 256})
    launch = launch_of("matmul", np.empty((m, 64), np.float16), np.empty((64, n), np.float16), schedule=square)
    rows, columns = (int(part.split()[-1]) for part in launch.summary.split(",")[:2])
    blocks = -(-m // rows) * -(-n // columns)
    names = {"m": m, "n": n, "block_index": np.arange(blocks), "thread_index": 0}
    for statement in launch.body:
        if "j" not in names and isinstance(statement, st.Declare):
            names[statement.variable.name] = evaluate(statement.value, names)
    corners = list(zip(names["i"], names["j"], strict=True))
    assert sorted(corners) == [(i, j) for i in range(0, m, rows) for j in range(0, n, columns)]
    # Blocks go to the 8 dies in turn. In the plain order, the first 32 of a die would load 33 strips of the operands.
    for die in range(8):
        assert sum(len(set(along)) for along in zip(*corners[die:256:8], strict=True)) <= 12
