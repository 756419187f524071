"""The source model against GCC's preprocessor, and against any text at all."""

import random
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.porting import make_files, portkit

from portkit.translators.frontend.model import Source
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.tokens import lex

PIECES = [
    "\n",
    "\n",
    "\n",
    "(",
    ")",
    "(",
    ")",
    "{",
    "}",
    "{",
    "}",
    "[",
    "]",
    ";",
    ";",
    ",",
    "<",
    ">",
    "<<",
    ">>",
    "<<<",
    ">>>",
    "::",
    ".",
    "->",
    "*",
    "&",
    "=",
    "?",
    ":",
    "#",
    "##",
    "\\\n",
    '"',
    "'",
    "/*",
    "*/",
    "//",
    'R"(',
    "1",
    "64",
    "0x",
    "x",
    "y",
    "M",
    "\n#if",
    "\n#ifdef",
    "\n#else",
    "\n#elif",
    "\n#endif",
    "\n#define",
    "\n#define",
    "M(",
    "\n#include",
    "\n#undef",
    "defined",
    "<cuda.h>",
    "...",
    "if",
    "else",
    "for",
    "while",
    "do",
    "switch",
    "case",
    "return",
    "struct",
    "enum",
    "namespace",
    "using",
    "template",
    "typedef",
    "sizeof",
    "volatile",
    "asm",
    "__global__",
    "__device__",
    "__shared__",
    "threadIdx.x",
    "warpSize",
    "__syncthreads()",
    "__shfl_sync(",
    "atomicCAS(",
    "cudaMalloc",
    "cuda",
    "cub",
    "cub::",
    "WarpScan",
    "sync",
    "cudaFuncSetAttribute(",
    "__CUDA_ARCH__",
    "__HIPCC__",
    "CUDART_VERSION",
    "__has_include",
    "texture",
    ".load(",
    "é",
    "\r",
    "\x0c",
]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
@settings(max_examples=200, deadline=None, derandomize=True)
def test_tokens_are_disjoint_pieces_of_any_text(text):
    tokens = lex(text)
    spans = sorted(
        (start, end, word) for start, end, word in zip(tokens.starts, tokens.ends, tokens.words, strict=True) if word
    )
    assert all(left[1] <= right[0] for left, right in pairwise(spans))
    assert all(text[start:end] == word or "\\" in text[start:end] for start, end, word in spans)


@pytest.mark.parametrize("target", ["hip", "sycl", "spec"])
@pytest.mark.slow
def test_token_soup_and_mangled_programs_never_crash(tmp_path, target):
    rng = random.Random(0)
    programs = [path.read_text().split(" ") for path in sorted((Path(__file__).parent / "cases").glob("*.cu"))]
    files = {}
    for number in range(100 if target == "spec" else 300):
        soup = " ".join(rng.choices(PIECES, k=rng.randrange(80)))
        mangled = [rng.choice(PIECES) if rng.random() < 0.04 else word for word in rng.choice(programs)]
        files[f"soup{number}.cu"] = (f"__global__ void k() {{ {soup}" if number % 2 else soup).encode()
        files[f"mangled{number}.cu"] = " ".join(mangled).encode()
    folder = make_files(tmp_path / "in", files)
    assert portkit("translate", folder, "--to", target, "--no-check", "-o", tmp_path / "out").exit_code in (0, 1)
    assert target == "spec" or {path.name for path in (tmp_path / "out").glob("*.cu")} == set(files)


def random_condition(rng, depth):
    if depth == 0:
        return rng.choice(
            ["0", "1", "7", "010", "0x1F", "A", "B", "NONE", "defined A", "defined(NONE)", "ADD(A, 2)", "CAT(1, 0)"]
        )
    left, middle, right = (random_condition(rng, depth - 1) for _ in range(3))
    operator = rng.choice(["+", "-", "*", "<", ">=", "==", "!=", "&", "|", "^", "&&", "||"])
    forms = [
        f"{left} {operator} {right}",
        f"({left}) {operator} {right}",
        f"! {left}",
        f"- {left}",
        f"({left}) / 3 % 4",
    ]
    return rng.choice([*forms, f"{left} ? {middle} : {right}"])


def test_conditions_and_expansions_agree_with_gcc():
    rng = random.Random(1)
    text = "#define A 3\n#define B A - 5\n#define ADD(x, y) x + y\n#define CAT(x, ...) x##__VA_ARGS__\n"
    text += "#define XCAT(x, y) CAT(x, y)\n#define THREE(a, b, c) a##b##c c##_t\n#define SELF SELF A\n"
    for number in range(300):
        first, second = random_condition(rng, 3), random_condition(rng, 2)
        text += f"#if {first}\nif{number}\n#elif {second}\nelif{number}\n#else\nelse{number}\n#endif\n"
    source = Source(
        text + "XCAT(cu, A) CAT(cu, A) THREE(p q, , r s) THREE(cuda, Mal, loc) SELF CAT(A, DD)(1, (2, 3))\n"
    )
    reading = Preprocessor([source], (), lambda *_: ()).read(source, {})
    ours = reading.text.words[reading.tokens.start : reading.tokens.stop]
    theirs = Source(subprocess.run(["cpp", "-P"], input=source.text, capture_output=True, text=True, check=True).stdout)
    assert ours == [theirs.words[token] for token in theirs.code]
