// MIOpen's activations, softmax, pools and normalisations, as loops in f64.
#include "miopen.h"

namespace portkit::libraries::miopen {

#define FORWARD float *alpha, TENSOR(x), float *beta, TENSOR(y)
#define BACKWARD float *alpha, TENSOR(y), TENSOR(dy), TENSOR(x), float *beta, TENSOR(dx)

struct Activation {
    enum Mode { kIdentity, kSigmoid, kTanh, kRelu, kClipped = 7, kLeaky, kElu } mode;
    double alpha, beta;

    // Its value, and its slope given that the value was `y`.
    std::pair<double, double> at(double x, double y = 0) const {
        switch (mode) {
            case kIdentity: return {x, 1};
            case kSigmoid: return {1 / (1 + std::exp(-x)), y * (1 - y)};
            case kTanh: return {beta * std::tanh(alpha * x), alpha * (beta - y * y / beta)};
            case kRelu: return {x < 0 ? 0 : x, x > 0};
            case kClipped: return {std::fmin(alpha, std::fmax(x, 0)), x > 0 && x <= alpha};
            case kLeaky: return {x > 0 ? x : alpha * x, x > 0 ? 1 : alpha};
            case kElu: return {x > 0 ? x : alpha * std::expm1(x), x > 0 ? 1 : y + alpha};
        }
        lacks("the activation", mode);
    }
};
EXPORT(miopenCreateActivationDescriptor, create_plain<Activation>)
EXPORT(miopenDestroyActivationDescriptor, destroy<Activation>)
CALL(miopenSetActivationDescriptor, (Activation* activation, Activation::Mode mode, double alpha, double beta)) {
    return answer(activation, Activation{mode, alpha, beta});
}
CALL(miopenActivationForward, (Handle* handle, Activation* activation, FORWARD)) {
    return layer(handle, alpha, beta, {x, y}, [&]() -> Work {
        if (!activation || x->sizes != y->sizes) return {};
        return [=, activation = *activation, shape = *x] {
            Values values = shape.read(x_at);
            for (double& value : values) value = activation.at(value).first;
            shape.write(y_at, values);
        };
    });
}
CALL(miopenActivationBackward, (Handle* handle, Activation* activation, BACKWARD)) {
    return layer(handle, alpha, beta, {y, dy, x, dx}, [&]() -> Work {
        if (!activation || x->sizes != y->sizes) return {};
        return [=, activation = *activation, shape = *x] {
            Values inputs = shape.read(x_at), outputs = shape.read(y_at), slopes = shape.read(dy_at);
            for (size_t k = 0; k < slopes.size(); k++) slopes[k] *= activation.at(inputs[k], outputs[k]).second;
            shape.write(dx_at, slopes);
        };
    });
}

// For each element, the number of the group that it is normalised with: one that shares its index on the kept axes.
struct Groups {
    std::vector<i64> of;
    i64 count;

