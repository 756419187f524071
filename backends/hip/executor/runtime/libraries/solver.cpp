// hipSOLVER's factorisations and solves.
#include "solver.h"

namespace portkit::libraries::hipsolver {

EXPORT(hipsolverDnCreate, create_plain<Handle>)
EXPORT(hipsolverDnDestroy, destroy<Handle>)
EXPORT(hipsolverDnCreateParams, create_plain<int>)
EXPORT(hipsolverDnDestroyParams, destroy<int>)
EXPORT(hipsolverDnSetAdvOptions, nothing)
SETTING(hipsolverDnSetStream, hipsolverDnGetStream, Handle, stream)
SETTING(hipsolverDnSetDeterministicMode, hipsolverDnGetDeterministicMode, Handle, atomics_mode)

Result getrf(Type type, Handle* handle, Size m, Size n, GIVEN(a), Address work, int* pivots, int* info) {
    Matrix lu = SHAPED_AS(a, m, n);
    return solve(handle, lu.is_valid, vector(work, type, kWorkspace), info,
                 [=](i64) { return factor_lu(lu, checked(pivots, pivots ? std::min(m, n) : 0)); });
}
Result getrs(Type type, Handle* handle, Operation on_a, Size n, Size sides, GIVEN(a), int* pivots, GIVEN(b),
             int* info) {
    Matrix lu = SHAPED_AS(a, n, n), all = SHAPED_AS(b, n, sides);
    return solve(handle, lu.is_valid && all.is_valid, {}, info,
                 [=](i64) { return solve_lu(on_a, lu, pivots ? checked(pivots, n) : nullptr, all), 0; });
}
SOLVER(getrf, 5)
FOR_EACH_TYPE(hipsolverDn, getrs, getrs)

#define CHOLESKY Type type, Handle *handle, Triangle half, Size n
Result potrf(CHOLESKY, GIVEN(a), WORKSPACE, int* info) {
    return solve(handle, type, "potrf", {half, n, SHAPED_AS(a, n, n)}, work, work_count, info);
}
Result potri(CHOLESKY, GIVEN(a), WORKSPACE, int* info) {
    return solve(handle, type, "potri", {half, n, SHAPED_AS(a, n, n)}, work, work_count, info);
}
Result potrs(CHOLESKY, Size sides, GIVEN(a), GIVEN(b), int* info) {
    return solve(handle, type, "potrs", {half, n, sides, SHAPED_AS(a, n, n), SHAPED_AS(b, n, sides)}, nullptr, 0, info);
}
Result potrf_listed(CHOLESKY, GIVEN(a), int* infos, int count) {
    return lapack(handle, type, "potrf", {half, n, matrix(listed(a), type, n, n, a_lead)}, infos, count);
}
// One `info` serves the whole batch.
Result potrs_listed(CHOLESKY, Size sides, GIVEN(a), GIVEN(b), int* info, int count) {
    Arguments arguments{half, n, sides, matrix(listed(a), type, n, n, a_lead),
                        matrix(listed(b), type, n, sides, b_lead)};
    return lapack(handle, type, "potrs", arguments, nullptr, count)
               ?: solve(handle, true, {}, info, [](i64) { return 0; });
}
Result sytrf(CHOLESKY, GIVEN(a), int* pivots, WORKSPACE, int* info) {
    return solve(handle, type, "sytrf", {half, n, SHAPED_AS(a, n, n), array(pivots, HIP_R_32I, n)}, work, work_count,
                 info);
}
SOLVER(potrf, 5)
SOLVER(potri, 5)
SOLVER(sytrf, 4)
FOR_EACH_TYPE(hipsolverDn, potrs, potrs)
FOR_EACH_TYPE(hipsolverDn, potrfBatched, potrf_listed)
FOR_EACH_TYPE(hipsolverDn, potrsBatched, potrs_listed)

Result geqrf(Type type, Handle* handle, Size m, Size n, GIVEN(a), Address tau, WORKSPACE, int* info) {
    return solve(handle, type, "geqrf", {m, n, SHAPED_AS(a, m, n), array(tau, type, std::min(m, n))}, work, work_count,
                 info);
}
Result orgqr(Type type, Handle* handle, Size m, Size n, Size k, GIVEN(a), Address tau, WORKSPACE, int* info) {
    if (n > m || k > n) return refused();
    return solve(handle, type, named(type, "orgqr", "ungqr"), {m, n, k, SHAPED_AS(a, m, n), array(tau, type, k)}, work,
                 work_count, info);
}
Result ormqr(Type type, Handle* handle, Side side, Operation on_q, Size m, Size n, Size k, GIVEN(a), Address tau,
             GIVEN(c), WORKSPACE, int* info) {
    Arguments arguments{
        side, on_q, m, n, k, SHAPED_AS(a, side == kLeft ? m : n, k), array(tau, type, k), SHAPED_AS(c, m, n)};
    return solve(handle, type, named(type, "ormqr", "unmqr"), arguments, work, work_count, info);
}
SOLVER(geqrf, 5)
SOLVER_NAMED(orgqr, ungqr, orgqr, 7)
SOLVER_NAMED(ormqr, unmqr, ormqr, 11)

// As rocSOLVER does, these two leave their factors in `a`, and refine nothing.
Result gesv(Type type, Handle* handle, Size n, Size sides, GIVEN(a), int* pivots, GIVEN(b), GIVEN(x), Address work,
            size_t bytes, int*, int* info) {
    Matrix lu = SHAPED_AS(a, n, n), given = SHAPED_AS(b, n, sides), solved = SHAPED_AS(x, n, sides);
    return solve(handle, lu.is_valid && given.is_valid && solved.is_valid && pivots, vector(work, HIP_R_8I, bytes),
                 info, [=](i64) {
                     int singular = factor_lu(lu, checked(pivots, n));
                     if (!singular) copy(given.checked(), solved.checked()), solve_lu(kPlain, lu, pivots, solved);
                     return singular;
                 });
}
Result gels(Type type, Handle* handle, Size m, Size n, Size sides, GIVEN(a), GIVEN(b), GIVEN(x), Address work,
            size_t bytes, int*, int* info) {
    Matrix factors = SHAPED_AS(a, m, n), given = SHAPED_AS(b, m, sides), solved = SHAPED_AS(x, n, sides);
    return solve(handle, factors.is_valid && given.is_valid && solved.is_valid && n <= m, vector(work, HIP_R_8I, bytes),
                 info, [=](i64) {
                     Scratch all(type, given.checked());
                     int singular = run_lapack(type, "gels", {kPlain, m, n, sides, factors, all});
                     return copy(all, solved.checked()), singular;
                 });
}
#define DRIVERS(letters, type)                                                                               \
    SOLVER_FOR(letters, gesv, gesv, type)                                                                    \
    EXPORT(hipsolverDn##letters##gesv_bufferSize, size_at<size_t, 11>) SOLVER_FOR(letters, gels, gels, type) \
        EXPORT(hipsolverDn##letters##gels_bufferSize, size_at<size_t, 11>)
DRIVERS(SS, HIP_R_32F)
DRIVERS(DD, HIP_R_64F)
DRIVERS(CC, HIP_C_32F)
DRIVERS(ZZ, HIP_C_64F)

// The interface with sizes and pivots of 64 bits.

Result both_sizes(size_t* on_device, size_t* on_host) { return answer(on_device, kWorkspace) ?: answer(on_host, 0); }
#define WIDE Handle *handle, Address
#define WIDE_MATRIX(name) Type name##_type, Address name, Stride name##_lead
#define WIDE_WORKSPACE Type, Address work, size_t bytes, Address, size_t
#define WIDE_SIZES Type, size_t *on_device, size_t *on_host
CALL(hipsolverDnXpotrf_bufferSize, (WIDE, Triangle, Stride, WIDE_MATRIX(a), WIDE_SIZES)) {
    return both_sizes(on_device, on_host);
}
CALL(hipsolverDnXgetrf_bufferSize, (WIDE, Stride, Stride, WIDE_MATRIX(a), WIDE_SIZES)) {
    return both_sizes(on_device, on_host);
}
CALL(hipsolverDnXgeqrf_bufferSize, (WIDE, Stride, Stride, WIDE_MATRIX(a), Type, Address, WIDE_SIZES)) {
    return both_sizes(on_device, on_host);
}
CALL(hipsolverDnXpotrf, (WIDE, Triangle half, Stride n, WIDE_MATRIX(a), WIDE_WORKSPACE, int* info)) {
    return potrf(a_type, handle, half, n, a, a_lead, work, bytes, info);
}
CALL(hipsolverDnXpotrs, (WIDE, Triangle half, Stride n, Stride sides, WIDE_MATRIX(a), WIDE_MATRIX(b), int* info)) {
    return a_type == b_type ? potrs(a_type, handle, half, n, sides, a, a_lead, b, b_lead, info) : refused();
}
CALL(hipsolverDnXgeqrf,
     (WIDE, Stride m, Stride n, WIDE_MATRIX(a), Type tau_type, Address tau, WIDE_WORKSPACE, int* info)) {
    return a_type == tau_type ? geqrf(a_type, handle, m, n, a, a_lead, tau, work, bytes, info) : refused();
}
CALL(hipsolverDnXgetrf, (WIDE, Stride m, Stride n, WIDE_MATRIX(a), i64* pivots, WIDE_WORKSPACE, int* info)) {
    Matrix lu = matrix(a, a_type, m, n, a_lead);
    return solve(handle, lu.is_valid, vector(work, HIP_R_8I, bytes), info, [=](i64) {
        std::vector<int> rows(pivots ? std::min(m, n) : 0);
        int singular = factor_lu(lu, pivots ? rows.data() : nullptr);
        return std::copy(rows.begin(), rows.end(), checked(pivots, rows.size())), singular;
    });
}
CALL(hipsolverDnXgetrs,
     (WIDE, Operation on_a, Stride n, Stride sides, WIDE_MATRIX(a), i64* pivots, WIDE_MATRIX(b), int* info)) {
    Matrix lu = matrix(a, a_type, n, n, a_lead), all = matrix(b, b_type, n, sides, b_lead);
    return solve(handle, lu.is_valid && all.is_valid && a_type == b_type, {}, info, [=](i64) {
        std::vector<int> rows(checked(pivots, pivots ? n : 0), pivots + (pivots ? n : 0));
        return solve_lu(on_a, lu, pivots ? rows.data() : nullptr, all), 0;
    });
}

// Sparse systems are solved as dense ones. `singular` gets the first pivot that is too small, or -1.

template <bool is_cholesky, class Tolerance>
Result solve_sparse(Type type, Handle* handle, int n, int count, hipsparse::Traits* traits, Address values,
                    int* offsets, int* indices, Address b, Tolerance tolerance, int, Address x, int* singular) {
    constexpr int kLargest = 20000;
    if (n > kLargest) lacks("room for a system of size", n);
    return at_once(handle, n >= 0 && traits && singular, [=] {
        Scratch dense(type, n, n), sides(type, vector(b, type, n).checked());
        for (const auto& each : hipsparse::csr(traits, n, n, count, values, type, offsets, indices).elements())
            dense.set(each.row, each.column, each.value);
        *singular = (is_cholesky ? run_lapack(type, "posv", {kLower, i64(n), i64(1), dense, sides})
                                 : run_lapack(type, "gels", {kPlain, i64(n), i64(n), i64(1), dense, sides})) -
                    1;
        for (int i = 0; i < n && *singular < 0; i++)
            if (abs(dense.get(i, i)) <= tolerance) *singular = i;
        copy(sides, vector(x, type, n).checked());
    });
}
EXPORT(hipsolverSpCreate, create_plain<Handle>)
EXPORT(hipsolverSpDestroy, destroy<Handle>)
EXPORT(hipsolverSpSetStream, set_member<Handle, &Handle::stream, hipStream_t>)
EXPORT_AS(hipsolverSpScsrlsvchol, (solve_sparse<true, float>), int, HIP_R_32F)
EXPORT_AS(hipsolverSpDcsrlsvchol, (solve_sparse<true, double>), int, HIP_R_64F)
EXPORT_AS(hipsolverSpScsrlsvqr, (solve_sparse<false, double>), int, HIP_R_32F)
EXPORT_AS(hipsolverSpDcsrlsvqr, (solve_sparse<false, double>), int, HIP_R_64F)

}  // namespace portkit::libraries::hipsolver
