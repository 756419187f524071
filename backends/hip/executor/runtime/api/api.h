// The replacement for libamdhip64. Work is done when it is queued, unless its stream is being captured.
#pragma once
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "../core/device.h"

// Defines a function of the API under its symbol alone, since the headers' prototypes change from release to release.
#define SYMBOL_OF(name) #name
#define FUNCTION(result, name, parameters)                                                        \
    __attribute__((visibility("default"))) result our_##name parameters __asm__(SYMBOL_OF(name)); \
    result our_##name parameters
#define API(name, parameters) FUNCTION(Returned, name, parameters)
#define REQUIRE(condition, error) \
    if (!(condition)) return fail(error)
#define TRY(call) \
    if (hipError_t error = (call)) return error

namespace portkit {

// Few, so that programs which size their work by the chip stay quick.
constexpr int kComputeUnits = 8;
constexpr int kThreadsPerUnit = 2048;
constexpr int kFaultStatus = 134;  // as when the real runtime aborts

using Work = std::function<void()>;

struct Graph;

struct Node {
    hipGraphNodeType type;
    Work work;
    std::vector<Node*> after;
};

struct Graph {
    std::vector<Node*> nodes;
    Node* add(hipGraphNodeType type, Work work, std::vector<Node*> after) {
        return nodes.emplace_back(new Node{type, std::move(work), std::move(after)});
    }
};

struct Stream {
    unsigned flags = 0;
    int priority = 0;
    Graph* capture = nullptr;
    std::vector<Node*> frontier;  // what the next captured node comes after
};

// One for each type. Never destroyed, as a program's static constructors and destructors call the API too.
template <class T> T& kept() {
    static T* value = new T;
    return *value;
}

inline std::unique_lock<std::recursive_mutex> locked() { return std::unique_lock(kept<std::recursive_mutex>()); }
inline thread_local hipError_t last_error = hipSuccess;
inline hipError_t fail(hipError_t error) { return last_error = error; }

// What a call of the API returns, in the same register as a hipError_t. Before HIP 7, a success is the last error too.
constexpr bool kBeforeHip7 = HIP_VERSION_MAJOR < 7;
struct Returned {
    hipError_t status;
    Returned(hipError_t status) : status(status) {
        if (kBeforeHip7) last_error = status;
    }
    operator hipError_t() const { return status; }
};

// A GPU's kernels print when the host has gone on, so what they print is held back until the host waits for them.
inline hipError_t waited(hipError_t status = hipSuccess) { return portkit_show_printed(), status; }

template <class T, class Value> hipError_t give(T* result, Value value) {
    REQUIRE(result, hipErrorInvalidValue);
    *result = static_cast<T>(value);
    return hipSuccess;
}

// Tells the user why a call failed, since a program that does not check would go on silently.
inline hipError_t refuse(hipError_t error, const std::string& why) {
    fprintf(stderr, "warning[launch]: %s\n", why.c_str());
    return fail(error);
}

// kernels.cpp
const Module& first_module();
hipError_t find_symbol(const void* symbol, u64 offset, u64 size, void** address);
hipError_t kernel_work(const void* function, dim3 grid, dim3 block, void** arguments, size_t lds, bool cooperative,
                       Work* work);
[[noreturn]] void stop(const char* code, const char* message, const char* place = "", const char* help = "");

// memory.cpp
hipError_t allocate_for_graph(void** pointer, size_t size);

// copies.cpp
hipError_t copy_work(const hipMemcpy3DParms* copy, Work* work);
hipError_t copy_work(void* to, const void* from, size_t size, hipMemcpyKind kind, Work* work);
hipError_t fill_work(const hipMemsetParams* fill, Work* work);

// streams.cpp
hipError_t enqueue(hipStream_t stream, hipGraphNodeType type, Work work);

struct Array {
    hipChannelFormatDesc format;
    hipExtent extent;
    unsigned flags;
    u8* data;
    size_t element() const { return (format.x + format.y + format.z + format.w) / 8; }
    size_t rows() const { return std::max<size_t>(extent.height, 1); }
    size_t pitch() const { return extent.width * element(); }
};

}  // namespace portkit
