"""A lock and a wheel of the first release serve as they did."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import support.rule_specs  # noqa: F401
from support.library_cases import library_arguments
from support.rules import RULES
from support.wheels import unzip

import portkit as pk
from portkit.backends.protocol import Place, backend
from portkit.library import KERNELS
from portkit.runtime.binding import bind
from portkit.runtime.locks.digest import program_digest
from portkit.runtime.wheels.store import shipment_of

RELEASED = Path(__file__).with_name("released")
LOCKED = pk.Schedule(warps=2, stages=1)
ENTRIES = json.loads((RELEASED / "portkit.lock").read_text())["entries"]
pytestmark = pytest.mark.filterwarnings("error:.*portkit")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(unzip(RELEASED / "stored-1-py3-none-any.whl", tmp_path))
    yield importlib.import_module("stored")
    del sys.modules["stored"]


@pytest.mark.parametrize("name", [entry["kernel"] for entry in ENTRIES if ":" not in entry["kernel"]])
def test_the_lock_serves_each_library_kernel(name, monkeypatch):
    monkeypatch.chdir(RELEASED)
    assert KERNELS[name].using(target="cuda").job(**library_arguments(name, "bf16")).schedule == LOCKED


@pytest.mark.parametrize("target", ["cuda", "hip", "sycl", "triton"])
def test_the_lock_serves_a_users_kernel(stored, tmp_path, target):
    shutil.copy(RELEASED / "portkit.lock", tmp_path)
    assert stored.centred.using(target=target).job(np.ones((64, 256), np.float32)).schedule == LOCKED


@pytest.mark.parametrize(("name", "digest"), json.loads((RELEASED / "digests.json").read_text()).items())
def test_every_part_of_the_language_keeps_its_digest(name, digest):
    kernel = RULES[name].kernel

    def call(**arguments):
        assert program_digest(bind(kernel.spec, (), arguments).program) == digest
        kernel(**arguments)

    RULES[name].check(call)


@pytest.mark.parametrize(
    "target",
    [
        pytest.param("sycl", marks=pytest.mark.needs("sycl")),
        pytest.param("triton", marks=pytest.mark.needs("triton")),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
def test_the_wheels_binaries_give_right_answers(stored, monkeypatch, target):
    monkeypatch.setenv("PORTKIT_COMPILE", "never")
    rng = np.random.default_rng(0)
    x = rng.standard_normal((64, 256), np.float32)
    for view in (x, x[:9, 1:80:3]):
        expected = (view - view.mean(axis=1, keepdims=True)).sum(axis=0) * 1.5 * 0.5
        np.testing.assert_allclose(stored.centred.using(target=target)(view, gain=0.25), expected, atol=1e-4)
    a = rng.integers(-128, 128, (256, 256), np.int8)
    for left, right in ((a, a[::-1].copy()), (a[:5, :33], a[9:16, 1:34])):
        found = stored.int8_matmul.using(target=target)(left, right)
        np.testing.assert_array_equal(found, left.astype(int) @ right.T.astype(int))


@pytest.mark.parametrize(("target", "arch", "suffix"), [("cuda", "sm_90a", ".cubin"), ("hip", "gfx942", ".hsaco")])
def test_the_wheels_machine_code_is_chosen_on_its_gpus(stored, monkeypatch, target, arch, suffix):
    monkeypatch.setattr(backend(target), "detect_arch", lambda place: arch)
    a = np.ones((256, 256), np.int8)
    for kernel, arguments in ((stored.centred, [np.ones((64, 256), np.float32)]), (stored.int8_matmul, [a, a])):
        call = bind(kernel.spec, arguments, {})
        offer = shipment_of(kernel.spec).offer(call.program, target, Place("cuda"))
        best = offer.ranked(call.geometries, call.values)[0]
        assert (best.path.suffix, best.read()[:4]) == (suffix, b"\x7fELF")
        assert "-exact-" in best.path.name
