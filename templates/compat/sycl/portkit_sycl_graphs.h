// Written by portkit. Graphs: their capture, shape and launch. A launch submits the nodes to one queue, in a valid order.
#pragma once

#include <map>

#include "portkit_sycl_runtime.h"

// Its nodes are in the order of the graph that it was made from.
struct pk_graphExec_st {
  std::unique_ptr<pk_graph_st> graph;
  unsigned long long flags;
};
using pk_graphExec_t = pk_graphExec_st*;

enum pk_streamCaptureMode { pk_streamCaptureModeGlobal, pk_streamCaptureModeThreadLocal, pk_streamCaptureModeRelaxed };
enum pk_streamCaptureStatus {
  pk_streamCaptureStatusNone,
  pk_streamCaptureStatusActive,
  pk_streamCaptureStatusInvalidated
};
enum pk_streamUpdateCaptureDependenciesFlags { pk_streamAddCaptureDependencies, pk_streamSetCaptureDependencies };
enum pk_graphInstantiateFlags {
  pk_graphInstantiateFlagAutoFreeOnLaunch = 1,
  pk_graphInstantiateFlagUpload = 2,
  pk_graphInstantiateFlagUseNodePriority = 8
};
enum pk_graphInstantiateResult { pk_graphInstantiateSuccess, pk_graphInstantiateError, pk_graphInstantiateInvalidStructure };
struct pk_graphInstantiateParams {
  unsigned long long flags;
  pk_stream_t uploadStream;
  pk_graphNode_t errNode_out;
  pk_graphInstantiateResult result_out;
};
enum pk_graphExecUpdateResult {
  pk_graphExecUpdateSuccess,
  pk_graphExecUpdateError,
  pk_graphExecUpdateErrorTopologyChanged,
  pk_graphExecUpdateErrorNodeTypeChanged,
  pk_graphExecUpdateErrorFunctionChanged,
  pk_graphExecUpdateErrorParametersChanged,
  pk_graphExecUpdateErrorNotSupported,
  pk_graphExecUpdateErrorUnsupportedFunctionChange,
  pk_graphExecUpdateErrorAttributesChanged
};
struct pk_graphExecUpdateResultInfo {
  pk_graphExecUpdateResult result;
  pk_graphNode_t errorNode, errorFromNode;
};
// A node waits for the whole of those before it, which satisfies every kind of edge.
struct pk_graphEdgeData {
  unsigned char from_port, to_port, type, reserved[5];
};

