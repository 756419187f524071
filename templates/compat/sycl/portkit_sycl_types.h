// Written by portkit. CUDA's vector types, with its layout and its members. sycl::vec has neither.
#pragma once

template <class T, unsigned Count>
struct pk_vector;
template <class T>
struct pk_vector<T, 1> {
  T x;
};
template <class T>
struct alignas(2 * sizeof(T)) pk_vector<T, 2> {
  T x, y;
};
template <class T>
struct pk_vector<T, 3> {
  T x, y, z;
};
template <class T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) pk_vector<T, 4> {
  T x, y, z, w;
};

#define PK_VECTORS(name, T)                                           \
  using name##1 = pk_vector<T, 1>;                                    \
  using name##2 = pk_vector<T, 2>;                                    \
  using name##3 = pk_vector<T, 3>;                                    \
  using name##4 = pk_vector<T, 4>;                                    \
  constexpr name##1 make_##name##1(T x) { return {x}; }               \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }       \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PK_VECTORS(char, signed char)
PK_VECTORS(uchar, unsigned char)
PK_VECTORS(short, short)
PK_VECTORS(ushort, unsigned short)
PK_VECTORS(int, int)
PK_VECTORS(uint, unsigned)
PK_VECTORS(long, long)
PK_VECTORS(ulong, unsigned long)
PK_VECTORS(longlong, long long)
PK_VECTORS(ulonglong, unsigned long long)
PK_VECTORS(float, float)
PK_VECTORS(double, double)
#undef PK_VECTORS

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
