// Runs the cases of one census program. It reads their operands from one file, and writes their results to another:
// for each case and side, a Kind, and then one value for each sample, or just one if the case has no operands.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <type_traits>

constexpr int block_size = 128;

// Holds one operand or result.
struct alignas(32) Slot {
  unsigned char bytes[32];
};

// A result is `count` elements of the type that has this number in results.py.
struct Kind {
  unsigned char element, count, bytes;
};

template <class T, class... Candidates>
__host__ __device__ constexpr int position() {
  const bool same[] = {std::is_same<T, Candidates>::value..., true};
  int at = 0;
  while (!same[at]) ++at;
  return at;
}

template <class T, class = void>
struct ElementOf {
  using type = T;
};
template <class T>
struct ElementOf<T, decltype(void(T::x))> {
  using type = decltype(T::x);
};

template <class T, class Element = typename ElementOf<T>::type>
__host__ __device__ constexpr Kind kind_of() {
  return {position<Element, bool, char, signed char, unsigned char, short, unsigned short, int, unsigned, long,
                   unsigned long, long long, unsigned long long, float, double, __half, __nv_bfloat16>(),
          sizeof(T) / sizeof(Element), sizeof(T)};
}

struct Sample {
  // One row of `count` slots for each operand, and for each case.
  const Slot* operands;
  Slot* results;
  Kind* kinds;
  // Memory for the cases that work on some.
  Slot *global, *shared;
  int count, index;

  template <class T>
  __host__ __device__ T operand(int row) const {
    return *(const std::remove_reference_t<T>*)(operands + row * count + index);
  }
  template <class T>
  __host__ __device__ void put(int row, T value) const {
    // Not by memcpy, of which nvcc 13.0 makes a byte store that converts a half's value.
    *(T*)(results + row * count + index) = value;
    if (index == 0) kinds[row] = kind_of<T>();
  }

  // Small values take each place within a word in turn.
  template <class T>
  __host__ __device__ T* place(Slot* slot, T value) const {
    T* const address = (T*)slot + (sizeof(T) < 4 ? index % 4 : 0);
    *address = value;
    return address;
  }
  template <class T>
  __host__ __device__ T* in_global(T value) const { return place(global + index, value); }
  template <class T>
  __host__ __device__ T* in_shared(T value) const { return place(shared + index % block_size, value); }
};

inline void require(bool holds, const char* what) {
  if (!holds) fprintf(stderr, "%s failed\n", what), exit(1);
}

template <class T>
T* managed(size_t count) {
  T* memory = nullptr;
  require(cudaMallocManaged(&memory, count * sizeof(T)) == cudaSuccess, "allocating");
  return memory;
}

class Census {
  FILE* output;

 public:
  Sample sample;

  // The arguments are the two files, and the number of samples.
  Census(char** arguments, int operand_rows, int result_rows) : output(fopen(arguments[2], "wb")) {
    const int count = atoi(arguments[3]);
    Slot* const operands = managed<Slot>((operand_rows + 1) * count);
    FILE* const input = fopen(arguments[1], "rb");
    require(input && output && fread(operands, count * sizeof(Slot), operand_rows, input) == size_t(operand_rows),
            "reading");
    sample = {operands, managed<Slot>(result_rows * count), managed<Kind>(result_rows), managed<Slot>(count),
              nullptr,  count, 0};
  }

  int blocks() const { return sample.count / block_size; }
  void wait() const { require(cudaDeviceSynchronize() == cudaSuccess, "a kernel"); }

  void save(int row, bool has_operands) {
    const Kind kind = sample.kinds[row];
    require(kind.bytes != 0, "a launch");
    fwrite(&kind, sizeof kind, 1, output);
    for (int i = 0; i < (has_operands ? sample.count : 1); ++i)
      fwrite(sample.results + row * sample.count + i, kind.bytes, 1, output);
    sample.kinds[row] = {};
    fflush(output);
  }

  void on_host(void (*evaluate)(Sample), bool has_operands) {
    for (Sample one = sample; one.index < (has_operands ? sample.count : 1); ++one.index) evaluate(one);
    save(0, has_operands);
  }
};
