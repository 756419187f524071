// hipFFT on one device, without callbacks. FFTW transforms a packed copy of the data, in f64.
#include "cpu_libraries.h"

namespace portkit::libraries::hipfft {

constexpr Result kInvalidPlan = 1, kInvalidType = 3, kBadValue = 4, kInvalidSize = 8;
constexpr int kForward = -1, kBackward = 1;

// The input or the output. With no `embedding`, it is packed.
struct End {
    Type type;
    std::vector<i64> embedding;
    i64 stride, distance;
};

struct Plan : Handle {
    std::vector<int> sizes;
    End from, to;
    i64 batch = 0;
    double scale = 1;

    // Of the complex end of a real transform, only the first half is kept.
    i64 row_of(const End& end) const {
        return is_complex(end.type) && is_complex(from.type) != is_complex(to.type) ? sizes.back() / 2 + 1
                                                                                    : sizes.back();
    }

    // Each column is one row of the data along its last axis.
    std::vector<Matrix> rows_of(const End& end, Address start, bool is_in_place) const {
        std::vector<i64> extents(sizes.begin(), sizes.end());
        extents.back() = is_in_place && !is_complex(end.type) ? sizes.back() / 2 * 2 + 2 : row_of(end);
        bool is_packed = end.embedding.empty();
        if (!is_packed) extents = end.embedding;
        i64 stride = is_packed ? 1 : end.stride, step = stride * extents.back();
        i64 planes = sizes.size() == 3 ? sizes[0] : 1, rows = sizes.size() > 1 ? sizes.end()[-2] : 1;
        i64 plane = step * (sizes.size() > 1 ? extents.end()[-2] : 1),
            distance = is_packed ? plane * planes : end.distance;
        std::vector<Matrix> all;
        for (i64 member = 0; member < batch; member++)
            for (i64 i = 0; i < planes; i++)
                all.push_back(Matrix{{start, 1}, end.type, row_of(end), rows, stride, step}
                                  .member(member * distance + i * plane)
                                  .checked());
        return all;
    }

    void transform(Address input, Address output, int direction) const {
        auto sources = rows_of(from, input, input == output), targets = rows_of(to, output, input == output);
        i64 count = sources.size(), rows = sources[0].columns;
        auto wide = [](const End& end) { return is_complex(end.type) ? HIP_C_64F : HIP_R_64F; };
        Scratch in(wide(from), row_of(from), rows * count), out(wide(to), row_of(to), rows * count);
        auto part = [=](const Matrix& of, i64 i) {
            return matrix(of.at(0, i * rows), of.type, of.rows, rows, of.rows);
        };
        for (i64 i = 0; i < count; i++) copy(sources[i], part(in, i));
        run_fftw(in, out, direction);
        for (i64 i = 0; i < count; i++)
            targets[i].for_each(
                [&, result = part(out, i)](i64 j, i64 k) { targets[i].set(j, k, scale * result.get(j, k)); });
    }

