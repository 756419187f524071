// Written by portkit. Thrust's iterators, and its pointers and references to device memory.
#pragma once

#include <iostream>
#include <system_error>

#include "portkit_sycl_memory.h"
#include "portkit_sycl_thrust_functional.h"

namespace thrust {

struct host_system_tag {};
struct device_system_tag {};
struct any_system_tag {};
struct random_access_traversal_tag {};
struct use_default {};

template <class Iterator, class = void>
struct iterator_system { using type = host_system_tag; };
template <class Iterator>
struct iterator_system<Iterator, std::void_t<typename Iterator::pk_system>> { using type = typename Iterator::pk_system; };
template <class Iterator>
struct iterator_system<std::reverse_iterator<Iterator>> : iterator_system<Iterator> {};
template <class Iterator> struct iterator_value { using type = typename std::iterator_traits<Iterator>::value_type; };
template <class Iterator> struct iterator_reference { using type = typename std::iterator_traits<Iterator>::reference; };
template <class Iterator> struct iterator_difference { using type = typename std::iterator_traits<Iterator>::difference_type; };
template <class Iterator> using iterator_system_t = typename iterator_system<Iterator>::type;
template <class Iterator> using iterator_value_t = typename iterator_value<Iterator>::type;
template <class Iterator> using iterator_reference_t = typename iterator_reference<Iterator>::type;
template <class Iterator> using iterator_difference_t = typename iterator_difference<Iterator>::type;

using std::error_category, std::error_code, std::system_error;
inline const std::error_category& cuda_category() {
  static const struct : std::error_category {
    const char* name() const noexcept override { return "cuda"; }
    std::string message(int code) const override { return pk_getErrorName(pk_error_t(code)) + (": " + std::string(pk_getErrorString(pk_error_t(code)))); }
  } category;
  return category;
}

template <class T> class device_ptr;
template <class T> class universal_ptr;
template <class T> class device_reference;

}  // namespace thrust

// What oneDPL is given. It calls its own algorithms unqualified, and would find Thrust's through a type's template
// arguments, which a member class hides.
namespace pk_opaque {

template <class T>
struct Of {
  // Room for a T, which needs no constructor and may be copied as bytes, as CUDA copies it.
  struct Cell {
    alignas(T) char bytes[sizeof(T)];

    static PK_DEVICE Cell of(const T& value) {
      Cell cell;
      return __builtin_memcpy(cell.bytes, static_cast<const void*>(__builtin_addressof(value)), sizeof(T)), cell;
    }
    PK_DEVICE T& get() const { return *const_cast<T*>(reinterpret_cast<const T*>(bytes)); }
  };
  struct Function {
    T call;

    template <class A, class B>
    PK_DEVICE auto operator()(const A& a, const B& b) const { return call(a, b); }
  };
};

// For a type that is trivial to copy, a scan adds kernels that a CPU's driver takes minutes to build, and never runs.
template <class Cell>
struct Scanned : Cell {
  Scanned() = default;
  Scanned(const Cell& cell) : Cell(cell) {}
  ~Scanned() {}
};

}  // namespace pk_opaque

template <class Cell> struct sycl::is_device_copyable<pk_opaque::Scanned<Cell>> : std::true_type {};

namespace pk_thrust {

using Index = std::ptrdiff_t;
template <class Iterator> using Value = std::remove_cv_t<thrust::iterator_value_t<Iterator>>;
template <class Given, class Usual> using Or = std::conditional_t<std::is_same_v<Given, thrust::use_default>, Usual, Given>;

template <class System, class... Iterators>
constexpr bool is_any_on = (std::is_same_v<thrust::iterator_system_t<Iterators>, System> || ...);
template <class... Iterators>
using SystemOf = std::conditional_t<is_any_on<thrust::device_system_tag, Iterators...>, thrust::device_system_tag,
                 std::conditional_t<is_any_on<thrust::host_system_tag, Iterators...>, thrust::host_system_tag, thrust::any_system_tag>>;

inline void check(pk_error_t error) {
  if (error) throw std::system_error(error, thrust::cuda_category());
}

template <class T> using Cell = typename pk_opaque::Of<T>::Cell;

// An iterator can be assigned to, and a lambda cannot.
template <class Function>
struct Held {
  mutable Function function;

