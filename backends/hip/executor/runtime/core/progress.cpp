// Keeps a launch from hanging: starts more blocks for those that wait on others, and reports a wait that cannot end.
#include <sched.h>

#include "engine.h"

namespace portkit {
namespace {

constexpr i32 kTicksPerCheckpoint = 1 << 16;
constexpr u64 kPollsBeforeWaiting = 256;
constexpr double kSecondsAlone = 500e-6;  // a launch shorter than this is not worth a second thread
constexpr double kSecondsBeforeMoreBlocks = 200e-6;
constexpr double kSecondsBeforeDeadlock = 2;  // of CPU time, in all
// An MI300X runs 304 blocks at once at the least.
constexpr u32 kMostResidentBlocks = 304;
constexpr u32 kMostResidentLanes = 128 << 10;

void stop_if_failed(Worker& worker) {
    if (worker.launch->failed.load(std::memory_order_relaxed)) _longjmp(worker.escape, 1);
}

// Called by a block that keeps reading memory and changes none. True once every running block has done so for long,
// with nothing changed anywhere meanwhile.
bool is_deadlocked(Worker& worker) {
    Launch& launch = *worker.launch;
    double now = seconds(CLOCK_THREAD_CPUTIME_ID);
    std::lock_guard lock(launch.mutex);
    if (!worker.is_waiting) {
        worker.is_waiting = true;
        launch.waiting++, launch.epoch++, launch.stuck = 0;
    }
    if (worker.seen_epoch != launch.epoch) worker.seen_epoch = launch.epoch, worker.idle_since = now;
    double idle = now - worker.idle_since;
    if (launch.waiting < launch.workers || idle < kSecondsBeforeMoreBlocks / launch.workers) return false;
    if (add_worker(launch, std::min(kMostResidentBlocks, kMostResidentLanes / worker.threads))) return false;
    if (idle > kSecondsBeforeDeadlock / launch.workers && worker.stuck_epoch != launch.epoch)
        worker.stuck_epoch = launch.epoch, launch.stuck++;
    return launch.stuck == launch.workers;
}

void wait_a_little(Worker& worker, u32 site, const char* what, const char* help) {
    stop_if_failed(worker);
    if (is_deadlocked(worker)) fault(site, what, help);
    sched_yield();
}

}  // namespace

double seconds(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

void share_work(Launch& launch) {
    if (launch.started_workers >= launch.cores || seconds(CLOCK_MONOTONIC) - launch.started < kSecondsAlone) return;
    std::lock_guard lock(launch.mutex);
    for (u64 block = launch.next_block; block < launch.shape.grid.count() && add_worker(launch, launch.cores);
         block++) {
    }
}

void checkpoint(Worker& worker, u32 site) {
    worker.ticks = kTicksPerCheckpoint;
    stop_if_failed(worker);
    share_work(*worker.launch);
    double now = seconds(CLOCK_THREAD_CPUTIME_ID);
    if (!worker.block_started) worker.block_started = now;
    if (now - worker.block_started > worker.launch->time_limit)
        fault(site,
              format("endless loop or deadlock: its block is still running after %g s of CPU time",
                     worker.launch->time_limit),
              "if the block only needs longer, raise PORTKIT_CPU_BLOCK_SECONDS");
}

PORTKIT_EXPORT void portkit_tick(u32 site) {
    if (UNLIKELY(--current->ticks < 0)) checkpoint(*current, site);
}

void note_progress(Worker& worker) {
    worker.made_progress = false;
    worker.idle_polls = 0;
    if (!worker.is_waiting) return;
    Launch& launch = *worker.launch;
    std::lock_guard lock(launch.mutex);
    worker.is_waiting = false;
    launch.waiting--, launch.epoch++, launch.stuck = 0;
}

void note_poll(Worker& worker, u32 site) {
    if (worker.made_progress) return note_progress(worker);
    if (++worker.idle_polls < kPollsBeforeWaiting || worker.idle_polls % 16) return;
    wait_a_little(worker, site, "deadlock: it spins here, and no thread that can run changes any memory",
                  "lanes of one wave run in lock step, so one cannot wait for another; and here no kernel can wait for "
                  "the host or for a later kernel");
}

void wait_for_grid(Worker& worker, u32 site) {
    Launch& launch = *worker.launch;
    if (!launch.shape.cooperative)
        fault(site, "grid sync in a launch that is not cooperative", "use hipLaunchCooperativeKernel");
    u64 blocks = launch.shape.grid.count(), goal = (launch.grid_arrivals++ / blocks + 1) * blocks;
    while (launch.grid_arrivals < goal)
        wait_a_little(worker, site, "deadlock: it waits at a grid sync that another block never reaches", "");
    note_progress(worker);
}

}  // namespace portkit
