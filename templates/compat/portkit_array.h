// Written by portkit. CUDA arrays in ordinary device memory, since gfx942 has no texture unit and so no arrays,
// and not every SYCL device has images. In HIP the handles have its types, but only the functions here take them.
#pragma once

#include "portkit_base.h"

#ifdef PORTKIT_SYCL
#include "portkit_sycl_arrays.h"
#else
#include "portkit_hip_arrays.h"
#endif

namespace pk_detail {

// Rows of texels. The third axis is depth, layers, or the faces of cubes.
struct Image {
  char* data;
  std::size_t pitch;
  int size[3];
};

struct SoftArray {
  static constexpr pk_u64 own_mark = 0x7961727261'6b70;
  pk_u64 mark;
  Image image;
  pk_channelFormatDesc format;
  pk_extent extent;
  unsigned flags;
};

constexpr unsigned most_levels = 17;

struct SoftMipmap {
  SoftArray levels[most_levels];
  unsigned count;
};

inline std::size_t texel_bytes(const pk_channelFormatDesc& format) {
  return (format.x + format.y + format.z + format.w) / 8;
}

// Null for an array that HIP made, such as one mapped from a graphics API.
inline const SoftArray* soft_array(const void* handle) {
  const auto* const array = static_cast<const SoftArray*>(handle);
  return array && array->mark == SoftArray::own_mark ? array : nullptr;
}

inline const SoftMipmap* soft_mipmap(const void* handle) {
  return reinterpret_cast<const SoftMipmap*>(soft_array(handle));
}

inline pk_error_t allocate(SoftArray& array, const pk_channelFormatDesc* format, pk_extent extent, unsigned flags) {
  if (!format || !texel_bytes(*format) || !extent.width) return pk_errorInvalidValue;
  const Image image{nullptr,
                    extent.width * texel_bytes(*format),
                    {int(extent.width), greater(int(extent.height), 1), greater(int(extent.depth), 1)}};
  array = {SoftArray::own_mark, image, *format, extent, flags};
  return pk_malloc(reinterpret_cast<void**>(&array.image.data), image.pitch * image.size[1] * image.size[2]);
}

// A rectangle within an array, or a null one if it does not fit.
struct Rows {
  char* data;
  std::size_t pitch;
};

inline Rows rows_of(const void* handle, std::size_t x, std::size_t y, std::size_t width, std::size_t height) {
  const SoftArray* const array = soft_array(handle);
  if (!array || x + width > array->image.pitch || y + height > std::size_t(array->image.size[1])) return {};
  return {array->image.data + y * array->image.pitch + x, array->image.pitch};
}

inline char* bytes_of(const void* handle, std::size_t x, std::size_t y, std::size_t count) {
  const Rows rows = rows_of(handle, x, y, 0, 1);
  return rows.data && y * rows.pitch + x + count <= rows.pitch * soft_array(handle)->image.size[1] ? rows.data
                                                                                                   : nullptr;
}

// Restates a copy's arrays as pitched pointers, and its widths in bytes.
inline bool without_arrays(pk_memcpy3DParms& copy) {
  std::size_t unit = 1;
  const auto restate = [&unit](pk_array_t& handle, pk_pos& position, pk_pitchedPtr& pointer) {
    if (!handle) return true;
    const SoftArray* const array = soft_array(handle);
    if (!array) return false;
    unit = texel_bytes(array->format);
    pointer = {array->image.data, array->image.pitch, array->image.pitch, std::size_t(array->image.size[1])};
    position.x *= unit;
    handle = nullptr;
    return true;
  };
  if (!restate(copy.srcArray, copy.srcPos, copy.srcPtr) || !restate(copy.dstArray, copy.dstPos, copy.dstPtr))
    return false;
  copy.extent.width *= unit;
  return true;
}

}  // namespace pk_detail

inline pk_error_t pk_malloc3DArray(pk_array_t* handle, const pk_channelFormatDesc* format, pk_extent extent,
                                   unsigned flags = 0) {
  pk_detail::SoftArray array;
  const pk_error_t status = pk_detail::allocate(array, format, extent, flags);
  if (status == pk_success) *handle = reinterpret_cast<pk_array_t>(new pk_detail::SoftArray(array));
  return status;
}

inline pk_error_t pk_mallocArray(pk_array_t* handle, const pk_channelFormatDesc* format, size_t width,
                                 size_t height = 0, unsigned flags = 0) {
  return pk_malloc3DArray(handle, format, {width, height, 0}, flags);
}

inline pk_error_t pk_freeArray(pk_array_t handle) {
  const pk_detail::SoftArray* const array = pk_detail::soft_array(handle);
  if (!array) return handle ? pk_errorInvalidValue : pk_success;
  const pk_error_t status = pk_free(array->image.data);
  delete array;
  return status;
}

inline pk_error_t pk_arrayGetInfo(pk_channelFormatDesc* format, pk_extent* extent, unsigned* flags,
                                  pk_array_const_t handle) {
  const pk_detail::SoftArray* const array = pk_detail::soft_array(handle);
  if (!array) return pk_errorInvalidValue;
  if (format) *format = array->format;
  if (extent) *extent = array->extent;
  if (flags) *flags = array->flags;
  return pk_success;
}

inline pk_error_t pk_getChannelDesc(pk_channelFormatDesc* format, pk_array_const_t handle) {
  return pk_arrayGetInfo(format, nullptr, nullptr, handle);
}

