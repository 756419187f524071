"""Ports of code that calls NVIDIA's libraries."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import sycl_porting
from support.porting import make_files, port, portkit

from portkit.backends.programs import build_program, run_program
from portkit.backends.toolchains import hip

FOLDER = Path(__file__).with_name("libraries")
RECORDED = {"blas": "hipBLAS", "fft": "hipFFT", "sparse": "hipSPARSE", "solver": "hipSOLVER, hipSPARSE"}
RECORDED |= {"epilogues": "hipBLASLt", "layouts": "hipBLASLt", "dnn": "MIOpen", "compiling": "hipRTC", "tools": ""}
OTHER_GENERATORS = """
    #include <curand_kernel.h>
    __global__ void k(curandState* plain, curandStateSobol32* sobol, unsigned* directions, float* out) {
      curand_init(directions, 0, sobol), skipahead(3u, sobol), skipahead(3, plain);
      *out = curand_normal(sobol) + curand(sobol) + curand_uniform(plain);
      *out += curand_poisson(plain, 4) + curand_poisson(sobol, 4);
    }
    void f(curandGenerator_t* generator) { curandCreateGenerator(generator, CURAND_RNG_QUASI_SOBOL32); }
"""


def run(tmp_path, name):
    ported = port(tmp_path, (FOLDER / name).read_text())
    assert ported.found("error") + ported.found("warning") == []
    done = run_program([ported.path])
    assert done.exit_status == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("target", [pytest.param(each, marks=pytest.mark.needs(each)) for each in ("hip", "sycl")])
@pytest.mark.parametrize("name", ["random", "generators"])
def test_ports_draw_curands_numbers(name, target):
    result = portkit("verify", FOLDER / f"{name}.cu", "--to", target, "--expect", FOLDER / f"{name}.expected")
    assert result.exit_code == 0, result.output


@pytest.mark.needs("hip")
@pytest.mark.parametrize(("name", "library"), RECORDED.items())
def test_ports_print_what_nvidias_libraries_did(name, library):
    result = portkit("verify", FOLDER / f"{name}.cu", "--to", "hip", "--expect", FOLDER / f"{name}.expected")
    assert result.exit_code == 0, result.output
    assert (f"(ran on the CPU; AMD's {library} did not run)" if library else "(ran on the CPU)") in result.output


def test_a_generator_that_a_c_file_makes_is_hiprands(tmp_path):
    code = "#include <curand.h>\nvoid f(curandGenerator_t* g) { curandCreateGenerator(g, CURAND_RNG_PSEUDO_DEFAULT); }"
    make_files(tmp_path, {"make.c": code})
    result = portkit("translate", tmp_path / "make.c", "--to", "hip", "-o", tmp_path / "out")
    assert result.exit_code == 1 and "error[random-sequence]" in result.output


def test_other_random_numbers_are_an_error_until_allowed(tmp_path):
    places = [("random-sequence", line) for line in (2, 5, 7)]
    assert port(tmp_path, OTHER_GENERATORS).found() == places
    allowed = port(tmp_path, OTHER_GENERATORS, "--allow", "random-sequence")
    assert (allowed.exit_status, allowed.found("warning")) == (0, places)


def test_a_branch_that_would_draw_other_numbers_does_not_build(tmp_path):
    code = """
        #include <curand.h>
        #ifdef SOME
        void f(curandGenerator_t* generator) { curandCreateGenerator(generator, CURAND_RNG_PSEUDO_MTGP32); }
        #endif
    """
    assert "#error" in port(tmp_path, code).text
    assert "#error" not in port(tmp_path, code, "--allow", "random-sequence").text


@pytest.mark.needs("hip")
def test_hiprand_compiles_beside_portkits_generators(tmp_path):
    ported, toolchain = port(tmp_path, OTHER_GENERATORS, "--allow", "random-sequence"), hip.require()
    command = [*toolchain.command("gfx942"), "-std=c++17", "--cuda-device-only", "-fsyntax-only", ported.path]
    done = subprocess.run(command, env=toolchain.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.needs("hip")
def test_products_agree_with_numpy(tmp_path):
    def counting(count, first):
        return (first + np.arange(count)) % 7 - 3

    a, b = counting(16, 0).reshape(2, 2, 4), counting(24, 2)
    plain = a[0] @ b[:12].reshape(3, 4).T
    sums = a @ b.reshape(2, 4, 3) / 4 + counting(12, 1).reshape(2, 3, 2).swapaxes(1, 2)
    gelu = sums / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (sums + 0.044715 * sums**3)))
    relu = np.maximum(sums + counting(2, 4)[:, None], 0)
    results = [plain, plain / 4 + counting(6, 0).reshape(3, 2).T, sums, relu, gelu]
    printed = [list(map(float, line.split())) for line in run(tmp_path, "products.cu").splitlines()]
    assert printed == [pytest.approx([0, *each.swapaxes(-1, -2).ravel()], abs=1e-4) for each in results]


def test_what_hipblaslt_does_otherwise_is_refused(tmp_path):
    code = """
        #include <cublasLt.h>
        cublasLtHandle_t f(cublasHandle_t handle) { return (cublasLtHandle_t)handle; }
        cublasLtEpilogue_t with_mask = CUBLASLT_EPILOGUE_RELU_AUX;
        void g(cublasLtHandle_t);
    """
    assert port(tmp_path, code).found() == [("signature", 2), ("unsupported-name", 3)]


@pytest.mark.needs("hip")
def test_nvml_reads_the_drivers_files_or_else_asks_hip(tmp_path):
    ported = port(tmp_path, (FOLDER / "queries.cu").read_text())
    program = build_program([ported.path], tmp_path, defines=[f'PORTKIT_NVML_ROOT="{tmp_path}"'])

    def answers():
        done = program.run()
        assert done.exit_status == 0, done.stderr
        return dict(line.removeprefix("nvmlDeviceGet").split(" ", 1) for line in done.stdout.splitlines())

    without = answers()
    assert (without["count"], without["Temperature"], without["Name"][:2]) == ("1 Invalid Argument", "3 0", "0 ")
    assert int(without["memory"].split()[0]) > 0

    files = {"vendor": "0x1002", "device": "0x74a1", "product_name": "AMD Instinct", "unique_id": "00ab"}
    files |= {"mem_info_vram_total": 2**37, "mem_info_vram_used": 2**36, "gpu_busy_percent": 97, "mem_busy_percent": 41}
    files |= {"pp_dpm_sclk": "S: 95Mhz *\n0: 500Mhz\n1: 2100Mhz", "drm/renderD129": ""}
    sensors = {"temp2_input": 64000, "pwm1": 51, "freq2_input": 13 * 10**8, "power1_average": None}
    sensors |= {"power1_input": 310 * 10**6, "power1_cap": 750 * 10**6}
    files |= {f"hwmon/hwmon4/{name}": value for name, value in sensors.items()}
    driver = tmp_path / "sys/bus/pci/drivers/amdgpu"
    make_files(driver / "0000:1b:00.0", {name: "" if text is None else f"{text}\n" for name, text in files.items()})
    # The third is another container's.
    make_files(driver, {"0000:05:00.0/drm/renderD130": "", "0000:c5:00.0/drm/renderD128": ""})
    make_files(tmp_path / "dev/dri", {"renderD129": "", "renderD130": ""})
    assert answers() == {
        "count": "2 Invalid Argument",
        "pci": "00000000:1B:00.0 74a11002",
        "memory": f"{2**37} {2**36} {2**36}",
        "busy": "0 97 41",
        "Name": "0 AMD Instinct",
        "UUID": "0 GPU-00ab",
        "Temperature": "0 64",
        "FanSpeed": "0 20",
        "PowerUsage": "0 310000",
        "EnforcedPowerLimit": "0 750000",
        "ClockInfo": "0 1300",
        "MaxClockInfo": "0 2100",
    }


def test_the_rest_of_nvml_is_refused_by_name(tmp_path):
    code = """
        #include <nvml.h>
        #define NVML_CHECK(call) ((call) == NVML_SUCCESS)
        bool nvmlMine(nvmlDevice_t gpu) { return NVML_CHECK(nvmlDeviceSetPersistenceMode(gpu, {})); }
    """
    assert port(tmp_path, code).found() == [("unsupported-name", 3)]


def test_what_miopen_does_otherwise_is_refused_by_name(tmp_path):
    code = """
        #include <cudnn.h>
        #if CUDNN_MAJOR >= 8
        cudnnDataType_t narrow = CUDNN_DATA_HALF, wide = CUDNN_DATA_DOUBLE;
        void f(cudnnHandle_t handle, size_t* bytes) { cudnnDropoutGetStatesSize(handle, bytes); }
        #endif
    """
    assert port(tmp_path, code).found() == [("unsupported-name", 3), ("unsupported-name", 4)]


@pytest.mark.needs("hip")
def test_a_c_file_gets_cudas_meaning_too(tmp_path):
    code = """#include <cusolverDn.h>
        #include <stdio.h>
        int main(void) {
          cusolverDnHandle_t solver;
          double *a, *b, *x;
          void* work;
          int *pivots, steps, major;
          size_t bytes;
          cudaMallocManaged((void**)&a, 64, cudaMemAttachGlobal), b = a + 4, x = a + 6;
          cudaMalloc((void**)&pivots, 12), cusolverDnCreate(&solver), cusolverGetProperty(MAJOR_VERSION, &major);
          a[0] = 1, a[1] = 3, a[2] = 2, a[3] = 4, b[0] = 5, b[1] = 11;
          cusolverDnDDgesv_bufferSize(solver, 2, 1, a, 2, pivots, b, 2, x, 2, NULL, &bytes), cudaMalloc(&work, bytes);
          cusolverDnDDgesv(solver, 2, 1, a, 2, pivots, b, 2, x, 2, work, bytes, &steps, pivots + 2);
          cudaDeviceSynchronize(), printf("%g %g %g %d", x[0], x[1], a[0], major == CUSOLVER_VER_MAJOR);
        }"""
    make_files(tmp_path, {"solve.c": code, "none.hip": ""})
    assert portkit("translate", tmp_path / "solve.c", "--to", "hip", "-o", tmp_path / "out").exit_code == 0
    assert run_program([tmp_path / "out/solve.c", tmp_path / "none.hip"]).stdout == "1 2 1 1"


@pytest.mark.parametrize("translate", [port, sycl_porting.port], ids=["hip", "sycl"])
def test_a_refused_library_has_its_calls_listed(translate, tmp_path):
    code = """
        #include <cutensor.h>
        bool cutensorIsFine(cutensorStatus_t status) { return !status; }
        void f(cutensorHandle_t* handle) {
          cutensorIsFine(cutensorCreate(handle));
          cutensorCreate(handle), cutensorDestroy(*handle);
        }
    """
    ported = translate(tmp_path, code)
    assert ported.found() == [("unsupported-header", 1)]
    assert ported.found("note") == [("unsupported-call", 4), ("unsupported-call", 5)]


def test_a_name_of_the_newest_rocm_says_so(tmp_path):
    ported = port(tmp_path, "void f(cudaStream_t stream, unsigned long long* id) { cudaStreamGetId(stream, id); }")
    assert "hipStreamGetId" in ported.text and ported.found("warning") == [("newer-rocm", 1)]


def test_complex_types_come_with_a_librarys_header(tmp_path):
    text = port(tmp_path, "#include <cufft.h>\ntypedef cuComplex Value;\n#include <cuComplex.h>\n").text
    assert text.index("portkit_complex.h") < text.index("typedef")