  Held(const Function& function = {}) : function(function) {}
  Held(const Held&) = default;
  Held& operator=(const Held& other) {
    if (this != &other) function.~Function(), new (&function) Function(other.function);
    return *this;
  }
};

// What an algorithm's functions get for an element: a plain reference in place of each to device memory.
template <class T> PK_DEVICE T raw(T&& element) { return static_cast<T&&>(element); }
template <class T> PK_DEVICE T& raw(thrust::device_reference<T>&& element) { return *(&element).get(); }
template <class... T>
PK_DEVICE auto raw(std::tuple<T...>&& elements) {
  return std::apply([](auto&&... each) { return std::tuple<decltype(raw(static_cast<T&&>(each)))...>(raw(static_cast<T&&>(each))...); }, elements);
}

template <class T, class = void> constexpr bool is_iterator = false;
template <class T>
constexpr bool is_iterator<T, std::void_t<typename std::iterator_traits<T>::iterator_category>> = !std::is_function_v<std::remove_pointer_t<T>>;

template <class Iterator> constexpr bool is_contiguous = std::is_pointer_v<Iterator>;
template <class T> constexpr bool is_contiguous<thrust::device_ptr<T>> = true;
template <class T> constexpr bool is_contiguous<thrust::universal_ptr<T>> = true;
#ifdef __GLIBCXX__
template <class T, class Range> constexpr bool is_contiguous<__gnu_cxx::__normal_iterator<T*, Range>> = true;
#endif

template <class Iterator, class Tag>
constexpr bool is_at_least = std::is_base_of_v<Tag, typename std::iterator_traits<Iterator>::iterator_category>;

// One that can only be written, such as a back_inserter, is written in order.
template <class Iterator>
PK_DEVICE Iterator past(Iterator first, Index count) {
  if constexpr (is_at_least<Iterator, std::random_access_iterator_tag>) first += count;
  else if constexpr (is_at_least<Iterator, std::forward_iterator_tag>) std::advance(first, count);
  else static_assert(is_at_least<Iterator, std::output_iterator_tag>, "an iterator that can be read only once serves thrust::copy alone");
  return first;
}
template <class Iterator>
PK_DEVICE decltype(auto) at(const Iterator& first, Index i) {
  if constexpr (is_at_least<Iterator, std::forward_iterator_tag>) return raw(*past(first, i));
  else return past(first, i);
}

// Calls `write` with what is assigned to it.
template <class Write>
struct Sink {
  mutable Write write;

  template <class T>
  const Sink& operator=(const T& value) const { return write(value), *this; }
};
struct Anything {
  Anything() = default;
  template <class T> Anything(const T&) {}
};

}  // namespace pk_thrust

namespace thrust {

class iterator_core_access {
 public:
  template <class I> static PK_DEVICE decltype(auto) dereference(const I& i) { return i.dereference(); }
  template <class I, class D> static PK_DEVICE void advance(I& i, D count) { i.advance(count); }
  template <class I> static PK_DEVICE auto distance(const I& from, const I& to) { return from.distance_to(to); }
};

template <class Derived, class Value, class System, class Traversal, class Reference, class Difference = std::ptrdiff_t>
class iterator_facade {
  using Access = iterator_core_access;
  Derived& self() { return static_cast<Derived&>(*this); }
  const Derived& self() const { return static_cast<const Derived&>(*this); }

 public:
  using value_type = std::remove_cv_t<Value>;
  using reference = Reference;
  using pointer = void;
  using difference_type = Difference;
  using iterator_category = std::random_access_iterator_tag;
  using pk_system = System;

