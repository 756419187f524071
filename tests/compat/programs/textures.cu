// Arrays, textures and surfaces.
#include <cuda_fp16.h>

#include <string>

#include "harness.h"

using Texture = cudaTextureObject_t;

// From two texels before an axis to two after it, in quarters, so that every weight is exact.
__device__ float along(int axis, int size, bool normalized) {
  const float texels = random_bits(axis) % (size * 12) / 4.0f - size;
  return normalized ? texels / size : texels;
}
__device__ float anywhere(int axis, int size) { return random_bits(axis) % 10007 / 10007.0f * size; }
__device__ float sum(float4 v) { return v.x + 2 * v.y + 4 * v.z + 8 * v.w; }

__global__ void line(Recorder record, Texture t, bool n) { RECORD(tex1D<float>(t, along(0, 8, n))); }
__global__ void plane(Recorder record, Texture t, bool n) { RECORD(tex2D<float>(t, along(0, 8, n), along(1, 4, n))); }
__global__ void volume(Recorder record, Texture t, bool n) { RECORD(tex3D<float>(t, along(0, 8, n), along(1, 4, n), along(2, 2, n))); }
__global__ void layers(Recorder record, Texture t, bool n) { RECORD(tex2DLayered<float>(t, along(0, 8, n), along(1, 4, n), thread() % 3)); }
__global__ void fine_line(Recorder record, Texture t) { RECORD(tex1D<float>(t, anywhere(0, 8))); }
__global__ void fine_plane(Recorder record, Texture t) { RECORD_NEAR(tex2D<float>(t, anywhere(0, 8), anywhere(1, 4))); }
__global__ void cube(Recorder record, Texture t) { RECORD(texCubemap<float>(t, anywhere(0, 2) - 1, anywhere(1, 2) - 1, anywhere(2, 2) - 1)); }
__global__ void levels(Recorder record, Texture t) { RECORD(tex2DLod<float>(t, thread() % 4 / 4.0f, thread() / 4 % 2 / 2.0f, thread() / 8 % 14 / 4.0f - 0.5f)); }
__global__ void gather(Recorder record, Texture t) { RECORD(bit_cast<u32>(tex2Dgather<uchar4>(t, along(0, 8, false), along(1, 4, false), 2))); }
__global__ void bytes(Recorder record, Texture t) { RECORD(bit_cast<u32>(tex2D<uchar4>(t, along(0, 8, false), along(1, 4, false)))); }
__global__ void scaled(Recorder record, Texture t) { RECORD(sum(tex2D<float4>(t, thread() % 8, thread() / 8 % 4))); }
__global__ void scaled_filtered(Recorder record, Texture t) { RECORD_NEAR(tex2D<float4>(t, along(0, 8, false), along(1, 4, false)).y); }
__global__ void too_wide(Recorder record, Texture t) { RECORD(sum(tex2D<float4>(t, thread() % 8, 1))); }
__global__ void linear(Recorder record, Texture t) {
  short2 value;
  tex1Dfetch(&value, t, int(thread()) - 5);
  record("tex1Dfetch", value.x * 3 + value.y);
}
__global__ void paint(Recorder record, cudaSurfaceObject_t s) {
  surf2Dwrite(float(thread()), s, thread() % 16 * 4, thread() / 16, cudaBoundaryModeZero);
}
__global__ void look(Recorder record, cudaSurfaceObject_t s) {
  const int x = (int(thread() % 12) - 2) * 4, y = int(thread() / 12) - 1;
  RECORD(surf2Dread<float>(s, x, y, cudaBoundaryModeZero));
  RECORD(surf2Dread<float>(s, x, y, cudaBoundaryModeClamp));
}

std::vector<float> numbers(int seed) {
  std::vector<float> values(512);
  for (int i = 0; i < 512; ++i) values[i] = mix(i + seed * 512) % 64 + 64;
  return values;
}

void fill(cudaArray_t array, const void* data, cudaExtent extent, int texel) {
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr((void*)data, extent.width * texel, extent.width, extent.height ? extent.height : 1);
  copy.dstArray = array;
  copy.extent = make_cudaExtent(extent.width, copy.srcPtr.ysize, extent.depth ? extent.depth : 1);
  copy.kind = cudaMemcpyHostToDevice;
  CHECK(cudaMemcpy3D(&copy));
}

cudaResourceDesc array_of(cudaChannelFormatDesc format, cudaExtent extent, const void* data, unsigned flags = 0) {
  cudaResourceDesc resource = {};
  resource.resType = cudaResourceTypeArray;
  CHECK(cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags));
  fill(resource.res.array.array, data, extent, (format.x + format.y + format.z + format.w) / 8);
  return resource;
}

Texture sampler(const cudaResourceDesc& resource, int address, bool filtered, bool normalized, bool scales = false) {
  cudaTextureDesc sampling = {};
  for (auto& mode : sampling.addressMode) mode = cudaTextureAddressMode(address);
  sampling.mipmapFilterMode = sampling.filterMode = filtered ? cudaFilterModeLinear : cudaFilterModePoint;
  sampling.readMode = scales ? cudaReadModeNormalizedFloat : cudaReadModeElementType;
  sampling.normalizedCoords = normalized;
  sampling.borderColor[0] = address == cudaAddressModeBorder ? 16 : 0;
  sampling.maxMipmapLevelClamp = 2;
  Texture made;
  CHECK(cudaCreateTextureObject(&made, &resource, &sampling, nullptr));
  return made;
}