namespace pk_detail {

using Nodes = std::vector<pk_graphNode_t>;

// The same as `attempt`, if the arguments are valid.
template <class Call>
pk_error_t given(bool is_valid, Call call) {
  return is_valid ? attempt(call) : fail(pk_errorInvalidValue);
}

inline pk_graph_t clone(const pk_graph_st& graph) {
  const pk_graph_t copy = new pk_graph_st;
  std::map<pk_graphNode_t, pk_graphNode_t> copies;
  for (const auto& node : graph.nodes) (copies[node.get()] = copy->add(*node))->copied_from = node.get();
  for (const auto& node : copy->nodes) {
    for (pk_graphNode_t& before : node->dependencies) before = copies[before];
    if (node->child) node->child.reset(clone(*node->child));
  }
  return copy;
}

inline pk_graphNode_t copy_of(const pk_graph_st& graph, pk_graphNode_t original) {
  for (const auto& node : graph.nodes) {
    if (original && node->copied_from == original) return node.get();
  }
  return nullptr;
}

// Each node after those that it depends on. The nodes of a cycle are left out.
inline Nodes in_order(const pk_graph_st& graph) {
  std::map<pk_graphNode_t, std::pair<size_t, Nodes>> waiting;
  Nodes order;
  for (const auto& node : graph.nodes) {
    if (!(waiting[node.get()].first = node->dependencies.size())) order.push_back(node.get());
    for (const pk_graphNode_t before : node->dependencies) waiting[before].second.push_back(node.get());
  }
  for (size_t next = 0; next < order.size(); ++next) {
    for (const pk_graphNode_t after : waiting[order[next]].second) {
      if (!--waiting[after].first) order.push_back(after);
    }
  }
  return order;
}

inline bool can_run(const pk_graph_st& graph) {
  const auto is_sound = [](const auto& node) { return !node->child || can_run(*node->child); };
  return in_order(graph).size() == graph.nodes.size() && std::all_of(graph.nodes.begin(), graph.nodes.end(), is_sound);
}

inline void run(const pk_graph_st& graph, pk_stream_t stream) {
  for (const pk_graphNode_t node : in_order(graph)) {
    if (node->child) run(*node->child, stream);
    else if (node->work && node->is_enabled) submit(stream, node->work, node->type);
  }
}

template <class Test>
Nodes nodes_where(const pk_graph_st& graph, Test test) {
  Nodes found;
  for (const auto& node : graph.nodes) {
    if (test(*node)) found.push_back(node.get());
  }
  return found;
}

// With no room given, only the count. Room that is left over is cleared.
inline void hand_over(const Nodes& nodes, pk_graphNode_t* room, size_t* count, pk_graphEdgeData* edges = nullptr) {
  for (size_t i = 0; room && i < *count; ++i) room[i] = i < nodes.size() ? nodes[i] : nullptr;
  if (edges) std::fill_n(edges, *count, pk_graphEdgeData{});
  *count = room ? std::min(*count, nodes.size()) : nodes.size();
}

inline bool are_in(pk_graph_t graph, const pk_graphNode_t* nodes, size_t count) {
  return graph && (!count || (nodes && std::all_of(nodes, nodes + count, [&](auto node) { return node && node->graph == graph; })));
}

inline pk_error_t connect(pk_graph_t graph, const pk_graphNode_t* from, const pk_graphNode_t* to, size_t count, bool adds) {
  return given(are_in(graph, from, count) && are_in(graph, to, count), [&] {
    for (size_t i = 0; i < count; ++i) {
      Nodes& before = to[i]->dependencies;
      const auto place = std::find(before.begin(), before.end(), from[i]);
      if ((place == before.end()) != adds || from[i] == to[i]) return pk_errorInvalidValue;
      adds ? before.push_back(from[i]) : void(before.erase(place));
    }
    return pk_success;
  });
}

inline pk_graphExecUpdateResultInfo compare(const pk_graph_st& old, const pk_graph_st& fresh) {
  if (old.nodes.size() != fresh.nodes.size()) return {pk_graphExecUpdateErrorTopologyChanged};
  std::map<pk_graphNode_t, pk_graphNode_t> partners;
  for (size_t i = 0; i < old.nodes.size(); ++i) partners[old.nodes[i].get()] = fresh.nodes[i].get();
  for (const auto& node : old.nodes) {
    const pk_graphNode_t partner = partners[node.get()];
    Nodes expected = node->dependencies;
    for (pk_graphNode_t& before : expected) before = partners[before];
    if (expected != partner->dependencies) return {pk_graphExecUpdateErrorTopologyChanged, partner};
    if (node->type != partner->type) return {pk_graphExecUpdateErrorNodeTypeChanged, partner};
  }
  return {pk_graphExecUpdateSuccess};
}

}  // namespace pk_detail

// Capture.

inline pk_error_t pk_streamBeginCapture(pk_stream_t handle, pk_streamCaptureMode) {
  return pk_detail::attempt([&] {
    pk_stream_st& stream = pk_detail::resolve(handle);
    if (&stream == pk_detail::runtime().streams.front()) return pk_errorStreamCaptureUnsupported;
    if (stream.is_capturing()) return pk_errorIllegalState;
    stream.capture.reset(new pk_detail::Capture{new pk_graph_st, ++pk_detail::runtime().tickets});
    stream.tails.clear();
    return pk_success;
  });
}

inline pk_error_t pk_streamBeginCaptureToGraph(pk_stream_t handle, pk_graph_t graph, const pk_graphNode_t* before,
                                               const pk_graphEdgeData*, size_t count, pk_streamCaptureMode mode) {
  return pk_detail::given(pk_detail::are_in(graph, before, count), [&] {
    if (const pk_error_t error = pk_streamBeginCapture(handle, mode)) return error;
    pk_stream_st& stream = pk_detail::resolve(handle);
    delete std::exchange(stream.capture->graph, graph);
    return stream.follow({before, before + count}), pk_success;
  });
}