    void run_fftw(const Matrix& in, const Matrix& out, int direction) const {
        constexpr int kEstimate = 64;
        bool is_real = is_complex(in.type) != is_complex(out.type);
        const char* name = !is_real               ? "fftw_plan_many_dft"
                           : is_complex(out.type) ? "fftw_plan_many_dft_r2c"
                                                  : "fftw_plan_many_dft_c2r";
        using Planner = void*(int, const int*, int, Address, Address, int, int, Address, Address, int, int, int, int);
        auto lock = locked();  // FFTW's planner takes one thread at a time.
        void* plan = reinterpret_cast<Planner*>(from_fftw(name))(
            sizes.size(), sizes.data(), batch, in.at(0), nullptr, 1, in.rows * in.columns / batch, out.at(0), nullptr,
            1, out.rows * out.columns / batch, is_real ? kEstimate : direction, kEstimate);
        for (const char* step : {"fftw_execute", "fftw_destroy_plan"})
            reinterpret_cast<void (*)(void*)>(from_fftw(step))(plan);
    }
};

Plan* live(Plan* plan) {
    auto lock = locked();
    return kept<std::set<Plan*>>().count(plan) ? plan : nullptr;
}
Result no_plan() { return refused("its plan is not valid", kInvalidPlan); }

CALL(hipfftCreate, (Plan** plan)) {
    auto lock = locked();
    return plan ? (*plan = *kept<std::set<Plan*>>().insert(new Plan).first, kSuccess) : kBadValue;
}
CALL(hipfftDestroy, (Plan* plan)) {
    auto lock = locked();
    return kept<std::set<Plan*>>().erase(plan) || !plan ? destroy(plan) : no_plan();
}

template <class T>
Result make_mixed(Plan* plan, int rank, T* sizes, T* from, T from_stride, T from_distance, Type from_type, T* to,
                  T to_stride, T to_distance, Type to_type, T batch, size_t* bytes) {
    if (!live(plan)) return no_plan();
    if (rank < 1 || rank > 3 || !sizes || batch < 1 || *std::min_element(sizes, sizes + rank) < 1)
        return refused("a size is not valid", kInvalidSize);
    if (real_of(from_type) != real_of(to_type) || !(is_complex(from_type) || is_complex(to_type)))
        return refused("its types are not valid", kInvalidType);
    if (*std::max_element(sizes, sizes + rank) > INT32_MAX || batch > INT32_MAX) lacks("sizes of more bits than", 31);
    int embedded = from && to ? rank : 0;
    if (embedded && (std::min(from_stride, to_stride) < 1 || std::min(from_distance, to_distance) < 0))
        return refused("a stride is not valid", kBadValue);
    plan->sizes.assign(sizes, sizes + rank), plan->batch = batch;
    plan->from = {from_type, {from, from + embedded}, from_stride, from_distance};
    plan->to = {to_type, {to, to + embedded}, to_stride, to_distance};
    if (bytes) *bytes = kWorkspace;
    return kSuccess;
}

template <class T>
Result make_many(Plan* plan, int rank, T* sizes, T* from, T from_stride, T from_distance, T* to, T to_stride,
                 T to_distance, int kind, T batch, size_t* bytes) {
    constexpr int kDouble = 0x40, kComplex = 0x29, kFromReal = 0x2a, kToReal = 0x2c;
    Type complex = kind & kDouble ? HIP_C_64F : HIP_C_32F, real = real_of(complex);
    kind &= ~kDouble;
    return make_mixed(plan, rank, sizes, from, from_stride, from_distance,
                      kind == kComplex || kind == kToReal ? complex : real, to, to_stride, to_distance,
                      kind == kComplex || kind == kFromReal ? complex : real, batch, bytes);
}
Result make_packed(Plan* plan, std::vector<int> sizes, int kind, int batch, size_t* bytes) {
    return make_many<int>(plan, sizes.size(), sizes.data(), nullptr, 1, 0, nullptr, 1, 0, kind, batch, bytes);
}
EXPORT(hipfftXtMakePlanMany, make_mixed<Stride>)
EXPORT(hipfftMakePlanMany64, make_many<Stride>)
EXPORT(hipfftXtGetSizeMany, size_at<size_t, 12>)
EXPORT(hipfftGetSizeMany64, size_at<size_t, 11>)
EXPORT(hipfftGetSize, size_at<size_t, 1>)

// A shape of `count` parameters has four calls.
#define PLANS(Shape, count, parameters, make, ...)                                     \
    CALL(hipfftMakePlan##Shape, (Plan * plan, UNPACK parameters, size_t* bytes)) {     \
        return make(plan, __VA_ARGS__, bytes);                                         \
    }                                                                                  \
    CALL(hipfftPlan##Shape, (Plan * *plan, UNPACK parameters)) {                       \
        return our_hipfftCreate(plan) ? kBadValue : make(*plan, __VA_ARGS__, nullptr); \
    }                                                                                  \
    EXPORT(hipfftEstimate##Shape, size_at<size_t, count>)                              \
    EXPORT(hipfftGetSize##Shape, size_at<size_t, count + 1>)
PLANS(1d, 3, (int x, int kind, int batch), make_packed, {x}, kind, batch)
PLANS(2d, 3, (int x, int y, int kind), make_packed, {x, y}, kind, 1)
PLANS(3d, 4, (int x, int y, int z, int kind), make_packed, {x, y, z}, kind, 1)
PLANS(Many, 10,
      (int rank, int* sizes, int* from, int from_stride, int from_distance, int* to, int to_stride, int to_distance,
       int kind, int batch),
      make_many, rank, sizes, from, from_stride, from_distance, to, to_stride, to_distance, kind, batch)

CALL(hipfftSetStream, (Plan* plan, hipStream_t stream)) {
    return live(plan) ? (plan->stream = stream, kSuccess) : no_plan();
}
CALL(hipfftExtPlanScaleFactor, (Plan* plan, double scale)) {
    return live(plan) ? (plan->scale = scale, kSuccess) : no_plan();
}
CALL(hipfftGetVersion, (int* version)) { return answer(version, 10000); }
EXPORT(hipfftSetAutoAllocation, nothing)
EXPORT(hipfftSetWorkArea, nothing)

CALL(hipfftXtExec, (Plan* plan, Address input, Address output, int direction)) {
    if (!live(plan) || !plan->batch) return no_plan();
    bool has_direction = plan->from.type != plan->to.type || direction == kForward || direction == kBackward;
    return queue(plan, input && output && has_direction,
                 [=, plan = *plan] { plan.transform(input, output, direction); })
               ? kBadValue
               : kSuccess;
}
template <Type from, Type to> Result execute(Plan* plan, Address input, Address output, int direction) {
    if (live(plan) && plan->batch && (plan->from.type != from || plan->to.type != to))
        fault("its plan is for other types");
    return our_hipfftXtExec(plan, input, output, direction);
}
EXPORT(hipfftExecC2C, execute<HIP_C_32F, HIP_C_32F>)
EXPORT(hipfftExecR2C, execute<HIP_R_32F, HIP_C_32F>)
EXPORT(hipfftExecC2R, execute<HIP_C_32F, HIP_R_32F>)
EXPORT(hipfftExecZ2Z, execute<HIP_C_64F, HIP_C_64F>)
EXPORT(hipfftExecD2Z, execute<HIP_R_64F, HIP_C_64F>)
EXPORT(hipfftExecZ2D, execute<HIP_C_64F, HIP_R_64F>)

}  // namespace portkit::libraries::hipfft
