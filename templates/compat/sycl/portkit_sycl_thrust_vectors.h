// Written by portkit. Thrust's vectors and allocators.
#pragma once

#include <vector>

#include "portkit_sycl_thrust_algorithms.h"

namespace pk_thrust {

template <class T, class Pointer, pk_memoryType Type>
struct Allocator {
  using value_type = T;
  using pointer = Pointer;
  using size_type = size_t;

  Pointer allocate(size_t count) {
    T* memory;
    if (count > PTRDIFF_MAX / sizeof(T) || pk_detail::allocate(&memory, count * sizeof(T), Type)) pk_getLastError(), throw std::bad_alloc();
    return Pointer(memory);
  }
  void deallocate(Pointer memory, size_t) noexcept { pk_detail::release(thrust::raw_pointer_cast(memory), Type == pk_memoryTypeHost); }
  bool operator==(const Allocator&) const { return true; }
  bool operator!=(const Allocator&) const { return false; }
};

template <class Range, class = void> constexpr bool is_vector = false;
template <class Range> constexpr bool is_vector<Range, std::void_t<typename Range::allocator_type, decltype(std::declval<Range>().capacity())>> = true;
template <class Range> using IfVector = std::enable_if_t<is_vector<Range>, int>;
template <class I> using IfIterator = std::enable_if_t<is_iterator<I>, int>;

// Its elements are made on the host, moved as bytes, and never destroyed.
template <class T, class Alloc, template <class> class Pointer>
class Vector {
 public:
  using value_type = T;
  using allocator_type = Alloc;
  using size_type = size_t;
  using difference_type = Index;
  using pointer = Pointer<T>;
  using const_pointer = Pointer<const T>;
  using iterator = pointer;
  using const_iterator = const_pointer;
  using reverse_iterator = std::reverse_iterator<iterator>;
  using const_reverse_iterator = std::reverse_iterator<const_iterator>;
  using reference = thrust::iterator_reference_t<pointer>;
  using const_reference = thrust::iterator_reference_t<const_pointer>;

  Vector() = default;
  explicit Vector(const Alloc& allocator) : allocator_(allocator) {}
  explicit Vector(size_t count, const Alloc& allocator = {}) : Vector(allocator) { resize(count); }
  explicit Vector(size_t count, const T& value, const Alloc& allocator = {}) : Vector(allocator) { resize(count, value); }
  template <class I, IfIterator<I> = 0>
  Vector(I first, I last, const Alloc& allocator = {}) : Vector(allocator) { assign(first, last); }
  Vector(std::initializer_list<T> values, const Alloc& allocator = {}) : Vector(values.begin(), values.end(), allocator) {}
  template <class Range, IfVector<Range> = 0>
  Vector(const Range& other) : Vector(other.begin(), other.end()) {}
  Vector(const Vector& other) : Vector(other.begin(), other.end(), other.allocator_) {}
  Vector(Vector&& other) noexcept : Vector(other.allocator_) { swap(other); }
  ~Vector() { replace_storage(nullptr, 0); }

  template <class Range, IfVector<Range> = 0>
  Vector& operator=(const Range& other) { return assign(other.begin(), other.end()), *this; }
  Vector& operator=(const Vector& other) { return this == &other ? *this : operator=<Vector>(other); }
  Vector& operator=(Vector&& other) noexcept { return Vector(std::move(other)).swap(*this), *this; }
  Vector& operator=(std::initializer_list<T> values) { return assign(values.begin(), values.end()), *this; }
  void assign(size_t count, const T& value) { clear(), resize(count, value); }
  template <class I, IfIterator<I> = 0>
  void assign(I first, I last) { clear(), insert(end(), first, last); }

  pointer data() { return pointer(data_); }
  const_pointer data() const { return const_pointer(data_); }
#define PK_BOTH(name, ...) \
  decltype(auto) name { return __VA_ARGS__; } \
  decltype(auto) name const { return __VA_ARGS__; }
  PK_BOTH(begin(), data()) PK_BOTH(end(), data() + size_) PK_BOTH(operator[](size_t i), *(data() + i))
  PK_BOTH(front(), *data()) PK_BOTH(back(), *(end() - 1))
  PK_BOTH(rbegin(), std::make_reverse_iterator(end())) PK_BOTH(rend(), std::make_reverse_iterator(begin()))
#undef PK_BOTH
  const_iterator cbegin() const { return begin(); }
  const_iterator cend() const { return end(); }
  const_reverse_iterator crbegin() const { return rbegin(); }
  const_reverse_iterator crend() const { return rend(); }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  size_t max_size() const { return PTRDIFF_MAX / sizeof(T); }
  bool empty() const { return !size_; }
  Alloc get_allocator() const { return allocator_; }

