// The symbols of hipSOLVER's routines that take cuSOLVER's parameters.
#pragma once
#include "sparse.h"

// A routine has other names for complex types, and a query whose parameter at `place` gets the size of its workspace.
#define SOLVER_FOR(letter, name, function, type) EXPORT_AS(hipsolverDn##letter##name, function, int, type)
#define SOLVER_QUERY(letter, name, place) EXPORT(hipsolverDn##letter##name##_bufferSize, size_at<int, place>)
#define SOLVER_NAMED(real, complex, function, place)                                                          \
    SOLVER_FOR(S, real, function, HIP_R_32F)                                                                  \
    SOLVER_FOR(D, real, function, HIP_R_64F) SOLVER_FOR(C, complex, function, HIP_C_32F)                      \
        SOLVER_FOR(Z, complex, function, HIP_C_64F) SOLVER_QUERY(S, real, place) SOLVER_QUERY(D, real, place) \
            SOLVER_QUERY(C, complex, place) SOLVER_QUERY(Z, complex, place)
#define SOLVER(name, place) SOLVER_NAMED(name, name, name, place)

#define GIVEN(name) Address name, Size name##_lead
#define SHAPED_AS(name, rows, columns) matrix(name, type, rows, columns, name##_lead)
#define WORKSPACE Address work, int work_count

namespace portkit::libraries::hipsolver {

inline const char* named(Type type, const char* real, const char* complex) { return is_complex(type) ? complex : real; }

// Queues `run`, which returns LAPACK's `info`, for each member of a batch.
inline Result solve(Handle* handle, bool is_valid, Matrix workspace, int* infos, std::function<int(i64)> run,
                    i64 count = 1) {
    if (workspace.memory.start && workspace.rows < kWorkspace)
        return refused("its workspace is smaller than the query for it says");
    return queue(handle, is_valid && infos, [=] {
        if (workspace.memory.start) Matrix{workspace.memory, HIP_R_8I, workspace.rows}.checked();
        for (i64 i = 0; i < count; i++) *checked(infos + i) = run(i);
    });
}
inline Result solve(Handle* handle, Type type, const char* routine, Arguments arguments, WORKSPACE, int* info) {
    return solve(handle, are_valid(arguments), vector(work, type, work_count), info,
                 [=](i64) { return run_lapack(type, routine, arguments); });
}

}  // namespace portkit::libraries::hipsolver
