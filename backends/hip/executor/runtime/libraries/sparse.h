// hipSPARSE's matrices and vectors. Every index that is read is checked against its range.
#pragma once
#include "cpu_libraries.h"

// The symbols of a routine for each type, which `function` takes first.
#define FOR_EACH_TYPE(prefix, name, function)                                                                 \
    EXPORT_AS(prefix##S##name, function, int, HIP_R_32F)                                                      \
    EXPORT_AS(prefix##D##name, function, int, HIP_R_64F) EXPORT_AS(prefix##C##name, function, int, HIP_C_32F) \
        EXPORT_AS(prefix##Z##name, function, int, HIP_C_64F)
#define FOR_ANY_TYPE(prefix, name, ...)  \
    EXPORT(prefix##S##name, __VA_ARGS__) \
    EXPORT(prefix##D##name, __VA_ARGS__) EXPORT(prefix##C##name, __VA_ARGS__) EXPORT(prefix##Z##name, __VA_ARGS__)

namespace portkit::libraries::hipsparse {

constexpr Result kZeroPivot = 9;

enum Format { kCsr = 1, kCsc, kCoo };
enum IndexType { k32Bits = 2, k64Bits };
// hipSPARSE counts its operations from 0.
enum Turn { kAsItIs };
inline Operation operation(Turn turn) { return Operation(kPlain + turn); }

struct Indices {
    Address start;
    IndexType type = k32Bits;
    i64 stride = 0;

    Matrix view(i64 count, i64 member = 0) const {
        if (type != k32Bits && type != k64Bits) lacks("the type of index", type);
        return Matrix{{start, stride}, type == k32Bits ? HIP_R_32I : HIP_R_64I, count}.member(member).checked();
    }
};
inline i64 index_at(const Matrix& indices, i64 place, int base, i64 end, const char* what) {
    i64 index = indices.type == HIP_R_32I ? static_cast<const int*>(indices.memory.start)[place]
                                          : static_cast<const i64*>(indices.memory.start)[place];
    if (index < base || index - base >= end)
        fault(format("%s %ld is %ld, which is not from %d to %ld", what, place, index, base, end - 1 + base));
    return index - base;
}

// What the older routines are told of a matrix.
struct Traits {
    int kind = 0, is_upper = 0, has_unit_diagonal = 0, base = 0;
};

struct Element {
    i64 row, column, place;
    Value value;
};
using Elements = std::vector<Element>;

struct Sparse : Traits {
    Format format;
    i64 rows, columns, count;
    // `major` has the offsets of a compressed format, or else the rows.
    Indices major, minor;
    Batch values;
    Type type;
    int members = 1;

    i64 lines() const { return format == kCsc ? columns : rows; }
    Matrix value_view(i64 member = 0) const { return Matrix{values, type, count}.member(member).checked(); }

    // Calls `visit(row, column, place)` in the order of storage.
    template <class Visit> void for_each(Visit visit, i64 member = 0) const {
        if (!count) return;
        Matrix outer = major.view(format == kCoo ? count : lines() + 1, member), inner = minor.view(count, member);
        for (i64 k = 0; format == kCoo && k < count; k++)
            visit(index_at(outer, k, base, rows, "row index"), index_at(inner, k, base, columns, "column index"), k);
        for (i64 line = 0; format != kCoo && line < lines(); line++)
            for (i64 k = index_at(outer, line, base, count + 1, "offset"),
                     end = index_at(outer, line + 1, base, count + 1, "offset");
                 k < end; k++)
                if (format == kCsr) visit(line, index_at(inner, k, base, columns, "column index"), k);
                else visit(index_at(inner, k, base, rows, "row index"), line, k);
    }
    // Sorted by rows. Their values are zeros if the matrix has none.
    Elements elements(Operation operation = kPlain) const;
    // Writes the indices, and the values if it has any, in the order of its format.
    void assign(Elements elements) const;
    void assign_offsets(const Elements& elements) const;
};

inline Sparse csr(const Traits* traits, i64 rows, i64 columns, i64 count, Address values, Type type, Address offsets,
                  Address indices) {
    return {traits ? *traits : Traits{}, kCsr, rows, columns, count, {offsets}, {indices}, values, type};
}

struct Dense : Matrix {
    i64 lead = 0;
    int order = 0, members = 1;
};

// The sorted elements of alpha a + beta b.
Elements sum_of(Value alpha, const Elements& a, Value beta, const Elements& b);

}  // namespace portkit::libraries::hipsparse
