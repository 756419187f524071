// MIOpen's convolutions in immediate mode. Each is a product with a matrix that has a column for each place of the
// window, for one image and one group at a time.
#include "miopen.h"

namespace portkit::libraries::miopen {

struct Convolution : Window {
    int groups = 1;
};
enum Pass { kForward, kToData, kToFilter };

void convolve(Pass pass, Convolution convolution, const Tensor& x, Address x_at, const Tensor& w, Address w_at, const Tensor& y, Address y_at) {
    auto operand = [=](Pass makes_it, const Tensor& tensor, Address start) { return pass == makes_it ? Values(tensor.count()) : tensor.read(start); };
    Values images = operand(kToData, x, x_at), filters = operand(kToFilter, w, w_at), results = operand(kForward, y, y_at);
    convolution.extents.assign(w.sizes.begin() + 2, w.sizes.end());
    const std::vector<i64> pixels = convolution.pixels(x, y);
    const i64 taps = product(w.sizes, 2), depth = product(w.sizes, 1), places = product(y.sizes, 2), area = product(x.sizes, 2);
    const i64 channels = w.sizes[1], outputs = w.sizes[0] / convolution.groups;
    Values patches(depth * places);
    for (i64 part = 0; part < x.sizes[0] * convolution.groups; part++) {
        auto with_pixels = [&](auto visit) {
            for (i64 place = 0; place < places; place++)
                for (i64 channel = 0; channel < channels; channel++)
                    for (i64 tap = 0; tap < taps; tap++)
                        if (i64 pixel = pixels[place * taps + tap]; pixel >= 0)
                            visit(patches[place * depth + channel * taps + tap], images[(part * channels + channel) * area + pixel]);
        };
        Matrix columns = matrix(patches.data(), HIP_R_64F, depth, places, depth);
        Matrix filter = matrix(&filters[part % convolution.groups * outputs * depth], HIP_R_64F, depth, outputs, depth);
        Matrix result = matrix(&results[part * outputs * places], HIP_R_64F, places, outputs, places);
        if (pass != kToData) with_pixels([](double& patch, double pixel) { patch = pixel; });
        if (pass == kForward) multiply(1, columns.after(kTransposed), filter, 0, result);
        if (pass == kToFilter) multiply(1, columns, result, 1, filter);
        if (pass == kToData) multiply(1, filter, result.after(kTransposed), 0, columns), with_pixels([](double patch, double& pixel) { pixel += patch; });
    }
    pass == kForward ? y.write(y_at, results) : pass == kToData ? x.write(x_at, images) : w.write(w_at, filters);
}

Result queue_pass(Pass pass, Handle* handle, Convolution* convolution, TENSOR(x), TENSOR(w), TENSOR(y)) {
    const float one = 1, none = 0;
    return layer(handle, &one, &none, {x, w, y}, [&]() -> Work {
        size_t rank = convolution ? convolution->pads.size() + 2 : 0;
        if (rank < 4 || x->sizes.size() != rank || w->sizes.size() != rank || y->sizes.size() != rank) return {};
        if (x->sizes[0] != y->sizes[0] || x->sizes[1] != w->sizes[1] * convolution->groups || y->sizes[1] != w->sizes[0] || w->sizes[0] % convolution->groups) return {};
        return [=, convolution = *convolution, x = *x, w = *w, y = *y] { convolve(pass, convolution, x, x_at, w, w_at, y, y_at); };
    });
}
CALL(miopenConvolutionForwardImmediate, (Handle* handle, TENSOR(w), TENSOR(x), Convolution* convolution, TENSOR(y))) {
    return queue_pass(kForward, handle, convolution, x, x_at, w, w_at, y, y_at);
}
CALL(miopenConvolutionBackwardDataImmediate, (Handle* handle, TENSOR(y), TENSOR(w), Convolution* convolution, TENSOR(x))) {
    return queue_pass(kToData, handle, convolution, x, x_at, w, w_at, y, y_at);
}
CALL(miopenConvolutionBackwardWeightsImmediate, (Handle* handle, TENSOR(y), TENSOR(x), Convolution* convolution, TENSOR(w))) {
    return queue_pass(kToFilter, handle, convolution, x, x_at, w, w_at, y, y_at);
}

struct Solution {
    float time;
    size_t workspace;
    u64 number;
    int algorithm;
};
Result one_solution(Handle*, Tensor*, Tensor*, Convolution*, Tensor*, size_t wanted, size_t* found, Solution* solutions) {
    return wanted ? answer(found, 1) ?: answer(solutions, Solution{0, kWorkspace, 1, 0}) : refused();
}
EXPORT(miopenConvolutionForwardGetSolution, one_solution)
EXPORT(miopenConvolutionBackwardDataGetSolution, one_solution)
EXPORT(miopenConvolutionBackwardWeightsGetSolution, one_solution)

EXPORT(miopenCreateConvolutionDescriptor, create_plain<Convolution>)
EXPORT(miopenDestroyConvolutionDescriptor, destroy<Convolution>)
CALL(miopenSetConvolutionGroupCount, (Convolution* convolution, int groups)) {
    return convolution && groups > 0 ? answer(&convolution->groups, groups) : refused();
}
CALL(miopenInitConvolutionNdDescriptor, (Convolution* convolution, int rank, int* pads, int* strides, int* dilations, int mode)) {
    if (mode) lacks("the mode", mode);
    if (rank < 1 || !pads || !strides || !dilations) return refused();
    return answer(convolution, Convolution{{{pads, pads + rank}, {strides, strides + rank}, {dilations, dilations + rank}}});
}

}  // namespace portkit::libraries::miopen
