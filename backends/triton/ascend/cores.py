"""Ascend's cores."""

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.profiles.model import Profile


def is_ascend(profile: Profile) -> bool:
    return profile.vendor == "huawei"


def cores_for(grid: ir.Grid, profile: Profile) -> int:
    """A program that has a `dot` takes a cube core and its two vector cores."""
    return max(profile.units // 2, 1) if DefUse(grid).dots else profile.units
