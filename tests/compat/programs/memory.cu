// Memory intrinsics, and a launch with attributes.
#include "harness.h"

__global__ void memory(Recorder record, uint4* buffer) {
  __shared__ u32 shared[256];
  u32 local[2] = {word(0), word(1)};
  uint4* const own = buffer + thread();
  u32* const first = &own->x;
  __stcg(own, make_uint4(word(0), word(1), word(2), 4));
  __stcs(&own->y, 5);
  __stwb(&own->z, 6);
  __stwt(&own->w, word(2));
  RECORD(__ldca(own).y + __ldcs(own).z * __ldcg(&own->w));
  shared[threadIdx.x] = word(0);
  __syncthreads();
  const size_t offset = __cvta_generic_to_shared(shared);
  RECORD(*(u32*)__cvta_shared_to_generic(u32(offset) + 4 * (threadIdx.x ^ 65)));
  RECORD(__cvta_global_to_generic(__cvta_generic_to_global(own)) == own);
  RECORD(__isShared(shared) + 2 * __isShared(own) + 4 * __isGlobal(own) + 8 * __isGlobal(shared) + 16 * __isLocal(local));
  RECORD(atomicAdd_block(first, 3));
  RECORD(atomicSub_block(first, word(1)));
  RECORD(atomicMin_block(first, word(2)));
  RECORD(atomicMax_block((int*)first, int(word(1))));
  RECORD(atomicInc_block(first, word(1)));
  RECORD(atomicDec_block(first, word(2)));
  RECORD(atomicInc_system(first, word(2)));
  RECORD(atomicDec_system(first, word(1)));
  RECORD(atomicXor_block(first, word(0)));
  RECORD(atomicOr_block(first, 0x11));
  RECORD(atomicAnd_block(first, word(1)));
  RECORD(atomicCAS_block(first, 0x11, 9));
  RECORD(atomicExch_block(first, 1));
}

__global__ void add_to(long* total, long value, float scale) {
  cudaGridDependencySynchronize();
  *total = value * scale + blockDim.x;
  cudaTriggerProgrammaticLaunchCompletion();
}

void run_all() {
  uint4* buffer;
  CHECK(cudaMalloc(&buffer, 2048 * sizeof *buffer));
  run("", memory, 8, 256, buffer);

  cudaDeviceProp properties;
  int lanes;
  CHECK(cudaGetDeviceProperties(&properties, 0));
  CHECK(cudaDeviceGetAttribute(&lanes, cudaDevAttrWarpSize, 0));
  printf("host warp size\t%d %d\n", properties.warpSize, lanes);

  cudaLaunchAttribute attribute;
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = 1, config.blockDim = 1, config.attrs = &attribute, config.numAttrs = 1;
  CHECK(cudaLaunchKernelEx(&config, add_to, (long*)buffer, -7, 3));
  long total;
  CHECK(cudaMemcpy(&total, buffer, sizeof total, cudaMemcpyDeviceToHost));
  printf("launch with converted arguments\t%ld\n", total);
}
