// CDNA's loads from global memory straight into LDS. Each lands as late as s_waitcnt allows, and until then any use
// of its bytes is a race.
#include "lds.h"

namespace portkit {

PORTKIT_EXPORT u8* portkit_read(u64 address, u64 size, u32 site);

namespace {

// Later than any barrier.
constexpr Access kNotYet = 0xffffffffull << 32;

template <class Change> void each_cell(Worker& worker, u64 address, u32 size, Change change) {
    SharedVariable& variable = worker.shared[window_of(address)];
    u32 offset = offset_of(address), bits = variable.cell_bits;
    for (u32 index = offset >> bits; worker.finds_races && index < (offset + size) >> bits; index++)
        change(variable.cells[index]);
}

std::deque<DirectLoad>& in_flight(Worker& worker) { return worker.direct_loads[worker.wave - worker.waves]; }

}  // namespace

// The wave gives one address in LDS, and each lane's bytes follow those of the lane before.
WAVE_OP(global_load_lds) {
    Worker& worker = *current;
    Operands& first = wave.first();
    const i32 offset = first.get<i32>(3);
    DirectLoad load{first.get<u64>(1) + offset, wave.mask, first.get<u32>(2), wave.site};
    if (load.size != 4 && load.size != 16)
        fault(wave.site, "the CPU executor knows loads to LDS of 4 and 16 bytes only", "", Status::unsupported);
    for (u32 lane : wave.active()) {
        worker.lane = wave.lanes + lane;
        if (wave[lane].get<u64>(1) != first.get<u64>(1) || !is_lds(load.target))
            fault(wave.site, "load to LDS whose lanes do not give one address in LDS",
                  "the chip takes the first lane's, and adds each lane's own offset");
        memcpy(load.bytes[lane], portkit_read(wave[lane].get<u64>(0) + offset, load.size, wave.site), load.size);
        u64 address = load.target + lane * load.size;
        memset(access_lds(worker, address, load.size, wave.site, true, false), kPoison, load.size);
        each_cell(worker, address, load.size, [&](Cell& cell) { cell.write = access_now(worker, wave.site) | kNotYet; });
    }
    if (worker.has_pending) settle(worker);
    in_flight(worker).push_back(load);
}

// gfx9's s_waitcnt. Its count of loads takes in the ordinary ones too, so no more than that many of these are left.
WAVE_OP(wait_for_direct_loads) {
    Worker& worker = *current;
    const u32 counts = wave.first().get<u32>(0), left = (counts & 0xf) | (counts >> 10 & 0x30);
    for (auto& loads = in_flight(worker); loads.size() > left; loads.pop_front()) {
        const DirectLoad& load = loads.front();
        for (u32 lane : Bits{load.mask}) {
            worker.lane = wave.lanes + lane;
            u64 address = load.target + lane * load.size;
            each_cell(worker, address, load.size, [](Cell& cell) { cell.write = 0; });
            memcpy(access_lds(worker, address, load.size, load.site, true, false), load.bytes[lane], load.size);
        }
    }
}

}  // namespace portkit
