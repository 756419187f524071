// Storage for LDS variables, and the decision whether two accesses to one of them race.
#include "lds.h"

#include <utility>

namespace portkit {
namespace {

u64 window_start(u32 window) { return kLdsBase + (u64(window) << kLdsWindowBits); }

u64 declared_size(const Worker& worker, u32 window) {
    if (window >= worker.module->shared_count) return 0;
    return window ? worker.module->shared[window].size : worker.launch->shape.lds_bytes;
}

std::string variable_name(const Worker& worker, u32 window) {
    if (!window || window >= worker.module->shared_count) return "dynamic shared memory";
    std::string name = readable(worker.module->shared[window].name);
    size_t scope = name.rfind("::");
    return "shared `" + name.substr(scope == name.npos ? 0 : scope + 2) + "`";
}

// Whether `earlier`, made since the last barrier, is sure to come before what the running lane does now.
bool is_ordered(const Worker& worker, Access earlier, Access mine) {
    u32 thread = thread_of(earlier), time = earlier >> 32;
    if (thread == thread_of(mine) || (earlier & mine & kSyncAccess)) return true;
    u32 wave = thread >> worker.wave_bits;
    if (&worker.waves[wave] != worker.wave) return time < worker.wave->acquired[wave];
    const Lane& other = worker.lanes[thread];
    return time < other.released_at || worker.sites[site_of(earlier)].order < other.overtaken;
}

[[noreturn]] void report_race(Worker& worker, Access rival, u32 site, const char* verb, u64 address) {
    u32 window = window_of(address);
    bool same_wave = &worker.waves[thread_of(rival) >> worker.wave_bits] == worker.wave;
    bool rival_wrote = worker.sites[site_of(rival)].flags & kWrites;
    fault(site,
          format("shared-memory race: it %s offset %lu of %s, which %s %s at %s with no barrier in between", verb,
                 address - window_start(window), variable_name(worker, window).c_str(),
                 thread_name(worker.lanes[thread_of(rival)]).c_str(), rival_wrote ? "wrote" : "read",
                 place_of(site_of(rival)).c_str()),
          same_wave
              ? "put __syncthreads() or a wave barrier between the two: within a wave, the compiler may reorder them"
              : "put __syncthreads() between the two");
}

void open_or_fault(Worker& worker, u64 address, u64 size, u32 site) {
    u32 window = window_of(address);
    u64 declared = declared_size(worker, window), offset = address - window_start(window);
    if (offset + size > declared) {
        bool is_before_next = offset > declared + (window_start(1) - kLdsBase - declared) / 2;
        if (is_before_next && window + 1 < worker.module->shared_count) window++;
        fault(site,
              format("out-of-bounds %s of %lu bytes at offset %ld of %s, which has %lu bytes",
                     worker.sites[site].flags & kWrites ? "write" : "read", size, i64(address - window_start(window)),
                     variable_name(worker, window).c_str(), declared_size(worker, window)));
    }
    constexpr u64 kAlignment = 256;
    SharedVariable& variable = worker.shared[window];
    variable.size = declared;
    variable.storage.assign(declared + 2 * kAlignment, kPoison);
    variable.data = variable.storage.data() + (-u64(variable.storage.data()) & (kAlignment - 1));
    if (std::exchange(variable.launch_seed, worker.launch->seed) != worker.launch->seed) variable.cell_bits = 4;
    if (worker.finds_races) variable.cells.assign((declared >> variable.cell_bits) + 1, Cell{});
    worker.touched.push_back(window);
}

void split_cells(SharedVariable& variable, u32 cell_bits) {
    u32 shift = variable.cell_bits - cell_bits;
    variable.cells.resize(variable.cells.size() << shift);
    for (size_t index = variable.cells.size(); index-- > 0;) variable.cells[index] = variable.cells[index >> shift];
    variable.cell_bits = cell_bits;
}

bool races_with_read(const Worker& worker, Access write, Access mine) {
    return write >= worker.barrier_clock && !(write & kAgreed) && !is_ordered(worker, write, mine);
}

bool suspect_write(Worker& worker, SharedVariable& variable, u32 index, Access mine, u64 address) {
    Cell& cell = variable.cells[index];
    for (Access* rival : {&cell.write, &cell.read, &cell.other_read}) {
        if (*rival < worker.barrier_clock || is_ordered(worker, *rival, mine)) continue;
        if (rival == &cell.write) cell.write |= kAgreed;
        PendingWrite write{variable.data + (index << variable.cell_bits),
                           {},
                           1u << variable.cell_bits,
                           site_of(mine),
                           *rival,
                           address};
        memcpy(write.before, write.where, write.size);
        worker.pending.push_back(write);
        return worker.has_pending = true;
    }
    return false;
}

// Checks the bounds, and makes the variable's cells small enough for this access.
__attribute__((always_inline)) inline SharedVariable& prepare(Worker& worker, u64 address, u64 size, u32 site) {
    if (UNLIKELY(worker.has_pending)) settle(worker);
    SharedVariable& variable = worker.shared[window_of(address)];
    u32 offset = offset_of(address);
    if (UNLIKELY(offset + size > variable.size)) open_or_fault(worker, address, size, site);
    if (UNLIKELY((offset | size) & ((1 << variable.cell_bits) - 1)) && worker.finds_races)
        split_cells(variable, __builtin_ctz(offset | size));
    return variable;
}

}  // namespace

Peek peek_lds(Worker& worker, u64 address, u64 size, u32 site) {
    SharedVariable& variable = prepare(worker, address, size, site);
    u32 offset = offset_of(address), bits = variable.cell_bits;
    for (u32 index = offset >> bits; worker.finds_races && index < (offset + size) >> bits; index++)
        if (Access write = variable.cells[index].write; races_with_read(worker, write, access_now(worker, site)))
            return {variable.data + offset, write};
    return {variable.data + offset, worker.clock};
}

// The value of a peek is about to matter, if `condition` is as `wanted`.
PORTKIT_EXPORT void portkit_use(u64 address, u64 size, u32 site, Access token, bool condition, bool wanted) {
    if (condition != wanted || !is_lds(address)) return;
    Worker& worker = *current;
    if (site_of(token)) report_race(worker, token, site, "reads", address);
    // Once other lanes have run, it is too late to note the read. Another order of the waves finds such a race.
    if (token == worker.clock) access_lds(worker, address, size, site, false, false);
}

__attribute__((noinline)) u8* access_lds(Worker& worker, u64 address, u64 size, u32 site, bool writes,
                                         bool synchronising) {
    SharedVariable& variable = prepare(worker, address, size, site);
    u32 offset = offset_of(address);
    if (!worker.finds_races) return variable.data + offset;
    Access mine = access_now(worker, site);
    // A synchronising access happens in its meeting, and so before what the lanes do after it.
    if (synchronising) mine = (mine - (1ull << 32)) | kSyncAccess;
    u32 bits = variable.cell_bits;
    for (u32 index = offset >> bits, end = (offset + size) >> bits; index < end; index++) {
        Cell& cell = variable.cells[index];
        if (!writes) {
            if (races_with_read(worker, cell.write, mine)) report_race(worker, cell.write, site, "reads", address);
        } else if (std::max(cell.write, cell.read) < worker.barrier_clock ||
                   !suspect_write(worker, variable, index, mine, address)) {
            // Another wave's atomic would not race with this one, but would with the plain write before it.
            if (synchronising && !(cell.write & kSyncAccess) && cell.write >= worker.barrier_clock)
                cell.other_read = cell.write;
            cell.write = mine;
            continue;
        }
        add_reader(worker, cell, mine);  // a suspect write is either a fault or changes nothing, like a read
    }
    return variable.data + offset;
}

void forget_lds(Worker& worker) {
    for (u32 window : worker.touched) worker.shared[window].size = 0;
    worker.touched.clear();
}

void settle(Worker& worker) {
    for (const PendingWrite& write : worker.pending) {
        if (memcmp(write.before, write.where, write.size) == 0) continue;
        if (write.rival) report_race(worker, write.rival, write.site, "writes", write.address);
        worker.made_progress = true;
    }
    worker.pending.clear();
    worker.has_pending = false;
}

}  // namespace portkit
