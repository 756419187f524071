"""The PTX that other vendors have no counterpart for, with what to do about each kind."""

import re

from portkit.translators.ptx.problems import Unportable, shorten

# A pattern for an opcode or a special register, the diagnostic's code, the cause, and the help.
_REFUSALS = (
    (
        r"wgmma\.|tcgen05\.|setmaxnreg\.",
        "wgmma",
        "is a warpgroup or tensor-memory instruction, which {hardware} do not have",
        "keep an mma.sync or plain path for this target, or write the kernel as a portkit spec",
    ),
    (
        r"cp\.(reduce\.)?async\.bulk|tensormap\.|prefetch.*\.tensormap|fence\.proxy",
        "tma",
        "belongs to the tensor memory accelerator, which {hardware} do not have",
        "copy with cp.async or with plain loads and stores",
    ),
    (
        r".*cluster|mapa\.|getctarank\.|multimem\.",
        "cluster",
        "needs thread block clusters, which {hardware} do not have",
        "exchange the data through global memory, or merge the cluster into one block",
    ),
    (
        r"(cp\.async\.)?mbarrier\.",
        "named-barrier",
        "waits for part of a block, which {hardware} cannot do",
        "use __syncthreads() if every thread gets here, or split the kernel",
    ),
    (
        r"mma\.sp|wmma\.",
        "ptx-unknown",
        "has no port",
        "use dense mma.sync, or the nvcuda::wmma API",
    ),
    (
        r"(tex|tld4|txq|suld|sust|sured|suq)\.",
        "ptx-unknown",
        "needs a texture unit",
        "use the C++ texture and surface functions, which are ported",
    ),
)


def refusal(word: str) -> Unportable | None:
    for pattern, code, cause, help in _REFUSALS:
        if re.match(pattern, word):
            return Unportable(code, f"`{shorten(word)}` {cause}", help)
    return None


def named_barrier(opcode: str) -> Unportable:
    return Unportable(
        "named-barrier",
        f"`{shorten(opcode)}` with a barrier number or a thread count waits for part of a block, "
        "which {hardware} cannot do",
        "use __syncthreads() if every thread gets here, or split the kernel",
    )


def unknown(what: str) -> Unportable:
    return Unportable("ptx-unknown", f"{what} has no port", "rewrite this statement in C++")
