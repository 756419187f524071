"""Ports are built as the docs say, and must print what the original did on an NVIDIA H200."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.porting import joined_program, make_files, portkit
from support.sycl_porting import build_and_run, port_file, translate

pytestmark = pytest.mark.needs("sycl")
PROGRAMS = Path(__file__).parent / "programs"
CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.cu"))


def printed_and_recorded(name, folder):
    return build_and_run([port_file(PROGRAMS / f"{name}.cu", folder)]), (PROGRAMS / f"{name}.expected").read_text()


@pytest.mark.parametrize("name", ["kernels", "runtime", "divergence", "control", "numbers", "everyday"])
def test_a_port_prints_what_nvidia_printed(name, tmp_path):
    printed, recorded = printed_and_recorded(name, tmp_path)
    assert printed == recorded


def test_float_mathematics_is_accurate_however_and_wherever_it_is_called(tmp_path):
    """icpx would take the device's fast functions. The calls lie in a unit of their own, and in its first header."""
    calls = {
        f"{prefix}{name}{suffix}({arguments})": function
        for name, arguments, function in [
            *(
                (name, "x", getattr(np, name))
                for name in ["sin", "cos", "tan", "exp", "exp2", "log", "log2", "log10", "sqrt"]
            ),
            ("pow", "2.0f, x", np.exp2),
            ("pow", "10.0f, x", lambda x: 10**x),
            ("pow", "x, 0.5f", np.sqrt),
            ("fmod", "x * 4096, 0.75f", lambda x: np.fmod(x * 4096, 0.75)),
        ]
        for prefix, suffix in [("", "f"), ("", ""), ("::", ""), ("std::", "")]
    }
    stores = "".join(f"*out++ = {call};\n" for call in calls)
    files = {
        "calls.cuh": f"#include <cmath>\n__device__ inline void call_each(float x, float* out) {{\n{stores}}}\n",
        "calls.cu": '#include "calls.cuh"\n__device__ void apply(float x, float* out) { call_each(x, out); }\n',
        "main.cu": f"""
            #include <algorithm>
            #include <cmath>
            #include <cstdio>
            __device__ void apply(float x, float* out);
            __global__ void sweep(float* out) {{ apply((threadIdx.x + 1) / 8.0f, out + threadIdx.x * {len(calls)}); }}
            int main() {{
              float *out, four = 4, (*root)(float) = std::sqrt;
              std::transform(&four, &four + 1, &four, sqrtf);
              cudaMallocManaged(&out, 256 * {len(calls)} * sizeof(float));
              sweep<<<1, 256>>>(out);
              cudaDeviceSynchronize();
              for (int i = 0; i < 256 * {len(calls)}; ++i) printf("%.9g ", out[i]);
              return root(four * four) != 2;
            }}
        """,
    }
    assert translate(make_files(tmp_path / "in", files), "-o", tmp_path / "out").exit_code == 0
    printed = build_and_run([tmp_path / "out/main.cu", tmp_path / "out/calls.cu"])
    x = np.arange(1, 257) / 8
    for (call, function), actual in zip(
        calls.items(), np.array(printed.split(), float).reshape(256, -1).T, strict=True
    ):
        np.testing.assert_allclose(actual, function(x), rtol=4 * np.finfo(np.float32).eps, err_msg=call)


def test_verify_passes_all_the_cases_as_one_program(tmp_path):
    program, recorded = joined_program(CASES, tmp_path)
    result = portkit("verify", program, "--to", "sycl", "--expect", recorded, "--json")
    report = json.loads(result.stdout)
    assert (report["ok"], report["differences"], result.exit_code) == (True, [], 0)
    assert report["evidence"].startswith("ran on")


def test_run_builds_a_folder_whose_units_share_device_code(tmp_path):
    files = {
        "steps.cuh": "extern __constant__ int step;\n__device__ int advance(int x);\n",
        "steps.cu": """
            #include "steps.cuh"
            __constant__ int step = 1;
            __device__ int advance(int x) { return x + step * threadIdx.y; }
        """,
        "main.cu": """
            #include <cstdio>
            #include "steps.cuh"
            __global__ void walk(int* total) { atomicAdd(total, advance(threadIdx.x)); }
            int main(int, char** arguments) {
              int *total, given = atoi(arguments[1]);
              cudaMallocManaged(&total, 4), cudaMemset(total, 0, 4), cudaMemcpyToSymbol(step, &given, 4);
              walk<<<1, dim3(2, 3)>>>(total);
              cudaDeviceSynchronize();
              printf("%d", *total);
              return 7;
            }
        """,
    }
    out = tmp_path / "out"
    assert translate(make_files(tmp_path / "in", files), "-o", out).exit_code == 0
    result = portkit("run", out / "main.cu", out / "steps.cu", "--target", "sycl", "--json", "--", "100")
    total = sum(x + 100 * y for x in range(2) for y in range(3))
    assert (json.loads(result.stdout)["stdout"], result.exit_code) == (str(total), 7)


def test_units_keep_their_own_kernels_and_variables_of_one_name(tmp_path):
    unit = """
        __device__ int own = VALUE;
        static __global__ void put(int* out) { *out = own + 10 * VALUE; }
        static void start(int* out) { put<<<1, 1>>>(out); }
        void unit_VALUE(int* out) { start(out); }
    """
    main = """
        #include <cstdio>
        void unit_1(int*), unit_2(int*);
        int main() {
          int* out;
          cudaMallocManaged(&out, 8), unit_1(out), unit_2(out + 1), cudaDeviceSynchronize();
          printf("%d %d", out[0], out[1]);
        }
    """
    files = {"main.cu": main} | {f"{value}/unit.cu": unit.replace("VALUE", value) for value in "12"}
    assert translate(make_files(tmp_path / "in", files), "-o", tmp_path / "out").exit_code == 0
    assert build_and_run([tmp_path / "out" / name for name in files]) == "11 22"


@pytest.mark.needs("sycl")
def test_a_kernel_that_would_write_to_a_copy_does_not_build(tmp_path):
    (source := tmp_path / "main.cu").write_text(
        "struct Box { int value; };\n"
        "template <class T> __global__ void fill(T& box) { box.value = 7; }\n"
        "void start(Box* managed) { fill<<<1, 1>>>(*managed); }\n"
    )
    result = portkit("translate", source, "--to", "sycl", "--check")
    assert result.exit_code == 1 and "would write to a copy" in result.output


def test_a_variables_type_picks_the_kernel_that_it_is_given(tmp_path):
    (source := tmp_path / "main.cu").write_text("""
        #include <cstdio>
        __global__ void put(int* out) { *out += 1; }
        __global__ void put(int* out, int value) { *out += value; }
        template <class T> __global__ void twice(T* out) { *out *= 2; }
        int main() {
          int* out;
          cudaMallocManaged(&out, 4), *out = 0;
          void (*one)(int*) = put;
          void (*two)(int*, int);
          two = &put;
          (*one)<<<1, 1>>>(out), two<<<1, 1>>>(out, 20);
          one = twice;
          one<<<1, 1>>>(out), cudaDeviceSynchronize();
          printf("%d", *out);
        }
    """)
    assert build_and_run([port_file(source)]) == "42"
