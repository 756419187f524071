"""The example's wheel, built with no GPU: on the CPU through SYCL, and as far towards an AMD GPU as is possible."""

import json
import os
import struct
import sys

import pytest
from support import fake_amd_gpu
from support.wheels import EXAMPLE, NO_COMPILER, build, clean_environment, run, unzip

from portkit.backends.cache import cache_root
from portkit.backends.cuda.device import as_ptx_of
from portkit.backends.toolchains import conda, cuda, hip
from portkit.backends.toolchains.installing import install_once
from portkit.runtime.wheels import manifest

pytestmark = pytest.mark.needs("cuda", "hip", "sycl")

USER = """
import ml_dtypes, numpy as np
from gated import gated_norm, reference
from gated.kernels import gated_norm_backward

rng = np.random.default_rng(0)
for name, dtype, tolerance, rows, cols, step in (
    ("gated_norm", ml_dtypes.bfloat16, 2**-8, 256, 2048, 1),
    ("gated_norm", np.float32, 1e-5, 7, 301, -2),
    ("gated_norm_backward", np.float32, 1e-5, 9, 96, 1),
):
    shapes = [(rows, cols * abs(step))] * (2 if name == "gated_norm" else 3) + [(cols * abs(step),)]
    arrays = [rng.normal(size=shape).astype(dtype)[..., ::step] for shape in shapes]
    kernel = globals()[name].using(target="sycl")
    found, expected = kernel(*arrays), getattr(reference, name)(*(one.astype(np.float64) for one in arrays))
    for ours, exact in zip(found, expected):
        np.testing.assert_allclose(ours.astype(np.float64), exact, rtol=tolerance, atol=1e-5)
    print(kernel.served_by(*arrays))
"""
WITH_NO_DEVICE = """
import sys
from dataclasses import replace
import numpy as np
from support.fake_amd_gpu import *
from gated import gated_norm
from portkit.backends.hip import runtime
from portkit.backends.hip.device import HipDevice
from portkit.support.errors import PortkitError

pretend_rocm_torch()
x = np.ones((2, 8), np.float32)
call = replace(bind(gated_norm.spec, (x, x, x[0]), {}), place=Place("cuda", 0))
binary = next(one for one in shipment_of(gated_norm.spec).binaries if one.target == "hip")
(entry,) = binary.plan.entries
# Past the check for a device, so that the runtime is handed the image and a launch as well.
device = HipDevice.__new__(HipDevice)
device._hip, device._index, device._images = runtime.of_this_process(), 0, []
device._call = device._hip.call
for attempt in (
    lambda: Router(gated_norm.spec, Choices()).runner(call),
    lambda: device.load_binary(binary.read(), [entry]),
    lambda: device._launch(entry, 0, 1, [0] * len(entry.parameters), 0),
):
    try:
        attempt()
    except PortkitError as error:
        print(error.diagnostic.message)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(EXAMPLE, tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    return unzip(wheel, tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def rocm():
    """AMD's own runtime and code object manager."""
    folder = cache_root() / "downloads" / "hip-runtime-amd-6.3.3"
    return install_once(folder, lambda prefix: conda.create(prefix, ["hip-runtime-amd=6.3.3"], "the HIP runtime", ""))


def with_runtime(root, site):
    path = os.pathsep.join([str(site), str(EXAMPLE.parents[1] / "tests")])
    return {"ROCM_PATH": str(root), "LD_LIBRARY_PATH": str(root / "lib"), "PYTHONPATH": path}


def test_it_runs_from_its_spirv_in_a_clean_environment_with_no_compiler(wheel, tmp_path):
    python = clean_environment(tmp_path, wheel, extra="sycl-runtime", more=["intel-opencl-rt"])
    env = {"PATH": "", "PYTHONPATH": "", "PORTKIT_CACHE_DIR": str(tmp_path / "cache")}
    files = run(python, "-c", NO_COMPILER + USER, cwd=tmp_path / "venv", env=env).stdout.split()
    assert all(file.startswith(str(tmp_path / "venv")) and file.endswith(".spv") for file in files)
    assert [file.rpartition("xe-hpc-")[2].split("-")[0] for file in files] == ["exact", "general", "typical"]
    assert not (tmp_path / "cache").exists()


