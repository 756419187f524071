// What a kernel asks of its surroundings: its position, the time, printf and malloc.
#include <tuple>

#include "engine.h"

namespace portkit {

PORTKIT_EXPORT u8* portkit_read(u64 address, u64 size, u32 site);

namespace {

std::string format_one(const std::string& flags, const std::string& length, char conversion,
                       const PrintArgument& argument) {
    auto with = [&](const char* size, auto value) { return format((flags + size + conversion).c_str(), value); };
    if (conversion == 's') return with("", argument.text.c_str());
    if (conversion == 'p') return with("", reinterpret_cast<void*>(argument.word));
    if (strchr("aAeEfFgG", conversion)) return with("", __builtin_bit_cast(double, argument.word));
    if (conversion == 'c' || length.empty() || length[0] == 'h')
        return with(conversion == 'c' ? "" : length.c_str(), int(argument.word));
    return with("l", argument.word);
}

// The first argument is the format.
std::string format_message(const std::vector<PrintArgument>& arguments) {
    std::string text;
    size_t next = 1;
    for (const char* at = arguments[0].text.c_str(); *at; at++) {
        if (*at != '%' || *++at == '%') {
            text += *at;
            continue;
        }
        std::string flags = "%", length;
        for (; *at && strchr("-+ #0123456789.*", *at); at++)
            flags += *at != '*'                ? std::string(1, *at)
                     : next < arguments.size() ? std::to_string(int(arguments[next++].word))
                                               : "";
        for (; *at && strchr("hljztL", *at); at++) length += *at;
        if (!*at || next >= arguments.size()) break;
        if (strchr("diouxXcspaAeEfFgG", *at)) text += format_one(flags, length, *at, arguments[next]);
        next++;
    }
    return text;
}

// The message is 1 for standard error. At the end it becomes printf's result.
u64 continue_message(u64 message, bool is_last) {
    if (!is_last) return message;
    Worker& worker = *current;
    std::string text = format_message(worker.print_arguments);
    worker.print_arguments.clear();
    worker.prints_error = message;
    std::lock_guard lock(worker.launch->mutex);
    worker.launch->printed.push_back(
        {worker.block_index, worker.phase, u32(worker.wave - worker.waves), message != 0, text});
    return text.size();
}

void begin_messages(Meeting& wave, u64 message) {
    current->print_arguments.clear();
    for (u32 lane : wave.active()) wave[lane].set(message);
}

u64 ticks_at(double per_second) {
    current->made_progress = true;  // a loop that reads the clock may be waiting for it
    return seconds(CLOCK_MONOTONIC) * per_second;
}

struct Unshown {
    std::mutex mutex;
    std::vector<Printed> lines;
    std::atomic<bool> is_held;
};
// Never destroyed, as a program's static destructors may launch kernels too.
Unshown& unshown = *new Unshown{};

}  // namespace

// Blocks and waves run in no fixed order, but their output is shown in one.
void flush_printed(Launch& launch) {
    auto position = [](const Printed& line) { return std::tie(line.block, line.phase, line.wave); };
    std::stable_sort(launch.printed.begin(), launch.printed.end(),
                     [&](auto& a, auto& b) { return position(a) < position(b); });
    {
        std::lock_guard lock(unshown.mutex);
        unshown.lines.insert(unshown.lines.end(), launch.printed.begin(), launch.printed.end());
    }
    if (!unshown.is_held) portkit_show_printed();
}

PORTKIT_EXPORT void portkit_hold_printed() {
    if (!unshown.is_held.exchange(true)) atexit(portkit_show_printed);
}

PORTKIT_EXPORT void portkit_show_printed() {
    std::lock_guard lock(unshown.mutex);
    for (const Printed& line : unshown.lines)
        fwrite(line.text.data(), 1, line.text.size(), line.is_error ? stderr : stdout);
    if (!unshown.lines.empty()) fflush(stdout);
    unshown.lines.clear();
}

WAVE_OP(print_begin) { begin_messages(wave, 0); }
WAVE_OP(print_error_begin) { begin_messages(wave, 1); }

SCALAR_OP(u64, print_text)(u64 message, u64 address, u64 size, u32 is_last) {
    const u8* text = address && size ? portkit_read(address, size, current->lane->site) : nullptr;
    current->print_arguments.push_back({address, text ? std::string(text, text + size) : "(null)"});
    return continue_message(message, is_last);
}

SCALAR_OP(u64, print_words)(u64 message, u32 count, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u32 is_last) {
    const u64 words[] = {a, b, c, d, e, f, g};
    for (u32 i = 0; i < count; i++) current->print_arguments.push_back({words[i], ""});
    return continue_message(message, is_last);
}

SCALAR_OP(void*, allocate)(u64 size) { return size ? portkit_allocate(size, Memory::device) : nullptr; }

WAVE_OP(release) {
    for (u32 lane : wave.active()) {
        void* address = wave[lane].get<void*>(0);
        current->lane = &wave.lanes[lane];
        if (address && !portkit_free(address)) fault(wave.site, format("free of %p, which is not allocated", address));
    }
}

SCALAR_OP(u32, workitem_id_x)() { return current->lane->x; }
SCALAR_OP(u32, workitem_id_y)() { return current->lane->y; }
SCALAR_OP(u32, workitem_id_z)() { return current->lane->z; }
SCALAR_OP(u32, workgroup_id_x)() { return current->block.x; }
SCALAR_OP(u32, workgroup_id_y)() { return current->block.y; }
SCALAR_OP(u32, workgroup_id_z)() { return current->block.z; }
SCALAR_OP(void*, implicitarg_ptr)() { return current->launch->implicit; }
SCALAR_OP(void*, dispatch_ptr)() { return current->launch->packet; }
SCALAR_OP(u32, wavefrontsize)() { return current->module->wave_size; }
SCALAR_OP(u32, groupstaticsize)() { return current->launch->kernel->lds_bytes; }
SCALAR_OP(u32, grid_is_valid)() { return current->launch->shape.cooperative; }
SCALAR_OP(u32, multi_grid_is_valid)() { return 0; }

// Only the registers that say where a wave runs. Every wave here runs in the first place of the first compute unit.
WAVE_OP(s_getreg) {
    constexpr u32 kHardwareId = 4, kChipletId = 20, kHardwareId1 = 23;
    u32 id = wave.first().get<u32>(0) & 63;
    if (id != kHardwareId && id != kChipletId && id != kHardwareId1)
        fault(wave.site, format("the CPU executor does not know hardware register %u", id), "", Status::unsupported);
    for (u32 lane : wave.active()) wave[lane].set<u32>(0);
}

SCALAR_OP(u64, s_memtime)() { return ticks_at(1e9); }
SCALAR_OP(u64, llvm_readcyclecounter)() { return ticks_at(1e9); }
SCALAR_OP(u64, s_memrealtime)() { return ticks_at(1e8); }
SCALAR_OP(u64, llvm_readsteadycounter)() { return ticks_at(1e8); }

}  // namespace portkit
