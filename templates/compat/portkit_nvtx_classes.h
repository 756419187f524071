// Written by portkit. NVTX's classes for C++, which do nothing, as its calls do.
#pragma once

#include "portkit_nvtx.h"

namespace nvtx3 {
namespace pk_detail {

// Each name is a type of its own, made from anything.
template <int Name, class Domain = void>
struct Ignoring {
  template <class... Arguments>
  constexpr Ignoring(const Arguments&...) {}
  template <class... Tags>
  static const Ignoring& get() {
    static const Ignoring only;
    return only;
  }
};

}  // namespace pk_detail

struct domain {
  struct global {};
  template <class = global>
  static domain get() { return {}; }
  operator nvtxDomainHandle_t() const { return nullptr; }
};

using rgb = pk_detail::Ignoring<0>;
using argb = pk_detail::Ignoring<1>;
using color = pk_detail::Ignoring<2>;
using category = pk_detail::Ignoring<3>;
using message = pk_detail::Ignoring<4>;
using payload = pk_detail::Ignoring<5>;
using event_attributes = pk_detail::Ignoring<6>;
using range_handle = pk_detail::Ignoring<7>;
template <class Domain = domain::global> using named_category_in = pk_detail::Ignoring<8, Domain>;
template <class Domain = domain::global> using registered_string_in = pk_detail::Ignoring<9, Domain>;
template <class Domain = domain::global> using unique_range_in = pk_detail::Ignoring<10, Domain>;
// Its destructor keeps a range from counting as an unused variable.
template <class Domain = domain::global>
struct scoped_range_in {
  template <class... Arguments>
  explicit scoped_range_in(const Arguments&...) {}
  ~scoped_range_in() {}
};
using named_category = named_category_in<>;
using registered_string = registered_string_in<>;
using unique_range = unique_range_in<>;
using scoped_range = scoped_range_in<>;

template <class = domain::global, class... Arguments> void mark_in(const Arguments&...) {}
template <class = domain::global, class... Arguments> range_handle start_range_in(const Arguments&...) { return {}; }
template <class = domain::global> void end_range_in(range_handle) {}
template <class... Arguments> void mark(const Arguments&...) {}
template <class... Arguments> range_handle start_range(const Arguments&...) { return {}; }
inline void end_range(range_handle) {}

}  // namespace nvtx3

#define NVTX3_FUNC_RANGE() ((void)0);
#define NVTX3_FUNC_RANGE_IN(Domain) ((void)0);
#define NVTX3_FUNC_RANGE_IF(condition) ((void)(condition));
#define NVTX3_FUNC_RANGE_IF_IN(Domain, condition) ((void)(condition));