inline pk_error_t pk_streamEndCapture(pk_stream_t handle, pk_graph_t* graph) {
  return pk_detail::given(graph, [&] {
    pk_stream_st& stream = pk_detail::resolve(handle);
    if (!stream.is_capturing()) return pk_errorIllegalState;
    *graph = std::exchange(stream.capture->graph, nullptr);
    return pk_success;
  });
}

inline pk_error_t pk_streamGetCaptureInfo(pk_stream_t handle, pk_streamCaptureStatus* status, unsigned long long* id,
                                          pk_graph_t* graph, const pk_graphNode_t** tails, const pk_graphEdgeData** edges,
                                          size_t* count) {
  return pk_detail::given(status, [&] {
    const pk_stream_st& stream = pk_detail::resolve(handle);
    if (!(*status = pk_streamCaptureStatus(stream.is_capturing()))) return;
    thread_local std::vector<pk_graphEdgeData> plain;
    if (id) *id = stream.capture->id;
    if (graph) *graph = stream.capture->graph;
    if (tails) *tails = stream.tails.data();
    if (edges) plain.assign(stream.tails.size(), {}), *edges = plain.data();
    if (count) *count = stream.tails.size();
  });
}
// Here and below, the calls of CUDA 12 and earlier have no data of edges.
inline pk_error_t pk_streamGetCaptureInfo(pk_stream_t stream, pk_streamCaptureStatus* status, unsigned long long* id = nullptr,
                                          pk_graph_t* graph = nullptr, const pk_graphNode_t** tails = nullptr,
                                          size_t* count = nullptr) {
  return pk_streamGetCaptureInfo(stream, status, id, graph, tails, nullptr, count);
}
inline pk_error_t pk_streamGetCaptureInfo_v2(pk_stream_t stream, pk_streamCaptureStatus* status, unsigned long long* id = nullptr,
                                             pk_graph_t* graph = nullptr, const pk_graphNode_t** tails = nullptr,
                                             size_t* count = nullptr) {
  return pk_streamGetCaptureInfo(stream, status, id, graph, tails, count);
}
inline pk_error_t pk_streamIsCapturing(pk_stream_t stream, pk_streamCaptureStatus* status) {
  return pk_streamGetCaptureInfo(stream, status);
}

inline pk_error_t pk_streamUpdateCaptureDependencies(pk_stream_t handle, pk_graphNode_t* nodes, const pk_graphEdgeData*,
                                                     size_t count, unsigned flags = 0) {
  return pk_detail::attempt([&] {
    pk_stream_st& stream = pk_detail::resolve(handle);
    if (!stream.is_capturing()) return pk_errorIllegalState;
    if (!pk_detail::are_in(stream.capture->graph, nodes, count)) return pk_errorInvalidValue;
    const pk_detail::Nodes listed(nodes, nodes + count);
    if (flags == pk_streamSetCaptureDependencies) stream.tails.clear();
    return stream.follow(listed), pk_success;
  });
}
inline pk_error_t pk_streamUpdateCaptureDependencies(pk_stream_t stream, pk_graphNode_t* nodes, size_t count, unsigned flags = 0) {
  return pk_streamUpdateCaptureDependencies(stream, nodes, nullptr, count, flags);
}

// No mode forbids anything here.
inline pk_error_t pk_threadExchangeStreamCaptureMode(pk_streamCaptureMode* mode) {
  thread_local pk_streamCaptureMode current = pk_streamCaptureModeGlobal;
  return pk_detail::given(mode, [&] { std::swap(*mode, current); });
}

// A graph and its shape.

inline pk_error_t pk_graphCreate(pk_graph_t* graph, unsigned flags) {
  return pk_detail::given(graph && !flags, [&] { *graph = new pk_graph_st; });
}
inline pk_error_t pk_graphDestroy(pk_graph_t graph) { return pk_detail::given(graph, [&] { delete graph; }); }
inline pk_error_t pk_graphClone(pk_graph_t* copy, pk_graph_t graph) {
  return pk_detail::given(copy && graph, [&] { *copy = pk_detail::clone(*graph); });
}
inline pk_error_t pk_graphNodeFindInClone(pk_graphNode_t* found, pk_graphNode_t original, pk_graph_t copy) {
  return pk_detail::given(found && copy && (*found = pk_detail::copy_of(*copy, original)), [] {});
}

