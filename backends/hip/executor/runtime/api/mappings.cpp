// Virtual memory: a range of addresses is reserved, and pieces of memory are mapped into it. Each piece is a file.
#include <sys/mman.h>
#include <unistd.h>

#include "api.h"

namespace portkit {

struct Piece {
    int file;
    size_t size;
};

namespace {

constexpr size_t kGranularity = 4096;

struct Reservations : std::map<void*, size_t> {};

bool is_reserved(void* start, size_t size) {
    auto lock = locked();
    Allocation range;
    return size && size % kGranularity == 0 && portkit_find_allocation(start, &range) && kept<Reservations>().count(range.begin) &&
           size <= u64(range.begin + range.size - static_cast<u8*>(start));
}

hipError_t remap(void* start, size_t size, int flags, int file) {
    REQUIRE(is_reserved(start, size), hipErrorInvalidValue);
    REQUIRE(mmap(start, size, PROT_NONE, MAP_FIXED | flags, file, 0) != MAP_FAILED, hipErrorInvalidValue);
    return hipSuccess;
}

}  // namespace

API(hipMemGetAllocationGranularity, (size_t* granularity)) { return give(granularity, kGranularity); }

API(hipMemAddressReserve, (void** start, size_t size, size_t alignment)) {
    auto lock = locked();
    REQUIRE(start && size && size % kGranularity == 0 && !(alignment & (alignment - 1)), hipErrorInvalidValue);
    alignment = std::max(alignment, kGranularity);
    auto wider = static_cast<u8*>(mmap(nullptr, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    REQUIRE(wider != MAP_FAILED, hipErrorOutOfMemory);
    size_t before = -uintptr_t(wider) % alignment;
    munmap(wider, before), munmap(wider + before + size, alignment - before);
    portkit_share(*start = wider + before, size, Memory::device);
    return kept<Reservations>()[*start] = size, hipSuccess;
}

API(hipMemAddressFree, (void* start, size_t size)) {
    auto lock = locked();
    REQUIRE(kept<Reservations>().count(start) && kept<Reservations>()[start] == size, hipErrorInvalidValue);
    return kept<Reservations>().erase(start), portkit_unshare(start), munmap(start, size), hipSuccess;
}

API(hipMemCreate, (Piece** piece, size_t size)) {
    REQUIRE(piece && size && size % kGranularity == 0, hipErrorInvalidValue);
    int file = memfd_create("device memory", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, size)) return close(file), fail(hipErrorOutOfMemory);
    return give(piece, new Piece{file, size});
}

// Its mappings keep the memory.
API(hipMemRelease, (Piece* piece)) {
    REQUIRE(piece, hipErrorInvalidValue);
    return close(piece->file), delete piece, hipSuccess;
}

API(hipMemMap, (void* start, size_t size, size_t offset, Piece* piece)) {
    REQUIRE(piece && !offset && size <= piece->size, hipErrorInvalidValue);
    return remap(start, size, MAP_SHARED, piece->file);
}

API(hipMemUnmap, (void* start, size_t size)) { return remap(start, size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1); }

API(hipMemSetAccess, (void* start, size_t size, const hipMemAccessDesc* access, size_t count)) {
    REQUIRE(access && count && is_reserved(start, size), hipErrorInvalidValue);
    int allowed = access->flags == hipMemAccessFlagsProtReadWrite ? PROT_READ | PROT_WRITE : access->flags ? PROT_READ : PROT_NONE;
    REQUIRE(!mprotect(start, size, allowed), hipErrorInvalidValue);
    return hipSuccess;
}

}  // namespace portkit
