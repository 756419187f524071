"""What the host needs of a launch plan once its kernels are compiled. A wheel stores this beside each binary."""

from dataclasses import dataclass

from portkit.backends.device import Entry
from portkit.compiler.symbolic.arguments import Argument, Number, Stride, TensorMap
from portkit.compiler.thread.launches import LaunchPlan
from portkit.ir import dtypes
from portkit.ir.formulas import Formula
from portkit.ir.nodes import Tensor
from portkit.ir.workspaces import allocated_shape

_CODES = {dtypes.i32: "i", dtypes.i64: "q", dtypes.f32: "f", dtypes.f64: "d"}


@dataclass(frozen=True)
class HostLaunch:
    name: str
    arguments: tuple[Argument, ...]
    blocks: Formula
    threads: int
    shared_bytes: int

    @property
    def entry(self) -> Entry:
        codes = (
            _CODES[one.dtype] if isinstance(one, Stride | Number) else "PM"[isinstance(one, TensorMap)]
            for one in self.arguments
        )
        return Entry(self.name, tuple(codes), self.threads, self.shared_bytes)


@dataclass(frozen=True)
class HostPlan:
    # The parameters in order, then the workspaces.
    tensors: tuple[Tensor, ...]
    # For each workspace, the dense shape that its strides come from.
    allocations: tuple[tuple[Formula, ...], ...]
    # The values that may change between calls of one shape.
    scalars: tuple[str, ...]
    launches: tuple[HostLaunch, ...]

    @property
    def workspaces(self) -> tuple[Tensor, ...]:
        return self.tensors[len(self.tensors) - len(self.allocations) :]

    @property
    def entries(self) -> list[Entry]:
        return [launch.entry for launch in self.launches]


def host_plan(plan: LaunchPlan) -> HostPlan:
    return HostPlan(
        plan.program.tensors,
        tuple(map(allocated_shape, plan.workspaces)),
        tuple(name for name, _ in plan.program.scalars),
        tuple(
            HostLaunch(
                launch.name,
                tuple(argument for _, argument in launch.parameters),
                launch.blocks,
                launch.threads,
                launch.shared_bytes,
            )
            for launch in plan.launches
        ),
    )
