// Written by portkit. cuFFT's plans as oneMKL's descriptors. Include portkit_sycl_fft.h, not this.
#pragma once

#include "portkit_sycl_library.h"

#if !__has_include(<oneapi/mkl/dft.hpp>)
#error "cuFFT is ported to oneMKL: compile this with -qmkl, or with the file of flags that `portkit setup sycl` names"
#endif
#include <complex>
#include <oneapi/mkl/dft.hpp>

namespace pk_fft {

namespace dft = ::oneapi::mkl::dft;
using Index = std::int64_t;

// Not 0, as programs take a null work area for a failure to allocate one.
constexpr size_t work_bytes = 16;

// In elements. As in oneMKL, the strides follow an offset, which is 0.
struct Layout {
  std::vector<Index> strides;
  Index distance;

  bool operator!=(const Layout& other) const { return strides != other.strides || distance != other.distance; }
};

inline Layout embedded(const std::vector<Index>& extents, Index stride) {
  std::vector<Index> strides(extents.size() + 1);
  for (size_t axis = extents.size(); axis; --axis) strides[axis] = std::exchange(stride, stride * extents[axis - 1]);
  return {strides, stride};
}

struct Shape {
  std::vector<Index> lengths;
  cufftType type;
  Index batch;
  std::optional<Layout> input, output;
  // Halves or bfloat16s, which are transformed as floats.
  std::optional<cudaDataType> narrow;

  bool is_real() const { return type != CUFFT_C2C && type != CUFFT_Z2Z; }
  bool starts_real() const { return type == CUFFT_R2C || type == CUFFT_D2Z; }

  // By default a real transform keeps half of the last axis, and in place its real rows are padded to that size.
  Layout layout(bool of_input, bool is_in_place) const {
    if (const auto& given = of_input ? input : output) return *given;
    std::vector<Index> extents = lengths;
    const Index half = lengths.back() / 2 + 1;
    if (is_real()) extents.back() = of_input != starts_real() ? half : is_in_place ? 2 * half : lengths.back();
    return embedded(extents, 1);
  }

  cufftResult status() const {
    const cufftType types[] = {CUFFT_C2C, CUFFT_R2C, CUFFT_C2R, CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D};
    if (lengths.empty() || *std::min_element(lengths.begin(), lengths.end()) < 1 || batch < 1) return CUFFT_INVALID_SIZE;
    return std::count(std::begin(types), std::end(types), type) ? CUFFT_SUCCESS : CUFFT_INVALID_TYPE;
  }
};

inline Shape dense(std::vector<Index> lengths, cufftType type, Index batch = 1) { return {lengths, type, batch}; }

template <class I>
Shape laid_out(int rank, const I* n, const I* inembed, I istride, I idist, const I* onembed, I ostride, I odist, cufftType type,
               I batch) {
  if (rank < 1 || rank > 3 || !n) return {};
  Shape shape{{n, n + rank}, type, batch};
  if (inembed && onembed) {
    shape.input = {embedded({inembed, inembed + rank}, istride).strides, idist};
    shape.output = {embedded({onembed, onembed + rank}, ostride).strides, odist};
  }
  return shape;
}

inline cufftType type_of(cudaDataType input, cudaDataType output) {
  if (output == CUDA_C_32F) return input == output ? CUFFT_C2C : input == CUDA_R_32F ? CUFFT_R2C : cufftType();
  if (output == CUDA_C_64F) return input == output ? CUFFT_Z2Z : input == CUDA_R_64F ? CUFFT_D2Z : cufftType();
  return input == CUDA_C_32F && output == CUDA_R_32F ? CUFFT_C2R : input == CUDA_C_64F && output == CUDA_R_64F ? CUFFT_Z2D : cufftType();
}

inline Shape typed(Shape shape, cudaDataType input, cudaDataType output) {
  for (const auto& [real, complex] : {std::pair(CUDA_R_16F, CUDA_C_16F), std::pair(CUDA_R_16BF, CUDA_C_16BF)}) {
    if ((input != real && input != complex) || (output != real && output != complex)) continue;
    shape.narrow = real;
    input = input == real ? CUDA_R_32F : CUDA_C_32F, output = output == real ? CUDA_R_32F : CUDA_C_32F;
  }
  return shape.type = type_of(input, output), shape;
}

struct Convert {
  cudaDataType type;
  pk_u16* narrow;
  float* wide;
  bool widens;

