"""A spec whose result depends on its tiles is refused at the line marked `# !`. Its right forms compile."""

import re
import textwrap

import numpy as np
import pytest

import portkit as pk
from portkit.checking.case_check import CaseCheck
from portkit.checking.plan import make_plan
from portkit.checking.recipes import Pins
from portkit.checking.subjects import InterpreterSubject
from portkit.ir import interpreter
from portkit.language import frontend
from portkit.testing.random_specs import define, generate

ROWS = ("m n -> m", "x, out")
SAME = ("m n -> m n", "x, out")
PLACES = ("m n -> m:i64", "x, out")
VECTOR = ("n!", "x")
SQUARE = ("n n!", "x")


def kernel_of(signature, parameters, body):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    source = f'import math\nimport portkit as pk\n@pk.kernel("{signature}")\ndef spec({parameters}):\n{lines}\n'
    return define(source, "spec")


def program_of(kernel):
    return frontend.build_program(kernel.spec, {t.name: t.dtype or pk.f32 for t in kernel.spec.tensors}, {})


def in_grid(*lines):
    return "for i, j in pk.grid(*x.shape):\n" + "".join(f"    {line}\n" for line in lines)


def in_loop(start, *lines, end="out[i] = total"):
    body = "".join(f"        {line}\n" for line in lines)
    return f"for i in pk.grid(x.shape[0]):\n    {start}\n    for j in pk.tiles(x.shape[1]):\n{body}    {end}\n"


def along(line, extent="x.shape[0]"):
    return f"n = x.shape[0]\nfor i in pk.grid({extent}):\n    {line}\n"


ONLINE = ("top, total = -math.inf, 0.0", "new = pk.maximum(top, x[i, j].max(1))")
BEST = ("best, total = -math.inf, 0", "top = x[i, j].max(1)")
CAUSAL = """
for i in pk.grid(x.shape[0]):
    total = pk.zeros(i)
    for j in pk.tiles(i.stop):{mark}
        total += pk.sum({term}, axis=1)
    out[i] = total
"""