    Groups(const Tensor& whole, std::function<bool(size_t)> is_kept) {
        Tensor kept = whole;
        for (size_t axis = 0; axis < kept.sizes.size(); axis++) kept.sizes[axis] = is_kept(axis) ? kept.sizes[axis] : 1;
        of = kept.spread_over(whole), count = kept.count();
    }
    double size() const { return of.size() / count; }
    template <class Term> Values sums(Term term) const {
        Values all(count);
        for (size_t k = 0; k < of.size(); k++) all[of[k]] += term(k, of[k]);
        return all;
    }
    template <class Term> Values map(Term term) const {
        Values all(of.size());
        for (size_t k = 0; k < of.size(); k++) all[k] = term(k, of[k]);
        return all;
    }
};

constexpr int kLogSoftmax = 2;
Groups softmax_groups(const Tensor& tensor, bool is_by_channel) {
    return {tensor, [=](size_t axis) { return axis == 0 || (is_by_channel && axis > 1); }};
}
CALL(miopenSoftmaxForward_V2, (Handle* handle, FORWARD, int kind, int is_by_channel)) {
    return layer(handle, alpha, beta, {x, y}, [&]() -> Work {
        if (x->sizes != y->sizes) return {};
        return [=, shape = *x, groups = softmax_groups(*x, is_by_channel)] {
            Values inputs = shape.read(x_at), peaks(groups.count, -INFINITY);
            groups.map([&](i64 k, i64 g) { return peaks[g] = std::max(peaks[g], inputs[k]); });
            Values sums = groups.sums([&](i64 k, i64 g) { return std::exp(inputs[k] - peaks[g]); });
            shape.write(y_at, groups.map([&](i64 k, i64 g) {
                double logarithm = inputs[k] - peaks[g] - std::log(sums[g]);
                return kind == kLogSoftmax ? logarithm : std::exp(logarithm);
            }));
        };
    });
}
CALL(miopenSoftmaxBackward_V2, (Handle* handle, float* alpha, TENSOR(y), TENSOR(dy), float* beta, TENSOR(dx), int kind, int is_by_channel)) {
    return layer(handle, alpha, beta, {y, dy, dx}, [&]() -> Work {
        if (dx->sizes != y->sizes) return {};
        return [=, shape = *y, groups = softmax_groups(*y, is_by_channel)] {
            Values outputs = shape.read(y_at), slopes = shape.read(dy_at);
            Values sums = groups.sums([&](i64 k, i64) { return slopes[k] * (kind == kLogSoftmax ? 1 : outputs[k]); });
            shape.write(dx_at, groups.map([&](i64 k, i64 g) {
                return kind == kLogSoftmax ? slopes[k] - std::exp(outputs[k]) * sums[g] : outputs[k] * (slopes[k] - sums[g]);
            }));
        };
    });
}

struct Pool : Window {
    enum Mode { kMax, kMean, kMeanWithPadding } mode;

    bool fits(const Tensor& x, const Tensor& y) const {
        return x.sizes.size() == pads.size() + 2 && y.sizes.size() == x.sizes.size() && std::equal(&x.sizes[0], &x.sizes[2], &y.sizes[0]);
    }
    // Calls `visit(output, input, weight)` for each pixel under each window. The weight is the mean's.
    template <class Visit> void for_each(const Tensor& x, const Tensor& y, Visit visit) const {
        std::vector<i64> met = pixels(x, y);
        i64 taps = product(extents), places = product(y.sizes, 2), area = product(x.sizes, 2);
        for (i64 output = 0; output < y.count(); output++) {
            const i64* window = &met[output % places * taps];
            double weight = 1. / (mode == kMeanWithPadding ? taps : taps - std::count(window, window + taps, -1));
            for (i64 tap = 0; tap < taps; tap++)
                if (window[tap] >= 0) visit(output, output / places * area + window[tap], weight);
        }
    }
};
EXPORT(miopenCreatePoolingDescriptor, create_plain<Pool>)
EXPORT(miopenDestroyPoolingDescriptor, destroy<Pool>)
EXPORT(miopenSetPoolingIndexType, nothing)
EXPORT(miopenSetPoolingWorkSpaceIndexMode, nothing)
CALL(miopenSetNdPoolingDescriptor, (Pool* pool, Pool::Mode mode, int rank, int* extents, int* pads, int* strides)) {
    if (rank < 1 || !extents || !pads || !strides) return refused();
    return answer(pool, Pool{{{pads, pads + rank}, {strides, strides + rank}, {}, {extents, extents + rank}}, mode});
}
CALL(miopenPoolingGetWorkSpaceSizeV2, (Pool* pool, Tensor* y, size_t* bytes)) {
    return pool && y ? answer(bytes, pool->mode == Pool::kMax ? y->count() * sizeof(int) : 0) : refused();
}
CALL(miopenPoolingForward, (Handle* handle, Pool* pool, FORWARD, bool notes, int* noted)) {
    return layer(handle, alpha, beta, {x, y}, [&]() -> Work {
        if (!pool || !pool->fits(*x, *y)) return {};
        return [=, pool = *pool, x = *x, y = *y] {
            Values inputs = x.read(x_at), outputs(y.count());
            std::vector<int> picked(y.count(), -1);
            pool.for_each(x, y, [&](i64 to, i64 from, double weight) {
                if (pool.mode != Pool::kMax) outputs[to] += weight * inputs[from];
                else if (picked[to] < 0 || inputs[from] > outputs[to]) outputs[to] = inputs[from], picked[to] = from;
            });
            if (notes && pool.mode == Pool::kMax) std::copy(picked.begin(), picked.end(), checked(noted, y.count()));
            y.write(y_at, outputs);
        };
    });
}
CALL(miopenPoolingBackward, (Handle* handle, Pool* pool, BACKWARD, int* noted)) {
    return layer(handle, alpha, beta, {dy, dx}, [&]() -> Work {
        if (!pool || !pool->fits(*dx, *dy)) return {};
        return [=, pool = *pool, dx = *dx, dy = *dy] {
            Values slopes = dy.read(dy_at), sums(dx.count());
            if (pool.mode == Pool::kMax) checked(noted, dy.count());
            pool.for_each(dx, dy, [&](i64 to, i64 from, double weight) {
                if (pool.mode != Pool::kMax || noted[to] == from) sums[from] += slopes[to] * (pool.mode == Pool::kMax ? 1 : weight);
            });
            dx.write(dx_at, sums);
        };
    });
}

// Local response normalisation across channels: y = x / (k + alpha mean(x x)) ^ beta.
struct Response {
    int width;
    double alpha, beta, k;

