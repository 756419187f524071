"""PyTorch for ROCm keeps its CUDA names, but its warp helpers work on waves of 64 lanes."""

from portkit.translators.hip.draft import HipDraft

_WAVE_HELPERS = frozenset(
    {"WARP_SHFL", "WARP_SHFL_XOR", "WARP_SHFL_UP", "WARP_SHFL_DOWN", "WARP_BALLOT", "ACTIVE_MASK", "cuda_utils"}
)
_PROPERTIES = frozenset({"getCurrentDeviceProperties", "getDeviceProperties"})


def port_pytorch(draft: HipDraft) -> None:
    source, words = draft.source, draft.words
    if "torch" not in draft.shared.libraries or draft.shared.has_own_warp_layer:
        return
    for token in source.find({"warp_size", "warpSize", *_WAVE_HELPERS} & source.vocabulary):
        word = words[token]
        if not draft.is_ported(token) or word in draft.surroundings.macros:
            continue
        if words[token - 4 : token + 3] == ["at", "::", "cuda", "::", "warp_size", "(", ")"]:
            draft.replace(token - 4, "32", "torch", token + 2)
        elif word == "warpSize" and words[token - 1] == "->" and _PROPERTIES & source.vocabulary:
            call = source.partner[token - 2] - 1
            if words[call] in _PROPERTIES and words[call - 4 : call] == ["at", "::", "cuda", "::"]:
                draft.replace(call - 4, "32", "torch", token)
            else:
                message = "PyTorch's device properties say 64 here, while a ported warp keeps 32 lanes"
                draft.report("error", "mixed-warp", token, message, "write 32")
        elif word in _WAVE_HELPERS and (word != "cuda_utils" or words[token + 2].startswith("Warp")):
            message = "this helper of PyTorch's works on 64 lanes, while a ported warp keeps 32"
            draft.report("error", "mixed-warp", token, message, "call CUDA's warp function, such as __shfl_sync")