MISTAKES = {
    "softmax in a 2-D grid": (*SAME, in_grid("e = pk.exp(x[i, j])", "out[i, j] = e / e.sum(1, keepdims=True)  # !")),
    "a row's maximum in a 2-D grid": (*ROWS, in_grid("out[i] = x[i, j].max(1)  # !")),
    "a scan in a grid": (*SAME, in_grid("out[i, j] = pk.cumsum(x[i, j], axis=0)  # !")),
    "an argmax in a grid": (*PLACES, in_grid("out[i] = j.start + x[i, j].argmax(1)  # !")),
    "a mask of maxima": (*SAME, in_grid("out[i, j] = pk.where(x[i, j] == x[i, j].max(0), 1.0, 0.0)  # !")),
    "a gather at an argmax": (*ROWS, in_grid("out[i] = x[0, x[i, j].argmax(1)]  # !")),
    "a dot along a grid's axis": (*ROWS, in_grid("out[i] = x[i, j] @ x[0, j]  # !")),
    "atomic maxima": (*ROWS, in_grid("pk.atomic_add(out, i, x[i, j].max(1))  # !")),
    "atomic roots of sums": (*ROWS, in_grid("pk.atomic_add(out, i, pk.sqrt(x[i, j].sum(1)))  # !")),
    "an atomic bias": (*ROWS, in_grid("pk.atomic_add(out, i, x[i, j].sum(1))", "pk.atomic_add(out, i, 1.0)  # !")),
    "a sum through memory": ("m n, m!", "x, out", in_grid("out[i] += x[i, j].sum(1)  # !")),
    "an update of an unset output": (*ROWS, in_loop("pass", "out[i] += x[i, j].sum(1)  # !", end="")),
    "the last tile's sum": (*ROWS, in_loop("total = 0.0", "total = x[i, j].sum(1)  # !")),
    "the last tile's sum, stored": (*ROWS, in_loop("pass", "out[i] = x[i, j].sum(1)  # !", end="")),
    "a dot with no accumulator": (*ROWS, in_loop("total = 0.0", "total = x[i, j] @ x[0, j]  # !")),
    "a sum of maxima": (*ROWS, in_loop("total = 0.0", "total += x[i, j].max(1)  # !")),
    "a maximum of sums": (*ROWS, in_loop("total = 0.0", "total = pk.maximum(total, x[i, j].sum(1))  # !")),
    "a sum of means": (*ROWS, in_loop("total = 0.0", "total += x[i, j].sum(1) / (j.stop - j.start)  # !")),
    "a decay a tile": (*ROWS, in_loop("total = 0.0", "total = 0.9 * total + x[i, j].sum(1)  # !")),
    "a scan with no carry": (*SAME, in_loop("pass", "out[i, j] = pk.cumsum(x[i, j], axis=1)  # !", end="")),
    "a scan that carries too early": (
        *SAME,
        in_loop("t = 0.0", "t += x[i, j].sum(1, keepdims=True)", "out[i, j] = t + x[i, j].cumsum(1)  # !", end=""),
    ),
    "a running total as a divisor": (
        *SAME,
        in_loop("t = 0.0", "t += x[i, j].sum(1, keepdims=True)", "out[i, j] = x[i, j] / t  # !", end=""),
    ),
    "online softmax with no rescaling": (
        *ROWS,
        in_loop(*ONLINE, "total += pk.exp(x[i, j] - new[:, None]).sum(1)  # !", "top = new"),
    ),
    "an argmax with no offset": (
        *PLACES,
        in_loop(*BEST, "total = pk.where(top > best, x[i, j].argmax(1), total)  # !", "best = pk.maximum(best, top)"),
    ),
    "a causal bound with no mask": ("n -> n", "x, out", CAUSAL.format(mark="  # !", term="x[None, j]")),
    "a position within the tile": (*SAME, in_grid("out[i, j] = x[i, j] + (j.index - j.start)  # !")),
    "a one-hot store": ("n:i64 -> n 4:f32", "x, out", along("out[i, x[i]] = 1.0  # !")),
    "a diagonal": ("n -> n n", "x, out", along("out[i, i] = x[i]  # !")),
    "a confusion matrix": ("n:i64 -> 4 4", "x, out", along("pk.atomic_add(out, (x[i], x[i + 1]), 1)  # !")),
    "a difference in place": (*VECTOR, along("x[i] = x[i] - x[i - 1]  # !")),
    "a shift in place": (*VECTOR, along("x[i] = x[i + 1]  # !")),
    "a far shift in place": (*VECTOR, along("x[i] = x[i + 1000]  # !")),
    "a shift by a scalar": ("n!", "x, *, lag: int", along("x[i] += x[i - lag]  # !")),
    "a reversal in place": (*VECTOR, along("x[i] = x[n - 1 - i.index]  # !")),
    "a division by the first": (*VECTOR, along("x[i] = x[i] / x[0]  # !")),
    "a normalisation in place": (*VECTOR, along("x[i] = x[i] / x[:].sum()  # !")),
    "a recurrence over blocks": (*VECTOR, along("x[i] += x[i - 1]  # !", "pk.each(n)")),
    "a recurrence over tiles": (*VECTOR, "for i in pk.tiles(x.shape[0]):\n    x[i] += x[i - 1]  # !"),
    "a permutation in place": ("n!, n:i32", "x, order", along("x[i] = x[order[i]]  # !")),
    "a lost update": ("n, ()!", "x, out", along("out[()] += x[i]  # !", "pk.each(n)")),
    "a transpose in place": (*SQUARE, in_grid("x[i, j] = x[j, i].T  # !")),
    "a stencil in place": (*SQUARE, in_grid("x[i, j] = (x[i - 1, j] + x[i + 1, j]) / 2  # !")),
    "under a requirement": (*VECTOR, "pk.require(x.shape[0] % 128 == 0)\n" + along("x[i] -= x[i - 1]  # !")),
    "through scratch": (
        "n -> n",
        "x, out",
        "s = pk.scratch(len(x))\n" + along("s[i] = x[i].cumsum(0)  # !") + along("out[i] = s[i]"),
    ),
}

