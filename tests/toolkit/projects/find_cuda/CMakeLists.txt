cmake_minimum_required(VERSION 3.10)
project(squares CXX)
find_package(CUDA 10.0 REQUIRED)
list(APPEND CUDA_NVCC_FLAGS -arch=sm_60 -O2)

cuda_add_executable(check ../cmake/squares.cu ../cmake/check.cpp)
cuda_add_cublas_to_target(check)

enable_testing()
add_test(NAME squares COMMAND check)
