// MIOpen's handles, and its operations on tensors.
#include "miopen.h"

namespace portkit::libraries::miopen {

std::vector<i64> offsets(const Sizes& sizes, const Sizes& steps) {
    std::vector<i64> all{0};
    for (size_t axis = sizes.size(); axis--;)
        for (i64 i = 1, inner = all.size(); i < sizes[axis]; i++)
            for (i64 k = 0; k < inner; k++) all.push_back(all[k] + i * steps[axis]);
    return all;
}
Sizes packed_steps(const Sizes& sizes) {
    Sizes steps;
    for (size_t axis = 0; axis < sizes.size(); axis++) steps.push_back(product(sizes, axis + 1));
    return steps;
}

Values Tensor::read(Address start) const {
    std::vector<i64> places = offsets(sizes, steps);
    Matrix all = vector(start, type, places.back() + 1).checked();
    Values values;
    for (i64 place : places) values.push_back(all.get(place).real());
    return values;
}
void Tensor::write(Address start, const Values& values) const {
    std::vector<i64> places = offsets(sizes, steps);
    Matrix all = vector(start, type, places.back() + 1).checked();
    for (size_t k = 0; k < places.size(); k++) all.set(places[k], 0, values[k]);
}
std::vector<i64> Tensor::spread_over(const Tensor& whole) const {
    if (sizes.size() != whole.sizes.size()) return {};
    Sizes spread = packed_steps(sizes);
    for (size_t axis = 0; axis < sizes.size(); axis++)
        if (sizes[axis] == 1) spread[axis] = 0;
        else if (sizes[axis] != whole.sizes[axis]) return {};
    return offsets(whole.sizes, spread);
}

Result layer(Handle* handle, const float* alpha, const float* beta, std::initializer_list<const Tensor*> tensors, std::function<Work()> prepare) {
    if (!alpha || !beta || std::count(tensors.begin(), tensors.end(), nullptr)) return refused();
    if (*alpha != 1 || *beta != 0) return refused("it takes only an alpha of 1 and a beta of 0", kNotImplemented);
    for (const Tensor* each : tensors)
        if (!each->is_packed()) lacks("layouts other than packed NCHW, in a tensor of rank", each->sizes.size());
    Work work = prepare();
    return queue(handle, bool(work), work);
}

std::vector<i64> Window::pixels(const Tensor& x, const Tensor& y) const {
    Sizes image(x.sizes.begin() + 2, x.sizes.end()), places(y.sizes.begin() + 2, y.sizes.end());
    std::vector<i64> all;
    for (i64 place = 0, taps = product(extents); place < product(places); place++)
        for (i64 tap = 0; tap < taps; tap++) {
            i64 pixel = 0;
            for (size_t axis = 0; axis < image.size() && pixel >= 0; axis++) {
                i64 index = place / product(places, axis + 1) % places[axis] * strides[axis] - pads[axis] +
                            tap / product(extents, axis + 1) % extents[axis] * (dilations.empty() ? 1 : dilations[axis]);
                pixel = index < 0 || index >= image[axis] ? -1 : pixel * image[axis] + index;
            }
            all.push_back(pixel);
        }
    return all;
}

const char* status_text(Result status) {
    return status == kSuccess ? "miopenStatusSuccess" : status == kNotImplemented ? "miopenStatusNotImplemented" : "miopenStatusBadParm";
}
EXPORT(miopenGetErrorString, status_text)
EXPORT(miopenCreate, create_plain<Handle>)
EXPORT(miopenDestroy, destroy<Handle>)
CALL(miopenCreateWithStream, (Handle** handle, hipStream_t stream)) { return create(handle, Handle{stream}); }
SETTING(miopenSetStream, miopenGetStream, Handle, stream)

EXPORT(miopenCreateTensorDescriptor, create_plain<Tensor>)
EXPORT(miopenDestroyTensorDescriptor, destroy<Tensor>)
CALL(miopenSetTensorDescriptor, (Tensor* tensor, int type, int rank, const int* sizes, const int* steps)) {
    constexpr int kHalf = 0, kFloat = 1, kBrain = 5;
    if (type != kHalf && type != kFloat && type != kBrain) lacks("the data type", type);
    if (!tensor || !sizes || rank < 1 || *std::min_element(sizes, sizes + rank) < 1 || (steps && *std::min_element(steps, steps + rank) < 1)) return refused();
    tensor->type = type == kHalf ? HIP_R_16F : type == kFloat ? HIP_R_32F : HIP_R_16BF;
    tensor->sizes.assign(sizes, sizes + rank);
    return tensor->steps = steps ? Sizes(steps, steps + rank) : packed_steps(tensor->sizes), kSuccess;
}
CALL(miopenSet4dTensorDescriptor, (Tensor* tensor, int type, int n, int c, int h, int w)) {
    const int sizes[] = {n, c, h, w};
    return our_miopenSetTensorDescriptor(tensor, type, 4, sizes, nullptr);
}

CALL(miopenSetTensor, (Handle* handle, TENSOR(y), Address value)) {
    if (!y || !value) return refused();
    return queue(handle, true, [=, y = *y, value = load(value, y->type).real()] { y.write(y_at, Values(y.count(), value)); });
}
CALL(miopenTransformTensor, (Handle* handle, float* alpha, TENSOR(x), float* beta, TENSOR(y))) {
    if (!x || !y || !alpha || !beta) return refused();
    return queue(handle, x->sizes == y->sizes && x->type == y->type, [=, x = *x, y = *y, alpha = *alpha, beta = *beta] {
        Values values = x.read(x_at), before = beta ? y.read(y_at) : Values(y.count());
        for (size_t k = 0; k < values.size(); k++) values[k] = alpha * values[k] + beta * before[k];
        y.write(y_at, values);
    });
}
// As some of MIOpen's kernels do, it reads c even where beta is 0.
CALL(miopenOpTensor, (Handle* handle, int operation, float* of_a, TENSOR(a), float* of_b, TENSOR(b), float* beta, TENSOR(c))) {
    enum { kAdd, kMultiply, kMin };
    if (!a || !b || !c || !of_a || !of_b || !beta) return refused();
    bool fit = a->sizes == c->sizes && b->type == c->type && !b->spread_over(*c).empty();
    return queue(handle, fit, [=, a = *a, b = *b, c = *c, of_a = *of_a, of_b = *of_b, beta = *beta] {
        Values left = a.read(a_at), right = b.read(b_at), values = c.read(c_at);
        std::vector<i64> places = b.spread_over(c);
        for (size_t k = 0; k < values.size(); k++) {
            double x = of_a * left[k], y = of_b * right[places[k]];
            values[k] = beta * values[k] + (operation == kAdd ? x + y : operation == kMultiply ? x * y : operation == kMin ? std::fmin(x, y) : std::fmax(x, y));
        }
        c.write(c_at, values);
    });
}

enum Reducing { kSum, kProduct, kSmallest, kLargest, kLargestMagnitude, kMean, kSumOfMagnitudes, kLength };
struct Reduction {
    Reducing operation = kSum;
    int keeps_nans = 0, has_indices = 0;

