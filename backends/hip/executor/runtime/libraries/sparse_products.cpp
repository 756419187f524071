// hipSPARSE's products and sums, as loops that sum in f64.
#include "sparse.h"

namespace portkit::libraries::hipsparse {

std::pair<i64, i64> shape_of(const Sparse& a, Turn turn) {
    return turn ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
}

// c = alpha sums + beta c
void blend(Value alpha, const Matrix& sums, Value beta, const Matrix& c) {
    c.checked().for_each([&](i64 i, i64 j) { c.set(i, j, alpha * sums.get(i, j) + c.times(beta, i, j)); });
}

CALL(hipsparseSpMM, (Handle* handle, Turn on_a, Turn on_b, Address alpha_at, Sparse* a, Dense* b, Address beta_at,
                     Dense* c, Type type)) {
    if (!a || !b || !c) return refused();
    Scalar alpha(handle, alpha_at, type), beta(handle, beta_at, type);
    Matrix factors = b->after(operation(on_b));
    bool fit = shape_of(*a, on_a) == std::pair(c->rows, factors.rows) && factors.columns == c->columns;
    return queue(handle, fit && factors.is_valid && alpha && beta, [=, a = *a, c = *c, has_many = b->members > 1] {
        for (int member = 0; member < c.members; member++) {
            int of_a = a.members > 1 ? member : 0;
            Matrix values = a.value_view(of_a), right = factors.member(has_many ? member : 0).checked();
            values.is_conjugated = operation(on_a) == kConjugated;
            std::vector<Value> sums(c.rows * c.columns);
            a.for_each(
                [&](i64 i, i64 k, i64 place) {
                    if (on_a) std::swap(i, k);
                    Value value = values.get(place);
                    for (i64 j = 0; j < c.columns; j++) sums[i + j * c.rows] += value * right.get(k, j);
                },
                of_a);
            blend(alpha(), matrix(sums.data(), HIP_C_64F, c.rows, c.columns, c.rows), beta(), c.member(member));
        }
    });
}
CALL(hipsparseSpMV,
     (Handle* handle, Turn on_a, Address alpha, Sparse* a, Dense* x, Address beta, Dense* y, Type type)) {
    return our_hipsparseSpMM(handle, on_a, kAsItIs, alpha, a, x, beta, y, type);
}

CALL(hipsparseSDDMM, (Handle* handle, Turn on_a, Turn on_b, Address alpha_at, Dense* a, Dense* b, Address beta_at,
                      Sparse* c, Type type)) {
    if (!a || !b || !c) return refused();
    if (c->members > 1) lacks("batches of", c->members);
    Scalar alpha(handle, alpha_at, type), beta(handle, beta_at, type);
    Matrix left = a->after(operation(on_a)), right = b->after(operation(on_b));
    bool fit = left.columns == right.rows && left.rows == c->rows && right.columns == c->columns;
    return queue(handle, fit && alpha && beta, [=, c = *c] {
        Matrix values = c.value_view();
        left.checked(), right.checked();
        c.for_each([&](i64 i, i64 j, i64 place) {
            Value sum;
            for (i64 k = 0; k < left.columns; k++) sum += left.get(i, k) * right.get(k, j);
            values.set(place, 0, alpha() * sum + values.times(beta(), place));
        });
    });
}

#define PREPARED(Name, place) \
    EXPORT(hipsparse##Name##_bufferSize, size_at<size_t, place>) EXPORT(hipsparse##Name##_preprocess, nothing)
PREPARED(SpMV, 9)
PREPARED(SpMM, 10)
PREPARED(SDDMM, 10)
// Each of the first two steps is called once for the size of its buffer, and once more to do its work.
#define SPGEMM                                                                                                \
    Handle *handle, Turn on_a, Turn on_b, Address alpha_at, Sparse *a, Sparse *b, Address beta_at, Sparse *c, \
        Type type, int, Elements *product
CALL(hipsparseSpGEMM_workEstimation, (SPGEMM, size_t* bytes)) {
    return answer(bytes, kWorkspace);
}
CALL(hipsparseSpGEMM_compute, (SPGEMM, size_t* bytes, Address buffer)) {
    if (!buffer) return answer(bytes, kWorkspace);
    bool fit = a && b && c && product && !on_a && !on_b && a->columns == b->rows && a->rows == c->rows &&
               b->columns == c->columns;
    return at_once(handle, fit, [=] {
        std::vector<Elements> rows(b->rows);
        for (const Element& each : b->elements()) rows[each.row].push_back(each);
        Elements terms;
        for (const Element& left : a->elements())
            for (const Element& right : rows[left.column])
                terms.push_back({left.row, right.column, 0, left.value * right.value});
        *product = sum_of(1, terms, 0, {}), c->count = product->size();
    });
}
CALL(hipsparseSpGEMM_copy, (SPGEMM)) {
    Scalar alpha(handle, alpha_at, type), beta(handle, beta_at, type);
    if (!c || !product || (c->count && !c->values.start)) return refused();
    return queue(handle, alpha && beta, [=, c = *c, product = *product] {
        c.assign(sum_of(alpha(), product, beta(), beta() != 0. ? c.elements() : Elements()));
    });
}
EXPORT(hipsparseSpGEMM_createDescr, create_plain<Elements>)
EXPORT(hipsparseSpGEMM_destroyDescr, destroy<Elements>)
#define PATTERN(name) Address name##_offsets, Address name##_indices
#define SUMMAND(name) Traits *name, int name##_count
#define OF(name, values) csr(name, m, n, name##_count, values, type, name##_offsets, name##_indices)
CALL(hipsparseXcsrgeam2Nnz, (Handle* handle, int m, int n, SUMMAND(a), PATTERN(a), SUMMAND(b), PATTERN(b), Traits* c,
                             Address offsets, int* count)) {
    const Type type = HIP_R_32F;
    return give_scalar(
        handle, count, HIP_R_32I,
        [left = OF(a, nullptr), right = OF(b, nullptr), sum = csr(c, m, n, 0, nullptr, type, offsets, nullptr)] {
            Elements all = sum_of(1, left.elements(), 1, right.elements());
            return sum.assign_offsets(all), all.size();
        });
}
Result geam(Type type, Handle* handle, int m, int n, Address alpha_at, SUMMAND(a), Address a_values, PATTERN(a),
            Address beta_at, SUMMAND(b), Address b_values, PATTERN(b), Traits* c, Address values, PATTERN(c)) {
    Scalar alpha(handle, alpha_at, type), beta(handle, beta_at, type);
    Sparse left = OF(a, a_values), right = OF(b, b_values), sum = csr(c, m, n, 0, values, type, c_offsets, c_indices);
    return queue(handle, alpha && beta,
                 [=] { sum.assign(sum_of(alpha(), left.elements(), beta(), right.elements())); });
}
FOR_EACH_TYPE(hipsparse, csrgeam2, geam)
FOR_ANY_TYPE(hipsparse, csrgeam2_bufferSizeExt, size_at<size_t, 19>)

// Each block is a small dense matrix.
Result bsrmm(Type type, Handle* handle, int is_by_columns, Turn on_a, Turn on_b, int block_rows, int n,
             int block_columns, int count, Address alpha_at, Traits* traits, Address values, PATTERN(a), int side,
             Address b, int b_lead, Address beta_at, Address c, int c_lead) {
    Scalar alpha(handle, alpha_at, type), beta(handle, beta_at, type);
    Sparse pattern = csr(traits, block_rows, block_columns, count, nullptr, type, a_offsets, a_indices);
    Matrix blocks = matrix({values, side * side}, type, side, side, side, is_by_columns ? kPlain : kTransposed);
    Matrix right = matrix(b, type, block_columns * side, n, b_lead, operation(on_b)),
           sum = matrix(c, type, block_rows * side, n, c_lead);
    return queue(handle, !on_a && side > 0 && right.is_valid && sum.is_valid && alpha && beta, [=] {
        auto rows_of = [=](Matrix of, i64 block) { return of.memory = of.at(block * side), of.rows = side, of; };
        right.checked(), add(0, sum, beta(), sum, sum);
        pattern.for_each([&](i64 i, i64 k, i64 place) {
            multiply(alpha(), blocks.member(place).checked(), rows_of(right, k), 1, rows_of(sum, i));
        });
    });
}
Result bsrmv(Type type, Handle* handle, int is_by_columns, Turn on_a, int block_rows, int block_columns, int count,
             Address alpha, Traits* traits, Address values, PATTERN(a), int side, Address x, Address beta, Address y) {
    return bsrmm(type, handle, is_by_columns, on_a, kAsItIs, block_rows, 1, block_columns, count, alpha, traits, values,
                 a_offsets, a_indices, side, x, block_columns * side, beta, y, block_rows * side);
}
FOR_EACH_TYPE(hipsparse, bsrmm, bsrmm)
FOR_EACH_TYPE(hipsparse, bsrmv, bsrmv)

// Calls `visit(values, place, y, index)` for each element of a sparse vector.
template <class Visit> void beside(const Sparse& x, const Matrix& y, Visit visit) {
    Matrix indices = x.major.view(x.count), values = x.value_view();
    y.checked();
    for (i64 k = 0; k < x.count; k++) visit(values, k, y, index_at(indices, k, x.base, x.rows, "index"));
}
bool fit(const Sparse* x, const Dense* y) { return x && y && x->rows <= y->rows; }
#define PAIR const Matrix &values, i64 k, const Matrix &all, i64 i

CALL(hipsparseGather, (Handle* handle, Dense* y, Sparse* x)) {
    if (!fit(x, y)) return refused();
    return queue(handle, true, [x = *x, y = *y] { beside(x, y, [](PAIR) { values.set(k, 0, all.get(i)); }); });
}
CALL(hipsparseScatter, (Handle* handle, Sparse* x, Dense* y)) {
    if (!fit(x, y)) return refused();
    return queue(handle, true, [x = *x, y = *y] { beside(x, y, [](PAIR) { all.set(i, 0, values.get(k)); }); });
}
CALL(hipsparseAxpby, (Handle* handle, Address alpha_at, Sparse* x, Address beta_at, Dense* y)) {
    if (!fit(x, y)) return refused();
    Type type = width_of(y->type) < 4 ? HIP_R_32F : y->type;
    Scalar alpha(handle, alpha_at, type), beta(handle, beta_at, type);
    return queue(handle, alpha && beta, [=, x = *x, y = *y] {
        add(0, y, beta(), y, y), beside(x, y, [&](PAIR) { all.set(i, 0, all.get(i) + alpha() * values.get(k)); });
    });
}
CALL(hipsparseSpVV, (Handle* handle, Turn on_x, Sparse* x, Dense* y, Address result, Type type)) {
    if (!fit(x, y)) return refused();
    return give_scalar(handle, result, type, [=, x = *x, y = *y] {
        Value sum;
        beside(x, y, [&](PAIR) {
            sum += (operation(on_x) == kConjugated ? conj(values.get(k)) : values.get(k)) * all.get(i);
        });
        return sum;
    });
}
EXPORT(hipsparseSpVV_bufferSize, size_at<size_t, 6>)

}  // namespace portkit::libraries::hipsparse
