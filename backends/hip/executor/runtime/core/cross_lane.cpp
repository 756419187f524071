// Intrinsics that move data between the lanes of a wave.
#include "engine.h"

namespace portkit {
namespace {

// The crossbar gives 0 for a lane that is switched off.
template <class Source> void gather_words(Meeting& wave, int argument, Source source_of) {
    for (u32 lane : wave.active()) {
        u32 source = source_of(lane);
        wave[lane].set<u32>(wave.has(source) ? wave[source].get<u32>(argument) : 0);
    }
}

// A lane that is switched off has registers, but nothing says what they hold.
void take_or_poison(Meeting& wave, u32 lane, u32 source, int argument) {
    if (wave.has(source)) return wave[lane].take(wave[source], argument);
    memset(wave[lane].slot(0), kPoison, 64);
}

template <class Test> void vote(Meeting& wave, Test test) {
    u64 votes = 0;
    for (u32 lane : wave.active()) votes |= u64(test(wave[lane])) << lane;
    for (u32 lane : wave.active()) wave[lane].set(votes);
}

template <class Unsigned> void compare(Meeting& wave) {
    vote(wave, [](Operands& op) {
        using Signed = std::make_signed_t<Unsigned>;
        Unsigned a = op.get<Unsigned>(0), b = op.get<Unsigned>(1);
        Signed c = a, d = b;
        const bool results[] = {a == b, a != b, a > b, a >= b, a<b, a <= b, c> d, c >= d, c < d, c <= d};
        return results[(op.get<u32>(2) - 32) % 10];  // LLVM numbers its integer predicates from 32
    });
}

template <class Combine> void reduce(Meeting& wave, Combine combine) {
    u32 total = wave.first().get<u32>(0);
    for (u32 lane : Bits{wave.mask & (wave.mask - 1)}) total = combine(total, wave[lane].get<u32>(0));
    for (u32 lane : wave.active()) wave[lane].set(total);
}

constexpr u32 kNoLane = ~0u;

u32 dpp_source(const Meeting& wave, u32 control, u32 lane) {
    u32 row = lane & ~15u, column = lane & 15, amount = control & 15;
    if (control <= 0xff) return (lane & ~3u) | (control >> 2 * (lane & 3) & 3);  // quad_perm
    switch (control & ~15u) {
        case 0x100: return column + amount < 16 ? lane + amount : kNoLane;  // row_shl
        case 0x110: return column >= amount ? lane - amount : kNoLane;      // row_shr
        case 0x120: return row | ((column - amount) & 15);                  // row_ror
        case 0x150: return row | amount;                                    // row_share, row_newbcast
        case 0x160: return lane ^ amount;                                   // row_xmask
    }
    switch (control) {
        case 0x130: return lane + 1;                   // wave_shl
        case 0x134: return (lane + 1) % wave.size;     // wave_rol
        case 0x138: return lane - 1;                   // wave_shr
        case 0x13c: return (lane - 1) % wave.size;     // wave_ror
        case 0x140: return lane ^ 15;                  // row_mirror
        case 0x141: return lane ^ 7;                   // row_half_mirror
        case 0x142: return row - 1;                    // row_bcast:15
        case 0x143: return lane >= 32 ? 31 : kNoLane;  // row_bcast:31
    }
    fault(wave.site, format("the CPU executor does not know the DPP control %#x", control), "", Status::unsupported);
}

// The arguments from `value` on are the source, the control, the row mask, the bank mask and bound_ctrl.
void dpp(Meeting& wave, int value) {
    Operands& op = wave.first();
    u32 control = op.get<u32>(value + 1), rows = op.get<u32>(value + 2), banks = op.get<u32>(value + 3);
    bool zero_if_missing = op.flag(value + 4);
    for (u32 lane : wave.active()) {
        u32 source = dpp_source(wave, control, lane);
        bool enabled = (rows >> (lane >> 4) & 1) && (banks >> (lane >> 2 & 3) & 1);
        if (enabled && wave.has(source)) wave[lane].take(wave[source], value);
        else if (enabled && zero_if_missing) memset(wave[lane].slot(0), 0, 64);
        else wave[lane].take(wave[lane], 0);
    }
}

void permute_rows(Meeting& wave, u32 other_row) {
    for (u32 lane : wave.active()) {
        Operands& op = wave[lane];
        u64 selectors = op.get<u32>(2) | u64(op.get<u32>(3)) << 32;
        u32 source = ((lane & ~15u) ^ other_row) | (selectors >> 4 * (lane & 15) & 15);
        if (wave.has(source) || op.flag(4)) take_or_poison(wave, lane, source, 1);
        else if (op.flag(5)) memset(op.slot(0), 0, 64);
        else op.take(op, 0);
    }
}

// The upper of each two groups of the first operand changes places with the lower of the second.
void swap_groups(Meeting& wave, u32 group) {
    for (u32 lane : wave.active()) {
        int replaced = lane & group ? 0 : 1;
        wave[lane].set(wave[lane].get<u32>(!replaced), !replaced);
        wave[lane].set(wave.has(lane ^ group) ? wave[lane ^ group].get<u32>(!replaced) : ~0u, replaced);
    }
}

u32 lane_in_wave() { return current->lane->index & ((1u << current->wave_bits) - 1); }
u64 lanes_below() { return (1ull << lane_in_wave()) - 1; }

}  // namespace

SCALAR_OP(u32, mbcnt_lo)(u32 mask, u32 base) { return base + __builtin_popcount(mask & u32(lanes_below())); }
SCALAR_OP(u32, mbcnt_hi)(u32 mask, u32 base) { return base + __builtin_popcount(mask & u32(lanes_below() >> 32)); }
SCALAR_OP(bool, inverse_ballot_i32)(u32 mask) { return mask >> lane_in_wave() & 1; }
SCALAR_OP(bool, inverse_ballot_i64)(u64 mask) { return mask >> lane_in_wave() & 1; }

WAVE_OP(wave_barrier) {}
WAVE_OP(ballot) {
    vote(wave, [](Operands& op) { return op.flag(0); });
}
WAVE_OP(icmp_i32_i32) { compare<u32>(wave); }
WAVE_OP(icmp_i64_i32) { compare<u32>(wave); }
WAVE_OP(icmp_i32_i64) { compare<u64>(wave); }
WAVE_OP(icmp_i64_i64) { compare<u64>(wave); }

WAVE_OP(ds_bpermute) {
    gather_words(wave, 1, [&](u32 lane) { return wave[lane].get<u32>(0) / 4 % wave.size; });
}

WAVE_OP(ds_permute) {
    u32 received[64] = {};
    for (u32 lane : wave.active()) received[wave[lane].get<u32>(0) / 4 % wave.size] = wave[lane].get<u32>(1);
    for (u32 lane : wave.active()) wave[lane].set(received[lane]);
}

WAVE_OP(ds_swizzle) {
    u32 pattern = wave.first().get<u32>(1) & 0xffff;
    if (pattern >= 0xc000)
        fault(wave.site, "the CPU executor does not know ds_swizzle's rotate and FFT modes", "", Status::unsupported);
    gather_words(wave, 0, [&](u32 lane) {
        if (pattern & 0x8000) return dpp_source(wave, pattern & 0xff, lane);
        return (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
    });
}

WAVE_OP(readfirstlane) {
    for (u32 lane : wave.active()) wave[lane].take(wave.first(), 0);
}

WAVE_OP(readlane) {
    for (u32 lane : wave.active()) take_or_poison(wave, lane, wave.first().get<u32>(1) % wave.size, 0);
}

WAVE_OP(writelane) {
    u32 target = wave.first().get<u32>(1) % wave.size;
    for (u32 lane : wave.active()) wave[lane].take(lane == target ? wave.first() : wave[lane], lane == target ? 0 : 2);
}

WAVE_OP(update_dpp) { dpp(wave, 1); }
WAVE_OP(mov_dpp) { dpp(wave, 0); }
WAVE_OP(mov_dpp8) {
    gather_words(wave, 0, [&](u32 lane) { return (lane & ~7u) | (wave[lane].get<u32>(1) >> 3 * (lane & 7) & 7); });
}
WAVE_OP(permlane16) { permute_rows(wave, 0); }
WAVE_OP(permlanex16) { permute_rows(wave, 16); }
WAVE_OP(permlane16_swap) { swap_groups(wave, 16); }
WAVE_OP(permlane32_swap) { swap_groups(wave, 32); }

WAVE_OP(permlane64) {
    for (u32 lane : wave.active()) take_or_poison(wave, lane, lane ^ (wave.size & 64) / 2, 0);
}

WAVE_OP(wave_reduce_add_i32) {
    reduce(wave, [](u32 a, u32 b) { return a + b; });
}
WAVE_OP(wave_reduce_and_i32) {
    reduce(wave, [](u32 a, u32 b) { return a & b; });
}
WAVE_OP(wave_reduce_or_i32) {
    reduce(wave, [](u32 a, u32 b) { return a | b; });
}
WAVE_OP(wave_reduce_xor_i32) {
    reduce(wave, [](u32 a, u32 b) { return a ^ b; });
}
WAVE_OP(wave_reduce_umin_i32) {
    reduce(wave, [](u32 a, u32 b) { return std::min(a, b); });
}
WAVE_OP(wave_reduce_umax_i32) {
    reduce(wave, [](u32 a, u32 b) { return std::max(a, b); });
}
WAVE_OP(wave_reduce_min_i32) {
    reduce(wave, [](i32 a, i32 b) { return std::min(a, b); });
}
WAVE_OP(wave_reduce_max_i32) {
    reduce(wave, [](i32 a, i32 b) { return std::max(a, b); });
}

}  // namespace portkit
