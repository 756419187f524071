// Device memory: one reservation, in which every allocation starts a chunk and has unused chunks on both sides.
#pragma once
#include "engine.h"

namespace portkit {

constexpr u32 kChunkBits = 16;

struct Arena {
    u64 base, size;
    u64* ends;  // for each chunk, the end of the allocation in it: 0 if it never had one, 1 once that is freed

    bool holds(u64 address, u64 bytes) const {
        u64 offset = address - base;
        return offset < size && address + bytes <= ends[offset >> kChunkBits];
    }
};

inline Arena arena;

}  // namespace portkit
