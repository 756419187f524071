// Graphs. An executable graph is a copy of the nodes' work, in an order that respects their dependencies.
#include "api.h"

#define NODE_PLACE Node **node, Graph *graph, Node *const *after, size_t count
#define ADD_NODE(type, make_work) \
    Work work;                    \
    TRY(make_work);               \
    return add_node(node, graph, after, count, type, work)

namespace portkit {

struct Executable {
    std::vector<const Node*> origins;
    std::vector<Work> steps;

    void operator()() const {
        for (const Work& step : steps) step();
    }
};

namespace {

hipError_t add_node(NODE_PLACE, hipGraphNodeType type, Work work) {
    REQUIRE(node && graph && (after || !count), hipErrorInvalidValue);
    return give(node, graph->add(type, std::move(work), {after, after + count}));
}

hipError_t flatten(const Graph* graph, Executable* result) {
    REQUIRE(graph, hipErrorInvalidValue);
    std::set<const Node*> placed;
    while (placed.size() < graph->nodes.size()) {
        size_t before = placed.size();
        for (const Node* node : graph->nodes) {
            bool ready = std::all_of(node->after.begin(), node->after.end(),
                                     [&](const Node* other) { return placed.count(other); });
            if (ready && placed.insert(node).second)
                result->origins.push_back(node), result->steps.push_back(node->work);
        }
        REQUIRE(placed.size() > before, hipErrorInvalidValue);
    }
    return hipSuccess;
}

hipError_t child_work(const Graph* child, Work* work) {
    Executable steps;
    TRY(flatten(child, &steps));
    return give(work, steps);
}

hipError_t launch_work(const hipKernelNodeParams* launch, Work* work) {
    REQUIRE(launch, hipErrorInvalidValue);
    return kernel_work(launch->func, launch->gridDim, launch->blockDim, launch->kernelParams, launch->sharedMemBytes,
                       false, work);
}

hipError_t host_work(const hipHostNodeParams* call, Work* work) {
    REQUIRE(call && call->fn, hipErrorInvalidValue);
    return give(work, [call = *call] { call.fn(call.userData); });
}

template <class Make> hipError_t replace_step(Executable* executable, const Node* node, Make make) {
    REQUIRE(executable, hipErrorInvalidValue);
    size_t index =
        std::find(executable->origins.begin(), executable->origins.end(), node) - executable->origins.begin();
    return index < executable->steps.size() ? make(&executable->steps[index]) : fail(hipErrorInvalidValue);
}

hipError_t list_nodes(const std::vector<Node*>& nodes, Node** list, size_t* count) {
    REQUIRE(count, hipErrorInvalidValue);
    *count = list ? std::min(*count, nodes.size()) : nodes.size();
    if (list) std::copy_n(nodes.begin(), *count, list);
    return hipSuccess;
}

}  // namespace

API(hipGraphCreate, (Graph** graph, unsigned)) { return give(graph, new Graph); }

API(hipGraphDestroy, (Graph* graph)) {
    REQUIRE(graph, hipErrorInvalidValue);
    for (Node* node : graph->nodes) delete node;
    delete graph;
    return hipSuccess;
}

API(hipGraphClone, (Graph** clone, const Graph* graph)) {
    REQUIRE(graph, hipErrorInvalidValue);
    TRY(give(clone, new Graph));
    std::map<const Node*, Node*> twins;
    for (const Node* node : graph->nodes) twins[node] = (*clone)->add(node->type, node->work, node->after);
    for (Node* node : (*clone)->nodes)
        for (Node*& other : node->after) other = twins[other];
    return hipSuccess;
}

API(hipGraphAddEmptyNode, (NODE_PLACE)) {
    return add_node(node, graph, after, count, hipGraphNodeTypeEmpty, [] {});
}
API(hipGraphAddKernelNode, (NODE_PLACE, const hipKernelNodeParams* launch)) {
    ADD_NODE(hipGraphNodeTypeKernel, launch_work(launch, &work));
}
API(hipGraphAddMemcpyNode, (NODE_PLACE, const hipMemcpy3DParms* copy)) {
    ADD_NODE(hipGraphNodeTypeMemcpy, copy_work(copy, &work));
}
API(hipGraphAddMemsetNode, (NODE_PLACE, const hipMemsetParams* fill)) {
    ADD_NODE(hipGraphNodeTypeMemset, fill_work(fill, &work));
}
API(hipGraphAddHostNode, (NODE_PLACE, const hipHostNodeParams* call)) {
    ADD_NODE(hipGraphNodeTypeHost, host_work(call, &work));
}
API(hipGraphAddChildGraphNode, (NODE_PLACE, const Graph* child)) {
    ADD_NODE(hipGraphNodeTypeGraph, child_work(child, &work));
}
API(hipGraphAddMemcpyNode1D, (NODE_PLACE, void* to, const void* from, size_t size, hipMemcpyKind kind)) {
    ADD_NODE(hipGraphNodeTypeMemcpy, copy_work(to, from, size, kind, &work));
}

API(hipGraphAddMemAllocNode, (NODE_PLACE, hipMemAllocNodeParams* request)) {
    REQUIRE(request, hipErrorInvalidValue);
    TRY(allocate_for_graph(&request->dptr, request->bytesize));
    return add_node(node, graph, after, count, hipGraphNodeTypeMemAlloc, [] {});
}

API(hipGraphAddMemFreeNode, (NODE_PLACE, void*)) {
    return add_node(node, graph, after, count, hipGraphNodeTypeMemFree, [] {});
}
API(hipDeviceGraphMemTrim, (int)) { return hipSuccess; }

API(hipGraphAddDependencies, (Graph* graph, Node* const* from, Node* const* to, size_t count)) {
    REQUIRE(graph && (!count || (from && to)), hipErrorInvalidValue);
    for (size_t i = 0; i < count; i++) to[i]->after.push_back(from[i]);
    return hipSuccess;
}

API(hipGraphGetNodes, (const Graph* graph, Node** list, size_t* count)) {
    return graph ? list_nodes(graph->nodes, list, count) : fail(hipErrorInvalidValue);
}
API(hipGraphNodeGetDependencies, (const Node* node, Node** list, size_t* count)) {
    return node ? list_nodes(node->after, list, count) : fail(hipErrorInvalidValue);
}
API(hipGraphNodeGetType, (const Node* node, hipGraphNodeType* type)) {
    return node ? give(type, node->type) : fail(hipErrorInvalidValue);
}

API(hipGraphGetRootNodes, (const Graph* graph, Node** list, size_t* count)) {
    REQUIRE(graph, hipErrorInvalidValue);
    std::vector<Node*> roots;
    std::copy_if(graph->nodes.begin(), graph->nodes.end(), std::back_inserter(roots),
                 [](const Node* node) { return node->after.empty(); });
    return list_nodes(roots, list, count);
}

// Defines hipGraph<kind>NodeSetParams, for a graph's node and for an executable graph's copy of it.
#define SET_PARAMETERS(kind, Parameters, make_work)                                                     \
    API(hipGraph##kind##NodeSetParams, (Node * node, const Parameters* parameters)) {                   \
        return node ? make_work(parameters, &node->work) : fail(hipErrorInvalidValue);                  \
    }                                                                                                   \
    API(hipGraphExec##kind##NodeSetParams,                                                              \
        (Executable * executable, const Node* node, const Parameters* parameters)) {                    \
        return replace_step(executable, node, [&](Work* work) { return make_work(parameters, work); }); \
    }

SET_PARAMETERS(Kernel, hipKernelNodeParams, launch_work)
SET_PARAMETERS(Memcpy, hipMemcpy3DParms, copy_work)
SET_PARAMETERS(Memset, hipMemsetParams, fill_work)
SET_PARAMETERS(Host, hipHostNodeParams, host_work)

API(hipGraphInstantiate, (Executable** executable, const Graph* graph, Node**, char*, size_t)) {
    Executable steps;
    TRY(flatten(graph, &steps));
    return give(executable, new Executable(steps));
}

API(hipGraphInstantiateWithFlags, (Executable** executable, const Graph* graph, unsigned long long)) {
    return our_hipGraphInstantiate(executable, graph, nullptr, nullptr, 0);
}

API(hipGraphExecUpdate,
    (Executable* executable, const Graph* graph, Node** culprit, hipGraphExecUpdateResult* result)) {
    Executable updated;
    REQUIRE(executable && result, hipErrorInvalidValue);
    TRY(flatten(graph, &updated));
    if (culprit) *culprit = nullptr;
    *result = hipGraphExecUpdateErrorTopologyChanged;
    REQUIRE(updated.steps.size() == executable->steps.size(), hipErrorGraphExecUpdateFailure);
    executable->steps = updated.steps;
    return give(result, hipGraphExecUpdateSuccess);
}

API(hipGraphUpload, (Executable* executable, hipStream_t)) { return executable ? hipSuccess : fail(hipErrorInvalidValue); }

API(hipGraphLaunch, (const Executable* executable, hipStream_t stream)) {
    return executable ? enqueue(stream, hipGraphNodeTypeGraph, *executable) : fail(hipErrorInvalidValue);
}

API(hipGraphExecDestroy, (Executable* executable)) {
    REQUIRE(executable, hipErrorInvalidValue);
    delete executable;
    return hipSuccess;
}

}  // namespace portkit
