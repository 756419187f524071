// Loads a program's kernels and variables, launches them, and ends the program when one faults.
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "api.h"

// As a shared library, this runtime comes with a library of no kernels, which names the chip.
extern "C" __attribute__((weak)) const char portkit_no_kernels[];

namespace portkit {

struct FatBinary {
    u32 magic, version;
    const char* unit;
};

namespace {

struct Registry {
    std::map<const void*, const Kernel*> kernels;
    std::map<const void*, const Variable*> variables;
};

struct Configuration {
    dim3 grid, block;
    size_t lds;
    hipStream_t stream;
};

// The arguments of one launch may themselves launch.
thread_local Configuration configurations[16];
thread_local unsigned configuration_count = 0;

// The descriptor stays open, since the loader would take another library under the same number for this one.
std::string file_holding(const Elf64_Ehdr* library) {
    ssize_t size = library->e_shoff + library->e_shnum * library->e_shentsize;
    int descriptor = memfd_create("kernels", MFD_CLOEXEC);
    if (descriptor < 0 || write(descriptor, library, size) != size)
        stop("launch", format("cannot load the kernels: %s", strerror(errno)).c_str());
    return format("/proc/self/fd/%d", descriptor);
}

std::string file_beside_program(const char* unit) {
    char self[4096] = {};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) stop("launch", "the program cannot find its own file");
    return format("%s.kernels%s.so", self, unit);
}

// A unit holds the library of its kernels, or only that library's number.
const Module* load_module(const char* unit) {
    if (!strncmp(unit, "__CLANG_OFFLOAD_BUNDLE__", 24))
        stop("launch", "this program was built for a GPU, and cannot run on the CPU", "",
             "clean the build, and make it again under `portkit exec --cpu`");
    bool is_library = !strncmp(unit, ELFMAG, SELFMAG);
    std::string file = is_library ? file_holding(reinterpret_cast<const Elf64_Ehdr*>(unit)) : file_beside_program(unit);
    void* library = dlopen(file.c_str(), RTLD_NOW);
    if (!library) stop("launch", format("cannot load the kernels: %s", dlerror()).c_str());
    return static_cast<const Module*>(dlsym(library, "portkit_module"));
}

void show_line(const std::string& place) {
    size_t second = place.rfind(':'), first = place.rfind(':', second - 1);
    int number = atoi(&place[first + 1]), column = atoi(&place[second + 1]);
    std::ifstream file(place.substr(0, first));
    std::string line;
    for (int read = 0; read < number; read++) std::getline(file, line);
    if (!file || !number) return;
    std::string indent = line.substr(0, std::max(column - 1, 0));
    std::replace_if(indent.begin(), indent.end(), [](char c) { return c != '\t'; }, ' ');
    fprintf(stderr, "%5d | %s\n      | %s^\n", number, line.c_str(), indent.c_str());
}

const Variable* variable_named(const Module* module, const char* name) {
    for (const Variable* variable = module->globals; variable < module->globals + module->global_count; variable++)
        if (!strcmp(variable->name, name)) return variable;
    return nullptr;
}

const Kernel* kernel_of(const void* function) {
    auto lock = locked();
    auto found = kept<Registry>().kernels.find(function);
    return found == kept<Registry>().kernels.end() ? nullptr : found->second;
}

int resident_blocks(const Kernel& kernel, int threads, size_t dynamic_lds) {
    int wave = kernel.module->wave_size, blocks = kThreadsPerUnit / ((threads + wave - 1) / wave * wave);
    u64 lds = kernel.lds_bytes + dynamic_lds;
    return u32(threads) > kernel.max_threads
               ? 0
               : std::min<u64>({u64(blocks), 32, lds ? kernel.module->lds_limit / lds : 32});
}

hipError_t launch(const void* function, dim3 grid, dim3 block, void** arguments, size_t lds, hipStream_t stream,
                  bool cooperative) {
    Work work;
    TRY(kernel_work(function, grid, block, arguments, lds, cooperative, &work));
    return enqueue(stream, hipGraphNodeTypeKernel, std::move(work));
}

}  // namespace

void stop(const char* code, const char* message, const char* place, const char* help) {
    portkit_show_printed();
    fflush(nullptr);
    fprintf(stderr, "%s%serror[%s]: %s\n", place, *place ? ": " : "", code, message);
    if (*place) show_line(place);
    if (*help) fprintf(stderr, "help: %s\n", help);
    _exit(kFaultStatus);
}

// A source with no kernel registers nothing, but its library is there all the same.
const Module& first_module() {
    static const Module* module = load_module(portkit_no_kernels ? portkit_no_kernels : "0");
    return *module;
}