  void operator()(Index i) const {
    if (widens) wide[i] = pk_detail::load_real(type, narrow + i);
    else pk_detail::store_real(type, narrow + i, wide[i]);
  }
};

using Transform = std::function<sycl::event(void* input, void* output)>;

template <class Real, dft::domain Domain>
Transform commit(sycl::queue& queue, const Shape& shape, bool is_forward, bool is_in_place) {
  using Complex = std::complex<Real>;
  using Signal = std::conditional_t<Domain == dft::domain::REAL, Real, Complex>;
  using Descriptor = dft::descriptor<sizeof(Real) == 4 ? dft::precision::SINGLE : dft::precision::DOUBLE, Domain>;
  using dft::config_param;
  // It must outlive the transforms that were submitted with it.
  const std::shared_ptr<Descriptor> plan(new Descriptor(shape.lengths), [queue](Descriptor* old) mutable { queue.wait(), delete old; });
  const Layout signal = shape.layout(is_forward, is_in_place), spectrum = shape.layout(!is_forward, is_in_place);
  plan->set_value(config_param::PLACEMENT, is_in_place ? dft::config_value::INPLACE : dft::config_value::NOT_INPLACE);
  plan->set_value(config_param::FWD_STRIDES, signal.strides);
  plan->set_value(config_param::BWD_STRIDES, spectrum.strides);
  if (shape.batch > 1) {
    plan->set_value(config_param::NUMBER_OF_TRANSFORMS, shape.batch);
    plan->set_value(config_param::FWD_DISTANCE, signal.distance);
    plan->set_value(config_param::BWD_DISTANCE, spectrum.distance);
  }
  plan->commit(queue);
  return [=](void* input, void* output) mutable {
    return pk_detail::in_sequence(queue, [&](const std::vector<sycl::event>& earlier) {
      if (is_in_place)
        return is_forward ? dft::compute_forward(*plan, (Signal*)input, earlier) : dft::compute_backward(*plan, (Signal*)input, earlier);
      return is_forward ? dft::compute_forward(*plan, (Signal*)input, (Complex*)output, earlier)
                        : dft::compute_backward(*plan, (Complex*)input, (Signal*)output, earlier);
    });
  };
}

// A descriptor is bound to a queue, a direction and a placement, of which a plan learns only when it is executed.
class Transforms {
  struct Committed {
    sycl::queue queue;
    bool is_forward, is_in_place;
    Transform transform;
  };
  std::vector<Committed> committed_;

  const Transform& find(sycl::queue& queue, bool is_forward, bool is_in_place) {
    for (const Committed& one : committed_) {
      if (one.queue == queue && one.is_forward == is_forward && one.is_in_place == is_in_place) return one.transform;
    }
    const auto make = shape.is_real() ? (is_double() ? commit<double, dft::domain::REAL> : commit<float, dft::domain::REAL>)
                                      : (is_double() ? commit<double, dft::domain::COMPLEX> : commit<float, dft::domain::COMPLEX>);
    committed_.push_back({queue, is_forward, is_in_place, make(queue, shape, is_forward, is_in_place)});
    return committed_.back().transform;
  }

  bool is_double() const { return shape.type >= CUFFT_Z2Z; }

  // In place, oneMKL needs each row of the result to start where that of the input does.
  bool rows_coincide() const {
    const Layout input = shape.layout(true, true), output = shape.layout(false, true);
    if (!shape.is_real()) return !(input != output);
    Layout real = shape.starts_real() ? input : output, complex = shape.starts_real() ? output : input;
    for (size_t axis = 1; axis < shape.lengths.size(); ++axis) complex.strides[axis] *= 2;
    complex.distance = shape.batch > 1 ? 2 * complex.distance : real.distance;
    return real.strides.back() == 1 && !(real != complex);
  }

  // How many real numbers lie between the first element and the end of the last.
  size_t span(bool of_input, bool is_in_place) const {
    const Layout layout = shape.layout(of_input, is_in_place);
    const bool holds_reals = shape.is_real() && of_input == shape.starts_real();
    std::vector<Index> lengths = shape.lengths;
    if (shape.is_real() && !holds_reals) lengths.back() = lengths.back() / 2 + 1;
    Index last = (shape.batch - 1) * layout.distance;
    for (size_t axis = 0; axis < lengths.size(); ++axis) last += (lengths[axis] - 1) * layout.strides[axis + 1];
    return (last + 1) * (holds_reals ? 1 : 2);
  }

