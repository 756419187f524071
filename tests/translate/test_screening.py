"""Which functions are spared the search for floats, shifts and puns."""

import pytest
from support.porting import port

from portkit.translators.frontend.model import Source
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.program import Program
from portkit.translators.porting.screening import Screen

PROGRAM = """
    typedef float real; using index = int; struct Row { real wide; int n; };
    struct Curve { __device__ real operator()(int) const { return 1; } }; struct Line : Curve {};
    enum Kind { ONE }; struct Config { int a; __device__ Config(int a) : a(a) {} };
    __device__ real gives(); __constant__ float4 vector; const auto big = 1e20;
    __device__ Config f(int n, Row row, char* raw) { int i; %s; return Config((n << 3) | ONE); }
    __global__ void k() { f; }
"""
DOUBTFUL = [
    *("i = row.wide", "i = gives()", "i = vector.x", "i = big", "i = 1e20", "i = sqrtf(n)", "i = FLT_MAX"),
    *("i = (index)library()", "i = int(library())", "i = (unsigned long)library()", "i = *(int*)raw"),
    *("i = 1 << n", "i = n << 32", "i = n << 1 + n", "i >>= n", "Line line; i = line(1)"),
]


@pytest.mark.parametrize("statement", DOUBTFUL)
def test_a_function_whose_words_may_hide_one_is_ported(statement, tmp_path):
    ported = port(tmp_path, PROGRAM % statement).text
    assert "portkit_arithmetic.h" in ported or "portkit_aliasing.h" in ported


def test_a_function_of_integers_is_not_parsed():
    source = Source(PROGRAM % "if (n == (2) && row.n) return Config(sizeof(int))")
    program = Program(Preprocessor([source], (), lambda *_: ()), {source: [source]})
    program.read(source, {}, on_device=True)
    (function,) = program.candidates("f", source)
    assert Screen(program).passes(function)
    assert "body" not in vars(function)
