// Written by portkit. The part of HIP's runtime that software arrays and textures stand on, under the names they use.
#pragma once

#include <hip/hip_runtime.h>

using pk_array_const_t = hipArray_const_t;
using pk_array_t = hipArray_t;
using pk_channelFormatDesc = hipChannelFormatDesc;
using pk_error_t = hipError_t;
using pk_extent = hipExtent;
using pk_memcpy3DParms = hipMemcpy3DParms;
using pk_memcpyKind = hipMemcpyKind;
using pk_mipmappedArray_const_t = hipMipmappedArray_const_t;
using pk_mipmappedArray_t = hipMipmappedArray_t;
using pk_pitchedPtr = hipPitchedPtr;
using pk_pos = hipPos;
using pk_resourceDesc = hipResourceDesc;
using pk_stream_t = hipStream_t;
using pk_surfaceBoundaryMode = hipSurfaceBoundaryMode;
using pk_textureAddressMode = hipTextureAddressMode;
using pk_textureDesc = hipTextureDesc;

constexpr auto pk_addressModeBorder = hipAddressModeBorder;
constexpr auto pk_addressModeClamp = hipAddressModeClamp;
constexpr auto pk_addressModeMirror = hipAddressModeMirror;
constexpr auto pk_addressModeWrap = hipAddressModeWrap;
constexpr auto pk_arrayCubemap = hipArrayCubemap;
constexpr auto pk_arrayLayered = hipArrayLayered;
constexpr auto pk_boundaryModeTrap = hipBoundaryModeTrap;
constexpr auto pk_boundaryModeClamp = hipBoundaryModeClamp;
constexpr auto pk_channelFormatKindFloat = hipChannelFormatKindFloat;
constexpr auto pk_channelFormatKindSigned = hipChannelFormatKindSigned;
constexpr auto pk_errorInvalidValue = hipErrorInvalidValue;
constexpr auto pk_errorNotSupported = hipErrorNotSupported;
constexpr auto pk_filterModeLinear = hipFilterModeLinear;
constexpr auto pk_memcpyDeviceToDevice = hipMemcpyDeviceToDevice;
constexpr auto pk_memcpyDeviceToHost = hipMemcpyDeviceToHost;
constexpr auto pk_memcpyHostToDevice = hipMemcpyHostToDevice;
constexpr auto pk_readModeNormalizedFloat = hipReadModeNormalizedFloat;
constexpr auto pk_resourceTypeArray = hipResourceTypeArray;
constexpr auto pk_resourceTypeLinear = hipResourceTypeLinear;
constexpr auto pk_resourceTypeMipmappedArray = hipResourceTypeMipmappedArray;
constexpr auto pk_resourceTypePitch2D = hipResourceTypePitch2D;
constexpr auto pk_success = hipSuccess;

#define PK_SAME(name, hip_name)                   \
  template <class... Arguments>                   \
  hipError_t name(Arguments... arguments) {       \
    return hip_name(arguments...);                \
  }
PK_SAME(pk_malloc, hipMalloc)
PK_SAME(pk_free, hipFree)
PK_SAME(pk_memcpy, hipMemcpy)
PK_SAME(pk_memcpyAsync, hipMemcpyAsync)
PK_SAME(pk_memcpy2D, hipMemcpy2D)
PK_SAME(pk_memcpy2DAsync, hipMemcpy2DAsync)
PK_SAME(pk_memcpyPitched, hipMemcpy3D)
PK_SAME(pk_memcpyPitchedAsync, hipMemcpy3DAsync)
#undef PK_SAME

namespace pk_detail {
using ResourceView = hipResourceViewDesc;
}