inline pk_error_t pk_freeMipmappedArray(pk_mipmappedArray_t handle) {
  const pk_detail::SoftMipmap* const mipmap = pk_detail::soft_mipmap(handle);
  if (!mipmap) return handle ? pk_errorInvalidValue : pk_success;
  pk_error_t status = pk_success;
  for (unsigned level = 0; level < mipmap->count && status == pk_success; ++level)
    status = pk_free(mipmap->levels[level].image.data);
  delete mipmap;
  return status;
}

inline pk_error_t pk_mallocMipmappedArray(pk_mipmappedArray_t* handle, const pk_channelFormatDesc* format,
                                          pk_extent extent, unsigned levels, unsigned flags = 0) {
  auto* const mipmap = new pk_detail::SoftMipmap{};
  mipmap->levels[0].mark = pk_detail::SoftArray::own_mark;
  const bool has_depth = !(flags & (pk_arrayLayered | pk_arrayCubemap));
  const auto halve = [](size_t& size) { return size > 1 && (size /= 2); };
  for (bool smaller = true;
       smaller && mipmap->count < pk_detail::lesser(pk_detail::greater(levels, 1u), pk_detail::most_levels);
       ++mipmap->count) {
    if (const pk_error_t status = pk_detail::allocate(mipmap->levels[mipmap->count], format, extent, flags);
        status != pk_success) {
      static_cast<void>(pk_freeMipmappedArray(reinterpret_cast<pk_mipmappedArray_t>(mipmap)));
      return status;
    }
    smaller = halve(extent.width) + halve(extent.height) + (has_depth && halve(extent.depth));
  }
  *handle = reinterpret_cast<pk_mipmappedArray_t>(mipmap);
  return pk_success;
}

inline pk_error_t pk_getMipmappedArrayLevel(pk_array_t* array, pk_mipmappedArray_const_t handle, unsigned level) {
  const pk_detail::SoftMipmap* const mipmap = pk_detail::soft_mipmap(handle);
  if (!mipmap || level >= mipmap->count) return pk_errorInvalidValue;
  *array = reinterpret_cast<pk_array_t>(const_cast<pk_detail::SoftArray*>(&mipmap->levels[level]));
  return pk_success;
}

// Each copy, and its twin that takes a stream.
#define PK_COPIES(suffix, stream_parameter, ...)                                                                       \
  inline pk_error_t pk_memcpyToArray##suffix(pk_array_t array, size_t x, size_t y, const void* source, size_t count,   \
                                             pk_memcpyKind kind stream_parameter) {                                    \
    char* const target = pk_detail::bytes_of(array, x, y, count);                                                      \
    return target ? pk_memcpy##suffix(target, source, count, kind, ##__VA_ARGS__) : pk_errorInvalidValue;              \
  }                                                                                                                    \
  inline pk_error_t pk_memcpyFromArray##suffix(void* target, pk_array_const_t array, size_t x, size_t y, size_t count, \
                                               pk_memcpyKind kind stream_parameter) {                                  \
    const char* const source = pk_detail::bytes_of(array, x, y, count);                                                \
    return source ? pk_memcpy##suffix(target, source, count, kind, ##__VA_ARGS__) : pk_errorInvalidValue;              \
  }                                                                                                                    \
  inline pk_error_t pk_memcpy2DToArray##suffix(pk_array_t array, size_t x, size_t y, const void* source, size_t pitch, \
                                               size_t width, size_t height, pk_memcpyKind kind stream_parameter) {     \
    const pk_detail::Rows target = pk_detail::rows_of(array, x, y, width, height);                                     \
    if (!target.data) return pk_errorInvalidValue;                                                                     \
    return pk_memcpy2D##suffix(target.data, target.pitch, source, pitch, width, height, kind, ##__VA_ARGS__);          \
  }                                                                                                                    \
  inline pk_error_t pk_memcpy2DFromArray##suffix(void* target, size_t pitch, pk_array_const_t array, size_t x,         \
                                                 size_t y, size_t width, size_t height,                                \
                                                 pk_memcpyKind kind stream_parameter) {                                \
    const pk_detail::Rows source = pk_detail::rows_of(array, x, y, width, height);                                     \
    if (!source.data) return pk_errorInvalidValue;                                                                     \
    return pk_memcpy2D##suffix(target, pitch, source.data, source.pitch, width, height, kind, ##__VA_ARGS__);          \
  }                                                                                                                    \
  inline pk_error_t pk_memcpy3D##suffix(const pk_memcpy3DParms* parameters stream_parameter) {                         \
    pk_memcpy3DParms copy = *parameters;                                                                               \
    return pk_detail::without_arrays(copy) ? pk_memcpyPitched##suffix(&copy, ##__VA_ARGS__) : pk_errorInvalidValue;         \
  }
#define PK_STREAM_PARAMETER , pk_stream_t stream = nullptr
PK_COPIES(, )
PK_COPIES(Async, PK_STREAM_PARAMETER, stream)
#undef PK_STREAM_PARAMETER
#undef PK_COPIES

inline pk_error_t pk_memcpy2DArrayToArray(pk_array_t target, size_t target_x, size_t target_y, pk_array_const_t source,
                                          size_t x, size_t y, size_t width, size_t height,
                                          pk_memcpyKind kind = pk_memcpyDeviceToDevice) {
  const pk_detail::Rows rows = pk_detail::rows_of(source, x, y, width, height);
  return rows.data ? pk_memcpy2DToArray(target, target_x, target_y, rows.data, rows.pitch, width, height, kind)
                   : pk_errorInvalidValue;
}
