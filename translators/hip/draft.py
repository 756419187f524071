"""A file on its way to HIP."""

from portkit.translators.draft import Surroundings
from portkit.translators.frontend.model import Source
from portkit.translators.hip.sides import PREDEFINED, Side, Sides, combine
from portkit.translators.hip.tables import tables
from portkit.translators.porting.draft import PortDraft, Settings
from portkit.translators.porting.language import Language

__all__ = ["HIP", "HipDraft", "Settings"]

HIP = Language(
    name="hip",
    title="HIP",
    hardware="AMD GPUs",
    suffix=".hip",
    tables=tables,
    platform_macro="__HIP_PLATFORM_AMD__",
    unit_macros=PREDEFINED,
    device_macros=("__HIP_DEVICE_COMPILE__", "__AMDGCN__", "__AMDGPU__"),
    compiler_test="__HIPCC__",
    runtime_test="HIP_VERSION",
    device_queries="portkit_runtime.h",
    own_headers=("hip/", "hipblas/", "hipcub/"),
    prefixes={
        "cuda": "hip",
        "cub": "hipcub",
        **{f"cu{library}": f"hip{library}" for library in ("blas", "rand", "fft", "sparse", "solver", "solverDn")},
        **{f"CU{library}_": f"HIP{library}_" for library in ("BLAS", "RAND", "FFT", "SPARSE")},
    },
)


class HipDraft(PortDraft):
    def __init__(self, source: Source, surroundings: Surroundings, sides: Sides, settings: Settings) -> None:
        super().__init__(source, surroundings, HIP, settings)
        self.sides = sides
        # The side from which the file is included.
        self.side = Side.SHARED
        # The compatibility headers that a unit starts with, and the lines that configure them.
        self.leading: list[str] = []
        self.leading_options: list[str] = []

    @property
    def headers(self) -> set[str]:
        return super().headers | set(self.leading)

    def side_at(self, token: int) -> Side:
        return combine(self.side, self.sides.of_branch[self.source.branch_at(token)])

    def is_foreign(self, token: int) -> bool:
        return self.side_at(token) is Side.NVIDIA

    def is_adapted(self, token: int) -> bool:
        return self.side_at(token) is Side.AMD

    def names_nvidia(self, token: int) -> bool:
        directive = self.source.directive_at(token)
        is_compiler_macro = self.words[token].startswith(("__CUDACC", "__NVCC", "__CUDA_ARCH__"))
        return is_compiler_macro and any(branch.directive is directive for branch in self.sides.aware)
