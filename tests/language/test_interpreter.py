import ml_dtypes
import numpy as np
import pytest

import portkit as pk
from portkit.ir import interpreter
from portkit.ir.operations import philox
from portkit.ir.verify import verify
from portkit.language.frontend import build_program
from portkit.library import attention
from portkit.testing.random_specs import generate


@pytest.mark.parametrize("seed", range(40))
def test_a_random_spec_does_not_depend_on_tile_size(seed):
    spec = generate(seed)
    verify(spec.program)
    values = {**spec.sizes, **spec.scalars}
    spec.check(
        lambda **arguments: interpreter.run(spec.program, [arguments[t.name] for t in spec.tensors], values, tile=13)
    )


def test_a_random_spec_notices_one_wrong_element():
    spec = generate(1)

    def run(**arguments):
        spec.kernel(**arguments)
        out = arguments[spec.tensors[-1].name]
        out.flat[-1] = out.flat[-1] == 0

    with pytest.raises(AssertionError, match="1 of"):
        spec.check(run)


def test_exact_mode_does_not_round():
    (case,) = attention.cases
    arguments = case.inputs(np.random.default_rng(0), dtype="bf16")
    arrays = [arguments[name] for name in "qkv"]
    out = np.empty(arrays[0].shape)
    program = build_program(attention.spec, dict.fromkeys(("q", "k", "v", "out"), pk.bf16), {"causal": True})
    sizes = dict(zip("bhsdt", (*out.shape, arrays[1].shape[2]), strict=True))
    interpreter.run(program, [*arrays, out], {**sizes, "scale": 0.3}, tile=16, exact=True)
    np.testing.assert_allclose(out, case.reference(*(array.astype(float) for array in arrays), 0.3, True), atol=1e-14)


def test_a_cast_from_f64_rounds_once():
    just_over_a_tie = np.array([1 + 2.0**-8 + 2.0**-40, -1 - 2.0**-8 - 2.0**-40, 1 + 3 * 2.0**-8 - 2.0**-40])
    assert interpreter.convert(just_over_a_tie, pk.bf16).astype(float).tolist() == [
        1 + 2.0**-7,
        -1 - 2.0**-7,
        1 + 2.0**-7,
    ]


def test_fnuz_has_its_own_range():
    result = interpreter.convert(np.array([1e9, -np.inf, 17, np.nan]), pk.e4m3fnuz)
    assert result.dtype == ml_dtypes.float8_e4m3fnuz
    np.testing.assert_array_equal(result.astype(float), [240, -240, 16, np.nan])


def test_philox_gives_its_published_answer():
    key, counter = (
        np.array([0xA4093822, 0x299F31D0], np.uint64),
        np.array([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], np.uint64),
    )
    assert list(philox(tuple(key), tuple(counter))) == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]
