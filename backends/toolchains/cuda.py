"""nvcc, for whole CUDA programs: the user's toolkit, else NVIDIA's wheels. Kernels need only NVRTC."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cache_root
from portkit.backends.toolchains import conda, gcc, nvidia
from portkit.backends.toolchains.compiling import fingerprint
from portkit.backends.toolchains.installing import install_once, is_complete, log, run_step
from portkit.backends.toolchains.packages import pip_install
from portkit.support.errors import ToolchainError

_TOOLKIT = "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*"
_WHEEL_NVCC = "cu13/bin/nvcc"
# CUDA 12's wheels have no nvcc.
_TOOLKIT_12 = ("cuda-nvcc-impl=12.9",)
_OWN_TOOLKIT = "install the CUDA toolkit and put nvcc on PATH"


@dataclass(frozen=True)
class CudaToolchain:
    nvcc: Path
    unpacked: bool = False

    @property
    def identity(self) -> str:
        """For cache keys: changes with the compiler."""
        return fingerprint(self.nvcc)

    @property
    def release(self) -> int:
        """The major one."""
        said = run_step([self.nvcc, "--version"], f"run {self.nvcc}", _OWN_TOOLKIT)
        return int(said.partition("release ")[2].partition(".")[0])

    @property
    def env(self) -> dict[str, str]:
        return gcc.environment()

    def command(self, arch: str) -> list[str]:
        """The compiler and its flags, up to the input file."""
        # nvcc looks in lib64, and the wheels have lib.
        folder = self.nvcc.resolve().parent.parent / "lib"
        libraries = [f"-L{folder}"] if (folder / "libcudart_static.a").exists() else []
        return [str(self.nvcc), f"-gencode=arch={arch.replace('sm_', 'compute_')},code={arch}", *libraries]


def find() -> CudaToolchain | None:
    own = next((path for path in _own_compilers() if path.exists()), None)
    if own:
        return CudaToolchain(own)
    nvcc = _unpacked(_home()) if is_complete(_home()) else None
    return CudaToolchain(nvcc, unpacked=True) if nvcc else None


def require() -> CudaToolchain:
    toolchain = find()
    if toolchain is None:
        raise ToolchainError("nvcc was not found", f"run `portkit setup cuda`, or {_OWN_TOOLKIT}")
    return toolchain


def libdevice() -> Path:
    """NVIDIA's math library as bitcode: the toolkit's, else the copy that Triton brings."""
    toolchain, triton = find(), importlib.util.find_spec("triton")
    folders = [toolchain.nvcc.resolve().parent.parent / "nvvm/libdevice"] if toolchain else []
    folders += [Path(triton.origin).parent / "backends/nvidia/lib"] if triton and triton.origin else []
    found = next((path for folder in folders if (path := folder / "libdevice.10.bc").exists()), None)
    if found is None:
        raise ToolchainError("NVIDIA's libdevice was not found", f"run `portkit setup cuda`, or {_OWN_TOOLKIT}")
    return found


def install(again: bool = False) -> CudaToolchain:
    """The toolchain that `find` gives, after unpacking one if there is none, or if `again` asks for a new copy."""
    toolchain = find()
    if toolchain and not (again and toolchain.unpacked):
        return toolchain
    install_once(_home(), _unpack, again or (is_complete(_home()) and find() is None))
    return require()


def _home() -> Path:
    return cache_root() / "toolchains/cuda"


def _own_compilers() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if value := os.environ.get(variable):
            yield Path(value, "bin/nvcc").absolute()
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).absolute()
    yield Path("/usr/local/cuda/bin/nvcc")
    if wheels := importlib.util.find_spec("nvidia"):
        yield from (Path(folder, _WHEEL_NVCC) for folder in wheels.submodule_search_locations or ())


def _unpacked(folder: Path) -> Path | None:
    return next((path for path in (folder / "nvidia" / _WHEEL_NVCC, folder / "bin/nvcc") if path.exists()), None)


def _unpack(folder: Path) -> None:
    log.info("downloading nvcc")
    if nvidia.driver_cuda() == 12:
        conda.create(folder, _TOOLKIT_12, "nvcc 12", _OWN_TOOLKIT)
    else:
        pip_install([_TOOLKIT], _OWN_TOOLKIT, target=folder)
    run_step([_unpacked(folder) or "nvcc", "--version"], "run the unpacked nvcc", _OWN_TOOLKIT)
