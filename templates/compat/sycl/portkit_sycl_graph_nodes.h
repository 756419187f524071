// Written by portkit. The kinds of node from which a graph is built. A node's work is what the same call on a stream submits.
#pragma once

#include "portkit_sycl_arrays.h"
#include "portkit_sycl_graphs.h"
#include "portkit_sycl_launch.h"
#include "portkit_sycl_variables.h"

struct pk_memsetParams {
  void* dst;
  size_t pitch;
  unsigned value, elementSize;
  size_t width, height;
};
struct pk_hostNodeParams {
  pk_hostFn_t fn;
  void* userData;
};
enum pk_memAllocationType { pk_memAllocationTypeInvalid, pk_memAllocationTypePinned };
enum pk_memAllocationHandleType { pk_memHandleTypeNone };
struct pk_memPoolProps {
  pk_memAllocationType allocType;
  pk_memAllocationHandleType handleTypes;
  pk_memLocation location;
};
struct pk_memAllocNodeParams {
  pk_memPoolProps poolProps;
  const pk_memAccessDesc* accessDescs;
  size_t accessDescCount, bytesize;
  void* dptr;
};
struct pk_memcpyNodeParams {
  int flags, reserved[3];
  pk_memcpy3DParms copyParams;
};
struct pk_childGraphNodeParams {
  pk_graph_t graph;
};
struct pk_eventRecordNodeParams {
  pk_event_t event;
};
struct pk_memFreeNodeParams {
  void* dptr;
};
using pk_eventWaitNodeParams = pk_eventRecordNodeParams;
using pk_kernelNodeParamsV2 = pk_kernelNodeParams;
using pk_memsetParamsV2 = pk_memsetParams;
using pk_hostNodeParamsV2 = pk_hostNodeParams;
using pk_memAllocNodeParamsV2 = pk_memAllocNodeParams;
struct pk_graphNodeParams {
  pk_graphNodeType type;
  int reserved0[3];
  union {
    long long reserved1[29];
    pk_kernelNodeParams kernel;
    pk_memcpyNodeParams memcpy;
    pk_memsetParams memset;
    pk_hostNodeParams host;
    pk_childGraphNodeParams graph;
    pk_eventRecordNodeParams eventWait, eventRecord;
    pk_memAllocNodeParams alloc;
    pk_memFreeNodeParams free;
  };
  long long reserved2;
};

