// Runs one block. Each lane is a fiber that runs until it parks at a meeting. When a whole wave is parked, the lanes
// at its earliest site go on together, and they are the exec mask.
#include "engine.h"

// Saves the callee-saved registers on this stack, and resumes the stack that was saved the same way.
extern "C" __attribute__((visibility("hidden"))) void portkit_switch(void** save, void* resume);
asm(R"(
    .pushsection .text
    .p2align 4
portkit_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace portkit {
namespace {

constexpr u32 kSavedRegisters = 6;
constexpr u32 kPollsPerTurn = 32;
constexpr u64 kRuntimeStack = 64 << 10;

void prepare_fiber(Worker& worker, Lane& lane, void (*body)()) {
    void** top = reinterpret_cast<void**>(worker.stacks + (lane.index + 1) * worker.stack_bytes);
    top[-1] = nullptr;  // where a return address would be, which also aligns the stack as after a call
    top[-2] = reinterpret_cast<void*>(body);
    lane.stack_pointer = top - 2 - kSavedRegisters;
}

// Goes straight to the wave's next ready lane, and to the scheduler only after the last.
__attribute__((always_inline)) inline void run_next(Worker& worker, void** save) {
    Wave& wave = *worker.wave;
    if (!wave.ready) return portkit_switch(save, worker.scheduler);
    worker.lane = wave.lanes + __builtin_ctzll(wave.ready);
    wave.ready &= wave.ready - 1;
    if (wave.ready) {
        const u8* after = static_cast<u8*>(wave.lanes[__builtin_ctzll(wave.ready)].stack_pointer);
        for (int line = 0; line < 4; line++) __builtin_prefetch(after + 64 * line);
    }
    portkit_switch(save, worker.lane->stack_pointer);
}

void call_kernel(Worker& worker) {
    worker.launch->kernel->entry(worker.launch->arguments.data());
    if (UNLIKELY(worker.has_pending)) settle(worker);
}

void lane_body() {
    Worker& worker = *current;
    call_kernel(worker);
    Lane& lane = *worker.lane;
    worker.wave->live &= ~(1ull << (&lane - worker.wave->lanes));
    auto stored_alike = [&](const Lane* other) { return other->last_store == lane.last_store; };
    if (lane.last_store && std::none_of(worker.leavers.begin(), worker.leavers.end(), stored_alike))
        worker.leavers.push_back(&lane);
    run_next(worker, &lane.stack_pointer);
}

// A kernel that never meets needs no fiber per lane.
void plain_body() {
    Worker& worker = *current;
    for (u32 thread = 0; thread < worker.threads; thread++) {
        worker.lane = &worker.lanes[thread];
        worker.wave = &worker.waves[thread >> worker.wave_bits];
        call_kernel(worker);
    }
    portkit_switch(&worker.lane->stack_pointer, worker.scheduler);
}

u64 earliest(const Wave& wave, u64 among) {
    u64 lowest = ~0ull, mask = 0;
    for (u32 index : Bits{among}) {
        u64 key = wave.lanes[index].key;
        if (key < lowest) lowest = key, mask = 0;
        mask |= u64(key == lowest) << index;
    }
    return mask;
}

[[noreturn]] void divergent_barrier(Worker& worker, Lane& waiter, const Lane& absent, const char* doing, u32 site) {
    worker.lane = &waiter;
    fault(waiter.site,
          format("divergent barrier: it waits here, but %s %s %s", thread_name(absent).c_str(), doing,
                 place_of(site).c_str()),
          "every thread of the block that has not returned must reach the same __syncthreads()");
}

// Part of a wave is at a barrier. That is sound only if the other lanes are on their way out.
u64 leaving_lanes(Worker& worker, Wave& wave, u64 at_barrier) {
    u64 others = wave.live & ~at_barrier;
    for (u32 index : Bits{others}) {
        const Lane& lane = wave.lanes[index];
        if (worker.sites[lane.site].flags & kReachesBarrier)
            divergent_barrier(worker, wave.lanes[*Bits{at_barrier}], lane, "skipped it and is at", lane.site);
    }
    return earliest(wave, others);
}

void hold_meeting(Worker& worker, Wave& wave, u64 mask) {
    Lane& first = *(worker.lane = &wave.lanes[*Bits{mask}]);
    const Site& site = worker.sites[first.site];
    worker.clock += 1ull << 32;
    u32 now = worker.now();
    for (u32 index : Bits{mask}) wave.lanes[index].released_at = now, wave.lanes[index].overtaken = 0;
    for (u32 index : Bits{wave.present & ~mask}) {
        Lane& lane = wave.lanes[index];
        if (lane.depth == first.depth) lane.overtaken = std::max(lane.overtaken, site.order);
    }
    if ((site.flags & kSynchronising) && (site.flags & kWrites)) wave.published_at = now;
    if (site.flags & kAcquires)
        for (u32 other = 0; other < worker.wave_count; other++) wave.acquired[other] = worker.waves[other].published_at;
    if (first.handler) {
        Meeting meeting{wave.lanes, mask, 1u << worker.wave_bits, first.site};
        first.handler(meeting);
    }
    wave.ready = mask & wave.live;
}

// Runs a wave until it ends, waits at a barrier, or has polled memory long enough that another should have a turn.
void advance(Worker& worker, Wave& wave) {
    worker.wave = &wave;
    for (u32 polls = 0;;) {
        if (wave.ready) run_next(worker, &worker.scheduler);
        if (!wave.live || polls == kPollsPerTurn) return;
        u64 mask = earliest(wave, wave.live);
        u32 site = wave.lanes[*Bits{mask}].site;
        if (worker.sites[site].flags & kBarrier) {
            if (mask == wave.live) return void(wave.barrier = site);
            mask = leaving_lanes(worker, wave, mask);
            site = wave.lanes[*Bits{mask}].site;
        }
        hold_meeting(worker, wave, mask);
        if ((worker.ticks -= 64) < 0) checkpoint(worker, site);
        if (worker.sites[site].flags & kAcquires) polls++, note_poll(worker, site);
    }
}

// Lanes that returned do not count at a barrier, unless they went round it and did the work that follows it.
void check_leavers(Worker& worker, Wave& wave) {
    for (const Lane* leaver : worker.leavers)
        for (const u32* store = worker.module->lists + worker.sites[wave.barrier].stores_past; *store; store++)
            if (*store == leaver->last_store)
                divergent_barrier(worker, wave.lanes[*Bits{wave.live}], *leaver, "skipped it and went on to", *store);
}

void release_barrier(Worker& worker) {
    u32 site = 0;
    for (Wave* wave = worker.waves; wave < worker.waves + worker.wave_count; wave++) {
        if (!wave->live) continue;
        check_leavers(worker, *wave);
        worker.lane = &wave->lanes[*Bits{wave->live}];
        site = wave->barrier;
        wave->barrier = 0;
        wave->ready = wave->live;
    }
    if (worker.sites[site].flags & kGridBarrier) wait_for_grid(worker, site);
    if ((worker.ticks -= worker.threads) < 0) checkpoint(worker, site);
    worker.barrier_clock = worker.clock += 1ull << 32;
    worker.phase++;
}

void reset_block(Worker& worker) {
    u32 size = 1 << worker.wave_bits;
    for (u32 index = 0; index < worker.wave_count; index++) {
        u32 lanes = std::min(size, worker.threads - index * size);
        u64 present = ~0ull >> (64 - lanes);
        worker.waves[index] = {worker.lanes + index * size, present, present, present};
        worker.direct_loads[index].clear();
    }
    worker.barrier_clock = worker.clock = 1ull << 32;
    worker.phase = 0;
    worker.leavers.clear();
    forget_lds(worker);
}

}  // namespace

void run_block(Worker& worker) {
    reset_block(worker);
    if (!worker.launch->kernel->needs_fibers) {
        prepare_fiber(worker, worker.lanes[0], plain_body);
        return portkit_switch(&worker.scheduler, worker.lanes[0].stack_pointer);
    }
    std::fill(std::begin(worker.furthest_read), std::end(worker.furthest_read), 0);
    for (Lane* lane = worker.lanes; lane < worker.lanes + worker.threads; lane++) {
        lane->last_store = lane->released_at = lane->overtaken = 0;
        prepare_fiber(worker, *lane, lane_body);
    }
    // The order of waves changes with the launch, the block and the round, so that no kernel can rely on one.
    for (u64 random = worker.launch->seed + worker.block_index;;) {
        random = random * 6364136223846793005ull + 1442695040888963407ull;
        u32 count = worker.wave_count, start = (random >> 40) % count, step = random >> 63 ? count - 1 : 1;
        bool any_live = false, any_running = false;
        for (u32 turn = 0; turn < count; turn++) {
            Wave& wave = worker.waves[(start + turn * step) % count];
            if (wave.live && !wave.barrier) advance(worker, wave);
            any_live |= wave.live != 0;
            any_running |= wave.live && !wave.barrier;
        }
        if (!any_live) return;
        if (!any_running) release_barrier(worker);
    }
}

void meet(u32 site, Handler handler, Operands* operands) {
    Worker& worker = *current;
    if (UNLIKELY(worker.has_pending)) settle(worker);
    Lane& lane = *worker.lane;
    lane.key = u64(~lane.depth) << 32 | worker.sites[site].order;
    lane.site = site;
    lane.handler = handler;
    lane.operands = operands;
    run_next(worker, &lane.stack_pointer);
}

PORTKIT_EXPORT void portkit_meet(u32 site) { meet(site, nullptr, nullptr); }
PORTKIT_EXPORT void portkit_meet_for(u32 site, Handler handler, Operands* operands) { meet(site, handler, operands); }

PORTKIT_EXPORT void portkit_enter(u32 site) {
    Worker& worker = *current;
    Lane& lane = *worker.lane;
    u64 room = static_cast<u8*>(__builtin_frame_address(0)) - worker.stack();
    if (UNLIKELY(room < worker.module->frame_bytes + kRuntimeStack))
        fault(site, format("stack overflow, %u calls deep", lane.depth), "look for endless recursion");
    if (UNLIKELY(--worker.ticks < 0)) checkpoint(worker, site);
    if (!lane.depth || !(worker.sites[site].flags & kInLibrary)) lane.last_call = site;
    lane.depth++;
}

WAVE_OP(endpgm) {
    if (wave.mask != current->wave->live)
        fault(wave.site, "s_endpgm in a divergent branch, which would end the wave's other lanes too");
    current->wave->live = 0;
}

PORTKIT_EXPORT void portkit_leave() { current->lane->depth--; }

}  // namespace portkit
