// The state of a running launch. A worker is an OS thread that runs one block at a time; a lane is a GPU thread.
#pragma once
#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "device.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

// An intrinsic `llvm.amdgcn.a.b` is implemented by exporting one of these under the name a_b, with or without its
// type suffixes, and `llvm.c` under llvm_c. Nothing else lists the intrinsics.
#define SCALAR_OP(result, name) PORTKIT_EXPORT result portkit_scalar_##name   // C arguments
#define LANE_OP(name) PORTKIT_EXPORT void portkit_lane_##name(Operands& op)   // vectors and 16-bit floats
#define WAVE_OP(name) PORTKIT_EXPORT void portkit_wave_##name(Meeting& wave)  // once, for all the lanes that met

namespace portkit {

constexpr u32 kMaxWaves = kMaxThreads / 32;

// The result of an intrinsic, then its arguments, each in a slot of 64 bytes.
struct Operands {
    u8* slot(int index) { return reinterpret_cast<u8*>(this) + 64 * index; }
    template <class T> T get(int argument, int element = 0) {
        T value;
        memcpy(&value, slot(1 + argument) + element * sizeof(T), sizeof(T));
        return value;
    }
    bool flag(int argument) { return get<u8>(argument) & 1; }
    template <class T> void set(T value, int element = 0) { memcpy(slot(0) + element * sizeof(T), &value, sizeof(T)); }
    void take(Operands& from, int argument) { memcpy(slot(0), from.slot(1 + argument), 64); }
};

struct Meeting;
using Handler = void (*)(Meeting&);

struct Lane {
    void* stack_pointer;
    u64 key;  // where it is parked: deeper calls first, then by Site::order
    Handler handler;
    Operands* operands;
    u32 site, depth, last_store, last_call;
    u32 released_at;  // the clock when it last left a meeting
    u32 overtaken;    // the highest order at which its wave has met without it since then
    u32 index;
    u16 x, y, z;
};

// The set bits of a mask, lowest first.
struct Bits {
    u64 mask;
    Bits begin() const { return *this; }
    Bits end() const { return {0}; }
    bool operator!=(Bits other) const { return mask != other.mask; }
    void operator++() { mask &= mask - 1; }
    u32 operator*() const { return __builtin_ctzll(mask); }
};

struct Meeting {
    Lane* lanes;
    u64 mask;
    u32 size, site;
    Bits active() const { return {mask}; }
    bool has(u32 lane) const { return lane < size && (mask >> lane & 1); }
    Operands& operator[](u32 lane) { return *lanes[lane].operands; }
    Operands& first() { return (*this)[*active()]; }
};

struct Wave {
    Lane* lanes;
    u64 present, live, ready;
    u32 barrier;              // the site at which it waits, or 0
    u32 published_at;         // the clock at its last volatile or atomic write
    u32 acquired[kMaxWaves];  // each wave's published_at, as of this one's last such read
};

// One access to LDS: from the top, the clock (32 bits), the thread (10), two flags and the site (20).
using Access = u64;

struct Cell {
    Access write, read, other_read;
};

struct SharedVariable {
    u32 size = 0;   // 0 until the block first touches it
    u32 cell_bits;  // a cell covers as many bytes as all accesses so far have had in common
    u64 launch_seed = 0;
    std::vector<u8> storage;
    u8* data = nullptr;
    std::vector<Cell> cells;
};

// A write that is about to happen. What it means depends on whether it changes the bytes.
struct PendingWrite {
    const u8* where;
    u8 before[16];
    u32 size, site;
    Access rival;  // the access that it races with if so; with none, a change is progress
    u64 address;
};

// A wave's load to LDS that has not landed yet.
struct DirectLoad {
    u64 target, mask;
    u32 size, site;
    u8 bytes[64][16];
};

struct Printed {
    u64 block;
    u32 phase, wave;
    bool is_error;
    std::string text;
};

struct PrintArgument {
    u64 word;
    std::string text;
};

struct Launch {
    const Kernel* kernel;
    Shape shape;
    std::vector<void*> arguments;
    std::vector<Allocation> ranges;  // what kernels may touch outside the arena, in order of address
    alignas(16) u8 implicit[256], packet[64];
    u64 seed;
    double started, time_limit;
    bool finds_races;
    u32 cores;

    alignas(64) std::atomic<u64> next_block{0};
    alignas(64) std::atomic<bool> failed{false};
    std::atomic<u64> grid_arrivals{0};
    std::atomic<u32> started_workers{1};

    std::mutex mutex;  // guards the rest
    std::vector<std::thread> helpers;
    u32 workers = 1, waiting = 0, stuck = 0;
    u64 epoch = 1;  // moves on when any block gets somewhere
    std::vector<Printed> printed;
    Status status = Status::done;
    std::string message, place, help;
};

struct Worker {
    Lane* lane;
    Wave* wave;
    const Site* sites;
    void* scheduler;  // its stack pointer, while lanes run
    Access clock, barrier_clock;
    bool has_pending, made_progress, finds_races;
    i32 ticks;
    u32 wave_bits;
    Launch* launch;
    const Module* module;
    Size3 block;
    u64 block_index;
    u32 threads, wave_count, phase;
    Allocation last_range;

    u8* stacks = nullptr;
    u64 stack_bytes, mapped_bytes = 0;
    jmp_buf escape;
    double block_started;

    u64 idle_polls, seen_epoch, stuck_epoch;
    double idle_since;
    bool is_waiting;

    std::vector<PendingWrite> pending;
    std::vector<u32> touched;
    std::vector<const Lane*> leavers;  // one exited lane for each distinct last store
    std::vector<PrintArgument> print_arguments;
    bool prints_error;
    Wave waves[kMaxWaves];
    std::deque<DirectLoad> direct_loads[kMaxWaves];
    Lane lanes[kMaxThreads];
    std::vector<Allocation> locals[kMaxThreads];  // the variables that each stack has had in this launch
    u64 furthest_read[256];                       // by site: a loop that reads further is not a spin
    SharedVariable shared[kLdsWindows];

    u32 now() const { return clock >> 32; }
    u32 stack_number() const { return launch->kernel->needs_fibers ? lane->index : 0; }
    u8* stack() const { return stacks + stack_number() * stack_bytes; }
};

inline thread_local Worker* current __attribute__((tls_model("initial-exec")));

// faults.cpp
[[noreturn]] void fault(u32 site, const std::string& what, const char* help = "", Status status = Status::fault);
std::string readable(const char* symbol);
std::string thread_name(const Lane& lane);
std::string place_of(u32 site);

// arena.cpp
std::vector<Allocation> shared_ranges();
std::string describe_address(u64 address, u64 size);

// lds.cpp
void settle(Worker& worker);
void forget_lds(Worker& worker);

// waves.cpp
void run_block(Worker& worker);
void meet(u32 site, Handler handler, Operands* operands);

// progress.cpp
double seconds(clockid_t clock);
void share_work(Launch& launch);
void checkpoint(Worker& worker, u32 site);
void note_poll(Worker& worker, u32 site);
void note_progress(Worker& worker);
void wait_for_grid(Worker& worker, u32 site);

// launch.cpp
bool add_worker(Launch& launch, u32 most);

// services.cpp
void flush_printed(Launch& launch);

}  // namespace portkit
