"""Every mistake is a SpecError that says what is wrong, puts its carets under it, and gives a remedy."""

import textwrap

import pytest

import portkit as pk
from portkit.language.frontend import build_program
from portkit.testing.random_specs import define

TEMPLATE = """\
import math
import numpy as np
import portkit as pk

TABLE = np.arange(3)

def plain(x):
    return x

@pk.inline
def endless(x):
    return endless(x)

@pk.inline
def first_of_first(first, then):
    return first[0]

@pk.inline
def mismatched(a, b):
    return a.T + b

@pk.kernel("m n, k, m:i32 -> m n")
def spec(x, y, ids, out, *, alpha: float, count: int):
    m, n = x.shape
{top}
    for i, j in pk.grid(m, n):
{grid}
"""

# The code, with the span that the carets must cover between « and », and a part of the message.
IN_A_GRID = [
    ("out[i, j] = «x[i, j] + x[j, i]»", "tiles of different loops"),
    ("out[i, j] = «x[i, :] + y[:]»", "sizes `n` and `k`"),
    ("out[i, j] = «x[i, j] + x[i, :]»", "a loop's tile and the other a whole axis"),
    ("«out[i, j]» = x[i, j].T", "does not fit"),
    ("«out[i, 0]» = x[i, j]", "does not fit"),
    ("«x[i, j]» = 1", "is an input"),
    ("out[i, j] = «x[i, j, 0]»", "has 2 axes"),
    ("out[i, j] = «x[i, alpha]»", "must be an integer"),
    ("out[i, j] = «x[i, n / 2]»", "must be an integer"),
    ("out[i, j] = «y[x[i, j] > 0]»", "must be an integer"),
    ("out[i, j] = «x[i, ids[i][:, None]]»", "cannot stand beside"),
    ("out[i, j] = «x[i, -1]»[:, None]", "do not wrap"),
    ("«out[-2, j]» = 1", "do not wrap"),
    ("out[i, j] = «x[-m, j]»", "do not wrap"),
    ("out[i, j] = «pk.gather(y, -1)»", "do not wrap"),
    ("out[i, j] = «x[i, -(n // 2) :]»", "would not wrap"),
    ("«pk.scatter(out, i, 1.0)»", "pk.scatter got 1 indices"),
    ("out[i, j] = «x[i, -3:]»", "would not wrap"),
    ("out[i, j] = «x[i, ids[0]:]»", "sizes and parameters"),
    ("out[i, j] = «x[i, j][0]»", "needs a whole axis"),
    ("out[i, j] = «x + 1»", "tensor `x` is not a tile"),
    ("out[i, j] = x[«i * 2», j]", "tile index `i` is not"),
    ("out[i, j] = x[«i + j», j]", "tile index `i` is not"),
    ("out[i, j] = x[«i + ids[i]», j]", "must be a scalar"),
    ("out[i, j] = «1 / x[i, j].shape[0]»", "length of the tile"),
    ("out[i, j] = «TABLE * 2»", "ndarray"),
    ("out[i, j] = «nothing»", "not defined"),
    ("out[i, j] = «pk.expp»(1)", "has no `expp`"),
    ("out[i, j] = «x[i, j].exp»()", "has no `exp`"),
    ("out[i, j] = «np.exp(x[i, j])»", "cannot call `exp`"),
    ("out[i, j] = «plain(x[i, j])»", "cannot call `plain`"),
    ("out[i, j] = «math.gamma(alpha)»", "compile-time"),
    ("out[i, j] = «math.sqrt(-1)»", "failed"),
    ("out[i, j] = «1 // 0»", "divides by zero"),
    ("out[i, j] = «max(x[i, j])»", "several values"),
    ("out[i, j] = «pk.max(x[i, j], x[i, j])»", "reduces one tile"),
    ("out[i, j] = «pk.sum(x[i, j], axis=2)»", "no axis 2"),
    ("out[i, j] = «pk.sum(x[i, j], axis=count)»", "compile time"),
    ("out[i, j] = «pk.sum(x[i, j], dim=1)»", "bad call"),
    ("out[i, j] = «pk.cumsum(x[i, j])»", "one axis"),
    ("out[i, j] = «pk.dot(x[i, j], x[i, j])»", "cannot contract"),
    ("out[i, j] = «pk.dot(x[i, :], x[j, :].T.to(pk.f16))»", "one dtype"),
    ("out[i, j] = «pk.dot(x[i, :], x[j, :].T, pk.zeros(j, i))»", "does not fit"),
    ("out[i, j] = «pk.dot(x[i, :], x[j, :].T, precision='fast')»", "precision"),
    ("out[i, j] = «pk.gather(x, (ids[i],))»", "2 axes"),
    ("out[i, j] = «pk.zeros(ids[0])»", "sizes and parameters"),
    ("out[i, j] = «pk.zeros(i, j, pk.f32)»", "keyword-only"),
    ("out[i, j] = «pk.uniform(alpha, 1)»", "must be an integer"),
    ("out[i, j] = «x[i, j].to(np.float16)»", "not a dtype"),
    ("out[i, j] = «x[i, j].view(pk.i16)»", "differ in width"),
    ("out[i, j] = x[i, j] > «0 & x[i, j]» < 1", "takes integers"),
    ("out[i, j] = «ids[0] * 2**64»", "64 bits"),
    ("out[i, j] = «3 ** ids[0]»", "compile time"),
    ("out[i, j] = «x[i, j] > 0» and x[i, j] < 1", "must be a scalar"),
    ("out[i, j] = 1 if «x[i, j] > 0» else 0", "must be a scalar"),
    ("out[i, j] = («x if alpha > 0 else y»)[0]", "cannot choose"),
    ("«out[i, j]» = 'one'", "not a tile"),
    ("out[i, j] = «[v for v in (1, 2)]»", "comprehension"),
    ("f = «lambda v: v»", "lambda"),
    ("«a, b, c» = x.shape", "3 names"),
    ("v = «x.shape[2]»", "no item 2"),
    ("«out» = x[i, j]", "writes nothing"),
    ("v = x[i, j]\n«v[0]» = 1", "needs a whole axis"),
    ("«x.shape[0]» = 1", "cannot be changed"),
    ("v = x[i, :]\n«v[:, ids[:]]» = 1", "scalars and slices"),
    ("v = x[i, :]\n«v[:, :2]» = v", "does not fit"),
    ("v = «x[i, :][:, -1]»", "do not wrap"),
    ("v = «x[i, :4][:, 4]»", "past the end"),
    ("v = «x[i, j].reshape(i, -1, 2)»", "cannot be reshaped"),
    ("v = «x[i, :6].reshape(i, 4, 2)»", "cannot be reshaped"),
    ("v = «x[i, :6].reshape(i, -1, 4)»", "does not divide"),
    ("v = «x[i, :].reshape(i, -1, -1)»", "one -1"),
    ("v = «x[i, :].transpose(0)»", "2 axes to transpose"),
    ("v = «pk.concatenate((x[i, :], x[i, :]))»", "needs a whole axis"),
    ("v = «pk.concatenate((x[i, :], y[:]), axis=1)»", "one rank"),
    ("v = «pk.stack(x[i, :])»", "tuple of tiles"),
    ("v = «pk.stack((y[:], y[:]), axis=2)»", "along axis 2"),
    ("v = «pk.take_along_axis(x[i, :], ids[i], axis=1)»", "as many axes"),
    ("v = «pk.take_along_axis(x[i, :], x[i, :], axis=1)»", "must be an integer"),
    ("v = «pk.sort(x[i, j])»", "needs a whole axis"),
    ("v = «pk.topk(x[i, :4], 5)»", "no 5 greatest"),
    ("v = «pk.topk(x[i, :], ids[0])»", "sizes and parameters"),
    ("v = «pk.scan(x[i, :], pk.maximum)»", "function first"),
    ("v = «pk.scan(plain, y[:])»", "cannot call `plain`"),
    ("v = «pk.reduce(first_of_first, (y[:], y[:]))»", "a tuple of 2 elements"),
    ("«out[i, j] = pk.scan(pk.maximum, x[i, j], axis=1)»", "only one tile"),
    ("«out[i, j] = pk.mean(x[i, j], axis=1, keepdims=True)»", "only one tile"),
    ("v = «pk.load(x, (i, j), other=y[:])»", "does not fit"),
    ("pk.atomic_add(out, (i, j), 1)\n«pk.atomic_max(out, (i, j), 1)»", "written by both"),
    ("v = «pk.zeros(i, dtype=pk.e2m1)»", "own tensors"),
    ("v = «TABLE[x[i, j]]»", "must be an integer"),
    ("v = «x[i, :, None] @ x[j, None, :]»", "do not combine"),
    ("«pk.exp(x[i, j])»", "not used"),
    ("«print(x[i, j])»", "cannot call `print`"),
    ("«total» += 1", "before it is set"),
    ("«m» += 1", "every program"),
    ("if «x[i, j] > 0»:\n    pass", "must be a scalar"),
    ("if alpha > 0:\n    v = 1\nout[i, j] = «v»", "only one branch"),
    ("v = x[i, 0]\nif alpha > 0:\n    v = x[0, j]\nout[i, j] = «v»", "in one branch"),
    ("for k in range(count):\n    v = 1\nout[i, j] = «v»", "only inside a loop"),
    ("for k in pk.tiles(n):\n    pass\nout[i, j] = x[i, «k»]", "has ended"),
    ("v = 0\nfor k in pk.tiles(n):\n    v = «v» + x[i, k]", "before the loop"),
    ("for «a, b» in pk.tiles(n):\n    pass", "1 index"),
    ("for k in «pk.tiles(alpha)»:\n    pass", "must be an integer"),
    ("for k in «range(0, n, 0)»:\n    pass", "cannot be zero"),
    ("for k in «pk.each(n)»:\n    pass", "only for pk.grid"),
    ("for k in «x»:\n    pass", "looped over"),
    ("for k in «pk.grid(n)»:\n    pass", "top level"),
    ("«break»", "no order"),
    ("«for k in pk.tiles(n):»\n    out[i, k] = 1\n    if pk.any(y[k] > 0):\n        break", "`break`"),
    ("for k in range(n):\n    v = «(x, y)[k]»", "compile time"),
    ("«while True:»\n    pass", "can end it"),
    ("while «x[i, j] > 0»:\n    pass", "must be a scalar"),
    ("«assert m > 0»", "`assert`"),
    ("«return»", "inside a loop"),
    ("work = «pk.scratch(4)»", "top level"),
    ("«pk.atomic_add(out[i, j], (i, j), 1)»", "takes a tensor"),
    ("é = 'é'; out[i, j] = «y.size»", "has no `size`"),
]
AT_THE_TOP = [
    ("«pk.require(ids[0] > 0)»", "before the launch"),
    ("if count > 0:\n    «pk.require(m > 0)»", "cannot be inside"),
    ("if count > 0:\n    for r in «pk.grid(m)»:\n        pass", "top level"),
    ("for r in «pk.grid(x.shape)»:\n    pass", "own argument"),
    ("for «r» in pk.grid(m, n):\n    pass", "2 indices"),
    ("for r in pk.grid(m):\n    v = x[r, 0]\nout[0, 0] = «v»", "each program"),
    ("work = pk.scratch(4, pk.i8)\n«pk.atomic_add(work, 0, 1)»", "cannot add"),
    ("«return x[0, 0]»", "returns nothing"),
]
DECLARATIONS = [
    ('@pk.kernel("«n, n -> n»")\ndef spec(x, out): pass', "describes 3 tensors"),
    ('@pk.kernel("«n, n»")\ndef spec(x, out): pass', "no output"),
    ('@pk.kernel("n -> «k»")\ndef spec(x, out): pass', "no input has the axis `k`"),
    ('@pk.kernel("n:«f33» -> n")\ndef spec(x, out): pass', "not a dtype"),
    ('@pk.kernel("n -> «n!»")\ndef spec(x, out): pass', "marks an input"),
    ('@pk.kernel("n -> n«/»2")\ndef spec(x, out): pass', "needs an axis"),
    ('@pk.kernel("n -> n//«0»")\ndef spec(x, out): pass', "divides by zero"),
    ('@pk.kernel("n -> n «->» n")\ndef spec(x, out): pass', "unexpected"),
    ('@pk.kernel("«n» -> n")\ndef spec(x, out, *, n: float): pass', "float parameter"),
    ('@pk.kernel("n -> n")\ndef spec(x, out, «eps: float»): pass', "keyword-only"),
    ('@pk.kernel("n -> n")\ndef spec(x, out, *, «mode: str»): pass', "annotations"),
    ('@pk.kernel("n -> n")\ndef spec(x, out, *, «k: int» = 0.5): pass', "default"),
    ('@pk.kernel("n -> n")\ndef spec(x, *«rest»): pass', "* or **"),
    ('@pk.kernel("... n «...» -> n")\ndef spec(x, out): pass', "only one `...`"),
    ('@pk.kernel("n -> «... n»")\ndef spec(x, out): pass', "no input has"),
    ('@pk.kernel("*rows n -> «rows n»")\ndef spec(x, out): pass', "any number of axes"),
    ('@pk.kernel("«n?» -> n")\ndef spec(x, out): pass', "first input cannot be optional"),
    ('@pk.kernel("n -> «n?»")\ndef spec(x, out): pass', "output cannot be optional"),
    ('@pk.kernel("«...:u4» -> ...")\ndef spec(x, out): pass', "packed along"),
    ("@pk.kernel\n«def spec(x, out): pass»", "needs a signature"),
]


