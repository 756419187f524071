// The operands of the libraries' calls: views of device memory, of any type of element.
#pragma once
#include <complex>
#include <optional>

#include "../core/numbers.h"
#include "calls.h"

namespace portkit::libraries {

// It holds an element of any type exactly, but for the largest integers of 64 bits.
using Value = std::complex<double>;

enum Operation { kPlain = 111, kTransposed, kConjugated };
enum Triangle { kUpper = 121, kLower };
enum Diagonal { kGiven = 131, kUnit };
enum Side { kLeft = 141, kRight };

// Older headers lack the names of the 8-bit floats.
constexpr Type kE4M3 = Type(28), kE5M2 = Type(29), kE4M3Fnuz = Type(1000), kE5M2Fnuz = Type(1001);

inline bool is_complex(Type type) { return type == HIP_C_16F || type == HIP_C_32F || type == HIP_C_64F; }
inline Type real_of(Type type) {
    return type == HIP_C_16F ? HIP_R_16F : type == HIP_C_32F ? HIP_R_32F : type == HIP_C_64F ? HIP_R_64F : type;
}
i64 width_of(Type type);
Value load(Address place, Type type);
void store(Address place, Type type, Value value);

// One address, several that lie `stride` elements apart, or a list of them in device memory.
struct Batch {
    Address start;
    i64 stride = 0;
    bool is_list = false;

    Batch(Address start = nullptr, i64 stride = 0, bool is_list = false)
        : start(start), stride(stride), is_list(is_list) {}
};
inline Batch listed(Address list) { return {list, 0, true}; }

// A vector is a matrix of one column.
struct Matrix {
    Batch memory;
    Type type = HIP_R_32F;
    i64 rows = 1, columns = 1, row_step = 1, column_step = 1;
    bool is_conjugated = false, is_valid = true;

    Address at(i64 row, i64 column = 0) const {
        return static_cast<const u8*>(memory.start) + (row * row_step + column * column_step) * width_of(type);
    }
    Value get(i64 row = 0, i64 column = 0) const {
        Value value = load(at(row, column), type);
        return is_conjugated ? conj(value) : value;
    }
    void set(i64 row, i64 column, Value value) const { store(at(row, column), type, value); }
    // What is multiplied by zero is not read, so it may hold NaN.
    Value times(Value factor, i64 row, i64 column = 0) const { return factor == 0. ? 0 : factor * get(row, column); }
    bool is_empty() const { return rows <= 0 || columns <= 0; }

    Matrix member(i64 index) const;
    Matrix after(Operation operation) const;
    const Matrix& checked() const;
    template <class Visit> void for_each(Visit visit) const {
        for (i64 j = 0; j < columns; j++)
            for (i64 i = 0; i < rows; i++) visit(i, j);
    }
};

// It has that many rows and columns after the operation.
Matrix matrix(Batch memory, Type type, i64 rows, i64 columns, i64 lead, Operation operation = kPlain);
// With a negative step, BLAS starts at the far end.
Matrix vector(Address start, Type type, i64 count, i64 step = 1);

// A matrix in the host's memory, by columns.
struct Scratch : Matrix {
    std::vector<u8> bytes;

    Scratch(Type type, i64 rows, i64 columns);
    Scratch(Type type, const Matrix& copied);
    Scratch(const Scratch&) = delete;
};
void copy(const Matrix& from, const Matrix& to);

// One on the host is read at the call, and one on the device when the work runs, which for a graph is later.
struct Scalar {
    Matrix place;
    bool is_on_device;
    Value value;

    Scalar(Address address, Type type, bool is_on_device);
    Scalar(const Handle* handle, Address address, Type type)
        : Scalar(address, type, handle && handle->scalars_are_on_device) {}
    explicit operator bool() const { return place.memory.start; }
    Value operator()() const { return is_on_device ? place.checked().get() : value; }
};

// Puts one number where the handle's pointer mode says.
Result give_scalar(const Handle* handle, Address result, Type type, std::function<Value()> compute);

// c = alpha a + beta b, after checking each that counts.
void add(Value alpha, const Matrix& a, Value beta, const Matrix& b, const Matrix& c);

}  // namespace portkit::libraries
