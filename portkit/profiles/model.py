"""What the compiler knows about a chip."""

from dataclasses import dataclass
from typing import Literal

from portkit.ir.dtypes import DType
from portkit.ir.layouts import Layout


@dataclass(frozen=True)
class MatrixInstruction:
    """`accumulator[m, n] += left[m, k] @ right[k, n]`, issued by a group of warps together."""

    # The template that emits it: "mma", "wgmma", "mfma", "wmma" or "joint_matrix".
    family: str
    # The vendor's name, which the template pastes in. "{n}" stands for the columns in use.
    name: str
    m: int
    n: int
    k: int
    operand: DType
    accumulator: DType
    # Dimensions are (m, k), (k, n) and (m, n). An operand with no layout is read from shared memory.
    left_layout: Layout | None
    right_layout: Layout | None
    accumulator_layout: Layout
    # Any multiple of `n` up to this is one instruction, whose further columns are further registers.
    max_n: int | None = None
    # The left operand may be read from shared memory as well.
    left_from_shared: bool = False
    precision: Literal["exact", "tf32"] = "exact"
    # Its sums keep fewer bits than the accumulator has, so after this many terms they are added into it apart.
    most_depth: int | None = None

    @property
    def is_depth_major(self) -> bool:
        """Whether what it reads from shared memory must lie along k. Only 16-bit operands can be transposed there."""
        return self.right_layout is None and not self.loads_blocks and self.operand.bytes != 2

    @property
    def loads_blocks(self) -> bool:
        """Whether each warp loads both operands from shared memory, into registers that only the vendor knows."""
        return self.left_layout is None

    @property
    def takes_scales(self) -> bool:
        """Whether each row of its operands can have a power of two."""
        return self.family == "mfma" and self.name.startswith("scale_")

    @property
    def warps(self) -> int:
        return 1 << len(self.accumulator_layout.warps)


@dataclass(frozen=True)
class Defaults:
    """The starting point of a schedule."""

    warps: int
    # Elements of a tile in kernels without `dot`.
    tile_elements: int
    # The longest whole axis held on chip.
    hold: int
    # The largest (m, n, k) tile of a 16-bit `dot`, with its warps and stages.
    dot_tile: tuple[int, int, int]
    dot_warps: int
    stages: int


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    vendor: Literal["nvidia", "amd", "intel", "huawei"]
    # The vendor compiler's name for it: sm_90a, gfx942, pvc, Ascend910B2.
    arch: str
    # The targets that can be built for it, the native one first.
    targets: tuple[str, ...]
    # Multiprocessors, compute units or cores.
    units: int
    lanes: int
    max_threads: int
    # Bytes of shared memory that one block can use.
    shared_bytes: int
    dtypes: tuple[DType, ...]
    # NVIDIA's: "async_copy" (cp.async), "matrix_load" (ldmatrix), "prefetch" (into L2), "tensor_copy" (TMA), "cluster",
    # "vector_atomics" (one `red` for four floats).
    # AMD's: "packed_f32" (two floats in one instruction), "wait_counters" (s_waitcnt, placed by the lowering),
    # "direct_loads" (16 bytes a lane, from global memory into LDS).
    features: frozenset[str]
    # In order of preference.
    instructions: tuple[MatrixInstruction, ...]
    defaults: Defaults
    # The vendor's peak figures, where known.
    memory_tb_per_s: float | None = None
    dense_tflops: float | None = None
    # (what, where it is from) for each figure.
    sources: tuple[tuple[str, str], ...] = ()
    # Dies with a cache each, to which blocks go in turn.
    dies: int = 1
    # A 16-byte read of shared memory serves the lanes whose numbers differ by XORs of these, in one pass of the banks.
    wide_read_lanes: tuple[int, ...] = (1, 2, 4)
    # The architectures that a built-in profile describes, each of which also names it.
    architectures: tuple[str, ...] = ()
    # The driver's name for the GPU whose figures these are.
    card: str | None = None

    def takes(self, target: str) -> bool:
        """NVIDIA's chips also run SYCL, but only where it is asked for by name."""
        return target in self.targets or (target, self.vendor) == ("sycl", "nvidia")

    def instructions_for(self, operand: DType, precision: str = "exact") -> list[MatrixInstruction]:
        return [one for one in self.instructions if one.operand == operand and one.precision in ("exact", precision)]
