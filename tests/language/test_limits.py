"""A spec that nests too deeply is refused in words, wherever the compiler meets it."""

import numpy as np
import pytest

import portkit as pk
from portkit.backends.protocol import backend
from portkit.testing.random_specs import define

BODIES = {
    "a sum": lambda n: ["out[i] = " + " + ".join(["x[i]"] * n)],
    "conditions": lambda n: ["out[i] = " + " and ".join(f"x[{t}] > 0" for t in range(n))],
    "branches": lambda n: [
        "v = 0",
        "if c == 0: v = 1",
        *(f"elif c == {t}: v = {t}" for t in range(1, n)),
        "out[i] = v",
    ],
    "exits": lambda n: [*(f"if c == {t}: continue" for t in range(n)), "out[i] = 1"],
    "a scalar": lambda n: ["v = c", *["v = v // 2 + c"] * n, "out[i] = x[i + v]"],
    "an index": lambda n: ["v = i.index", *["v = v + 1"] * n, "out[i] = x[v]"],
}


def render(body, target, signature="n -> n"):
    lines = [f'@pk.kernel("{signature}")', "def spec(x, out, *, c: int = 1):", " for i in pk.grid(len(x)):"]
    kernel = define("\n".join(["import portkit as pk", *lines, *(f"  {line}" for line in body)]), "spec")
    return backend(target).render([kernel.using(target=target).job(np.ones(9, np.float32))])


@pytest.mark.parametrize("target", ["cuda", "triton"])
@pytest.mark.parametrize("kind", BODIES)
def test_deep_nesting_is_refused_and_shallow_is_not(kind, target):
    assert render(BODIES[kind](40), target)
    with pytest.raises(pk.SpecError, match=r"nests too deeply|more than 2000 terms"):
        render(BODIES[kind](1200), target)


def test_a_scalar_that_doubles_at_each_step_is_refused_before_it_fills_memory():
    with pytest.raises(pk.SpecError, match="more than 2000 terms"):
        render(["v = c", *["v = v * v + c"] * 60, "out[i] = v"], "cuda")


def test_a_signature_of_endless_brackets_is_refused():
    with pytest.raises(pk.SpecError, match="nests too deeply"):
        render(["out[i] = 1"], "cuda", "(" * 5000 + "n" + ")" * 5000 + " -> n")
