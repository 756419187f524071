// hipSPARSE's triangular and tridiagonal solves, and its incomplete factors.
#include "sparse.h"

namespace portkit::libraries::hipsparse {

std::vector<Elements> by_rows(const Sparse& a, Operation operation = kPlain) {
    std::vector<Elements> rows(a.rows);
    for (const Element& each : a.elements(operation)) rows[each.row].push_back(each);
    return rows;
}

// What lies outside the triangle is ignored.
void solve_triangle(const Sparse& a, Operation operation, Value alpha, const Matrix& b, const Matrix& c) {
    std::vector<Elements> rows = by_rows(a, operation);
    Scratch sides(HIP_C_64F, b.checked());
    bool is_upper = bool(a.is_upper) == (operation == kPlain);
    c.checked().for_each([&](i64 step, i64 j) {
        i64 i = is_upper ? a.rows - 1 - step : step;
        Value rest = alpha * sides.get(i, j), diagonal;
        for (const Element& each : rows[i])
            if (each.column == i) diagonal += each.value;
            else if (each.column > i == is_upper) rest -= each.value * c.get(each.column, j);
        c.set(i, j, a.has_unit_diagonal ? rest : rest / diagonal);
    });
}

// The analysis has nothing to do here, but a real solve needs it.
struct Analysis {
    bool is_done = false;
    int zero_pivot = -1;
};
Result analyse(Analysis* analysis) { return set_member<Analysis, &Analysis::is_done>(analysis, true); }
bool follows(const Analysis* analysis) {
    if (analysis && !analysis->is_done) fault("its analysis has not been done");
    return analysis;
}

#define MANY                                                                                               \
    Handle *handle, Turn on_a, Turn on_b, Address alpha_at, Sparse *a, Dense *b, Dense *c, Type type, int, \
        Analysis *analysis
#define ONE Handle *handle, Turn on_a, Address alpha, Sparse *a, Dense *x, Dense *y, Type type, int, Analysis *analysis
CALL(hipsparseSpSM_analysis, (MANY)) { return analyse(analysis); }
CALL(hipsparseSpSV_analysis, (ONE)) { return analyse(analysis); }
CALL(hipsparseSpSM_solve, (MANY)) {
    if (!a || !b || !c || !follows(analysis)) return refused();
    Scalar alpha(handle, alpha_at, type);
    Matrix sides = b->after(operation(on_b));
    bool fit = a->rows == a->columns && sides.rows == a->rows && c->rows == a->rows && sides.columns == c->columns;
    return queue(handle, fit && alpha, [=, a = *a, c = *c] { solve_triangle(a, operation(on_a), alpha(), sides, c); });
}
CALL(hipsparseSpSV_solve, (ONE)) {
    return our_hipsparseSpSM_solve(handle, on_a, kAsItIs, alpha, a, x, y, type, 0, analysis);
}
#define SOLVE(Name, place)                                        \
    EXPORT(hipsparse##Name##_bufferSize, size_at<size_t, place>)  \
    EXPORT(hipsparse##Name##_createDescr, create_plain<Analysis>) \
    EXPORT(hipsparse##Name##_destroyDescr, destroy<Analysis>)
SOLVE(SpSV, 9)
SOLVE(SpSM, 10)

Element* find(Elements& row, i64 column) {
    auto found =
        std::partition_point(row.begin(), row.end(), [=](const Element& each) { return each.column < column; });
    return found != row.end() && found->column == column ? &*found : nullptr;
}

// Each brings row `i` to its final values, from those above it.
void eliminate_lu(std::vector<Elements>& rows, i64 i) {
    for (Element& each : rows[i]) {
        Element* pivot = each.column < i ? find(rows[each.column], each.column) : nullptr;
        if (!pivot || pivot->value == 0.) return;
        each.value /= pivot->value;
        for (const Element& above : rows[each.column])
            if (Element* below = above.column > each.column ? find(rows[i], above.column) : nullptr)
                below->value -= each.value * above.value;
    }
}
void eliminate_cholesky(std::vector<Elements>& rows, i64 i) {
    for (Element& each : rows[i]) {
        Element* pivot = each.column <= i ? find(rows[each.column], each.column) : nullptr;
        if (!pivot || (pivot != &each && pivot->value == 0.)) return;
        for (const Element& above : rows[each.column])
            if (Element* before = above.column < each.column ? find(rows[i], above.column) : nullptr)
                each.value -= before->value * conj(above.value);
        each.value = pivot == &each ? std::sqrt(std::fabs(each.value.real())) : each.value / pivot->value;
    }
}

#define FACTORED                                                                                                   \
    Type type, Handle *handle, int m, int count, Traits *traits, Address values, Address offsets, Address indices, \
        Analysis *analysis
void note_pivot(Analysis* analysis, const Sparse& a, i64 row) {
    if (analysis->zero_pivot < 0 || row + a.base < analysis->zero_pivot) analysis->zero_pivot = row + a.base;
}
Result analyse_factor(FACTORED) {
    return queue(handle, !analyse(analysis), [=, a = csr(traits, m, m, count, nullptr, type, offsets, indices)] {
        std::vector<Elements> rows = by_rows(a);
        analysis->zero_pivot = -1;
        for (i64 i = 0; i < m; i++)
            if (!find(rows[i], i)) note_pivot(analysis, a, i);
    });
}
template <auto eliminate> Result factor(FACTORED) {
    return queue(handle, follows(analysis), [=, a = csr(traits, m, m, count, values, type, offsets, indices)] {
        std::vector<Elements> rows = by_rows(a);
        Matrix results = a.value_view();
        for (i64 i = 0; i < m; i++) {
            eliminate(rows, i);
            if (Element* pivot = find(rows[i], i); !pivot || pivot->value == 0.) note_pivot(analysis, a, i);
            for (const Element& each : rows[i]) results.set(each.place, 0, each.value);
        }
    });
}
Result zero_pivot(Handle* handle, Analysis* analysis, int* place) {
    if (!analysis) return refused();
    return give_scalar(handle, place, HIP_R_32I, [=] { return analysis->zero_pivot; })
               ?: analysis->zero_pivot < 0 ? kSuccess
                                           : kZeroPivot;
}
#define FACTOR_CALLS(name, Name, eliminate)                           \
    FOR_EACH_TYPE(hipsparse, name, factor<eliminate>)                 \
    FOR_EACH_TYPE(hipsparse, name##_analysis, analyse_factor)         \
    FOR_ANY_TYPE(hipsparse, name##_bufferSize, size_at<int, 8>)       \
    FOR_ANY_TYPE(hipsparse, name##_bufferSizeExt, size_at<size_t, 8>) \
    EXPORT(hipsparseX##name##_zeroPivot, zero_pivot)                  \
    EXPORT(hipsparseCreate##Name##Info, create_plain<Analysis>)       \
    EXPORT(hipsparseDestroy##Name##Info, destroy<Analysis>)
FACTOR_CALLS(csrilu02, Csrilu02, eliminate_lu)
FACTOR_CALLS(csric02, Csric02, eliminate_cholesky)

// Each of the `count` systems has its own three diagonals, laid out as the first column of its sides is.
#define DIAGONALS Address below, Address on, Address above
Result solve_tridiagonal(Handle* handle, DIAGONALS, Matrix sides, i64 count) {
    return queue(handle, sides.is_valid && sides.rows > 1 && count >= 0, [=] {
        for (i64 member = 0; member < count; member++) {
            auto view = [&](Address start) {
                return Matrix{{start, sides.memory.stride}, sides.type, sides.rows, 1, sides.row_step}
                    .member(member)
                    .checked();
            };
            Scratch lower(sides.type, view(below)), middle(sides.type, view(on)), upper(sides.type, view(above));
            Scratch solved(sides.type, sides.member(member).checked());
            lower.memory = lower.at(1);
            run_lapack(sides.type, "gtsv",
                       {sides.rows,
                        sides.columns,
                        {lower, Argument::kArray},
                        {middle, Argument::kArray},
                        {upper, Argument::kArray},
                        solved});
            copy(solved, sides.member(member));
        }
    });
}
Result gtsv(Type type, Handle* handle, int m, int n, DIAGONALS, Address b, int lead) {
    return solve_tridiagonal(handle, below, on, above, matrix(b, type, m, n, lead), 1);
}
Result gtsv_strided(Type type, Handle* handle, int m, DIAGONALS, Address x, int count, int stride) {
    return solve_tridiagonal(handle, below, on, above, matrix({x, stride}, type, m, 1, stride), count);
}
Result gtsv_interleaved(Type type, Handle* handle, int, int m, DIAGONALS, Address x, int count) {
    return solve_tridiagonal(handle, below, on, above, Matrix{{x, 1}, type, m, 1, count}, count);
}
#define TRIDIAGONAL(name, function, place) \
    FOR_EACH_TYPE(hipsparse, name, function) FOR_ANY_TYPE(hipsparse, name##_bufferSizeExt, size_at<size_t, place>)
TRIDIAGONAL(gtsv2, gtsv, 8)
TRIDIAGONAL(gtsv2_nopivot, gtsv, 8)
TRIDIAGONAL(gtsv2StridedBatch, gtsv_strided, 8)
TRIDIAGONAL(gtsvInterleavedBatch, gtsv_interleaved, 8)

}  // namespace portkit::libraries::hipsparse
