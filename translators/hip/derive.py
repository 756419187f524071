"""Works out data/names.tsv from NVIDIA's and AMD's headers.

    python -m portkit.translators.hip.derive --cuda DIR [--cuda DIR...] --hip DIR [--hip DIR...]

Each name that a CUDA header declares is respelled by its library's rules, and paired with the HIP name that differs
from that only in case and underscores. data/irregular.tsv overrides the result.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from portkit.support.text import read_verbatim
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.tokens import is_name
from portkit.translators.hip.tables import DATA
from portkit.translators.porting.tables import rows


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
    Library("sparse", "cusparse.h", "hipsparse/*.h", r"cusparse|CUSPARSE_", "(?i)^cu>hip"),
    Library(
        "solver",
        "cusolver_common.h cusolverDn.h cusolverSp.h cusolverRf.h",
        "hipsolver/*.h hipsolver/internal/*.h",
        r"cusolver|CUSOLVER_",
        "(?i)^cu>hip",
    ),
)


def declarations(source: Source) -> Iterator[tuple[str, tuple[int, int] | None]]:
    """Each name declared outside classes and functions, with the fewest and most arguments if it is a function."""
    words, parent = source.words, source.parent
    for directive in source.directives:
        if directive.keyword == "define":
            yield words[directive.tokens.start], None
    open_scopes = {0: True}
    for i in source.code:
        if not is_name(words[i]):
            continue
        scope = parent[i]
        if scope not in open_scopes:
            head = {words[k] for k in source.head(scope)}
            open_scopes[scope] = words[scope] == "{" and bool(head & {"enum", "namespace", '"C"', '"C++"'})
            open_scopes[scope] &= open_scopes.get(parent[scope], True) and (
                words[scope - 1] != ")" or "namespace" in head
            )
        if open_scopes[scope]:
            arguments = source.arguments(i) if words[i - 1] != "typedef" and words[i + 2] != "*" else None
            yield words[i], None if arguments is None else _arity(source, arguments)
        elif words[scope] == "(" and (words[i - 1], words[i + 1], words[i + 2]) == ("*", ")", "("):
            yield words[i], None
        elif words[scope] == "(" and words[scope - 1].startswith("DEFINE_") and i == scope + 1:
            yield from ((words[i], None), (f"{words[i]}_t", None))


def _arity(source: Source, parameters: list[range]) -> tuple[int, int]:
    spelled = [source.words[part.start : part.stop] for part in parameters if source.spelling(part) != "void"]
    return sum(not {"=", "__dparm", "__dv"} & set(words) for words in spelled), len(spelled)


def _sources(roots: Sequence[Path], patterns: str) -> list[Source]:
    paths = {path.name: path for pattern in patterns.split() for root in roots for path in sorted(root.glob(pattern))}
    if not paths:
        raise click.UsageError(f"none of these headers was found: {patterns}")
    return [Source(read_verbatim(path)[0], path) for path in paths.values()]


def _declared(sources: list[Source]) -> dict[str, tuple[int, int] | None]:
    found: dict[str, tuple[int, int] | None] = {}
    for source in sources:
        for name, arity in declarations(source):
            known = found.get(name) or arity
            found[name] = (min(known[0], arity[0]), max(known[1], arity[1])) if known and arity else known
    return found


def _fold(name: str) -> str:
    return name[: len(name) - len(name.lstrip("_"))] + name.replace("_", "").lower()


def _pair(name: str, library: Library, hip: dict[str, tuple[int, int] | None], folded: dict[str, str]) -> str:
    for rule in library.respellings.split():
        pattern, _, replacement = rule.partition(">")
        if re.search(pattern, name):
            guess = re.sub(pattern, replacement.upper() if name.isupper() else replacement, name, count=1)
            if paired := guess if guess in hip else folded.get(_fold(guess)):
                return paired
    return ""


def derive(cuda_roots: Sequence[Path], hip_roots: Sequence[Path]) -> dict[str, tuple[str, str, str]]:
    """For each CUDA name that must change or has no counterpart: its library, its HIP name, and that one's arity."""
    irregular = {cuda: (library, hip) for library, cuda, hip in rows(DATA / "irregular.tsv", 3)}
    table: dict[str, tuple[str, str, str]] = {}
    hip_sources = {patterns: _sources(hip_roots, patterns) for patterns in {entry.hip_headers for entry in LIBRARIES}}
    hip_names = {patterns: _declared(sources) for patterns, sources in hip_sources.items()}
    for library in LIBRARIES:
        hip = hip_names[library.hip_headers]
        folded = {_fold(name): name for name in sorted(hip)}
        # Many of HIP's device functions are declared through macros.
        mentioned = frozenset[str]().union(*(source.vocabulary for source in hip_sources[library.hip_headers]))
        cuda = _declared(_sources(cuda_roots, library.cuda_headers))
        public = {name for name in cuda if re.match(library.public, name) and name not in irregular}
        for name in sorted(public | {name for name, row in irregular.items() if row[0] == library.name}):
            if name in table or (name in mentioned and library.name == "device" and name not in irregular):
                continue
            paired = irregular[name][1] if name in irregular else _pair(name, library, hip, folded)
            ours, theirs = cuda.get(name), hip.get(paired)
            # A driver or library function with other parameters is another function. The runtime's changed in CUDA 13.
            if ours and theirs and not theirs[0] <= ours[1] <= theirs[1] and library.name != "runtime":
                paired = paired if name in irregular else ""
            if paired != name:
                table[name] = (library.name, paired, f"{theirs[0]}-{theirs[1]}" if paired and theirs and ours else "")
    table |= {name: (library, hip, "") for name, (library, hip) in irregular.items() if name not in table}
    return table | dict(_namespaced(cuda_roots, hip_roots, table))


