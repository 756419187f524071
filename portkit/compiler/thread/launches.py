"""One grid as thread IR, with all that it takes to launch it."""

from dataclasses import dataclass

from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.arguments import Argument, TensorMap
from portkit.compiler.symbolic.expressions import Array
from portkit.compiler.symbolic.program_ids import program_count
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.context import WARP_GROUP, Context
from portkit.compiler.thread.emit import emit
from portkit.ir.formulas import Formula, apply
from portkit.ir.nodes import Program, Tensor
from portkit.support.diagnostics import Diagnostic

_THREADS_PER_MULTIPROCESSOR = 2048


@dataclass(frozen=True)
class SharedArray:
    array: Array
    # In bytes, from the start of the block's shared memory.
    offset: int
    elements: int


@dataclass(frozen=True)
class Launch:
    name: str
    parameters: tuple[tuple[str, Argument], ...]
    buffers: tuple[SharedArray, ...]
    shared_bytes: int
    body: st.Block
    blocks: Formula
    threads: int
    lanes: int
    # What the reader of the source is told about the schedule.
    summary: str
    # How many blocks must fit on a multiprocessor, if that is to bound the registers.
    resident_blocks: int | None = None
    # The blocks in a cluster. The kernel declares it, so a launcher need not.
    cluster: int = 1


@dataclass(frozen=True)
class LaunchPlan:
    """Zero-fills are launches like any other, and the workspaces are the program's scratch tensors."""

    program: Program
    launches: tuple[Launch, ...]
    slow_paths: tuple[Diagnostic, ...] = ()

    @property
    def has_tensor_maps(self) -> bool:
        return any(isinstance(one, TensorMap) for launch in self.launches for _, one in launch.parameters)

    @property
    def workspaces(self) -> tuple[Tensor, ...]:
        return tuple(tensor for tensor in self.program.tensors if tensor.role == "scratch")


def emit_threads(kernel: Kernel, name: str) -> Launch:
    ctx, tiling, roles = Context(kernel), kernel.plan.tiling, kernel.roles
    emit(ctx, kernel.body)
    programs, lanes = program_count(ctx), ctx.profile.lanes
    producers = 0 if roles is None else WARP_GROUP if roles.moves_registers else 1
    threads = ctx.threads // ctx.spread + producers * lanes
    resident = tiling.resident and min(tiling.resident, _THREADS_PER_MULTIPROCESSOR // threads)
    placed = sorted(kernel.offsets.items(), key=lambda pair: pair[1])
    return Launch(
        name,
        ctx.parameters.declared(),
        tuple(SharedArray(ctx.array(buffer), offset, buffer.stages * buffer.elements) for buffer, offset in placed),
        kernel.shared_bytes,
        tuple(ctx.code.statements),
        apply("min", programs, ctx.profile.units) if kernel.is_persistent else apply("*", programs, ctx.spread),
        threads,
        lanes,
        f"{tiling}{f', over a cluster of {ctx.spread} blocks' * kernel.is_spread}.",
        resident_blocks=resident or (1 if roles else None),
        cluster=kernel.cluster,
    )