def in_template(top="", grid="pass"):
    return TEMPLATE.format(top=textwrap.indent(top, " " * 4), grid=textwrap.indent(grid, " " * 8))


def assert_refused(marked, message):
    with pytest.raises(pk.SpecError) as caught:
        spec = define(marked.replace("«", "").replace("»", ""), "spec").spec
        build_program(spec, {tensor.name: tensor.dtype or pk.f32 for tensor in spec.tensors}, {})
    diagnostic = caught.value.diagnostic
    assert message in diagnostic.message
    assert diagnostic.help
    ((number, line),) = [(number, line) for number, line in enumerate(marked.splitlines(), 1) if "«" in line]
    place = diagnostic.location
    start, stop = place.column - 1, place.column - 1 + place.width
    assert (place.line, f"{place.text[:start]}«{place.text[start:stop]}»{place.text[stop:]}") == (number, line)


@pytest.mark.parametrize(("code", "message"), IN_A_GRID)
def test_a_mistake_in_a_grid(code, message):
    assert_refused(in_template(grid=code), message)


@pytest.mark.parametrize(("code", "message"), AT_THE_TOP)
def test_a_mistake_at_the_top_level(code, message):
    assert_refused(in_template(top=code), message)


@pytest.mark.parametrize(("code", "message"), DECLARATIONS)
def test_a_mistake_in_the_declaration(code, message):
    assert_refused(f"import portkit as pk\n{code}\n", message)


@pytest.mark.parametrize(
    ("call", "culprit", "message"),
    [("mismatched(x[i, j], x[i, j])", "a.T + b", "do not combine"), ("endless(1)", "endless(x)", "without end")],
)
def test_a_mistake_in_an_inline_function_is_shown_there(call, culprit, message):
    source = in_template(grid=f"out[i, j] = {call}")
    assert_refused(source.replace(f"return {culprit}", f"return «{culprit}»"), message)


def test_the_language_says_so_when_used_outside_a_spec():
    with pytest.raises(pk.SpecError, match=r"pk.exp can only be used inside a spec\n.*pk.exp\(1.0\)"):
        pk.exp(1.0)


def test_a_function_without_source_is_refused():
    with pytest.raises(pk.SpecError, match="cannot be read"):
        exec('@pk.kernel("n -> n")\ndef spec(x, out): pass', {"pk": pk})