  void reserve(size_t count) { if (count > capacity_) move_to(count, size_, 0); }
  void shrink_to_fit() { move_to(size_, size_, 0); }
  void clear() { size_ = 0; }
  void resize(size_t count) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (count > size_) check(pk_memset(open(size_, count - size_), 0, (count - size_) * sizeof(T)));
      size_ = count;
    } else {
      resize(count, T());
    }
  }
  void resize(size_t count, const T& value) { count > size_ ? insert(end(), count - size_, value) : void(size_ = count); }
  void push_back(const T& value) { insert(end(), value); }
  void pop_back() { --size_; }

  iterator insert(const_iterator place, const T& value) {
    const Cell<T> cell = Cell<T>::of(value);
    T* const gap = open(place - cbegin(), 1);
    return move_bytes(gap, &cell.get(), 1), ++size_, pointer(gap);
  }
  // Each copy doubles what is filled, which needs no kernel.
  void insert(const_iterator place, size_t count, const T& value) {
    if (!count) return;
    const Cell<T> cell = Cell<T>::of(value);
    T* const gap = open(place - cbegin(), count);
    move_bytes(gap, &cell.get(), 1);
    for (size_t done = 1; done < count; done *= 2) move_bytes(gap + done, gap, std::min(done, count - done));
    size_ += count;
  }
  template <class I, IfIterator<I> = 0>
  void insert(const_iterator place, I first, I last) {
    if constexpr (is_at_least<I, std::forward_iterator_tag>) {
      // The range may be the vector's own, so its old memory stays until the copy is done.
      Vector old(allocator_);
      const size_t count = std::distance(first, last);
      copy_anywhere(first, last, pointer(open(place - cbegin(), count, &old)));
      size_ += count;
    } else {
      const std::vector<T> read(first, last);
      insert(place, read.begin(), read.end());
    }
  }
  iterator erase(const_iterator first, const_iterator last) {
    const Index place = first - cbegin();
    const Vector rest(last, cend(), allocator_);
    move_bytes(data_ + place, rest.data_, rest.size_);
    return size_ = place + rest.size_, begin() + place;
  }
  iterator erase(const_iterator place) { return erase(place, place + 1); }

  void swap(Vector& other) {
    std::swap(allocator_, other.allocator_), std::swap(data_, other.data_), std::swap(size_, other.size_), std::swap(capacity_, other.capacity_);
  }

 private:
  Alloc allocator_;
  T* data_ = nullptr;
  size_t size_ = 0, capacity_ = 0;

  static void move_bytes(T* to, const T* from, size_t count) { check(pk_memcpy(to, from, count * sizeof(T), pk_memcpyDefault)); }

  void replace_storage(T* fresh, size_t capacity) {
    if (data_) allocator_.deallocate(decltype(allocator_.allocate(0))(data_), capacity_);
    data_ = fresh, capacity_ = capacity;
  }
  void move_to(size_t capacity, size_t place, size_t gap, Vector* old = nullptr) {
    T* const fresh = capacity ? thrust::raw_pointer_cast(allocator_.allocate(capacity)) : nullptr;
    move_bytes(fresh, data_, place), move_bytes(fresh + place + gap, data_ + place, size_ - place);
    if (old) old->replace_storage(std::exchange(data_, nullptr), capacity_);
    replace_storage(fresh, capacity);
  }
  // Makes room, and leaves the size as it was.
  T* open(size_t place, size_t count, Vector* old = nullptr) {
    if (size_ + count > capacity_) {
      move_to(std::max(size_ + count, 2 * size_), place, count, old);
    } else if (place < size_ && count) {
      const Vector rest(cbegin() + place, cend(), allocator_);
      move_bytes(data_ + place + count, rest.data_, rest.size_);
    }
    return data_ + place;
  }
};

template <class T> using RawPointer = T*;
// std::vector<bool> holds no bools.
template <class T, class Alloc>
using HostVector = std::conditional_t<std::is_same_v<T, bool>, Vector<T, Alloc, RawPointer>, std::vector<T, Alloc>>;

}  // namespace pk_thrust