  Reference operator*() const { return Access::dereference(self()); }
  Reference operator[](Difference i) const { return *(self() + i); }
  Derived& operator+=(Difference count) { return Access::advance(self(), count), self(); }
  Derived& operator-=(Difference count) { return *this += -count; }
  Derived& operator++() { return *this += 1; }
  Derived& operator--() { return *this += -1; }
  Derived operator++(int) { return ++*this - 1; }
  Derived operator--(int) { return --*this + 1; }
  Derived operator+(Difference count) const { return Derived(self()) += count; }
  Derived operator-(Difference count) const { return *this + -count; }
  friend Derived operator+(Difference count, const Derived& a) { return a + count; }
  friend Difference operator-(const Derived& a, const Derived& b) { return Access::distance(b, a); }
  friend bool operator==(const Derived& a, const Derived& b) { return a - b == 0; }
  friend bool operator!=(const Derived& a, const Derived& b) { return a - b != 0; }
  friend bool operator<(const Derived& a, const Derived& b) { return a - b < 0; }
  friend bool operator>(const Derived& a, const Derived& b) { return a - b > 0; }
  friend bool operator<=(const Derived& a, const Derived& b) { return a - b <= 0; }
  friend bool operator>=(const Derived& a, const Derived& b) { return a - b >= 0; }
};

}  // namespace thrust

namespace pk_thrust {

// A number serves as the base of an iterator that only counts.
template <class Base, class = void>
struct BaseTraits : std::iterator_traits<Base> {};
template <class Base>
struct BaseTraits<Base, std::enable_if_t<std::is_arithmetic_v<Base>>> {
  using value_type = Base;
  using reference = Base;
};

}  // namespace pk_thrust

namespace thrust {

template <class Derived, class Base, class Value = use_default, class System = use_default, class Traversal = use_default,
          class Reference = use_default, class Difference = use_default>
class iterator_adaptor
    : public iterator_facade<Derived, pk_thrust::Or<Value, typename pk_thrust::BaseTraits<Base>::value_type>,
                             pk_thrust::Or<System, iterator_system_t<Base>>, Traversal,
                             pk_thrust::Or<Reference, typename pk_thrust::BaseTraits<Base>::reference>,
                             pk_thrust::Or<Difference, std::ptrdiff_t>> {
  friend class iterator_core_access;
  Base base_{};

  typename iterator_adaptor::reference dereference() const {
    if constexpr (std::is_arithmetic_v<Base>) return base_;
    else return *base_;
  }
  void advance(std::ptrdiff_t count) { base_ += count; }
  std::ptrdiff_t distance_to(const iterator_adaptor& other) const {
    if constexpr (std::is_integral_v<Base>) return size_t(other.base_) - size_t(base_);
    else return other.base_ - base_;
  }

 protected:
  Base& base_reference() { return base_; }
  const Base& base_reference() const { return base_; }

 public:
  using base_type = Base;

  iterator_adaptor() = default;
  explicit iterator_adaptor(const Base& base) : base_(base) {}
  const Base& base() const { return base_; }
};

// On the host, each read and each write is a copy.
template <class T>
class device_reference {
  T* address_;

 public:
  using value_type = std::remove_const_t<T>;

  explicit device_reference(const device_ptr<T>& address) : address_(address.get()) {}
  device_reference(const device_reference&) = default;
  template <class U, class = std::enable_if_t<std::is_convertible_v<U*, T*>>>
  device_reference(const device_reference<U>& other) : address_((&other).get()) {}
  device_ptr<T> operator&() const { return device_ptr<T>(address_); }

