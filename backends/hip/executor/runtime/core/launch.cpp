// Checks a launch against the chip's limits, and spreads its blocks over worker threads.
#include <sched.h>
#include <sys/mman.h>

#include <system_error>

#include "engine.h"

namespace portkit {
namespace {

constexpr double kDefaultBlockSeconds = 30;
constexpr u64 kBaseStack = 256 << 10;

// Workers keep their stacks and shadow memory from launch to launch.
struct Pool {
    std::mutex one_launch, mutex;
    std::vector<Worker*> idle;
    u64 launches = 0;
};

Pool& pool() {
    static Pool* kept = new Pool;
    return *kept;
}

Worker* hire() {
    std::lock_guard lock(pool().mutex);
    if (pool().idle.empty()) return new Worker();
    Worker* worker = pool().idle.back();
    pool().idle.pop_back();
    return worker;
}

void dismiss(Worker* worker, u32 kept) {
    std::lock_guard lock(pool().mutex);
    if (pool().idle.size() < kept) return pool().idle.push_back(worker);
    if (worker->stacks) munmap(worker->stacks, worker->mapped_bytes);
    delete worker;
}

void map_stacks(Worker& worker) {
    // The odd number of cache lines spreads the tops of the stacks over the cache's sets.
    worker.stack_bytes = ((kBaseStack + 2ull * worker.module->frame_bytes + 0xffff) & ~0xffffull) + 4096 + 7 * 64;
    u64 needed = worker.stack_bytes * (worker.launch->kernel->needs_fibers ? worker.threads : 1);
    if (needed <= worker.mapped_bytes) return;
    if (worker.stacks) munmap(worker.stacks, worker.mapped_bytes);
    worker.stacks = nullptr, worker.mapped_bytes = 0;
    void* stacks = mmap(nullptr, needed, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) fault(0, "the CPU executor has no memory left for the threads' stacks");
    madvise(stacks, needed, MADV_NOHUGEPAGE);
    worker.stacks = static_cast<u8*>(stacks), worker.mapped_bytes = needed;
}

void brief(Worker& worker, Launch& launch) {
    worker.launch = &launch;
    worker.module = launch.kernel->module;
    worker.sites = worker.module->sites;
    worker.finds_races = launch.finds_races;
    worker.threads = launch.shape.block.count();
    worker.wave_bits = __builtin_ctz(worker.module->wave_size);
    worker.wave_count = (worker.threads + worker.module->wave_size - 1) >> worker.wave_bits;
    worker.last_range = {};
    worker.has_pending = worker.is_waiting = worker.prints_error = false;
    worker.seen_epoch = worker.stuck_epoch = 0;
    worker.pending.clear();
    worker.lane = worker.lanes;
    u32 index = 0;
    for (u16 z = 0; z < launch.shape.block.z; z++)
        for (u16 y = 0; y < launch.shape.block.y; y++)
            for (u16 x = 0; x < launch.shape.block.x; x++, index++) {
                Lane& lane = worker.lanes[index] = {};
                worker.locals[index].clear();
                lane.index = index, lane.x = x, lane.y = y, lane.z = z;
            }
}

void run_blocks(Worker& worker) {
    Launch& launch = *worker.launch;
    Size3 grid = launch.shape.grid;
    map_stacks(worker);
    for (u64 index; !launch.failed && (index = launch.next_block++) < grid.count();) {
        worker.block_index = index;
        worker.block = {u32(index % grid.x), u32(index / grid.x % grid.y), u32(index / grid.x / grid.y)};
        worker.block_started = 0;
        run_block(worker);
        note_progress(worker);
        share_work(launch);
    }
}

void work(Launch& launch) {
    Worker* worker = current = hire();
    brief(*worker, launch);
    if (!_setjmp(worker->escape)) run_blocks(*worker);
    dismiss(worker, launch.cores);
    std::lock_guard lock(launch.mutex);
    launch.workers--, launch.epoch++, launch.stuck = 0;
}

template <class T> void put(u8* buffer, u32 offset, T value) { memcpy(buffer + offset, &value, sizeof value); }

// The hidden kernel arguments of code object version 5, and the HSA dispatch packet.
void describe_launch(Launch& launch) {
    const Shape& shape = launch.shape;
    const u32 blocks[] = {shape.grid.x, shape.grid.y, shape.grid.z},
              threads[] = {shape.block.x, shape.block.y, shape.block.z};
    memset(launch.implicit, 0, sizeof launch.implicit);
    memset(launch.packet, 0, sizeof launch.packet);
    for (u32 axis = 0; axis < 3; axis++) {
        put<u32>(launch.implicit, 4 * axis, blocks[axis]);
        put<u16>(launch.implicit, 12 + 2 * axis, threads[axis]);
        put<u16>(launch.packet, 4 + 2 * axis, threads[axis]);
        put<u32>(launch.packet, 12 + 4 * axis, blocks[axis] * threads[axis]);
    }
    put<u16>(launch.implicit, 64, 3);
    put<u32>(launch.implicit, 120, shape.lds_bytes);
    put<u16>(launch.packet, 2, 3);
    put<u32>(launch.packet, 28, launch.kernel->lds_bytes + shape.lds_bytes);
}

std::vector<u8> copy_arguments(Launch& launch, void** arguments) {
    const Kernel& kernel = *launch.kernel;
    constexpr u64 kAlignment = 256;
    u64 size = 0;
    for (u32 i = 0; i < kernel.parameter_count; i++) size += kernel.parameters[i].size + kAlignment;
    std::vector<u8> buffer(size);
    u8* next = buffer.data();
    for (u32 i = 0; i < kernel.parameter_count; i++) {
        next += -u64(next) & (kAlignment - 1);
        launch.arguments.push_back(memcpy(next, arguments[i], kernel.parameters[i].size));
        launch.ranges.push_back({next, kernel.parameters[i].size, Memory::symbol});
        next += kernel.parameters[i].size;
    }
    return buffer;
}

void read_settings(Launch& launch) {
    const char *limit = getenv("PORTKIT_CPU_BLOCK_SECONDS"), *races = getenv("PORTKIT_CPU_RACES");
    launch.time_limit = limit && atof(limit) > 0 ? atof(limit) : kDefaultBlockSeconds;
    launch.finds_races = !races || strcmp(races, "0") != 0;
    cpu_set_t allowed;
    launch.cores =
        sched_getaffinity(0, sizeof allowed, &allowed) ? std::thread::hardware_concurrency() : CPU_COUNT(&allowed);
}

void report(Outcome* outcome, Status status, std::string message, std::string place = "", std::string help = "") {
    static thread_local auto* kept = new std::string[3];
    kept[0] = std::move(message), kept[1] = std::move(place), kept[2] = std::move(help);
    *outcome = {status, kept[0].c_str(), kept[1].c_str(), kept[2].c_str()};
}

}  // namespace

// The caller holds launch.mutex.
bool add_worker(Launch& launch, u32 most) {
    if (launch.workers >= most || launch.next_block >= launch.shape.grid.count()) return false;
    try {
        launch.helpers.emplace_back(work, std::ref(launch));
    } catch (const std::system_error&) {
        return false;
    }
    launch.workers++, launch.started_workers++;
    return true;
}

const Kernel* portkit_find_kernel(const Module* module, const char* name) {
    for (u32 i = 0; i < module->kernel_count; i++)
        if (!strcmp(module->kernels[i].name, name)) return &module->kernels[i];
    return nullptr;
}

void portkit_check_shape(const Kernel* kernel, const Shape* shape, Outcome* outcome) {
    auto refuse = [&](Status status, const std::string& why) {
        report(outcome, status,
               format("kernel `%s` cannot be launched on %s: %s", readable(kernel->name).c_str(), kernel->module->arch,
                      why.c_str()));
    };
    Size3 grid = shape->grid, block = shape->block;
    u64 lds = kernel->lds_bytes + shape->lds_bytes, limit = kernel->module->lds_limit;
    if (!grid.x || !grid.y || !grid.z || !block.x || !block.y || !block.z)
        return refuse(Status::bad_shape, "its grid or block is empty");
    if (std::max({block.x, block.y, block.z}) > kMaxThreads || block.count() > kMaxThreads)
        return refuse(Status::bad_shape, format("a block of %u x %u x %u threads is over the limit of %u", block.x,
                                                block.y, block.z, kMaxThreads));
    if (std::max({u64(grid.x) * block.x, u64(grid.y) * block.y, u64(grid.z) * block.z}) > UINT32_MAX)
        return refuse(Status::bad_shape, "its grid has 2^32 threads or more along one axis");
    if (shape->lds_bytes > limit || lds > limit)
        return refuse(Status::too_much_lds, format("%lu bytes of shared memory are over the limit of %lu", lds, limit));
    if (block.count() > kernel->max_threads)
        return refuse(Status::over_launch_bounds, format("a block of %lu threads is over its launch bounds of %u",
                                                         block.count(), kernel->max_threads));
    report(outcome, Status::done, "");
}

void portkit_launch(const Kernel* kernel, const Shape* shape, void** arguments, Outcome* outcome) {
    portkit_check_shape(kernel, shape, outcome);
    if (outcome->status != Status::done) return;
    std::lock_guard one_at_a_time(pool().one_launch);
    Launch launch{kernel, *shape};
    launch.seed = ++pool().launches * 0x9e3779b97f4a7c15ull;
    launch.started = seconds(CLOCK_MONOTONIC);
    launch.ranges = shared_ranges();
    launch.ranges.push_back({launch.implicit, sizeof launch.implicit, Memory::symbol});
    launch.ranges.push_back({launch.packet, sizeof launch.packet, Memory::symbol});
    std::vector<u8> copied = copy_arguments(launch, arguments);
    std::sort(launch.ranges.begin(), launch.ranges.end(),
              [](const Allocation& a, const Allocation& b) { return a.begin < b.begin; });
    read_settings(launch);
    describe_launch(launch);

    work(launch);
    for (std::unique_lock lock(launch.mutex); !launch.helpers.empty(); lock.lock()) {
        std::thread helper = std::move(launch.helpers.back());
        launch.helpers.pop_back();
        lock.unlock();
        helper.join();
    }
    flush_printed(launch);
    report(outcome, launch.status, launch.message, launch.place, launch.help);
}

}  // namespace portkit
