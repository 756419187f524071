// MIOpen's tensors. Its layers are refused what the real ones are: other layouts than packed NCHW, and blending.
#pragma once
#include <numeric>

#include "cpu_libraries.h"

namespace portkit::libraries::miopen {

constexpr Result kNotImplemented = 6;

using Sizes = std::vector<i64>;
// The elements of a tensor, in the order of its axes.
using Values = std::vector<double>;

inline i64 product(const Sizes& sizes, size_t first = 0) {
    return std::accumulate(sizes.begin() + std::min(first, sizes.size()), sizes.end(), i64(1), std::multiplies<>());
}

// The sum of index times step along each axis, for every index in order.
std::vector<i64> offsets(const Sizes& sizes, const Sizes& steps);
Sizes packed_steps(const Sizes& sizes);

struct Tensor {
    Type type = HIP_R_32F;
    Sizes sizes, steps;

    i64 count() const { return product(sizes); }
    bool is_packed() const { return !sizes.empty() && offsets(sizes, steps) == offsets(sizes, packed_steps(sizes)); }
    Values read(Address start) const;
    void write(Address start, const Values& values) const;
    // For each element of `whole`, the place of this one's that is spread over it. Empty if it does not fit.
    std::vector<i64> spread_over(const Tensor& whole) const;
};

// A tensor among a call's parameters.
#define TENSOR(name) Tensor *name, Address name##_at

// Queues a layer's work, which has copies of the tensors, if they and the factors are what MIOpen takes.
Result layer(Handle* handle, const float* alpha, const float* beta, std::initializer_list<const Tensor*> tensors,
             std::function<Work()> prepare);

// A window that slides over the images of a tensor, with `extents` taps along each axis.
struct Window {
    Sizes pads, strides, dilations, extents;

    // For each place of the window and each tap, the pixel that it meets, or -1 in the padding.
    std::vector<i64> pixels(const Tensor& x, const Tensor& y) const;
};

}  // namespace portkit::libraries::miopen
