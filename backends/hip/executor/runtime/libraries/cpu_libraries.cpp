#include "cpu_libraries.h"

#include <dlfcn.h>

// Defined where no command of portkit's starts the program, and so none can say what its run shows.
extern "C" __attribute__((weak)) const char portkit_is_unattended[];

namespace portkit::libraries {
namespace {

constexpr int kMostWords = 16;

void* open_library(const char* path) {
    if (void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL)) return library;
    auto message = format("the CPU executor runs %s on a library that is not installed: %s", current_call, dlerror());
    stop("unsupported", message.c_str(), "", "run `portkit setup hip`");
}

void* find(void* library, const std::string& name) {
    if (void* found = dlsym(library, name.c_str())) return found;
    stop("unsupported", format("the CPU executor does not have %s", current_call).c_str());
}

void* from_openblas(const char* pattern, Type type, const char* routine) {
    static void* library = [] {
        void* opened = open_library(PORTKIT_OPENBLAS);
        reinterpret_cast<void (*)(int)>(find(opened, "scipy_LAPACKE_set_nancheck"))(0);
        return opened;
    }();
    char letter = type == HIP_R_32F   ? 's'
                  : type == HIP_R_64F ? 'd'
                  : type == HIP_C_32F ? 'c'
                  : type == HIP_C_64F ? 'z'
                                      : 0;
    if (!letter) lacks("the data type", type);
    return find(library, format(pattern, letter, routine));
}

// Every argument is a whole number or an address, so one signature serves all routines.
struct Words {
    bool by_reference;
    int count = 0;
    u64 words[kMostWords] = {};
    std::complex<double> places[kMostWords];

    void add(Address address) { words[count++] = u64(address); }
    void add(Value value, Type type) { store(places + count, type, value), add(places + count); }
    void add(i64 number) {
        if (number != int(number)) lacks("sizes of more bits than", 31);
        by_reference ? add(number, HIP_R_32I) : add(Address(number));
    }
    void add(const Argument& argument, i64 member) {
        if (argument.kind == Argument::kScalar) return add((*argument.scalar)(), argument.array.type);
        if (argument.kind < Argument::kScalar) return add(argument.number);
        Matrix one = argument.array.member(member), extent = one;
        extent.row_step = std::abs(one.row_step);
        if (!argument.is_on_host) extent.checked();
        add(one.memory.start);
        if (argument.kind == Argument::kWithLead) add(std::max<i64>(one.column_step, 1));
        if (argument.kind == Argument::kWithStep) add(one.row_step);
    }
    template <size_t... each> int call(void* function, std::index_sequence<each...>) {
        return reinterpret_cast<int (*)(decltype(each)...)>(function)(words[each]...);
    }
    int call(void* function, const Arguments& arguments, i64 member) {
        for (const Argument& argument : arguments) add(argument, member);
        return call(function, std::make_index_sequence<kMostWords>());
    }
};

// A factor of a product as BLAS takes it, copied if it has another type or layout.
struct Factor {
    Operation operation = kPlain;
    Matrix stored;
    std::optional<Scratch> copied;

    static bool is_by_columns(const Matrix& view) {
        return view.row_step == 1 && view.column_step >= view.rows && !view.is_conjugated;
    }
    Factor(Type type, const Matrix& view, bool may_turn = true) : stored(view) {
        if (may_turn && !is_by_columns(view))
            stored = view.after(operation = view.is_conjugated ? kConjugated : kTransposed);
        if (view.type != type || !is_by_columns(stored)) operation = kPlain, stored = copied.emplace(type, view);
    }
    operator Argument() const {
        Argument argument(stored);
        return argument.is_on_host = true, argument;
    }
};

}  // namespace

void note_call(const char* name) {
    current_call = name;
    static bool is_noted = !portkit_is_unattended;
    if (!std::exchange(is_noted, true))
        fprintf(stderr, "note: AMD's libraries do not run here: the CPU executor stands in for %s and the rest\n",
                name);
}

