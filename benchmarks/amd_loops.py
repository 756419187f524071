# mypy: ignore-errors
"""Compiles matmul and attention for an AMD chip as HIP and as hand-written Triton, and compares their main loops.

It needs no GPU, and says nothing about time. Triton gets our tile and warps, with one stage and two, and its default
MFMA shape. Exits with 1 if our code spills, has another MFMA or WMMA, or more instructions for each than Triton's best.
"""

import collections
import json
import math
import re
import sys
from dataclasses import asdict, dataclass

import click
import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from portkit.backends.protocol import backend
from portkit.backends.toolchains import hip
from portkit.benchmarking.peers.handwritten import matmul_tile
from portkit.library import KERNELS
from portkit.profiles import Profile, load_profile

OURS = "portkit HIP"
SIZE, HEADS = 4096, (4, 32)
_BRANCHES, _MATRIX = ("s_cbranch", "s_branch"), ("v_mfma", "v_wmma")


@triton.jit
def attention_tile(q, k, v, out, length, scale, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    head, depths = tl.program_id(1) * length * D, tl.arange(0, D)
    rows, keys = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, N)
    query = tl.load(q + head + rows[:, None] * D + depths[None, :])
    k += head + keys[None, :] * D + depths[:, None]
    v += head + keys[:, None] * D + depths[None, :]
    top, total, acc = tl.full((M,), -math.inf, tl.float32), tl.zeros((M,), tl.float32), tl.zeros((M, D), tl.float32)
    for _ in range(0, length, N):
        score = tl.dot(query, tl.load(k)) * (scale * 1.4426950408889634)
        new_top = tl.maximum(top, tl.max(score, 1))
        weight, fade = tl.exp2(score - new_top[:, None]), tl.exp2(top - new_top)
        total = total * fade + tl.sum(weight, 1)
        acc = tl.dot(weight.to(v.dtype.element_ty), tl.load(v), acc * fade[:, None])
        top = new_top
        k += N * D
        v += N * D
    tl.store(out + head + rows[:, None] * D + depths[None, :], acc / total[:, None])


@dataclass(frozen=True)
class Row:
    case: str
    compiler: str
    registers: int
    scratch_bytes: int
    lds_bytes: int
    mfma: str
    mfmas: int
    instructions: int
    # Of the loop's instructions, those that use LDS.
    lds: dict[str, int]

    @property
    def per_mfma(self) -> float:
        return self.instructions / self.mfmas


def main_loop(code: bytes) -> list[str]:
    """The mnemonics of the loop with the most MFMAs, whichever of its branches are taken."""
    lines = re.findall(r"^\s+(\w+)(.*)// ([0-9A-F]+):", hip.require().disassemble(code), re.MULTILINE)
    addresses, successors = [int(address, 16) for _, _, address in lines], collections.defaultdict(set)
    for number, (name, operands, _) in enumerate(lines[:-1]):
        if name.startswith(_BRANCHES):
            words = int(np.uint16(int(operands.split()[0])).view(np.int16))
            successors[number].add(addresses.index(addresses[number + 1] + 4 * words))
        if name not in ("s_branch", "s_endpgm"):
            successors[number].add(number + 1)
    predecessors = collections.defaultdict(set)
    for number, targets in list(successors.items()):
        for target in targets:
            predecessors[target].add(number)

    def reached(start: int, edges: dict[int, set[int]]) -> set[int]:
        found, pending = set(), [start]
        while pending:
            fresh = edges[pending.pop()] - found
            found |= fresh
            pending += fresh
        return found

    mfmas = {number for number, line in enumerate(lines) if line[0].startswith(_MATRIX)}
    loops = (reached(number, successors) & reached(number, predecessors) for number in mfmas)
    return [lines[number][0] for number in sorted(max(loops, key=lambda loop: len(loop & mfmas)))]


def measure(case: str, compiler: str, code: bytes, lds_bytes: int) -> Row:
    (used,), loop = hip.require().resources(code), main_loop(code)
    mfmas = [name for name in loop if name.startswith(_MATRIX)]
    lds = collections.Counter(name for name in loop if name.startswith("ds_"))
    return Row(
        case, compiler, used.vector_registers, used.scratch_bytes, lds_bytes, mfmas[0], len(mfmas), len(loop), lds
    )


