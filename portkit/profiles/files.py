"""Reads and validates profile files, the built-in ones and users' own."""

import functools
import re
from dataclasses import fields, replace
from importlib import resources
from pathlib import Path
from typing import Any

from portkit.ir.dtypes import DTYPES
from portkit.profiles.instructions import FAMILY_VENDORS, instruction_set, read_instructions, set_names
from portkit.profiles.model import Defaults, Profile
from portkit.profiles.tables import Table, parse
from portkit.support.errors import InputError, ProfileError
from portkit.support.text import read_text

FORMAT = 1
VENDOR_TARGETS = {
    "nvidia": ("cuda", "triton", "sycl"),
    "amd": ("hip", "triton", "sycl"),
    "intel": ("sycl", "triton"),
    "huawei": ("triton",),
}
_VENDOR_LANES = {"nvidia": (32,), "amd": (32, 64), "intel": (8, 16, 32)}
_VENDOR_ARCHES = {"nvidia": r"sm_\d{2,3}[af]?", "amd": r"gfx[0-9a-f]{3,4}(:\w+[+-])*"}
_FEATURE_VENDORS = dict.fromkeys(
    ("async_copy", "matrix_load", "prefetch", "tensor_copy", "cluster", "vector_atomics"), "nvidia"
)
_FEATURE_VENDORS |= dict.fromkeys(("packed_f32", "wait_counters", "direct_loads"), "amd")
_KEYS = ("format", "extends", "instruction_sets", *(field.name for field in fields(Profile) if field.name != "card"))
_BUILT_IN = resources.files("portkit.hw_profiles")


def built_in_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUILT_IN.iterdir() if file.name.endswith(".toml"))


@functools.cache
def built_in(name: str) -> Profile:
    file = _BUILT_IN / f"{name}.toml"
    return _profile(parse(file.read_text("utf-8"), str(file)), name)


def read_profile(path: Path) -> Profile:
    try:
        text = read_text(path)
    except InputError as error:
        raise ProfileError(*error.args) from None
    return _profile(parse(text, str(path)), path.stem)


def _profile(table: Table, name: str) -> Profile:
    if "format" not in table:
        table.fail("format", "is missing", f"start the file with `format = {FORMAT}`")
    if table.count("format") != FORMAT:
        table.fail("format", f"is newer than the {FORMAT} that this portkit reads", "upgrade portkit")
    table.allow(_KEYS)
    base = built_in(table.text("extends", built_in_names())) if "extends" in table else None

    def stated(key: str) -> bool:
        return base is None or key in table

    found: dict[str, Any] = {"name": table.text("name") if "name" in table else name}
    found |= {key: table.count(key) for key in ("units", "max_threads", "shared_bytes") if stated(key)}
    found |= {key: table.figure(key) for key in ("memory_tb_per_s", "dense_tflops") if key in table}
    if "dies" in table:
        found["dies"] = table.count("dies")
    if "wide_read_lanes" in table:
        found["wide_read_lanes"] = table.counts("wide_read_lanes", (3, 4), "3 or 4 masks of lanes, such as [1, 2, 4]")
    found["architectures"] = table.texts("architectures") if "architectures" in table else ()
    if "description" in table:
        found["description"] = table.text("description")
    if stated("vendor"):
        found["vendor"] = table.text("vendor", VENDOR_TARGETS)
    if stated("arch"):
        found["arch"] = table.text("arch")
    if stated("targets"):
        found["targets"] = table.words("targets", ("cuda", "hip", "sycl", "triton"))
    if stated("lanes"):
        found["lanes"] = table.count("lanes", power_of_two=True)
    if stated("dtypes"):
        found["dtypes"] = tuple(DTYPES[word] for word in table.words("dtypes", DTYPES))
    if "features" in table:
        found["features"] = frozenset(table.words("features", _FEATURE_VENDORS))
    if stated("defaults"):
        found["defaults"] = _defaults(table.table("defaults"), base.defaults if base else None)

    instructions = base.instructions if base else ()
    if base and base.vendor == "intel" and found.get("lanes", base.lanes) != base.lanes:
        # Intel's chips run several sizes of sub-group, and their matrix engines take one.
        instructions = ()
    if "instruction_sets" in table:
        instructions = sum((instruction_set(word) for word in table.words("instruction_sets", set_names())), ())
    found["instructions"] = (read_instructions(table) if "instructions" in table else ()) + instructions
    found["sources"] = _sources(table, base)

    optional: dict[str, Any] = {"description": "", "features": frozenset()}
    profile = replace(base, **found) if base else Profile(**optional | found)
    _check_consistency(profile, table)
    return profile