namespace thrust {

#define PK_ALLOCATOR(name, Pointer, type)                       \
  template <class T>                                            \
  struct name : pk_thrust::Allocator<T, Pointer, type> {        \
    template <class U> struct rebind { using other = name<U>; }; \
    name() = default;                                           \
    template <class U> name(const name<U>&) {}                  \
  };
PK_ALLOCATOR(device_allocator, device_ptr<T>, pk_memoryTypeDevice)
PK_ALLOCATOR(device_malloc_allocator, device_ptr<T>, pk_memoryTypeDevice)
PK_ALLOCATOR(universal_allocator, universal_ptr<T>, pk_memoryTypeManaged)
PK_ALLOCATOR(universal_host_pinned_allocator, T*, pk_memoryTypeHost)
#undef PK_ALLOCATOR

template <class T, class Alloc = device_allocator<T>>
struct device_vector : pk_thrust::Vector<T, Alloc, device_ptr> {
  using device_vector::Vector::Vector;
  using device_vector::Vector::operator=;
};
template <class T, class Alloc = universal_allocator<T>>
using universal_vector = pk_thrust::Vector<T, Alloc, universal_ptr>;
template <class T>
using universal_host_pinned_vector = pk_thrust::Vector<T, universal_host_pinned_allocator<T>, universal_ptr>;

template <class T, class Alloc = std::allocator<T>>
class host_vector : public pk_thrust::HostVector<T, Alloc> {
  using Base = pk_thrust::HostVector<T, Alloc>;

 public:
  host_vector() = default;
  explicit host_vector(const Alloc& allocator) : Base(allocator) {}
  explicit host_vector(size_t count, const Alloc& allocator = {}) : Base(count, allocator) {}
  explicit host_vector(size_t count, const T& value, const Alloc& allocator = {}) : Base(count, value, allocator) {}
  host_vector(std::initializer_list<T> values, const Alloc& allocator = {}) : Base(values, allocator) {}
  template <class I, pk_thrust::IfIterator<I> = 0>
  host_vector(I first, I last, const Alloc& allocator = {}) : Base(allocator) { take(first, last); }
  template <class Range, pk_thrust::IfVector<Range> = 0>
  host_vector(const Range& other) : host_vector(other.begin(), other.end()) {}
  template <class Range, pk_thrust::IfVector<Range> = 0>
  host_vector& operator=(const Range& other) { return take(other.begin(), other.end()), *this; }

 private:
  // In one copy from the device, and not in one for each element.
  template <class I>
  void take(I first, I last) {
    if constexpr (pk_thrust::is_any_on<device_system_tag, I>) {
      this->clear(), this->reserve(last - first);
      thrust::copy(first, last, std::back_inserter(*this));
    } else {
      Base::assign(first, last);
    }
  }
};

template <class T> device_ptr<T> device_malloc(size_t count) { return device_allocator<T>().allocate(count); }
inline device_ptr<void> device_malloc(size_t bytes) { return device_malloc<char>(bytes); }
inline void device_free(device_ptr<void> memory) { pk_thrust::check(pk_free(memory.get())); }
template <class T>
device_ptr<T> device_new(size_t count = 1) { return thrust::uninitialized_fill_n(device_malloc<T>(count), count, T()) - count; }
template <class T> void device_delete(device_ptr<T> memory, size_t = 1) { device_free(memory); }

// The policy says whose memory it is.
template <class T = void, class Policy>
auto malloc(const Policy&, size_t count) {
  const size_t bytes = count * sizeof(std::conditional_t<std::is_void_v<T>, char, T>);
  if constexpr (std::is_base_of_v<pk_thrust::Serial, Policy>) return static_cast<T*>(std::malloc(bytes));
  else return device_ptr<T>(device_malloc(bytes));
}
template <class Policy, class Pointer>
void free(const Policy&, Pointer memory) {
  if constexpr (std::is_base_of_v<pk_thrust::Serial, Policy>) std::free(memory);
  else device_free(device_ptr<void>(raw_pointer_cast(memory)));
}

namespace cuda {
template <class T> using allocator = device_allocator<T>;
template <class T, class Alloc = allocator<T>> using vector = device_vector<T, Alloc>;
template <class T = void> device_ptr<T> malloc(size_t count) { return thrust::malloc<T>(device, count); }
inline void free(device_ptr<void> memory) { device_free(memory); }
}  // namespace cuda

}  // namespace thrust

namespace pk_thrust {

template <class A, class B>
bool hold_the_same(const A& a, const B& b) {
  const thrust::host_vector<typename A::value_type> first(a.begin(), a.end());
  const thrust::host_vector<typename B::value_type> second(b.begin(), b.end());
  return std::equal(first.begin(), first.end(), second.begin(), second.end());
}
template <class T, class Alloc, template <class> class Pointer> std::true_type is_ours(const Vector<T, Alloc, Pointer>&);
std::false_type is_ours(...);
template <class A, class B>
using IfComparable = std::enable_if_t<is_vector<A> && is_vector<B> && (decltype(is_ours(std::declval<A>()))::value || decltype(is_ours(std::declval<B>()))::value), bool>;

template <class A, class B> IfComparable<A, B> operator==(const A& a, const B& b) { return hold_the_same(a, b); }
template <class A, class B> IfComparable<A, B> operator!=(const A& a, const B& b) { return !hold_the_same(a, b); }

}  // namespace pk_thrust
