// Written by portkit. Texture and surface objects in software: right, but with no texture cache or filtering hardware.
#pragma once

#include "portkit_array.h"

// The address of a pk_detail::Texture in device memory.
using pk_textureObject_t = unsigned long long;
using pk_surfaceObject_t = unsigned long long;

namespace pk_detail {

struct Texture {
  pk_resourceDesc resource;
  pk_textureDesc sampling;
  pk_channelFormatDesc format;
  int channels, texel_bytes, level_count;
  Image levels[most_levels];
};

inline bool describe(Texture& texture, const pk_resourceDesc& resource) {
  const auto& of = resource.res;
  texture.resource = resource;
  texture.level_count = 1;
  if (resource.resType == pk_resourceTypeLinear && texel_bytes(of.linear.desc)) {
    texture.format = of.linear.desc;
    texture.levels[0] = {
        static_cast<char*>(of.linear.devPtr), 0, {int(of.linear.sizeInBytes / texel_bytes(of.linear.desc)), 1, 1}};
  } else if (resource.resType == pk_resourceTypePitch2D) {
    texture.format = of.pitch2D.desc;
    texture.levels[0] = {static_cast<char*>(of.pitch2D.devPtr),
                         of.pitch2D.pitchInBytes,
                         {int(of.pitch2D.width), int(of.pitch2D.height), 1}};
  } else if (resource.resType == pk_resourceTypeArray && soft_array(of.array.array)) {
    texture.format = soft_array(of.array.array)->format;
    texture.levels[0] = soft_array(of.array.array)->image;
  } else if (resource.resType == pk_resourceTypeMipmappedArray && soft_mipmap(of.mipmap.mipmap)) {
    const SoftMipmap& mipmap = *soft_mipmap(of.mipmap.mipmap);
    texture.format = mipmap.levels[0].format;
    texture.level_count = mipmap.count;
    for (unsigned level = 0; level < mipmap.count; ++level) texture.levels[level] = mipmap.levels[level].image;
  } else {
    return false;
  }
  const pk_channelFormatDesc& format = texture.format;
  if (format.x != 8 && format.x != 16 && format.x != 32) return false;
  texture.texel_bytes = texel_bytes(format);
  texture.channels = 8 * texture.texel_bytes / format.x;
  return true;
}

}  // namespace pk_detail

// Resource views and sRGB are not ported, and give an error.
inline pk_error_t pk_createTextureObject(pk_textureObject_t* handle, const pk_resourceDesc* resource,
                                         const pk_textureDesc* sampling, const pk_detail::ResourceView* view) {
  pk_detail::Texture texture{};
  if (!handle || !resource || !sampling || !pk_detail::describe(texture, *resource)) return pk_errorInvalidValue;
  if (view || sampling->sRGB) return pk_errorNotSupported;
  texture.sampling = *sampling;
  void* on_device = nullptr;
  if (const pk_error_t status = pk_malloc(&on_device, sizeof texture); status != pk_success) return status;
  *handle = reinterpret_cast<std::uintptr_t>(on_device);
  return pk_memcpy(on_device, &texture, sizeof texture, pk_memcpyHostToDevice);
}

inline pk_error_t pk_createSurfaceObject(pk_surfaceObject_t* handle, const pk_resourceDesc* resource) {
  const pk_textureDesc unused{};
  return pk_createTextureObject(handle, resource, &unused, nullptr);
}

inline pk_error_t pk_destroyTextureObject(pk_textureObject_t handle) {
  return pk_free(reinterpret_cast<void*>(handle));
}
inline pk_error_t pk_destroySurfaceObject(pk_surfaceObject_t handle) { return pk_destroyTextureObject(handle); }

inline pk_error_t pk_getTextureObjectResourceDesc(pk_resourceDesc* resource, pk_textureObject_t handle) {
  return pk_memcpy(resource, &reinterpret_cast<const pk_detail::Texture*>(handle)->resource, sizeof *resource,
                   pk_memcpyDeviceToHost);
}
inline pk_error_t pk_getTextureObjectTextureDesc(pk_textureDesc* sampling, pk_textureObject_t handle) {
  return pk_memcpy(sampling, &reinterpret_cast<const pk_detail::Texture*>(handle)->sampling, sizeof *sampling,
                   pk_memcpyDeviceToHost);
}

#ifdef PK_KERNELS

