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
inline u32 window_of(u64 address) { return (address - kLdsBase) >> kLdsWindowBits; }
inline u32 offset_of(u64 address) { return address & ((1 << kLdsWindowBits) - 1); }
inline Access access_now(const Worker& worker, u32 site) {
    return worker.clock | worker.lane->index << kThreadShift | site;
}

// A read whose value may go unused. The token is the write that it races with, or else the clock.
struct Peek {
    u8* pointer;
    Access token;
};

Peek peek_lds(Worker& worker, u64 address, u64 size, u32 site);
u8* access_lds(Worker& worker, u64 address, u64 size, u32 site, bool writes, bool synchronising);

// Two readers are enough to find a race if they are of different waves whenever the readers were.
inline void add_reader(const Worker& worker, Cell& cell, Access mine) {
    Access old = cell.read;
    cell.read = mine;
    if (old < worker.barrier_clock || thread_of(old) == thread_of(mine)) return;
    auto same_wave = [&](Access other) { return u32(other ^ mine) >> kThreadShift >> worker.wave_bits == 0; };
    if (!same_wave(old) || cell.other_read < worker.barrier_clock || same_wave(cell.other_read)) cell.other_read = old;
}

// The usual case: exactly one cell, which nothing that could race has touched since the barrier. Otherwise null.
template <bool writes>
__attribute__((always_inline)) inline u8* access_one_cell(Worker& worker, u64 address, u64 size, u32 site) {
    SharedVariable& variable = worker.shared[window_of(address)];
    u32 offset = offset_of(address);
    if (UNLIKELY(worker.has_pending || offset + size > variable.size)) return nullptr;
    if (UNLIKELY(!worker.finds_races)) return variable.data + offset;
    if (UNLIKELY(size != 1u << variable.cell_bits || (offset & (size - 1)))) return nullptr;
    Cell& cell = variable.cells[offset >> variable.cell_bits];
    if (UNLIKELY(cell.write >= worker.barrier_clock || (writes && cell.read >= worker.barrier_clock))) return nullptr;
    if (writes) cell.write = access_now(worker, site);
    else add_reader(worker, cell, access_now(worker, site));
    return variable.data + offset;
}

}  // namespace portkit
