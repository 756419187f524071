// hipBLAS's level 1. Sums are taken in f64, which is nearer than BLAS's running sum to the tree of a GPU.
#include <memory>

#include "blas.h"

namespace portkit::libraries::hipblas {

#define X Address x, Size x_step
#define Y Address y, Size y_step
#define TYPED_X Address x, Type x_type, Size x_step
#define TYPED_Y Address y, Type y_type, Size y_step

// The routines of one vector take a step that is not positive for an empty vector.
Matrix forward(Size n, TYPED_X) { return vector(x, x_type, x_step > 0 ? n : 0, x_step); }

// Here a step may be 0, and a count negative.
Result of_two(const char* routine, Type type, Handle* handle, Size n, Arguments before, X, Y, Arguments after = {}) {
    Arguments all{std::max<i64>(n, 0)};
    all.insert(all.end(), before.begin(), before.end());
    all.emplace_back(Matrix{x, type, n, 1, x_step}, Argument::kWithStep);
    all.emplace_back(Matrix{y, type, n, 1, y_step}, Argument::kWithStep);
    all.insert(all.end(), after.begin(), after.end());
    return blas(handle, type, routine, all);
}

Result axpy(Type type, Handle* handle, Size n, Address alpha, X, Y) {
    return of_two("axpy", type, handle, n, {Scalar(handle, alpha, type)}, x, x_step, y, y_step);
}
Result copy_vector(Type type, Handle* handle, Size n, X, Y) {
    return of_two("copy", type, handle, n, {}, x, x_step, y, y_step);
}
Result swap(Type type, Handle* handle, Size n, X, Y) {
    return of_two("swap", type, handle, n, {}, x, x_step, y, y_step);
}
template <bool has_real_sine> Result rot(Type type, Handle* handle, Size n, X, Y, Address cosine, Address sine) {
    Arguments angle{Scalar(handle, cosine, real_of(type)),
                    {Scalar(handle, sine, has_real_sine ? real_of(type) : type), type}};
    return of_two("rot", type, handle, n, {}, x, x_step, y, y_step, angle);
}
BLAS_ALL(axpy, axpy)
BLAS_ALL(copy, copy_vector)
BLAS_ALL(swap, swap)
BLAS_ALL(rot, rot<false>)
BLAS_BOTH(Csrot, rot<true>, HIP_C_32F)
BLAS_BOTH(Zdrot, rot<true>, HIP_C_64F)

// For a routine whose scalars are results too.
Result on_scalars(Handle* handle, Type type, const char* routine, Arguments all) {
    bool is_on_host = handle && !handle->scalars_are_on_device, are_given = true;
    for (Argument& each : all) each.is_on_host = is_on_host, are_given &= bool(each.array.memory.start);
    return (is_on_host ? at_once : queue)(handle, are_given, [=] { run_blas(type, routine, all); });
}
Result rotg(Type type, Handle* handle, Address a, Address b, Address cosine, Address sine) {
    return on_scalars(handle, type, "rotg", {array(a, type, 1), array(b, type, 1), array(cosine, real_of(type), 1), array(sine, type, 1)});
}
BLAS_ALL(rotg, rotg)

// The first of a modified rotation's five numbers says which of the others count.
Result rotm(Type type, Handle* handle, Size n, X, Y, Address rotation) {
    if (!handle || !rotation) return queue(handle, false, {});
    auto copied = std::make_shared<Scratch>(type, 5, 1);
    Matrix given = vector(rotation, type, 5);
    bool is_on_device = handle->scalars_are_on_device;
    if (!is_on_device) copy(given, *copied);
    return queue(handle, true, [=] {
        if (is_on_device) copy(given.checked(), *copied);
        run_blas(type, "rotm", {std::max<i64>(n, 0), {Matrix{x, type, n, 1, x_step}, Argument::kWithStep},
                                {Matrix{y, type, n, 1, y_step}, Argument::kWithStep}, {*copied, Argument::kArray}});
    });
}
Result rotmg(Type type, Handle* handle, Address d1, Address d2, Address x, Address y, Address rotation) {
    return on_scalars(handle, type, "rotmg", {array(d1, type, 1), array(d2, type, 1), array(x, type, 1), array(y, type, 1), array(rotation, type, 5)});
}
BLAS_REAL(rotm, rotm)
BLAS_REAL(rotmg, rotmg)

Result axpy_mixed(Handle* handle, Size n, Address alpha_at, Type alpha_type, TYPED_X, TYPED_Y) {
    Scalar alpha(handle, alpha_at, alpha_type);
    Matrix sum = vector(y, y_type, n, y_step);
    return queue(handle, bool(alpha), [=] { add(alpha(), vector(x, x_type, n, x_step), 1, sum, sum); });
}
BLAS_MIXED(AxpyEx, axpy_mixed)

Result scale_mixed(Handle* handle, Size n, Address alpha_at, Type alpha_type, TYPED_X) {
    Scalar alpha(handle, alpha_at, alpha_type);
    Matrix all = forward(n, x, x_type, x_step);
    return queue(handle, bool(alpha), [=] {
        Value factor = alpha();
        all.checked().for_each([&](i64 i, i64) { all.set(i, 0, factor * all.get(i)); });
    });
}
template <bool by_real> Result scale(Type type, Handle* handle, Size n, Address alpha, X) {
    return scale_mixed(handle, n, alpha, by_real ? real_of(type) : type, x, type, x_step);
}
BLAS_MIXED(ScalEx, scale_mixed)
BLAS_ALL(scal, scale<false>)
BLAS_BOTH(Csscal, scale<true>, HIP_C_32F)
BLAS_BOTH(Zdscal, scale<true>, HIP_C_64F)

template <bool conjugates> Result dot_mixed(Handle* handle, Size n, TYPED_X, TYPED_Y, Address result, Type type) {
    Matrix left = vector(x, x_type, n, x_step), right = vector(y, y_type, n, y_step);
    left.is_conjugated = conjugates;
    return give_scalar(handle, result, type, [=] {
        Value sum;
        left.checked(), right.checked().for_each([&](i64 i, i64) { sum += left.get(i) * right.get(i); });
        return sum;
    });
}
template <bool conjugates> Result dot(Type type, Handle* handle, Size n, X, Y, Address result) {
    return dot_mixed<conjugates>(handle, n, x, type, x_step, y, type, y_step, result, type);
}
BLAS_MIXED(DotEx, dot_mixed<false>)
BLAS_MIXED(DotcEx, dot_mixed<true>)
BLAS_REAL(dot, dot<false>)
BLAS_COMPLEX(dotu, dot<false>)
BLAS_COMPLEX(dotc, dot<true>)

Result norm_mixed(Handle* handle, Size n, TYPED_X, Address result, Type type) {
    return give_scalar(handle, result, type, [all = forward(n, x, x_type, x_step)] {
        long double sum = 0;  // The square of any double fits.
        all.checked().for_each([&](i64 i, i64) { sum += std::norm(std::complex<long double>(all.get(i))); });
        return double(std::sqrt(sum));
    });
}
Result nrm2(Type type, Handle* handle, Size n, X, Address result) {
    return norm_mixed(handle, n, x, type, x_step, result, real_of(type));
}

double magnitude(Value value) { return std::fabs(value.real()) + std::fabs(value.imag()); }

Result asum(Type type, Handle* handle, Size n, X, Address result) {
    return give_scalar(handle, result, real_of(type), [all = forward(n, x, type, x_step)] {
        double sum = 0;
        all.checked().for_each([&](i64 i, i64) { sum += magnitude(all.get(i)); });
        return sum;
    });
}
#define MEASURE(name) BLAS_REAL(name, name) BLAS_BOTH(Sc##name, name, HIP_C_32F) BLAS_BOTH(Dz##name, name, HIP_C_64F)
BLAS_MIXED(Nrm2Ex, norm_mixed)
MEASURE(nrm2)
MEASURE(asum)

// The first of the largest magnitude, or with a sign of -1 of the smallest. It counts from 1.
template <int sign, Type index> Result extreme(Type type, Handle* handle, Size n, X, Address result) {
    return give_scalar(handle, result, index, [all = forward(n, x, type, x_step)] {
        i64 best = 0;
        all.checked().for_each([&](i64 i, i64) {
            if (!best || sign * magnitude(all.get(i)) > sign * magnitude(all.get(best - 1))) best = i + 1;
        });
        return double(best);
    });
}
#define EXTREME(name, sign, type)                                \
    EXPORT_AS(name, (extreme<sign, HIP_R_32I>), int, type)       \
    EXPORT_AS(name##_64, (extreme<sign, HIP_R_64I>), Size, type) \
    ALSO_V2(name, (extreme<sign, HIP_R_32I>), int, type)         \
    ALSO_V2_64(name, (extreme<sign, HIP_R_64I>), Size, type)
#define EXTREMES(s, type) EXTREME(hipblasI##s##amax, 1, type) EXTREME(hipblasI##s##amin, -1, type)
EXTREMES(s, HIP_R_32F)
EXTREMES(d, HIP_R_64F)
EXTREMES(c, HIP_C_32F)
EXTREMES(z, HIP_C_64F)

#undef X
#undef Y

}  // namespace portkit::libraries::hipblas
