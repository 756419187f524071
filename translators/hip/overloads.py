"""What HIP has under CUDA's name, but not for each of CUDA's types."""

import re

from portkit.translators.hip.draft import HipDraft

_HEADER = "portkit_overloads.h"
_MATH = frozenset(
    re.findall(
        r"\w+",
        """rsqrt rcbrt exp10 sinpi cospi sincos sincospi erfinv erfcinv erfcx normcdf normcdfinv j0 j1 jn y0 y1 yn
        cyl_bessel_i0 cyl_bessel_i1""",
    )
)
# Atomics are everywhere, so they bring in the header only where the file names a type that HIP's do not take.
_ATOMICS = {
    ("atomicCAS",): {"short", "ushort", "uint16_t"},
    ("atomicAdd", "atomicAdd_system"): {"float2", "float4"},
    ("atomicAnd", "atomicOr", "atomicXor", "atomicAnd_system", "atomicOr_system", "atomicXor_system"): {"long"},
}
_COORDINATES = frozenset({"threadIdx", "blockIdx", "blockDim", "gridDim"})


def offer_overloads(draft: HipDraft) -> None:
    source = draft.source
    names = _MATH.union(*(calls for calls, types in _ATOMICS.items() if types & source.vocabulary))
    for token in source.find(names & source.vocabulary) if draft.shared.is_cuda else ():
        is_call = draft.words[token + 1] == "(" and draft.words[token - 1] not in (".", "->")
        if is_call and draft.is_ported(token) and draft.is_in_body(token):
            draft.need(_HEADER, token)


def copy_coordinates(draft: HipDraft) -> None:
    """CUDA's `threadIdx` and its kin are values. HIP's are objects that cannot be copied into a `uint3`."""
    source, words = draft.source, draft.words
    for token in source.find(_COORDINATES & source.vocabulary):
        if words[token + 1] not in (";", ",", ")", "}"):
            continue
        is_argument = words[token - 1] in ("(", ",") and words[source.parent[token]] == "("
        is_value = is_argument or words[token - 1] in ("=", "return", "{")
        if (
            is_value
            and draft.is_ported(token)
            and draft.is_on_device(token)
            and token not in draft.unrenamed
            and not draft.is_own(token)
            and words[token - 2] != "pk_value_of"
        ):
            draft.wrap(range(token, token + 1), "pk_value_of(", ")", "compat")
            draft.need(_HEADER, token)
