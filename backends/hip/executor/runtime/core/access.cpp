// Checks each load and store of a kernel, and gives the host address to use for it.
#include "arena.h"
#include "lds.h"

namespace portkit {
namespace {

bool contains(const Allocation& range, u64 address, u64 size) {
    u64 offset = address - u64(range.begin);
    return offset < range.size && size <= range.size - offset;
}

const char* kind_of(u32 site) { return current->sites[site].flags & kWrites ? "write" : "read"; }

bool is_private(const Worker& worker, u64 address) { return address - u64(worker.stack()) < worker.stack_bytes; }

// Anything else on the stack is the CPU's own, such as a return address.
void require_local(const Worker& worker, u64 address, u64 size, u32 site) {
    const auto& locals = worker.locals[worker.stack_number()];
    if (std::none_of(locals.rbegin(), locals.rend(),
                     [&](const Allocation& local) { return contains(local, address, size); }))
        fault(site, format("out-of-bounds %s of %lu bytes, outside every local variable", kind_of(site), size));
    if (address < u64(__builtin_frame_address(0)))
        fault(site, format("%s of a local variable whose function has returned", kind_of(site)));
}

__attribute__((noinline)) u8* outside_arena(Worker& worker, u64 address, u64 size, u32 site) {
    u8* pointer = reinterpret_cast<u8*>(address);
    if (contains(worker.last_range, address, size)) return pointer;
    if (is_private(worker, address)) return require_local(worker, address, size, site), pointer;
    const auto& ranges = worker.launch->ranges;
    auto next = std::partition_point(ranges.begin(), ranges.end(),
                                     [&](const Allocation& range) { return range.begin <= pointer; });
    if (next == ranges.begin() || !contains(next[-1], address, size))
        fault(site,
              format("out-of-bounds %s of %lu bytes %s", kind_of(site), size, describe_address(address, size).c_str()));
    worker.last_range = next[-1];
    return pointer;
}

__attribute__((noinline)) u8* misaligned(u64 address, u64 size, u32 site) {
    u32 mask = current->sites[site].alignment_mask;
    fault(site, format("misaligned %s of %lu bytes, %lu past the multiple of %u that its type promises", kind_of(site),
                       size, address & mask, mask + 1));
}

template <bool writes, bool synchronising = false>
__attribute__((always_inline)) inline u8* locate(u64 address, u64 size, u32 site) {
    Worker& worker = *current;
    if (UNLIKELY(address & worker.sites[site].alignment_mask)) return misaligned(address, size, site);
    if (is_lds(address)) {
        if (u8* found = synchronising ? nullptr : access_one_cell<writes>(worker, address, size, site)) return found;
        return access_lds(worker, address, size, site, writes, synchronising);
    }
    if (UNLIKELY(!arena.holds(address, size))) return outside_arena(worker, address, size, site);
    if (writes) {
        worker.lane->last_store = site;
        worker.made_progress |= !synchronising;
    } else if (u64& furthest = worker.furthest_read[site % std::size(worker.furthest_read)]; address > furthest) {
        furthest = address;
        worker.made_progress = true;
    }
    return reinterpret_cast<u8*>(address);
}

// No allocation is this large, and adding it to an address cannot wrap round.
u64 bounded(u64 size) { return std::min<u64>(size, 1ull << 48); }

}  // namespace

PORTKIT_EXPORT u8* portkit_read(u64 address, u64 size, u32 site) { return locate<false>(address, size, site); }
PORTKIT_EXPORT u8* portkit_write(u64 address, u64 size, u32 site) { return locate<true>(address, size, site); }

PORTKIT_EXPORT Peek portkit_peek(u64 address, u64 size, u32 site) {
    if (!is_lds(address) || (address & current->sites[site].alignment_mask))
        return {portkit_read(address, size, site), 0};
    return peek_lds(*current, address, size, site);
}

// For a volatile or atomic access, which the lanes of a wave make together.
PORTKIT_EXPORT u8* portkit_synchronise(u64 address, u64 size, u32 site) {
    meet(site, nullptr, nullptr);
    Worker& worker = *current;
    if (!(worker.sites[site].flags & kWrites)) return locate<false, true>(address, size, site);
    u8* pointer = locate<true, true>(address, size, site);
    if (!worker.made_progress) {
        PendingWrite write{pointer, {}, u32(std::min<u64>(size, 16)), site, 0, address};
        memcpy(write.before, pointer, write.size);
        worker.pending.push_back(write);
        worker.has_pending = true;
    }
    return pointer;
}

PORTKIT_EXPORT void portkit_local(u8* variable, u64 size, u32 count) {
    auto& locals = current->locals[current->stack_number()];
    auto is_it = [&](const Allocation& local) { return local.begin == variable && local.size == size * count; };
    if (std::none_of(locals.rbegin(), locals.rend(), is_it)) locals.push_back({variable, size * count, {}});
}

// For an access whose variable is known: a local array, a parameter or a global.
PORTKIT_EXPORT void portkit_within(u64 address, u64 size, u32 site, u8* variable, u64 extent) {
    if (UNLIKELY(!contains({variable, extent, {}}, address, size)))
        fault(site, format("out-of-bounds %s of %lu bytes at offset %ld of a variable of %lu bytes", kind_of(site),
                           size, i64(address - u64(variable)), extent));
    if (UNLIKELY(address & current->sites[site].alignment_mask)) misaligned(address, size, site);
}

PORTKIT_EXPORT void portkit_copy(u64 to, u64 from, u64 size, u32 read_site, u32 write_site) {
    if (!size) return;
    const u8* source = portkit_read(from, bounded(size), read_site);
    memmove(portkit_write(to, bounded(size), write_site), source, size);
}

PORTKIT_EXPORT void portkit_fill(u64 to, u8 value, u64 size, u32 site) {
    if (size) memset(portkit_write(to, bounded(size), site), value, size);
}

PORTKIT_EXPORT void portkit_check_callee(void* callee, u32 site) {
    const Module& module = *current->module;
    if (!std::count(module.functions, module.functions + module.function_count, callee))
        fault(site, format("call to %p, which is not a device function", callee));
}

SCALAR_OP(bool, is_shared)(u64 address) { return is_lds(address); }
SCALAR_OP(bool, is_private)(u64 address) { return is_private(*current, address); }

}  // namespace portkit
