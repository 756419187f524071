// hipSOLVER's eigenvalues and singular values. LAPACK's direct methods serve for Jacobi's too.
#include "solver.h"

namespace portkit::libraries::hipsolver {

enum Job { kValues = 201, kVectors };
enum Range { kAll = 221, kBetween, kNumbered };
constexpr int kFirstProblem = 211;

char letter_of(Job job) { return job == kVectors ? 'V' : 'N'; }

#define SYMMETRIC_PROBLEM Job job, Triangle half, Size n, GIVEN(a)
Result syevd_members(Type type, Handle* handle, SYMMETRIC_PROBLEM, Address w, WORKSPACE, int* infos, Address,
                     int count) {
    Arguments arguments{letter_of(job), half, n, matrix({a, n * a_lead}, type, n, n, a_lead),
                        array({w, n}, real_of(type), n)};
    return solve(
        handle, are_valid(arguments), vector(work, type, work_count), infos,
        [=](i64 member) { return run_lapack(type, named(type, "syevd", "heevd"), arguments, member); }, count);
}
Result syevd(Type type, Handle* handle, SYMMETRIC_PROBLEM, Address w, WORKSPACE, int* info) {
    return syevd_members(type, handle, job, half, n, a, a_lead, w, work, work_count, info, nullptr, 1);
}
Result sygvd(Type type, Handle* handle, int problem, SYMMETRIC_PROBLEM, GIVEN(b), Address w, WORKSPACE, int* info) {
    Arguments arguments{
        i64(problem - kFirstProblem + 1), letter_of(job), half, n, SHAPED_AS(a, n, n), SHAPED_AS(b, n, n),
        array(w, real_of(type), n)};
    return solve(handle, type, named(type, "sygvd", "hegvd"), arguments, work, work_count, info);
}
SOLVER_NAMED(syevd, heevd, syevd, 7)
SOLVER_NAMED(syevj, heevj, syevd, 7)
SOLVER_NAMED(syevjBatched, heevjBatched, syevd_members, 7)
SOLVER_NAMED(sygvd, hegvd, sygvd, 10)
SOLVER_NAMED(sygvj, hegvj, sygvd, 10)

// All are found, and then those that are wanted move to the front.
#define WANTED Real low, Real high, int first, int last, int *found
template <class Real>
Result keep(Handle* handle, Job job, Range range, Matrix vectors, Address w, WANTED) {
    i64 n = vectors.rows;
    Matrix values = vector(w, real_of(vectors.type), n);
    return at_once(handle, found && (range != kNumbered || (first >= 1 && last <= n)), [=] {
        *found = 0;
        for (i64 j = 0; j < n; j++) {
            double value = values.get(j).real();
            if (range == kBetween ? value <= low || value > high
                                  : range == kNumbered && (j + 1 < first || j + 1 > last))
                continue;
            for (i64 i = 0; i < n && job == kVectors; i++) vectors.set(i, *found, vectors.get(i, j));
            values.set((*found)++, 0, value);
        }
    });
}
template <class Real>
Result syevdx(Type type, Handle* handle, Job job, Range range, Triangle half, Size n, GIVEN(a), WANTED, Address w,
              WORKSPACE, int* info) {
    return syevd(type, handle, job, half, n, a, a_lead, w, work, work_count, info)
               ?: keep(handle, job, range, SHAPED_AS(a, n, n), w, low, high, first, last, found);
}
template <class Real>
Result sygvdx(Type type, Handle* handle, int problem, Job job, Range range, Triangle half, Size n, GIVEN(a), GIVEN(b),
              WANTED, Address w, WORKSPACE, int* info) {
    return sygvd(type, handle, problem, job, half, n, a, a_lead, b, b_lead, w, work, work_count, info)
               ?: keep(handle, job, range, SHAPED_AS(a, n, n), w, low, high, first, last, found);
}
#define SOME(letter, kind, Real, type)                                                         \
    SOLVER_FOR(letter, kind##evdx, syevdx<Real>, type) SOLVER_QUERY(letter, kind##evdx, 11)    \
    SOLVER_FOR(letter, kind##gvdx, sygvdx<Real>, type) SOLVER_QUERY(letter, kind##gvdx, 14)
SOME(S, sy, float, HIP_R_32F)
SOME(D, sy, double, HIP_R_64F)
SOME(C, he, float, HIP_C_32F)
SOME(Z, he, double, HIP_C_64F)

// The reductions to three diagonals and to two.

Result sytrd(Type type, Handle* handle, Triangle half, Size n, GIVEN(a), Address d, Address e, Address tau, WORKSPACE, int* info) {
    Arguments arguments{half, n, SHAPED_AS(a, n, n), array(d, real_of(type), n), array(e, real_of(type), n - 1), array(tau, type, n - 1)};
    return solve(handle, type, named(type, "sytrd", "hetrd"), arguments, work, work_count, info);
}
Result orgtr(Type type, Handle* handle, Triangle half, Size n, GIVEN(a), Address tau, WORKSPACE, int* info) {
    return solve(handle, type, named(type, "orgtr", "ungtr"), {half, n, SHAPED_AS(a, n, n), array(tau, type, n - 1)}, work, work_count, info);
}
Result gebrd(Type type, Handle* handle, Size m, Size n, GIVEN(a), Address d, Address e, Address left, Address right, WORKSPACE, int* info) {
    i64 few = std::min(m, n);
    Arguments arguments{m, n, SHAPED_AS(a, m, n), array(d, real_of(type), few), array(e, real_of(type), few - 1), array(left, type, few), array(right, type, few)};
    return solve(handle, type, "gebrd", arguments, work, work_count, info);
}
SOLVER_NAMED(sytrd, hetrd, sytrd, 8)
SOLVER_NAMED(orgtr, ungtr, orgtr, 6)
SOLVER(gebrd, 3)

int run_gesvd(char of_u, char of_v, const Matrix& a, const Matrix& values, const Matrix& u, const Argument& turned_v) {
    Scratch unconverged(values.type, values.rows + 1, 1);
    return run_lapack(
        a.type, "gesvd",
        {of_u, of_v, a.rows, a.columns, a, {values, Argument::kArray}, u, turned_v, {unconverged, Argument::kArray}});
}
i64 vectors_of(char job, i64 all, i64 few) { return job == 'A' ? all : job == 'S' ? few : 0; }

Result gesvd(Type type, Handle* handle, char of_u, char of_v, Size m, Size n, GIVEN(a), Address s, GIVEN(u), GIVEN(v),
             WORKSPACE, Address, int* info) {
    i64 few = std::min(m, n), left = vectors_of(of_u, m, few), right = vectors_of(of_v, n, few);
    Matrix given = SHAPED_AS(a, m, n), lefts = SHAPED_AS(u, left ? m : 0, left),
           rights = SHAPED_AS(v, right, right ? n : 0);
    return solve(handle, given.is_valid && lefts.is_valid && rights.is_valid, vector(work, type, work_count), info,
                 [=](i64) { return run_gesvd(of_u, of_v, given, vector(s, real_of(type), few), lefts, rights); });
}
// Unlike the one above, these give V itself.
Result gesvdj_members(Type type, Handle* handle, char job, Size m, Size n, GIVEN(a), Address s, GIVEN(u), GIVEN(v),
                      WORKSPACE, int* infos, int count) {
    i64 few = std::min(m, n), left = vectors_of(job, m, few), right = vectors_of(job, n, few);
    Matrix given = matrix({a, n * a_lead}, type, m, n, a_lead), values{{s, few}, real_of(type), few};
    Matrix lefts = matrix({u, m * u_lead}, type, left ? m : 0, left, u_lead),
           rights = matrix({v, n * v_lead}, type, right ? n : 0, right, v_lead);
    return solve(
        handle, given.is_valid && lefts.is_valid && rights.is_valid, vector(work, type, work_count), infos,
        [=](i64 i) {
            Scratch turned(type, right, n);
            int info = run_gesvd(job, job, given.member(i), values.member(i), lefts.member(i), turned);
            return copy(turned.after(kConjugated), rights.member(i).checked()), info;
        },
        count);
}
#define DECOMPOSED Size m, Size n, GIVEN(a), Address s, GIVEN(u), GIVEN(v), WORKSPACE, int *infos
#define DECOMPOSING m, n, a, a_lead, s, u, u_lead, v, v_lead, work, work_count, infos
Result gesvdj(Type type, Handle* handle, Job job, int is_thin, DECOMPOSED) {
    return gesvdj_members(type, handle, job == kValues ? 'N' : is_thin ? 'S' : 'A', DECOMPOSING, 1);
}
Result gesvdjBatched(Type type, Handle* handle, Job job, DECOMPOSED, Address, int count) {
    return gesvdj_members(type, handle, job == kValues ? 'N' : 'A', DECOMPOSING, count);
}
SOLVER(gesvd, 3)
SOLVER(gesvdj, 12)
SOLVER(gesvdjBatched, 11)

// No sweep is made, and none is left to make.
Result no_sweeps(Handle*, Address, int* sweeps) { return answer(sweeps, 0); }
Result no_residual(Handle*, Address, double* residual) { return answer(residual, 0); }
#define JACOBI(name, Name)                                   \
    EXPORT(hipsolverDnCreate##Name##Info, create_plain<int>) \
    EXPORT(hipsolverDnDestroy##Name##Info, destroy<int>)     \
    EXPORT(hipsolverDnX##name##SetTolerance, nothing)        \
    EXPORT(hipsolverDnX##name##SetMaxSweeps, nothing)        \
    EXPORT(hipsolverDnX##name##SetSortEig, nothing)          \
    EXPORT(hipsolverDnX##name##GetSweeps, no_sweeps)         \
    EXPORT(hipsolverDnX##name##GetResidual, no_residual)
JACOBI(syevj, Syevj)
JACOBI(gesvdj, Gesvdj)

}  // namespace portkit::libraries::hipsolver
