"""Hardware profiles: the model, and the TOML files that fill it."""

import functools
import os
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from portkit.ir import nodes as ir
from portkit.profiles.derived import compiler_arch, derive
from portkit.profiles.files import built_in, built_in_names, read_profile
from portkit.profiles.model import Profile
from portkit.profiles.tables import suggestion
from portkit.support.errors import ProfileError, UnsupportedError

__all__ = [
    "Profile",
    "ProfileLike",
    "built_in_names",
    "canonical_name",
    "choose_profile",
    "intel_arch",
    "is_same_chip",
    "load_profile",
    "require_dtypes",
    "require_target",
]

ProfileLike: TypeAlias = Profile | str | os.PathLike[str]

_USUAL = {"cuda": "hopper", "hip": "cdna3", "sycl": "xe-hpc", "triton": "hopper"}


def load_profile(profile: ProfileLike) -> Profile:
    """From a built-in profile's name, an architecture such as sm_89 or gfx1100, or a TOML file's path."""
    if isinstance(profile, Profile):
        return profile
    if not isinstance(profile, str | os.PathLike):
        raise ProfileError(f"{profile!r} is not a profile", "give a profile's name, or the path of its file")
    if isinstance(profile, str):
        if profile.lower() in built_in_names():
            return built_in(profile.lower())
        if found := _for_arch(profile):
            return found
        if not profile.endswith(".toml") and os.sep not in profile and not os.path.isfile(profile):
            advice = suggestion(profile, built_in_names())
            raise ProfileError(f"there is no profile {profile!r}", f"{advice} (an architecture or a file works too)")
    return read_profile(Path(profile).expanduser())


def choose_profile(target: str, arch: str | None = None) -> Profile:
    """The profile of the GPU at hand, or else the target's usual one."""
    return (_for_arch(arch) if arch else None) or built_in(_USUAL[target])


def _for_arch(arch: str) -> Profile | None:
    # Drivers report gfx942:sramecc+:xnack-, and sm_90 for what the compiler calls sm_90a.
    arch = arch.partition(":")[0]
    for profile in map(built_in, built_in_names()):
        if arch in profile.architectures:
            # It keeps the name that it was asked by, which a CI runner's label or a wheel may hold.
            return replace(profile, name=arch) if arch == profile.arch else _sibling(profile, arch)
        if profile.arch in (arch, f"{arch}a"):
            return profile
    return derive(arch)


def _sibling(profile: Profile, arch: str) -> Profile:
    """Another chip of the same design, whose own peak rates are not known."""
    sources = tuple(one for one in profile.sources if one[0] not in ("units", "memory_tb_per_s", "dense_tflops"))
    description = f"any {arch} GPU, as the profile {profile.name} describes it"
    found = replace(profile, name=arch, arch=arch, description=description, sources=sources, architectures=())
    return replace(found, memory_tb_per_s=None, dense_tflops=None)


def canonical_name(name: str) -> str:
    """One of a chip's names, by which to compare them: ada for sm_89, and sm_103a for sm_103."""
    return _names_by_arch().get(name) or compiler_arch(name)


@functools.cache
def _names_by_arch() -> dict[str, str]:
    return {one.arch: one.name for one in map(built_in, built_in_names()) if one.arch in one.architectures}


def is_same_chip(first: Profile, second: Profile) -> bool:
    """Whether two profiles differ in no more than the name that they were asked by."""
    return replace(first, name=canonical_name(first.name)) == replace(second, name=canonical_name(second.name))


def intel_arch(name: str, narrowest_sub_group: int, has_f64: bool) -> str:
    """Intel's drivers name no architecture, so this goes by what they do say of a GPU."""
    if narrowest_sub_group == 8:
        return built_in("xe-hpc" if has_f64 else "arc-a").arch
    return built_in("arc-b" if "Arc" in name else "xe-hpc").arch


def require_target(profile: Profile, target: str) -> None:
    if not profile.takes(target):
        advice = f"it takes {' or '.join(profile.targets)}; for {target}, try the profile {_USUAL[target]}"
        raise ProfileError(f"the profile {profile.name} cannot be built for {target}", advice)


def require_dtypes(profile: Profile, program: ir.Program) -> None:
    """Fails if a tensor or tile has a dtype that the chip lacks. Scalars are converted by the host."""
    uses = [(tensor.dtype, f"`{tensor.name}`", None) for tensor in program.tensors]
    lets = (let for grid in program.grids for let in ir.walk(grid.body) if isinstance(let, ir.Let))
    tiles = [(let.result.dtype, "this tile", let.location) for let in lets if let.result.axes]
    for dtype, what, location in (*uses, *tiles):
        if dtype not in profile.dtypes:
            raise UnsupportedError(
                f"{what} of {program.name} is {dtype}, which {profile.name} lacks",
                f"use one of {', '.join(map(str, profile.dtypes))}, or another profile",
                location,
            )
