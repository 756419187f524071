// hipSPARSE's conversions between formats, and its sorts.
#include <numeric>
#include <set>

#include "sparse.h"

namespace portkit::libraries::hipsparse {

Elements nonzeros(const Matrix& dense) {
    Elements all;
    dense.checked().for_each([&](i64 i, i64 j) {
        if (Value value = dense.get(i, j); value != 0.) all.push_back({i, j, 0, value});
    });
    return all;
}
bool are_alike(const Sparse* a, const Dense* b) { return a && b && a->rows == b->rows && a->columns == b->columns; }

CALL(hipsparseSparseToDense, (Handle* handle, Sparse* from, Dense* to)) {
    if (!are_alike(from, to)) return refused();
    return queue(handle, true, [from = *from, to = *to] {
        add(0, to, 0, to, to);
        for (const Element& each : from.elements()) to.set(each.row, each.column, each.value);
    });
}
CALL(hipsparseDenseToSparse_analysis, (Handle* handle, Dense* from, Sparse* to)) {
    return at_once(handle, are_alike(to, from), [=] {
        Elements all = nonzeros(*from);
        to->count = all.size();
        if (to->format != kCoo) to->assign_offsets(all);
    });
}
CALL(hipsparseDenseToSparse_convert, (Handle* handle, Dense* from, Sparse* to)) {
    if (!are_alike(to, from)) return refused();
    return queue(handle, true, [from = *from, to = *to] { to.assign(nonzeros(from)); });
}
EXPORT(hipsparseSparseToDense_bufferSize, size_at<size_t, 4>)
EXPORT(hipsparseDenseToSparse_bufferSize, size_at<size_t, 4>)

Result count_nonzeros(Type type, Handle* handle, int is_by_columns, int m, int n, Traits*, Address a, int lead,
                      int* counts, int* total) {
    Matrix dense = matrix(a, type, m, n, lead);
    if (!dense.is_valid) return refused();
    return give_scalar(handle, total, HIP_R_32I, [=] {
        Elements all = nonzeros(dense);
        std::fill_n(checked(counts, is_by_columns ? n : m), is_by_columns ? n : m, 0);
        for (const Element& each : all) counts[is_by_columns ? each.column : each.row]++;
        return all.size();
    });
}
FOR_EACH_TYPE(hipsparse, nnz, count_nonzeros)

CALL(hipsparseCsr2cscEx2,
     (Handle* handle, int m, int n, int count, Address values, Address offsets, Address indices, Address to_values,
      Address to_offsets, Address to_indices, Type type, int has_values, int base)) {
    Traits traits{0, 0, 0, base};
    Sparse from = csr(&traits, m, n, count, has_values ? values : nullptr, type, offsets, indices);
    Sparse to = csr(&traits, n, m, count, has_values ? to_values : nullptr, type, to_offsets, to_indices);
    return queue(handle, std::min({m, n, count}) >= 0, [=] { to.assign(from.elements(kTransposed)); });
}
EXPORT(hipsparseCsr2cscEx2_bufferSize, size_at<size_t, 14>)

// The blocks that hold any of a matrix's elements, sorted by rows.
Elements blocks_of(const Elements& elements, i64 side) {
    std::set<std::pair<i64, i64>> found;
    for (const Element& each : elements) found.insert({each.row / side, each.column / side});
    Elements blocks;
    for (auto [row, column] : found) blocks.push_back({row, column});
    return blocks;
}
i64 blocks_in(i64 length, i64 side) { return (length + side - 1) / side; }
i64 count_in(Address offsets, i64 rows) {
    Matrix all = Indices{offsets}.view(rows + 1);
    return all.get(rows).real() - all.get(0).real();
}
i64 place_in_block(bool is_by_columns, i64 row, i64 column, i64 side) {
    return is_by_columns ? column % side * side + row % side : row % side * side + column % side;
}

CALL(hipsparseXcsr2bsrNnz, (Handle* handle, int, int m, int n, Traits* from, Address offsets, Address indices, int side,
                            Traits* to, Address to_offsets, int* total)) {
    if (!from || !to || std::min(m, n) < 0 || side < 1) return refused();
    return give_scalar(handle, total, HIP_R_32I, [=, from = *from, to = *to] {
        Elements blocks = blocks_of(csr(&from, m, n, count_in(offsets, m), nullptr, HIP_R_32F, offsets, indices).elements(), side);
        csr(&to, blocks_in(m, side), blocks_in(n, side), blocks.size(), nullptr, HIP_R_32F, to_offsets, nullptr).assign_offsets(blocks);
        return blocks.size();
    });
}
#define COMPRESSED(name) Traits *name, Address name##_values, Address name##_offsets, Address name##_indices
Result csr_to_blocks(Type type, Handle* handle, int is_by_columns, int m, int n, COMPRESSED(from), int side, COMPRESSED(to)) {
    if (!from || !to || std::min(m, n) < 0 || side < 1) return refused();
    return queue(handle, true, [=, from = *from, to = *to] {
        Elements all = csr(&from, m, n, count_in(from_offsets, m), from_values, type, from_offsets, from_indices).elements();
        Elements blocks = blocks_of(all, side);
        csr(&to, blocks_in(m, side), blocks_in(n, side), blocks.size(), nullptr, type, to_offsets, to_indices).assign(blocks);
        Matrix values = vector(to_values, type, blocks.size() * side * side);
        add(0, values, 0, values, values);
        for (const Element& each : all) {
            auto is_earlier = [&](const Element& one) { return std::pair(one.row, one.column) < std::pair(each.row / side, each.column / side); };
            i64 block = std::partition_point(blocks.begin(), blocks.end(), is_earlier) - blocks.begin();
            values.set(block * side * side + place_in_block(is_by_columns, each.row, each.column, side), 0, each.value);
        }
    });
}
Result blocks_to_csr(Type type, Handle* handle, int is_by_columns, int m, int n, COMPRESSED(from), int side, COMPRESSED(to)) {
    if (!from || !to || std::min(m, n) < 0 || side < 1) return refused();
    return queue(handle, true, [=, from = *from, to = *to] {
        i64 count = count_in(from_offsets, m), area = side * side;
        Matrix values = vector(from_values, type, count * area).checked();
        Elements all;
        csr(&from, m, n, count, nullptr, type, from_offsets, from_indices).for_each([&](i64 row, i64 column, i64 block) {
            for (i64 i = 0; i < side; i++)
                for (i64 j = 0; j < side; j++)
                    all.push_back({row * side + i, column * side + j, 0, values.get(block * area + place_in_block(is_by_columns, i, j, side))});
        });
        csr(&to, m * side, n * side, all.size(), to_values, type, to_offsets, to_indices).assign(all);
    });
}
FOR_EACH_TYPE(hipsparse, csr2bsr, csr_to_blocks)
FOR_EACH_TYPE(hipsparse, bsr2csr, blocks_to_csr)
#undef COMPRESSED

CALL(hipsparseXcoo2csr, (Handle* handle, Address rows, int count, int m, Address offsets, int base)) {
    return queue(handle, std::min(m, count) >= 0, [=] {
        Traits traits{0, 0, 0, base};
        Matrix given = Indices{rows}.view(count);
        Elements all;
        for (i64 k = 0; k < count; k++) all.push_back({index_at(given, k, base, m, "row index")});
        csr(&traits, m, 0, count, nullptr, HIP_R_32F, offsets, nullptr).assign_offsets(all);
    });
}
CALL(hipsparseXcsr2coo, (Handle* handle, Address offsets, int count, int m, int* rows, int base)) {
    return queue(handle, std::min(m, count) >= 0, [=] {
        Matrix given = Indices{offsets}.view(m + 1);
        checked(rows, count);
        for (i64 i = 0; i < m; i++)
            for (i64 k = index_at(given, i, base, count + 1, "offset");
                 k < index_at(given, i + 1, base, count + 1, "offset"); k++)
                rows[k] = i + base;
    });
}

CALL(hipsparseCreateIdentityPermutation, (Handle* handle, int count, int* order)) {
    return queue(handle, count >= 0, [=] { std::iota(checked(order, count), order + count, 0); });
}

// `order` is permuted as the indices are.
Result sort(Handle* handle, const Sparse& a, int* order) {
    return queue(handle, a.count >= 0, [=] {
        Elements all = a.elements();
        a.assign(all);
        if (!order) return;
        std::vector<int> before(checked(order, a.count), order + a.count);
        for (size_t k = 0; k < all.size(); k++) order[k] = before[all[k].place];
    });
}
template <bool by_columns>
Result sort_compressed(Handle* handle, int m, int n, int count, Traits* traits, Address offsets, Address indices,
                       int* order) {
    return sort(handle,
                csr(traits, by_columns ? n : m, by_columns ? m : n, count, nullptr, HIP_R_32F, offsets, indices),
                order);
}
// It is not told the base, so its range allows for either.
template <bool by_columns>
Result sort_coo(Handle* handle, int m, int n, int count, Address rows, Address columns, int* order) {
    if (by_columns) std::swap(m, n), std::swap(rows, columns);
    return sort(handle, {{}, kCoo, m + 1, n + 1, count, {rows}, {columns}}, order);
}
EXPORT(hipsparseXcsrsort, sort_compressed<false>)
EXPORT(hipsparseXcscsort, sort_compressed<true>)
EXPORT(hipsparseXcoosortByRow, sort_coo<false>)
EXPORT(hipsparseXcoosortByColumn, sort_coo<true>)
EXPORT(hipsparseXcsrsort_bufferSizeExt, size_at<size_t, 6>)
EXPORT(hipsparseXcscsort_bufferSizeExt, size_at<size_t, 6>)
EXPORT(hipsparseXcoosort_bufferSizeExt, size_at<size_t, 6>)

}  // namespace portkit::libraries::hipsparse
