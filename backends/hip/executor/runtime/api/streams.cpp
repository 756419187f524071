// Streams, events, and the capture of a stream's work into a graph.
#include <chrono>

#include "api.h"

namespace portkit {
namespace {

struct Event {
    unsigned flags;
    bool recorded = false;
    std::chrono::steady_clock::time_point time;
    Graph* capture = nullptr;
    std::vector<Node*> frontier;
};

template <class T> T* live(const void* handle) {
    auto found = kept<std::set<T*>>().find(static_cast<T*>(const_cast<void*>(handle)));
    return found == kept<std::set<T*>>().end() ? nullptr : *found;
}

// The null, per-thread and legacy streams have small numbers for handles.
Stream* stream_of(hipStream_t handle) { return uintptr_t(handle) < 3 ? &kept<Stream>() : live<Stream>(handle); }

template <class T, class Handle> hipError_t create(Handle* handle, T value) {
    auto lock = locked();
    REQUIRE(handle, hipErrorInvalidValue);
    return give(handle, reinterpret_cast<Handle>(*kept<std::set<T*>>().insert(new T(value)).first));
}

template <class T> hipError_t destroy(const void* handle) {
    auto lock = locked();
    T* object = live<T>(handle);
    REQUIRE(object, hipErrorInvalidHandle);
    kept<std::set<T*>>().erase(object);
    delete object;
    return hipSuccess;
}

template <class Action> hipError_t with_stream(hipStream_t handle, Action action) {
    auto lock = locked();
    Stream* stream = stream_of(handle);
    return stream ? action(*stream) : fail(hipErrorInvalidHandle);
}

bool is_being_captured(const Graph* graph) {
    auto& streams = kept<std::set<Stream*>>();
    auto into_it = [&](const Stream* stream) { return stream->capture == graph; };
    return graph && (into_it(&kept<Stream>()) || std::any_of(streams.begin(), streams.end(), into_it));
}

}  // namespace

hipError_t enqueue(hipStream_t handle, hipGraphNodeType type, Work work) {
    bool captured = false;
    TRY(with_stream(handle, [&](Stream& stream) {
        if ((captured = stream.capture)) stream.frontier = {stream.capture->add(type, work, stream.frontier)};
        return hipSuccess;
    }));
    if (!captured) work();
    return hipSuccess;
}

API(hipStreamCreate, (hipStream_t* stream)) { return create(stream, Stream{}); }
API(hipStreamCreateWithFlags, (hipStream_t* stream, unsigned flags)) {
    REQUIRE(flags <= hipStreamNonBlocking, hipErrorInvalidValue);
    return create(stream, Stream{flags});
}
API(hipStreamCreateWithPriority, (hipStream_t* stream, unsigned flags, int priority)) {
    return create(stream, Stream{flags, std::clamp(priority, -1, 1)});
}
API(hipStreamDestroy, (hipStream_t stream)) { return destroy<Stream>(stream); }
API(hipStreamGetFlags, (hipStream_t handle, unsigned* flags)) {
    return with_stream(handle, [&](Stream& stream) { return give(flags, stream.flags); });
}
API(hipStreamGetPriority, (hipStream_t handle, int* priority)) {
    return with_stream(handle, [&](Stream& stream) { return give(priority, stream.priority); });
}
API(hipStreamGetDevice, (hipStream_t, int* device)) { return give(device, 0); }
FUNCTION(int, hipGetStreamDeviceId, (hipStream_t)) { return 0; }

API(hipDeviceGetStreamPriorityRange, (int* least, int* greatest)) {
    if (least) *least = 1;
    if (greatest) *greatest = -1;
    return hipSuccess;
}

API(hipStreamSynchronize, (hipStream_t handle)) {
    return with_stream(
        handle, [](Stream& stream) { return stream.capture ? fail(hipErrorStreamCaptureUnsupported) : waited(); });
}

API(hipStreamQuery, (hipStream_t stream)) { return our_hipStreamSynchronize(stream); }

API(hipStreamAddCallback, (hipStream_t stream, hipStreamCallback_t callback, void* data, unsigned)) {
    REQUIRE(callback, hipErrorInvalidValue);
    return enqueue(stream, hipGraphNodeTypeHost, [=] { callback(stream, waited(), data); });
}

API(hipLaunchHostFunc, (hipStream_t stream, hipHostFn_t function, void* data)) {
    REQUIRE(function, hipErrorInvalidValue);
    return enqueue(stream, hipGraphNodeTypeHost, [=] { waited(), function(data); });
}

API(hipEventCreate, (hipEvent_t* event)) { return create(event, Event{0}); }
API(hipEventCreateWithFlags, (hipEvent_t* event, unsigned flags)) {
    constexpr unsigned kKnown = hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess |
                                hipEventDisableSystemFence | hipEventReleaseToDevice | hipEventReleaseToSystem;
    REQUIRE(!(flags & ~kKnown), hipErrorInvalidValue);
    return create(event, Event{flags});
}
API(hipEventDestroy, (hipEvent_t event)) { return destroy<Event>(event); }

API(hipEventRecord, (hipEvent_t handle, hipStream_t stream)) {
    return with_stream(stream, [&](Stream& on) {
        Event* event = live<Event>(handle);
        REQUIRE(event, hipErrorInvalidHandle);
        *event = {event->flags, true, std::chrono::steady_clock::now(), on.capture, on.frontier};
        return hipSuccess;
    });
}

API(hipEventRecordWithFlags, (hipEvent_t event, hipStream_t stream, unsigned)) {
    return our_hipEventRecord(event, stream);
}

API(hipEventSynchronize, (hipEvent_t event)) {
    auto lock = locked();
    return live<Event>(event) ? waited() : fail(hipErrorInvalidHandle);
}

API(hipEventQuery, (hipEvent_t event)) { return our_hipEventSynchronize(event); }

API(hipEventElapsedTime, (float* milliseconds, hipEvent_t first, hipEvent_t second)) {
    auto lock = locked();
    const Event *start = live<Event>(first), *end = live<Event>(second);
    REQUIRE(start && end && start->recorded && end->recorded, hipErrorInvalidHandle);
    REQUIRE(!((start->flags | end->flags) & hipEventDisableTiming), hipErrorInvalidHandle);
    return give(milliseconds, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}

// Waiting for an event of a capture draws the stream into that capture.
API(hipStreamWaitEvent, (hipStream_t stream, hipEvent_t handle, unsigned)) {
    return with_stream(stream, [&](Stream& waiter) {
        const Event* event = live<Event>(handle);
        REQUIRE(event, hipErrorInvalidHandle);
        if (!is_being_captured(event->capture)) return hipSuccess;
        waiter.capture = event->capture;
        for (Node* node : event->frontier)
            if (!std::count(waiter.frontier.begin(), waiter.frontier.end(), node)) waiter.frontier.push_back(node);
        return hipSuccess;
    });
}

API(hipStreamBeginCapture, (hipStream_t handle, hipStreamCaptureMode)) {
    REQUIRE(handle, hipErrorStreamCaptureUnsupported);
    return with_stream(handle, [](Stream& stream) {
        return stream.capture ? fail(hipErrorIllegalState) : give(&stream.capture, new Graph);
    });
}

API(hipStreamEndCapture, (hipStream_t handle, Graph** result)) {
    return with_stream(handle, [&](Stream& origin) {
        Graph* graph = origin.capture;
        REQUIRE(graph, hipErrorIllegalState);
        std::set<Stream*> streams = kept<std::set<Stream*>>();
        streams.insert(&kept<Stream>());
        for (Stream* stream : streams)
            if (stream->capture == graph) *stream = {stream->flags, stream->priority};
        return give(result, graph);
    });
}

API(hipStreamIsCapturing, (hipStream_t handle, hipStreamCaptureStatus* status)) {
    return with_stream(handle, [&](Stream& stream) {
        return give(status, stream.capture ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone);
    });
}

API(hipStreamGetCaptureInfo, (hipStream_t handle, hipStreamCaptureStatus* status, unsigned long long* id)) {
    TRY(our_hipStreamIsCapturing(handle, status));
    return id ? with_stream(handle, [&](Stream& stream) { return give(id, uintptr_t(stream.capture)); }) : hipSuccess;
}

API(hipThreadExchangeStreamCaptureMode, (hipStreamCaptureMode* mode)) {
    static thread_local hipStreamCaptureMode current = hipStreamCaptureModeGlobal;
    REQUIRE(mode, hipErrorInvalidValue);
    std::swap(current, *mode);
    return hipSuccess;
}

}  // namespace portkit
