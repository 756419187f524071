"""Works out data/names.tsv from NVIDIA's and AMD's headers.

    python -m portkit.translators.hip.derive --cuda DIR... --hip DIR... --oldest-hip DIR...

Each name that a CUDA header declares is respelled by its library's rules, and paired with the HIP name of the same kind
that differs from that only in case and underscores. data/irregular.tsv overrides the result.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click

from portkit.support.text import read_verbatim
from portkit.translators.frontend.model import Source
from portkit.translators.hip.declarations import Declared, declared
from portkit.translators.hip.tables import DATA
from portkit.translators.porting.tables import STATUS, rows


@dataclass(frozen=True)
class Library:
    name: str
    cuda_headers: str
    hip_headers: str
    # Which of the declared names are its public ones.
    public: str
    # Tried in order, each as `pattern>replacement`.
    respellings: str


_CORE = "hip/*.h hip/amd_detail/*.h __clang_hip_*.h"
_DEVICE = "crt/device_*.h crt/math_functions.h crt/sm_*.h crt/cuda_fp128.h sm_*.h device_*.h *_indirect_functions.h"
_INTERNAL = "nv|cuda|builtin|cdecl|float128|type$|promote|enable|lazy|gnu|libcpp|is[a-z]|signbit|finite|[uifdl]+Atomic"
_INTRINSIC = rf"__(?!{_INTERNAL})[a-z]\w*[^_]$|atomic[A-Z]|tex|surf"
LIBRARIES = (
    Library(
        "runtime",
        "cuda_runtime.h cuda_runtime_api.h driver_types.h driver_functions.h channel_descriptor.h library_types.h"
        " texture_types.h surface_types.h device_types.h cuda_device_runtime_api.h cuda_profiler_api.h",
        _CORE,
        r"(?:make_)?cuda[A-Z]|CUDA_[RC]_|CUDART_CB",
        "^cudaDevAttr>hipDeviceAttribute cuda>hip ^CUDA>HIP",
    ),
    Library("gl", "cuda_gl_interop.h", _CORE, r"cuda[A-Z]", "^cuda>hip"),
    Library(
        "driver",
        "cuda.h cudaProfiler.h",
        _CORE,
        r"cu[A-Z]|CU[a-z_]|CUDA_(?!VERSION|CB)",
        "^cu>hipDrv ^cu>hip ^CU(?=[a-z])(.*)>hip\\1_t ^CU(?=[a-z])>HIP ^CU(?:DA)?_>HIP_",
    ),
    Library("nvrtc", "nvrtc.h", "hip/hiprtc.h", r"nvrtc|NVRTC_", "(?i)^nvrtc>hiprtc"),
    Library("device", _DEVICE, _CORE, _INTRINSIC, "^>"),
    Library(
        "blas",
        "cublas_api.h cublas_v2.h",
        "hipblas/*.h hipblas-common/*.h",
        r"cublas|CUBLAS_.*[^_]$",
        "^cublas(.*)_v2(_64)?$>hipblas\\1\\2 (?i)^cu>hip",
    ),
    Library("blaslt", "cublasLt.h", "hipblaslt/hipblaslt.h", r"cublasLt|CUBLASLT_", "(?i)^cu>hip"),
    Library("rand", "curand.h", "hiprand/*.h", r"curand|CURAND_", "(?i)^cu>hip"),
    Library(
        "rand_kernel",
        "curand_kernel.h curand_uniform.h curand_*normal.h curand_poisson.h curand_discrete*.h curand_mtgp32*.h"
        " curand_philox4x32_x.h",
        "hiprand/*.h",
        r"curand",
        "^cu>hip",
    ),
    Library("fft", "cufft.h cufftXt.h", "hipfft/*.h", r"cufft|CUFFT_", "(?i)^cu>hip"),
    Library("sparse", "cusparse.h", "hipsparse/**/*.h", r"cusparse|CUSPARSE_", "(?i)^cu>hip"),
    Library(
        "solver",
        "cusolver_common.h cusolverDn.h cusolverSp.h cusolverRf.h",
        "hipsolver/*.h hipsolver/internal/*.h",
        r"cusolver|CUSOLVER_|(?:syevj|gesvdj|csrqr)Info",
        "(?i)^cu>hip ^>hipsolver",
    ),
)


class _Row(NamedTuple):
    library: str
    hip: str = ""
    arity: str = ""
    age: str = ""


@dataclass(frozen=True)
class _Headers:
    names: dict[str, Declared]
    folded: dict[str, list[str]]
    mentioned: frozenset[str]

    @staticmethod
    @functools.cache
    def at(roots: tuple[Path, ...], patterns: str) -> "_Headers":
        sources, folded = _sources(roots, patterns), defaultdict(list)
        for name in (names := declared(sources)):
            folded[_fold(name)].append(name)
        return _Headers(names, folded, frozenset[str]().union(*(source.vocabulary for source in sources)))


def _sources(roots: Sequence[Path], patterns: str) -> list[Source]:
    paths = {path.name: path for pattern in patterns.split() for root in roots for path in sorted(root.glob(pattern))}
    if not paths:
        raise click.UsageError(f"none of these headers was found: {patterns}")
    return [Source(read_verbatim(path)[0], path) for path in paths.values()]


def _fold(name: str) -> str:
    return name[: len(name) - len(name.lstrip("_"))] + name.replace("_", "").lower()


def _pair(name: str, ours: Declared, library: Library, hip: _Headers) -> str:
    for rule in library.respellings.split():
        pattern, _, replacement = rule.partition(">")
        if re.search(pattern, name):
            guess = re.sub(pattern, replacement.upper() if name.isupper() else replacement, name, count=1)
            for paired in sorted(hip.folded.get(_fold(guess), ()), key=lambda each: (each != guess, each)):
                theirs = hip.names[paired]
                # A function with other parameters is another function. The runtime's changed in CUDA 13.
                if ours.is_like(theirs) and (library.name == "runtime" or theirs.takes_all_of(ours)):
                    return paired
    return ""


def derive(cuda_roots: Sequence[Path], hip_roots: Sequence[Path], oldest_roots: Sequence[Path]) -> dict[str, _Row]:
    """For each CUDA name that must change or has no counterpart."""
    irregular = {cuda: (library, hip) for library, cuda, hip in rows(DATA / "irregular.tsv", 3)}
    table: dict[str, _Row] = {}
    for library in LIBRARIES:
        hip, oldest = (_Headers.at(tuple(roots), library.hip_headers) for roots in (hip_roots, oldest_roots))
        cuda = declared(_sources(cuda_roots, library.cuda_headers))
        public = {name for name in cuda if re.match(library.public, name) and name not in irregular}
        for name in sorted(public | {name for name, row in irregular.items() if row[0] == library.name}):
            # Many of HIP's device functions are declared through macros.
            if name in table or (library.name == "device" and name in oldest.mentioned and name not in irregular):
                continue
            ours = cuda.get(name, Declared())
            paired = irregular[name][1] if name in irregular else _pair(name, ours, library, hip)
            if name not in irregular and (older := _pair(name, ours, library, oldest)) in hip.names:
                paired = older
            is_new = paired in hip.names and paired not in oldest.names
            # Programs list every status in a switch, which must build with any release. The census judges intrinsics.
            if is_new and (STATUS.match(name) or library.name == "device"):
                paired, is_new = "", False
            arity = (hip.names.get(paired, Declared()) | oldest.names.get(paired, Declared())).arity
            if paired != name:
                counts = f"{arity[0]}-{arity[1]}" if paired and arity and ours.arity else ""
                table[name] = _Row(library.name, paired, counts, "new" if is_new else "")
    table |= {name: _Row(library, hip) for name, (library, hip) in irregular.items() if name not in table}
    return table | dict(_namespaced(cuda_roots, oldest_roots, table))


def _namespaced(
    cuda_roots: Sequence[Path], hip_roots: Sequence[Path], table: dict[str, _Row]
) -> Iterator[tuple[str, _Row]]:
    """CUB and Thrust keep their names, so only the classes that are missing need a row."""
    for space, ours, theirs, public in (
        ("cub", "cccl/cub/[bdw][lea]*/*.cuh", "hipcub/**/*.hpp", r"(?:Block|Device|Warp)[A-Z]\w+"),
        ("thrust", "cccl/thrust/*.h", "thrust/*.h", r"[a-z]+(?:_[a-z]+)+"),
    ):
        paths = [path for root in hip_roots for path in root.glob(theirs)]
        mentioned = {word for path in paths for word in re.findall(r"\w+", read_verbatim(path)[0])}
        for name in sorted(declared(_sources(cuda_roots, ours))):
            if re.fullmatch(public, name) and name not in mentioned and name not in table:
                yield f"{space}::{name}", _Row(space)


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.option("--cuda", multiple=True, required=True, type=_FOLDER, help="A folder of NVIDIA's headers.")
@click.option("--hip", multiple=True, required=True, type=_FOLDER, help="A folder of AMD's newest headers.")
@click.option("--oldest-hip", multiple=True, required=True, type=_FOLDER, help="One of the oldest that ports are for.")
def main(cuda: tuple[Path, ...], hip: tuple[Path, ...], oldest_hip: tuple[Path, ...]) -> None:
    table = derive(cuda, hip, oldest_hip)
    lines = ["# Made by `python -m portkit.translators.hip.derive`. To change a row, edit irregular.tsv and run that."]
    lines += ["# library\tCUDA name\tHIP name, if any\tfewest and most arguments\t`new` if older releases lack it"]
    lines += sorted("\t".join([row.library, name, *row[1:]]).rstrip() for name, row in table.items())
    (DATA / "names.tsv").write_text("\n".join(lines) + "\n")
    paired = sum(bool(row[1]) for row in table.values())
    click.echo(f"{paired} names paired, {len(table) - paired} with no counterpart")


if __name__ == "__main__":
    main()