def by_triton(
    case: str, chip: Profile, function, pointer: str, constants: dict[str, int], warps: int, stages: int
) -> Row:
    """With what a launch on aligned tensors of under 2 GiB tells the compiler."""
    signature, facts = {}, {}
    for number, name in enumerate(function.arg_names):
        is_pointer = number < function.arg_names.index("out") + 1
        signature[name] = (
            f"*{pointer}" if is_pointer else "constexpr" if name in constants else "fp32" if name == "scale" else "i32"
        )
        if name not in (*constants, "scale"):
            facts[number,] = [["tt.divisibility", 16], *[["tt.pointer_range", 32]] * is_pointer]
    source = triton.compiler.ASTSource(function, signature, constants, facts)
    kernel = triton.compile(source, GPUTarget("hip", chip.arch, chip.lanes), {"num_warps": warps, "num_stages": stages})
    return measure(case, f"Triton, {stages} stage{'s' * (stages > 1)}", kernel.asm["hsaco"], kernel.metadata.shared)


def compare(chip: Profile, name: str, dtype: str, depth: int | None = None) -> list[Row]:
    element = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16}[dtype]
    arrays = [np.empty((*HEADS, SIZE, depth), element)] * 3 if depth else [np.empty((SIZE, SIZE), element)] * 2
    job = KERNELS[name].using(target="hip", profile=chip).job(*arrays, **{"scale": 0.1} if depth else {})
    (launch,) = backend("hip").kernels(job)[0].launches
    tiles = {axis: int(size) for axis, size in re.findall(r"(\w+) = (\d+)", launch.summary)}
    case = f"{name} {dtype}, {' x '.join(map(str, tiles.values()))}"
    if depth:
        function, constants = attention_tile, {"M": tiles["i"], "N": tiles["j"], "D": depth}
    else:
        function, constants = (
            matmul_tile,
            {"M": tiles["i"], "N": tiles["j"], "K": tiles["k"], "GROUP": 8, "WHOLE_K": True},
        )
    theirs = [
        by_triton(case, chip, function, dtype, constants, launch.threads // launch.lanes, stages) for stages in (1, 2)
    ]
    return [measure(case, OURS, backend("hip").compile(job), launch.shared_bytes), *theirs]


def holds(rows: list[Row]) -> bool:
    ours, *theirs = rows
    return ours.scratch_bytes == 0 and all(
        (ours.mfma, True) == (row.mfma, ours.per_mfma <= row.per_mfma) for row in theirs
    )


@click.command(help=__doc__)
@click.option("--json", "as_json", is_flag=True, help="Print the rows as JSON, with each loop's LDS instructions.")
@click.option("--profile", default="cdna3", show_default=True)
@click.option("--quick", is_flag=True, help="Only bf16, and attention only at depth 128.")
def main(as_json: bool, profile: str, quick: bool) -> None:
    kernels, dtypes = (
        (("matmul", None), ("attention", 128), ("attention", 64))[: 3 - quick],
        ("bf16", "fp16")[: 2 - quick],
    )
    cases = [compare(load_profile(profile), name, dtype, depth) for name, depth in kernels for dtype in dtypes]
    rows = [row for case in cases for row in case]
    if as_json:
        print(json.dumps({"triton": triton.__version__, "rows": [asdict(row) for row in rows]}))
    else:
        print(f"Triton {triton.__version__}\n")
        print("| kernel, tile | compiler | registers | scratch bytes | LDS KiB | MFMAs | instructions per MFMA |")
        print("|---" * 7 + "|")
        for row in rows:
            cells = (row.registers, row.scratch_bytes, f"{row.lds_bytes / 1024:g}", row.mfmas, f"{row.per_mfma:.2f}")
            print(f"| {row.case if row.compiler == OURS else ''} | {row.compiler} | {' | '.join(map(str, cells))} |")
    sys.exit(not all(map(holds, cases)))


if __name__ == "__main__":
    main()