  operator value_type() const {
#ifdef __SYCL_DEVICE_ONLY__
    return *address_;
#else
    pk_thrust::Cell<value_type> cell;
    return pk_thrust::check(pk_memcpy(&cell, address_, sizeof cell, pk_memcpyDefault)), cell.get();
#endif
  }
  const device_reference& operator=(const value_type& value) const {
#ifdef __SYCL_DEVICE_ONLY__
    *address_ = value;
#else
    pk_thrust::check(pk_memcpy(address_, std::addressof(value), sizeof value, pk_memcpyDefault));
#endif
    return *this;
  }
  const device_reference& operator=(const device_reference& other) const { return *this = value_type(other); }
  template <class U>
  const device_reference& operator=(const device_reference<U>& other) const { return *this = value_type(U(other)); }

#define PK_IN_PLACE(sign)                                                  \
  const device_reference& operator sign(const value_type& operand) const { \
    value_type value = *this;                                              \
    return value sign operand, *this = value;                              \
  }
  PK_IN_PLACE(+=) PK_IN_PLACE(-=) PK_IN_PLACE(*=) PK_IN_PLACE(/=) PK_IN_PLACE(%=)
  PK_IN_PLACE(&=) PK_IN_PLACE(|=) PK_IN_PLACE(^=) PK_IN_PLACE(<<=) PK_IN_PLACE(>>=)
#undef PK_IN_PLACE
  const device_reference& operator++() const { return *this += 1; }
  const device_reference& operator--() const { return *this -= 1; }
  value_type operator++(int) const {
    const value_type old = *this;
    return *this = old + 1, old;
  }
  value_type operator--(int) const {
    const value_type old = *this;
    return *this = old - 1, old;
  }

  void swap(device_reference other) const {
    const value_type kept = *this;
    *this = other, other = kept;
  }
  friend std::ostream& operator<<(std::ostream& out, const device_reference& element) { return out << value_type(element); }
};
template <class T> void swap(device_reference<T> a, device_reference<T> b) { a.swap(b); }

#define PK_POINTER(name, Reference, element)                                                                            \
  template <class T>                                                                                                    \
  class name : public iterator_facade<name<T>, T, device_system_tag, random_access_traversal_tag, Reference> {          \
    friend class iterator_core_access;                                                                                  \
    T* address_ = nullptr;                                                                                              \
                                                                                                                        \
    Reference dereference() const { return element; }                                                                   \
    void advance(std::ptrdiff_t count) { address_ += count; }                                                           \
    std::ptrdiff_t distance_to(const name& other) const { return (const Sized*)other.address_ - (const Sized*)address_; } \
    using Sized = std::conditional_t<std::is_void_v<T>, char, T>;                                                       \
                                                                                                                        \
   public:                                                                                                              \
    using element_type = T;                                                                                             \
                                                                                                                        \
    name() = default;                                                                                                   \
    name(std::nullptr_t) {}                                                                                             \
    template <class U>                                                                                                  \
    explicit name(U* address) : address_(static_cast<T*>(address)) {}                                                   \
    template <class U, class = std::enable_if_t<std::is_convertible_v<U*, T*> || std::is_void_v<U>>>                    \
    name(const name<U>& other) : address_(static_cast<T*>(other.get())) {}                                              \
    T* get() const { return address_; }                                                                                 \
    T* operator->() const { return address_; }                                                                          \
    const name& base() const { return *this; }                                                                          \
    explicit operator bool() const { return address_; }                                                                 \
    friend std::ostream& operator<<(std::ostream& out, const name& pointer) { return out << (const void*)pointer.address_; } \
  };                                                                                                                    \
  template <class T> T* raw_pointer_cast(const name<T>& pointer) { return pointer.get(); }
PK_POINTER(device_ptr, device_reference<T>, device_reference<T>(*this))
PK_POINTER(universal_ptr, T&, *address_)
#undef PK_POINTER

template <class T> T* raw_pointer_cast(T* pointer) { return pointer; }
template <class T> device_ptr<T> device_pointer_cast(T* pointer) { return device_ptr<T>(pointer); }
template <class T> device_ptr<T> device_pointer_cast(const device_ptr<T>& pointer) { return pointer; }
template <class T> T& raw_reference_cast(T& element) { return element; }
template <class T> T& raw_reference_cast(device_reference<T> element) { return *(&element).get(); }

template <class T, class System = use_default, class Traversal = use_default, class Difference = use_default>
struct counting_iterator : iterator_adaptor<counting_iterator<T, System, Traversal, Difference>, T, use_default, pk_thrust::Or<System, any_system_tag>> {
  counting_iterator() = default;
  explicit counting_iterator(T first) : counting_iterator::iterator_adaptor(first) {}
};

template <class T, class Count = use_default, class System = use_default>
struct constant_iterator : iterator_adaptor<constant_iterator<T, Count, System>, std::ptrdiff_t, T, pk_thrust::Or<System, any_system_tag>, use_default, T> {
  T constant{};

