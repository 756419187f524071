"""Has PyTorch build its extensions with the stand-in toolkit, as CUDA, and not through its own hipify.

A toolkit holds a copy of this file as `python/sitecustomize.py`, which every Python under `portkit exec` imports. That
Python may be older than portkit's, and lack portkit.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False  # `typing` would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from pathlib import Path
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_ROOT = os.path.dirname(_HERE)
# ROCm's builds of torch make their GPU headers from these.
_CUDA_FOLDERS = ("ATen/cuda", "ATen/native/cuda", "c10/cuda", "THC")
# torch's headers need this switch on. The project's own code must not see it, or it would take its branches for ROCm.
_SWITCH = "PORTKIT_TORCH_ROCM"


class _Patcher:
    """A finder that changes a module once it has been run."""

    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._patches:
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if not isinstance(finder, _Patcher))
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_patch(module: ModuleType) -> None:
                run(module)
                self._patches[name](module)

            spec.loader.exec_module = run_and_patch  # type: ignore[method-assign]
        return spec


def _settings() -> dict[str, Any]:
    import json

    with open(os.path.join(_ROOT, "portkit-toolkit.json"), encoding="utf-8") as file:
        settings: dict[str, Any] = json.load(file)["settings"]
    return settings


def _patch_torch(torch: Any) -> None:
    """A setup script sees a torch for CUDA, with a GPU. A program that runs torch sees the real one."""
    if "setuptools.build_meta" in sys.modules or os.path.basename(sys.argv[0]) == "setup.py":
        version, arch = _settings()["cuda_version"], _settings()["cuda_arch"]
        torch.version.cuda, torch.version.hip = f"{version // 1000}.{version % 1000 // 10}", None
        torch.cuda.is_available = torch.backends.cuda.is_built = lambda: True
        torch.cuda.device_count = lambda: 1
        torch.cuda.get_device_capability = lambda device=None: (arch // 100, arch // 10 % 10)


def _patch_builder(builder: Any) -> None:
    builder.CUDA_HOME, builder.IS_HIP_EXTENSION, builder.ROCM_HOME = _ROOT, False, None
    builder._check_cuda_version = lambda *_: None
    include_paths, prepare_ldflags, library_paths = (
        builder.include_paths,
        builder._prepare_ldflags,
        builder.library_paths,
    )

    def with_ours(paths_of: Callable[..., list[str]], part: str) -> Callable[..., list[str]]:
        def paths(*arguments: Any, **options: Any) -> list[str]:
            found = paths_of(*arguments, **options)
            is_for_cuda = any(path.startswith(_ROOT) for path in found)
            return [str(_adapted(builder._TORCH_PATH) / part), *found] if is_for_cuda else found

        return paths

    def ldflags(*arguments: Any, **options: Any) -> list[str]:
        flags: list[str] = prepare_ldflags(*arguments, **options)
        return [f"-L{_adapted(builder._TORCH_PATH) / 'lib'}", *flags] if "-lcudart" in flags else flags

    builder.include_paths, builder.library_paths = with_ours(include_paths, "include"), with_ours(library_paths, "lib")
    builder._prepare_ldflags = ldflags
    # What `load` built for one toolkit must not be taken for another's.
    usual_root = builder.get_default_build_root()
    builder.get_default_build_root = lambda: os.path.join(usual_root, f"portkit-{os.path.basename(_ROOT)}")


def _adapted(torch_folder: str) -> Path:
    """Headers to search ahead of this torch's own, and its GPU libraries under their CUDA names."""
    import hashlib
    import shutil
    import tempfile
    from pathlib import Path

    if _settings()["target"] != "hip":
        raise RuntimeError("portkit builds PyTorch extensions with `--to hip` only")
    torch = Path(torch_folder)
    key = [str(torch), (torch / "version.py").read_text(), Path(__file__).read_text(encoding="utf-8")]
    folder = Path(_ROOT, "torch", hashlib.sha256(ascii(key).encode()).hexdigest()[:12])
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        _adapt_headers(torch / "include", partial / "include")
        (partial / "lib").mkdir()
        for name in ("c10", "torch"):
            real = torch / f"lib/lib{name}_hip.so"
            (partial / f"lib/lib{name}_cuda.so").write_text(f'INPUT("{real}")\n' if real.exists() else "!<arch>\n")
        partial.chmod(0o755)
        try:
            partial.rename(folder)
        except OSError:  # Another process was first.
            shutil.rmtree(partial)
    return folder


def _adapt_headers(theirs: Path, ours: Path) -> None:
    import re

    from torch.utils.hipify import hipify_python as hipify

    def write(name: str, text: str) -> None:
        (ours / name).parent.mkdir(parents=True, exist_ok=True)
        text, switches = re.subn(r"\bUSE_ROCM\b", _SWITCH, text)
        # On the first line, which is a comment or a guard, so that the others keep their numbers.
        (ours / name).write_text(
            f"#include <portkit_torch.h>\n#line 1\n{text}" if switches or "hip" in name else text, "utf-8"
        )

    def renamed(match: re.Match[str]) -> str:
        return str(hipify.get_hip_file_path(match[0]))

    is_for_rocm = (theirs / "c10/hip/HIPStream.h").exists()
    cuda_header = re.compile(rf"\b(?:{'|'.join(_CUDA_FOLDERS)})/[\w/.-]+")
    for path in (path for part in ("ATen", "c10", "torch", "THC", "THH") for path in (theirs / part).rglob("*.*h")):
        name = path.relative_to(theirs).as_posix()
        text = path.read_text("utf-8")
        if cuda_header.match(name):
            ported = hipify.get_hip_file_path(name)
            write(name, f"#include <{ported}>\n")
            if not is_for_rocm:
                text = hipify.RE_PYTORCH_PREPROCESSOR.sub(lambda match: hipify.PYTORCH_MAP[match[0]], text)
                write(ported, cuda_header.sub(renamed, text))
        elif "USE_ROCM" in text or "/hip/" in name:
            write(name, text)
    if not is_for_rocm:
        write("c10/hip/impl/hip_cmake_macros.h", "#define C10_CUDA_BUILD_SHARED_LIBS\n")
        write("ATen/hip/HIPConfig.h", _CONFIGURATION)
    (ours / "portkit_torch.h").write_text(_COMMON)


_CONFIGURATION = "".join(
    f"#define AT_{name}_ENABLED() {int(name == 'ROCM')}\n"
    for name in ("CUDNN", "CUSPARSELT", "HIPSPARSELT", "ROCM", "MAGMA")
)
_COMMON = f"""#pragma once
#define {_SWITCH} 1
#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__ 1
#endif
#ifndef HIPBLAS_V2
#define HIPBLAS_V2
#endif
#ifndef __HIP__
#include <cuda_fp16.h>
#endif
#include <hip/hip_version.h>
#ifndef ROCM_VERSION
#define ROCM_VERSION (HIP_VERSION_MAJOR * 10000 + HIP_VERSION_MINOR * 100)
#endif
#define TORCH_HIP_VERSION (HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR)
"""


def _start() -> None:
    sys.meta_path.insert(0, _Patcher({"torch": _patch_torch, "torch.utils.cpp_extension": _patch_builder}))
    # This file hides any other of its name.
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != _HERE])
    if spec and spec.loader:
        module = ModuleType(spec.name)
        module.__file__ = spec.origin
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    _start()
