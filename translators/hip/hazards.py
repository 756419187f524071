"""Smaller things that would go wrong, or go slowly, and that no rule can mend."""

from portkit.translators.frontend.syntax import Node
from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.tables import tables

# HIP declares these, and nvcc leaves them to the program.
_HIPS_OWN = frozenset(
    """texture warpSize powi powif __lane_id __smid wall_clock64 __clock __clock64 __ballot64 __fns32 __fns64 __barrier
    __named_sync __bitextract_u32 __bitextract_u64 __bitinsert_u32 __bitinsert_u64 __lanemask_eq __lanemask_gt
    __lanemask_lt __match_all __match_any atomicAddNoRet safeAtomicAdd safeAtomicMax safeAtomicMin unsafeAtomicAdd
    unsafeAtomicMax unsafeAtomicMin""".split()  # noqa: SIM905
)
# HIP's headers leave these macros behind.
_HIPS_MACROS = frozenset({"MASK1", "MASK2", "HW_ID", "XCC_ID", "MAYBE_UNDEF", "ADDRESS_SPACE_CONSTANT"})
_SLOW = {
    "portkit_texture.h": "textures are sampled in software, since gfx942 has no texture unit: right but slow",
}
_LOADS_MODULE = frozenset(
    {"cuModuleLoad", "cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary"}
    | {f"{api}LibraryLoad{what}" for api in ("cu", "cuda") for what in ("Data", "FromFile")}
)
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
        uses = [token for token in draft.needs.get(header, ()) if draft.is_on_device(token)]
        if uses:
            draft.report("note", "slow-port", uses[0], message)


def avoid_hip_names(draft: HipDraft) -> None:
    """The author's own cannot keep a name that HIP declares where nvcc does not."""
    names = {
        name for name in _HIPS_OWN & draft.source.vocabulary if draft.shared.libraries and draft.is_own_global(name)
    }
    for token in draft.source.find(_HIPS_MACROS - draft.program.preprocessor.names) if draft.shared.libraries else ():
        if draft.is_ported(token):
            draft.lines[f"#undef {draft.words[token]}"].append(token)
    for token in draft.source.find(names):
        meanings = [draft.analysis.meanings.of(use) for use in draft.uses(token)[:1]]
        is_global = all(
            each.declarations and not any(one.owner or any(one.namespaces) for one in each.declarations)
            for each in meanings
        )
        if (
            draft.is_ported(token)
            and is_global
            and draft.words[token - 1] not in (".", "->")
            and not draft.is_macro_parameter(token)
        ):
            draft.replace(token, f"own_{draft.words[token]}", "clash")


def check_overloads(draft: HipDraft) -> None:
    """HIP has one type where CUDA's runtime and driver have two, such as cudaError_t and CUresult."""
    names = tables().names
    if draft.is_native or not any(word[:2] == "CU" and word in names for word in draft.source.vocabulary):
        return
    seen: dict[tuple[object, ...], tuple[list[str], Node]] = {}
    for function in draft.functions:
        if not function.outermost.is_live or not any(
            word[:2] in ("cu", "CU") for word in function.text.words[function.start : function.brace]
        ):
            continue
        signature = function.signature
        types = [
            word for each in signature.parameters for i in each.tokens if (word := function.text.words[i]) != each.name
        ]
        ported = [names[word].ported or word if word in names else word for word in types]
        scope = function.namespaces, function.owner, signature.owner and signature.owner.word
        earlier, other = seen.setdefault((*scope, function.name, *ported), (types, signature))
        if earlier != types:
            message = f"this `{function.name}` and the one on line {draft.line_of(other)} take the same types in HIP"
            draft.report("error", "signature", function.text.sites[signature.token], message, "keep one of them")
