cmake_minimum_required(VERSION 3.24)
set(WANTED_ARCHITECTURES native CACHE STRING "")
set(CMAKE_CUDA_ARCHITECTURES ${WANTED_ARCHITECTURES})
project(squares LANGUAGES CXX CUDA)
find_package(CUDAToolkit 11.8 REQUIRED)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
  message(FATAL_ERROR "nvcc is too old")
endif()

add_library(squares SHARED squares.cu)
target_compile_options(squares PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math --expt-relaxed-constexpr>)

add_executable(check check.cpp)
target_link_libraries(check squares CUDA::cudart)

enable_testing()
add_test(NAME squares COMMAND check)
