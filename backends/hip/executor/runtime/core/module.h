// The tables that describe a retargeted module. tables.py writes them, and must agree with this file.
#pragma once
#include <cstddef>
#include <cstdint>

namespace portkit {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;

enum SiteFlag : u32 {
    kWrites = 1,
    kSynchronising = 2,  // volatile or atomic
    kAcquires = 4,       // synchronising, and the value read is used
    kBarrier = 8,
    kGridBarrier = 16,
    kReachesBarrier = 32,
    kInLibrary = 64,  // no line of the user's is known for it
};

// An instruction that calls the runtime.
struct Site {
    u32 order;  // a wave runs its lowest first; a loop's header comes after the loop's body
    u32 flags;
    u32 alignment_mask;
    u32 place;        // "file:line:column", as an offset into Module::text
    u32 caller;       // the same for the outermost call that it was inlined into, or 0
    u32 stores_past;  // for a barrier, the stores that lie beyond it: an offset into Module::lists
};

struct Parameter {
    u64 size;
};

struct Module;

struct Kernel {
    const Module* module;
    const char* name;
    void (*entry)(void** arguments);
    const Parameter* parameters;
    u32 parameter_count, needs_fibers, max_threads;
    u32 lds_bytes, scratch_bytes, registers;  // of the real code object
};

struct Variable {
    const char* name;
    void* address;
    u64 size;
};

struct Module {
    const char* arch;
    const Site* sites;
    const char* text;
    const u32* lists;  // each ends in 0
    const Kernel* kernels;
    const Variable* globals;
    const Variable* shared;  // the first stands for dynamic LDS
    void* const* functions;
    u32 kernel_count, global_count, shared_count, function_count;
    u32 wave_size, lds_limit, frame_bytes;
};

// Each LDS variable has a window of addresses that are never dereferenced. They fit 32 bits, as real LDS pointers do.
constexpr u64 kLdsBase = 1u << 30;
constexpr u32 kLdsWindowBits = 18;
constexpr u32 kLdsWindows = 4096;

}  // namespace portkit
