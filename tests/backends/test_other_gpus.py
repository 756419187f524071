"""GPUs that are not here, as torch and dpctl describe them."""

import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from portkit import CompileError, library
from portkit.backends import torch_gpus
from portkit.backends.device import Limits
from portkit.backends.protocol import Place, backend, local_profile
from portkit.backends.sycl import device as sycl
from portkit.checking import subjects
from portkit.profiles import load_profile
from portkit.runtime.locks import lock
from portkit.support.evidence import Evidence

# Tensors that say that they are on the second such device. Triton interprets the launch that the device would get.
ON_OTHER_DEVICES = """
import contextlib, json, types, torch
from portkit.library import softmax

def on(kind, **properties):
    entered = []
    class There(torch.Tensor):
        device = types.SimpleNamespace(type=kind, index=1)
    setattr(torch, kind, types.SimpleNamespace(
        current_device=lambda: 0,
        device=lambda index: contextlib.nullcontext(entered.append(index)),
        get_device_properties=lambda index: types.SimpleNamespace(**properties),
    ))
    x, out = torch.randn(3, 70), torch.zeros(3, 70)
    softmax(x.as_subclass(There), out.as_subclass(There))
    torch.testing.assert_close(out, torch.softmax(x.double(), 1).float())
    profile = softmax.job(x.as_subclass(There)).profile
    return [profile.name, profile.units, profile.shared_bytes, entered]

arc = dict(name="Intel(R) Arc(TM) A770 Graphics", sub_group_sizes=[8, 16, 32], has_fp64=False)
print(json.dumps([on("xpu", gpu_subslice_count=32, local_mem_size=65536, **arc), on("npu", vector_core_num=40)]))
"""


def pretend_torch(monkeypatch, hip=None, **properties):
    cuda = SimpleNamespace(get_device_properties=lambda index: SimpleNamespace(**properties))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, version=SimpleNamespace(hip=hip)))


@pytest.mark.needs("triton")
def test_tensors_on_intel_and_ascend_devices_go_to_triton(tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "1", "PORTKIT_CACHE_DIR": str(tmp_path)}
    found = json.loads(subprocess.check_output([sys.executable, "-c", ON_OTHER_DEVICES], env=env))
    assert found == [["arc-a", 32, 65536, [1]], ["ascend", 40, 98304, [1]]]


def test_triton_gives_a_b300_the_name_that_cuda_does(monkeypatch):
    pretend_torch(monkeypatch, major=10, minor=3, multi_processor_count=160, shared_memory_per_block_optin=232448)
    profile = local_profile("triton", Place("cuda"))
    assert (profile.name, profile.arch, profile.units, profile.shared_bytes) == ("sm_103a", "sm_103a", 160, 232448)


def test_what_was_tuned_under_a_b300s_other_name_still_serves(tmp_path):
    x = np.ones((8, 64), np.float32)
    old, new = (library.softmax.using(target="triton", profile=name).job(x) for name in ("sm_103", "sm_103a"))
    path = tmp_path / lock.NAME
    lock.save(path, "softmax", old, lock.Entry(lock.key_of(old, "triton"), old.schedule, True), {})
    path.write_text(path.read_text().replace("sm_103a", "sm_103"))
    assert [entry.key for entry in lock.read(path)] == [lock.key_of(new, "triton")]


def test_torchs_rocm_build_gives_its_own_figures(monkeypatch):
    pretend_torch(monkeypatch, "7.1", multi_processor_count=38, shared_memory_per_block=65536)
    assert torch_gpus.limits(Place("cuda")) == Limits(38, 65536)


def pretend_intel(monkeypatch, name, sub_group_sizes, has_f64, local_bytes=131072):
    gpu = SimpleNamespace(is_gpu=True, vendor="Intel(R) Corporation", name=name, max_compute_units=512)
    vars(gpu).update(sub_group_sizes=sub_group_sizes, has_aspect_fp64=has_f64, local_mem_size=local_bytes)
    utils = SimpleNamespace(intel_device_info=lambda device: {"gpu_eu_count_per_subslice": 16})
    device = sycl.SyclDevice(SimpleNamespace(SyclQueue=lambda *_, **__: None, utils=utils), gpu)
    monkeypatch.setattr(sycl, "open_device", lambda: device)
    return device


def test_attention_fits_an_arc_as_local_memory(monkeypatch):
    pretend_intel(monkeypatch, "Intel(R) Arc(TM) A770 Graphics", [8, 16, 32], False, 65536)

    def needed(**choices):
        q = np.empty((4, 16, 4096, 128), np.float16)
        job = library.attention.using(target="sycl", **choices).job(q, q, q, scale=0.1)
        return job.profile.units, max(launch.shared_bytes for launch in backend("sycl").kernels(job)[0].launches)

    units, shared_bytes = needed()
    assert units == 32 and shared_bytes <= 65536 < needed(profile="xe-hpc")[1]


@pytest.mark.parametrize(
    ("gpu", "profile", "engines"),
    [
        (("Intel(R) Arc(TM) A750 Graphics", [8, 16, 32], False), "arc-a", {"acm-g10"}),
        (("Intel(R) Arc(TM) B580 Graphics", [16, 32], True), "arc-b", {"bmg-g21", "pvc"}),
        (("Intel(R) Data Center GPU Max 1100", [16, 32], True), "xe-hpc", {"bmg-g21", "pvc"}),
        (("Intel(R) Arc(TM) Graphics", [8, 16, 32], True), "xe-hpc", set()),
    ],
)
def test_an_intel_gpu_gets_its_profile_and_only_code_for_its_engines(monkeypatch, gpu, profile, engines):
    device = pretend_intel(monkeypatch, *gpu)
    assert local_profile("sycl", Place()).name == profile
    assert set(filter(device.has_matrix_engines, ("acm-g10", "bmg-g21", "pvc"))) == engines


@pytest.mark.parametrize(
    ("profile", "builds", "words"),
    [("arc-b", True, "ran on the matrix engines"), ("arc-b", False, "did not run.*no dpas"), ("arc-a", True, "lacks")],
)
def test_a_check_says_whether_joint_matrix_ran(monkeypatch, recwarn, profile, builds, words):
    device = pretend_intel(monkeypatch, "Intel(R) Arc(TM) B580 Graphics", [16, 32], True)

    def load_binary(image, entries):
        if image.startswith("#define") and not builds:
            raise CompileError("no dpas")
        return [None] * len(entries)

    monkeypatch.setattr(device, "load_binary", load_binary)
    monkeypatch.setattr(sycl.sycl, "require", lambda: SimpleNamespace(spirv=lambda source: source))
    monkeypatch.setattr(subjects, "availability", lambda target: SimpleNamespace(evidence=Evidence.DEVICE))
    monkeypatch.setattr(subjects, "gpu_place", lambda target: Place())
    subject, square = subjects.TargetSubject("sycl"), np.ones((64, 64), np.float16)
    job = library.matmul.using(profile=subject.open(load_profile(profile))).job(square, square)
    assert subject.load(job) == Evidence.DEVICE
    (note,) = subject.take_device_notes()
    assert re.search(words, note) and not subject.take_device_notes()
    assert any(note in str(one.message) for one in recwarn) != builds
