"""Reads matrix instructions, and proves that each operand's layout holds every element, with no stray copy."""

import functools
import re
from importlib import resources

from portkit.ir.dtypes import DTYPES
from portkit.ir.layouts import REPLICATED, Digit, Layout, digits
from portkit.profiles.model import MatrixInstruction
from portkit.profiles.tables import Table, parse, suggestion

FAMILY_VENDORS = {"mma": "nvidia", "wgmma": "nvidia", "mfma": "amd", "wmma": "amd", "joint_matrix": "intel"}
_OPERAND_AXES = {"left": "mk", "right": "kn", "accumulator": "mn"}
_OPTIONAL_KEYS = ("max_n", "most_depth", "precision", "left_from_shared")
_REQUIRED_KEYS = ("family", "names", "shape", "accumulates_in")
_KEYS = (*_REQUIRED_KEYS, *_OPTIONAL_KEYS, *_OPERAND_AXES)
_JOINT_ROWS, _JOINT_ROW_BYTES = 8, 32
_SETS = resources.files("portkit.hw_profiles") / "instructions"


def set_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _SETS.iterdir() if file.name.endswith(".toml"))


@functools.cache
def instruction_set(name: str) -> tuple[MatrixInstruction, ...]:
    file = _SETS / f"{name}.toml"
    return read_instructions(parse(file.read_text("utf-8"), str(file)))


def read_instructions(document: Table) -> tuple[MatrixInstruction, ...]:
    return tuple(instruction for table in document.tables("instructions") for instruction in _per_dtype(table))


def _per_dtype(table: Table) -> list[MatrixInstruction]:
    table.allow(_KEYS)
    m, n, k = table.shape("shape")
    extents = {"m": m, "n": n, "k": k}
    family = table.text("family", FAMILY_VENDORS)
    if family == "joint_matrix":
        table.allow(_REQUIRED_KEYS)
        left, right, accumulator = None, None, Layout(digits(0, 1, m), digits(1, 1, n))
    else:
        left, accumulator = _layout(table, "left", extents), _layout(table, "accumulator", extents)
        right = _layout(table, "right", extents) if "right" in table or family != "wgmma" else None
    for operand, layout in (("left", left), ("right", right)):
        if layout and (len(layout.lanes), len(layout.warps)) != (len(accumulator.lanes), len(accumulator.warps)):
            table.fail(operand, "is spread over other threads than `accumulator`", "give both as many lanes and warps")
    max_n = table.count("max_n") if "max_n" in table else None
    if max_n and max_n % n:
        table.fail("max_n", f"is {max_n}", f"set it to a multiple of n, which is {n}")
    most_depth = table.count("most_depth", power_of_two=True) if "most_depth" in table else None
    if most_depth and most_depth < k:
        table.fail("most_depth", f"is {most_depth}", f"set it to at least k, which is {k}")
    is_tf32 = "precision" in table and table.text("precision", ("exact", "tf32")) == "tf32"
    names = table.table("names")
    for dtype in names.entries:
        if dtype not in DTYPES:
            names.fail(dtype, "is not a dtype", suggestion(dtype, DTYPES))
        if not re.fullmatch(r"(?:[\w.:]|\{n\})+", names.text(dtype)):
            names.fail(dtype, "is not an instruction's name", "use letters, digits, `_`, `.`, `:` and `{n}`")
        if family == "joint_matrix" and (m, k) != (_JOINT_ROWS, depth := _JOINT_ROW_BYTES // DTYPES[dtype].bytes):
            table.fail("shape", f"is {[m, n, k]}", f"for {dtype}, set it to [{_JOINT_ROWS}, lanes, {depth}]")
    return [
        MatrixInstruction(
            family,
            name,
            m,
            n,
            k,
            DTYPES[dtype],
            DTYPES[table.text("accumulates_in", ("f32", "i32", "f64"))],
            left,
            right,
            accumulator,
            max_n,
            table.flag("left_from_shared"),
            "tf32" if is_tf32 else "exact",
            most_depth,
        )
        for dtype, name in names.entries.items()
    ]


def _layout(instruction: Table, operand: str, extents: dict[str, int]) -> Layout:
    table, axes = instruction.table(operand), _OPERAND_AXES[operand]
    table.allow(("registers", "lanes", "warps"))
    steps = {f"{axis}{1 << bit}": Digit(dim, 1 << bit) for dim, axis in enumerate(axes) for bit in _bits(extents[axis])}
    advice = f"use each of {' '.join(steps)} once"
    unused, levels = dict(steps), []
    for level in ("registers", "lanes", "warps"):
        found = []
        for word in table.text(level).split() if level in table else ():
            if word == "*" and level == "lanes" and operand != "accumulator":
                found.append(REPLICATED)
                continue
            if word not in unused:
                table.fail(level, f"repeats `{word}`" if word in steps else f"cannot step by `{word}`", advice)
            found.append(unused.pop(word))
        levels.append(tuple(found))
    if unused:
        instruction.fail(operand, f"leaves elements out: no bit steps by {' or '.join(unused)}", advice)
    return Layout(*levels)


def _bits(extent: int) -> range:
    return range(extent.bit_length() - 1)