void run_all() {
  const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  const auto data = numbers(0);
  const cudaResourceDesc one = array_of(floats, {8, 0, 0}, data.data()), two = array_of(floats, {8, 4, 0}, data.data());
  const cudaResourceDesc three = array_of(floats, {8, 4, 2}, data.data()), stack = array_of(floats, {8, 4, 3}, data.data(), cudaArrayLayered);
  const char* const modes[] = {"wrap ", "clamp ", "mirror ", "border "};
  for (int variant = 0; variant < 16; ++variant) {
    const bool filtered = variant & 4, normalized = variant & 8;
    const std::string label = std::string(modes[variant % 4]) + (filtered ? "linear " : "point ") + (normalized ? "normalized " : "");
    run(label.c_str(), line, 1, 256, sampler(one, variant % 4, filtered, normalized), normalized);
    run(label.c_str(), plane, 1, 256, sampler(two, variant % 4, filtered, normalized), normalized);
    run(label.c_str(), volume, 1, 256, sampler(three, variant % 4, filtered, normalized), normalized);
    run(label.c_str(), layers, 1, 256, sampler(stack, variant % 4, filtered, normalized), normalized);
  }
  const int clamp = cudaAddressModeClamp;
  run("", fine_line, 1, 256, sampler(one, clamp, true, false));
  run("", fine_plane, 1, 256, sampler(two, clamp, true, false));
  run("one channel ", too_wide, 1, 64, sampler(two, clamp, false, false));
  run("", cube, 1, 256, sampler(array_of(floats, {4, 4, 6}, data.data(), cudaArrayCubemap), clamp, false, true));

  cudaResourceDesc mipmap = {};
  mipmap.resType = cudaResourceTypeMipmappedArray;
  CHECK(cudaMallocMipmappedArray(&mipmap.res.mipmap.mipmap, &floats, {8, 4, 0}, 3));
  for (unsigned level = 0; level < 3; ++level) {
    cudaArray_t array;
    cudaExtent extent;
    CHECK(cudaGetMipmappedArrayLevel(&array, mipmap.res.mipmap.mipmap, level));
    CHECK(cudaArrayGetInfo(nullptr, &extent, nullptr, array));
    fill(array, numbers(level).data(), extent, 4);
  }
  run("point ", levels, 1, 128, sampler(mipmap, clamp, false, true));
  run("linear ", levels, 1, 128, sampler(mipmap, clamp, true, true));
  CHECK(cudaFreeMipmappedArray(mipmap.res.mipmap.mipmap));

  std::vector<u16> raw(512);
  for (int i = 0; i < 512; ++i) raw[i] = i == 3 ? 0x8080 : mix(i) & 0xbfff;
  const cudaResourceDesc colours = array_of(cudaCreateChannelDesc<uchar4>(), {8, 4, 0}, raw.data(), cudaArrayTextureGather);
  run("", gather, 1, 256, sampler(colours, clamp, false, false));
  run("", bytes, 1, 256, sampler(colours, clamp, false, false));
  run("u8 ", scaled, 1, 64, sampler(colours, clamp, false, false, true));
  run("u8 ", scaled_filtered, 1, 64, sampler(colours, clamp, true, false, true));
  run("s8 ", scaled, 1, 64, sampler(array_of(cudaCreateChannelDesc<char4>(), {8, 4, 0}, raw.data()), clamp, false, false, true));
  run("u16 ", scaled, 1, 64, sampler(array_of(cudaCreateChannelDesc<ushort4>(), {8, 4, 0}, raw.data()), clamp, false, false, true));
  run("half ", scaled, 1, 64, sampler(array_of(cudaCreateChannelDesc(16, 16, 16, 16, cudaChannelFormatKindFloat), {8, 4, 0}, raw.data()), clamp, false, false));

  void* memory;
  CHECK(cudaMalloc(&memory, 2048));
  CHECK(cudaMemcpy(memory, raw.data(), 1024, cudaMemcpyHostToDevice));
  cudaResourceDesc flat = {};
  flat.resType = cudaResourceTypeLinear;
  flat.res.linear = {memory, cudaCreateChannelDesc<short2>(), 200};
  run("", linear, 1, 64, sampler(flat, clamp, false, false));
  CHECK(cudaMemcpy(memory, data.data(), 2048, cudaMemcpyHostToDevice));
  flat.resType = cudaResourceTypePitch2D;
  flat.res.pitch2D = {memory, floats, 8, 4, 512};
  const Texture pitched = sampler(flat, clamp, true, false);
  run("pitched ", plane, 1, 256, pitched, false);
  CHECK(cudaDestroyTextureObject(pitched));

  const cudaResourceDesc canvas = array_of(floats, {8, 4, 0}, data.data(), cudaArraySurfaceLoadStore);
  cudaSurfaceObject_t surface;
  CHECK(cudaCreateSurfaceObject(&surface, &canvas));
  run("", paint, 1, 48, surface);
  CHECK(cudaMemcpy2DToArray(canvas.res.array.array, 8, 1, data.data(), 40, 12, 2, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpy2DArrayToArray(canvas.res.array.array, 0, 3, two.res.array.array, 4, 1, 8, 1));
  run("", look, 1, 72, surface);
  float back[4];
  CHECK(cudaMemcpy2DFromArray(back, 8, canvas.res.array.array, 4, 0, 8, 2, cudaMemcpyDeviceToHost));
  printf("copied back\t%g %g %g %g\n", back[0], back[1], back[2], back[3]);
  printf("copy past the edge\t%d\n", cudaMemcpy2DFromArray(back, 8, canvas.res.array.array, 28, 0, 8, 2, cudaMemcpyDeviceToHost) != cudaSuccess);
  CHECK(cudaDestroySurfaceObject(surface));
  CHECK(cudaFreeArray(canvas.res.array.array));
}