namespace pk_detail {

// A node that is in no graph yet, or why there is none.
struct Made {
  pk_error_t error;
  pk_graphNode_st node;
};

template <class Parameters, class Call>
Made captured(pk_graphNodeType type, const Parameters* parameters, Call call) {
  Made made{pk_success, {type}};
  made.error = given(parameters, [&] {
    pk_graph_st graph;
    pk_stream_st stream{runtime().queue()};
    stream.capture.reset(new Capture{&graph});
    const pk_error_t error = call(*parameters, &stream);
    if (!graph.nodes.empty()) made.node.work = graph.nodes[0]->work, made.node.parameters = graph.nodes[0]->parameters;
    if (!made.node.parameters) made.node.parameters = std::make_shared<Parameters>(*parameters);
    return error;
  });
  return made;
}

inline Made kernel_node(const pk_kernelNodeParams* parameters) {
  if (parameters && parameters->extra) cannot("A graph", "a kernel's arguments must be in kernelParams, not in extra");
  return captured(pk_graphNodeTypeKernel, parameters, [](const auto& is, pk_stream_t stream) {
    return launch_at(is.func, {is.gridDim, is.blockDim, is.sharedMemBytes, stream}, is.kernelParams);
  });
}

inline Made memcpy_node(const pk_memcpy3DParms* parameters) {
  if (parameters && (parameters->srcArray || parameters->dstArray)) cannot("A graph", "capture a copy to or from an array");
  return captured(pk_graphNodeTypeMemcpy, parameters, [](const auto& is, pk_stream_t stream) { return copy_pitched(is, stream, false); });
}
inline Made memcpy_node(void* target, const void* source, size_t count, pk_memcpyKind kind) {
  const pk_memcpy3DParms row{nullptr, {}, {const_cast<void*>(source)}, nullptr, {}, {target}, {count, 1, 1}, kind};
  return memcpy_node(&row);
}
// A copy between a variable and `other`.
template <class Symbol>
Made symbol_node(const Symbol& symbol, const void* other, size_t count, size_t offset, pk_memcpyKind kind, bool writes) {
  Made made{};
  made.error = with_symbol(symbol, offset, count, [&](void* at, size_t) {
    return (made = memcpy_node(writes ? at : const_cast<void*>(other), writes ? other : at, count, kind)).error;
  });
  return made;
}

inline Made memset_node(const pk_memsetParams* parameters) {
  return captured(pk_graphNodeTypeMemset, parameters, [](const pk_memsetParams& is, pk_stream_t stream) {
    const Box rows{is.dst, is.pitch};
    const unsigned value = is.value, size = is.elementSize;
    if (size != 1 && size != 2 && size != 4) return pk_errorInvalidValue;
    return on_rows(rows, rows, {is.width * size, is.height, 1}, stream, false, pk_graphNodeTypeMemset,
                   [=](sycl::queue& queue, void* to, void*, size_t bytes) {
                     return size == 1   ? queue.memset(to, value, bytes)
                            : size == 2 ? queue.fill(to, pk_u16(value), bytes / 2)
                                        : queue.fill(to, pk_u32(value), bytes / 4);
                   });
  });
}

inline Made host_node(const pk_hostNodeParams* parameters) {
  return captured(pk_graphNodeTypeHost, parameters, [](const auto& is, pk_stream_t stream) {
    return is.fn ? pk_launchHostFunc(stream, is.fn, is.userData) : pk_errorInvalidValue;
  });
}

inline Made signal_node(pk_event_t event, pk_graphNodeType type) { return {event ? pk_success : pk_errorInvalidValue, event_node(event, type)}; }

inline Made child_node(pk_graph_t child) {
  if (!child) return {pk_errorInvalidValue};
  return {pk_success, {pk_graphNodeTypeGraph, {}, {}, std::shared_ptr<pk_graph_st>(clone(*child))}};
}

inline Made allocation_node(pk_memAllocNodeParams* parameters) {
  Made made{};
  made.error = given(parameters && parameters->bytesize, [&] {
    if (const pk_error_t error = pk_malloc(&parameters->dptr, parameters->bytesize)) return error;
    made.node = memory_node(parameters->dptr, true);
    return made.node.parameters = std::make_shared<pk_memAllocNodeParams>(*parameters), pk_success;
  });
  return made;
}
inline Made free_node(void* memory) {
  Made made{};
  made.error = attempt([&] {
    if (!allocations().count(static_cast<char*>(memory))) return pk_errorInvalidValue;
    made.node = memory_node(memory, false);
    return made.node.parameters = std::make_shared<void*>(memory), pk_success;
  });
  return made;
}

inline Made any_node(pk_graphNodeParams* is) {
  if (!is) return {pk_errorInvalidValue};
  switch (is->type) {
    case pk_graphNodeTypeKernel: return kernel_node(&is->kernel);
    case pk_graphNodeTypeMemcpy: return memcpy_node(&is->memcpy.copyParams);
    case pk_graphNodeTypeMemset: return memset_node(&is->memset);
    case pk_graphNodeTypeHost: return host_node(&is->host);
    case pk_graphNodeTypeEmpty: return {pk_success, {is->type}};
    case pk_graphNodeTypeWaitEvent: return signal_node(is->eventWait.event, is->type);
    case pk_graphNodeTypeEventRecord: return signal_node(is->eventRecord.event, is->type);
    case pk_graphNodeTypeGraph: return child_node(is->graph.graph);
    case pk_graphNodeTypeMemAlloc: return allocation_node(&is->alloc);
    case pk_graphNodeTypeMemFree: return free_node(is->free.dptr);
  }
  return {pk_errorInvalidValue};
}

inline pk_error_t add_node(pk_graphNode_t* added, pk_graph_t graph, const pk_graphNode_t* before, size_t count, Made made) {
  return given(added && are_in(graph, before, count), [&] {
    made.node.dependencies.assign(before, before + count);
    if (!made.error) *added = graph->add(std::move(made.node));
    return made.error;
  });
}

inline pk_error_t change_node(pk_graphNode_t node, Made made) {
  return given(node && (made.error || node->type == made.node.type), [&] {
    if (!made.error) node->work = made.node.work, node->parameters = made.node.parameters, node->child = made.node.child;
    return made.error;
  });
}
inline pk_error_t change_node(pk_graphExec_t executable, pk_graphNode_t node, Made made) {
  return change_node(executable ? copy_of(*executable->graph, node) : nullptr, std::move(made));
}

template <class Parameters>
pk_error_t read_node(pk_graphNode_t node, pk_graphNodeType type, Parameters* parameters) {
  return given(node && node->type == type && parameters, [&] {
    if (!node->parameters) cannot("A graph", "this captured node has not kept its parameters: use cudaGraphExecUpdate");
    *parameters = *static_cast<Parameters*>(node->parameters.get());
  });
}

}  // namespace pk_detail

