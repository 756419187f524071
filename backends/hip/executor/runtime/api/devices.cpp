// The one device, and what it says about itself.
#include "api.h"

namespace portkit {
namespace {

hipDeviceProp_t properties() {
    const Module& module = first_module();
    const char* arch = module.arch;
    hipDeviceProp_t p{};
    snprintf(p.name, sizeof p.name, "portkit CPU executor (%s)", arch);
    snprintf(p.gcnArchName, sizeof p.gcnArchName, "%s", arch);
    std::string version = arch + strlen("gfx");
    p.major = std::stoi(version.substr(0, version.size() - 2));
    p.minor = version[version.size() - 2] - '0';
    p.warpSize = module.wave_size;
    p.sharedMemPerBlock = p.sharedMemPerBlockOptin = module.lds_limit;
    p.sharedMemPerMultiprocessor = p.maxSharedMemoryPerMultiProcessor = p.sharedMemPerBlock;
    hipMemGetInfo(nullptr, &p.totalGlobalMem);
    p.multiProcessorCount = kComputeUnits;
    p.maxThreadsPerMultiProcessor = kThreadsPerUnit;
    p.maxBlocksPerMultiProcessor = 32;
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = p.maxThreadsDim[2] = kMaxThreads;
    p.maxGridSize[0] = INT32_MAX, p.maxGridSize[1] = p.maxGridSize[2] = 65536;
    p.regsPerBlock = p.regsPerMultiprocessor = 65536;
    p.totalConstMem = p.memPitch = INT32_MAX;
    p.textureAlignment = p.texturePitchAlignment = p.surfaceAlignment = 256;
    // Programs divide by these. The first two match clock64(); the rest describe no real memory.
    p.clockRate = p.clockInstructionRate = p.memoryClockRate = 1000000;
    p.memoryBusWidth = 64, p.l2CacheSize = 4 << 20;
    p.canMapHostMemory = p.hostRegisterSupported = p.canUseHostPointerForRegisteredMem = p.unifiedAddressing = 1;
    p.managedMemory = p.concurrentManagedAccess = p.memoryPoolsSupported = 1;
    p.concurrentKernels = p.deviceOverlap = p.asyncEngineCount = p.streamPrioritiesSupported = p.cooperativeLaunch = 1;
    p.globalL1CacheSupported = p.localL1CacheSupported = 1;
    hipDeviceArch_t& a = p.arch;
    a.hasGlobalInt32Atomics = a.hasGlobalFloatAtomicExch = a.hasSharedInt32Atomics = a.hasSharedFloatAtomicExch = 1;
    a.hasFloatAtomicAdd = a.hasGlobalInt64Atomics = a.hasSharedInt64Atomics = a.hasDoubles = 1;
    a.hasWarpVote = a.hasWarpBallot = a.hasWarpShuffle = a.hasThreadFenceSystem = a.has3dGrid = 1;
    return p;
}

struct Settings {
    unsigned flags = 0;
    hipFuncCache_t cache = hipFuncCachePreferNone;
    std::map<int, size_t> limits{
        {hipLimitStackSize, 1024}, {hipLimitPrintfFifoSize, 1 << 20}, {hipLimitMallocHeapSize, 8 << 20}};
};

hipError_t only_device(int device) { return device == 0 ? hipSuccess : fail(hipErrorInvalidDevice); }

}  // namespace

API(hipInit, (unsigned flags)) { return flags ? fail(hipErrorInvalidValue) : hipSuccess; }
API(hipGetDeviceCount, (int* count)) { return give(count, 1); }
API(hipGetDevice, (int* device)) { return give(device, 0); }
API(hipSetDevice, (int device)) { return only_device(device); }
API(hipChooseDevice, (int* device, const void*)) { return give(device, 0); }
API(hipDeviceGet, (int* device, int ordinal)) { return ordinal ? only_device(ordinal) : give(device, 0); }
API(hipDeviceSynchronize, ()) { return waited(); }
API(hipDeviceReset, ()) { return waited(); }
API(hipProfilerStart, ()) { return hipSuccess; }
API(hipProfilerStop, ()) { return hipSuccess; }
API(hipDriverGetVersion, (int* version)) { return give(version, HIP_VERSION); }
API(hipRuntimeGetVersion, (int* version)) { return give(version, HIP_VERSION); }
API(hipSetDeviceFlags, (unsigned flags)) { return give(&kept<Settings>().flags, flags); }
API(hipGetDeviceFlags, (unsigned* flags)) { return give(flags, kept<Settings>().flags); }
API(hipDeviceSetCacheConfig, (hipFuncCache_t cache)) { return give(&kept<Settings>().cache, cache); }
API(hipDeviceGetCacheConfig, (hipFuncCache_t* cache)) { return give(cache, kept<Settings>().cache); }
API(hipDeviceSetSharedMemConfig, (hipSharedMemConfig)) { return hipSuccess; }
API(hipDeviceGetSharedMemConfig, (hipSharedMemConfig* banks)) { return give(banks, hipSharedMemBankSizeFourByte); }
API(hipDeviceCanAccessPeer, (int* can, int device, int peer)) {
    return device || peer ? fail(hipErrorInvalidDevice) : give(can, 0);
}
API(hipDeviceEnablePeerAccess, (int, unsigned)) { return fail(hipErrorInvalidDevice); }
API(hipDeviceDisablePeerAccess, (int)) { return fail(hipErrorInvalidDevice); }
API(hipDeviceTotalMem, (size_t* bytes, int device)) {
    return device ? only_device(device) : hipMemGetInfo(nullptr, bytes);
}
API(hipGetDeviceProperties, (hipDeviceProp_t* result, int device)) {
    return device ? only_device(device) : give(result, properties());
}

API(hipSetValidDevices, (const int* devices, int count)) { return count ? only_device(*devices) : hipSuccess; }
API(hipDeviceGetUuid, (hipUUID* uuid, int device)) { return device ? only_device(device) : give(uuid, hipUUID{}); }

// As in HIP itself, every context is the device's one.
API(hipDevicePrimaryCtxRetain, (void** context, int device)) {
    TRY(only_device(device));
    return give(context, &kept<Settings>());
}
API(hipDevicePrimaryCtxRelease, (int device)) { return only_device(device); }
API(hipCtxCreate, (void** context, unsigned, int device)) { return our_hipDevicePrimaryCtxRetain(context, device); }
API(hipCtxGetCurrent, (void** context)) { return give(context, &kept<Settings>()); }
API(hipCtxPopCurrent, (void** context)) { return context ? give(context, &kept<Settings>()) : hipSuccess; }
API(hipCtxSetCurrent, (void*)) { return hipSuccess; }
API(hipCtxPushCurrent, (void* context)) { return context ? hipSuccess : fail(hipErrorInvalidContext); }
API(hipCtxDestroy, (void* context)) { return context ? hipSuccess : fail(hipErrorInvalidValue); }
API(hipCtxGetDevice, (int* device)) { return give(device, 0); }

API(hipDeviceSetLimit, (hipLimit_t limit, size_t value)) {
    REQUIRE(kept<Settings>().limits.count(limit), hipErrorUnsupportedLimit);
    return give(&kept<Settings>().limits[limit], value);
}

API(hipDeviceGetLimit, (size_t* value, hipLimit_t limit)) {
    REQUIRE(kept<Settings>().limits.count(limit), hipErrorUnsupportedLimit);
    return give(value, kept<Settings>().limits[limit]);
}

API(hipDeviceGetName, (char* name, int size, int device)) {
    REQUIRE(name && size > 0, hipErrorInvalidValue);
    snprintf(name, size, "%s", properties().name);
    return only_device(device);
}

API(hipDeviceGetPCIBusId, (char* name, int size, int device)) {
    REQUIRE(name && size > 0, hipErrorInvalidValue);
    snprintf(name, size, "0000:00:00.0");
    return only_device(device);
}

API(hipDeviceComputeCapability, (int* major, int* minor, int device)) {
    TRY(only_device(device));
    TRY(give(major, properties().major));
    return give(minor, properties().minor);
}

API(hipDeviceGetAttribute, (int* value, hipDeviceAttribute_t attribute, int device)) {
    TRY(only_device(device));
    hipDeviceProp_t p = properties();
#define ATTRIBUTE(name, answer) \
    case hipDeviceAttribute##name: return give(value, answer);
    switch (attribute) {
        ATTRIBUTE(AsyncEngineCount, p.asyncEngineCount)
        ATTRIBUTE(CanMapHostMemory, p.canMapHostMemory)
        ATTRIBUTE(CanUseHostPointerForRegisteredMem, p.canUseHostPointerForRegisteredMem)
        ATTRIBUTE(ClockInstructionRate, p.clockInstructionRate)
        ATTRIBUTE(ClockRate, p.clockRate)
        ATTRIBUTE(ComputeCapabilityMajor, p.major)
        ATTRIBUTE(ComputeCapabilityMinor, p.minor)
        ATTRIBUTE(ComputeMode, p.computeMode)
        ATTRIBUTE(ConcurrentKernels, p.concurrentKernels)
        ATTRIBUTE(ConcurrentManagedAccess, p.concurrentManagedAccess)
        ATTRIBUTE(CooperativeLaunch, p.cooperativeLaunch)
        ATTRIBUTE(CooperativeMultiDeviceLaunch, p.cooperativeMultiDeviceLaunch)
        ATTRIBUTE(DeviceOverlap, p.deviceOverlap)
        ATTRIBUTE(DirectManagedMemAccessFromHost, p.directManagedMemAccessFromHost)
        ATTRIBUTE(EccEnabled, p.ECCEnabled)
        ATTRIBUTE(HostNativeAtomicSupported, p.hostNativeAtomicSupported)
        ATTRIBUTE(HostRegisterSupported, p.hostRegisterSupported)
        ATTRIBUTE(ImageSupport, 0)
        ATTRIBUTE(Integrated, p.integrated)
        ATTRIBUTE(IsLargeBar, p.isLargeBar)
        ATTRIBUTE(IsMultiGpuBoard, p.isMultiGpuBoard)
        ATTRIBUTE(KernelExecTimeout, p.kernelExecTimeoutEnabled)
        ATTRIBUTE(L2CacheSize, p.l2CacheSize)
        ATTRIBUTE(ManagedMemory, p.managedMemory)
        ATTRIBUTE(MaxBlockDimX, p.maxThreadsDim[0])
        ATTRIBUTE(MaxBlockDimY, p.maxThreadsDim[1])
        ATTRIBUTE(MaxBlockDimZ, p.maxThreadsDim[2])
        ATTRIBUTE(MaxBlocksPerMultiProcessor, p.maxBlocksPerMultiProcessor)
        ATTRIBUTE(MaxGridDimX, p.maxGridSize[0])
        ATTRIBUTE(MaxGridDimY, p.maxGridSize[1])
        ATTRIBUTE(MaxGridDimZ, p.maxGridSize[2])
        ATTRIBUTE(MaxPitch, p.memPitch)
        ATTRIBUTE(MaxRegistersPerBlock, p.regsPerBlock)
        ATTRIBUTE(MaxRegistersPerMultiprocessor, p.regsPerMultiprocessor)
        ATTRIBUTE(MaxSharedMemoryPerBlock, p.sharedMemPerBlock)
        ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor)
        ATTRIBUTE(MaxThreadsPerBlock, p.maxThreadsPerBlock)
        ATTRIBUTE(MaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor)
        ATTRIBUTE(MemoryBusWidth, p.memoryBusWidth)
        ATTRIBUTE(MemoryClockRate, p.memoryClockRate)
        ATTRIBUTE(MemoryPoolsSupported, p.memoryPoolsSupported)
        ATTRIBUTE(MultiprocessorCount, p.multiProcessorCount)
        ATTRIBUTE(PageableMemoryAccess, p.pageableMemoryAccess)
        ATTRIBUTE(PageableMemoryAccessUsesHostPageTables, p.pageableMemoryAccessUsesHostPageTables)
        ATTRIBUTE(PciBusId, p.pciBusID)
        ATTRIBUTE(PciDeviceId, p.pciDeviceID)
        ATTRIBUTE(PhysicalMultiProcessorCount, p.multiProcessorCount)
        ATTRIBUTE(SharedMemPerBlockOptin, p.sharedMemPerBlockOptin)
        ATTRIBUTE(SharedMemPerMultiprocessor, p.sharedMemPerMultiprocessor)
        ATTRIBUTE(StreamPrioritiesSupported, p.streamPrioritiesSupported)
        ATTRIBUTE(TextureAlignment, p.textureAlignment)
        ATTRIBUTE(TexturePitchAlignment, p.texturePitchAlignment)
        ATTRIBUTE(TotalConstantMemory, p.totalConstMem)
        ATTRIBUTE(UnifiedAddressing, p.unifiedAddressing)
        ATTRIBUTE(VirtualMemoryManagementSupported, 1)
        ATTRIBUTE(WallClockRate, 100000)
        ATTRIBUTE(WarpSize, p.warpSize)
        default:
            stop("unsupported",
                 format("the CPU executor does not know the value %d of hipDeviceAttribute_t", attribute).c_str());
    }
}

}  // namespace portkit