namespace pk_detail {

// The four registers that a fetch fills: floats as their bits, or integers.
using Texel = Array<pk_u32, 4>;

PK_DEVICE const Texture& texture_at(pk_textureObject_t handle) { return *reinterpret_cast<const Texture*>(handle); }

PK_DEVICE char* texel_row(const Image& image, int y, int z) {
  return image.data + (std::size_t(z) * image.size[1] + y) * image.pitch;
}

PK_DEVICE pk_u32 read_channel(const Texture& texture, const char* texel, int channel) {
  const int width = texture.format.x;
  pk_u32 bits = 0;
  if (width == 8) bits = pk_u8(texel[channel]);
  else if (width == 16) __builtin_memcpy(&bits, __builtin_assume_aligned(texel + 2 * channel, 2), 2);
  else __builtin_memcpy(&bits, __builtin_assume_aligned(texel + 4 * channel, 4), 4);
  if (texture.format.f == pk_channelFormatKindFloat)
    return width == 16 ? pk_as<pk_u32>(float(pk_as<_Float16>(bits))) : bits;
  const bool is_signed = texture.format.f == pk_channelFormatKindSigned;
  const int value = is_signed ? int(bits << (32 - width)) >> (32 - width) : bits;
  if (texture.sampling.readMode != pk_readModeNormalizedFloat || width == 32) return value;
  return pk_as<pk_u32>(greater(value / float((1 << (width - is_signed)) - 1), -1.0f));
}

// A negative position stands for the border.
PK_DEVICE_CALL Texel read_texel(const Texture& texture, const Image& image, int x, int y, int z) {
  Texel texel{};
#pragma unroll
  for (int channel = 0; channel < 4; ++channel) {
    if (channel >= texture.channels) continue;
    texel.at[channel] =
        (x | y | z) < 0 ? pk_as<pk_u32>(texture.sampling.borderColor[channel])
                        : read_channel(texture, texel_row(image, y, z) + std::size_t(x) * texture.texel_bytes, channel);
  }
  return texel;
}

// Along one axis: the two texels that a fetch falls between, and the weight of the second.
struct Span {
  int index[2];
  float weight;
};

PK_DEVICE_CALL Span span_at(float position, int size, pk_textureAddressMode mode, bool normalized, bool filtered) {
  const bool wraps = normalized && mode == pk_addressModeWrap, mirrors = normalized && mode == pk_addressModeMirror;
  if (wraps) position -= floorf(position);
  if (mirrors) position -= 2 * floorf(position / 2);
  if (normalized) position *= size;
  position = position == position ? lesser(greater(position, -2.0f), 2.0f * size + 2) : 0;
  // The hardware keeps eight bits of the fraction.
  const int fixed = filtered ? int(floorf((position - 0.5f) * 256 + 0.5f)) : int(floorf(position)) * 256;
  Span span{{fixed >> 8, (fixed >> 8) + 1}, (fixed & 255) / 256.0f};
#pragma unroll
  for (int& index : span.index) {
    if (wraps || mirrors) index = (index + 2 * size) % (mirrors ? 2 * size : size);
    if (mirrors && index >= size) index = 2 * size - 1 - index;
    if (index < 0 || index >= size) index = mode == pk_addressModeBorder ? -1 : index < 0 ? 0 : size - 1;
  }
  return span;
}

// Where to fetch. A texture of fewer than three axes takes its third index from `layer`.
struct Fetch {
  int axes;
  float position[3];
  int layer;
  bool on_cube_face;
};

PK_DEVICE Array<Span, 3> spans_of(const Texture& texture, const Image& image, const Fetch& fetch, bool filtered) {
  Array<Span, 3> spans{};
  spans.at[2].index[0] = lesser<unsigned>(fetch.layer, image.size[2] - 1);
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (axis >= fetch.axes) continue;
    spans.at[axis] = span_at(fetch.position[axis], image.size[axis],
                             fetch.on_cube_face ? pk_addressModeClamp : texture.sampling.addressMode[axis],
                             fetch.on_cube_face || texture.sampling.normalizedCoords, filtered);
  }
  return spans;
}

PK_DEVICE void blend(Texel& total, const Texel& texel, float weight) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    total.at[i] = pk_as<pk_u32>(pk_as<float>(total.at[i]) + weight * pk_as<float>(texel.at[i]));
}

// This and the next have one call each of the one before, since some compilers inline everything.
PK_DEVICE_CALL Texel sample_level(const Texture& texture, int level, const Fetch& fetch) {
  const Image& image = texture.levels[level];
  const bool filtered = texture.sampling.filterMode == pk_filterModeLinear;
  const auto [x, y, z] = spans_of(texture, image, fetch, filtered).at;
  Texel total{};
#pragma nounroll
  for (int corner = 0; corner < (filtered ? 1 << fetch.axes : 1); ++corner) {
    const auto weight = [corner](const Span& span, int bit) { return corner & bit ? span.weight : 1 - span.weight; };
    const auto index = [corner](const Span& span, int bit) { return corner & bit ? span.index[1] : span.index[0]; };
    const float share = weight(x, 1) * weight(y, 2) * weight(z, 4);
    const Texel texel = read_texel(texture, image, index(x, 1), index(y, 2), index(z, 4));
    if (!filtered) total = texel;
    else if (share != 0) blend(total, texel, share);
  }
  return total;
}

