"""The variables through which builds find a stand-in toolkit."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from portkit.backends.toolchains.sycl import SyclToolchain
from portkit.toolkit.settings import ASKED_VARIABLE, Toolkit, outside_toolkits

# A Makefile often sets these itself, and is overruled.
_IN_MAKEFILES = ("CUDA_HOME", "CUDA_PATH", "CUDAPATH", "CUDAHOME", "CUDA_INSTALL_PATH", "CUDA_TOOLKIT_PATH")
_ROOTS = (*_IN_MAKEFILES, "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT", "CUDA_TOOLKIT_ROOT_DIR")
_COMPILERS = ("CUDACXX", "NVCC", "CUDA_NVCC_EXECUTABLE", "PYTORCH_NVCC")
_INCLUDE_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# NVIDIA's nvcc reads this variable, and stops with these words. The stand-in does not.
_STOP_REAL_NVCC = "--options-file=the_build_calls_NVIDIAs_nvcc_by_its_path__point_it_at_CUDA_HOME_which_portkit_sets"


def variables(toolkit: Toolkit, cpu: bool, has_arches: bool, present: Mapping[str, str]) -> dict[str, str]:
    """Those to set on top of `present`, which may itself be the environment of a toolkit."""
    root = toolkit.root
    asked = [option for option in toolkit.options() if has_arches or not option.startswith("--arch")]
    found = dict.fromkeys(_ROOTS, str(root)) | dict.fromkeys(_COMPILERS, str(root / "bin/nvcc"))
    own_toolchain = outside_toolkits(present.get("CMAKE_TOOLCHAIN_FILE", ""))
    found |= {
        ASKED_VARIABLE: " ".join(asked),
        "CUDA_BIN_PATH": str(root),
        "PATH": _ahead([root / "bin"], present.get("PATH", os.defpath)),
        "PYTHONPATH": _ahead([root / "python"], present.get("PYTHONPATH", "")),
        "MAKEFLAGS": _make_flags(present.get("MAKEFLAGS", ""), root),
        "MAKEFILES": " ".join([str(root / "redirect.mk"), *_theirs(present.get("MAKEFILES", ""))]),
        "CMAKE_TOOLCHAIN_FILE": own_toolchain[0] if own_toolchain else str(root / "redirect.cmake"),
        "NVCC_PREPEND_FLAGS": _STOP_REAL_NVCC,
        # PyTorch extensions otherwise ask the GPU, and without one many build no kernels at all.
        "FORCE_CUDA": "1",
        "TORCH_CUDA_ARCH_LIST": present.get("TORCH_CUDA_ARCH_LIST") or f"{toolkit.cuda_arch / 100:.1f}",
    }
    runtime_folders = (root / "runtime-folders").read_text(encoding="utf-8").splitlines()
    if runtime_folders or "LD_LIBRARY_PATH" in present:
        found["LD_LIBRARY_PATH"] = _ahead(runtime_folders, present.get("LD_LIBRARY_PATH", ""))
    for name in filter(present.get, _INCLUDE_PATHS):
        if any(Path(folder, "crt/host_config.h").exists() for folder in present[name].split(os.pathsep)):
            found[name] = _ahead([toolkit.include], present[name])
    if toolkit.target == "sycl":
        drivers = SyclToolchain(toolkit.compiler).env.get("OCL_ICD_FILENAMES")
        found |= {"OCL_ICD_FILENAMES": drivers} if drivers else {}
        found |= {"ONEAPI_DEVICE_SELECTOR": "opencl:cpu"} if cpu else {}
    return found


def _ahead(ours: Sequence[Path | str], rest: str) -> str:
    return os.pathsep.join(dict.fromkeys([*map(str, ours), *outside_toolkits(rest)]))


def _theirs(files: str) -> list[str]:
    return outside_toolkits(os.pathsep.join(files.split()))


def _make_flags(present: str, root: Path) -> str:
    others = re.sub(rf"\s*\b(?:{'|'.join(_IN_MAKEFILES)})=\S*", "", present)
    return " ".join([others, *(f"{name}={root}" for name in _IN_MAKEFILES)]).strip()
