// Prints what cuBLAS makes of x[i] = i % 7 - 2 and y[i] = i % 5 + 1, one call to a line.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdio>

constexpr int kCount = 24;

template <class T> T* on_device(int period, int first) {
    T host[kCount], *device;
    for (int i = 0; i < kCount; i++) host[i] = float(i % period + first);
    cudaMalloc(&device, sizeof host);
    cublasSetVector(kCount, sizeof(T), host, 1, device, 1);
    return device;
}

template <class T> void show(cublasStatus_t status, const T* device, int count) {
    T host[kCount];
    cublasGetMatrix(count, 1, sizeof(T), device, count, host, count);
    printf("%d", status);
    for (int i = 0; i < count; i++) printf(" %g", float(host[i]));
    puts("");
}

int main() {
    cublasHandle_t blas;
    cublasCreate(&blas);
    const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
    float *x = on_device<float>(7, -2), *y = on_device<float>(5, 1), *out, two = 2, zero = 0, dot, norm, sum;
    cudaMalloc(&out, kCount * sizeof(float));
    cudaMemset(out, 0xff, kCount * sizeof(float));
    show(cublasSgemm(blas, T, N, 2, 3, 4, &two, x, 5, y, 4, &zero, out, 2), out, 6);
    show(cublasSgemv(blas, T, 3, 2, &two, x, 3, y, -2, &two, out, 1), out, 2);
    show(cublasSgeam(blas, N, T, 2, 3, &two, x, 2, &two, y, 3, out, 2), out, 6);
    show(cublasSger(blas, 2, 3, &two, x, 1, y, 2, out, 2), out, 6);

    __half *a = on_device<__half>(7, -2), *b = on_device<__half>(5, 1), *c = on_device<__half>(1, 1);
    show(cublasGemmStridedBatchedEx(blas, N, T, 2, 2, 3, &two, a, CUDA_R_16F, 2, 6, b, CUDA_R_16F, 2, 0, &two, c,
                                    CUDA_R_16F, 2, 4, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT), c, 8);
    float** lists;
    cudaMallocManaged(&lists, 3 * sizeof *lists);
    lists[0] = x + 1, lists[1] = y, lists[2] = out;
    show(cublasSgemmBatched(blas, N, N, 2, 1, 2, &two, lists, 2, lists + 1, 2, &zero, lists + 2, 2, 1), out, 2);

    int largest, smallest;
    cublasSdot(blas, 8, x, 3, y, 1, &dot), cublasSnrm2(blas, 2, y + 2, 1, &norm), cublasSasum(blas, 7, x, 1, &sum);
    cublasIsamax(blas, kCount, x, 1, &largest), cublasIsamin(blas, kCount, x, 1, &smallest);
    printf("%g %g %g %d %d\n", dot, norm, sum, largest, smallest);

    double *u = on_device<double>(7, -2), *v = on_device<double>(5, 1), *three = on_device<double>(1, 3);
    cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE);
    cublasDscal(blas, 2, three, u, 2), cublasDswap(blas, 1, u, 1, v, 1), cublasDcopy(blas, 1, v + 4, 1, u + 1, 1);
    show(cublasDaxpy(blas, 4, three, u, 1, v, 1), v, 4);

    printf("%d\n", cublasSgemm(blas, N, N, 4, 4, 4, x, x, 3, y, 4, x, out, 4) == CUBLAS_STATUS_INVALID_VALUE);
    cublasSgemm(blas, N, N, 5, 5, 1, x, x, 5, y, 1, x, out, 5);
}
