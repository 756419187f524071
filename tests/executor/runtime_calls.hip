// Prints one line for each part of the runtime; test_programs.py knows what they should say.
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>
#include <numeric>
#include <vector>

#define OK(call) if (hipError_t error = (call)) printf("line %d: %s\n", __LINE__, hipGetErrorName(error))

struct Affine { char tag; double scale; int offsets[3]; };
struct Shape { __device__ virtual int sides() const = 0; };
struct Square : Shape { __device__ int sides() const override { return 4; } };
struct Triangle : Shape { __device__ int sides() const override { return 3; } };

__constant__ int weights[4];
__device__ int counter = 100;
__managed__ int managed = 7;

__global__ void affine(int* x, Affine by, bool negate) {
    int i = (blockIdx.z * gridDim.y + blockIdx.y) * 8 + threadIdx.z * 4 + threadIdx.y * 2 + threadIdx.x;
    x[i] = (x[i] * by.scale + by.offsets[i % 3]) * (negate ? -1 : 1);
}
__global__ void symbols() { atomicAdd(&counter, weights[threadIdx.x]), atomicAdd(&managed, 1); }
__global__ void update(int* x, int factor, int term) { *x = *x * factor + term; }
__global__ void __launch_bounds__(128) bounded(int* x) {
    __shared__ int s[5000];
    s[threadIdx.x + *x] = 1;
    __syncthreads();
    *x = s[*x];
}
__global__ void polymorphic(int* x) {
    Shape* shape = threadIdx.x % 2 ? static_cast<Shape*>(new Square) : new Triangle;
    atomicAdd(x, shape->sides());
    free(shape);
}
__global__ void across_grid(int* x) {
    if (threadIdx.x == 0) x[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) x[gridDim.x + blockIdx.x] = x[gridDim.x - 1 - blockIdx.x];
}
__global__ void print() {
    if (threadIdx.x % 64 == 0)
        printf("%u.%-3u %s %c %5.2f %lld %#x %*d%%\n", blockIdx.x, threadIdx.x, "text", 'c', 1.5f, -(1ll << 40), 255, 3, -1);
}
__global__ void exit_status(int* x) { *x = warpSize; }

int* shared_int(int value) {
    int* x;
    OK(hipMallocManaged(&x, 64 * sizeof(int)));
    *x = value;
    return x;
}

void copies() {
    std::vector<int> host(48);
    std::iota(host.begin(), host.end(), 0);
    int* x;
    OK(hipMalloc(&x, 48 * sizeof(int)));
    OK(hipMemcpy(x, host.data(), 48 * sizeof(int), hipMemcpyHostToDevice));
    affine<<<dim3(1, 2, 3), dim3(2, 2, 2)>>>(x, Affine{'a', 2, {10, 20, 30}}, true);
    OK(hipMemcpy(host.data(), x, 48 * sizeof(int), hipMemcpyDefault));
    printf("affine %d %d\n", host[0], host[47]);

    char *pitched, text[] = "abcdefghijkl", back[13] = {};
    size_t pitch;
    hipArray_t array;
    hipChannelFormatDesc bytes = hipCreateChannelDesc<char>();
    OK(hipMallocPitch(&pitched, &pitch, 4, 3));
    OK(hipMallocArray(&array, &bytes, 4, 3));
    OK(hipMemcpy2D(pitched, pitch, text, 4, 4, 3, hipMemcpyHostToDevice));
    OK(hipMemset2D(pitched + 1, pitch, '-', 2, 2));
    OK(hipMemcpy2DToArray(array, 0, 0, pitched, pitch, 4, 3, hipMemcpyDeviceToDevice));
    hipMemcpy3DParms copy = {};
    copy.srcArray = array, copy.dstPtr = make_hipPitchedPtr(back, 4, 4, 3), copy.extent = {4, 3, 1}, copy.kind = hipMemcpyDeviceToHost;
    OK(hipMemcpy3D(&copy));
    printf("pitched %s\n", back);

    int four[] = {1, 2, 3, 4}, total;
    OK(hipMemcpyToSymbol(weights, four, sizeof four));
    symbols<<<1, 4>>>();
    OK(hipMemcpyFromSymbol(&total, counter, sizeof total));
    printf("symbols %d %d\n", total, managed);

    int* pinned;
    OK(hipHostMalloc(&pinned, sizeof(int)));
    OK(hipHostRegister(host.data(), 4, 0));
    *pinned = host[0] = 5;
    update<<<1, 1>>>(pinned, 2, 0);
    update<<<1, 1>>>(host.data(), 3, 0);
    OK(hipDeviceSynchronize());
    printf("host memory %d %d\n", *pinned, host[0]);
    OK(hipHostUnregister(host.data()));
}

