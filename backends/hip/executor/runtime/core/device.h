// What the core offers to Python and to the replacement for libamdhip64.
#pragma once
#include <cstdarg>
#include <cstdio>
#include <string>

#include "module.h"

#define PORTKIT_EXPORT extern "C" __attribute__((visibility("default")))

namespace portkit {

constexpr u32 kMaxThreads = 1024;
constexpr u8 kPoison = 0xff;  // NaN in every IEEE format, and -1

struct Size3 {
    u32 x, y, z;
    u64 count() const { return u64(x) * y * z; }
};

struct Shape {
    Size3 grid, block;
    u64 lds_bytes;
    u32 cooperative;
};

enum class Status : u32 { done, bad_shape, too_much_lds, over_launch_bounds, fault, unsupported };

// The strings last until this thread's next launch.
struct Outcome {
    Status status;
    const char *message, *place, *help;
};

enum class Memory : u32 { device, pinned, managed, registered, symbol };

struct Allocation {
    u8* begin;
    u64 size;
    Memory kind;
};

PORTKIT_EXPORT void portkit_register_module(const Module* module);
PORTKIT_EXPORT const Kernel* portkit_find_kernel(const Module* module, const char* name);
PORTKIT_EXPORT void portkit_check_shape(const Kernel* kernel, const Shape* shape, Outcome* outcome);
PORTKIT_EXPORT void portkit_launch(const Kernel* kernel, const Shape* shape, void** arguments, Outcome* outcome);
PORTKIT_EXPORT void portkit_hold_printed();  // from now on, what kernels print appears only on request
PORTKIT_EXPORT void portkit_show_printed();

PORTKIT_EXPORT void* portkit_allocate(u64 size, Memory kind);  // null when out of memory
PORTKIT_EXPORT bool portkit_free(void* address);
PORTKIT_EXPORT void portkit_share(void* address, u64 size, Memory kind);  // lets kernels use memory of the host's
PORTKIT_EXPORT bool portkit_unshare(void* address);
PORTKIT_EXPORT bool portkit_find_allocation(const void* address, Allocation* found);  // its end counts as inside
PORTKIT_EXPORT void portkit_memory_use(u64* used, u64* total);

inline __attribute__((format(printf, 1, 2))) std::string format(const char* pattern, ...) {
    va_list first, second;
    va_start(first, pattern);
    va_copy(second, first);
    int size = vsnprintf(nullptr, 0, pattern, first);
    std::string text(size > 0 ? size : 0, '\0');
    vsnprintf(text.data(), text.size() + 1, pattern, second);
    va_end(first);
    va_end(second);
    return text;
}

}  // namespace portkit