    // An index counts the elements that its result is made of.
    void run(const Tensor& a, Address a_at, const Tensor& c, Address c_at, int* indices) const {
        Values values = a.read(a_at), results(c.count(), operation == kProduct);
        std::vector<i64> places = c.spread_over(a), seen(c.count());
        if (has_indices) checked(indices, c.count());
        for (size_t k = 0; k < values.size(); k++) {
            double x = operation == kLargestMagnitude || operation == kSumOfMagnitudes ? std::fabs(values[k]) : values[k], &result = results[places[k]];
            i64 index = seen[places[k]]++;
            if (operation == kProduct) result *= x;
            else if (operation < kSmallest || operation > kLargestMagnitude) result += operation == kLength ? x * x : x;
            else if (!index || (operation == kSmallest ? x < result : x > result) || std::isnan(keeps_nans ? x : result)) {
                result = x;
                if (has_indices) indices[places[k]] = index;
            }
        }
        for (double& result : results) result = operation == kMean ? result / seen[0] : operation == kLength ? std::sqrt(result) : result;
        c.write(c_at, results);
    }
};
EXPORT(miopenCreateReduceTensorDescriptor, create_plain<Reduction>)
EXPORT(miopenDestroyReduceTensorDescriptor, destroy<Reduction>)
EXPORT(miopenGetReductionWorkspaceSize, size_at<size_t, 4>)
CALL(miopenSetReduceTensorDescriptor, (Reduction* reduction, Reducing operation, int, int keeps_nans, int has_indices)) {
    return answer(reduction, Reduction{operation, keeps_nans, has_indices});
}
CALL(miopenReduceTensor, (Handle* handle, Reduction* reduction, int* indices, size_t, Address, size_t, float* alpha, TENSOR(a), float* beta, TENSOR(c))) {
    return layer(handle, alpha, beta, {a, c}, [&]() -> Work {
        if (!reduction || c->spread_over(*a).empty()) return {};
        return [=, reduction = *reduction, a = *a, c = *c] { reduction.run(a, a_at, c, c_at, indices); };
    });
}
CALL(miopenConvolutionBackwardBias, (Handle* handle, float* alpha, TENSOR(dy), float* beta, TENSOR(db))) {
    Reduction sum;
    return our_miopenReduceTensor(handle, &sum, nullptr, 0, nullptr, 0, alpha, dy, dy_at, beta, db, db_at);
}

}  // namespace portkit::libraries::miopen
