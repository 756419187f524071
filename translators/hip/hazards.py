"""Smaller things that would go wrong, or go slowly, and that no rule can mend."""

import re
from collections.abc import Sequence

from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.sides import Side
from portkit.translators.hip.tables import tables
from portkit.translators.porting.names import is_qualified
from portkit.translators.porting.survey import WARP_HEADER

_SEES_THE_WAVE = re.compile(
    r"warpSize|__shfl\w*|__ballot\w*|__any|__all|__activemask|__lane_id|__lanemask_\w+|__AMDGCN_WAVEFRONT_SIZE_*"
    r"|__builtin_amdgcn_(?:ds_b?permute|ds_swizzle|\w*lane\w*|\w*dpp\w*|ballot\w*|mbcnt\w*|wavefrontsize|mfma\w*)"
)
_LANE_COUNT = re.compile(r"(?i).*(?:warp|wave|lanes).*")
_SLOW = {
    "portkit_wmma.h": "WMMA is emulated on 32 lanes, which is right but slow",
    "portkit_texture.h": "textures are sampled in software, since gfx942 has no texture unit: right but slow",
}
_LOADS_MODULE = frozenset({"cuModuleLoad", "cuModuleLoadData", "cuModuleLoadDataEx"})
_SPLIT_WAIT = frozenset({"pipeline_role", "arrive", "try_wait", "wait_parity"})


def check_names(draft: HipDraft) -> None:
    source, words = draft.source, draft.words
    suspects = {"warpSize"} | _LOADS_MODULE | _SPLIT_WAIT
    for token in source.find(suspects & source.vocabulary):
        word = words[token]
        if not draft.is_ported(token) or draft.is_own(token):
            continue
        if word == "warpSize":
            if source.path.suffix == ".c" and words[token - 1] in (".", "->"):
                message = "from C, the device's properties say 64 here, while a ported warp keeps 32 lanes"
                draft.report("error", "mixed-warp", token, message, "write 32")
        elif word in _LOADS_MODULE:
            message = "HIP loads AMD code objects here, not PTX or cubins"
            draft.report(
                "warning", "runtime-source", token, message, "port the module and build it with `hipcc --genco`"
            )
        elif "libcu++" in draft.shared.libraries and words[token - 1] in (".", "->", "::"):
            message = "two warps of one AMD wave cannot wait for each other, so producers and consumers may hang"
            draft.report("warning", "spin-loop", token, message, "give each role a multiple of 64 threads")
    for header, message in _SLOW.items():
        uses = [token for token in draft.needs.get(header, ()) if draft.outline.is_on_device(token)]
        if uses:
            draft.report("note", "slow-port", uses[0], message)


def avoid_hip_names(draft: HipDraft) -> None:
    """HIP still declares the `texture` that CUDA 12 removed, so the author's own cannot keep that name."""
    if "texture" in draft.shared.own_names and draft.shared.libraries:
        for token in draft.source.find({"texture"}):
            is_member = draft.words[token - 1] in (".", "->") or is_qualified(draft, token)
            if draft.is_ported(token) and not is_member and not draft.is_local(token):
                draft.replace(token, "own_texture", "clash")


def check_overloads(draft: HipDraft) -> None:
    """HIP has one type where CUDA's runtime and driver have two, such as cudaError_t and CUresult."""
    words, names = draft.words, tables().names
    if draft.is_native or not any(word[:2] == "CU" and word in names for word in draft.source.vocabulary):
        return
    seen: dict[tuple[str, ...], tuple[list[str], int]] = {}
    for function in draft.outline.functions:
        token = function.parameters.start
        if function.is_macro or not function.parameters or not draft.is_live(token):
            continue
        parts = draft.source.split(function.parameters)
        types = [word for part in parts for word in words[part.start : max(part.start + 1, part.stop - 1)]]
        ported = [names[word].ported or word if word in names else word for word in types]
        scope = str(draft.source.parent[token - 1])
        earlier, place = seen.setdefault((scope, function.owner, function.name, *ported), (types, token))
        if earlier != types:
            line = draft.source.line_at(draft.source.starts[place])
            message = f"this `{function.name}` and the one on line {line} take the same types in HIP"
            draft.report("error", "signature", token, message, "keep one of them")


def check_mixed_warps(unit: Sequence[HipDraft]) -> None:
    """The author's AMD code sees a wave of 64 lanes, and ported code a warp of 32."""
    ported = [(draft, token) for draft in unit for token in draft.needs.get(WARP_HEADER, ()) if draft.is_live(token)]
    if not ported:
        return
    where = ported[0][0].source.locate(ported[0][1])
    for draft in unit:
        if token := next((token for token in draft.wave_tokens if draft.is_live(token)), None):
            draft.report(
                "error",
                "mixed-warp",
                token,
                f"this AMD code sees 64 lanes, while the code ported at {where.path}:{where.line} keeps 32",
                "let the CUDA arm serve both vendors, or add `// portkit: allow mixed-warp` if the two never meet",
            )


def wave_tokens(draft: HipDraft) -> list[int]:
    """Where the author's own AMD code depends on the width of a wave."""
    source, words = draft.source, draft.words
    if draft.is_native or (draft.side is not Side.AMD and Side.AMD not in draft.sides.of_branch.values()):
        return []
    found = []
    for token in source.find({word for word in source.vocabulary if word == "64" or _SEES_THE_WAVE.fullmatch(word)}):
        if draft.side_at(token) is not Side.AMD or words[token - 1] in (".", "->") or draft.is_own(token):
            continue
        function = draft.outline.function_at(token)
        nearby = [*words[token - 2 : token], function.name if function and words[token - 1] == "return" else ""]
        if words[token] != "64" or any(_LANE_COUNT.fullmatch(word) for word in nearby):
            found.append(token)
    return found
