"""Drivers and GPUs of other ages, seen through cuda-bindings and a fake libcuda."""

import json
import os
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from portkit.backends.cuda import nvrtc
from portkit.backends.toolchains import nvidia, packages
from portkit.support.errors import ToolchainError

pytestmark = pytest.mark.needs("cuda")

# The numbers are cuda.h's. As a driver does, it refuses PTX of a later version than its own.
DRIVER = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define SETTING(name) atoi(getenv(name))
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int* version) { *version = SETTING("DRIVER"); return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetName(char* name, int size, int device) { strcpy(name, "Fake GPU"); return 0; }
int cuDevicePrimaryCtxRetain(void** context, int device) { *context = (void*)1; return 0; }
int cuCtxGetCurrent(void** context) { *context = (void*)1; return 0; }
int cuLaunchKernelEx() { return 0; }
int cuDeviceComputeCapability(int* major, int* minor, int device) {
  *major = SETTING("GPU") / 10, *minor = SETTING("GPU") % 10;
  return 0;
}
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? SETTING("GPU") / 10 : which == 76 ? SETTING("GPU") % 10 : which == 16 ? 42 : 0;
  if (which == 97) *value = 166912;
  return 0;
}
int cuModuleLoadData(void** module, const char* image) {
  int major, minor;
  if (sscanf(image, ".version %d.%d", &major, &minor) != 2) return 200;
  return (major + 4) * 1000 + minor * 10 > SETTING("DRIVER") ? 222 : 0;
}
int cuGetProcAddress_v2(const char* name, void** function, int version, long flags, int* status) {
  void* self = dlopen("libcuda.so.1", RTLD_NOW);
  if (status) *status = 0;
  *function = strcmp(name, "cuGetProcAddress") ? dlsym(self, name) : (void*)cuGetProcAddress_v2;
  return 0;
}
"""
REPORTING = """
from portkit.backends.cuda import device, nvrtc
from portkit.backends.protocol import Place, local_profile
from portkit.backends.availability import availability
from portkit.support.errors import PortkitError
nvrtc.version = lambda: (13, 0)
def attempt(action):
    try:
        return action()
    except PortkitError as error:
        return f"{error.diagnostic.message}; {error.diagnostic.help}"
"""


@pytest.fixture(scope="module")
def on(tmp_path_factory):
    """The value of a Python expression, on a machine with NVRTC 13 and that driver and GPU."""
    folder = tmp_path_factory.mktemp("driver")
    command = ["g++", "-xc", "-", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER.encode(), check=True)

    def evaluate(driver, gpu, expression, setup=""):
        env = os.environ | {"DRIVER": str(driver), "GPU": str(gpu), "LD_PRELOAD": str(folder / "libcuda.so.1")}
        script = f"{REPORTING}\n{setup}\nimport json; print(json.dumps({expression}))"
        return json.loads(subprocess.check_output([sys.executable, "-c", script], env=env, cwd=folder))

    return evaluate


@pytest.mark.parametrize(
    ("driver", "needed", "has_alternative"),
    [(11080, "driver 525 or later", False), (12040, "driver 580 or later", True)],
)
def test_an_old_driver_is_told_what_is_needed(on, driver, needed, has_alternative):
    calling = "attempt(lambda: device.open_device().load('', 'sm_80', []))"
    called, doctor = on(driver, 80, f"[{calling}, availability('cuda').remedies[-1]]")
    assert needed in called and doctor == called
    assert ("nvidia-cuda-nvrtc-cu12" in called) == has_alternative


def test_a_cuda_12_driver_takes_the_ptx_of_a_wheel_that_cuda_13_built(on):
    load = "attempt(lambda: device.open_device().load_binary({!r}, []))".format
    cubin, ptx = on(12020, 90, f"[{load(b'.ELF')}, {load(b'.version 9.4')}]")
    assert "later than 12 needs a later driver" in cubin and ptx == []


def test_a_program_is_not_run_on_a_driver_older_than_its_nvcc(on, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvcc").write_text("#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'")
    (tmp_path / "bin/nvcc").chmod(0o755)
    (tmp_path / "main.cu").touch()
    setup = f"import os; os.environ['CUDA_HOME'] = {str(tmp_path)!r}; from portkit.backends.programs import run_program"
    assert "driver 580 or later" in on(12080, 86, f"attempt(lambda: run_program(['{tmp_path}/main.cu']))", setup)


def test_a_gpus_profile_has_the_drivers_figures(on):
    setup = "profile = local_profile('cuda', Place())"
    assert on(13000, 103, "[profile.name, profile.units, profile.shared_bytes]", setup) == ["sm_103a", 42, 166912]


@pytest.mark.parametrize(("arch", "advice"), [("sm_35", "cu12|later GPU"), ("sm_990", "upgrade")])
def test_a_gpu_that_nvrtc_does_not_know_is_told_what_is_needed(arch, advice):
    with pytest.raises(ToolchainError, match=f"(?s)cannot compile for {arch}, only for .*sm_80.*({advice})"):
        nvrtc.cubin("", arch)


def test_cuda_12s_bindings_take_its_nvrtc_though_a_later_one_is_installed(tmp_path):
    for name in ("cuda_bindings", "nvidia_cuda_nvrtc_cu12"):
        (folder := tmp_path / f"{name}-12.9.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 12.9\n")
    (folder / "RECORD").write_text("libnvrtc.so.12,,\n")
    source = b"int nvrtcVersion(int* major, int* minor) { *major = 12, *minor = 1; return 0; }"
    command = ["g++", "-xc", "-", "-shared", "-fPIC", "-Wl,-soname,libnvrtc.so.12", "-o", tmp_path / "libnvrtc.so.12"]
    subprocess.run(command, input=source, check=True)
    script = "from portkit.backends.cuda import nvrtc; print(nvrtc.version())"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"(12, 1)\n"


@pytest.mark.parametrize(
    ("installed", "driver", "missing"),
    [
        ({}, None, ["cuda-bindings<14,>=13", "nvidia-cuda-nvrtc<14,>=13"]),
        ({}, 12, ["cuda-bindings<13,>=12.9", "nvidia-cuda-nvrtc-cu12>=12.6"]),
        ({"nvidia-cuda-nvrtc-cu12": "12.8.93"}, 13, ["cuda-bindings<13,>=12.9"]),
        ({"cuda-bindings": "12.9.4"}, 13, ["nvidia-cuda-nvrtc-cu12>=12.6"]),
    ],
)
def test_setup_takes_the_release_that_the_driver_and_torch_have(monkeypatch, installed, driver, missing):
    monkeypatch.setattr(packages, "version", installed.get)
    monkeypatch.setattr(nvidia, "driver_cuda", lambda: driver)
    assert list(map(Requirement, packages.missing("cuda"))) == list(map(Requirement, missing))