    template <class Term> double mean_around(const Tensor& shape, i64 place, Term term) const {
        i64 area = product(shape.sizes, 2), channel = place / area % shape.sizes[1];
        double sum = 0;
        for (i64 near = std::max<i64>(channel - width / 2, 0); near <= std::min(channel + width / 2, shape.sizes[1] - 1); near++)
            sum += term(place + (near - channel) * area);
        return sum / width;
    }
};
EXPORT(miopenCreateLRNDescriptor, create_plain<Response>)
EXPORT(miopenDestroyLRNDescriptor, destroy<Response>)
CALL(miopenSetLRNDescriptor, (Response* response, int is_across_channels, int width, double alpha, double beta, double k)) {
    if (!is_across_channels || width % 2 == 0) lacks("windows within a channel, or of the width", width);
    return answer(response, Response{width, alpha, beta, k});
}
CALL(miopenLRNGetWorkSpaceSize, (Tensor* y, size_t* bytes)) { return y ? answer(bytes, y->count() * width_of(y->type)) : refused(); }
CALL(miopenLRNForward, (Handle* handle, Response* response, FORWARD, bool notes, Address noted)) {
    return layer(handle, alpha, beta, {x, y}, [&]() -> Work {
        if (!response || x->sizes != y->sizes || x->sizes.size() != 4) return {};
        return [=, lrn = *response, shape = *x] {
            Values inputs = shape.read(x_at), bases = inputs, outputs = inputs;
            for (size_t i = 0; i < inputs.size(); i++) {
                bases[i] = lrn.k + lrn.alpha * lrn.mean_around(shape, i, [&](i64 j) { return inputs[j] * inputs[j]; });
                outputs[i] *= std::pow(bases[i], -lrn.beta);
            }
            if (notes) shape.write(noted, bases);
            shape.write(y_at, outputs);
        };
    });
}
CALL(miopenLRNBackward, (Handle* handle, Response* response, BACKWARD, Address noted)) {
    return layer(handle, alpha, beta, {y, dy, x, dx}, [&]() -> Work {
        if (!response || x->sizes != y->sizes || x->sizes.size() != 4) return {};
        return [=, lrn = *response, shape = *x] {
            Values inputs = shape.read(x_at), outputs = shape.read(y_at), slopes = shape.read(dy_at), bases = shape.read(noted), sums = slopes;
            for (size_t i = 0; i < inputs.size(); i++)
                sums[i] = slopes[i] * std::pow(bases[i], -lrn.beta) -
                          2 * lrn.alpha * lrn.beta * inputs[i] * lrn.mean_around(shape, i, [&](i64 j) { return slopes[j] * outputs[j] / bases[j]; });
            shape.write(dx_at, sums);
        };
    });
}

// The statistics of a batch, or those that are given.
struct Normalized : Groups {
    Values inputs, means, variances, inverses;

