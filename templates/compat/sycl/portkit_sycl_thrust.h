// Written by portkit. Thrust, under its own names. Its reductions, scans and sorts on the device are oneDPL's.
#pragma once

#include "portkit_sycl_thrust_complex.h"
#include "portkit_sycl_thrust_random.h"
#include "portkit_sycl_thrust_sorting.h"
#include "portkit_sycl_thrust_vectors.h"

#define THRUST_VERSION 300001
#define THRUST_MAJOR_VERSION 3
#define THRUST_MINOR_VERSION 0
#define THRUST_SUBMINOR_VERSION 1
#define THRUST_PATCH_NUMBER 0
#define THRUST_DEVICE_SYSTEM_CUDA 1
#define THRUST_DEVICE_SYSTEM_OMP 2
#define THRUST_DEVICE_SYSTEM_TBB 3
#define THRUST_DEVICE_SYSTEM_CPP 4
#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CUDA
