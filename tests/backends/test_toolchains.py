import functools
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from portkit.backends.toolchains import cpu_libraries, cuda, debian, gcc, hip, hip_downloads, packages, sycl
from portkit.backends.toolchains.installing import install_once, is_complete
from portkit.cli import main
from portkit.support.errors import CompileError, ToolchainError

VARIABLES = ("ROCM_PATH", "ROCM_HOME", "HIP_PATH", "CMPLR_ROOT", "CUDA_HOME", "CUDA_PATH", "PORTKIT_HIP_VERSION")
FILL = """
import os, pathlib, sys, time
from portkit.backends.toolchains.installing import install_once
def fill(folder):
    with open(folder.with_name("calls"), "a") as calls: calls.write("x")
    (folder / "first").touch()
    os.kill(os.getpid(), 9) if sys.argv[2] == "die" else time.sleep(0.3)
    (folder / "last").touch()
assert (install_once(pathlib.Path(sys.argv[1]), fill) / "last").exists()
"""


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no compilers, and no means to download any."""
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    for variable in ("PORTKIT_CACHE_DIR", "PATH", "ONEAPI_ROOT"):
        monkeypatch.setenv(variable, str(tmp_path / "nothing"))
    if hip.find():
        pytest.skip("ROCm is installed in its usual place")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch(0o755)


def lay_out_rocm(root, release):
    header, (major, minor) = "include/hip/hip_version.h", release.split(".")
    touch(root, "lib/llvm/bin/clang++", "lib/llvm/bin/llc", "amdgcn/bitcode/ocml.bc", header)
    (root / header).write_text(f"#define HIP_VERSION_MAJOR {major}\n#define HIP_VERSION_MINOR {minor}\n")


def test_concurrent_installs_fill_once(tmp_path):
    processes = [subprocess.Popen([sys.executable, "-c", FILL, tmp_path / "tool", "live"]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert (tmp_path / "calls").read_text() == "x"


def test_killed_install_does_not_count(tmp_path):
    folder = tmp_path / "tool"
    assert subprocess.run([sys.executable, "-c", FILL, folder, "die"]).returncode == -9
    assert not is_complete(folder)
    install_once(folder, lambda root: touch(root, "new"))
    assert [path.name for path in folder.glob("[!.]*")] == ["new"]


def test_failed_reinstall_keeps_the_earlier_copy(tmp_path):
    folder = install_once(tmp_path / "tool", lambda root: touch(root, "old"))
    with pytest.raises(ToolchainError, match="cannot install"):
        install_once(folder, lambda root: (root / "no/such").touch(), again=True)
    assert is_complete(folder) and (folder / "old").exists()


def test_users_own_toolchains_come_first(tmp_path, monkeypatch):
    lay_out_rocm(tmp_path, "7.1")
    touch(tmp_path, "bin/icpx", "bin/nvcc")
    monkeypatch.delenv("PORTKIT_HIP_VERSION", raising=False)
    for variable in ("ROCM_PATH", "CMPLR_ROOT", "CUDA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert hip.install(again=True) == hip.HipToolchain(
        tmp_path / "lib/llvm/bin/clang++", tmp_path, tmp_path / "amdgcn/bitcode", (7, 1, 0)
    )
    assert sycl.install(again=True).icpx == tmp_path / "bin/icpx"
    assert cuda.install(again=True).nvcc == tmp_path / "bin/nvcc"


@pytest.mark.parametrize("target", ["hip", "sycl"])
def test_doctor_names_the_remedy(bare, target):
    result = CliRunner().invoke(main, ["doctor", target, "--json"])
    status = json.loads(result.stdout)["targets"][target]
    assert (result.exit_code, status["evidence"]) == (0, "skipped")
    assert f"portkit setup {target}" in status["help"][0]


def test_setup_says_why_it_cannot(bare, monkeypatch):
    monkeypatch.setenv("PORTKIT_HIP_VERSION", "7.2")
    monkeypatch.setattr(gcc, "install", lambda: None)
    result = CliRunner().invoke(main, ["setup", "hip"])
    assert result.exit_code == 1 and "only HIP 6.2" in result.output and "install ROCm" in result.output
    assert CliRunner().invoke(main, ["setup", "metal"]).exit_code == 2


@pytest.mark.parametrize(
    ("system", "releases"),
    [
        ({"ID": "debian", "VERSION_ID": "13"}, ["6.4", "7.2", "6.2"]),
        ({"ID": "debian", "VERSION_ID": "11"}, ["6.2"]),
        ({"ID": "ubuntu", "VERSION_ID": "24.04"}, ["6.2"]),
        ({}, ["6.2"]),
    ],
)
def test_every_system_can_download_a_hip(tmp_path, monkeypatch, system, releases):
    touch(tmp_path, "apt-get", "dpkg-deb")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(debian, "_KEYRING", tmp_path)
    monkeypatch.setattr(debian, "_os_release", lambda: system)
    assert list(hip_downloads.available()) == releases


def test_what_is_asked_of_conda_forge_is_written_as_its_solver_demands():
    rattler = pytest.importorskip("rattler")
    asked = (cpu_libraries._FFTW, *cuda._TOOLKIT_12, *gcc._PACKAGES, *hip_downloads._CONDA_COMPILER, *sycl._PACKAGES)
    assert all(spec.startswith(rattler.MatchSpec(spec, strict=True).name.normalized) for spec in asked)


def test_hip_releases_are_installed_side_by_side_and_chosen_by_a_variable(bare, monkeypatch):
    def download(release, folder):
        downloads.append(release)
        lay_out_rocm(folder / "usr", release)
        (folder / "usr/lib/llvm/bin/clang++").write_text("#!/bin/sh\n: > output")

    def installed(choice, again=False):
        monkeypatch.setenv("PORTKIT_HIP_VERSION", choice)
        toolchain = hip.install(again)
        assert hip.require() == toolchain
        return toolchain.release

    downloads = []
    releases = {release: functools.partial(download, release) for release in ("6.4", "7.2")}
    monkeypatch.setattr(hip_downloads, "available", lambda: releases)
    monkeypatch.setattr(gcc, "install", lambda: None)
    monkeypatch.setattr(gcc, "clang_flags", lambda compiler: ())
    monkeypatch.setattr(hip, "run_step", lambda *_, **__: "")
    assert [installed(choice) for choice in ("", "7", "6.4", "7.2", "")] == ["6.4", "7.2", "6.4", "7.2", "6.4"]
    assert (installed("7.2", again=True), installed(""), downloads) == ("7.2", "6.4", ["6.4", "7.2", "7.2"])


@pytest.mark.needs("hip", "sycl", "cuda", "triton", "ascend")
def test_doctor_sees_what_is_installed():
    report = json.loads(CliRunner().invoke(main, ["doctor", "--json"]).stdout)["targets"]
    assert report.pop("cuda")["evidence"] in ("compiled", "device")
    assert {status["evidence"] for status in report.values()} <= {"cpu", "device"}


def test_only_missing_packages_are_installed(monkeypatch):
    lines = ["click>=8", 'pytest>=1; extra == "llm"', 'not-here<2; extra == "llm"', 'nor-here; extra == "hip"']
    monkeypatch.setattr(packages.importlib.metadata, "requires", lambda name: lines)
    assert packages.missing("llm") == ["not-here<2"]


def test_other_suites_come_from_the_systems_own_mirror(monkeypatch):
    listing = "file:/vendor/ bookworm main\nfile:/security/ bookworm-security main\nfile:/mirror/ bookworm main\n"
    monkeypatch.setattr(debian, "run_step", lambda *_: listing + "file:/mirror/ bookworm-updates main\n")
    monkeypatch.setattr(debian, "_os_release", lambda: {"ID": "debian", "VERSION_CODENAME": "bookworm"})
    assert debian._sources("forky") == [("file:/mirror/", "forky")]
    assert {uri for uri, _ in debian._sources(None)} == {"file:/mirror/", "file:/security/"}


@pytest.mark.needs("hip")
@pytest.mark.parametrize(("arch", "lanes"), [("gfx942", 64), ("gfx1100", 32)])
def test_hip_code_objects_report_their_resources(arch, lanes):
    source = """
    #include <hip/hip_runtime.h>
    extern "C" __global__ void staged(float* x) {
      __shared__ float lds[100];
      lds[threadIdx.x] = *x;
      __syncthreads();
      *x = expf(lds[3]);
    }
    extern "C" __global__ void indexed(int* x) { volatile int own[500]; own[x[0]] = 1; x[1] = own[x[2]]; }
    #ifndef PORTKIT_NO_LAUNCHER
    #error a launcher
    #endif
    """
    toolchain = hip.require()
    code = toolchain.code_object(source, arch)
    staged, indexed = toolchain.resources(code)
    assert (staged.kernel, staged.lds_bytes, staged.scratch_bytes, staged.wave_size) == ("staged", 400, 0, lanes)
    assert indexed.scratch_bytes >= 2000 and indexed.vector_registers > 0
    assert "s_barrier" in toolchain.disassemble(code)


@pytest.mark.needs("hip")
def test_hip_compile_error_has_the_line():
    with pytest.raises(CompileError, match=r"kernel\.hip:2:.*undeclared"):
        hip.require().code_object("\nint x = y;", "gfx942")
