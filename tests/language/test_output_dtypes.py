"""An output takes the first input's dtype only where that loses nothing."""

import numpy as np
import pytest

import portkit as pk
from portkit.library import axpy, matmul, softmax
from portkit.testing.random_specs import define

X, Y = np.array([100, 1, 127, 0]), np.array([100, 2, 1, 9])


def call(expression, first, second, signature="n, n -> n"):
    source = f"""import portkit as pk
@pk.kernel("{signature}")
def spec(x, y, out, *, count: int = 3, alpha: float = 0.5):
    for i in pk.grid(len(x)):
        a, b = x[i], y[i]
        out[i] = {expression}
"""
    return define(source, "spec")(X.astype(first), Y.astype(second))


@pytest.mark.parametrize(
    ("expression", "first", "second", "loss"),
    [
        ("a * b", bool, np.float32, "rounds"),
        ("b", np.int64, np.float16, "rounds"),
        ("a / b", np.int32, np.int32, "rounds"),
        ("a * alpha", np.uint8, np.uint8, "rounds"),
        ("0.5", np.int32, np.int32, "rounds"),
        ("pk.where(a, b, 0)", bool, np.float32, "rounds"),
        ("a + b", np.int8, np.int8, "saturates"),
        ("a - b", np.uint8, np.uint8, "saturates"),
        ("a + b", bool, bool, "saturates"),
        ("a * b", bool, np.int32, "saturates"),
        ("pk.sum(x[:])", np.int16, np.int16, "saturates"),
        ("i.index", np.uint8, np.uint8, "saturates"),
        ("y[a]", np.int32, np.int64, "saturates"),
        ("a.to(pk.i64) * b", np.int32, np.int32, "saturates"),
        ("pk.sum(x[:].to(pk.i64))", np.int32, np.int32, "saturates"),
        ("a + b", np.uint32, np.int32, "saturates"),
    ],
)
def test_a_store_that_could_lose_its_value_is_refused(expression, first, second, loss):
    with pytest.raises(pk.SpecError, match=f"this store {loss}.*first input, `x`") as caught:
        call(expression, first, second)
    assert expression in caught.value.diagnostic.location.text


@pytest.mark.parametrize(
    ("expression", "dtype", "wanted"),
    [
        ("a & b", bool, (X != 0) & (Y != 0)),
        ("a * b", bool, (X != 0) & (Y != 0)),
        ("a > b", np.int8, X > Y),
        ("pk.maximum(a, b)", np.int8, np.maximum(X, Y)),
        ("(a + b) // 2", np.uint8, (X + Y) // 2),
        ("pk.abs(a - b)", np.uint8, abs(X - Y)),
        ("255 - a", np.uint8, 255 - X),
        ("(a ^ b) >> 1", np.int8, (X ^ Y) >> 1),
        ("(a * b) % 251", np.uint8, X * Y % 251),
        ("pk.clip(a + b, -128, 127)", np.int8, np.minimum(X + Y, 127)),
        ("pk.floor(a * 0.5)", np.uint8, X // 2),
        ("pk.max(x[:])", np.int8, np.full(4, 127)),
        ("a * count + i.index", np.int32, 3 * X + np.arange(4)),
        ("pk.sum(x[:]) + pk.argmax(y[:], axis=0)", np.int32, np.full(4, 228)),
        ("0.0", np.int16, np.zeros(4)),
        ("(a + b).to(out.dtype)", np.int8, np.minimum(X + Y, 127)),
        ("(a * alpha).to(pk.u8)", np.uint8, np.rint(X / 2)),
    ],
)
def test_a_store_that_keeps_its_value_or_asks_to_convert_it_compiles(expression, dtype, wanted):
    np.testing.assert_array_equal(call(expression, dtype, dtype), wanted.astype(dtype), strict=True)


def test_a_pinned_output_takes_the_true_values():
    np.testing.assert_array_equal(call("a * b", np.int8, np.int8, "n, n -> n:i32"), X * Y)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: softmax(np.array([[1, 2, 3]])),
        lambda: matmul(np.full((1, 4), 100, np.int8), np.full((4, 1), 100, np.int8)),
        lambda: axpy(np.ones(3, np.float32), np.ones(3, np.int32), alpha=0.5),
    ],
)
def test_the_library_refuses_integers_that_it_would_round_to(mistake):
    with pytest.raises(pk.SpecError, match=r"this store (rounds|saturates)"):
        mistake()