def test_it_holds_every_kind_of_code_and_the_locks_schedules(site):
    folder = site / "gated" / "kernels.portkit"
    starts = {".cubin": b"\x7fELF", ".hsaco": b"\x7fELF", ".spv": b"\x03\x02\x23\x07", ".ptx": b"//", ".py": b'"""'}
    files = [path for path in folder.iterdir() if path.name != manifest.NAME and path.is_file()]
    assert {path.suffix for path in files} == starts.keys()
    assert all(path.read_bytes().startswith(starts[path.suffix]) for path in files)
    assert all(".target sm_80\n" in path.read_text() for path in folder.glob("*.ptx"))
    locked = json.loads((EXAMPLE / "portkit.lock").read_text())["entries"]
    tuned = {f"{one['kernel'].partition(':')[2]}-bf16-{one['profile']}" for one in locked if one["schedule"]}
    assert {path.name.partition("-exact-tuned-")[0] for path in folder.glob("*-exact-tuned-*")} == tuned


def test_each_code_objects_metadata_agrees_with_its_plan(site, rocm):
    kernels = manifest.read(site / "gated" / "kernels.portkit")
    binaries = [one for kernel in kernels for one in kernel.binaries if one.target == "hip"]
    paths = [str(one.path) for one in binaries]
    # In a process of its own, since it brings another LLVM.
    script = (
        "import ctypes, json, sys; from support.fake_amd_gpu import metadata; library = ctypes.CDLL(sys.argv[1]);"
        "print(json.dumps([metadata(library, open(path, 'rb').read()) for path in sys.argv[2:]]))"
    )
    done = run(sys.executable, "-c", script, rocm / "lib/libamd_comgr.so", *paths, env=with_runtime(rocm, site))
    assert len(binaries) > 4
    for binary, found in zip(binaries, json.loads(done.stdout), strict=True):
        assert (found["amdhsa.target"], found["amdhsa.version"]) == ("amdgcn-amd-amdhsa--gfx942", [1, 2])
        described = {kernel[".name"]: kernel for kernel in found["amdhsa.kernels"]}
        for entry in binary.plan.entries:
            kernel = described[entry.name]
            ours = [
                ("global_buffer" if code == "P" else "by_value", struct.calcsize(code)) for code in entry.parameters
            ]
            assert [(one[".value_kind"], one[".size"]) for one in fake_amd_gpu.explicit_arguments(kernel)] == ours
            assert entry.threads == kernel[".max_flat_workgroup_size"] and kernel[".wavefront_size"] == 64
            assert entry.shared_bytes + kernel[".group_segment_fixed_size"] <= 64 * 1024


def test_amds_runtime_is_reached_and_finds_no_device(site, rocm):
    if os.path.exists("/dev/kfd"):
        pytest.skip("there is an AMD GPU")
    lines = run(sys.executable, "-c", WITH_NO_DEVICE, env=with_runtime(rocm, site)).stdout.splitlines()
    assert len(lines) == 3 and all(line.endswith("hipErrorNoDevice") for line in lines)


def test_launches_through_a_fake_runtime_give_right_answers(site, rocm, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "runtime.cpp").write_text(fake_amd_gpu.RUNTIME)
    options = ["-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", f"-I{hip.require().include_dirs[0]}"]
    run("g++", *options, "runtime.cpp", "-o", "lib/libamdhip64.so", cwd=tmp_path)
    libraries = tmp_path / "lib/libamdhip64.so", rocm / "lib/libamd_comgr.so"
    # ROCM_PATH has no compiler, so the executor goes on to portkit's own.
    env = with_runtime(tmp_path, site) | {"PORTKIT_COMPILE": "never", "PORTKIT_TRACE": "1"}
    served = run(sys.executable, "-m", "support.fake_amd_gpu", *libraries, env=env).stderr.splitlines()
    assert [line.rpartition("-cdna3-")[2].split("-")[0] for line in served] == ["typical", "general"]


@pytest.mark.parametrize("arch", ["sm_86", "sm_120"])
def test_its_ptx_assembles_for_other_chips_at_the_oldest_drivers_version(site, arch, tmp_path):
    (shipped,) = site.rglob("gated_norm-bf16-*-exact-*.ptx")
    (tmp_path / "kernel.ptx").write_bytes(as_ptx_of(12, shipped.read_bytes()))
    run(cuda.require().nvcc, f"-arch={arch}", "-cubin", "kernel.ptx", cwd=tmp_path)
    assert b"gated_norm_kernel" in (tmp_path / "kernel.cubin").read_bytes()