PK_DEVICE_CALL Texel sample(const Texture& texture, const Fetch& fetch, float level) {
  const pk_textureDesc& sampling = texture.sampling;
  level = fminf(fmaxf(level + sampling.mipmapLevelBias, sampling.minMipmapLevelClamp), sampling.maxMipmapLevelClamp);
  level = fminf(fmaxf(level, 0), texture.level_count - 1);
  const int fixed = sampling.mipmapFilterMode == pk_filterModeLinear ? int(level * 256) : int(level + 0.5f) * 256;
  const int fraction = fixed % 256;
  Texel total{};
#pragma nounroll
  for (int upper = 0; upper <= (fraction != 0); ++upper) {
    const Texel texel = sample_level(texture, fixed / 256 + upper, fetch);
    if (fraction == 0) total = texel;
    else blend(total, texel, upper ? fraction / 256.0f : 1 - fraction / 256.0f);
  }
  return total;
}

// The hardware samples a line as a plane at y = 0, which shows when there is a border above it.
PK_DEVICE Fetch line_fetch(const Texture& texture, float x, int layer) {
  return {texture.sampling.addressMode[1] == pk_addressModeBorder ? 2 : 1, {x}, layer, false};
}

PK_DEVICE Fetch cube_fetch(float x, float y, float z, int cube) {
  const float ax = fabsf(x), ay = fabsf(y), az = fabsf(z);
  const int axis = az >= ax && az >= ay ? 2 : ay >= ax ? 1 : 0;
  const float major = axis == 0 ? x : axis == 1 ? y : z;
  const float across = axis == 0   ? -z / major
                       : axis == 1 ? x / ay
                                   : x / major,
              down = axis == 1 ? z / major : -y / fabsf(major);
  return {2, {(across + 1) / 2, (down + 1) / 2}, cube * 6 + axis * 2 + (major < 0), true};
}

template <class T>
PK_DEVICE T texel_as(const Texel& texel) {
  using Element = ElementOf<T>;
  static_assert(std::is_arithmetic_v<Element> && sizeof(Element) <= 4, "textures hold no such type");
  Array<Element, sizeof(T) / sizeof(Element)> elements;
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / sizeof(Element); ++i) elements.at[i] = pk_as<Element>(texel.at[i]);
  return pk_as<T>(elements);
}

// The bytes of a surface at x, or null where a read gives 0 and a write is dropped.
PK_DEVICE char* surface_bytes(pk_surfaceObject_t surface, int bytes, int x, int y, int z, pk_surfaceBoundaryMode mode) {
  const Image& image = texture_at(surface).levels[0];
  const auto clamp = [](int index, int last) { return lesser(greater(index, 0), last); };
  const int near_x = clamp(x, int(image.pitch) - bytes), near_y = clamp(y, image.size[1] - 1),
            near_z = clamp(z, image.size[2] - 1);
  if (near_x != x || near_y != y || near_z != z) {
#ifndef PORTKIT_SYCL
    if (mode == pk_boundaryModeTrap) __builtin_trap();
#endif
    if (mode != pk_boundaryModeClamp) return nullptr;
  }
  return texel_row(image, near_y, near_z) + near_x;
}

}  // namespace pk_detail

#define PK_LIST(...) __VA_ARGS__

// Each fetch returns its value, or writes it through a first argument.
#define PK_FETCH(name, parameters, arguments, ...)                                \
  template <class T>                                                              \
  PK_DEVICE T name(pk_textureObject_t handle, PK_LIST parameters) {               \
    const pk_detail::Texture& texture = pk_detail::texture_at(handle);            \
    return pk_detail::texel_as<T>(__VA_ARGS__);                                   \
  }                                                                               \
  template <class T>                                                              \
  PK_DEVICE void name(T* result, pk_textureObject_t handle, PK_LIST parameters) { \
    *result = name<T>(handle, PK_LIST arguments);                                 \
  }
#define PK_SAMPLE(name, parameters, arguments, ...)                                  \
  PK_FETCH(name, parameters, arguments, pk_detail::sample(texture, __VA_ARGS__, 0))  \
  PK_FETCH(name##Lod, (PK_LIST parameters, float level), (PK_LIST arguments, level), \
           pk_detail::sample(texture, __VA_ARGS__, level))

