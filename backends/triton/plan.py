"""The launches, buffers and conditions that make up one job."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from portkit.backends.protocol import Job
from portkit.backends.triton.arguments import python, stride_divisor, tensor_key
from portkit.backends.triton.ascend import cores as ascend
from portkit.backends.triton.kernel import Kernel, lower_grid
from portkit.backends.triton.lines import Names
from portkit.backends.triton.memory import widened_tensors
from portkit.backends.triton.operands import tuple_text
from portkit.compiler.pipeline import tile_program
from portkit.compiler.planning.slow_paths import slow_paths
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.formulas import Formula
from portkit.ir.ranges import formula_range
from portkit.ir.variant import ANY_INTEGER
from portkit.support.diagnostics import Diagnostic
from portkit.support.errors import ScheduleError
from portkit.support.nesting import refusing_deep_nesting

_LARGEST_TILE = 1 << 20
_LONGEST_AXIS = 1 << 62


@dataclass(frozen=True)
class Launch:
    name: str
    kernel: Kernel
    # Python for the number of programs.
    tile_count: str
    warps: int
    stages: int
    # If set, no more programs than this are launched, and each takes tiles in turn.
    cores: int | None = None


@dataclass(frozen=True)
class Buffer:
    name: str
    shape: str
    dtype: str


@dataclass(frozen=True)
class Plan:
    function: str
    # Python for what the kernels assume about a call.
    conditions: tuple[str, ...]
    scratch: tuple[Buffer, ...]
    # Each tensor that the kernels get a 32-bit copy of: the variable that keeps the original, and the copy.
    copies: tuple[tuple[str, Buffer], ...]
    launches: tuple[Launch, ...]
    slow_paths: tuple[Diagnostic, ...]

    @property
    def kernel_names(self) -> tuple[str, ...]:
        return tuple(launch.name for launch in self.launches)


def variables_of(program: ir.Program) -> dict[str, str]:
    """The Python name of each tensor parameter, size and scalar, in the order in which a plan takes them."""
    names = Names()
    tensors = [tensor.name for tensor in program.tensors if tensor.role != "scratch"]
    scalars = [name for name, _ in program.scalars]
    # A size that shares a tensor's name is the one renamed, since callers pass tensors and scalars by name.
    names_by_key = {tensor_key(name): names(name) for name in tensors} | {name: names(name) for name in scalars}
    names_by_key |= {name: names(name) for name in program.sizes}
    return {key: names_by_key[key] for key in (*map(tensor_key, tensors), *program.sizes, *scalars)}


def make_plan(job: Job, suffix: str = "", pressure: int = 0, any_strides: bool = False) -> Plan:
    """With `any_strides`, what the variant says of tensors guides the tile sizes and is not relied on."""
    with refusing_deep_nesting(job.program.name):
        return _make_plan(job, suffix, pressure, any_strides)


def _make_plan(job: Job, suffix: str, pressure: int, any_strides: bool) -> Plan:
    for_ascend = ascend.is_ascend(job.profile)
    tiled = tile_program(job.program, replace(job.options("triton"), pressure=pressure))
    slow = slow_paths(tiled, job.options("triton"))
    if any_strides:
        job = replace(job, variant=replace(job.variant, tensors=()))
    program, variables = tiled.program, variables_of(job.program)
    names = Names(variables.values())
    scratch = [tensor for tensor in program.tensors if tensor.role == "scratch"]
    variables |= {tensor_key(tensor.name): names(tensor.name) for tensor in scratch}
    wide = widened_tensors(program)
    stem = re.sub(r"\W", "_", program.name, flags=re.ASCII)

    def buffer(tensor: ir.Tensor) -> Buffer:
        shape = tuple_text([_length(size, job, variables) for size in tensor.shape])
        return Buffer(
            variables[tensor_key(tensor.name)],
            shape,
            (tensor.dtype.compute if tensor in wide else tensor.dtype).array_name,
        )

    launches = []
    for number, (grid, tiling) in enumerate(zip(program.grids, tiled.tilings, strict=True), 1):
        _check_tiles(grid, tiling)
        counts = [
            f"triton.cdiv({length}, {tiling.sizes[index]})"
            if isinstance(index, ir.LoopAxis) and tiling.sizes[index] > 1
            else length
            if length.isidentifier()
            else f"({length})"
            for index, extent in zip(grid.indices, grid.extents, strict=True)
            for length in [_length(extent, job, variables)]
        ]
        launches.append(
            Launch(
                names(f"{stem}{suffix}_kernel{f'_{number}' if len(program.grids) > 1 else ''}"),
                lower_grid(grid, tiling, job.variant, variables, wide, job.profile),
                " * ".join(counts) or "1",
                tiling.warps,
                job.schedule.stages or max(_stages(grid, tiling, job.profile.shared_bytes) - pressure, 1),
                ascend.cores_for(grid, job.profile) if for_ascend else None,
            )
        )
    copied = [tensor for tensor in program.tensors if tensor in wide and tensor.role != "scratch"]
    return Plan(
        f"_run{suffix}",
        tuple(_conditions(job, variables)),
        tuple(map(buffer, scratch)),
        tuple((names(f"narrow_{tensor.name}"), buffer(tensor)) for tensor in copied),
        tuple(launches),
        slow,
    )


def _length(size: Formula, job: Job, variables: Mapping[str, str]) -> str:
    text = python(size, variables)
    is_axis = str(size) in job.program.sizes
    return text if is_axis or formula_range(size, job.variant).low >= 0 else f"max({text}, 0)"


def _check_tiles(grid: ir.Grid, tiling: Tiling) -> None:
    for let in DefUse(grid).lets:
        shape = tiling.shape(let.result.axes)
        if math.prod(shape) > _LARGEST_TILE:
            raise ScheduleError(
                f"this tile is {' x '.join(map(str, shape))}, and Triton allows {_LARGEST_TILE} elements",
                "choose smaller tiles",
                let.location,
            )


def _stages(grid: ir.Grid, tiling: Tiling, shared_bytes: int) -> int:
    """As many as fit. A `dot` operand that is loaded in a loop takes shared memory in every stage, the others once."""
    def_use = DefUse(grid)
    in_loops = {let.result for loop in def_use.loops.values() for let in ir.walk(loop.body) if isinstance(let, ir.Let)}
    staged = once = 0
    for operand in {operand for dot in def_use.dots.values() for operand in (dot.left, dot.right)}:
        sources = def_use.sources(operand)
        loads = [value for value in sources & in_loops if isinstance(def_use.definitions[value], ir.Load)]
        size = math.prod(tiling.shape(operand.axes)) * operand.dtype.bytes
        if loads and not sources & def_use.dots.keys():
            sizes = (math.prod(tiling.shape(value.axes)) * value.dtype.bytes for value in loads)
            staged += max(size, sum(sizes))
        else:
            once += size
    return min(tiling.stages, (shared_bytes - once) // staged) if staged else 1


def _conditions(job: Job, variables: Mapping[str, str]) -> Iterator[str]:
    """The alignment of addresses is not among them: Triton looks at it for itself."""
    for name, bounds in job.variant.integers:
        variable = variables[name]
        if bounds.low == bounds.high:
            yield f"{variable} == {bounds.low}"
            continue
        least = 0 if name in job.program.sizes else ANY_INTEGER.low
        if bounds.low > least or bounds.high < (_LONGEST_AXIS if least == 0 else ANY_INTEGER.high):
            yield f"{bounds.low} <= {variable} <= {bounds.high}"
        if bounds.divisor > 1:
            yield f"{variable} % {bounds.divisor} == 0"
    for tensor in job.program.tensors:
        if (divisor := stride_divisor(tensor, job.variant)) > 1 and len(tensor.shape) > 1:
            along = job.variant.tensor(tensor).contiguous
            strides = (
                f"{variables[tensor_key(tensor.name)]}.stride({n})" for n in range(len(tensor.shape)) if n != along
            )
            yield from (f"{stride} % {divisor} == 0" for stride in strides)
    for name, facts in job.variant.tensors:
        if facts.contiguous is not None:
            yield f"_is_dense_along({variables[tensor_key(name)]}, {facts.contiguous})"
        if facts.dense:
            yield f"{variables[tensor_key(name)]}.is_contiguous()"
        if facts.small:
            yield f"_is_small({variables[tensor_key(name)]})"
