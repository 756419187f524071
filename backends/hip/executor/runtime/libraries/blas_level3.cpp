// hipBLAS's routines of matrices.
#include "blas.h"

namespace portkit::libraries::hipblas {

#define OPERAND(name) Address name, Size name##_lead
#define TYPED(name) Address name, Type name##_type, Size name##_lead
#define SCALAR(name) Scalar(handle, name, type)

struct Operand {
    Batch memory;
    Type type;
    i64 lead;
};

#define SHAPE Handle *handle, Operation on_a, Operation on_b, Size m, Size n, Size k, Address alpha_at
Result gemm_members(SHAPE, Operand a, Operand b, Address beta_at, Operand c, Size count, Type scalars) {
    Scalar alpha(handle, alpha_at, scalars), beta(handle, beta_at, scalars);
    Matrix left = matrix(a.memory, a.type, m, k, a.lead, on_a), right = matrix(b.memory, b.type, k, n, b.lead, on_b);
    Matrix sum = matrix(c.memory, c.type, m, n, c.lead);
    return queue(handle, left.is_valid && right.is_valid && sum.is_valid && count >= 0 && alpha && beta, [=] {
        for (i64 i = 0; i < count && !sum.is_empty(); i++) {
            bool counts = alpha() != 0. && k;
            multiply(alpha(), counts ? left.member(i).checked() : left, counts ? right.member(i).checked() : right,
                     beta(), sum.member(i).checked());
        }
    });
}

// rocBLAS has these combinations alone: none of the fast or pedantic ways to compute.
Result gemm_mixed_members(SHAPE, Operand a, Operand b, Address beta, Operand c, Size count, int compute) {
    constexpr int kIn16 = 0, kIn32 = 2, kIn64 = 7, kWhole = 9;
    bool is_narrow = a.type == HIP_R_16F || a.type == HIP_R_16BF, is_same = a.type == c.type;
    bool is_known = compute == kIn16 ? is_same && a.type == HIP_R_16F
                    : compute == kIn32
                        ? (is_narrow && (is_same || c.type == HIP_R_32F)) || (is_same && real_of(a.type) == HIP_R_32F)
                    : compute == kIn64 ? is_same && real_of(a.type) == HIP_R_64F
                                       : compute == kWhole && a.type == HIP_R_8I && c.type == HIP_R_32I;
    if (!is_known || a.type != b.type) return refused("hipBLAS does not have this combination of types", kNotSupported);
    Type scalars = compute == kIn32 && is_narrow ? HIP_R_32F : c.type;
    return gemm_members(handle, on_a, on_b, m, n, k, alpha_at, a, b, beta, c, count, scalars);
}

// A product's three forms differ in how each operand is given, and in whether there is a count.
#define SHAPED handle, on_a, on_b, m, n, k, alpha_at
Result gemm(Type type, SHAPE, OPERAND(a), OPERAND(b), Address beta, OPERAND(c)) {
    return gemm_members(SHAPED, {a, type, a_lead}, {b, type, b_lead}, beta, {c, type, c_lead}, 1, type);
}
Result gemm_listed(Type type, SHAPE, OPERAND(a), OPERAND(b), Address beta, OPERAND(c), Size count) {
    return gemm_members(SHAPED, {listed(a), type, a_lead}, {listed(b), type, b_lead}, beta, {listed(c), type, c_lead},
                        count, type);
}
Result gemm_strided(Type type, SHAPE, OPERAND(a), Stride a_stride, OPERAND(b), Stride b_stride, Address beta,
                    OPERAND(c), Stride c_stride, Size count) {
    return gemm_members(SHAPED, {{a, a_stride}, type, a_lead}, {{b, b_stride}, type, b_lead}, beta,
                        {{c, c_stride}, type, c_lead}, count, type);
}
Result gemm_mixed(SHAPE, TYPED(a), TYPED(b), Address beta, TYPED(c), int compute) {
    return gemm_mixed_members(SHAPED, {a, a_type, a_lead}, {b, b_type, b_lead}, beta, {c, c_type, c_lead}, 1, compute);
}
Result gemm_mixed_listed(SHAPE, TYPED(a), TYPED(b), Address beta, TYPED(c), Size count, int compute) {
    return gemm_mixed_members(SHAPED, {listed(a), a_type, a_lead}, {listed(b), b_type, b_lead}, beta,
                              {listed(c), c_type, c_lead}, count, compute);
}
Result gemm_mixed_strided(SHAPE, TYPED(a), Stride a_stride, TYPED(b), Stride b_stride, Address beta, TYPED(c),
                          Stride c_stride, Size count, int compute) {
    return gemm_mixed_members(SHAPED, {{a, a_stride}, a_type, a_lead}, {{b, b_stride}, b_type, b_lead}, beta,
                              {{c, c_stride}, c_type, c_lead}, count, compute);
}
#define GEMM(Form, function, mixed) \
    BLAS_ALL(gemm##Form, function) BLAS(Hgemm##Form, function, HIP_R_16F) BLAS_MIXED(Gemm##Form##Ex, mixed)
GEMM(, gemm, gemm_mixed)
GEMM(Batched, gemm_listed, gemm_mixed_listed)
GEMM(StridedBatched, gemm_strided, gemm_mixed_strided)

// The square operand of a routine that has a side.
Matrix beside(Batch memory, Type type, Side side, i64 m, i64 n, i64 lead) {
    return matrix(memory, type, side == kLeft ? m : n, side == kLeft ? m : n, lead);
}

template <Symmetry symmetry>
Result symm(Type type, Handle* handle, Side side, Triangle half, Size m, Size n, Address alpha, OPERAND(a), OPERAND(b),
            Address beta, OPERAND(c)) {
    return blas(handle, type, either<symmetry>("symm", "hemm"),
                {side, half, m, n, SCALAR(alpha), beside(a, type, side, m, n, a_lead), matrix(b, type, m, n, b_lead),
                 SCALAR(beta), matrix(c, type, m, n, c_lead)});
}

#define UPDATE Type type, Handle *handle, Triangle half, Operation given, Size n, Size k, Address alpha
#define FACTOR(name) (given == kPlain ? matrix(name, type, n, k, name##_lead) : matrix(name, type, k, n, name##_lead))
#define UPDATED matrix(c, type, n, n, c_lead)
// BLAS knows only one way to turn a complex factor in each routine.
template <Symmetry symmetry> Operation turning(Type type, Operation given) {
    return is_complex(type) && given == (symmetry == kSymmetric ? kConjugated : kTransposed) ? Operation() : given;
}
template <Symmetry symmetry> Result syrk(UPDATE, OPERAND(a), Address beta, OPERAND(c)) {
    Type scalars = on_diagonal<symmetry>(type);
    return blas(handle, type, either<symmetry>("syrk", "herk"),
                {half, turning<symmetry>(type, given), n, k, Scalar(handle, alpha, scalars), FACTOR(a),
                 Scalar(handle, beta, scalars), UPDATED});
}
template <Symmetry symmetry> Result syr2k(UPDATE, OPERAND(a), OPERAND(b), Address beta, OPERAND(c)) {
    return blas(handle, type, either<symmetry>("syr2k", "her2k"),
                {half, turning<symmetry>(type, given), n, k, SCALAR(alpha), FACTOR(a), FACTOR(b),
                 Scalar(handle, beta, on_diagonal<symmetry>(type)), UPDATED});
}
template <Symmetry symmetry> Result syrkx(UPDATE, OPERAND(a), OPERAND(b), Address beta_at, OPERAND(c)) {
    Operation on_b = given != kPlain ? kPlain : symmetry == kSymmetric ? kTransposed : kConjugated;
    Argument beta(Scalar(handle, beta_at, on_diagonal<symmetry>(type)), type);
    return blas(handle, type, "gemmt",
                {half, turning<symmetry>(type, given), on_b, n, k, SCALAR(alpha), FACTOR(a), FACTOR(b), beta, UPDATED});
}
#define WITH_HERMITIAN(symmetric, hermitian) \
    BLAS_ALL(symmetric, symmetric<kSymmetric>) BLAS_COMPLEX(hermitian, symmetric<kHermitian>)
WITH_HERMITIAN(symm, hemm)
WITH_HERMITIAN(syrk, herk)
WITH_HERMITIAN(syr2k, her2k)
WITH_HERMITIAN(syrkx, herkx)

#define TRIANGLE                                                                                            \
    Type type, Handle *handle, Side side, Triangle half, Operation on_a, Diagonal diagonal, Size m, Size n, \
        Address alpha
#define WITH_TRIANGLE(memory, other) \
    {side, half, on_a, diagonal, m, n, SCALAR(alpha), beside(memory, type, side, m, n, a_lead), other}
Result trsm(TRIANGLE, OPERAND(a), OPERAND(b)) {
    return blas(handle, type, "trsm", WITH_TRIANGLE(a, matrix(b, type, m, n, b_lead)));
}
Result trsm_listed(TRIANGLE, OPERAND(a), OPERAND(b), Size count) {
    return blas(handle, type, "trsm", WITH_TRIANGLE(listed(a), matrix(listed(b), type, m, n, b_lead)), count);
}
// BLAS's works in place.
Result trmm(TRIANGLE, OPERAND(a), OPERAND(b), OPERAND(c)) {
    Matrix from = matrix(b, type, m, n, b_lead), to = matrix(c, type, m, n, c_lead);
    Arguments arguments WITH_TRIANGLE(a, to);
    return queue(handle, from.is_valid && are_valid(arguments),
                 [=] { copy(from.checked(), to.checked()), run_blas(type, "trmm", arguments); });
}
BLAS_ALL(trsm, trsm)
BLAS_ALL(trsmBatched, trsm_listed)
BLAS_ALL(trmm, trmm)

Result geam(Type type, Handle* handle, Operation on_a, Operation on_b, Size m, Size n, Address alpha_at, OPERAND(a),
            Address beta_at, OPERAND(b), OPERAND(c)) {
    Scalar alpha = SCALAR(alpha_at), beta = SCALAR(beta_at);
    Matrix left = matrix(a, type, m, n, a_lead, on_a), right = matrix(b, type, m, n, b_lead, on_b),
           sum = matrix(c, type, m, n, c_lead);
    bool overlaps =
        (a == c && (on_a != kPlain || a_lead != c_lead)) || (b == c && (on_b != kPlain || b_lead != c_lead));
    return queue(handle, left.is_valid && right.is_valid && sum.is_valid && !overlaps && alpha && beta,
                 [=] { add(alpha(), left, beta(), right, sum); });
}
Result dgmm(Type type, Handle* handle, Side side, Size m, Size n, OPERAND(a), Address x, Size x_step, OPERAND(c)) {
    Matrix from = matrix(a, type, m, n, a_lead), to = matrix(c, type, m, n, c_lead),
           factors = vector(x, type, side == kLeft ? m : n, x_step);
    return queue(handle, from.is_valid && to.is_valid, [=] {
        from.checked(), factors.checked();
        to.checked().for_each([&](i64 i, i64 j) { to.set(i, j, from.get(i, j) * factors.get(side == kLeft ? i : j)); });
    });
}
BLAS_ALL(geam, geam)
BLAS_ALL(dgmm, dgmm)

// Batches of factorisations. An `info` is the host's and tells of the arguments, and `infos` are the device's.

const int* pivots_of(const int* all, i64 n, i64 member) { return all ? checked(all + member * n, n) : nullptr; }

Result getrf_listed(Type type, Handle* handle, Size n, OPERAND(a), int* pivots, int* infos, Size count) {
    Matrix all = matrix(listed(a), type, n, n, a_lead);
    return queue(handle, all.is_valid, [=] {
        for (i64 i = 0; i < count; i++) *checked(infos + i) = factor_lu(all.member(i), pivots_of(pivots, n, i));
    });
}
Result getrs_listed(Type type, Handle* handle, Operation on_a, Size n, Size sides, OPERAND(a), int* pivots, OPERAND(b),
                    int* info, Size count) {
    Matrix lu = matrix(listed(a), type, n, n, a_lead), all = matrix(listed(b), type, n, sides, b_lead);
    return queue(handle, lu.is_valid && all.is_valid && !answer(info, 0), [=] {
        for (i64 i = 0; i < count; i++) solve_lu(on_a, lu.member(i), pivots_of(pivots, n, i), all.member(i));
    });
}
Result getri_listed(Type type, Handle* handle, Size n, OPERAND(a), int* pivots, OPERAND(c), int* infos, Size count) {
    Matrix factors = matrix(listed(a), type, n, n, a_lead), inverses = matrix(listed(c), type, n, n, c_lead);
    return queue(handle, factors.is_valid && inverses.is_valid, [=] {
        for (i64 member = 0; member < count; member++) {
            Matrix lu = factors.member(member).checked(), inverse = inverses.member(member).checked();
            int& info = *checked(infos + member) = 0;
            for (i64 i = n; i > 0; i--) info = lu.get(i - 1, i - 1) == 0. ? i : info;
            inverse.for_each([&](i64 i, i64 j) { inverse.set(i, j, i == j); });
            solve_lu(kPlain, lu, pivots_of(pivots, n, member), inverse);
        }
    });
}
Result gels_listed(Type type, Handle* handle, Operation on_a, Size m, Size n, Size sides, OPERAND(a), OPERAND(b),
                   int* info, int* infos, Size count) {
    if (answer(info, 0)) return kInvalidValue;
    return lapack(handle, type, "gels",
                  {on_a, m, n, sides, matrix(listed(a), type, m, n, a_lead),
                   matrix(listed(b), type, std::max(m, n), sides, b_lead)},
                  infos, count);
}
Result geqrf_listed(Type type, Handle* handle, Size m, Size n, OPERAND(a), Address tau, int* info, Size count) {
    if (answer(info, 0)) return kInvalidValue;
    return lapack(handle, type, "geqrf",
                  {m, n, matrix(listed(a), type, m, n, a_lead), array(listed(tau), type, std::min(m, n))}, nullptr,
                  count);
}
BLAS_ALL(getrfBatched, getrf_listed)
BLAS_ALL(getrsBatched, getrs_listed)
BLAS_ALL(getriBatched, getri_listed)
BLAS_ALL(gelsBatched, gels_listed)
BLAS_ALL(geqrfBatched, geqrf_listed)

#undef SCALAR
#undef SHAPE

}  // namespace portkit::libraries::hipblas
