// Written by portkit. The raw half types for a unit with code that is written for HIP. An integer initialises their
// bits, as in CUDA, and a _Float16 their value, as in HIP. portkit_half_types.h includes this.
#pragma once

#ifdef __HIP__
typedef _Float16 _Float16_2 __attribute__((ext_vector_type(2)));
#endif

struct PK_LAYOUT(2) __half_raw {
  union {
    unsigned short x;
#ifdef __HIP__
    _Float16 data;
#endif
  };

  __half_raw() = default;
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  PK_HOST_DEVICE constexpr __half_raw(T bits) : x(bits) {}
#ifdef __HIP__
  template <class T, std::enable_if_t<std::is_same_v<T, _Float16>, int> = 0>
  PK_HOST_DEVICE constexpr __half_raw(T value) : data(value) {}
#endif
};

struct PK_LAYOUT(4) __half2_raw {
  union {
    struct {
      unsigned short x, y;
    };
#ifdef __HIP__
    _Float16_2 data;
#endif
  };

  __half2_raw() = default;
  PK_HOST_DEVICE constexpr __half2_raw(__half_raw low, __half_raw high) : x(low.x), y(high.x) {}
#ifdef __HIP__
  template <class T, std::enable_if_t<std::is_same_v<T, _Float16_2>, int> = 0>
  PK_HOST_DEVICE constexpr __half2_raw(T values) : data(values) {}
#endif
};