  constant_iterator() = default;
  explicit constant_iterator(const T& constant, std::ptrdiff_t place = 0) : constant_iterator::iterator_adaptor(place), constant(constant) {}
  const T& value() const { return constant; }
  T dereference() const { return constant; }
};

template <class System = use_default>
struct discard_iterator : iterator_adaptor<discard_iterator<System>, std::ptrdiff_t, pk_thrust::Anything, pk_thrust::Or<System, any_system_tag>, use_default, pk_thrust::Anything> {
  discard_iterator(std::ptrdiff_t place = 0) : discard_iterator::iterator_adaptor(place) {}
};

}  // namespace thrust

namespace pk_thrust {

template <class Iterator>
using Operand = std::conditional_t<std::is_reference_v<thrust::iterator_reference_t<Iterator>>, thrust::iterator_reference_t<Iterator>, Value<Iterator>>;
// A reference can only be to an element that lies in memory.
template <class Function, class Iterator, class Result = std::invoke_result_t<Function&, Operand<Iterator>>>
using Transformed = std::conditional_t<std::is_lvalue_reference_v<Result> && std::is_reference_v<Operand<Iterator>>, Result, std::decay_t<Result>>;

template <class Function, class Iterator>
struct WriteThrough {
  Function function;
  Iterator place;

  template <class T>
  void operator()(const T& value) { *place = function(value); }
};
template <class Function>
struct WriteAt {
  Function function;
  Index place;

  template <class T>
  void operator()(const T& value) { function(place, value); }
};
template <class Read, class Write, class Iterator>
struct BothWays {
  using value_type = std::decay_t<std::invoke_result_t<Read&, Value<Iterator>>>;
  mutable Read read;
  mutable WriteThrough<Write, Iterator> write;

  operator value_type() const { return read(Value<Iterator>(*write.place)); }
  const BothWays& operator=(const value_type& value) const { return write(value), *this; }
  const BothWays& operator=(const BothWays& other) const { return *this = value_type(other); }
};

}  // namespace pk_thrust