inline pk_error_t pk_graphGetNodes(pk_graph_t graph, pk_graphNode_t* nodes, size_t* count) {
  using namespace pk_detail;
  return given(graph && count, [&] { hand_over(nodes_where(*graph, [](auto&) { return true; }), nodes, count); });
}
inline pk_error_t pk_graphGetRootNodes(pk_graph_t graph, pk_graphNode_t* nodes, size_t* count) {
  using namespace pk_detail;
  const auto is_root = [](const pk_graphNode_st& node) { return node.dependencies.empty(); };
  return given(graph && count, [&] { hand_over(nodes_where(*graph, is_root), nodes, count); });
}
inline pk_error_t pk_graphGetEdges(pk_graph_t graph, pk_graphNode_t* from, pk_graphNode_t* to, pk_graphEdgeData* edges,
                                   size_t* count) {
  return pk_detail::given(graph && count && !from == !to, [&] {
    pk_detail::Nodes sources, targets;
    for (const auto& node : graph->nodes) {
      for (const pk_graphNode_t before : node->dependencies) sources.push_back(before), targets.push_back(node.get());
    }
    size_t room = *count;
    pk_detail::hand_over(sources, from, &room), pk_detail::hand_over(targets, to, count, edges);
  });
}
inline pk_error_t pk_graphNodeGetDependencies(pk_graphNode_t node, pk_graphNode_t* nodes, pk_graphEdgeData* edges, size_t* count) {
  return pk_detail::given(node && count, [&] { pk_detail::hand_over(node->dependencies, nodes, count, edges); });
}
inline pk_error_t pk_graphNodeGetDependentNodes(pk_graphNode_t node, pk_graphNode_t* nodes, pk_graphEdgeData* edges, size_t* count) {
  using namespace pk_detail;
  const auto follows = [&](auto& other) { return std::count(other.dependencies.begin(), other.dependencies.end(), node); };
  return given(node && count, [&] { hand_over(nodes_where(*node->graph, follows), nodes, count, edges); });
}
inline pk_error_t pk_graphAddDependencies(pk_graph_t graph, const pk_graphNode_t* from, const pk_graphNode_t* to,
                                          const pk_graphEdgeData*, size_t count) {
  return pk_detail::connect(graph, from, to, count, true);
}
inline pk_error_t pk_graphRemoveDependencies(pk_graph_t graph, const pk_graphNode_t* from, const pk_graphNode_t* to,
                                             const pk_graphEdgeData*, size_t count) {
  return pk_detail::connect(graph, from, to, count, false);
}

inline pk_error_t pk_graphGetEdges(pk_graph_t graph, pk_graphNode_t* from, pk_graphNode_t* to, size_t* count) {
  return pk_graphGetEdges(graph, from, to, nullptr, count);
}
inline pk_error_t pk_graphNodeGetDependencies(pk_graphNode_t node, pk_graphNode_t* nodes, size_t* count) {
  return pk_graphNodeGetDependencies(node, nodes, nullptr, count);
}
inline pk_error_t pk_graphNodeGetDependentNodes(pk_graphNode_t node, pk_graphNode_t* nodes, size_t* count) {
  return pk_graphNodeGetDependentNodes(node, nodes, nullptr, count);
}
inline pk_error_t pk_graphAddDependencies(pk_graph_t graph, const pk_graphNode_t* from, const pk_graphNode_t* to, size_t count) {
  return pk_detail::connect(graph, from, to, count, true);
}
inline pk_error_t pk_graphRemoveDependencies(pk_graph_t graph, const pk_graphNode_t* from, const pk_graphNode_t* to, size_t count) {
  return pk_detail::connect(graph, from, to, count, false);
}

inline pk_error_t pk_graphNodeGetType(pk_graphNode_t node, pk_graphNodeType* type) {
  return pk_detail::given(node && type, [&] { *type = node->type; });
}
inline pk_error_t pk_graphDestroyNode(pk_graphNode_t node) {
  return pk_detail::given(node, [&] {
    auto& nodes = node->graph->nodes;
    for (const auto& other : nodes) {
      pk_detail::Nodes& before = other->dependencies;
      before.erase(std::remove(before.begin(), before.end(), node), before.end());
    }
    nodes.erase(std::find_if(nodes.begin(), nodes.end(), [&](const auto& one) { return one.get() == node; }));
  });
}

