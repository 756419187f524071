// The fast path of LDS accesses: bounds, and the race detector's shadow cells.
#pragma once
#include "engine.h"

namespace portkit {

constexpr u32 kThreadShift = 22;
constexpr Access kSyncAccess = 1 << 21;
constexpr Access kAgreed = 1 << 20;  // several threads wrote this same value, so any of them may read it

inline u32 thread_of(Access access) { return u32(access) >> kThreadShift; }
inline u32 site_of(Access access) { return access & (kAgreed - 1); }
inline bool is_lds(u64 address) { return address - kLdsBase < u64(kLdsWindows) << kLdsWindowBits; }

void open_or_fault(Worker& worker, u64 address, u64 size, u32 site);
void split_cells(SharedVariable& variable, u32 cell_bits);
void check_read(Worker& worker, Access write, Access mine, u64 address);
bool suspect_write(Worker& worker, SharedVariable& variable, u32 cell, Access mine, u64 address);

// Two readers are enough to find a race if they are of different waves whenever the readers were.
inline void add_reader(const Worker& worker, Cell& cell, Access mine) {
    Access old = cell.read;
    cell.read = mine;
    if (old < worker.barrier_clock || thread_of(old) == thread_of(mine)) return;
    u32 wave_shift = kThreadShift + worker.wave_bits;
    auto same_wave = [&](Access other) { return u32(other ^ mine) >> wave_shift == 0; };
    if (!same_wave(old) || cell.other_read < worker.barrier_clock || same_wave(cell.other_read)) cell.other_read = old;
}

template <bool writes>
__attribute__((always_inline)) inline u8* access_lds(Worker& worker, u64 address, u64 size, u32 site, bool synchronising) {
    if (UNLIKELY(worker.has_pending)) settle(worker);
    SharedVariable& variable = worker.shared[(address - kLdsBase) >> kLdsWindowBits];
    u32 offset = address & ((1 << kLdsWindowBits) - 1);
    if (UNLIKELY(offset + size > variable.size)) open_or_fault(worker, address, size, site);
    if (!worker.finds_races) return variable.data + offset;
    if (UNLIKELY((offset | size) & ((1 << variable.cell_bits) - 1))) split_cells(variable, __builtin_ctz(offset | size));

    Access mine = worker.clock | worker.lane->index << kThreadShift | site;
    // A synchronising access happens in its meeting, and so before what the lanes do after it.
    if (synchronising) mine = (mine - (1ull << 32)) | kSyncAccess;
    u32 bits = variable.cell_bits;
    for (u32 index = offset >> bits, end = (offset + size) >> bits; index < end; index++) {
        Cell& cell = variable.cells[index];
        if (!writes) {
            if (UNLIKELY(cell.write >= worker.barrier_clock)) check_read(worker, cell.write, mine, address);
        } else if (std::max(cell.write, cell.read) < worker.barrier_clock || !suspect_write(worker, variable, index, mine, address)) {
            // Another wave's atomic would not race with this one, but would with the plain write before it.
            if (synchronising && !(cell.write & kSyncAccess) && cell.write >= worker.barrier_clock) cell.other_read = cell.write;
            cell.write = mine;
            continue;
        }
        add_reader(worker, cell, mine);  // a suspect write is either a fault or changes nothing, like a read
    }
    return variable.data + offset;
}

}  // namespace portkit