  sycl::event run_wide(sycl::queue& queue, void* input, void* output, bool is_forward) {
    if (input != output || rows_coincide()) return find(queue, is_forward, input == output)(input, output);
    const size_t bytes = span(true, true) * (is_double() ? 8 : 4);
    const pk_detail::Scratch<std::complex<double>> copy(queue, bytes / 16 + 1);
    queue.memcpy(copy.get(), input, bytes);
    return find(queue, is_forward, false)(copy.get(), output);
  }

 public:
  const Shape shape;

  explicit Transforms(const Shape& shape) : shape(shape) {}

  sycl::event run(sycl::queue& queue, void* input, void* output, bool is_forward) {
    if (!shape.narrow) return run_wide(queue, input, output, is_forward);
    const bool is_in_place = input == output;
    const size_t read = span(true, is_in_place), written = span(false, is_in_place);
    const pk_detail::Scratch<float> source(queue, std::max(read, written)), apart(queue, written);
    float* const target = is_in_place ? source.get() : apart.get();
    const auto convert = [&](void* narrow, float* wide, size_t count, bool widens) {
      return pk_detail::each_index(queue, count, Convert{*shape.narrow, static_cast<pk_u16*>(narrow), wide, widens});
    };
    // The gaps between the results keep what they held.
    convert(output, target, written, true), convert(input, source.get(), read, true);
    run_wide(queue, source.get(), target, is_forward);
    return convert(output, target, written, false);
  }
};

struct Plan {
  pk_stream_t stream = nullptr;
  std::shared_ptr<Transforms> transforms;
};

inline std::map<cufftHandle, Plan>& plans() {
  static auto& known = *new std::map<cufftHandle, Plan>;
  return known;
}

template <class Use>
cufftResult with_plan(cufftHandle handle, Use use) {
  const std::lock_guard<std::recursive_mutex> held(pk_detail::runtime_lock);
  const auto found = plans().find(handle);
  return found == plans().end() ? CUFFT_INVALID_PLAN : use(found->second);
}

inline cufftResult check(cufftHandle handle) { return with_plan(handle, [](Plan&) { return CUFFT_SUCCESS; }); }
inline cufftResult destroy(cufftHandle handle) { return with_plan(handle, [&](Plan&) { return plans().erase(handle), CUFFT_SUCCESS; }); }
inline cufftResult set_stream(cufftHandle handle, pk_stream_t stream) {
  return with_plan(handle, [&](Plan& plan) { return plan.stream = stream, CUFFT_SUCCESS; });
}

inline cufftResult estimate(const Shape& shape, size_t* bytes) {
  if (bytes) *bytes = work_bytes;
  return shape.status();
}
inline cufftResult make(cufftHandle handle, const Shape& shape, size_t* bytes) {
  return with_plan(handle, [&](Plan& plan) {
    if (!shape.status()) plan.transforms = std::make_shared<Transforms>(shape);
    return estimate(shape, bytes);
  });
}

inline cufftResult create(cufftHandle* handle) {
  const std::lock_guard<std::recursive_mutex> held(pk_detail::runtime_lock);
  static cufftHandle last = 0;
  return handle ? (plans()[*handle = ++last], CUFFT_SUCCESS) : CUFFT_INVALID_VALUE;
}
inline cufftResult create(cufftHandle* handle, const Shape& shape) {
  const cufftResult status = shape.status() ? shape.status() : create(handle);
  return status ? status : make(*handle, shape, nullptr);
}

inline cufftResult execute(cufftHandle handle, void* input, void* output, int sign, std::optional<cufftType> type) {
  return with_plan(handle, [&](Plan& plan) {
    const std::shared_ptr<Transforms> transforms = plan.transforms;
    if (!transforms || type.value_or(transforms->shape.type) != transforms->shape.type) return CUFFT_INVALID_PLAN;
    const Shape& shape = transforms->shape;
    if (!input || !output || (!shape.is_real() && sign != CUFFT_FORWARD && sign != CUFFT_INVERSE)) return CUFFT_INVALID_VALUE;
    const bool is_forward = shape.is_real() ? shape.starts_real() : sign == CUFFT_FORWARD;
    const auto work = [=](sycl::queue& queue) { return transforms->run(queue, input, output, is_forward); };
    return pk_detail::submit_to_library("cuFFT", plan.stream, work) ? CUFFT_EXEC_FAILED : CUFFT_SUCCESS;
  });
}

}  // namespace pk_fft
