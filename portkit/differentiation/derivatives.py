"""The derivative of each elementwise operation.

A rule takes the result's gradient, the result and the operands. For each operand it gives its share of the gradient,
or a condition with the share that applies where that holds, or None.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from portkit.differentiation.terms import Term, op

Share: TypeAlias = Term | tuple[Term, Term] | None


def _times(*factors: Term | float) -> Term:
    product = op("mul", factors[0], factors[1])
    return _times(product, *factors[2:]) if factors[2:] else product


def _over(gradient: Term, divisor: Term) -> Term:
    """A divisor that a whole row shares is inverted once."""
    is_shared = len(divisor.free) < len(gradient.free)
    return _times(gradient, op("div", 1, divisor)) if is_shared else op("div", gradient, divisor)


def _extreme(beats: str) -> Callable[..., Sequence[Share]]:
    """At a tie each operand gets half, as in torch."""

    def rule(g: Term, y: Term, a: Term, b: Term) -> Sequence[Share]:
        share = op("where", op("eq", a, b), _times(g, 0.5), g)
        return (op("not", op(beats, b, a)), share), (op("not", op(beats, a, b)), share)

    return rule


def _power(g: Term, y: Term, a: Term, b: Term) -> Sequence[Share]:
    is_flat = op("and", op("eq", a, 0), op("ge", b, 0))
    by_base = op("ne", b, 0), _times(g, b, op("pow", a, op("sub", b, 1)))
    return by_base, (op("not", is_flat), _times(g, y, op("log", a)))


def _angle(g: Term, y: Term, a: Term, b: Term) -> Sequence[Share]:
    square = op("add", _times(a, a), _times(b, b))
    scaled, is_off_centre = _over(g, square), op("ne", square, 0)
    return (is_off_centre, _times(scaled, b)), (is_off_centre, op("neg", _times(scaled, a)))


DERIVATIVES: dict[str, Callable[..., Sequence[Share]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, op("neg", g)),
    "mul": lambda g, y, a, b: (_times(g, 2, a), None) if a is b else (_times(g, b), _times(g, a)),
    "div": lambda g, y, a, b: (_over(g, b), op("neg", _over(_times(g, y), b))),
    "floordiv": lambda g, y, a, b: (None, None),
    "mod": lambda g, y, a, b: (g, op("neg", _times(g, op("floordiv", a, b)))),
    "neg": lambda g, y, a: (op("neg", g),),
    "abs": lambda g, y, a: ((op("ne", a, 0), op("where", op("lt", a, 0), op("neg", g), g)),),
    "minimum": _extreme("lt"),
    "maximum": _extreme("gt"),
    "pow": _power,
    "where": lambda g, y, condition, a, b: (None, (condition, g), (op("not", condition), g)),
    "exp": lambda g, y, a: (_times(g, y),),
    "exp2": lambda g, y, a: (_times(g, y, math.log(2)),),
    "log": lambda g, y, a: (_over(g, a),),
    "log2": lambda g, y, a: (_times(_over(g, a), 1 / math.log(2)),),
    "log1p": lambda g, y, a: (_over(g, op("add", a, 1)),),
    "expm1": lambda g, y, a: (_times(g, op("exp", a)),),
    "atan2": _angle,
    "sqrt": lambda g, y, a: (_over(_times(g, 0.5), y),),
    "rsqrt": lambda g, y, a: (_times(g, y, y, y, -0.5),),
    "tanh": lambda g, y, a: (_times(g, op("sub", 1, _times(y, y))),),
    "sigmoid": lambda g, y, a: (_times(g, y, op("sub", 1, y)),),
    "erf": lambda g, y, a: (_times(g, op("exp", op("neg", _times(a, a))), 2 / math.sqrt(math.pi)),),
    "sin": lambda g, y, a: (_times(g, op("cos", a)),),
    "cos": lambda g, y, a: (op("neg", _times(g, op("sin", a))),),
    "floor": lambda g, y, a: (None,),
    "ceil": lambda g, y, a: (None,),
    "round": lambda g, y, a: (None,),
    "uniform": lambda g, y, seed, counter: (None, None),
}
