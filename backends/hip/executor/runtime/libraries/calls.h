// How the stand-ins for ROCm's libraries are exported, queued and refused. Not every toolchain has those libraries'
// headers, so each file repeats the numbers that it needs.
#pragma once
#include <hip/library_types.h>

#include <utility>

#include "../api/api.h"

namespace portkit::libraries {

using Type = hipDataType;
using Address = const void*;
// A parameter of this type is an int in most symbols, and has 64 bits in those that say so.
using Size = long;
using Stride = long long;
using Result = int;

// hipBLAS, hipSPARSE, hipSOLVER and MIOpen agree on these.
constexpr Result kSuccess = 0, kNotInitialized = 1, kInvalidValue = 3;

inline thread_local const char* current_call = "";

[[noreturn]] inline void fault(const std::string& what) {
    stop("launch", format("%s: %s", current_call, what.c_str()).c_str());
}
[[noreturn]] inline void lacks(const char* what, int number) {
    stop("unsupported", format("the CPU executor's %s lacks %s %d", current_call, what, number).c_str());
}
// A program that does not check would go on silently.
inline Result refused(const char* why = "an argument is not valid", Result status = kInvalidValue) {
    return fprintf(stderr, "warning[launch]: %s: %s\n", current_call, why), status;
}

inline void require_allocated(Address start, u64 bytes) {
    Allocation found;
    if (!portkit_find_allocation(start, &found))
        fault(format("an operand lies at %p, which is not device memory", start));
    if (u64 offset = static_cast<const u8*>(start) - found.begin; bytes > found.size - offset)
        fault(format("out-of-bounds operand: %lu bytes at offset %lu of an allocation of %lu", bytes, offset,
                     found.size));
}
template <class T> T* checked(T* start, i64 count = 1) {
    if (count > 0) require_allocated(start, count * sizeof(T));
    return start;
}

struct Handle {
    hipStream_t stream = nullptr;
    int scalars_are_on_device = 0, math_mode = 0, atomics_mode = 0;
};

inline Result queue(const Handle* handle, bool is_valid, Work work) {
    if (!handle) return refused("its handle is null", kNotInitialized);
    if (!is_valid) return refused();
    auto named = [call = current_call, work = std::move(work)] { current_call = call, work(); };
    return enqueue(handle->stream, hipGraphNodeTypeKernel, named) ? refused("its stream is not valid") : kSuccess;
}

// For a call whose result the host has when it returns.
inline Result at_once(const Handle* handle, bool is_valid, Work work) {
    if (!handle || !is_valid) return queue(handle, false, work);
    return work(), waited(), kSuccess;
}

template <class T> Result create(T** place, T value) { return place ? (*place = new T(value), kSuccess) : refused(); }
template <class T> Result create_plain(T** place) { return create(place, T{}); }
template <class T> Result destroy(T* object) { return delete object, kSuccess; }
template <class T, class Value> Result answer(T* place, Value value) {
    return place ? (*place = value, kSuccess) : refused();
}
template <class Object, auto member, class T> Result set_member(Object* object, T value) {
    return object ? (object->*member = value, kSuccess) : refused();
}
template <class Object, auto member, class T> Result get_member(Object* object, T* value) {
    return object ? answer(value, object->*member) : refused();
}
inline Result nothing() { return kSuccess; }

// What every query for a workspace is told. None is used.
constexpr int kWorkspace = 64;
// `place` counts from 0 among the parameters that are not floats, each of which is passed as one word.
template <class T, size_t place, class = std::make_index_sequence<place>> struct SizeQuery;
template <class T, size_t place, size_t... earlier> struct SizeQuery<T, place, std::index_sequence<earlier...>> {
    static Result call(decltype(earlier)..., T* size) { return answer(size, kWorkspace); }
};
template <class T, size_t place> constexpr auto size_at = &SizeQuery<T, place>::call;

void note_call(const char* name);

template <class Index, class T> using Given = std::conditional_t<std::is_same_v<T, Size>, Index, T>;

template <auto function, const char* name, class Index, Type... type> struct Entry;
template <class R, class... P, R (*function)(P...), const char* name, class Index> struct Entry<function, name, Index> {
    static R call(Given<Index, P>... given) { return note_call(name), function(given...); }
};
template <class... P, Result (*function)(Type, P...), const char* name, class Index, Type type>
struct Entry<function, name, Index, type> {
    static Result call(Given<Index, P>... given) { return note_call(name), function(type, given...); }
};

}  // namespace portkit::libraries

// A template cannot be given a symbol, but an indirect function can lead to one. `function` may leave out the last
// parameters, as the caller alone knows where they are. After `Index` may come a type, for its first parameter.
#define EXPORT_AS(name, function, Index, ...)                                                                    \
    constexpr char name##_text[] = #name;                                                                        \
    extern "C" void* name##_entry() { return (void*)&Entry<function, name##_text, Index, ##__VA_ARGS__>::call; } \
    PORTKIT_EXPORT void name() __attribute__((ifunc(#name "_entry")));
#define UNPACK(...) __VA_ARGS__
#define EXPORT(name, ...) EXPORT_AS(name, (__VA_ARGS__), Size)
#define CALL(name, parameters)       \
    Result our_##name parameters;    \
    EXPORT_AS(name, our_##name, int) \
    Result our_##name parameters
#define SETTING(set, get, Object, member)                                      \
    EXPORT(set, set_member<Object, &Object::member, decltype(Object::member)>) \
    EXPORT(get, get_member<Object, &Object::member, decltype(Object::member)>)
