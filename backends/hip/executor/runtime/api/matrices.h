// What hipBLAS's and hipBLASLt's functions share.
#pragma once

#include <hip/library_types.h>

#include "../core/numbers.h"
#include "api.h"

#define BLAS(name, parameters) FUNCTION(blas::Result, name, parameters)

namespace portkit {
namespace blas {

enum Result { kSuccess = 0, kNotInitialized = 1, kInvalidValue = 3, kMappingError = 4 };
enum Operation { kPlain = 111, kTransposed, kConjugated };

// A vector is a matrix of one column.
struct Matrix {
    const void* start;
    hipDataType type;
    i64 rows = 1, columns = 1, row_step = 1, column_step = 1;

    i64 width() const {
        if (type == HIP_R_16F || type == HIP_R_16BF) return 2;
        if (type == HIP_R_32F || type == HIP_R_64F) return type == HIP_R_32F ? 4 : 8;
        stop("unsupported", "the CPU executor's hipBLAS takes only real floats of 16, 32 and 64 bits");
    }
    template <class T> T& at(i64 row, i64 column) const {
        return static_cast<T*>(const_cast<void*>(start))[row * row_step + column * column_step];
    }
    double get(i64 row = 0, i64 column = 0) const {
        if (type == HIP_R_32F) return at<float>(row, column);
        if (type == HIP_R_64F) return at<double>(row, column);
        return (type == HIP_R_16F ? from_half : from_brain)(at<u16>(row, column));
    }
    void set(i64 row, i64 column, double value) const {
        if (type == HIP_R_32F) at<float>(row, column) = value;
        else if (type == HIP_R_64F) at<double>(row, column) = value;
        else at<u16>(row, column) = (type == HIP_R_16F ? kHalf : kBrain).encode(value);
    }
    Matrix moved(i64 elements) const {
        return {static_cast<const u8*>(start) + elements * width(), type, rows, columns, row_step, column_step};
    }
    Matrix transposed() const { return {start, type, columns, rows, column_step, row_step}; }
    bool is_empty() const { return rows <= 0 || columns <= 0; }
};

inline Matrix matrix(const void* start, hipDataType type, int rows, int columns, int lead,
                     Operation operation = kPlain) {
    if (operation == kPlain) return {start, type, rows, columns, 1, lead};
    return {start, type, rows, columns, lead, 1};
}

inline bool is_valid(int rows, int columns, int lead, Operation operation = kPlain) {
    return rows >= 0 && columns >= 0 && operation >= kPlain && operation <= kConjugated &&
           lead >= (operation == kPlain ? rows : columns);
}

inline void require_allocated(const void* start, u64 bytes) {
    Allocation found;
    if (!portkit_find_allocation(start, &found))
        stop("launch", format("an operand of hipBLAS's lies at %p, which is not device memory", start).c_str());
    if (u64 offset = static_cast<const u8*>(start) - found.begin; bytes > found.size - offset)
        stop("launch", format("out-of-bounds operand of hipBLAS's: %lu bytes at offset %lu of an allocation of %lu",
                              bytes, offset, found.size).c_str());
}

inline const Matrix& checked(const Matrix& operand) {
    i64 last = (operand.rows - 1) * operand.row_step + (operand.columns - 1) * operand.column_step;
    if (!operand.is_empty())
        require_allocated(operand.moved(std::min<i64>(last, 0)).start, (std::abs(last) + 1) * operand.width());
    return operand;
}

// One on the host is read at the call, and one on the device when the work runs, which for a graph is later.
using Scalar = std::function<double()>;

inline Scalar scalar_at(const void* address, hipDataType type, bool is_on_device) {
    Matrix one{address, type};
    if (is_on_device) return [=] { return checked(one).get(); };
    return [value = one.get()] { return value; };
}

inline std::vector<double> by_rows(const Matrix& operand) {
    std::vector<double> values;
    for (i64 i = 0; i < operand.rows; i++)
        for (i64 j = 0; j < operand.columns; j++) values.push_back(operand.get(i, j));
    return values;
}

inline void multiply_into(double alpha, Matrix a, Matrix b, double beta, Matrix c) {
    if (c.is_empty()) return;
    i64 depth = alpha ? a.columns : 0;
    std::vector<double> left, right;
    if (depth) left = by_rows(checked(a)), right = by_rows(checked(b).transposed());
    for (i64 j = 0; j < c.columns; j++)
        for (i64 i = 0; i < c.rows; i++) {
            double sum = 0;
            for (i64 k = 0; k < depth; k++) sum += left[i * depth + k] * right[j * depth + k];
            c.set(i, j, alpha * sum + (beta ? beta * c.get(i, j) : 0));
        }
}

}  // namespace blas
}  // namespace portkit
