// Ends a launch with a message that names the kernel, the thread and the line.
#include <cxxabi.h>

#include "engine.h"

namespace portkit {

std::string readable(const char* symbol) {
    char* demangled = strncmp(symbol, "_Z", 2) ? nullptr : abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
    std::string name = demangled ? demangled : symbol;
    free(demangled);
    return name;
}

std::string thread_name(const Lane& lane) { return format("thread (%u,%u,%u)", lane.x, lane.y, lane.z); }

std::string place_of(u32 site) { return current->module->text + current->sites[site].place; }

static void record_fault(Worker& worker, u32 site, const std::string& what, const char* help, Status status) {
    Launch& launch = *worker.launch;
    std::lock_guard lock(launch.mutex);
    if (launch.failed.exchange(true)) return;
    // Inside a function of HIP's headers, such as the one behind assert, the place that helps is the call.
    if (worker.lane->depth && (worker.sites[site].flags & kInLibrary)) site = worker.lane->last_call;
    launch.status = status;
    launch.place = place_of(site);
    launch.help = help;
    launch.message =
        format("kernel `%s`, block (%u,%u,%u), %s: %s", readable(launch.kernel->name).c_str(), worker.block.x,
               worker.block.y, worker.block.z, thread_name(*worker.lane).c_str(), what.c_str());
    if (u32 caller = worker.sites[site].caller)
        launch.message += format(" (called from %s)", worker.module->text + caller);
}

void fault(u32 site, const std::string& what, const char* help, Status status) {
    record_fault(*current, site, what, help, status);
    _longjmp(current->escape, 1);
}

PORTKIT_EXPORT void portkit_trap(u32 site) {
    fault(site, current->prints_error ? "an assertion failed" : "the kernel aborted");
}

PORTKIT_EXPORT void portkit_unreachable(u32 site) {
    fault(site, "reached code that the compiler found to have undefined behaviour",
          "look for a missing return, a null pointer, an uninitialised value or an endless loop");
}

}  // namespace portkit