hipError_t kernel_work(const void* function, dim3 grid, dim3 block, void** arguments, size_t lds, bool cooperative,
                       Work* work) {
    const Kernel* kernel = kernel_of(function);
    if (!kernel)
        return refuse(hipErrorInvalidDeviceFunction, "the launch of a kernel that the device code does not have");
    Shape shape{{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, lds, cooperative};
    Outcome outcome;
    portkit_check_shape(kernel, &shape, &outcome);
    if (outcome.status == Status::bad_shape) {
        u64 threads = shape.block.count();
        bool is_invalid_value = !threads || !shape.grid.count() || (kBeforeHip7 && threads > kMaxThreads);
        return refuse(is_invalid_value ? hipErrorInvalidValue : hipErrorInvalidConfiguration, outcome.message);
    }
    if (outcome.status == Status::too_much_lds) return refuse(hipErrorInvalidValue, outcome.message);
    if (outcome.status != Status::done) return refuse(hipErrorLaunchFailure, outcome.message);
    if (cooperative && shape.grid.count() > u64(kComputeUnits) * resident_blocks(*kernel, shape.block.count(), lds))
        return refuse(hipErrorCooperativeLaunchTooLarge, "a cooperative launch has more blocks than can run at once");
    REQUIRE(arguments || !kernel->parameter_count, hipErrorInvalidValue);
    std::vector<std::string> values;
    for (u32 i = 0; i < kernel->parameter_count; i++)
        values.emplace_back(static_cast<char*>(arguments[i]), kernel->parameters[i].size);
    *work = [=]() mutable {
        std::vector<void*> pointers;
        for (std::string& value : values) pointers.push_back(value.data());
        portkit_hold_printed();
        portkit_launch(kernel, &shape, pointers.data(), &outcome);
        if (outcome.status != Status::done)
            stop(outcome.status == Status::unsupported ? "unsupported" : "launch", outcome.message, outcome.place,
                 outcome.help);
    };
    return hipSuccess;
}

hipError_t find_symbol(const void* symbol, u64 offset, u64 size, void** address) {
    auto found = kept<Registry>().variables.find(symbol);
    REQUIRE(found != kept<Registry>().variables.end() && found->second, hipErrorInvalidSymbol);
    REQUIRE(offset <= found->second->size && size <= found->second->size - offset, hipErrorInvalidValue);
    return give(address, static_cast<u8*>(found->second->address) + offset);
}

FUNCTION(const Module*, __hipRegisterFatBinary, (const FatBinary* binary)) {
    const Module* module = load_module(binary->unit);
    portkit_register_module(module);
    return module;
}

FUNCTION(void, __hipUnregisterFatBinary, (const Module*)) {}

FUNCTION(int, __hipRegisterFunction, (const Module* module, const void* handle, const char* name)) {
    if (const Kernel* kernel = portkit_find_kernel(module, name)) kept<Registry>().kernels.emplace(handle, kernel);
    return 0;
}

FUNCTION(void, __hipRegisterVar, (const Module* module, const void* shadow, const char* name)) {
    kept<Registry>().variables.emplace(shadow, variable_named(module, name));
}

// Host and device code both reach a managed variable through a pointer.
FUNCTION(void, __hipRegisterManagedVar,
         (const Module* module, void** pointer, const void* initial, const char* name, size_t size)) {
    if (!*pointer) *pointer = memcpy(portkit_allocate(size, Memory::managed), initial, size);
    if (const Variable* variable = variable_named(module, name)) memcpy(variable->address, pointer, sizeof *pointer);
    kept<Registry>().variables[*pointer] = new Variable{name, *pointer, size};
}

API(__hipPushCallConfiguration, (dim3 grid, dim3 block, size_t lds, hipStream_t stream)) {
    configurations[configuration_count++ % std::size(configurations)] = {grid, block, lds, stream};
    return hipSuccess;
}

API(__hipPopCallConfiguration, (dim3* grid, dim3* block, size_t* lds, hipStream_t* stream)) {
    const Configuration& top = configurations[--configuration_count % std::size(configurations)];
    *grid = top.grid, *block = top.block, *lds = top.lds, *stream = top.stream;
    return hipSuccess;
}

API(hipLaunchKernel, (const void* function, dim3 grid, dim3 block, void** arguments, size_t lds, hipStream_t stream)) {
    return launch(function, grid, block, arguments, lds, stream, false);
}

API(hipLaunchCooperativeKernel,
    (const void* function, dim3 grid, dim3 block, void** arguments, unsigned lds, hipStream_t stream)) {
    return launch(function, grid, block, arguments, lds, stream, true);
}

API(hipModuleLoadData, (const Module** module, const char* image)) {
    REQUIRE(image, hipErrorInvalidValue);
    REQUIRE(!strncmp(image, ELFMAG, SELFMAG), hipErrorInvalidImage);
    REQUIRE(reinterpret_cast<const Elf64_Ehdr*>(image)->e_machine == EM_X86_64, hipErrorNoBinaryForGpu);
    TRY(give(module, load_module(image)));
    return portkit_register_module(*module), hipSuccess;
}

API(hipModuleLoadDataEx, (const Module** module, const char* image)) { return our_hipModuleLoadData(module, image); }

API(hipModuleLoad, (const Module** module, const char* name)) {
    std::ifstream file(name, std::ios::binary);
    REQUIRE(file, hipErrorFileNotFound);
    return our_hipModuleLoadData(module, std::string(std::istreambuf_iterator<char>(file), {}).c_str());
}

API(hipModuleUnload, (const Module* module)) { return module ? hipSuccess : fail(hipErrorInvalidHandle); }

API(hipModuleGetFunction, (const Kernel** function, const Module* module, const char* name)) {
    const Kernel* kernel = portkit_find_kernel(module, name);
    REQUIRE(kernel, hipErrorNotFound);
    auto lock = locked();
    return give(function, kept<Registry>().kernels[kernel] = kernel);
}

API(hipModuleGetGlobal, (void** address, size_t* size, const Module* module, const char* name)) {
    const Variable* variable = variable_named(module, name);
    REQUIRE(variable, hipErrorNotFound);
    if (address) *address = variable->address;
    if (size) *size = variable->size;
    return hipSuccess;
}

API(hipModuleLaunchKernel, (const Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                            unsigned y, unsigned z, unsigned lds, hipStream_t stream, void** arguments, void** packed)) {
    if (packed) stop("unsupported", "the CPU executor does not take a kernel's arguments packed into one buffer");
    return launch(kernel, {grid_x, grid_y, grid_z}, {x, y, z}, arguments, lds, stream, false);
}

API(hipGetSymbolAddress, (void** address, const void* symbol)) { return find_symbol(symbol, 0, 0, address); }

API(hipGetSymbolSize, (size_t* size, const void* symbol)) {
    void* address;
    TRY(find_symbol(symbol, 0, 0, &address));
    return give(size, kept<Registry>().variables[symbol]->size);
}

API(hipFuncGetAttributes, (hipFuncAttributes* attributes, const void* function)) {
    const Kernel* kernel = kernel_of(function);
    REQUIRE(kernel, hipErrorInvalidDeviceFunction);
    hipFuncAttributes found{};
    found.maxThreadsPerBlock = kernel->max_threads;
    found.sharedSizeBytes = kernel->lds_bytes;
    found.maxDynamicSharedSizeBytes = kernel->module->lds_limit - kernel->lds_bytes;
    found.localSizeBytes = kernel->scratch_bytes;
    found.numRegs = kernel->registers;
    found.binaryVersion = found.ptxVersion = atoi(kernel->module->arch + strlen("gfx")) / 10;
    return give(attributes, found);
}

API(hipFuncSetAttribute, (const void* function, hipFuncAttribute attribute, int value)) {
    const Kernel* kernel = kernel_of(function);
    REQUIRE(kernel, hipErrorInvalidDeviceFunction);
    if (attribute == hipFuncAttributeMaxDynamicSharedMemorySize &&
        u64(value) + kernel->lds_bytes > kernel->module->lds_limit)
        return refuse(hipErrorInvalidValue,
                      format("%d bytes of dynamic shared memory do not fit %s", value, kernel->module->arch));
    return hipSuccess;
}

API(hipFuncSetCacheConfig, (const void*, hipFuncCache_t)) { return hipSuccess; }
API(hipFuncSetSharedMemConfig, (const void*, hipSharedMemConfig)) { return hipSuccess; }

API(hipOccupancyMaxActiveBlocksPerMultiprocessor, (int* blocks, const void* function, int threads, size_t lds)) {
    const Kernel* kernel = kernel_of(function);
    REQUIRE(kernel, hipErrorInvalidDeviceFunction);
    REQUIRE(threads > 0, hipErrorInvalidValue);
    return give(blocks, resident_blocks(*kernel, threads, lds));
}

API(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
    (int* blocks, const void* function, int threads, size_t lds, unsigned)) {
    return our_hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, lds);
}

API(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, (int* blocks, const Kernel* kernel, int threads, size_t lds)) {
    return our_hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, lds);
}

API(hipOccupancyMaxPotentialBlockSize, (int* grid, int* block, const void* function, size_t lds, int limit)) {
    const Kernel* kernel = kernel_of(function);
    REQUIRE(kernel, hipErrorInvalidDeviceFunction);
    int threads = limit > 0 ? std::min<int>(limit, kernel->max_threads) : kernel->max_threads;
    TRY(give(block, threads));
    return give(grid, kComputeUnits * resident_blocks(*kernel, threads, lds));
}

API(hipModuleOccupancyMaxPotentialBlockSize, (int* grid, int* block, const Kernel* kernel, size_t lds, int limit)) {
    return our_hipOccupancyMaxPotentialBlockSize(grid, block, kernel, lds, limit);
}

}  // namespace portkit
