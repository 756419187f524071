// Copies and fills, each checked against the allocations that it touches.
#include "api.h"

// Defines `name` and its Async twin, from an expression that fills in `work`.
#define UNPACK(...) __VA_ARGS__
#define QUEUED(type, name, async_name, parameters, make_work)  \
    API(async_name, (UNPACK parameters, hipStream_t stream)) { \
        Work work;                                             \
        TRY(make_work);                                        \
        return enqueue(stream, type, std::move(work));         \
    }                                                          \
    API(name, parameters) {                                    \
        Work work;                                             \
        TRY(make_work);                                        \
        return work(), waited();                               \
    }
#define COPY(name, parameters, make_work) QUEUED(hipGraphNodeTypeMemcpy, name, name##Async, parameters, make_work)
#define FILL(name, parameters, make_work) QUEUED(hipGraphNodeTypeMemset, name, name##Async, parameters, make_work)

namespace portkit {
namespace {

struct Region {
    u8* start;
    size_t pitch, slice;
    size_t span(hipExtent bytes) const { return (bytes.depth - 1) * slice + (bytes.height - 1) * pitch + bytes.width; }
    u8* row(size_t y, size_t z) const { return start + z * slice + y * pitch; }
};

bool is_empty(hipExtent bytes) { return !bytes.width || !bytes.height || !bytes.depth; }

hipError_t check_region(Region region, hipExtent bytes, bool on_device) {
    if (is_empty(bytes)) return hipSuccess;
    REQUIRE(region.start, hipErrorInvalidValue);
    REQUIRE(region.pitch >= bytes.width, hipErrorInvalidPitchValue);
    Allocation found;
    if (!portkit_find_allocation(region.start, &found))
        return on_device ? refuse(hipErrorInvalidValue,
                                  format("a copy or fill at %p, which is not device memory", region.start))
                         : hipSuccess;
    u64 offset = region.start - found.begin, size = region.span(bytes);
    if (size <= found.size - offset || found.kind == Memory::registered) return hipSuccess;
    return refuse(hipErrorInvalidValue, format("a copy or fill of %lu bytes at offset %lu of an allocation of %lu",
                                               size, offset, found.size));
}

hipError_t copy_region(Region to, Region from, hipExtent bytes, hipMemcpyKind kind, Work* work) {
    REQUIRE(unsigned(kind) <= hipMemcpyDefault, hipErrorInvalidMemcpyDirection);
    TRY(check_region(to, bytes, kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice));
    TRY(check_region(from, bytes, kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice));
    *work = [=] {
        for (size_t z = 0; z < bytes.depth && bytes.width; z++)
            for (size_t y = 0; y < bytes.height; y++) memmove(to.row(y, z), from.row(y, z), bytes.width);
    };
    return hipSuccess;
}

Region flat(const void* start, size_t pitch) { return {static_cast<u8*>(const_cast<void*>(start)), pitch, 0}; }
Region in_array(const Array* array, size_t x, size_t y) {
    return flat(array ? array->data + y * array->pitch() + x : nullptr, array ? array->pitch() : 0);
}

Region in_volume(hipArray_t handle, hipPitchedPtr pitched, hipPos at) {
    if (const Array* array = reinterpret_cast<const Array*>(handle)) {
        pitched = {array->data, array->pitch(), 0, array->rows()};
        at.x *= array->element();
    }
    Region whole{static_cast<u8*>(pitched.ptr), pitched.pitch, pitched.pitch * pitched.ysize};
    return {whole.row(at.y, at.z) + at.x, whole.pitch, whole.slice};
}

hipError_t symbol_work(const void* symbol, const void* other, size_t size, size_t offset, hipMemcpyKind kind,
                       bool to_symbol, Work* work) {
    void* address;
    TRY(find_symbol(symbol, offset, size, &address));
    return to_symbol ? copy_work(address, other, size, kind, work)
                     : copy_work(const_cast<void*>(other), address, size, kind, work);
}

// `element` is the width of `value` in bytes.
hipError_t fill_region(Region to, hipExtent bytes, u32 value, size_t element, Work* work) {
    TRY(check_region(to, bytes, true));
    *work = [=] {
        for (size_t z = 0; z < bytes.depth && bytes.width; z++)
            for (size_t y = 0; y < bytes.height; y++) {
                if (element == 1) memset(to.row(y, z), value, bytes.width);
                for (size_t x = 0; element > 1 && x < bytes.width; x += element)
                    memcpy(to.row(y, z) + x, &value, element);
            }
    };
    return hipSuccess;
}

hipError_t fill_row(void* to, u32 value, size_t count, size_t element, Work* work) {
    return fill_region(flat(to, count * element), {count * element, 1, 1}, value, element, work);
}

}  // namespace

hipError_t copy_work(void* to, const void* from, size_t size, hipMemcpyKind kind, Work* work) {
    return copy_region(flat(to, size), flat(from, size), {size, 1, 1}, kind, work);
}

hipError_t copy_work(const hipMemcpy3DParms* copy, Work* work) {
    REQUIRE(copy, hipErrorInvalidValue);
    hipExtent bytes = copy->extent;
    if (hipArray_t array = copy->dstArray ? copy->dstArray : copy->srcArray)
        bytes.width *= reinterpret_cast<const Array*>(array)->element();
    return copy_region(in_volume(copy->dstArray, copy->dstPtr, copy->dstPos),
                       in_volume(copy->srcArray, copy->srcPtr, copy->srcPos), bytes, copy->kind, work);
}

hipError_t fill_work(const hipMemsetParams* fill, Work* work) {
    REQUIRE(fill && (fill->elementSize == 1 || fill->elementSize == 2 || fill->elementSize == 4), hipErrorInvalidValue);
    size_t width = fill->width * fill->elementSize;
    return fill_region(flat(fill->dst, fill->height > 1 ? fill->pitch : width), {width, fill->height, 1}, fill->value,
                       fill->elementSize, work);
}

COPY(hipMemcpy, (void* to, const void* from, size_t size, hipMemcpyKind kind), copy_work(to, from, size, kind, &work))
COPY(hipMemcpyHtoD, (void* to, const void* from, size_t size), copy_work(to, from, size, hipMemcpyHostToDevice, &work))
COPY(hipMemcpyDtoH, (void* to, const void* from, size_t size), copy_work(to, from, size, hipMemcpyDeviceToHost, &work))
COPY(hipMemcpyDtoD, (void* to, const void* from, size_t size),
     copy_work(to, from, size, hipMemcpyDeviceToDevice, &work))
COPY(hipMemcpyPeer, (void* to, int, const void* from, int, size_t size),
     copy_work(to, from, size, hipMemcpyDeviceToDevice, &work))
COPY(hipMemcpy3D, (const hipMemcpy3DParms* copy), copy_work(copy, &work))
COPY(hipMemcpy2D,
     (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height, hipMemcpyKind kind),
     copy_region(flat(to, to_pitch), flat(from, from_pitch), {width, height, 1}, kind, &work))
COPY(hipMemcpy2DToArray,
     (Array * to, size_t x, size_t y, const void* from, size_t pitch, size_t width, size_t height, hipMemcpyKind kind),
     copy_region(in_array(to, x, y), flat(from, pitch), {width, height, 1}, kind, &work))
COPY(hipMemcpy2DFromArray,
     (void* to, size_t pitch, const Array* from, size_t x, size_t y, size_t width, size_t height, hipMemcpyKind kind),
     copy_region(flat(to, pitch), in_array(from, x, y), {width, height, 1}, kind, &work))
COPY(hipMemcpyToArray, (Array * to, size_t x, size_t y, const void* from, size_t size, hipMemcpyKind kind),
     copy_work(in_array(to, x, y).start, from, size, kind, &work))
COPY(hipMemcpyFromArray, (void* to, const Array* from, size_t x, size_t y, size_t size, hipMemcpyKind kind),
     copy_work(to, in_array(from, x, y).start, size, kind, &work))
COPY(hipMemcpyToSymbol, (const void* symbol, const void* from, size_t size, size_t offset, hipMemcpyKind kind),
     symbol_work(symbol, from, size, offset, kind, true, &work))
COPY(hipMemcpyFromSymbol, (void* to, const void* symbol, size_t size, size_t offset, hipMemcpyKind kind),
     symbol_work(symbol, to, size, offset, kind, false, &work))

API(hipMemcpyWithStream, (void* to, const void* from, size_t size, hipMemcpyKind kind, hipStream_t stream)) {
    return our_hipMemcpyAsync(to, from, size, kind, stream);
}

FILL(hipMemset, (void* to, int value, size_t size), fill_row(to, value, size, 1, &work))
FILL(hipMemsetD8, (void* to, u8 value, size_t count), fill_row(to, value, count, 1, &work))
FILL(hipMemsetD16, (void* to, u16 value, size_t count), fill_row(to, value, count, 2, &work))
FILL(hipMemsetD32, (void* to, int value, size_t count), fill_row(to, value, count, 4, &work))
FILL(hipMemset2D, (void* to, size_t pitch, int value, size_t width, size_t height),
     fill_region(flat(to, pitch), {width, height, 1}, value, 1, &work))
FILL(hipMemset3D, (hipPitchedPtr to, int value, hipExtent bytes),
     fill_region(in_volume(nullptr, to, {}), bytes, value, 1, &work))

}  // namespace portkit
