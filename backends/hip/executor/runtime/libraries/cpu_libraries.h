// The CPU's libraries, which do the work: OpenBLAS with its LAPACK, and FFTW. Each is loaded at its first use.
#pragma once
#include "matrices.h"

namespace portkit::libraries {

void* from_fftw(const char* name);

// One or two arguments of a routine of BLAS or LAPACK. Those in device memory are checked before the routine runs.
struct Argument {
    enum Kind { kLetter, kNumber, kScalar, kArray, kWithLead, kWithStep } kind;
    i64 number = 0;
    Matrix array;
    std::optional<Scalar> scalar;
    bool is_valid = true, is_on_host = false;

    Argument(char letter) : kind(kLetter), number(letter) {}
    Argument(Operation operation) : Argument("NTC", operation - kPlain) {}
    Argument(Triangle triangle) : Argument("UL", triangle - kUpper) {}
    Argument(Diagonal diagonal) : Argument("NU", diagonal - kGiven) {}
    Argument(Side side) : Argument("LR", side - kLeft) {}
    Argument(i64 size) : kind(kNumber), number(size), is_valid(size >= 0) {}
    Argument(Scalar value) : Argument(value, value.place.type) {}
    Argument(Scalar value, Type passed) : kind(kScalar), array{{}, passed}, scalar(value), is_valid(value) {}
    Argument(const Matrix& array, Kind kind = kWithLead) : kind(kind), array(array), is_valid(array.is_valid) {}
    Argument(const Scratch& array, Kind kind = kWithLead) : kind(kind), array(array), is_on_host(true) {}

   private:
    Argument(const char* letters, unsigned index)
        : kind(kLetter), number(index < strlen(letters) ? letters[index] : 0), is_valid(number) {}
};
using Arguments = std::vector<Argument>;

inline Argument array(Batch memory, Type type, i64 count) { return {Matrix{memory, type, count}, Argument::kArray}; }
inline Argument stepped(Batch memory, Type type, i64 count, i64 step) {
    return {Matrix{memory, type, count, 1, step, false, step != 0}, Argument::kWithStep};
}
bool are_valid(const Arguments& arguments);

// Each runs the routine for `type` on one member of the batches. LAPACK's returns its `info`.
void run_blas(Type type, const char* routine, const Arguments& arguments, i64 member = 0);
int run_lapack(Type type, const char* routine, const Arguments& arguments, i64 member = 0);

// They queue the same for `count` members.
Result blas(const Handle* handle, Type type, const char* routine, Arguments arguments, i64 count = 1);
Result lapack(const Handle* handle, Type type, const char* routine, Arguments arguments, int* infos, i64 count = 1);

// c = alpha a b + beta c, for views of any type that have been checked. It sums in f32 unless c is wider, or whole.
void multiply(Value alpha, const Matrix& a, const Matrix& b, Value beta, const Matrix& c);

// LAPACK's LU always exchanges rows. These two do not where `pivots` is null, and leave it to be checked.
int factor_lu(const Matrix& a, const int* pivots);
void solve_lu(Operation operation, const Matrix& lu, const int* pivots, const Argument& sides);

}  // namespace portkit::libraries