    Normalized(const Tensor& x, Address x_at, bool is_spatial, double epsilon)
        : Groups(x, [=](size_t axis) { return axis == 1 || (!is_spatial && axis > 1); }), inputs(x.read(x_at)) {
        means = sums([&](i64 k, i64) { return inputs[k] / size(); });
        take(sums([&](i64 k, i64 g) { return std::pow(inputs[k] - means[g], 2) / size(); }), epsilon);
    }
    void take(Values given, double epsilon) {
        inverses = variances = given;
        for (double& each : inverses) each = 1 / std::sqrt(each + epsilon);
    }
    double at(i64 k, i64 g) const { return (inputs[k] - means[g]) * inverses[g]; }
    Values scaled(const Values& scales, const Values& biases) const {
        return map([&](i64 k, i64 g) { return at(k, g) * scales[g] + biases[g]; });
    }
};
bool normalizes(const Tensor& each, const Tensor& x, bool is_spatial) {
    return x.sizes.size() > 1 && each.count() == (is_spatial ? x.sizes[1] : product(x.sizes, 1));
}
#define NORM Handle *handle, int is_spatial, float *alpha, float *beta
#define SCALED TENSOR(x), TENSOR(y), Tensor *each, Address scale, Address bias
CALL(miopenBatchNormalizationForwardTraining, (NORM, SCALED, double factor, Address mean, Address variance, double epsilon, Address saved_mean, Address saved_inverse)) {
    return layer(handle, alpha, beta, {x, y, each}, [&]() -> Work {
        if (x->sizes != y->sizes || !normalizes(*each, *x, is_spatial)) return {};
        return [=, shape = *x, each = *each] {
            Normalized batch(shape, x_at, is_spatial, epsilon);
            auto follow = [&](Address running, const Values& latest, double correction) {
                Values values = each.read(running);
                for (i64 g = 0; g < batch.count; g++) values[g] = values[g] * (1 - factor) + latest[g] * correction * factor;
                each.write(running, values);
            };
            if (mean && variance) follow(mean, batch.means, 1), follow(variance, batch.variances, batch.size() / std::max(batch.size() - 1, 1.));
            if (saved_mean && saved_inverse) each.write(saved_mean, batch.means), each.write(saved_inverse, batch.inverses);
            shape.write(y_at, batch.scaled(each.read(scale), each.read(bias)));
        };
    });
}
CALL(miopenBatchNormalizationForwardInference, (NORM, SCALED, Address mean, Address variance, double epsilon)) {
    return layer(handle, alpha, beta, {x, y, each}, [&]() -> Work {
        if (x->sizes != y->sizes || !normalizes(*each, *x, is_spatial)) return {};
        return [=, shape = *x, each = *each] {
            Normalized batch(shape, x_at, is_spatial, epsilon);
            if (mean && variance) batch.means = each.read(mean), batch.take(each.read(variance), epsilon);
            shape.write(y_at, batch.scaled(each.read(scale), each.read(bias)));
        };
    });
}
CALL(miopenBatchNormalizationBackward, (NORM, float* each_alpha, float* each_beta, TENSOR(x), TENSOR(dy), TENSOR(dx), Tensor* each, Address scale,
                                        Address to_scale, Address to_bias, double epsilon, Address saved_mean, Address saved_inverse)) {
    return layer(handle, alpha, beta, {x, dy, dx, each}, [&]() -> Work {
        if (!each_alpha || !each_beta || *each_alpha != 1 || *each_beta != 0 || x->sizes != dx->sizes || !normalizes(*each, *x, is_spatial)) return {};
        return [=, shape = *x, each = *each] {
            Normalized batch(shape, x_at, is_spatial, epsilon);
            if (saved_mean && saved_inverse) batch.means = each.read(saved_mean), batch.inverses = each.read(saved_inverse);
            Values slopes = shape.read(dy_at), scales = each.read(scale), of_bias = batch.sums([&](i64 k, i64) { return slopes[k]; });
            Values of_scale = batch.sums([&](i64 k, i64 g) { return slopes[k] * batch.at(k, g); });
            shape.write(dx_at, batch.map([&](i64 k, i64 g) {
                return scales[g] * batch.inverses[g] * (slopes[k] - (of_bias[g] + batch.at(k, g) * of_scale[g]) / batch.size());
            }));
            each.write(to_scale, of_scale), each.write(to_bias, of_bias);
        };
    });
}

}  // namespace portkit::libraries::miopen
