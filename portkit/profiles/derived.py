"""Conservative profiles for the NVIDIA and AMD GPUs that no file describes."""

import functools
import re
from dataclasses import replace

from portkit.profiles.files import built_in
from portkit.profiles.instructions import instruction_set
from portkit.profiles.model import Defaults, Profile

_KIB = 1024
# An architecture does not fix the number of units, which only guides how finely work is split.
# On a real device the driver's figure replaces it.
_ASSUMED_UNITS = 64
_DEFAULTS = Defaults(warps=4, tile_elements=2048, hold=8192, dot_tile=(64, 64, 32), dot_warps=4, stages=1)


def compiler_arch(arch: str) -> str:
    """A driver's name for a chip, as the compiler takes it. Hopper's and Blackwell's own instructions need a suffix."""
    return f"{arch}a" if re.fullmatch(r"sm_(9|10)\d", arch) else arch


def has_tensor_memory(arch: str) -> bool:
    """Whether the chip's peak rate needs tcgen05, which generated CUDA does not use."""
    return bool(re.fullmatch(r"sm_1[01]\d[af]?", arch))


def as_planned(target: str, profile: Profile) -> Profile:
    """The chip as that target's code sees it."""
    if (target, profile.vendor) == ("sycl", "nvidia"):
        # SYCL has no words for NVIDIA's own instructions.
        defaults = replace(profile.defaults, dot_tile=(128, 128, 16), dot_warps=8, stages=1)
        return replace(profile, features=frozenset(), instructions=(), defaults=defaults)
    if target != "triton" or not has_tensor_memory(profile.arch):
        return profile
    # Triton does use tcgen05, which wants the tiles that wgmma does: 64 rows or more, read from shared memory.
    like_tcgen05 = (replace(one, most_depth=None) for one in instruction_set("wgmma"))
    return replace(profile, instructions=(*like_tcgen05, *profile.instructions))


@functools.cache
def derive(arch: str) -> Profile | None:
    if match := re.fullmatch(r"sm_(\d{2,3})[af]?", arch):
        return _nvidia(arch, int(match[1]))
    if re.fullmatch(r"gfx[0-9a-f]{3,4}", arch):
        return _amd(arch)
    return None


def portable_nvidia() -> Profile:
    """PTX for sm_90a or sm_100a runs on that chip alone. PTX for this one fits every chip from sm_80 on."""
    return _nvidia("sm_80", 80)


def _plain(relative: str, arch: str) -> Profile:
    return replace(
        built_in(relative),
        name=arch,
        description=f"any {arch} GPU, on conservative assumptions",
        arch=compiler_arch(arch),
        units=_ASSUMED_UNITS,
        features=frozenset(),
        instructions=(),
        defaults=_DEFAULTS,
        memory_tb_per_s=None,
        dense_tflops=None,
        sources=(),
        dies=1,
    )


def _nvidia(arch: str, capability: int) -> Profile:
    plain = _plain("blackwell", arch)
    if capability < 80:
        return replace(plain, shared_bytes=48 * _KIB)
    return replace(
        plain,
        # The least that any chip from sm_80 on allows a block.
        shared_bytes=99 * _KIB,
        features=frozenset(("async_copy", "matrix_load", "prefetch")),
        instructions=instruction_set("mma") + (instruction_set("mma-fp8") if capability >= 89 else ()),
        defaults=replace(_DEFAULTS, tile_elements=4096, hold=16384, dot_tile=(128, 128, 32), stages=3),
    )


def _amd(arch: str) -> Profile:
    plain = _plain("cdna3", arch)
    return replace(plain, lanes=32) if len(arch) == len("gfx1100") else plain
