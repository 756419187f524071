"""What the frontend makes of a spec, read from the IR's print, and where it finds a spec's source and names."""

import dataclasses
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import portkit as pk
from portkit.ir.formulas import Apply, Name, evaluate
from portkit.ir.printer import format_program
from portkit.ir.verify import InvalidProgram, verify
from portkit.language.frontend import build_program
from portkit.language.sizes import canonical
from portkit.library import matmul
from portkit.testing.random_specs import define


def program_of(kernel, dtype=pk.f32, **constants):
    spec = kernel.spec
    program = build_program(spec, {tensor.name: tensor.dtype or dtype for tensor in spec.tensors}, constants)
    verify(program)
    return program


def test_the_print_keeps_names_and_host_arithmetic_and_drops_dead_values():
    @pk.kernel("n -> n")
    def spec(x, out, *, gain: float, twice: bool):
        pk.require(gain > 0)
        scale = gain / x.shape[0]
        for i in pk.grid(x.shape[0]):
            total, unused = 0, 0
            for t in range(3):
                total += x[i + t]
                unused += pk.exp(x[i])
            out[i] = total * scale * 2 if twice else total * scale

    assert format_program(program_of(spec, pk.f16, twice=False)) == textwrap.dedent("""\
        program spec(x: input f16[n], out: output f16[n], gain: f64, twice = False):
          require gain > 0
          grid i < n:
            %0: i64 = host 0
            %1: i64 = host 3
            %2: f32 = host 0.0
            %3: f32[i] = broadcast %2
            for %t in range(%0, %1):
              %total: f32[i] = carry %3
              %4: i64[i] = positions
              %5: i64[i] = add %4, %t
              %6: f16[i] = load x[%5]
              %7: f32[i] = cast %6
              %total.1: f32[i] = add %total, %7
              next %total = %total.1
            %total.2: f32[i] = last %total
            %scale: f32 = host gain / n
            %8: f32[i] = mul %total.2, %scale
            %9: i64[i] = positions
            %10: f16[i] = cast %8
            store[i] out[%9], %10""")


def test_loops_of_one_name_get_their_own_schedule_keys():
    @pk.kernel("n! -> n")
    def spec(x, out):
        for j in pk.grid(x.shape[0]):
            x[j] += 1
        for j in pk.grid(x.shape[0]):
            out[j] = x[j - 1]

    assert [grid.indices[0].name for grid in program_of(spec).grids] == ["j", "j_2"]


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("f16 + bf16", "f32"), ("f16 * 2", "f32"), ("f32 * f64", "f64"), ("f32 * 0.5", "f32"), ("f32 * alpha", "f32"),
        ("f64 * alpha", "f64"), ("i64 + f16", "f32"), ("i8 * 0.5", "f32"), ("i32 / i32", "f32"), ("i8 + u8", "i32"),
        ("i32 + 1", "i32"), ("i32 + 2**31", "i64"), ("i32 * count", "i64"), ("u32 + 1", "u32"), ("u32 + u8", "u32"),
        ("u32 + i32", "i64"), ("u32 + -1", "i64"), ("bool + bool", "i32"), ("bool & bool", "bool"), ("~u8", "i32"),
        ("pk.exp(i32)", "f32"), ("pk.floor(i32)", "i32"), ("pk.sum(f16)", "f32"), ("pk.argmax(f16)", "i64"),
        ("pk.where(bool, f16, 0)", "f16"), ("pk.where(bool, f16, -1e30)", "f32"), ("pk.where(bool, u8, 256)", "i32"),
        ("pk.dot(u8, u8)", "f32"), ("x[slice(None)]", "f32"),
        ("pk.dot(bf16, bf16)", "f32"), ("pk.dot(i8, i8)", "i32"), ("pk.dot(f32, f32, f64[None, :].max())", "f64"),
    ],
)  # fmt: skip
def test_promotion(expression, dtype):
    names = ("f32", "f16", "bf16", "f64", "i8", "u8", "i32", "u32", "i64", "bool")
    source = f"""
import portkit as pk
@pk.kernel("n -> n")
def spec(x, out, *, alpha: float, count: int):
    {", ".join(names)} = {", ".join(f"x[:].to(pk.{name})" for name in names)}
    result = {expression}
    out[:] = result.dtype == pk.{dtype}
"""
    assert define(source, "spec")(np.zeros(1, np.float32), alpha=1.0, count=1) == 1


FORMULAS = st.recursive(
    st.sampled_from([Name("a"), Name("b")]) | st.integers(-3, 6),
    lambda parts: st.builds(Apply, st.sampled_from(["+", "-", "*", "//", "%", "min", "max"]), st.tuples(parts, parts)),
    max_leaves=8,
)


@given(FORMULAS, st.integers(-9, 30), st.integers(0, 30))
def test_a_canonical_size_has_the_same_value(formula, a, b):
    assert evaluate(canonical(formula), {"a": a, "b": b}) == evaluate(formula, {"a": a, "b": b})
    assert canonical(Apply("-", (Apply("+", (Name("b"), formula)), Name("b")))) == canonical(formula)


def test_outside_names_are_read_at_decoration():
    kernels = []
    for gain in (2, np.float32(3)):

        @pk.kernel("n -> n")
        def scaled(x: "pk.Tensor", out: "pk.Tensor", *, extra: "pk.Const[int]" = 1):
            """A docstring whose last line
            is not indented."""
            out[:] = x[:] * gain + extra  # noqa: B023

        kernels.append(scaled)
    assert [kernel(np.ones(1, np.float32)).item() for kernel in kernels] == [3, 4]


def test_a_spec_can_be_given_to_python_dash_c():
    script = """
import numpy as np, portkit as pk
@pk.kernel("n -> n")
def double(x, out):
    out[:] = 2 * x[:]
print(double(np.arange(3)))"""
    assert subprocess.check_output([sys.executable, "-c", script, "an argument"], text=True) == "[0 2 4]\n"


def test_the_verifier_refuses_broken_programs():
    program = program_of(matmul)
    (grid,) = program.grids
    for grids, fault in [
        ((grid, grid), "defined twice"),
        ((dataclasses.replace(grid, body=grid.body[1:]),), "not in scope"),
        ((dataclasses.replace(grid, extents=(Name("q"), 1)),), "host lacks"),
    ]:
        with pytest.raises(InvalidProgram, match=fault):
            verify(dataclasses.replace(program, grids=grids))
