"""The stand-in's nvcc, one unit at a time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.porting import make_files

pytestmark = pytest.mark.needs("hip")

UNIT = {
    "a b/unit.cu": """\
        #include <cstdio>
        #include "lines.cuh"
        #define NAMED "named.cuh"
        #include NAMED
        __global__ void report() {
            unsigned field;
            asm("bfe.u32 %0, %1, 4, 4;"
                : "=r"(field)
                : "r"(0xab));
            if (!threadIdx.x) printf("%d %d %d %d %u %d\\n", __LINE__, header_line(), lanes(), LANES, field, arch());
        }
        int main() { report<<<1, 64>>>(); return cudaDeviceSynchronize(); }
        """,
    "include/lines.cuh": """\
        #if 0
        __device__ int unused() { return __shfl_sync(~0u, 1, 0); }
        #endif
        __device__ int header_line() { return __LINE__; }
        """,
    "include/named.cuh": "__device__ int lanes() { return warpSize; }\n",
    "first.h": "__device__ int arch() {\n#ifdef __CUDA_ARCH__\nreturn __CUDA_ARCH__;\n#endif\n}\n",
    "options": "-I ahead -I include -DLANES=warpSize -include first.h -gencode arch=compute_70,code=sm_70",
}
BUILD = "nvcc --options-file options -MMD -c 'a b/unit.cu' -o unit.o"


def test_all_that_the_compiler_reads_is_ported_and_keeps_its_lines(under_exec, tmp_path):
    make_files(tmp_path, UNIT)
    assert under_exec(f"{BUILD}; nvcc unit.o -run").stdout == "10 4 32 32 10 700\n"
    rule = Path("unit.d").read_text().replace("\\\n", "").split(" : ")
    assert rule[0] == "unit.o" and "a\\ b/unit.cu" in rule[1] and "include/named.cuh" in rule[1]
    assert "portkit" not in rule[1].replace(str(tmp_path), "")

    # No compiler can start in so little memory, so only a remembered object can come out.
    built, limit = Path("unit.o").read_bytes(), "ulimit -v 200000"
    under_exec(f"rm unit.o; touch include/*; {limit}; {BUILD}")
    assert Path("unit.o").read_bytes() == built
    make_files(tmp_path, {"ahead/lines.cuh": "int wrong = missing;\n"})
    assert "ahead/lines.cuh:1:13: error: use of undeclared identifier 'missing'" in under_exec(BUILD, status=1).stderr


def test_a_fault_on_the_cpu_names_the_originals_line(under_exec):
    Path("race.cu").write_text(
        "#include <cuda_fp16.h>\n__device__ int out[64];\n__global__ void race() {\n"
        "  __shared__ int one;\n  one = __shfl_sync(~0u, threadIdx.x, 0);\n  out[threadIdx.x + 1] = 1;\n}\n"
        "int main() { race<<<1, 64>>>(); }\n"
    )
    assert "race.cu:6:" in under_exec("nvcc race.cu -o race; cd /; $OLDPWD/race", status=134).stderr


def test_a_module_is_loaded_by_the_drivers_calls(under_exec):
    Path("kernel.cu").write_text('extern "C" __global__ void set(int* x, int value) { *x = value; }\n')
    Path("host.c").write_text("""
        #include <cuda.h>
        int main(void) {
            CUdevice device; CUcontext context; CUmodule module; CUfunction set; CUdeviceptr x;
            int value = 7, found = 0;
            void* arguments[] = {&x, &value};
            if (cuInit(0) || cuDeviceGet(&device, 0) || cuCtxCreate(&context, 0, device)) return 1;
            if (cuModuleLoad(&module, "kernel.ptx") || cuModuleGetFunction(&set, module, "set")) return 2;
            if (cuMemAlloc(&x, 4) || cuLaunchKernel(set, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0)) return 3;
            return cuMemcpyDtoH(&found, x, 4) ? 4 : found;
        }""")
    under_exec("nvcc -ptx kernel.cu; cc host.c -lcuda; ./a.out", status=7)


def test_the_translators_errors_stop_the_build_unless_they_are_allowed(under_exec):
    Path("lock.cu").write_text(
        "__global__ void f(int* x) {\n  if (threadIdx.x < 5) __syncthreads();\n  *x = 1;\n  __syncthreads();\n}\n"
    )
    assert "lock.cu:2:24: error[divergent-barrier]" in under_exec("nvcc -c lock.cu", status=1).stderr
    assert not Path("lock.o").exists()
    allowed = under_exec("nvcc -c lock.cu", "--to hip --cpu --allow divergent-barrier")
    assert "warning[divergent-barrier]" in allowed.stderr and Path("lock.o").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-c missing.cu", "there is no file missing.cu"),
        ("notes.txt", "does not know what to do with notes.txt"),
        ("-c cmake/squares.cu cmake/check.cpp -o one.o", "`-o` names one file"),
        ("-c cmake/squares.cu -o cmake/squares.cu", "is one of the inputs"),
        ("-m32 -c cmake/squares.cu", "`-m32`"),
    ],
)
def test_bad_command_lines(under_exec, arguments, message):
    assert message in under_exec(f"nvcc {arguments}", status=1).stderr


def test_exec_gives_the_commands_status(under_exec):
    under_exec("exit 42", status=42)
    done = subprocess.run([sys.executable, "-m", "portkit", "exec", "--to", "hip", "--cpu", "no-such-program"])
    assert done.returncode == 127


def test_env_is_that_of_exec_and_can_be_taken_twice(under_exec):
    def env(*options):
        return subprocess.check_output(["portkit", "env", "--to", "hip", "--cpu", *options], text=True)

    variables = json.loads(env("--json"))
    dump = "python -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    twice = subprocess.check_output(["sh", "-c", f'{env()}\neval "$(portkit env --to hip --cpu)"; {dump}'])
    for found in (twice, under_exec(dump).stdout):
        assert variables.items() <= json.loads(found).items()
    assert variables["PATH"].split(os.pathsep)[0] == f"{variables['CUDA_HOME']}/bin"


def test_versions_are_where_builds_look_for_them(under_exec):
    lines = "grep -hE '^#define (CUDA|CUDART|THRUST)_VERSION ' cuda.h cuda_runtime_api.h thrust/version.h"
    shown = under_exec(f"cd $CUDA_HOME/include; {lines}").stdout.splitlines()
    assert [int(line.split(" ", 2)[2]) for line in shown][:2] == [12000, 12000] and len(shown) == 3
    host = under_exec("nvcc .c -Xcompiler -dumpfullversion", status=1).stdout
    assert host == under_exec("gcc -dumpfullversion").stdout


def test_openmp_in_a_port_shares_one_runtime_with_the_hosts(under_exec):
    Path("ids.cu").write_text("""#include <omp.h>
        int host_id();
        int ids() {
          int sum = 0;
          #pragma omp parallel num_threads(3) reduction(+ : sum)
          sum += 10 * omp_get_thread_num() + host_id();
          return sum;
        }""")
    Path("id.cpp").write_text("#include <omp.h>\nint host_id() { return omp_get_thread_num(); }\n")
    Path("main.cpp").write_text("int ids();\nint main() { return ids(); }\n")
    Path("libraries.rsp").write_text('"id.o" -lgomp -L . -lids -lcudart')
    compile = "nvcc -Xcompiler -fopenmp -lib ids.cu -o libids.a; c++ -fopenmp -fPIC -c id.cpp"
    under_exec(f"{compile}; c++ main.cpp @libraries.rsp; c++ -shared id.o -lcudart -fopenmp -o host.so")
    assert subprocess.call(["./a.out"]) == 33
    assert b"libomp" not in Path("host.so").read_bytes()
