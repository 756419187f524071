"""Conservative profiles for NVIDIA and AMD GPUs that have no file of their own."""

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
# gfx950's fp8 instructions have the names of gfx942's, but read the OCP encodings.
_AMD_SETS = {"gfx90a": ("mfma",), "gfx950": ("mfma", "mfma-i8")}


def compiler_arch(arch: str) -> str:
    """A driver's name for a chip, as the compiler takes it. Hopper's and Blackwell's own instructions need a suffix."""
    return f"{arch}a" if re.fullmatch(r"sm_(9|10)\d", arch) else arch


@functools.cache
def derive(arch: str) -> Profile | None:
    if match := re.fullmatch(r"sm_(\d{2,3})[af]?", arch):
        return _nvidia(arch, int(match[1]))
    if re.fullmatch(r"gfx[0-9a-f]{3,4}", arch):
        return _amd(arch)
    return None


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
    if len(arch) == len("gfx1100"):
        return replace(plain, lanes=32)
    if sets := _AMD_SETS.get(arch):
        instructions = tuple(one for name in sets for one in instruction_set(name))
        cdna3 = built_in("cdna3")
        return replace(plain, features=cdna3.features, instructions=instructions, defaults=cdna3.defaults)
    return plain
