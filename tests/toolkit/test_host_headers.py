"""The toolkit's headers, as the host's compiler sees them."""

from pathlib import Path

import pytest

from portkit.backends.toolchains import hip

CHECKS = """
typedef struct { char tag; double2 wide; uchar3 narrow; __half2 pair; cuComplex z; } Mixed;
typedef char has_cudas_layout[sizeof(Mixed) == 48 && __alignof__(Mixed) == 16 && sizeof(float3) == 12 ? 1 : -1];
int call(cudaStream_t stream) {
  struct cudaDeviceProp properties;
  cudaTextureObject_t texture = 0;
  nvtxRangePush("call");
  cudaDestroyTextureObject(texture);
  switch (cudaStreamSynchronize(stream)) {
    case cudaErrorInvalidValue: case cudaErrorTimeout: case cudaErrorInvalidPtx: return CUDART_VERSION;
    default: return cudaGetDeviceProperties(&properties, 0);
  }
}
"""
COMMON = ["cuda_runtime.h", "cuda_runtime_api.h", "vector_types.h", "cuda_fp16.h", "cuda_bf16.h", "cuComplex.h"]
COMMON += ["nvToolsExt.h", "nvtx3/nvToolsExt.h"]
LIBRARIES = ["cuda.h", "cublas_v2.h", "curand.h", "cufft.h", "cusparse.h", "cusolverDn.h", "nvrtc.h"]
LIBRARIES += ["nvml.h", "cudnn.h"]


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -std=c++11", "c++ -std=c++17"])
@pytest.mark.parametrize("target", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("hip", "sycl")])
def test_they_compile_with_no_warning_and_give_cudas_layouts(under_exec, target, compiler):
    headers = ["cublas_v2.h", "cufft.h"] if target == "sycl" else LIBRARIES * hip.require().has_libraries
    headers = headers + COMMON + ["cublasLt.h"] * ("c++17" in compiler and "cusparse.h" in headers)
    Path("host.cpp").write_text("".join(f"#include <{name}>\n" for name in headers) + CHECKS)
    under_exec(f"{compiler} -Wall -Wextra -Werror -fsyntax-only host.cpp", f"--to {target} --cpu")


@pytest.mark.needs("hip")
def test_a_host_file_that_includes_a_device_library_is_ported_and_stays_host_code(under_exec):
    Path("state.cpp").write_text("""#include <curand_kernel.h>
        #include <thrust/complex.h>
        #if defined(__CUDACC__) || defined(__CUDA_ARCH__)
        #error
        #endif
        int size() { return SCALE * thrust::abs(thrust::complex<float>(3, 4)) + 0 * sizeof(curandState); }
        """)
    Path("main.cpp").write_text("""int size();
        int main() {
        #ifndef __clang__
            return size();
        #endif
        }""")
    done = under_exec("g++ -Wall -Werror -D SCALE=2 main.cpp state.cpp -o sum -lcudart; ./sum", status=10)
    assert "error" not in done.stderr
    Path("main.cpp").write_text("int wrong = missing;\n")
    assert "main.cpp:1:13: error:" in under_exec("g++ -c main.cpp", status=1).stderr


@pytest.mark.needs("hip")
def test_a_generator_of_other_numbers_must_be_allowed(under_exec):
    code = "#include <curand.h>\nvoid f(curandGenerator_t* g) { curandCreateGenerator(g, CURAND_RNG_QUASI_SOBOL32); }"
    Path("host.c").write_text(code)
    assert "--allow random-sequence" in under_exec("cc -fsyntax-only host.c", status=1).stderr
    under_exec("cc -fsyntax-only host.c", "--to hip --cpu --allow random-sequence")


@pytest.mark.parametrize("target", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("hip", "sycl")])
def test_c_draws_curands_numbers(under_exec, target):
    Path("draw.c").write_text("""#include <curand.h>
        #include <cuda_runtime.h>
        #include <stdio.h>
        int main(void) {
            curandGenerator_t generator;
            unsigned *on_device, drawn[2];
            cudaMalloc((void**)&on_device, sizeof drawn);
            curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
            curandGenerate(generator, on_device, 2);
            cudaMemcpy(drawn, on_device, sizeof drawn, cudaMemcpyDeviceToHost);
            printf("%u %u", drawn[0], drawn[1]);
        }""")
    done = under_exec("cc draw.c -o draw -lcurand -lcudart && ./draw", f"--to {target} --cpu")
    assert done.stdout == "3179217846 3955638199"


@pytest.mark.needs("sycl")
def test_c_calls_cublas_cufft_and_a_graph_as_sycl(under_exec):
    Path("calls.c").write_text("""#include <cublas_v2.h>
        #include <cufft.h>
        #include <stdio.h>
        int main(void) {
            float values[] = {1, 2, 4, 3}, *x, **list;
            int peak, *info;
            cublasHandle_t handle;
            cufftHandle plan;
            cudaGraph_t graph;
            cudaGraphNode_t node;
            cudaGraphExec_t executable;
            cudaMallocManaged((void**)&x, 6 * sizeof(float), cudaMemAttachGlobal);
            cudaMallocHost((void**)&list, sizeof x), cudaMallocHost((void**)&info, sizeof peak), *list = x;
            cudaGraphCreate(&graph, 0);
            cudaGraphAddMemcpyNode1D(&node, graph, NULL, 0, x, values, sizeof values, cudaMemcpyHostToDevice);
            cudaGraphInstantiate(&executable, graph, 0), cudaGraphLaunch(executable, 0);
            cublasCreate(&handle), cublasIsamax(handle, 4, x, 1, &peak);
            cublasSgetrfBatched(handle, 2, list, 2, NULL, info, 1);
            cufftPlan1d(&plan, 4, CUFFT_R2C, 1), cufftExecR2C(plan, x, (cufftComplex*)x);
            cudaDeviceSynchronize();
            printf("%d %g %g %g %g", peak, x[0], x[2], x[3], x[4]);
        }""")
    done = under_exec("cc calls.c -o calls -lcublas -lcufft -lcudart && ./calls", "--to sycl")
    # The factors are 1, 2, 4 and -5.
    assert done.stdout == "3 2 -3 -7 8"
