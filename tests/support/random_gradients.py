"""Compares the backward that is derived for a random spec with torch's autograd, both in float64."""

import numpy as np

from portkit.differentiation.derive import float_inputs
from portkit.ir.formulas import evaluate
from portkit.runtime.derived import Derived, derived_of, exact_gradients
from portkit.support.errors import SpecError
from portkit.testing.random_specs import generate
from support.torch_interpreter import TorchMachine


def compare(seed):
    """Gives "matches", "flat" if every gradient is 0, or why there is none. Raises AssertionError if they differ."""
    try:
        case, rng = generate(seed, fp8=False), np.random.default_rng(seed)
        program, arguments = case.program, case.arguments()
    except SpecError:
        return "the frontend refuses the spec itself"
    derived = derived_of(case.kernel.spec, program)
    if not isinstance(derived, Derived):
        assert "failed to derive" not in derived.diagnostic.message, f"{derived} in {case}"
        return derived.diagnostic.message.rpartition(": ")[2].removeprefix(f"{program.name} ")
    values = dict(case.sizes) | dict(case.scalars)
    inputs = {one.name: arguments[one.name] for one in program.tensors if one.role in ("input", "inplace")}
    # The generator's floats are often whole numbers, which sit on the kinks of `%`, `abs` and `max`.
    for name in float_inputs(program):
        inputs[name] = np.asarray(inputs[name].astype(np.float64) + rng.uniform(-0.4, 0.4, inputs[name].shape))
    incoming = {
        one.name: np.asarray(rng.standard_normal([evaluate(size, values) for size in one.shape]))
        for one in program.tensors
        if one.role in ("inplace", "output") and one.dtype.is_float
    }
    wanted = TorchMachine(values).gradients(program, inputs, incoming)
    for name, found in exact_gradients(derived, values, inputs, incoming).items():
        scale = np.abs(wanted[name]).max(initial=1)
        message = f"d{name} of {case}\n{derived.derivation.source}"
        np.testing.assert_allclose(found, wanted[name], rtol=0, atol=1e-9 * scale, err_msg=message, equal_nan=False)
    return "matches" if any(one.any() for one in wanted.values()) else "flat"
