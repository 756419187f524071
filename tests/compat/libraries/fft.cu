// cuFFT: every type and rank, in place and not, and the advanced layout.
#include <cuda_fp16.h>
#include <cufftXt.h>

#include "operands.h"

int main() {
  cufftHandle plan;
  size_t bytes;
  auto* complex = filled<cufftComplex>(120);
  cufftPlan1d(&plan, 15, CUFFT_C2C, 3);
  SHOW(complex, 120, cufftExecC2C, plan, complex, complex, CUFFT_FORWARD);
  auto* wide = filled<cufftDoubleComplex>(120);
  cufftDestroy(plan), cufftPlan3d(&plan, 3, 4, 5, CUFFT_Z2Z);
  SHOW(wide, 120, cufftExecZ2Z, plan, filled<cufftDoubleComplex>(60, 1), wide, CUFFT_INVERSE);

  auto* real = filled<cufftReal>(120);
  cufftPlan2d(&plan, 4, 6, CUFFT_R2C);
  SHOW(complex, 16, cufftExecR2C, plan, real, complex);
  cufftPlan2d(&plan, 4, 6, CUFFT_C2R);
  SHOW(real, 120, cufftExecC2R, plan, complex, real);

  // In place, a real row has room for its transform.
  auto* padded = filled<cufftDoubleReal>(48);
  cufftPlan2d(&plan, 3, 7, CUFFT_D2Z);
  SHOW(padded, 24, cufftExecD2Z, plan, padded, (cufftDoubleComplex*)padded);
  cufftPlan2d(&plan, 3, 7, CUFFT_Z2D);
  SHOW((padded + 8), 7, cufftExecZ2D, plan, (cufftDoubleComplex*)padded, padded);
  real = filled<cufftReal>(30);
  cufftPlan1d(&plan, 8, CUFFT_R2C, 3);
  SHOW(real, 30, cufftExecR2C, plan, real, (cufftComplex*)real);

  int sizes[] = {3, 4}, from[] = {3, 5}, to[] = {4, 6};
  complex = filled<cufftComplex>(120);
  cufftPlanMany(&plan, 2, sizes, from, 2, 31, to, 1, 25, CUFFT_C2C, 2);
  SHOW(complex, 120, cufftExecC2C, plan, filled<cufftComplex>(70, 2), complex, CUFFT_FORWARD);
  cufftPlanMany(&plan, 1, sizes + 1, sizes + 1, 3, 1, sizes, 3, 1, CUFFT_R2C, 3);
  SHOW(complex, 9, cufftExecR2C, plan, filled<cufftReal>(12, 3), complex);

  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cufftCreate(&plan), cufftSetAutoAllocation(plan, 0);
  cufftMakePlanMany(plan, 2, sizes, nullptr, 7, 7, nullptr, 7, 7, CUFFT_Z2Z, 2, &bytes);
  cufftSetWorkArea(plan, filled<char>(bytes)), cufftSetStream(plan, stream);
  SHOW(wide, 24, cufftExecZ2Z, plan, filled<cufftDoubleComplex>(24, 4), wide, CUFFT_FORWARD);

  long long four = 4;
  auto* halves = filled<__half>(16);
  cufftCreate(&plan);
  cufftXtMakePlanMany(plan, 1, &four, nullptr, 1, 1, CUDA_C_16F, nullptr, 1, 1, CUDA_C_16F, 2, &bytes, CUDA_C_16F);
  SHOW(halves, 16, cufftXtExec, plan, halves, halves, CUFFT_FORWARD);
  printf("%d\n", cufftPlan1d(&plan, 0, CUFFT_C2C, 1) == CUFFT_INVALID_SIZE);
}