VALID = {
    "atomic sums": (*ROWS, in_grid("pk.atomic_add(out, i, x[i, j].sum(1) / x.shape[1])")),
    "a count by edges": (*ROWS, in_loop("total = 0", "total += j.stop - j.start")),
    "a sum through memory, in order": (*ROWS, in_loop("out[i] = 0.0", "out[i] += x[i, j].sum(1)", end="")),
    "online softmax": (
        *ROWS,
        in_loop(*ONLINE, "total = total * pk.exp(top - new) + pk.exp(x[i, j] - new[:, None]).sum(1)", "top = new"),
    ),
    "a log-sum-exp of each tile's": (
        *ROWS,
        in_loop(
            "total = -math.inf",
            "top = x[i, j].max(1)",
            "part = top + pk.log(pk.exp(x[i, j] - top[:, None]).sum(1))",
            "total = pk.log(pk.exp(total) + pk.exp(part))",
        ),
    ),
    "a merged variance": (
        *ROWS,
        in_loop(
            "mean, total = 0.0, 0.0",
            "count = j.stop - j.start",
            "own = x[i, j].sum(1) / count",
            "total += ((x[i, j] - own[:, None]) ** 2).sum(1) + (own - mean) ** 2 * j.start * count / j.stop",
            "mean += (own - mean) * count / j.stop",
        ),
    ),
    "a carried argmax": (
        *PLACES,
        in_loop(
            *BEST, "total = pk.where(top > best, j.start + x[i, j].argmax(1), total)", "best = pk.maximum(best, top)"
        ),
    ),
    "a scan that carries its last element": (
        *SAME,
        in_loop(
            "t = 0.0",
            "running = t + x[i, j].cumsum(1)",
            "out[i, j] = running",
            "t = pk.where(j.index == j.stop - 1, running, 0.0).sum(1, keepdims=True)",
            end="",
        ),
    ),
    "a moving average in chunks": (
        *SAME,
        in_loop(
            "t = pk.zeros(i, 1)",
            "lag = j.index[None, :] - j.index[:, None]",
            "y = x[i, j] @ pk.where(lag >= 0, 0.9**lag, 0.0) + t * 0.9 ** (j.index - j.start + 1)",
            "out[i, j] = y",
            "t = pk.where(j.index == j.stop - 1, y, 0.0).sum(1, keepdims=True)",
            end="",
        ),
    ),
    "the last element": (*ROWS, in_loop("total = 0.0", "total = pk.where(j.index == j.stop - 1, x[i, j], 0).sum(1)")),
    "skipped tiles of zeros": (
        *ROWS,
        in_loop("total = 0.0", "if x[i, j].max() > 0.9:", "    total += (x[i, j] > 0.9).sum(1)"),
    ),
    "a flag": ("m n, ()!", "x, out", in_grid("if (x[i, j] > 0.9).sum() > 0:", "    out[()] = 1")),
    "a masked causal bound": ("n -> n", "x, out", CAUSAL.format(mark="", term="x[j] * (j.index <= i.index[:, None])")),
    "a swap of halves": (*VECTOR, along("x[i], x[n - 1 - i.index] = x[n - 1 - i.index], x[i]", "n // 2")),
    "a fold of one half onto the other": (*VECTOR, along("x[i] += x[i + n // 2]", "n // 2")),
    "evens from odds": (*VECTOR, along("x[2 * i.index] = x[2 * i.index + 1]", "n // 2")),
    "the rest over the first": (*VECTOR, along("x[i + 1] /= x[0]", "n - 1")),
    "a copy that its scalars keep apart": (
        "n!",
        "x, *, to: int, at: int, count: int",
        along("x[i + to] = x[i + at]", "count"),
    ),
    "a copy of blocks": (
        "p d!, n:i32, n:i32",
        "x, to, at",
        "for i in pk.grid(len(to)):\n    x[to[i], :] = x[at[i], :]",
    ),
    "an update of chosen rows": ("p d!, n:i32", "x, ids", "for i in pk.grid(len(ids)):\n    x[ids[i], :] *= 2"),
    "red and black": (
        *SQUARE,
        in_grid("x[i, j] = pk.where((i.index[:, None] + j.index) % 2 == 0, x[i - 1, j] + x[i, j + 1], x[i, j])"),
    ),
    "a recurrence in order": (
        *SAME,
        "for i in pk.grid(len(x)):\n    for t in range(x.shape[1]):\n        out[i, t] = out[i, t - 1] + x[i, t]",
    ),
    "a scatter that collides": (
        *ROWS,
        in_loop("total = 0.0", "total += x[i, j].sum(1)", end="out[x[i, :].argmax(1)] = total"),
    ),
    "lengths that descend": (
        "m n, m:i32 -> m",
        "x, lengths, out",
        """
        for i in pk.grid(len(x)):
            total = pk.zeros(i)
            for t in range(lengths[i.start]):
                total += pk.where(t < lengths[i], x[i, t], 0.0)
            out[i] = total
        """,
    ),
    "a grid of one": ("n -> 1", "x, out", "for i in pk.grid(1):\n    out[i] = x[i].sum()"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_refused_at_its_line(name):
    with pytest.raises(pk.SpecError) as caught:
        program_of(kernel_of(*MISTAKES[name]))
    assert caught.value.diagnostic.location.text.endswith("# !"), caught.value
    assert caught.value.diagnostic.help


@pytest.mark.parametrize("name", VALID)
def test_a_right_form_compiles(name):
    assert program_of(kernel_of(*VALID[name])).grids


def test_the_error_for_a_paired_store_gives_its_form():
    with pytest.raises(pk.SpecError, match=r"paired store, write `pk.scatter\(out, "):
        program_of(kernel_of(*MISTAKES["a one-hot store"]))


def fails_quick_check(kernel):
    subject = InterpreterSubject()
    return bool(CaseCheck(make_plan(kernel, Pins(), quick=True), subject, subject.open(None)).run(shrink=False).failure)


@pytest.mark.parametrize(
    "spec",
    [
        (*ROWS, in_loop("total = 0.0", "total += x[i, j].sum(1) + (j.start > 10)")),
        (*VECTOR, along("x[i] += pk.where(x[i] < 0, x[i - 1], 0.0)", "pk.each(n)")),
    ],
)
def test_a_quick_check_decides_what_the_analysis_cannot(spec):
    kernel = kernel_of(*spec)
    program_of(kernel)
    assert fails_quick_check(kernel)


# Each turns a right form of the random specs into a mistake that people make.
INJECTIONS = [
    (r"= v\d+\[\.\.\., None\] \+ pk\.cumsum", "= pk.cumsum"),
    (r"\+= (pk\.(sum|dot)\()", r"= \1"),
    (r"\+= pk\.sum\(", "+= pk.max("),
    (r"pk\.m(?:ax|in)imum\(v\d+, (pk\.m(?:ax|in)\(.*)\)$", r"\1"),
    (r"pk\.m(?:ax|in)imum\((v\d+), pk\.m(?:ax|in)\(", r"pk.maximum(\1, pk.sum("),
    (r"(pk\.dot\(.*), v\d+\)$", r"\1)"),
    (r"(out\d+\[i\d+\] = )(v\d+)$", r"\1\2 - pk.max(\2)"),
    (r"(out\d+\[.*i\d+\] = )(v\d+)$", r"\1pk.cumsum(\2, axis=-1)"),
    (r"(out\d+\[.*i\d+\] = )(v\d+)$", r"\1pk.argmax(\2, axis=-1, keepdims=True)"),
    (r"(state\d+)\[(.*i\d+)\] \+= (v\d+)$", r"\1[\2] += \1[\2 - 1] + \3"),
    (r"pk\.where\(i\d+\.index\b.*?, (v\d+), 0\)", r"\1 + pk.zeros(1, 1)"),
]


def mutants(spec):
    for pattern, replacement in INJECTIONS:
        for match in re.finditer(pattern, spec.source, re.MULTILINE):
            yield spec.source[: match.start()] + match.expand(replacement) + spec.source[match.end() :]


def depends_on_tiles(spec, program):
    def results(tile):
        arguments = spec.arguments()
        arrays = [arguments[tensor.name] for tensor in spec.tensors]
        interpreter.run(program, arrays, {**spec.sizes, **spec.scalars}, tile=tile)
        return [np.nan_to_num(array.astype(np.float64)) for array in arrays]

    return not all(np.allclose(*pair, rtol=0.05, atol=0.05) for pair in zip(results(8), results(4096), strict=True))


@pytest.mark.slow
def test_no_injected_mistake_gives_a_wrong_answer_silently(monkeypatch):
    harmful = left_to_check = 0
    for seed in range(200):
        spec = generate(seed, depth=2)
        dtypes, constants = {tensor.name: tensor.dtype for tensor in spec.tensors}, dict(spec.program.constants)
        for source in mutants(spec):
            kernel = define(source, spec.program.name)
            with monkeypatch.context() as patch:
                patch.setattr(frontend, "require_tile_independence", lambda program: None)
                try:
                    program = frontend.build_program(kernel.spec, dtypes, constants)
                except pk.SpecError:
                    continue
            if depends_on_tiles(spec, program):
                harmful += 1
                try:
                    frontend.require_tile_independence(program)
                except pk.SpecError:
                    continue
                left_to_check += 1
                assert fails_quick_check(kernel), source
    assert harmful >= 100
    assert left_to_check <= harmful // 50
