"""Programs whose meaning nvcc gives them, and not C++ or HIP. Each must print what it did on an NVIDIA H200."""

import json
import subprocess
from pathlib import Path

import pytest
from support import sycl_porting
from support.porting import joined_program, make_files, port, portkit

from portkit.backends.programs import run_program
from portkit.backends.toolchains import hip, sycl

MEANING = Path(__file__).parent / "meaning"
# It declares what it tests at file scope, so it cannot share a program.
ALONE = ("own_overloads",)
# The CPU executor runs a host function at once, so that it cannot wait for the host.
SYCL_ONLY = ("callback",)
PUN = "__global__ void k(float* x) { x[0] = 1, *(int*)x += 1, x[1] = x[0]; }\n"


def assert_verified(program, expected, target):
    result = portkit("verify", program, "--to", target, "--expect", expected, "--json")
    report = json.loads(result.stdout)
    assert (report["ok"], report["differences"], result.exit_code) == (True, [], 0), result.output[:3000]
    assert report["evidence"].startswith("ran on")


@pytest.mark.parametrize("target", [pytest.param(each, marks=pytest.mark.needs(each)) for each in ("hip", "sycl")])
def test_the_programs_print_what_nvidia_printed(target, tmp_path):
    left_out = ALONE + SYCL_ONLY * (target != "sycl")
    programs = [path for path in sorted(MEANING.glob("*.cu")) if path.stem not in left_out]
    assert_verified(*joined_program(programs, tmp_path), target)


@pytest.mark.needs("hip")
@pytest.mark.parametrize("name", [*ALONE, "headers_together", "host_isfinite"])
def test_a_program_gets_the_headers_that_it_needs_by_itself(name):
    assert_verified(MEANING / f"{name}.cu", MEANING / f"{name}.expected", "hip")


@pytest.mark.needs("hip")
@pytest.mark.parametrize(("release", "left"), [("6", "hipSuccess"), ("7", "hipErrorInvalidValue")])
def test_the_executor_clears_the_last_error_as_its_release_of_hip_does(release, left, tmp_path, monkeypatch):
    monkeypatch.setenv("PORTKIT_HIP_VERSION", release)
    if not hip.find(for_cpu=True):
        pytest.skip(f"HIP {release} is not installed")
    code = """
        #include <hip/hip_runtime.h>
        int main() { int x; hipFree(&x), hipDeviceSynchronize(), printf("%s", hipGetErrorName(hipGetLastError())); }
    """
    assert run_program([make_files(tmp_path, {"a.hip": code}) / "a.hip"]).stdout == left


def errors_of(command, env):
    return subprocess.run(command, env=env, capture_output=True, text=True).stderr


@pytest.mark.needs("hip")
def test_a_pun_builds_as_hip_only_with_its_flag(tmp_path):
    ported, toolchain = port(tmp_path, PUN), hip.require()
    assert ported.found("note") == [("aliasing", 1)]
    command = [*toolchain.command("gfx942"), "-O3", "--cuda-device-only", "-S", ported.path, "-o", tmp_path / "a.s"]
    assert "error" not in errors_of(command, toolchain.env)
    command.remove("-fno-strict-aliasing")
    assert "compile this with -fno-strict-aliasing" in errors_of(command, toolchain.env)


@pytest.mark.needs("sycl")
@pytest.mark.parametrize("flag", sycl_porting.FLAGS[1:])
def test_a_pun_does_not_build_as_sycl_without_a_flag(flag, tmp_path):
    ported, toolchain = sycl_porting.port(tmp_path, PUN), sycl.require()
    others = [each for each in sycl_porting.FLAGS if each != flag]
    errors = errors_of([toolchain.icpx, *others, "-c", ported.path, "-o", tmp_path / "a.o"], toolchain.env)
    assert [line for line in errors.splitlines() if "error" in line and flag in line]


@pytest.mark.parametrize(
    "body",
    [
        "*(float4*)x = *reinterpret_cast<const float4*>(x + 4), *(char*)x = 0, *(__half2*)x = {};",
        "((float*)raw)[0] = ((const float*)raw)[1];",
        "*(unsigned*)i = 1, static_cast<float*>(raw)[0] = *const_cast<float*>(x);",
    ],
)
def test_casts_that_cannot_pun_need_no_flag(body, tmp_path):
    ported = port(tmp_path, f"#include <cuda_fp16.h>\n__global__ void k(float* x, int* i, void* raw) {{ {body} }}\n")
    assert "aliasing" not in ported.text


@pytest.mark.parametrize(
    ("attributes", "is_on_device"), [("device", True), ("noinline, host, device", True), ("noinline", False)]
)
def test_an_attribute_can_put_a_function_on_the_device(attributes, is_on_device, tmp_path):
    code = f"__attribute__(({attributes})) int whole(float device) {{ return (int)device; }}\n"
    code += f"__global__ void k(int* out, float x) {{ *out = {'whole(x)' if is_on_device else 0}; }}\n"
    assert ("pk_sat(device)" in port(tmp_path, code).text) == is_on_device


def test_raw_memory_with_two_types_needs_the_flag(tmp_path):
    assert "aliasing" in port(tmp_path, "__global__ void k(char* raw) { *(float*)raw = 1, ++*(int*)raw; }\n").text


@pytest.mark.parametrize(
    "line",
    [
        "n = n << 31 | n >> (n & 7) | 1 << WIDTH;",
        "n = (int)threadIdx.x + int(sizeof x) + static_cast<long>(n / N);",
        "x = n, x += sqrtf(x) * (float)n, t = 0.5f, t = t * t, n = x > 0;",
        "constexpr int some = 1 << N; int row[1 << N];",
    ],
)
def test_what_cannot_overflow_stays_as_it_is(line, tmp_path):
    head = "#define WIDTH 5\ntemplate <class T, int N> __global__ void k(int n, float x, T t) {\n"
    assert line in port(tmp_path, f"{head}{line}\n}}\n").text


def test_host_code_stays_as_it_is(tmp_path):
    code = "int f(float x, int n) { return (int)x << n; }\n"
    assert code in port(tmp_path, code).text


def test_a_shift_that_cannot_be_rewritten_is_pointed_at(tmp_path):
    code = "#define MASK(n) (1 << (n + 1))\n#if MASK(1)\n__global__ void k(int* x) { *x = MASK(*x); }\n#endif\n"
    assert port(tmp_path, code).found("warning") == [("out-of-range", 3)]


@pytest.mark.needs("hip")
def test_rocms_libraries_and_branches_for_hip_take_cudas_types(tmp_path):
    ported, toolchain = port(tmp_path, (Path(__file__).parent / "libraries/types.cu").read_text()), hip.require()
    command = [*toolchain.command("gfx942"), "-std=c++17", "-DUSE_ROCM", "--cuda-device-only", "-fsyntax-only"]
    assert "error" not in errors_of([*command, ported.path], toolchain.env)
