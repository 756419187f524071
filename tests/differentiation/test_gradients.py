"""Derived backwards against torch's autograd."""

from collections import Counter

import pytest
from support.targets import on, seeds

torch = pytest.importorskip("torch")

import gradient_cases  # noqa: E402
from support import gradient_specs, random_gradients  # noqa: E402

from portkit.backends.protocol import Job, backend  # noqa: E402
from portkit.compiler.schedule import Schedule  # noqa: E402
from portkit.ir.dtypes import bf16  # noqa: E402
from portkit.profiles import load_profile  # noqa: E402
from portkit.runtime.default_variants import fast_variant, typed_program  # noqa: E402
from portkit.runtime.derived import derived_of  # noqa: E402

NAMES = [*gradient_cases.CASES, *gradient_specs.CASES]


def call_of(name, dtype, device="cpu"):
    if case := gradient_cases.CASES.get(name):
        return case.kernel, case.function, case.tensors(device, dtype, gradient_cases.shrunk), {}
    kernel, function, inputs, scalars = gradient_specs.CASES[name]
    generator = torch.Generator().manual_seed(0)
    tensors = [
        torch.randn(x, generator=generator).to(device, dtype).requires_grad_() if isinstance(x, tuple) else x.to(device)
        for x in inputs
    ]
    return kernel, function, tensors, scalars


def gradients(function, inputs, scalars):
    results, generator = function(*inputs, **scalars), torch.Generator().manual_seed(1)
    results = results if isinstance(results, tuple) else (results,)
    incoming = [torch.randn(one.shape, generator=generator).bfloat16().to(one) for one in results]
    return torch.autograd.grad(results, [one for one in inputs if one.requires_grad], incoming)


@pytest.mark.parametrize("name", NAMES)
def test_in_float64(name):
    kernel, function, inputs, scalars = call_of(name, torch.float64)
    torch.testing.assert_close(
        gradients(kernel, inputs, scalars), gradients(function, inputs, scalars), rtol=1e-9, atol=1e-9
    )


ON_TARGETS = [
    on("hip", name, torch.float32) for name in ("layernorm", "selective_scan", "online_attention", "embedding")
]
ON_TARGETS += [on("cuda-gpu", name, torch.float32) for name in NAMES]
ON_TARGETS += [
    on(runner, name, torch.bfloat16) for runner in ("cuda-gpu", "triton-gpu") for name in gradient_cases.CASES
]


@pytest.mark.parametrize(("runner", "name", "dtype"), ON_TARGETS, ids=str)
def test_on_a_target(runner, name, dtype):
    target, _, gpu = runner.partition("-")
    kernel, function, inputs, scalars = call_of(name, dtype, "cuda" if gpu else "cpu")
    wide = [one.double() if one.is_floating_point() else one for one in inputs]
    found = gradients(kernel.using(target=target), inputs, scalars)
    for one, wanted in zip(found, gradients(function, wide, scalars), strict=True):
        assert (one - wanted).norm() <= (2e-2 if dtype == torch.bfloat16 else 1e-4) * wanted.norm()


@pytest.mark.needs("cuda")
@pytest.mark.parametrize("name", ["rmsnorm", "attention"])
def test_it_compiles_for_hopper(name):
    spec = gradient_cases.CASES[name].kernel.spec
    program = derived_of(spec, typed_program(spec, bf16, {}, {})).own_program
    assert backend("cuda").compile(Job(program, fast_variant(program, {}), load_profile("hopper"), Schedule()))


def test_random_specs():
    """`PORTKIT_TEST_SEEDS=0:400 pytest -s` counts the outcomes of a longer run."""
    outcomes = Counter(map(random_gradients.compare, seeds(30)))
    print(outcomes)
    assert outcomes["matches"] >= outcomes.total() // 3
