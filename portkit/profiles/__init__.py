"""Hardware profiles: the model, and the TOML files that fill it."""

import os
from pathlib import Path
from typing import TypeAlias

from portkit.ir import nodes as ir
from portkit.profiles.derived import derive
from portkit.profiles.files import built_in, built_in_names, read_profile
from portkit.profiles.model import Profile
from portkit.profiles.tables import suggestion
from portkit.support.errors import ProfileError, UnsupportedError

__all__ = [
    "Profile",
    "ProfileLike",
    "built_in_names",
    "choose_profile",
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
    known = (built_in(name) for name in built_in_names())
    return next((profile for profile in known if profile.arch in (arch, f"{arch}a")), None) or derive(arch)


def require_target(profile: Profile, target: str) -> None:
    if target not in profile.targets:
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
