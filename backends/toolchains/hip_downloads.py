"""The HIP releases that `portkit setup` can unpack. Each has clang 22, and lies in `usr` under its folder.

apt checks what it downloads against Debian's signed lists, conda against its channel's, and pip against a digest here.
"""

import functools
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from portkit.backends.toolchains import conda, debian
from portkit.backends.toolchains.installing import log
from portkit.backends.toolchains.packages import pip_install_pinned

OWN_ROCM = "install ROCm and set ROCM_PATH to its folder"
_HELP = f"check the network and the free disk space, or {OWN_ROCM}"
_LLVM = 22
_DEBIAN_COMPILER = (
    *(f"{name}-{_LLVM}" for name in ("clang", "clang-tools", "lld", "llvm")),
    f"llvm-{_LLVM}-linker-tools",
    f"libllvm{_LLVM}",
    f"libclang-cpp{_LLVM}",
    f"libclang-common-{_LLVM}-dev",
)
_CORE = (
    *("libamdhip64-dev", "hipify-perl", "libhipcub-dev", "librocprim-dev", "librocthrust-dev"),
    *("libhipblas-dev", "libhipblas-common-dev", "librocblas-dev"),
)
_MORE_LIBRARIES = (
    *("librocrand-dev", "libmiopen-dev"),
    *(f"libhip{name}-dev" for name in ("blaslt", "rand", "fft", "sparse", "solver")),
)
_CONDA_COMPILER = (
    f"clang-{_LLVM}",
    f"clang-tools={_LLVM}",
    f"lld={_LLVM}",
    f"llvm-tools={_LLVM}",
    "rocm-device-libs=6.4",
)
# The last Triton that carries all of HIP's headers.
_TRITON = "triton==3.5.1 --hash=sha256:61413522a48add32302353fdbaaf92daaaab06f6b5e3229940d21b5207f47579"
# CUDA and later releases of HIP take any pointer here.
_TYPED_MALLOC_PITCH = """
#if defined(__cplusplus) && !defined(PORTKIT_TYPED_MALLOC_PITCH)
#define PORTKIT_TYPED_MALLOC_PITCH
template <class T> hipError_t hipMallocPitch(T** pointer, size_t* pitch, size_t width, size_t height) {
  return hipMallocPitch(reinterpret_cast<void**>(pointer), pitch, width, height);
}
#endif
"""


def _from_debian(headers_by_suite: Mapping[str, Sequence[str]], folder: Path) -> None:
    debian.unpack(_DEBIAN_COMPILER, folder, libraries=True)
    for suite, packages in headers_by_suite.items():
        debian.unpack(packages, folder, suite)


def _from_conda_and_pip(folder: Path) -> None:
    llvm = folder / "usr/lib/llvm"
    llvm.mkdir(parents=True)
    log.info("downloading clang %s from %s", _LLVM, conda.CHANNEL)
    conda.create(llvm, _CONDA_COMPILER, "the HIP compiler", _HELP)
    for name in ("clang", "clang++"):
        (llvm / "bin" / name).unlink(missing_ok=True)
        (llvm / "bin" / name).symlink_to(f"clang-{_LLVM}")
    log.info("downloading HIP's headers, in a wheel of Triton")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        pip_install_pinned(_TRITON, _HELP, Path(scratch))
        (folder / "usr/include").mkdir()
        shutil.move(f"{scratch}/triton/backends/amd/include/hip", folder / "usr/include/hip")
    with open(folder / "usr/include/hip/hip_runtime_api.h", "a") as header:
        header.write(_TYPED_MALLOC_PITCH)


def available() -> dict[str, Callable[[Path], None]]:
    """What fills a folder with each release that this system can download, the default first."""
    from_debian: dict[str, dict[str, Sequence[str]]] = {
        "6.4": {"forky": (*_CORE, "rocm-device-libs-21"), "sid": _MORE_LIBRARIES},
        "7.2": {"experimental": (*_CORE, *_MORE_LIBRARIES, f"rocm-device-libs-{_LLVM}")},
    }
    releases = from_debian.items() if debian.is_available() else ()
    return {name: functools.partial(_from_debian, suites) for name, suites in releases} | {"6.2": _from_conda_and_pip}
