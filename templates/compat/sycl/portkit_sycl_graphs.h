// Written by portkit. Graphs that are captured from streams. Launching one submits its work again, in order.
#pragma once

#include "portkit_sycl_runtime.h"

struct pk_graph_st : pk_detail::Capture {};
struct pk_graphExec_st : pk_detail::Capture {};
using pk_graph_t = pk_graph_st*;
using pk_graphExec_t = pk_graphExec_st*;

enum pk_streamCaptureMode { pk_streamCaptureModeGlobal, pk_streamCaptureModeThreadLocal, pk_streamCaptureModeRelaxed };
enum pk_streamCaptureStatus {
  pk_streamCaptureStatusNone,
  pk_streamCaptureStatusActive,
  pk_streamCaptureStatusInvalidated
};

inline pk_error_t pk_streamBeginCapture(pk_stream_t handle, pk_streamCaptureMode) {
  return pk_detail::attempt([&] {
    pk_stream_st& stream = pk_detail::resolve(handle);
    if (&stream == pk_detail::runtime().streams.front()) return pk_errorStreamCaptureUnsupported;
    if (stream.is_capturing()) return pk_errorIllegalState;
    stream.capture = std::make_shared<pk_detail::Capture>();
    return pk_success;
  });
}

inline pk_error_t pk_streamEndCapture(pk_stream_t handle, pk_graph_t* graph) {
  return pk_detail::attempt([&] {
    pk_stream_st& stream = pk_detail::resolve(handle);
    if (!stream.is_capturing()) return pk_errorIllegalState;
    stream.capture->is_open = false;
    *graph = new pk_graph_st{std::move(*stream.capture)};
    return pk_success;
  });
}

inline pk_error_t pk_streamIsCapturing(pk_stream_t stream, pk_streamCaptureStatus* status) {
  return pk_detail::attempt([&] { *status = pk_streamCaptureStatus(pk_detail::resolve(stream).is_capturing()); });
}

// The other arguments, which differ between CUDA's versions, are flags and places for diagnostics.
template <class... Ignored>
pk_error_t pk_graphInstantiate(pk_graphExec_t* executable, pk_graph_t graph, Ignored...) {
  if (!graph) return pk_detail::fail(pk_errorInvalidValue);
  *executable = new pk_graphExec_st{*graph};
  return pk_success;
}
inline pk_error_t pk_graphInstantiateWithFlags(pk_graphExec_t* executable, pk_graph_t graph, unsigned long long = 0) {
  return pk_graphInstantiate(executable, graph);
}

inline pk_error_t pk_graphLaunch(pk_graphExec_t executable, pk_stream_t stream) {
  if (!executable) return pk_detail::fail(pk_errorInvalidValue);
  return pk_detail::attempt([&] {
    for (const pk_detail::Work& work : executable->works) pk_detail::submit(stream, work);
  });
}

inline pk_error_t pk_graphDestroy(pk_graph_t graph) { return delete graph, pk_success; }
inline pk_error_t pk_graphExecDestroy(pk_graphExec_t executable) { return delete executable, pk_success; }