void graphs() {
    int* x = shared_int(1);
    hipStream_t first, second;
    hipEvent_t fork, join;
    hipGraph_t graph;
    hipGraphExec_t runnable;
    OK(hipStreamCreate(&first)); OK(hipStreamCreate(&second)); OK(hipEventCreate(&fork)); OK(hipEventCreate(&join));
    OK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
    update<<<1, 1, 0, first>>>(x, 10, 2);
    OK(hipEventRecord(fork, first)); OK(hipStreamWaitEvent(second, fork, 0));
    update<<<1, 1, 0, second>>>(x, 10, 3);
    OK(hipEventRecord(join, second)); OK(hipStreamWaitEvent(first, join, 0));
    OK(hipLaunchHostFunc(first, [](void* x) { ++*static_cast<int*>(x); }, x));
    OK(hipStreamEndCapture(first, &graph));
    int before = *x;
    OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(runnable, first)); OK(hipGraphLaunch(runnable, first)); OK(hipStreamSynchronize(first));
    printf("captured %d %d\n", before, *x);

    int* temporary;
    OK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
    OK(hipMallocAsync(&temporary, sizeof(int), first));
    update<<<1, 1, 0, first>>>(temporary, 0, 1);
    OK(hipStreamEndCapture(first, &graph));
    OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
    for (int run = 0; run < 2; run++) {
        OK(hipGraphLaunch(runnable, first));
        OK(hipFreeAsync(temporary, first));
    }

    // The node that is added first runs last.
    int ten = 10, seven = 7;
    void* arguments[] = {&x, &ten, &seven};
    hipGraphNode_t kernel, fill;
    hipKernelNodeParams launch = {};
    launch.func = reinterpret_cast<void*>(update), launch.gridDim = launch.blockDim = 1, launch.kernelParams = arguments;
    hipMemsetParams five = {x, 4, 1, 0, 5, 1};
    OK(hipGraphCreate(&graph, 0));
    OK(hipGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
    OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &five));
    OK(hipGraphAddDependencies(graph, &fill, &kernel, 1));
    OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
    float elapsed = -1;
    OK(hipEventRecord(fork)); OK(hipGraphLaunch(runnable, 0)); OK(hipEventRecord(join)); OK(hipEventSynchronize(join));
    OK(hipEventElapsedTime(&elapsed, fork, join));
    printf("built %d %d\n", *x, elapsed > 0);
}

void refusals() {
    int *x = shared_int(0), host[100], blocks;
    auto last = [] { return hipGetErrorName(hipGetLastError()); };
    update<<<1, 2048>>>(x, 1, 1);
    printf("threads %s\n", last());
    update<<<1, 1, 100000>>>(x, 1, 1);
    printf("shared %s\n", last());
    bounded<<<1, 256>>>(x);
    printf("bounds %s\n", last());
    printf("copy %s\n", hipGetErrorName(hipMemcpy(x, host, sizeof host, hipMemcpyHostToDevice)));
    printf("free %s\n", hipGetErrorName(hipFree(host)));
    (void)hipGetLastError();
    printf("then %s %d\n", last(), *x);
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, bounded, 128, 0));
    printf("occupancy %d\n", blocks);
}

int main(int count, char** arguments) {
    int* x = shared_int(0);
    if (count > 1) {
        if (!strcmp(arguments[1], "fault")) printf("before\n"), update<<<1, 1>>>(&count, 1, 1);
        if (!strcmp(arguments[1], "unknown")) OK(hipDeviceGetAttribute(x, hipDeviceAttributeMaxTexture1DWidth, 0));
        while (!strcmp(arguments[1], "hang")) OK(hipDeviceSynchronize());
    }
    copies(), graphs(), refusals();
    polymorphic<<<1, 10>>>(x);
    printf("virtual %d\n", *x);
    void* pointers[] = {&x};
    OK(hipLaunchCooperativeKernel(across_grid, 16, 128, pointers, 0, 0));
    printf("grid %d %d\n", x[16], x[31]);
    print<<<2, 128>>>();
    hipDeviceProp_t device;
    OK(hipGetDeviceProperties(&device, 0));
    printf("device %s %d %d\n", device.gcnArchName, device.major, device.warpSize);
    exit_status<<<1, 1>>>(x);
    return *x;
}
