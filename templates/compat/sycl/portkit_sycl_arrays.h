// Written by portkit. The types with which CUDA describes arrays, textures and three-dimensional copies.
#pragma once

#include "portkit_base.h"
#include "portkit_sycl_memory.h"

struct pk_array;
struct pk_mipmappedArray;
using pk_array_t = pk_array*;
using pk_array_const_t = const pk_array*;
using pk_mipmappedArray_t = pk_mipmappedArray*;
using pk_mipmappedArray_const_t = const pk_mipmappedArray*;

constexpr unsigned pk_arrayDefault = 0, pk_arrayLayered = 1, pk_arraySurfaceLoadStore = 2, pk_arrayCubemap = 4;
constexpr unsigned pk_arrayTextureGather = 8;

enum pk_channelFormatKind {
  pk_channelFormatKindSigned,
  pk_channelFormatKindUnsigned,
  pk_channelFormatKindFloat,
  pk_channelFormatKindNone
};
enum pk_resourceType {
  pk_resourceTypeArray,
  pk_resourceTypeMipmappedArray,
  pk_resourceTypeLinear,
  pk_resourceTypePitch2D
};
enum pk_textureAddressMode { pk_addressModeWrap, pk_addressModeClamp, pk_addressModeMirror, pk_addressModeBorder };
enum pk_textureFilterMode { pk_filterModePoint, pk_filterModeLinear };
enum pk_textureReadMode { pk_readModeElementType, pk_readModeNormalizedFloat };
enum pk_surfaceBoundaryMode { pk_boundaryModeZero, pk_boundaryModeClamp, pk_boundaryModeTrap };

struct pk_channelFormatDesc {
  int x, y, z, w;
  pk_channelFormatKind f;
};

struct pk_resourceDesc {
  pk_resourceType resType;
  union {
    struct {
      pk_array_t array;
    } array;
    struct {
      pk_mipmappedArray_t mipmap;
    } mipmap;
    struct {
      void* devPtr;
      pk_channelFormatDesc desc;
      size_t sizeInBytes;
    } linear;
    struct {
      void* devPtr;
      pk_channelFormatDesc desc;
      size_t width, height, pitchInBytes;
    } pitch2D;
  } res;
};

struct pk_textureDesc {
  pk_textureAddressMode addressMode[3];
  pk_textureFilterMode filterMode;
  pk_textureReadMode readMode;
  int sRGB;
  float borderColor[4];
  int normalizedCoords;
  unsigned maxAnisotropy;
  pk_textureFilterMode mipmapFilterMode;
  float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp;
};

struct pk_memcpy3DParms {
  pk_array_t srcArray;
  pk_pos srcPos;
  pk_pitchedPtr srcPtr;
  pk_array_t dstArray;
  pk_pos dstPos;
  pk_pitchedPtr dstPtr;
  pk_extent extent;
  pk_memcpyKind kind;
};

namespace pk_detail {

struct ResourceView;

inline pk_error_t copy_pitched(const pk_memcpy3DParms& what, pk_stream_t stream, bool waits) {
  const auto box = [](const pk_pitchedPtr& memory, const pk_pos& at) {
    const Box whole{memory.ptr, memory.pitch, memory.pitch * memory.ysize};
    return Box{whole.row(at.y, at.z) + at.x, whole.pitch, whole.slice};
  };
  return copy(box(what.dstPtr, what.dstPos), box(what.srcPtr, what.srcPos), what.extent, stream, waits);
}

}  // namespace pk_detail

inline pk_error_t pk_memcpyPitched(const pk_memcpy3DParms* what) { return pk_detail::copy_pitched(*what, nullptr, true); }
inline pk_error_t pk_memcpyPitchedAsync(const pk_memcpy3DParms* what, pk_stream_t stream) {
  return pk_detail::copy_pitched(*what, stream, false);
}

inline pk_channelFormatDesc pk_createChannelDesc(int x, int y, int z, int w, pk_channelFormatKind kind) {
  return {x, y, z, w, kind};
}
template <class T>
pk_channelFormatDesc pk_createChannelDesc() {
  using Element = pk_detail::ElementOf<T>;
  constexpr int bits = 8 * sizeof(Element), count = sizeof(T) / sizeof(Element);
  return {bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 3 ? bits : 0,
          !std::is_integral_v<Element> ? pk_channelFormatKindFloat
          : std::is_signed_v<Element>  ? pk_channelFormatKindSigned
                                       : pk_channelFormatKindUnsigned};
}
inline pk_channelFormatDesc pk_createChannelDescHalf() { return {16, 0, 0, 0, pk_channelFormatKindFloat}; }
