"""Ports a Makefile that calls nvcc or links CUDA's libraries, so that it calls hipcc."""

import re
from collections.abc import Iterator

from portkit.translators.frontend.edits import Edit
from portkit.translators.hip.builds import flags

_RULE = "make"
# A line with those that continue it, up to its comment.
_LINE = re.compile(r"^(?:\\\r?\n|\\.|[^#\\\r\n])+", re.MULTILINE)
_TOOLKIT = r"(?:/usr/local/cuda(?:-[\d.]+)?|/opt/cuda|\$[({]CUDA_?(?:PATH|HOME|ROOT|DIR|INSTALL_PATH|TOOLKIT\w*)[)}])"
_NVCC = re.compile(r"(?<![\w./$({-])(?:(?:[\w./-]|\$[({]\w+[)}])*/)?nvcc(?![\w./-])")
_ROCM = "$(or $(ROCM_PATH),/opt/rocm)"
_LIBRARIES = dict.fromkeys(("cudart", "cuda", "nvidia-ml"), "amdhip64")
_LIBRARIES |= {"nvrtc": "hiprtc", "nccl": "rccl", "cublasLt": "hipblaslt", "cudnn": "MIOpen"}
_LIBRARIES |= {f"cu{name}": f"hip{name}" for name in ("blas", "rand", "fft", "sparse", "solver")}
_RESPELLINGS = tuple(
    (re.compile(rf"(?<![\w-])(?:{pattern})(?![\w+/-])"), replacement)
    for pattern, replacement in (
        (rf"(?:-I ?|-isystem ){_TOOLKIT}/include/?", f"-I{_ROCM}/include -D__HIP_PLATFORM_AMD__"),
        (rf"-L ?{_TOOLKIT}/lib(?:64)?(?:/stubs)?/?", f"-L{_ROCM}/lib"),
        *((f"-l{cuda}(?:_static)?", f"-l{hip}") for cuda, hip in _LIBRARIES.items()),
        (r"-lcudadevrt|-lculibos", ""),
        (r"-x cu", "-x hip"),
        (r"-dc|--device-c", "-fgpu-rdc -c"),
        (r"--?std[= ]c\+\+(?:03|11|14)", "-std=c++17"),  # The compatibility headers need it.
    )
)
_NOT_A_CALL = re.compile(
    r"\b(?:echo|which|command -v|error|warning|info|wildcard|ifn?eq|findstring|filter)\b|--version"
)
UNPORTED = re.compile(
    rf"{flags.UNPORTED.pattern}|{_NVCC.pattern}|(?<![\w-])-l(?:cudnn_\w+|npp\w+|nv[A-Zj]\w+|nvidia-ml|cupti)\b|nvidia-smi"
    rf"|{_TOOLKIT}/\w+"
)


def is_for_cuda(text: str) -> bool:
    """One that calls hipcc was written for both vendors, or has been ported."""
    code = "\n".join(_LINE.findall(text))
    return bool(re.search(r"\bnvcc\b|\$[({]NVCC[)}]|-lcudart|/usr/local/cuda", code)) and "hipcc" not in code


def makefile_edits(text: str, arch: str) -> Iterator[Edit]:
    compiler = f"hipcc -std=c++17 {flags.NO_ALIASING} --offload-arch={arch}"
    if re.search(rf"(?<![\w-])(?:-dc|--device-c|{flags.RELOCATABLE})(?![\w-])", text):
        compiler += " -fgpu-rdc"  # Its link needs the option too.
    for line in _LINE.finditer(text):
        yield from flags.flag_edits(text, *line.span(), _RULE)
        for pattern, replacement in _RESPELLINGS:
            yield from (Edit(*found.span(), replacement, _RULE) for found in pattern.finditer(text, *line.span()))
        if not _NOT_A_CALL.search(line[0]):
            yield from (Edit(*found.span(), compiler, _RULE) for found in _NVCC.finditer(text, *line.span()))


def code_of(text: str) -> Iterator[tuple[int, int]]:
    return (line.span() for line in _LINE.finditer(text))
