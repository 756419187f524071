import pytest
from support.targets import on, runner_for, seeds

from portkit.backends.protocol import backend
from portkit.testing.random_specs import generate

COUNTS = {"hip": 16, "sycl": 5, "triton": 12, "cuda-gpu": 60, "triton-gpu": 30}


@pytest.mark.parametrize(("runner", "seed"), [on(runner, seed) for runner in COUNTS for seed in seeds(COUNTS[runner])])
def test_agrees_with_the_interpreter(runner, seed):
    spec = generate(seed)
    spec.check(runner_for(runner, spec.kernel, spec.schedule))


@pytest.mark.needs("cuda")
@pytest.mark.parametrize("seed", seeds(8))
def test_compiles_as_cuda(seed):
    spec = generate(seed)
    kernel = spec.kernel.using(target="cuda", profile=("hopper", "blackwell")[seed % 2], schedule=spec.schedule)
    assert backend("cuda").compile(kernel.job(**spec.arguments())).startswith(b"\x7fELF")