#define PK_LISTED(...) __VA_ARGS__
#define PK_ADD_NODE(prefix, add, parameters, made)                                                                      \
  prefix pk_error_t add(pk_graphNode_t* node, pk_graph_t graph, const pk_graphNode_t* before, size_t before_count,      \
                        PK_LISTED parameters) {                                                                         \
    return pk_detail::add_node(node, graph, before, before_count, pk_detail::made);                                     \
  }
#define PK_UPDATE_NODE(prefix, update, parameters, made)                                   \
  prefix pk_error_t update(pk_graphExec_t executable, pk_graphNode_t node, PK_LISTED parameters) { \
    return pk_detail::change_node(executable, node, pk_detail::made);                      \
  }
// The calls that add a node, change it, and change it in an executable graph.
#define PK_NODE(prefix, add, set, update, parameters, made)                                   \
  PK_ADD_NODE(prefix, add, parameters, made) PK_UPDATE_NODE(prefix, update, parameters, made) \
  prefix pk_error_t set(pk_graphNode_t node, PK_LISTED parameters) { return pk_detail::change_node(node, pk_detail::made); }
#define PK_READ_NODE(name, type, Parameters) \
  inline pk_error_t name(pk_graphNode_t node, Parameters* parameters) { return pk_detail::read_node(node, type, parameters); }

PK_NODE(inline, pk_graphAddKernelNode, pk_graphKernelNodeSetParams, pk_graphExecKernelNodeSetParams,
        (const pk_kernelNodeParams* parameters), kernel_node(parameters))
PK_NODE(inline, pk_graphAddMemcpyNode, pk_graphMemcpyNodeSetParams, pk_graphExecMemcpyNodeSetParams,
        (const pk_memcpy3DParms* parameters), memcpy_node(parameters))
PK_NODE(inline, pk_graphAddMemcpyNode1D, pk_graphMemcpyNodeSetParams1D, pk_graphExecMemcpyNodeSetParams1D,
        (void* target, const void* source, size_t count, pk_memcpyKind kind), memcpy_node(target, source, count, kind))
PK_NODE(template <class Symbol>, pk_graphAddMemcpyNodeToSymbol, pk_graphMemcpyNodeSetParamsToSymbol,
        pk_graphExecMemcpyNodeSetParamsToSymbol,
        (const Symbol& symbol, const void* source, size_t count, size_t offset, pk_memcpyKind kind),
        symbol_node(symbol, source, count, offset, kind, true))
PK_NODE(template <class Symbol>, pk_graphAddMemcpyNodeFromSymbol, pk_graphMemcpyNodeSetParamsFromSymbol,
        pk_graphExecMemcpyNodeSetParamsFromSymbol,
        (void* target, const Symbol& symbol, size_t count, size_t offset, pk_memcpyKind kind),
        symbol_node(symbol, target, count, offset, kind, false))
PK_NODE(inline, pk_graphAddMemsetNode, pk_graphMemsetNodeSetParams, pk_graphExecMemsetNodeSetParams,
        (const pk_memsetParams* parameters), memset_node(parameters))
PK_NODE(inline, pk_graphAddHostNode, pk_graphHostNodeSetParams, pk_graphExecHostNodeSetParams,
        (const pk_hostNodeParams* parameters), host_node(parameters))
PK_NODE(inline, pk_graphAddEventRecordNode, pk_graphEventRecordNodeSetEvent, pk_graphExecEventRecordNodeSetEvent,
        (pk_event_t event), signal_node(event, pk_graphNodeTypeEventRecord))