PK_SAMPLE(pk_tex1D, (float x), (x), pk_detail::line_fetch(texture, x, 0))
PK_SAMPLE(pk_tex2D, (float x, float y), (x, y), {2, {x, y}, 0, false})
PK_SAMPLE(pk_tex3D, (float x, float y, float z), (x, y, z), {3, {x, y, z}, 0, false})
PK_SAMPLE(pk_tex1DLayered, (float x, int layer), (x, layer), pk_detail::line_fetch(texture, x, layer))
PK_SAMPLE(pk_tex2DLayered, (float x, float y, int layer), (x, y, layer), {2, {x, y}, layer, false})
PK_SAMPLE(pk_texCubemap, (float x, float y, float z), (x, y, z), pk_detail::cube_fetch(x, y, z, 0))
PK_SAMPLE(pk_texCubemapLayered, (float x, float y, float z, int layer), (x, y, z, layer),
          pk_detail::cube_fetch(x, y, z, layer))
PK_FETCH(pk_tex1Dfetch, (int x), (x),
         x >= 0 && x < texture.levels[0].size[0] ? pk_detail::read_texel(texture, texture.levels[0], x, 0, 0)
                                                 : pk_detail::Texel{})
#undef PK_SAMPLE
#undef PK_FETCH

// One channel of the four texels that filtering would blend, anticlockwise from the lower left.
template <class T>
PK_DEVICE T pk_tex2Dgather(pk_textureObject_t handle, float x, float y, int channel = 0) {
  const pk_detail::Texture& texture = pk_detail::texture_at(handle);
  const auto spans = pk_detail::spans_of(texture, texture.levels[0], {2, {x, y}, 0, false}, true);
  const auto corner = [&](int i, int j) {
    return pk_detail::read_texel(texture, texture.levels[0], spans.at[0].index[i], spans.at[1].index[j], 0)
        .at[channel & 3];
  };
  return pk_detail::texel_as<T>({{corner(0, 1), corner(1, 1), corner(1, 0), corner(0, 0)}});
}
template <class T>
PK_DEVICE void pk_tex2Dgather(T* result, pk_textureObject_t handle, float x, float y, int channel = 0) {
  *result = pk_tex2Dgather<T>(handle, x, y, channel);
}

#define PK_SURFACE(name, parameters, arguments, ...)                                                        \
  template <class T>                                                                                        \
  PK_DEVICE T name##read(pk_surfaceObject_t surface, PK_LIST parameters,                                    \
                         pk_surfaceBoundaryMode mode = pk_boundaryModeTrap) {                               \
    T value{};                                                                                              \
    if (const char* bytes = pk_detail::surface_bytes(surface, sizeof(T), __VA_ARGS__, mode)) {              \
      __builtin_memcpy(static_cast<void*>(&value), __builtin_assume_aligned(bytes, alignof(T)), sizeof(T)); \
    }                                                                                                       \
    return value;                                                                                           \
  }                                                                                                         \
  template <class T>                                                                                        \
  PK_DEVICE void name##read(T* result, pk_surfaceObject_t surface, PK_LIST parameters,                      \
                            pk_surfaceBoundaryMode mode = pk_boundaryModeTrap) {                            \
    *result = name##read<T>(surface, PK_LIST arguments, mode);                                              \
  }                                                                                                         \
  template <class T>                                                                                        \
  PK_DEVICE void name##write(T value, pk_surfaceObject_t surface, PK_LIST parameters,                       \
                             pk_surfaceBoundaryMode mode = pk_boundaryModeTrap) {                           \
    if (char* bytes = pk_detail::surface_bytes(surface, sizeof(T), __VA_ARGS__, mode)) {                    \
      __builtin_memcpy(__builtin_assume_aligned(bytes, alignof(T)), &value, sizeof(T));                     \
    }                                                                                                       \
  }
PK_SURFACE(pk_surf1D, (int x), (x), x, 0, 0)
PK_SURFACE(pk_surf2D, (int x, int y), (x, y), x, y, 0)
PK_SURFACE(pk_surf3D, (int x, int y, int z), (x, y, z), x, y, z)
PK_SURFACE(pk_surf1DLayered, (int x, int layer), (x, layer), x, 0, layer)
PK_SURFACE(pk_surf2DLayered, (int x, int y, int layer), (x, y, layer), x, y, layer)
PK_SURFACE(pk_surfCubemap, (int x, int y, int face), (x, y, face), x, y, face)
PK_SURFACE(pk_surfCubemapLayered, (int x, int y, int layer_face), (x, y, layer_face), x, y, layer_face)
#undef PK_SURFACE
#undef PK_LIST

#endif  // PK_KERNELS
