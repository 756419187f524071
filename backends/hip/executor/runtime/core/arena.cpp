// Allocates device memory, and keeps the list of host memory that kernels may use too.
#include "arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>

namespace portkit {
namespace {

constexpr u64 kChunk = 1ull << kChunkBits;
constexpr u64 kFreed = 1;
constexpr u64 kReuseAfter = 16ull << 30;  // freed addresses stay invalid until the cursor has come this far

struct Books {
    std::mutex mutex;
    std::map<u64, Allocation> owned, shared;
    u64 cursor = 0, used = 0;
};

Books& books() {
    static Books* kept = new Books;  // a program's static destructors may still free memory
    return *kept;
}

void* reserve(u64 size) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    madvise(start, size, MADV_NOHUGEPAGE);
    return start;
}

void open_arena() {
    for (u64 size = 256ull << 30; !arena.size && size >= 64 << 20; size /= 2) {
        u64 table = (size >> kChunkBits) * sizeof(u64);
        if (void* start = reserve(table + size + kChunk))
            arena = {(u64(start) + table + kChunk - 1) & -kChunk, size, static_cast<u64*>(start)};
    }
}

u64 whole_chunks(u64 size) { return (std::max<u64>(size, 1) + kChunk - 1) & -kChunk; }
u64 gap_for(u64 size) { return std::clamp<u64>(whole_chunks(size), 4 * kChunk, 256 << 20); }
u64 physical_memory() { return u64(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

// The first address from `start` on with room for `size` and its gaps, or 0.
u64 find_room(u64 start, u64 size) {
    auto& owned = books().owned;
    auto next = owned.upper_bound(start);
    if (next != owned.begin()) --next;
    for (; next != owned.end(); ++next) {
        if (start + 2 * gap_for(size) + whole_chunks(size) <= next->first) break;
        start = std::max(start, next->first + whole_chunks(next->second.size) + gap_for(next->second.size));
    }
    return start + 2 * gap_for(size) + whole_chunks(size) <= arena.base + arena.size ? start + gap_for(size) : 0;
}

void mark(u64 address, u64 size, u64 end) {
    std::fill_n(arena.ends + ((address - arena.base) >> kChunkBits), whole_chunks(size) >> kChunkBits, end);
}

const Allocation* at_or_before(const std::map<u64, Allocation>& all, u64 address) {
    auto next = all.upper_bound(address);
    return next == all.begin() ? nullptr : &std::prev(next)->second;
}

}  // namespace

void* portkit_allocate(u64 size, Memory kind) {
    u64 address;
    {
        std::lock_guard lock(books().mutex);
        open_arena();
        if (size > physical_memory() - books().used) return nullptr;
        address = find_room(arena.base + books().cursor, size);
        if (!address && !(address = find_room(arena.base, size))) return nullptr;
        books().cursor = address + whole_chunks(size) - arena.base;
        books().used += size;
        books().owned[address] = {reinterpret_cast<u8*>(address), size, kind};
        mark(address, size, address + size);
    }
    void* start = reinterpret_cast<void*>(address);
    if (size >= 4 << 20) madvise(start, size, MADV_HUGEPAGE);
    return memset(start, kPoison, size);
}

bool portkit_free(void* address) {
    std::lock_guard lock(books().mutex);
    auto found = books().owned.find(u64(address));
    if (found == books().owned.end()) return false;
    u64 size = found->second.size;
    mark(u64(address), size, kFreed);
    madvise(address, whole_chunks(size), MADV_DONTNEED);
    if (size >= 4 << 20) madvise(address, size, MADV_NOHUGEPAGE);
    books().used -= size;
    books().owned.erase(found);
    if (books().cursor > kReuseAfter) books().cursor = 0;
    return true;
}

void portkit_share(void* address, u64 size, Memory kind) {
    std::lock_guard lock(books().mutex);
    Allocation& range = books().shared[u64(address)];
    if (size >= range.size) range = {static_cast<u8*>(address), size, kind};
}

bool portkit_unshare(void* address) {
    std::lock_guard lock(books().mutex);
    return books().shared.erase(u64(address));
}

bool portkit_find_allocation(const void* address, Allocation* found) {
    std::lock_guard lock(books().mutex);
    for (const auto* all : {&books().owned, &books().shared}) {
        const Allocation* before = at_or_before(*all, u64(address));
        if (before && u64(address) - u64(before->begin) < before->size + (all == &books().owned)) {
            *found = *before;
            return true;
        }
    }
    return false;
}

void portkit_memory_use(u64* used, u64* total) {
    std::lock_guard lock(books().mutex);
    *used = books().used;
    *total = physical_memory();
}

void portkit_register_module(const Module* module) {
    for (u32 i = 0; i < module->global_count; i++)
        portkit_share(module->globals[i].address, module->globals[i].size, Memory::symbol);
}

std::vector<Allocation> shared_ranges() {
    std::lock_guard lock(books().mutex);
    std::vector<Allocation> ranges;
    for (const auto& entry : books().shared) ranges.push_back(entry.second);
    return ranges;
}

// Completes "out-of-bounds read of 4 bytes ...".
std::string describe_address(u64 address, u64 size) {
    std::lock_guard lock(books().mutex);
    bool in_arena = address - arena.base < arena.size;
    if (in_arena && arena.ends[(address - arena.base) >> kChunkBits] == kFreed) return "in memory that has been freed";
    if (address < 1 << 24) return format("at %#lx, through a null pointer", address);
    const Allocation* nearest = nullptr;
    u64 distance = in_arena ? 1ull << 40 : size;
    for (const auto& [begin, allocation] : in_arena ? books().owned : books().shared) {
        u64 end = begin + allocation.size;
        u64 apart = address < begin ? begin - address : address > end ? address - end : 0;
        if (apart < distance) distance = apart, nearest = &allocation;
    }
    if (!nearest) return format("at %#lx, which is not device memory: a host pointer, or a wild one", address);
    return format("at offset %ld of an allocation of %lu bytes", i64(address - u64(nearest->begin)), nearest->size);
}

}  // namespace portkit