PK_NODE(inline, pk_graphAddEventWaitNode, pk_graphEventWaitNodeSetEvent, pk_graphExecEventWaitNodeSetEvent,
        (pk_event_t event), signal_node(event, pk_graphNodeTypeWaitEvent))
PK_NODE(inline, pk_graphAddNode, pk_graphNodeSetParams, pk_graphExecNodeSetParams, (pk_graphNodeParams* parameters), any_node(parameters))
PK_ADD_NODE(inline, pk_graphAddChildGraphNode, (pk_graph_t child), child_node(child))
PK_UPDATE_NODE(inline, pk_graphExecChildGraphNodeSetParams, (pk_graph_t child), child_node(child))
PK_ADD_NODE(inline, pk_graphAddMemAllocNode, (pk_memAllocNodeParams* parameters), allocation_node(parameters))
PK_ADD_NODE(inline, pk_graphAddMemFreeNode, (void* memory), free_node(memory))

PK_READ_NODE(pk_graphKernelNodeGetParams, pk_graphNodeTypeKernel, pk_kernelNodeParams)
PK_READ_NODE(pk_graphMemcpyNodeGetParams, pk_graphNodeTypeMemcpy, pk_memcpy3DParms)
PK_READ_NODE(pk_graphMemsetNodeGetParams, pk_graphNodeTypeMemset, pk_memsetParams)
PK_READ_NODE(pk_graphHostNodeGetParams, pk_graphNodeTypeHost, pk_hostNodeParams)
PK_READ_NODE(pk_graphEventRecordNodeGetEvent, pk_graphNodeTypeEventRecord, pk_event_t)
PK_READ_NODE(pk_graphEventWaitNodeGetEvent, pk_graphNodeTypeWaitEvent, pk_event_t)
PK_READ_NODE(pk_graphMemAllocNodeGetParams, pk_graphNodeTypeMemAlloc, pk_memAllocNodeParams)
PK_READ_NODE(pk_graphMemFreeNodeGetParams, pk_graphNodeTypeMemFree, void*)
#undef PK_READ_NODE
#undef PK_NODE
#undef PK_UPDATE_NODE
#undef PK_ADD_NODE
#undef PK_LISTED

inline pk_error_t pk_graphAddNode(pk_graphNode_t* node, pk_graph_t graph, const pk_graphNode_t* before, const pk_graphEdgeData*,
                                  size_t count, pk_graphNodeParams* parameters) {
  return pk_graphAddNode(node, graph, before, count, parameters);
}
inline pk_error_t pk_graphAddEmptyNode(pk_graphNode_t* node, pk_graph_t graph, const pk_graphNode_t* before, size_t count) {
  return pk_detail::add_node(node, graph, before, count, {pk_success, {pk_graphNodeTypeEmpty}});
}
inline pk_error_t pk_graphChildGraphNodeGetGraph(pk_graphNode_t node, pk_graph_t* child) {
  return pk_detail::given(node && node->child && child, [&] { *child = node->child.get(); });
}
// A graph's memory goes back to SYCL with the last graph that uses it.
inline pk_error_t pk_deviceGraphMemTrim(int) { return pk_success; }

// Its nodes' kinds and its edges, whatever the flags ask for.
enum pk_graphDebugDotFlags { pk_graphDebugDotFlagsVerbose = 1, pk_graphDebugDotFlagsKernelNodeParams = 4 };
inline pk_error_t pk_graphDebugDotPrint(pk_graph_t graph, const char* path, unsigned) {
  static const char* const kinds[] = {"KERNEL", "MEMCPY", "MEMSET", "HOST", "GRAPH", "EMPTY", "EVENT_WAIT", "EVENT_RECORD",
                                      "", "", "MEM_ALLOC", "MEM_FREE"};
  return pk_detail::given(graph && path, [&] {
    FILE* const file = fopen(path, "w");
    if (!file) return pk_errorOperatingSystem;
    fprintf(file, "digraph dot {\n");
    for (const auto& node : graph->nodes) {
      fprintf(file, "\"%p\" [label=\"%s\"];\n", (void*)node.get(), kinds[node->type]);
      for (void* const before : node->dependencies) fprintf(file, "\"%p\" -> \"%p\";\n", before, (void*)node.get());
    }
    fprintf(file, "}\n");
    return fclose(file) ? pk_errorOperatingSystem : pk_success;
  });
}
