"""What reaches AMD's runtime, and which copy of it, seen by fakes."""

import json
import os
import subprocess
import sys

import pytest
from support.fake_rocm import BUNDLED, FROM_PIP, put_rocm_from_pip, put_runtime, put_torch

from portkit.backends.toolchains import hip

pytestmark = pytest.mark.needs("hip")

OPENING = """
import ctypes, sys
import numpy as np
from portkit.backends.device import Entry
from portkit.backends.hip.device import open_device
from portkit.support.errors import PortkitError

def attempt(action, *arguments):
    try:
        return action(*arguments)
    except PortkitError as error:
        print(error.code, error.diagnostic.message)

source = 'extern "C" __attribute__((global)) void affine(double*, int, long long, float, double) {}'
source = "#include <hip/hip_runtime.h>\\n" + source
entry = Entry("affine", tuple("Piqfd"), 128, 512)
"""
LAUNCH = """
if device := attempt(open_device, 1):
    import torch
    (affine,) = device.load(source, "gfx942", [entry])
    x = np.arange(3.0)
    address = device.allocate(x.nbytes)
    device.upload(address, x.ctypes.data, x.nbytes)
    affine(0, [address, 3, 0, 0.0, 0.0], 0)
    affine(5, [address, 3, 2**40, 2.0, 0.25], torch.new_stream())
    device.download(x.ctypes.data, address, x.nbytes)
    device.free(address)
    torch.runtime.hipGetDevice(ctypes.byref(current := ctypes.c_int(7)))
    print(device.name, device.arch, device.limits, (x - 2**40).tolist(), "current", current.value)
    attempt(device.load, source, "gfx90a", [])
    attempt(device.load, source, "gfx942", [Entry("absent", (), 64)])
    attempt(device.allocate, 2**62)
    print("left for torch", torch.runtime.hipGetLastError())
"""
ON_TORCHS_STREAM = """
(affine,) = open_device().load(source, "gfx942", [entry])
was_imported = "torch" in sys.modules
import torch
affine(1, [0, 0, 0, 0.0, 0.0], torch.new_stream())
print(was_imported)
"""


@pytest.fixture
def python(tmp_path):
    """Runs on a machine with these GPUs, whose packages are in `tmp_path`, and whose ROCm is `tmp_path`/rocm."""

    def run(*words, gpus="gfx942", **variables):
        env = hip.require().env | {"GPUS": gpus, "PYTHONPATH": str(tmp_path), "ROCM_PATH": str(tmp_path / "rocm")}
        env |= variables
        return subprocess.run([sys.executable, "-u", *words], env=env, cwd=tmp_path, text=True, capture_output=True)

    return run


def test_launch_reaches_the_runtime(python, tmp_path):
    put_torch(tmp_path)
    assert python("-c", OPENING + LAUNCH, gpus="gfx90a gfx942").stdout.splitlines() == [
        "upload",
        "gpu 1 grid 5 1 1 block 128 1 1 shared 512 stream 1",
        "download",
        "Fake GPU gfx942 Limits(units=38, shared_bytes=65536, card='Fake GPU') [0.25, 2.25, 4.25] current 0",
        "unsupported code for gfx90a cannot run on Fake GPU, which is gfx942",
        "launch HIP could not find the kernel absent: hipErrorNotFound",
        f"launch HIP could not allocate {2**62} bytes: hipErrorOutOfMemory",
        "left for torch 0",
    ]


@pytest.mark.parametrize(("gpus", "cause"), [("", "hipErrorNoDevice"), ("gfx942", "sees 1")])
def test_missing_gpu_is_a_toolchain_error(python, tmp_path, gpus, cause):
    put_torch(tmp_path)
    (line,) = python("-c", OPENING + LAUNCH, gpus=gpus).stdout.splitlines()
    assert line.startswith("toolchain there is no AMD GPU") and cause in line


@pytest.mark.parametrize(
    ("library", "first"),
    [
        (BUNDLED, "import torch"),
        (BUNDLED, ""),
        (FROM_PIP, ""),
        (BUNDLED, "import ctypes, torch; ctypes.CDLL('rocm/lib/libamdhip64.so.6')"),
    ],
)
def test_torchs_copy_of_the_runtime_is_used_beside_an_installed_one(python, tmp_path, library, first):
    put_runtime(tmp_path / "rocm/lib/libamdhip64.so.6")
    put_torch(tmp_path, library)
    done = python("-c", first + OPENING + ON_TORCHS_STREAM)
    assert done.stdout.splitlines() == ["gpu 0 grid 1 1 1 block 128 1 1 shared 512 stream 1", "True"], done.stderr


def test_doctor_says_that_kernels_need_torchs_rocm_build(python, tmp_path):
    def doctor():
        done = python("-m", "portkit", "doctor", "hip", "--require", "device", "--json")
        return done.returncode, json.loads(done.stdout)["targets"]["hip"]

    put_runtime(tmp_path / "rocm/lib/libamdhip64.so.6")
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("class version: hip = None")
    status, report = doctor()
    assert (status, report["evidence"], report["found"][-1]) == (1, "cpu", "Fake GPU (gfx942)")
    assert "torch's ROCm build" in report["help"][0]
    put_torch(tmp_path)
    status, report = doctor()
    assert (status, report["evidence"], report["help"]) == (0, "device", [])
    assert f"the HIP runtime at {tmp_path / BUNDLED}" in report["found"]


def test_run_builds_with_pips_rocm_for_the_gpu_that_the_runtime_shows(python, tmp_path):
    root = put_rocm_from_pip(tmp_path)
    (tmp_path / "main.hip").write_text('extern "C" int count(void);\nint main() { return count(); }\n')
    (tmp_path / "count.c").write_text(
        "#include <hip/hip_runtime_api.h>\n#include <stdlib.h>\n"
        "int count(void) { int* new = malloc(sizeof *new); hipGetDeviceCount(new); return 40 + *new; }\n"
    )
    words = ("-m", "portkit", "run", "main.hip", "count.c", "--json")
    done = python(*words, gpus="gfx1036 gfx90a", HIP_VISIBLE_DEVICES="1", PATH=os.defpath)
    report = json.loads(done.stdout)
    assert (done.returncode, report.get("arch"), report.get("evidence")) == (41, "gfx90a", "ran on the device"), report
    script = "from portkit.backends.toolchains import hip; print(hip.find().root, hip.find(for_cpu=True).root)"
    assert python("-c", script).stdout.split() == [str(root), str(hip.require(for_cpu=True).root)]


def test_a_gpu_that_the_runtime_may_not_use_is_no_gpu(python, tmp_path):
    library = put_runtime(tmp_path / "rocm/lib/libamdhip64.so.6")
    script = f"from portkit.backends.hip.runtime import first_arch; print(first_arch({str(library)!r}))"
    assert python("-c", script, gpus="").stdout == "None\n"
