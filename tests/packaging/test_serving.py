"""Which binary of an installed wheel serves a call, and which never may."""

import importlib
import sys

import numpy as np
import pytest
from support.wheels import build, unzip, write_project

import portkit as pk
from portkit.backends.protocol import Place, backend
from portkit.backends.toolchains import sycl
from portkit.ir.variant import dense
from portkit.loading.sources import import_file
from portkit.runtime.arrays import aligned_empty
from portkit.runtime.locks import lock
from portkit.runtime.wheels.store import shipment_of

pytestmark = pytest.mark.needs("triton", "cuda")

KERNELS = """
import portkit as pk
from served import settings

@pk.inline
def scaled(x):
    return x * settings.GAIN

@pk.kernel("rows cols -> rows", differentiable=False)
def sums(x, out):
    for r in pk.grid(x.shape[0]):
        out[r] = scaled(pk.sum(x[r, :], axis=1))
"""
PYPROJECT = """
[project]
name = "served"
version = "1"
[tool.portkit]
specs = ["served/kernels.py"]
profiles = ["hopper"]
ship.sums = [{ rows = 16, cols = 64 }]
"""
TUNED = pk.Schedule(warps=16, cluster=1, tiles={"r": 32})


def ones(rows, cols, dtype=np.float32):
    array = aligned_empty((rows, cols), np.dtype(dtype))
    array[...] = 1
    return array


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It has one shape from `ship`, and one that is only in the lock."""
    files = {"served/__init__.py": "", "served/settings.py": "GAIN = 3", "served/kernels.py": KERNELS}
    project = write_project(tmp_path_factory.mktemp("project"), files | {"pyproject.toml": PYPROJECT})
    job = import_file(project / "served/kernels.py").sums.using(target="cuda").job(ones(4096, 64))
    entry = lock.Entry(lock.key_of(job, "cuda"), TUNED, tuned=True)
    lock.save(project / lock.NAME, "served/kernels.py:sums", job, entry, {"shape": {"rows": 4096, "cols": 64}})
    forget()
    return build(project, project / "dist")


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "served"]:
        del sys.modules[name]


@pytest.fixture
def package(wheel, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(unzip(wheel, tmp_path))
    monkeypatch.delenv("PORTKIT_COMPILE", raising=False)
    yield tmp_path / "served"
    forget()


def sums(target="triton"):
    return importlib.import_module("served.kernels").sums.using(target=target)


def best(monkeypatch, arch, rows, cols):
    monkeypatch.setattr(backend("cuda"), "detect_arch", lambda place: arch)
    program = sums().job(ones(1, 1)).program
    offer = shipment_of(sums().spec).offer(program, "cuda", Place("cuda"))
    return next(iter(offer.ranked([dense((rows, cols)), dense((rows,))], {"rows": rows, "cols": cols})), None)


@pytest.mark.parametrize(
    ("rows", "cols", "shape", "is_tuned"),
    [(4096, 64, 4096, True), (1001, 64, 4096, True), (10**6, 64, 4096, True), (30, 64, 16, False)]
    + [(4096, cols, None, False) for cols in (0, 63, 128)],
)
def test_the_nearest_shape_that_takes_the_call_is_picked(package, monkeypatch, rows, cols, shape, is_tuned):
    binary = best(monkeypatch, "sm_90a", rows, cols)
    assert (binary.path.suffix, dict(binary.shape).get("rows")) == (".cubin", shape)
    assert (binary.plan.launches[0].threads == 16 * 32) == is_tuned


def test_a_tensor_past_32_bit_offsets_gets_the_general_variant(package, monkeypatch):
    assert "-general-" in best(monkeypatch, "sm_90a", 1 << 25, 64).path.name


@pytest.mark.parametrize(("arch", "built"), [("sm_80", "compute_80"), ("sm_120", "compute_80"), ("sm_75", None)])
def test_other_nvidia_chips_get_ptx_if_they_can_run_it(package, monkeypatch, arch, built):
    assert getattr(best(monkeypatch, arch, 16, 64), "arch", None) == built


@pytest.mark.parametrize(
    ("view", "kind"),
    [
        (lambda x: x[:16, :64], "exact"),
        (lambda x: x[:, :128], "aligned"),
        (lambda x: x[:16, 1:65], "general"),
        (lambda x: x[:16, :128:2], "general"),
        (lambda x: x[15::-1, :64], "general"),
        (lambda x: x[:64, :16].T, "general"),
    ],
)
def test_strides_and_alignment_rule_variants_out(package, view, kind):
    assert f"-{kind}-" in sums().served_by(view(ones(64, 256)))


def test_shipped_triton_source_runs_and_is_traced(package, monkeypatch, capsys):
    monkeypatch.setenv("PORTKIT_COMPILE", "never")
    monkeypatch.setenv("PORTKIT_TRACE", "1")
    assert sums()(ones(2, 5)).tolist() == [15, 15]
    assert capsys.readouterr().err.startswith(f"portkit: sums(f32[2, 5], f32[2]): {package}/kernels.portkit/")


def test_a_missing_variant_is_compiled_or_else_named(package, monkeypatch):
    assert sums().served_by(ones(2, 5, np.float64)) == "compiled here for triton"
    assert sums().using(schedule=TUNED).served_by(ones(2, 5)) == "compiled here for triton"
    monkeypatch.setattr(sycl, "find", lambda: None)
    with pytest.raises(pk.ToolchainError, match=r"no binary of sums\(x: f32, out: f32, rows=2, cols=5\) for sycl: its"):
        sums("sycl")(ones(2, 5))
    monkeypatch.setenv("PORTKIT_COMPILE", "never")
    with pytest.raises(pk.ToolchainError, match=r"sums\(x: f16, .* holds it for \(f32, f32\)\n"):
        sums()(ones(2, 5, np.float16))
    monkeypatch.setenv("PORTKIT_COMPILE", "always")
    assert sums().served_by(ones(16, 64)) == "compiled here for triton"
    monkeypatch.setenv("PORTKIT_COMPILE", "no")
    with pytest.raises(pk.InputError, match="never, missing or always"):
        sums()(ones(16, 64))


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def cut_short(package):
    for path in package.glob("*/*_triton.py"):
        path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.parametrize(
    ("harm", "words", "answer"),
    [
        (lambda package: change(package / "kernels.py", "pk.sum", "pk.max"), "stale", 3),
        (lambda package: change(package / "kernels.py", "x * settings", "x + settings"), "stale", 8),
        (lambda package: change(package / "settings.py", "3", "4"), "stale", 20),
        (cut_short, "damaged", 15),
        (lambda package: [path.unlink() for path in package.glob("*/*_triton.py")], "cannot read", 15),
        (lambda package: change(package / "kernels.portkit/manifest.json", "[64, 64,", "[1, 64,"), "damaged", 15),
        (lambda package: (package / "kernels.portkit/manifest.json").write_text("[]"), "damaged", 15),
        (lambda package: (package / "kernels.portkit/manifest.json").unlink(), "cannot read", 15),
        (
            lambda package: change(package / "kernels.portkit/manifest.json", '"format": 1', '"format": 2'),
            "upgrade",
            15,
        ),
    ],
)
def test_a_stale_or_damaged_binary_never_runs(package, monkeypatch, harm, words, answer):
    harm(package)
    with pytest.warns(RuntimeWarning, match=words):
        assert sums()(ones(1, 5)).tolist() == [answer]
        monkeypatch.setenv("PORTKIT_COMPILE", "never")
        with pytest.raises(pk.ToolchainError, match=words):
            sums()(ones(2, 5))


def test_comments_and_other_code_leave_binaries_fresh(package):
    change(package / "kernels.py", "def sums(x, out):", 'def sums(\n  x: pk.Tensor, out\n):  # Rows.\n    """Sums."""')
    change(package / "settings.py", "GAIN", "OTHER = 1\nGAIN")
    assert sums().served_by(ones(1, 5)).endswith("_triton.py")
