// Written by portkit. What HIP does with its own vector types, for CUDA's. portkit_vectors.h includes this.
#pragma once

#define PK_CHANNELS(name)                                    \
  template <>                                                \
  inline hipChannelFormatDesc hipCreateChannelDesc<name>() { \
    return hipCreateChannelDesc<pk_hip_##name>();            \
  }
#define PK_EACH_COUNT(name) PK_CHANNELS(name##1) PK_CHANNELS(name##2) PK_CHANNELS(name##4)
PK_EACH_COUNT(char) PK_EACH_COUNT(uchar) PK_EACH_COUNT(short) PK_EACH_COUNT(ushort)
PK_EACH_COUNT(int) PK_EACH_COUNT(uint) PK_EACH_COUNT(float)
#undef PK_EACH_COUNT
#undef PK_CHANNELS

#ifdef __HIP__
// Clang starts each <<<>>> with the latest function of this name. CUDA's takes a uint3 too.
inline hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0,
                                             hipStream_t stream = nullptr) {
  return __hipPushCallConfiguration(pk_hip_dim3{grid.x, grid.y, grid.z}, pk_hip_dim3{block.x, block.y, block.z},
                                    shared_bytes, stream);
}

// As in CUDA, each member is atomic by itself. Templates, so that a program's own are preferred and do not clash.
#define PK_ATOMIC_ADD(name)                                                                           \
  template <int = 0>                                                                                  \
  __device__ float2 name(float2* to, float2 v) {                                                      \
    return {name(&to->x, v.x), name(&to->y, v.y)};                                                    \
  }                                                                                                   \
  template <int = 0>                                                                                  \
  __device__ float4 name(float4* to, float4 v) {                                                      \
    return {name(&to->x, v.x), name(&to->y, v.y), name(&to->z, v.z), name(&to->w, v.w)};              \
  }
PK_ATOMIC_ADD(atomicAdd)
PK_ATOMIC_ADD(atomicAdd_system)
#undef PK_ATOMIC_ADD
#endif
