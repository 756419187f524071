"""Generated SYCL for NVIDIA's GPUs, which it reaches as PTX."""

import re
import subprocess
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from portkit import library
from portkit.backends.cpp.hostplan import host_plan
from portkit.backends.device import Limits
from portkit.backends.protocol import Place, backend
from portkit.backends.sycl import device, ptx
from portkit.backends.toolchains import cuda, sycl
from portkit.checking import subjects
from portkit.checking.matrix import columns_for
from portkit.profiles import load_profile
from portkit.support.errors import ToolchainError
from portkit.support.evidence import Evidence

GPU = Place("cuda")
X = np.random.default_rng(0).normal(size=(5, 2003)).astype(ml_dtypes.bfloat16)


def softmax_of(x):
    powers = np.exp(x.astype(np.float64))
    return powers / powers.sum(1, keepdims=True)


class RecordingDevice(ptx.PtxDevice):
    arch = "sm_90a"

    def __init__(self):
        self.launches = []

    def load_binary(self, image, entries):
        self.image, self.entries = image, entries
        return [lambda blocks, arguments, stream: self.launches.append(arguments)] * len(entries)


@pytest.mark.needs("sycl", "cuda")
def test_the_driver_gets_ptx_whose_parameters_are_those_passed(tmp_path):
    plan, source = backend("sycl").kernels(library.softmax.using(target="sycl", profile="hopper").job(X))
    gpu, (entry,) = RecordingDevice(), host_plan(plan).entries
    (function,) = gpu.load(source, "sm_90a", [entry])
    function(1, [7] * len(entry.parameters), 0)

    (compiled,), text = gpu.entries, gpu.image.decode()
    head = re.search(rf"\.entry {compiled.name}\((.*?)\)\s*\.maxntid (\d+)", text, re.DOTALL)
    widths = [{"P": "64", "q": "64", "d": "64"}.get(code, "32") for code in compiled.parameters]
    assert re.findall(r"\.param \.[a-z](\d+)", head[1]) == widths and int(head[2]) == entry.threads
    assert gpu.launches == [[7] * len(entry.parameters) + [0]]
    # A call would leave its pointers generic and its arrays in memory.
    assert ".local" not in text and ".func" not in text
    (tmp_path / "k.ptx").write_text(text)
    subprocess.run([cuda.require().nvcc.with_name("ptxas"), "-arch=sm_90a", "k.ptx"], cwd=tmp_path, check=True)


@pytest.mark.needs("sycl", "cuda")
def test_a_square_root_rounds_correctly_in_ptx():
    source = """#include <sycl/sycl.hpp>
    extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((sycl::ext::oneapi::experimental::nd_range_kernel<1>))
    void k(float* x) { x[0] = sycl::sqrt(x[1]) / x[2]; }"""
    assert re.findall(r"(?:sqrt|div)\.\w+", sycl.require().ptx(source, "sm_120").decode()) == ["sqrt.rn", "div.rn"]


@pytest.mark.needs("sycl")
def test_the_same_source_runs_on_the_cpu():
    found = library.softmax.using(target="sycl", profile="hopper")(X)
    np.testing.assert_allclose(found.astype(np.float64), softmax_of(X), rtol=2**-8)


def test_nvidias_profiles_take_sycl_only_where_both_are_named():
    def columns(targets, profiles):
        return [str(column) for column in columns_for(targets, profiles)]

    assert columns(["sycl"], ["hopper"]) == ["sycl/hopper"]
    assert columns([], ["hopper"]) == ["cuda/hopper", "triton/hopper"]
    assert "sycl/hopper" not in columns(["cuda", "sycl"], ["all"])


@pytest.mark.parametrize(
    ("beside", "profile", "wanted"),
    [
        (Evidence.CPU, None, ("hopper", GPU, True)),
        (None, "hopper", ("hopper", GPU, True)),
        (Evidence.DEVICE, None, ("xe-hpc", Place(), True)),
        (Evidence.CPU, "arc-b", ("arc-b", Place(), True)),
        (Evidence.CPU, "ampere", ("ampere", Place(), True)),
        (None, "arc-b", ("arc-b", Place(), False)),
    ],
)
def test_a_check_takes_the_nvidia_gpu_for_its_own_profile(monkeypatch, beside, profile, wanted):
    def open_device():
        if beside is None:
            raise ToolchainError("no dpctl")
        return SimpleNamespace(evidence=beside, arch=None, limits=Limits(), matrix_notes=[])

    monkeypatch.setattr(device, "open_device", open_device)
    monkeypatch.setattr(ptx, "usable_place", lambda: GPU)
    monkeypatch.setattr(ptx, "open_device", lambda index: SimpleNamespace(arch="sm_90a", limits=Limits(card="H200")))
    monkeypatch.setattr(subjects, "availability", lambda target: SimpleNamespace(evidence=Evidence.DEVICE))
    monkeypatch.setattr(subjects, "gpu_place", lambda target: Place())
    subject = subjects.TargetSubject("sycl")
    assert (subject.open(profile and load_profile(profile)).name, subject._place, subject._can_run) == wanted
    assert subject.take_device_notes() == ["SYCL ran on H200, through PTX"] * (wanted[1] == GPU)


@pytest.mark.gpu
@pytest.mark.needs("sycl", "cuda")
def test_torchs_tensors_on_the_gpu_reach_sycl():
    import torch

    x = torch.randn(300, 5003, device="cuda")
    kernel = library.softmax.using(target="sycl")
    torch.testing.assert_close(kernel(x), torch.softmax(x.double(), 1).float())
    assert kernel.job(x).profile.card == torch.cuda.get_device_name()