// Executable graphs.

inline pk_error_t pk_graphInstantiateWithFlags(pk_graphExec_t* executable, pk_graph_t graph, unsigned long long flags = 0) {
  return pk_detail::given(executable && graph && pk_detail::can_run(*graph), [&] {
    *executable = new pk_graphExec_st{std::unique_ptr<pk_graph_st>(pk_detail::clone(*graph)), flags};
  });
}
inline pk_error_t pk_graphInstantiate(pk_graphExec_t* executable, pk_graph_t graph, unsigned long long flags = 0) {
  return pk_graphInstantiateWithFlags(executable, graph, flags);
}
inline pk_error_t pk_graphInstantiate(pk_graphExec_t* executable, pk_graph_t graph, pk_graphNode_t* at_fault, char* log, size_t room) {
  if (at_fault) *at_fault = nullptr;
  if (log && room) *log = 0;
  return pk_graphInstantiateWithFlags(executable, graph);
}
inline pk_error_t pk_graphInstantiateWithParams(pk_graphExec_t* executable, pk_graph_t graph, pk_graphInstantiateParams* how) {
  return pk_detail::given(graph && how, [&] {
    how->errNode_out = nullptr;
    how->result_out = pk_detail::can_run(*graph) ? pk_graphInstantiateSuccess : pk_graphInstantiateInvalidStructure;
    return pk_graphInstantiateWithFlags(executable, graph, how->flags & ~pk_graphInstantiateFlagUpload);
  });
}
inline pk_error_t pk_graphExecGetFlags(pk_graphExec_t executable, unsigned long long* flags) {
  return pk_detail::given(executable && flags, [&] { *flags = executable->flags; });
}
inline pk_error_t pk_graphExecDestroy(pk_graphExec_t executable) { return pk_detail::given(executable, [&] { delete executable; }); }
inline pk_error_t pk_graphUpload(pk_graphExec_t executable, pk_stream_t) { return pk_detail::given(executable, [] {}); }
inline pk_error_t pk_graphLaunch(pk_graphExec_t executable, pk_stream_t stream) {
  return pk_detail::given(executable, [&] { pk_detail::run(*executable->graph, stream); });
}

// The nodes stay known by those that they were instantiated from.
inline pk_error_t pk_graphExecUpdate(pk_graphExec_t executable, pk_graph_t graph, pk_graphExecUpdateResultInfo* outcome) {
  return pk_detail::given(executable && graph && outcome, [&] {
    if ((*outcome = pk_detail::compare(*executable->graph, *graph)).result) return pk_errorGraphExecUpdateFailure;
    std::unique_ptr<pk_graph_st> fresh(pk_detail::clone(*graph));
    for (size_t i = 0; i < fresh->nodes.size(); ++i) {
      fresh->nodes[i]->copied_from = executable->graph->nodes[i]->copied_from;
      fresh->nodes[i]->is_enabled = executable->graph->nodes[i]->is_enabled;
    }
    return executable->graph.swap(fresh), pk_success;
  });
}
inline pk_error_t pk_graphExecUpdate(pk_graphExec_t executable, pk_graph_t graph, pk_graphNode_t* at_fault,
                                     pk_graphExecUpdateResult* result) {
  pk_graphExecUpdateResultInfo outcome{pk_graphExecUpdateError};
  const pk_error_t error = pk_graphExecUpdate(executable, graph, &outcome);
  if (at_fault) *at_fault = outcome.errorNode;
  if (result) *result = outcome.result;
  return error;
}

inline pk_error_t pk_graphNodeSetEnabled(pk_graphExec_t executable, pk_graphNode_t node, unsigned is_enabled) {
  const pk_graphNode_t own = executable ? pk_detail::copy_of(*executable->graph, node) : nullptr;
  return pk_detail::given(own && own->type <= pk_graphNodeTypeMemset, [&] { own->is_enabled = is_enabled; });
}
inline pk_error_t pk_graphNodeGetEnabled(pk_graphExec_t executable, pk_graphNode_t node, unsigned* is_enabled) {
  const pk_graphNode_t own = executable ? pk_detail::copy_of(*executable->graph, node) : nullptr;
  return pk_detail::given(own && is_enabled, [&] { *is_enabled = own->is_enabled; });
}