def _namespaced(
    cuda_roots: Sequence[Path], hip_roots: Sequence[Path], table: dict[str, tuple[str, str, str]]
) -> Iterator[tuple[str, tuple[str, str, str]]]:
    """CUB and Thrust keep their names, so only the classes that are missing need a row."""
    for space, ours, theirs, public in (
        ("cub", "cccl/cub/[bdw][lea]*/*.cuh", "hipcub/**/*.hpp", r"(?:Block|Device|Warp)[A-Z]\w+"),
        ("thrust", "cccl/thrust/*.h", "thrust/*.h", r"[a-z]+(?:_[a-z]+)+"),
    ):
        paths = [path for root in hip_roots for path in root.glob(theirs)]
        mentioned = {word for path in paths for word in re.findall(r"\w+", read_verbatim(path)[0])}
        for name in sorted(_declared(_sources(cuda_roots, ours))):
            if re.fullmatch(public, name) and name not in mentioned and name not in table:
                yield f"{space}::{name}", (space, "", "")


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.option("--cuda", multiple=True, required=True, type=_FOLDER, help="A folder of NVIDIA's headers.")
@click.option("--hip", multiple=True, required=True, type=_FOLDER, help="A folder of AMD's headers.")
def main(cuda: tuple[Path, ...], hip: tuple[Path, ...]) -> None:
    table = derive(cuda, hip)
    lines = ["# Made by `python -m portkit.translators.hip.derive`. To change a row, edit irregular.tsv and run that."]
    lines += ["# library\tCUDA name\tHIP name, or nothing if there is none\tfewest and most arguments that it takes"]
    lines += sorted(f"{library}\t{name}\t{hip}\t{arity}".rstrip() for name, (library, hip, arity) in table.items())
    (DATA / "names.tsv").write_text("\n".join(lines) + "\n")
    paired = sum(bool(row[1]) for row in table.values())
    click.echo(f"{paired} names paired, {len(table) - paired} with no counterpart")


if __name__ == "__main__":
    main()