void* from_fftw(const char* name) {
    static void* library = open_library(PORTKIT_FFTW);
    return find(library, name);
}

bool are_valid(const Arguments& arguments) {
    return std::all_of(arguments.begin(), arguments.end(), [](const Argument& each) { return each.is_valid; });
}

void run_blas(Type type, const char* routine, const Arguments& arguments, i64 member) {
    Words{true}.call(from_openblas("scipy_%c%s_", type, routine), arguments, member);
}

int run_lapack(Type type, const char* routine, const Arguments& arguments, i64 member) {
    constexpr i64 kByColumns = 102;
    Words words{false};
    words.add(kByColumns);
    int info = words.call(from_openblas("scipy_LAPACKE_%c%s", type, routine), arguments, member);
    if (info < 0) fault(format("LAPACK's %s refuses its argument %d", routine, -info - 1));
    return info;
}

Result blas(const Handle* handle, Type type, const char* routine, Arguments arguments, i64 count) {
    return queue(handle, are_valid(arguments) && count >= 0, [=] {
        for (i64 i = 0; i < count; i++) run_blas(type, routine, arguments, i);
    });
}

Result lapack(const Handle* handle, Type type, const char* routine, Arguments arguments, int* infos, i64 count) {
    return queue(handle, are_valid(arguments) && count >= 0, [=] {
        for (i64 i = 0; i < count; i++) {
            int info = run_lapack(type, routine, arguments, i);
            if (infos) *checked(infos + i) = info;
        }
    });
}

void multiply(Value alpha, const Matrix& a, const Matrix& b, Value beta, const Matrix& c) {
    if (c.is_empty()) return;
    if (alpha == 0. || a.is_empty()) return c.for_each([&](i64 i, i64 j) { c.set(i, j, c.times(beta, i, j)); });
    Type type = is_complex(c.type) ? c.type : c.type == HIP_R_64F || c.type == HIP_R_32I ? HIP_R_64F : HIP_R_32F;
    Factor left(type, a), right(type, b), sum(type, c, false);
    auto scalar = [=](Value value) { return Argument(Scalar(&value, HIP_C_64F, false), type); };
    run_blas(
        type, "gemm",
        {left.operation, right.operation, c.rows, c.columns, a.columns, scalar(alpha), left, right, scalar(beta), sum});
    if (sum.copied) copy(sum.stored, c);
}

int factor_lu(const Matrix& a, const int* pivots) {
    i64 steps = std::min(a.rows, a.columns);
    Argument rows = array(pivots, HIP_R_32I, steps);
    rows.is_on_host = true;
    if (pivots) return run_lapack(a.type, "getrf", {a.rows, a.columns, a, rows});
    int info = 0;
    a.checked();
    for (i64 k = 0; k < steps; k++) {
        Value pivot = a.get(k, k);
        if (pivot == 0. && !info) info = k + 1;
        for (i64 i = k + 1; i < a.rows && pivot != 0.; i++) a.set(i, k, a.get(i, k) / pivot);
        auto part = [&](i64 i, i64 j, i64 rows, i64 columns) {
            return matrix(a.at(i, j), a.type, rows, columns, a.column_step);
        };
        i64 below = a.rows - k - 1, beside = a.columns - k - 1;
        multiply(-1, part(k + 1, k, below, 1), part(k, k + 1, 1, beside), 1, part(k + 1, k + 1, below, beside));
    }
    return info;
}

void solve_lu(Operation operation, const Matrix& lu, const int* pivots, const Argument& sides) {
    Scratch rows(HIP_R_32I, lu.rows, 1);
    for (i64 i = 0; i < lu.rows; i++) {
        int row = pivots ? pivots[i] : i + 1;
        if (row < 1 || row > lu.rows) fault(format("pivot %ld is %d, which is no row of %ld", i, row, lu.rows));
        rows.set(i, 0, row);
    }
    run_lapack(lu.type, "getrs", {operation, lu.rows, sides.array.columns, lu, {rows, Argument::kArray}, sides});
}

}  // namespace portkit::libraries
