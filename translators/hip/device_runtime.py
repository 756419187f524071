"""CUDA lets device code call a part of its runtime. HIP has none there."""

from portkit.translators.hip.draft import HipDraft

_HEADER = "portkit_device_heap.h"
_HEAP = {"cudaMalloc": "pk_device_malloc", "cudaFree": "pk_device_free"}


def port_device_runtime(draft: HipDraft) -> None:
    """Comes before the renaming, which it overrides."""
    names, words = draft.tables.names, draft.words
    for function in draft.functions:
        if function.has("__host__") or not function.has("__device__", "__global__"):
            continue
        called = {
            word for word in function.vocabulary if word.startswith("cuda") and word in names and names[word].arity
        }
        for use in function.text.among(called, function.tokens) if called else ():
            token, word = function.text.sites[use], function.text.words[use]
            is_call = function.text.words[use + 1] == "(" and not draft.is_host_only(token)
            if not is_call or not draft.is_ported(token) or draft.is_own(token):
                continue
            if word in _HEAP and words[token] == word:
                draft.replace(token, _HEAP[word], "compat")
                draft.need(_HEADER, token)
                draft.unrenamed.add(token)
            else:
                message = f"`{word}` is called from device code, where HIP has no runtime"
                draft.report("error", "device-launch", token, message, "call it from the host")
