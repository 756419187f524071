// cuFFT's plans, layouts and precisions. Each result is rounded, with the gaps that a layout leaves.
#include <cufft.h>
#include <cufftXt.h>

#include "numbers.h"

template <class T>
void show(const char* label, int status, const Array<T>& values) {
  printf("%s %d %.1f\n", label, status, values.digest());
}

template <class R, class C, class Forward, class Backward, class Both>
void precision(cufftType r2c, cufftType c2r, cufftType c2c, Forward forward, Backward backward, Both both) {
  cufftHandle plan, inverse;
  int sizes[][3] = {{12}, {7}, {4, 6}, {3, 5}, {2, 3, 4}};
  for (int* n : sizes) {
    const int rank = n[2] ? 3 : n[1] ? 2 : 1;
    const auto make = [&](cufftHandle* made, cufftType type) {
      return rank == 1 ? cufftPlan1d(made, n[0], type, 3) : rank == 2 ? cufftPlan2d(made, n[0], n[1], type) : cufftPlan3d(made, n[0], n[1], n[2], type);
    };
    Array<C> z(64, 1), w(64, 2);
    make(&plan, c2c);
    show("forward", both(plan, z, w, CUFFT_FORWARD), w);
    show("inverse in place", both(plan, z, z, CUFFT_INVERSE), z);
    cufftDestroy(plan);
    make(&plan, r2c), make(&inverse, c2r);
    Array<R> x(64, 3), y(64, 4);
    Array<C> spectrum(64, 5);
    show("real", forward(plan, x, spectrum), spectrum);
    show("back", backward(inverse, spectrum, y), y);
    show("real in place", forward(plan, x, (C*)x.at), x);
    const int status = backward(inverse, (C*)x.at, x), last = n[rank - 1], rows = rank == 1 ? 3 : n[0] * (rank == 3 ? n[1] : 1);
    double total = 0;  // What the padding holds is not defined.
    const std::vector<R> padded = x.read();
    for (int i = 0; i < rows * last; ++i) total += padded[i / last * (last / 2 + 1) * 2 + i % last] * (i % 5 + 1);
    printf("back in place %d %.1f\n", status, total);
    cufftDestroy(plan), cufftDestroy(inverse);
  }

  int n[] = {3, 4}, in[] = {4, 5}, out[] = {3, 6}, length = 6;
  Array<C> z(256, 1), w(256, 2);
  Array<R> x(256, 3), y(256, 4);
  cufftPlanMany(&plan, 2, n, in, 2, 45, out, 3, 60, c2c, 3);
  show("embedded", both(plan, z, w, CUFFT_FORWARD), w);
  show("embedded inverse", both(plan, z, w, CUFFT_INVERSE), w);
  cufftPlanMany(&plan, 1, &length, &length, 5, 1, &length, 5, 1, c2c, 5);
  show("columns in place", both(plan, z, z, CUFFT_FORWARD), z);
  cufftPlanMany(&plan, 1, &length, &length, 5, 1, &length, 1, 6, c2c, 5);
  show("columns to rows", both(plan, z, w, CUFFT_INVERSE), w);
  cufftPlanMany(&plan, 2, n, nullptr, 7, 7, nullptr, 7, 7, c2c, 2);
  show("strides ignored", both(plan, z, w, CUFFT_FORWARD), w);
  cufftPlanMany(&plan, 2, n, in, 2, 46, out, 3, 60, r2c, 3), cufftPlanMany(&inverse, 2, n, out, 3, 60, in, 2, 46, c2r, 3);
  show("embedded real", forward(plan, x, w), w);
  show("embedded back", backward(inverse, w, y), y);
  int reals[] = {3, 6}, complexes[] = {3, 3};
  cufftPlanMany(&plan, 2, n, reals, 1, 18, complexes, 1, 9, r2c, 2);
  show("embedded real in place", forward(plan, x, (C*)x.at), x);
  cufftPlanMany(&plan, 1, &length, &length, 1, 2, &length, 1, 4, r2c, 5);
  Array<C> windows(32, 1);
  show("overlapping windows", forward(plan, y, windows), windows);
}

__global__ void ramp(cufftComplex* z) { z[threadIdx.x] = make_cuComplex(threadIdx.x % 5, z[threadIdx.x].y / 16); }

int main() {
  precision<cufftReal, cufftComplex>(CUFFT_R2C, CUFFT_C2R, CUFFT_C2C, cufftExecR2C, cufftExecC2R, cufftExecC2C);
  precision<cufftDoubleReal, cufftDoubleComplex>(CUFFT_D2Z, CUFFT_Z2D, CUFFT_Z2Z, cufftExecD2Z, cufftExecZ2D, cufftExecZ2Z);

  cufftHandle plan;
  size_t bytes;
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  Array<cufftComplex> z(32, 1);
  cudaDeviceSynchronize();
  int status = cufftCreate(&plan) + cufftSetAutoAllocation(plan, 0);
  status += cufftMakePlan1d(plan, 16, CUFFT_C2C, 2, &bytes);
  Array<char> work(bytes + 1, 1);
  status += cufftSetWorkArea(plan, work) + cufftSetStream(plan, stream);
  ramp<<<1, 32, 0, stream>>>(z);
  show("stream", status + cufftExecC2C(plan, z, z, CUFFT_FORWARD), z);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  ramp<<<1, 32, 0, stream>>>(z);
  status = cufftExecC2C(plan, z, z, CUFFT_INVERSE);
  cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, stream), cudaGraphLaunch(executable, stream);
  show("graph", status, z);

  long long size = 8;
  cufftCreate(&plan);
  status = cufftXtMakePlanMany(plan, 1, &size, nullptr, 1, 1, CUDA_C_32F, nullptr, 1, 1, CUDA_C_32F, 4, &bytes, CUDA_C_32F);
  show("typed", status + cufftXtExec(plan, z, z, CUFFT_FORWARD), z);
  cufftPlan1d(&plan, 1, CUFFT_C2C, 4);
  show("one point", cufftExecC2C(plan, z, z + 8, CUFFT_FORWARD), z);

  cufftDestroy(plan);
  printf("bad %d", cufftExecC2C(plan, z, z, CUFFT_FORWARD));
  printf(" %d", cufftPlan1d(&plan, 0, CUFFT_C2C, 1));
  printf(" %d\n", cufftPlan1d(&plan, 8, cufftType(3), 1));
}
