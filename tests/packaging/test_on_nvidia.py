"""Wheels on a real GPU. WHEELS may name a folder of ones that were built elsewhere, each in a folder of its own."""

import os
import sys
from pathlib import Path

import pytest
from support.wheels import EXAMPLE, NO_COMPILER, build, clean_environment, run, unzip, write_project

pytestmark = pytest.mark.gpu

LAYERS = {
    "pyproject.toml": """
[project]
name = "layers"
version = "1"
[tool.portkit]
specs = ["layers.py"]
[tool.portkit.ship]
matmul = [{ m = 1024, k = 512, n = 768, dtype = "bf16" }]
rmsnorm = [{ rows = 512, cols = 1024, dtype = "f32" }]
""",
    "layers.py": "from portkit.library import matmul, rmsnorm\n",
}
EXAMPLE_ON_HOST_ARRAYS = """
import ml_dtypes, numpy as np
from gated import gated_norm, reference
from gated.kernels import gated_norm_backward
assert not __import__("importlib.util").util.find_spec("torch")
rng = np.random.default_rng(0)
for dtype, tolerance in ((ml_dtypes.bfloat16, 2**-8), (np.float32, 1e-5)):
    for rows, cols, step in ((4096, 2048, 1), (77, 2048, 1), (5, 40000, 1), (37, 301, 1), (9, 50, -2), (0, 8, 1)):
        shapes = [(rows, cols * abs(step))] * 3 + [(cols * abs(step),)]
        arrays = [rng.normal(size=shape).astype(dtype)[..., ::step] for shape in shapes]
        found = [gated_norm.using(target="cuda")(*arrays[1:]), *gated_norm_backward.using(target="cuda")(*arrays)]
        arrays = [one.astype(np.float64) for one in arrays]
        for ours, exact in zip(found, [reference.gated_norm(*arrays[1:]), *reference.gated_norm_backward(*arrays)]):
            np.testing.assert_allclose(ours.astype(np.float64), exact, rtol=tolerance, atol=1e-5 * (rows + 10) ** 0.5)
assert "nvrtc" not in open("/proc/self/maps").read()
"""
LAYERS_ON_TENSORS = """
import os, torch, layers
matmul, rmsnorm = (kernel.using(target=os.environ["TARGET"]) for kernel in (layers.matmul, layers.rmsnorm))
for m, k, n in ((1024, 512, 768), (200, 264, 136), (33, 65, 17)):
    a, b, dy = (torch.randint(-1, 2, shape, device="cuda").bfloat16() for shape in ((m, k), (k, n), (m, n)))
    out = matmul(a.requires_grad_(), b.requires_grad_())
    out.backward(dy)
    for ours, left, right in ((out, a, b), (a.grad, dy, b.T), (b.grad, a.T, dy)):
        assert torch.equal(ours, (left.double() @ right.double()).bfloat16())
for rows, cols in ((512, 1024), (37, 301)):
    dy, x, w = (torch.randn(shape, device="cuda").requires_grad_() for shape in ((rows, cols), (rows, cols), (cols,)))
    ours, exact = rmsnorm(x, w), torch.nn.functional.rms_norm(x.double(), (cols,), w.double(), 1e-6).float()
    results = [(out, *torch.autograd.grad(out, (x, w), dy)) for out in (ours, exact)]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
"""


def wheel_of(name, project, folder, profile):
    if built := os.environ.get("WHEELS"):
        return next(Path(built, name).resolve().glob("*.whl"))
    return build(project, folder / "dist", "--profile", profile)


def strictly(tmp_path, **more):
    return {"PORTKIT_COMPILE": "never", "PORTKIT_TRACE": "1", "PORTKIT_CACHE_DIR": str(tmp_path / "cache"), **more}


def served(done):
    print(done.stderr)
    return [Path(line.rpartition(": ")[2]) for line in done.stderr.splitlines() if line.startswith("portkit: ")]


def this_chip():
    major, minor = pytest.importorskip("torch").cuda.get_device_capability()
    return f"sm_{major}{minor}"


def test_the_example_runs_from_its_cubins_where_there_is_no_compiler(tmp_path):
    python = clean_environment(tmp_path, wheel_of("gated", EXAMPLE, tmp_path, this_chip()), extra="cuda-runtime")
    env = strictly(tmp_path, PORTKIT_COMPILE="", PATH="", PYTHONPATH="")
    files = served(run(python, "-c", NO_COMPILER + EXAMPLE_ON_HOST_ARRAYS, cwd=tmp_path / "venv", env=env))
    assert {file.suffix for file in files} == {".cubin"}
    # A near variant that compiles to the exact one's code shares its file.
    assert {file.name.split("-")[3] for file in files} - {"near"} == {"exact", "typical", "aligned", "general"}
    assert not (tmp_path / "cache").exists()


def test_the_example_passes_its_own_tests_with_autograd(tmp_path):
    site = unzip(wheel_of("gated", EXAMPLE, tmp_path, this_chip()), tmp_path / "site")
    env = strictly(tmp_path, TARGET="cuda", PYTHONPATH=os.pathsep.join([str(site), *sys.path]))
    done = run(sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", EXAMPLE / "tests", env=env)
    assert "skipped" not in done.stdout and {file.suffix for file in served(done)} == {".cubin"}


@pytest.mark.parametrize(("target", "suffix"), [("cuda", ".cubin"), ("cuda", ".ptx"), ("triton", ".py")])
def test_library_kernels_and_their_backward_run_from_a_wheel(target, suffix, tmp_path):
    # No chip that PTX serves is an sm_75.
    name, profile = ("layers-ptx", "sm_75") if suffix == ".ptx" else ("layers", this_chip())
    site = unzip(wheel_of(name, write_project(tmp_path / "project", LAYERS), tmp_path, profile), tmp_path / "site")
    env = strictly(tmp_path, TARGET=target, PYTHONPATH=os.pathsep.join([str(site), *sys.path]))
    files = served(run(sys.executable, "-c", LAYERS_ON_TENSORS, env=env))
    assert {file.suffix for file in files} == {suffix}
    assert [file.name.split("-")[3] for file in files[:3]] == ["exact"] * 3
