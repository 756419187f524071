// hipSPARSE's handles and descriptors.
#include "sparse.h"

namespace portkit::libraries::hipsparse {

void sort_by(Format format, Elements& elements) {
    auto is_before = [=](const Element& a, const Element& b) {
        return format == kCsc ? std::pair(a.column, a.row) < std::pair(b.column, b.row)
                              : std::pair(a.row, a.column) < std::pair(b.row, b.column);
    };
    if (!std::is_sorted(elements.begin(), elements.end(), is_before))
        std::stable_sort(elements.begin(), elements.end(), is_before);
}

Elements Sparse::elements(Operation operation) const {
    Elements all;
    Matrix stored = values.start ? value_view() : Matrix{};
    stored.is_conjugated = operation == kConjugated;
    for_each([&](i64 i, i64 j, i64 k) {
        if (operation != kPlain) std::swap(i, j);
        all.push_back({i, j, k, values.start ? stored.get(k) : 0});
    });
    return sort_by(kCsr, all), all;
}

void Sparse::assign_offsets(const Elements& elements) const {
    std::vector<i64> counts(lines() + 1);
    for (const Element& each : elements) counts[format == kCsc ? each.column : each.row]++;
    Matrix offsets = major.view(lines() + 1);
    for (i64 line = 0, offset = base; line <= lines(); offset += counts[line++]) offsets.set(line, 0, offset);
}

void Sparse::assign(Elements elements) const {
    sort_by(format, elements);
    i64 size = elements.size();
    auto write = [&](const Matrix& to, auto part) {
        to.checked().for_each([&](i64 k, i64) { to.set(k, 0, part(elements[k])); });
    };
    if (format == kCoo) write(major.view(size), [&](const Element& each) { return each.row + base; });
    else assign_offsets(elements);
    write(minor.view(size), [&](const Element& each) { return (format == kCsc ? each.row : each.column) + base; });
    if (values.start) write(Matrix{values, type, size}, [](const Element& each) { return each.value; });
}

Elements sum_of(Value alpha, const Elements& a, Value beta, const Elements& b) {
    Elements all, merged;
    for (const Element& each : a) all.push_back({each.row, each.column, 0, alpha * each.value});
    for (const Element& each : b) all.push_back({each.row, each.column, 0, beta * each.value});
    sort_by(kCsr, all);
    for (const Element& each : all)
        if (!merged.empty() && merged.back().row == each.row && merged.back().column == each.column)
            merged.back().value += each.value;
        else merged.push_back(each);
    return merged;
}

const char* status_name(unsigned status) {
    return status == kSuccess          ? "HIPSPARSE_STATUS_SUCCESS"
           : status == kNotInitialized ? "HIPSPARSE_STATUS_NOT_INITIALIZED"
           : status == kInvalidValue   ? "HIPSPARSE_STATUS_INVALID_VALUE"
           : status == kZeroPivot      ? "HIPSPARSE_STATUS_ZERO_PIVOT"
                                       : "HIPSPARSE_STATUS_NOT_SUPPORTED";
}
EXPORT(hipsparseGetErrorName, status_name)
EXPORT(hipsparseGetErrorString, status_name)
EXPORT(hipsparseCreate, create_plain<Handle>)
EXPORT(hipsparseDestroy, destroy<Handle>)
SETTING(hipsparseSetStream, hipsparseGetStream, Handle, stream)
SETTING(hipsparseSetPointerMode, hipsparseGetPointerMode, Handle, scalars_are_on_device)
CALL(hipsparseGetVersion, (Handle*, int* version)) {
    return answer(version, 300000);
}

template <int Traits::* member> int trait(const Traits* traits) { return traits->*member; }
#define TRAIT(Name, member)                                                 \
    EXPORT(hipsparseSetMat##Name, set_member<Traits, &Traits::member, int>) \
    EXPORT(hipsparseGetMat##Name, trait<&Traits::member>)
EXPORT(hipsparseCreateMatDescr, create_plain<Traits>)
EXPORT(hipsparseDestroyMatDescr, destroy<Traits>)
TRAIT(Type, kind)
TRAIT(FillMode, is_upper)
TRAIT(DiagType, has_unit_diagonal)
TRAIT(IndexBase, base)

// Most of these have a twin for descriptors that are const.
#define BOTH(Verb, Name, parameters)                 \
    Result Verb##Name parameters;                    \
    EXPORT(hipsparse##Verb##Name, Verb##Name)        \
    EXPORT(hipsparse##Verb##Const##Name, Verb##Name) \
    Result Verb##Name parameters

#define SIZES Stride rows, Stride columns, Stride count
#define ARRAYS Address major, Address minor, Address values
template <Format format>
Result create_sparse(Sparse** made, SIZES, ARRAYS, IndexType of_major, IndexType of_minor, int base, Type type) {
    if (std::min({rows, columns, count}) < 0 || (base != 0 && base != 1)) return refused();
    return create(
        made,
        Sparse{{0, 0, 0, base}, format, rows, columns, count, {major, of_major}, {minor, of_minor}, values, type});
}
template <class... T> Result answer_all(const void* object, std::pair<T*, T>... each) {
    return object && (each.first && ...) ? (((*each.first = each.second), ...), kSuccess) : refused();
}
template <class T, class Given> std::pair<T*, T> to(T* place, Given value) { return {place, T(value)}; }

#define GIVEN_SIZES i64 *rows, i64 *columns, i64 *count
#define GIVEN_ARRAYS Address *major, Address *minor, Address *values
CALL(hipsparseSpMatGetSize, (Sparse* a, GIVEN_SIZES)) {
    return a ? answer_all(a, to(rows, a->rows), to(columns, a->columns), to(count, a->count)) : refused();
}
Result get_sparse(Sparse* a, GIVEN_SIZES, GIVEN_ARRAYS, IndexType* of_major, IndexType* of_minor, int* base,
                  Type* type) {
    if (our_hipsparseSpMatGetSize(a, rows, columns, count)) return kInvalidValue;
    return answer_all(a, to(major, a->major.start), to(minor, a->minor.start), to(values, a->values.start),
                      to(of_major, a->major.type), to(of_minor, a->minor.type), to(base, a->base), to(type, a->type));
}
Result set_arrays(Sparse* a, ARRAYS) {
    return a ? (a->major.start = major, a->minor.start = minor, a->values.start = values, kSuccess) : refused();
}
#define COMPRESSED(Name)                                                                                \
    EXPORT(hipsparseCreate##Name, create_sparse<k##Name>)                                               \
    EXPORT(hipsparseCreateConst##Name, create_sparse<k##Name>) EXPORT(hipsparse##Name##Get, get_sparse) \
        EXPORT(hipsparseConst##Name##Get, get_sparse) EXPORT(hipsparse##Name##SetPointers, set_arrays)
COMPRESSED(Csr)
COMPRESSED(Csc)
BOTH(Create, Coo, (Sparse** made, SIZES, ARRAYS, IndexType index, int base, Type type)) {
    return create_sparse<kCoo>(made, rows, columns, count, major, minor, values, index, index, base, type);
}
BOTH(, CooGet, (Sparse* a, GIVEN_SIZES, GIVEN_ARRAYS, IndexType* index, int* base, Type* type)) {
    return get_sparse(a, rows, columns, count, major, minor, values, index, index, base, type);
}
EXPORT(hipsparseCooSetPointers, set_arrays)
EXPORT(hipsparseSpMatGetFormat, get_member<Sparse, &Sparse::format, Format>)
EXPORT(hipsparseSpMatGetStridedBatch, get_member<Sparse, &Sparse::members, int>)
CALL(hipsparseCsrSetStridedBatch, (Sparse* a, int members, Stride of_offsets, Stride of_others)) {
    if (!a || members < 1) return refused();
    return a->members = members, a->major.stride = of_offsets, a->minor.stride = a->values.stride = of_others, kSuccess;
}
CALL(hipsparseCooSetStridedBatch, (Sparse* a, int members, Stride stride)) {
    return our_hipsparseCsrSetStridedBatch(a, members, stride, stride);
}
CALL(hipsparseSpMatSetAttribute, (Sparse* a, int attribute, int* value, size_t size)) {
    return a && value && size == sizeof *value ? answer(attribute ? &a->has_unit_diagonal : &a->is_upper, *value)
                                               : refused();
}
CALL(hipsparseSpMatGetAttribute, (Sparse* a, int attribute, int* value, size_t size)) {
    return a && size == sizeof *value ? answer(value, attribute ? a->has_unit_diagonal : a->is_upper) : refused();
}

// A sparse vector is a matrix of one column, whose one array of indices is `major`.
BOTH(
    Create, SpVec,
    (Sparse** made, Stride size, Stride count, Address indices, Address values, IndexType index, int base, Type type)) {
    return create_sparse<kCoo>(made, size, 1, count, indices, nullptr, values, index, index, base, type);
}
BOTH(, SpVecGet,
    (Sparse* a, i64* size, i64* count, Address* indices, Address* values, IndexType* index, int* base, Type* type)) {
    i64 one;
    Address none;
    return CooGet(a, size, &one, count, indices, &none, values, index, base, type);
}
EXPORT(hipsparseSpMatGetIndexBase, get_member<Sparse, &Sparse::base, int>)
EXPORT(hipsparseSpVecGetIndexBase, get_member<Sparse, &Sparse::base, int>)

BOTH(Create, DnMat, (Dense** made, Stride rows, Stride columns, Stride lead, Address values, Type type, int order)) {
    constexpr int kByRows = 2;
    Matrix view = matrix(values, type, rows, columns, lead, order == kByRows ? kTransposed : kPlain);
    return view.is_valid ? create(made, Dense{view, lead, order}) : refused();
}
BOTH(Create, DnVec, (Dense** made, Stride size, Address values, Type type)) {
    return CreateDnMat(made, size, 1, size, values, type, 0);
}
BOTH(, DnVecGet, (Dense* a, i64* size, Address* values, Type* type)) {
    return a ? answer_all(a, to(size, a->rows), to(values, a->memory.start), to(type, a->type)) : refused();
}
BOTH(, DnMatGet, (Dense* a, i64* rows, i64* columns, i64* lead, Address* values, Type* type, int* order)) {
    return DnVecGet(a, rows, values, type)
               ?: answer_all(a, to(columns, a->columns), to(lead, a->lead), to(order, a->order));
}
CALL(hipsparseDnMatSetStridedBatch, (Dense* a, int members, Stride stride)) {
    return a && members > 0 ? (a->members = members, a->memory.stride = stride, kSuccess) : refused();
}
CALL(hipsparseDnMatGetStridedBatch, (Dense* a, int* members, i64* stride)) {
    return a ? answer_all(a, to(members, a->members), to(stride, a->memory.stride)) : refused();
}

#define WITH_VALUES(Name, T, member)                                                                               \
    EXPORT(hipsparseDestroy##Name, destroy<T>)                                                                     \
    BOTH(, Name##GetValues, (T * a, Address * values)) { return a ? answer(values, a->member.start) : refused(); } \
    CALL(hipsparse##Name##SetValues, (T * a, Address values)) {                                                    \
        return a ? answer(&a->member.start, values) : refused();                                                   \
    }
WITH_VALUES(SpMat, Sparse, values)
WITH_VALUES(SpVec, Sparse, values)
WITH_VALUES(DnMat, Dense, memory)
WITH_VALUES(DnVec, Dense, memory)

}  // namespace portkit::libraries::hipsparse