def _defaults(table: Table, base: Defaults | None) -> Defaults:
    keys = [field.name for field in fields(Defaults)]
    table.allow(keys)
    found: dict[str, Any] = {
        key: table.shape(key) if key == "dot_tile" else table.count(key, power_of_two=key not in ("stages", "hold"))
        for key in keys
        if base is None or key in table
    }
    return replace(base, **found) if base else Defaults(**found)


def _sources(table: Table, base: Profile | None) -> tuple[tuple[str, str], ...]:
    # The source of a figure that the file replaces no longer applies.
    sources = {figure: source for figure, source in (base.sources if base else ()) if figure not in table}
    if "sources" in table:
        stated = table.table("sources")
        sources |= {figure.strip(): stated.text(key) for key in stated.entries for figure in key.split(",")}
    return tuple(sources.items())


def _check_consistency(profile: Profile, table: Table) -> None:
    vendor = profile.vendor
    if not re.fullmatch(_VENDOR_ARCHES.get(vendor, r"[\w-]+"), profile.arch):
        table.fail("arch", f"is {profile.arch!r}", f"give the {vendor} compiler's name, as in sm_90a, gfx942 or pvc")
    if not profile.targets or set(profile.targets) - set(VENDOR_TARGETS[vendor]):
        table.fail("targets", f"is {list(profile.targets)}", f"{vendor} chips take {', '.join(VENDOR_TARGETS[vendor])}")
    if profile.lanes not in _VENDOR_LANES.get(vendor, (profile.lanes,)):
        table.fail(
            "lanes", f"is {profile.lanes}", f"{vendor} chips have {' or '.join(map(str, _VENDOR_LANES[vendor]))}"
        )
    for feature in sorted(profile.features):
        if (owner := _FEATURE_VENDORS[feature]) != vendor:
            table.fail("features", f"names {feature}, which only {owner.upper()} chips have", "set `features = []`")
    if "direct_loads" in profile.features and profile.arch.partition(":")[0] != "gfx950":
        table.fail("arch", f"is {profile.arch}, but only gfx950 has `direct_loads`", "leave that out of `features`")
    if max(profile.wide_read_lanes) >= max(profile.lanes, 8):
        key = "wide_read_lanes" if "wide_read_lanes" in table else "lanes"
        table.fail(key, f"leaves a mask of `wide_read_lanes` beyond the {profile.lanes} lanes", "use smaller masks")
    if profile.shared_bytes < 1024:
        table.fail("shared_bytes", f"is {profile.shared_bytes}", "it counts bytes, not KiB")
    threads = max(profile.defaults.warps, profile.defaults.dot_warps) * profile.lanes
    if threads > profile.max_threads:
        key = "defaults" if "defaults" in table else "max_threads"
        table.fail(key, f"gives blocks of {threads} threads where {profile.max_threads} fit", "use fewer warps")
    for instruction in profile.instructions:
        lanes = 1 << len(instruction.accumulator_layout.lanes)
        if (FAMILY_VENDORS[instruction.family], lanes) != (vendor, profile.lanes):
            table.fail(
                "instructions" if "instructions" in table else "instruction_sets",
                f"has {instruction.name}, which is for {FAMILY_VENDORS[instruction.family]} warps of {lanes} lanes",
                "set `instruction_sets` to what this chip has, or to []",
            )
        if instruction.family == "wgmma" and profile.arch != "sm_90a":
            table.fail("arch", f"is {profile.arch}, but only sm_90a has wgmma", 'set `instruction_sets = ["mma"]`')
