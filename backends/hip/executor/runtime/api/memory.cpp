// Allocation, and questions about pointers.
#include "api.h"

namespace portkit {
namespace {

constexpr size_t kPitchAlignment = 256;

hipError_t allocate(void** pointer, size_t size, Memory kind) {
    TRY(give(pointer, size ? portkit_allocate(size, kind) : nullptr));
    REQUIRE(*pointer || !size, hipErrorOutOfMemory);
    return hipSuccess;
}

// A pool only remembers its settings.
using Pool = std::map<int, u64>;

hipError_t give_pool(hipMemPool_t* handle, Pool* pool) { return give(handle, reinterpret_cast<hipMemPool_t>(pool)); }

// Each run of a graph allocates the same addresses again, so they are never really freed.
struct GraphMemory : std::set<void*> {};

}  // namespace

hipError_t allocate_for_graph(void** pointer, size_t size) {
    auto lock = locked();
    TRY(allocate(pointer, size, Memory::device));
    kept<GraphMemory>().insert(*pointer);
    return hipSuccess;
}

API(hipMalloc, (void** pointer, size_t size)) { return allocate(pointer, size, Memory::device); }
API(hipExtMallocWithFlags, (void** pointer, size_t size, unsigned)) { return allocate(pointer, size, Memory::device); }
API(hipMallocManaged, (void** pointer, size_t size, unsigned)) {
    REQUIRE(size, hipErrorInvalidValue);
    return allocate(pointer, size, Memory::managed);
}
API(hipHostMalloc, (void** pointer, size_t size, unsigned)) { return allocate(pointer, size, Memory::pinned); }
API(hipHostAlloc, (void** pointer, size_t size, unsigned)) { return allocate(pointer, size, Memory::pinned); }
API(hipMallocHost, (void** pointer, size_t size)) { return allocate(pointer, size, Memory::pinned); }
API(hipMemAllocHost, (void** pointer, size_t size)) { return allocate(pointer, size, Memory::pinned); }

API(hipMallocPitch, (void** pointer, size_t* pitch, size_t width, size_t height)) {
    TRY(give(pitch, (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment));
    return our_hipMalloc(pointer, *pitch * height);
}

API(hipMemAllocPitch, (void** pointer, size_t* pitch, size_t width, size_t height, unsigned)) {
    return our_hipMallocPitch(pointer, pitch, width, height);
}

API(hipMalloc3D, (hipPitchedPtr* pitched, hipExtent extent)) {
    TRY(give(pitched, hipPitchedPtr{nullptr, 0, extent.width, extent.height}));
    return our_hipMallocPitch(&pitched->ptr, &pitched->pitch, extent.width, extent.height * extent.depth);
}

API(hipFree, (void* pointer)) {
    auto lock = locked();
    if (kept<GraphMemory>().count(pointer)) return hipSuccess;
    if (pointer && !portkit_free(pointer))
        return refuse(hipErrorInvalidValue, format("hipFree of %p, which is not allocated", pointer));
    return waited();
}

API(hipHostFree, (void* pointer)) { return our_hipFree(pointer); }
API(hipFreeHost, (void* pointer)) { return our_hipFree(pointer); }

API(hipMallocAsync, (void** pointer, size_t size, hipStream_t stream)) {
    hipStreamCaptureStatus capture;
    TRY(hipStreamIsCapturing(stream, &capture));
    return capture == hipStreamCaptureStatusActive ? allocate_for_graph(pointer, size)
                                                   : allocate(pointer, size, Memory::device);
}

API(hipMallocFromPoolAsync, (void** pointer, size_t size, hipMemPool_t, hipStream_t stream)) {
    return our_hipMallocAsync(pointer, size, stream);
}

API(hipFreeAsync, (void* pointer, hipStream_t stream)) {
    return enqueue(stream, hipGraphNodeTypeMemFree, [=] { (void)our_hipFree(pointer); });
}

API(hipDeviceGetDefaultMemPool, (hipMemPool_t* pool, int)) { return give_pool(pool, &kept<Pool>()); }
API(hipDeviceGetMemPool, (hipMemPool_t* pool, int)) { return give_pool(pool, &kept<Pool>()); }
API(hipMemPoolCreate, (hipMemPool_t* pool, const void*)) { return give_pool(pool, new Pool); }
API(hipMemPoolTrimTo, (hipMemPool_t, size_t)) { return hipSuccess; }

API(hipMemPoolDestroy, (Pool* pool)) {
    REQUIRE(pool && pool != &kept<Pool>(), hipErrorInvalidValue);
    delete pool;
    return hipSuccess;
}

API(hipMemPoolSetAttribute, (Pool* pool, hipMemPoolAttr attribute, const void* value)) {
    REQUIRE(pool && value, hipErrorInvalidValue);
    memcpy(&(*pool)[attribute], value, attribute < hipMemPoolAttrReleaseThreshold ? sizeof(int) : sizeof(u64));
    return hipSuccess;
}

API(hipMemPoolGetAttribute, (Pool* pool, hipMemPoolAttr attribute, void* value)) {
    REQUIRE(pool && value, hipErrorInvalidValue);
    if (attribute > hipMemPoolAttrReleaseThreshold)
        stop("unsupported", "the CPU executor does not count a memory pool's use");
    memcpy(value, &(*pool)[attribute], attribute < hipMemPoolAttrReleaseThreshold ? sizeof(int) : sizeof(u64));
    return hipSuccess;
}

API(hipHostRegister, (void* pointer, size_t size, unsigned)) {
    Allocation found;
    REQUIRE(pointer && size, hipErrorInvalidValue);
    REQUIRE(!portkit_find_allocation(pointer, &found), hipErrorHostMemoryAlreadyRegistered);
    portkit_share(pointer, size, Memory::registered);
    return hipSuccess;
}

API(hipHostUnregister, (void* pointer)) {
    return portkit_unshare(pointer) ? hipSuccess : fail(hipErrorHostMemoryNotRegistered);
}

API(hipHostGetDevicePointer, (void** device, void* host, unsigned)) {
    Allocation found;
    REQUIRE(portkit_find_allocation(host, &found), hipErrorInvalidValue);
    return give(device, host);
}

API(hipPointerGetAttributes, (hipPointerAttribute_t* attributes, void* pointer)) {
    Allocation found;
    REQUIRE(pointer || !kBeforeHip7, hipErrorInvalidValue);
    hipPointerAttribute_t result{hipMemoryTypeUnregistered, hipInvalidDeviceId};
    if (portkit_find_allocation(pointer, &found)) {
        bool managed = found.kind == Memory::managed,
             on_host = found.kind == Memory::pinned || found.kind == Memory::registered;
        result = {managed   ? hipMemoryTypeManaged
                  : on_host ? hipMemoryTypeHost
                            : hipMemoryTypeDevice,
                  0, pointer, managed || on_host ? pointer : nullptr, managed};
    }
    return give(attributes, result);
}

API(hipMemGetAddressRange, (void** base, size_t* size, void* pointer)) {
    Allocation found;
    REQUIRE(portkit_find_allocation(pointer, &found), hipErrorNotFound);
    if (base) *base = found.begin;
    if (size) *size = found.size;
    return hipSuccess;
}

API(hipMemGetInfo, (size_t* free, size_t* total)) {
    u64 used, all;
    portkit_memory_use(&used, &all);
    if (free) *free = all - used;
    if (total) *total = all;
    return hipSuccess;
}

// These only move pages, and there is one memory here.
API(hipMemPrefetchAsync, (const void*, size_t, int, hipStream_t)) {
    return hipSuccess;
}
API(hipMemAdvise, (const void*, size_t, hipMemoryAdvise, int)) { return hipSuccess; }
API(hipStreamAttachMemAsync, (hipStream_t, void*, size_t, unsigned)) { return hipSuccess; }

FUNCTION(hipChannelFormatDesc, hipCreateChannelDesc, (int x, int y, int z, int w, hipChannelFormatKind kind)) {
    return {x, y, z, w, kind};
}

API(hipMalloc3DArray, (Array** result, const hipChannelFormatDesc* format, hipExtent extent, unsigned flags)) {
    REQUIRE(result && format && extent.width, hipErrorInvalidValue);
    Array array{*format, extent, flags};
    TRY(our_hipMalloc(reinterpret_cast<void**>(&array.data),
                      array.pitch() * array.rows() * std::max<size_t>(extent.depth, 1)));
    return give(result, new Array(array));
}

API(hipMallocArray, (Array** result, const hipChannelFormatDesc* format, size_t width, size_t height, unsigned flags)) {
    return our_hipMalloc3DArray(result, format, {width, height, 0}, flags);
}

API(hipFreeArray, (Array* array)) {
    REQUIRE(array, hipErrorInvalidValue);
    TRY(our_hipFree(array->data));
    delete array;
    return hipSuccess;
}

API(hipGetChannelDesc, (hipChannelFormatDesc* format, const Array* array)) {
    REQUIRE(array, hipErrorInvalidValue);
    return give(format, array->format);
}

API(hipArrayGetInfo, (hipChannelFormatDesc* format, hipExtent* extent, unsigned* flags, const Array* array)) {
    REQUIRE(array, hipErrorInvalidHandle);
    if (format) *format = array->format;
    if (extent) *extent = array->extent;
    if (flags) *flags = array->flags;
    return hipSuccess;
}

}  // namespace portkit