namespace thrust {

template <class Function, class Iterator, class Reference = use_default, class Value = use_default>
struct transform_iterator
    : iterator_adaptor<transform_iterator<Function, Iterator, Reference, Value>, Iterator,
                       pk_thrust::Or<Value, std::decay_t<pk_thrust::Or<Reference, pk_thrust::Transformed<Function, Iterator>>>>,
                       use_default, use_default, pk_thrust::Or<Reference, pk_thrust::Transformed<Function, Iterator>>> {
  pk_thrust::Held<Function> held;

  transform_iterator() = default;
  transform_iterator(const Iterator& base, const Function& function = {}) : transform_iterator::iterator_adaptor(base), held(function) {}
  Function functor() const { return held.function; }
  typename transform_iterator::reference dereference() const {
    pk_thrust::Operand<Iterator> operand = *this->base();
    return held.function(static_cast<pk_thrust::Operand<Iterator>&&>(operand));
  }
};

template <class Function, class Iterator>
struct transform_output_iterator : iterator_adaptor<transform_output_iterator<Function, Iterator>, Iterator, use_default, use_default, use_default,
                                                    pk_thrust::Sink<pk_thrust::WriteThrough<Function, Iterator>>> {
  pk_thrust::Held<Function> held;

  transform_output_iterator(const Iterator& base, const Function& function) : transform_output_iterator::iterator_adaptor(base), held(function) {}
  typename transform_output_iterator::reference dereference() const { return {{held.function, this->base()}}; }
};

template <class Read, class Write, class Iterator>
struct transform_input_output_iterator
    : iterator_adaptor<transform_input_output_iterator<Read, Write, Iterator>, Iterator, typename pk_thrust::BothWays<Read, Write, Iterator>::value_type,
                       use_default, use_default, pk_thrust::BothWays<Read, Write, Iterator>> {
  pk_thrust::Held<Read> read;
  pk_thrust::Held<Write> write;

  transform_input_output_iterator(const Iterator& base, const Read& read, const Write& write)
      : transform_input_output_iterator::iterator_adaptor(base), read(read), write(write) {}
  pk_thrust::BothWays<Read, Write, Iterator> dereference() const { return {read.function, {write.function, this->base()}}; }
};

template <class Function>
struct tabulate_output_iterator : iterator_adaptor<tabulate_output_iterator<Function>, std::ptrdiff_t, pk_thrust::Anything, any_system_tag, use_default,
                                                   pk_thrust::Sink<pk_thrust::WriteAt<Function>>> {
  pk_thrust::Held<Function> held;

  tabulate_output_iterator(const Function& function = {}) : held(function) {}
  typename tabulate_output_iterator::reference dereference() const { return {{held.function, this->base()}}; }
};

template <class Elements, class Places>
struct permutation_iterator : iterator_adaptor<permutation_iterator<Elements, Places>, Places, iterator_value_t<Elements>,
                                               pk_thrust::SystemOf<Elements, Places>, use_default, iterator_reference_t<Elements>> {
  Elements elements{};

  permutation_iterator() = default;
  permutation_iterator(const Elements& elements, const Places& places) : permutation_iterator::iterator_adaptor(places), elements(elements) {}
  iterator_reference_t<Elements> dereference() const { return *(elements + pk_thrust::Value<Places>(*this->base())); }
};

template <class Tuple> struct zip_iterator;
template <class... Iterators>
struct zip_iterator<tuple<Iterators...>>
    : iterator_facade<zip_iterator<tuple<Iterators...>>, tuple<pk_thrust::Value<Iterators>...>, pk_thrust::SystemOf<Iterators...>,
                      random_access_traversal_tag, tuple<iterator_reference_t<Iterators>...>> {
  using iterator_tuple = tuple<Iterators...>;
  iterator_tuple parts;

  zip_iterator() = default;
  zip_iterator(const iterator_tuple& parts) : parts(parts) {}
  template <class... Others, class = std::enable_if_t<std::is_convertible_v<tuple<Others...>, iterator_tuple>>>
  zip_iterator(const zip_iterator<tuple<Others...>>& other) : parts(other.parts) {}
  const iterator_tuple& get_iterator_tuple() const { return parts; }
  auto dereference() const { return std::apply([](const auto&... each) { return typename zip_iterator::reference(*each...); }, parts); }
  void advance(std::ptrdiff_t count) { std::apply([=](auto&... each) { ((each += count), ...); }, parts); }
  std::ptrdiff_t distance_to(const zip_iterator& other) const { return get<0>(other.parts) - get<0>(parts); }
};
template <class Tuple> zip_iterator(Tuple) -> zip_iterator<Tuple>;

template <class T> counting_iterator<T> make_counting_iterator(T first) { return counting_iterator<T>(first); }
template <class T> auto make_constant_iterator(T value, std::ptrdiff_t place = 0) { return constant_iterator<T>(value, place); }
inline discard_iterator<> make_discard_iterator(std::ptrdiff_t place = 0) { return place; }
template <class F, class I> transform_iterator<F, I> make_transform_iterator(I base, F function) { return {base, function}; }
template <class F, class I> transform_output_iterator<F, I> make_transform_output_iterator(I base, F function) { return {base, function}; }
template <class R, class W, class I>
transform_input_output_iterator<R, W, I> make_transform_input_output_iterator(I base, R read, W write) { return {base, read, write}; }
template <class F> tabulate_output_iterator<F> make_tabulate_output_iterator(F function) { return function; }
template <class E, class P> permutation_iterator<E, P> make_permutation_iterator(E elements, P places) { return {elements, places}; }
template <class... I> zip_iterator<tuple<I...>> make_zip_iterator(tuple<I...> parts) { return parts; }
template <class... I> zip_iterator<tuple<I...>> make_zip_iterator(I... parts) { return tuple<I...>(parts...); }

}  // namespace thrust
