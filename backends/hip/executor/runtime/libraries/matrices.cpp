#include "matrices.h"

namespace portkit::libraries {
namespace {

const FloatFormat& narrow_format(Type type) {
    static constexpr FloatFormat formats[] = {{4, 3, 7, Specials::nan_only},
                                              {5, 2, 15, Specials::ieee},
                                              {4, 3, 8, Specials::unsigned_zero},
                                              {5, 2, 16, Specials::unsigned_zero}};
    return formats[type < kE4M3Fnuz ? type - kE4M3 : type - kE4M3Fnuz + 2];
}

template <class T> T& element(Address place) { return *static_cast<T*>(const_cast<void*>(place)); }

template <class T> void store_whole(Address place, double value) {
    element<T>(place) =
        std::clamp<double>(std::nearbyint(value), std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

Address imaginary_part(Address place, Type type) { return &element<u8>(place) + width_of(type) / 2; }

}  // namespace

i64 width_of(Type type) {
    switch (int(type)) {
        case HIP_R_8I:
        case kE4M3:
        case kE5M2:
        case kE4M3Fnuz:
        case kE5M2Fnuz: return 1;
        case HIP_R_16F:
        case HIP_R_16BF: return 2;
        case HIP_R_32F:
        case HIP_R_32I:
        case HIP_C_16F: return 4;
        case HIP_R_64F:
        case HIP_R_64I:
        case HIP_C_32F: return 8;
        case HIP_C_64F: return 16;
    }
    lacks("the data type", type);
}

Value load(Address place, Type type) {
    switch (type) {
        case HIP_R_32F: return element<float>(place);
        case HIP_R_64F: return element<double>(place);
        case HIP_R_16F: return from_half(element<u16>(place));
        case HIP_R_16BF: return from_brain(element<u16>(place));
        case HIP_R_8I: return element<int8_t>(place);
        case HIP_R_32I: return element<int>(place);
        case HIP_R_64I: return element<i64>(place);
    }
    if (width_of(type) == 1) return narrow_format(type).decode(element<u8>(place));
    return {load(place, real_of(type)).real(), load(imaginary_part(place, type), real_of(type)).real()};
}

void store(Address place, Type type, Value value) {
    switch (type) {
        case HIP_R_32F: element<float>(place) = value.real(); return;
        case HIP_R_64F: element<double>(place) = value.real(); return;
        case HIP_R_16F: element<u16>(place) = kHalf.encode(value.real()); return;
        case HIP_R_16BF: element<u16>(place) = kBrain.encode(value.real()); return;
        case HIP_R_8I: return store_whole<int8_t>(place, value.real());
        case HIP_R_32I: return store_whole<int>(place, value.real());
        case HIP_R_64I: element<i64>(place) = value.real(); return;
    }
    if (width_of(type) == 1) {
        const FloatFormat& format = narrow_format(type);
        double largest = format.decode(format.largest());
        element<u8>(place) = format.encode(std::clamp(value.real(), -largest, largest));
        return;
    }
    store(place, real_of(type), value.real()), store(imaginary_part(place, type), real_of(type), value.imag());
}

Matrix Matrix::member(i64 index) const {
    Matrix one = *this;
    if (memory.is_list) one.memory = *libraries::checked(static_cast<const Address*>(memory.start) + index);
    else one.memory = static_cast<const u8*>(memory.start) + index * memory.stride * width_of(type);
    return one;
}

Matrix Matrix::after(Operation operation) const {
    if (operation == kPlain) return *this;
    bool is_known = operation == kTransposed || operation == kConjugated;
    return {memory,
            type,
            columns,
            rows,
            column_step,
            row_step,
            is_conjugated != (operation == kConjugated),
            is_valid && is_known};
}

const Matrix& Matrix::checked() const {
    i64 last = (rows - 1) * row_step + (columns - 1) * column_step;
    if (!is_empty())
        require_allocated(last < 0 ? at(rows - 1, columns - 1) : at(0), (std::abs(last) + 1) * width_of(type));
    return *this;
}

Matrix matrix(Batch memory, Type type, i64 rows, i64 columns, i64 lead, Operation operation) {
    if (operation != kPlain) return matrix(memory, type, columns, rows, lead).after(operation);
    return {memory, type, rows, columns, 1, lead, false, rows >= 0 && columns >= 0 && lead >= rows};
}

Matrix vector(Address start, Type type, i64 count, i64 step) {
    Matrix all{start, type, count, 1, step};
    if (step < 0 && count > 0) all.memory = all.at(1 - count);
    return all;
}

Scratch::Scratch(Type type, i64 rows, i64 columns)
    : Matrix(matrix({}, type, rows, columns, std::max<i64>(rows, 1))), bytes(rows * columns * width_of(type)) {
    memory = bytes.data();
}
Scratch::Scratch(Type type, const Matrix& copied) : Scratch(type, copied.rows, copied.columns) { copy(copied, *this); }

void copy(const Matrix& from, const Matrix& to) {
    to.for_each([&](i64 i, i64 j) { to.set(i, j, from.get(i, j)); });
}

Scalar::Scalar(Address address, Type type, bool is_on_device) : place{address, type}, is_on_device(is_on_device) {
    if (!address || is_on_device) return;
    Allocation found;
    if (portkit_find_allocation(address, &found) && found.kind == Memory::device && address != found.begin + found.size)
        fault("a scalar lies in device memory, but the pointer mode is the host's");
    value = place.get();
}

Result give_scalar(const Handle* handle, Address result, Type type, std::function<Value()> compute) {
    Scalar given(handle, result, type);
    if (!given.is_on_device) return at_once(handle, result, [&] { store(result, type, compute()); });
    return queue(handle, result, [=] { given.place.checked().set(0, 0, compute()); });
}

void add(Value alpha, const Matrix& a, Value beta, const Matrix& b, const Matrix& c) {
    if (alpha != 0.) a.checked();
    if (beta != 0.) b.checked();
    c.checked().for_each([&](i64 i, i64 j) { c.set(i, j, a.times(alpha, i, j) + b.times(beta, i, j)); });
}

}  // namespace portkit::libraries
