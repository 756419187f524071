"""GPUs that are not here, as torch and dpctl describe them."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from portkit import library
from portkit.backends import torch_gpus
from portkit.backends.device import Limits
from portkit.backends.protocol import Place, backend, local_profile
from portkit.backends.sycl import device as sycl
from portkit.runtime.locks import lock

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

print(json.dumps([on("xpu", gpu_subslice_count=32, local_mem_size=65536), on("npu", vector_core_num=40)]))
"""


def pretend_torch(monkeypatch, hip=None, **properties):
    cuda = SimpleNamespace(get_device_properties=lambda index: SimpleNamespace(**properties))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, version=SimpleNamespace(hip=hip)))


@pytest.mark.needs("triton")
def test_tensors_on_intel_and_ascend_devices_go_to_triton(tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "1", "PORTKIT_CACHE_DIR": str(tmp_path)}
    found = json.loads(subprocess.check_output([sys.executable, "-c", ON_OTHER_DEVICES], env=env))
    assert found == [["xe-hpc", 32, 65536, [1]], ["ascend", 40, 98304, [1]]]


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


def test_attention_fits_an_arc_as_local_memory(monkeypatch):
    arc = SimpleNamespace(is_gpu=True, max_compute_units=512, local_mem_size=65536)
    utils = SimpleNamespace(intel_device_info=lambda device: {"gpu_eu_count_per_subslice": 16})
    dpctl = SimpleNamespace(SyclQueue=lambda *_, **__: None, utils=utils)
    monkeypatch.setattr(sycl, "open_device", lambda: sycl.SyclDevice(dpctl, arc))

    def needed(**choices):
        q = np.empty((4, 16, 4096, 128), np.float16)
        job = library.attention.using(target="sycl", **choices).job(q, q, q, scale=0.1)
        return job.profile.units, max(launch.shared_bytes for launch in backend("sycl").kernels(job)[0].launches)

    units, shared_bytes = needed()
    assert units == 32 and shared_bytes <= arc.local_mem_size < needed(profile="xe-hpc")[1]
