"""nvcc's options in a build file, and what hipcc takes in their place."""

import re
from collections.abc import Iterator

from portkit.translators.frontend.edits import Edit

# Ports need it, and no option of nvcc's stands for it.
NO_ALIASING = "-fno-strict-aliasing"
RELOCATABLE = r"(?:-rdc|--relocatable-device-code)[= ]true"
_VARIABLE = r"\$[({][^)}]*[)}]|\$\w"
_VALUE = rf"""(?:[\w=,\[\]+.-]|{_VARIABLE}|\\"|(?<==)"[\w,]*")+"""
_ARCH = rf"(?:sm_|compute_|native\b|all\b|(?={_VARIABLE}))"
# Each is nvcc's alone, so that it may stand in any variable.
_FLAGS = tuple(
    (re.compile(rf"(?<![\w-])(?:{pattern})(?![\w-])"), replacement)
    for pattern, replacement in (
        (r"--?use_fast_math", "-fgpu-approx-transcendentals"),
        (r"--?(?:expt-)?(?:relaxed-constexpr|extended-lambda)|--?lineinfo|--generate-line-info", ""),
        (r"-Wno-deprecated-gpu-targets|--?forward-unknown-to-host-compiler|--?allow-unsupported-compiler", ""),
        (rf"--?(?:gencode|generate-code)[= ]+{_VALUE}", ""),
        (rf"--?(?:arch|gpu-architecture|code|gpu-code)[= ]+{_ARCH}(?:{_VALUE})?", ""),
        (rf"(?:-Xptxas|--ptxas-options|-Xcudafe|-Xfatbin|--?diag-suppress)[= ]+{_VALUE}", ""),
        (r"--?maxrregcount[= ]+\d+|--threads[= ]\d+", ""),
        (RELOCATABLE, "-fgpu-rdc"),
        (r"--default-stream[= ]per-thread", "-fgpu-default-stream=per-thread"),
        (r"--?fmad[= ]false", "-ffp-contract=off"),
        (r"--?ftz[= ]true", "-fgpu-flush-denormals-to-zero"),
        (r"--?(?:fmad[= ]true|ftz[= ]false|prec-(?:div|sqrt)[= ](?:true|false))", ""),
    )
)
_FOR_HOST = re.compile(rf"""(?<![\w-])(?:-Xcompiler|--?compiler-options)[= ]+(?:'([^'\n]*)'|"([^"\n]*)"|({_VALUE}))""")
# They would reach the kernels too, which they do not with nvcc. A variable may hold any that its file names.
_FAST_MATH = re.compile(r"-Ofast|-ffast-math|-ffinite-math-only|-funsafe-math-optimizations")
UNPORTED = re.compile(
    r"(?<![\w-])(?:-X(?:compiler|ptxas|nvlink|cudafe)|--?(?:compiler|linker|ptxas)-options|--?gencode|--generate-code"
    r"|-ccbin|--compiler-bindir|-dlink|--device-link|--?(?:ptx|cubin|fatbin)|--?cudart(?=[= ]))(?![\w-])"
)


def flag_edits(text: str, start: int, end: int, rule: str) -> Iterator[Edit]:
    for pattern, replacement in _FLAGS:
        yield from (Edit(*found.span(), replacement, rule) for found in pattern.finditer(text, start, end))
    for found in _FOR_HOST.finditer(text, start, end):
        flags = "".join(filter(None, found.groups()))
        hidden = dict.fromkeys(_FAST_MATH.findall(text) if re.search(_VARIABLE, flags) else ())
        if not (_FAST_MATH.search(flags) or re.search(r"-Wl\b", flags) or (hidden and rule != "make")):
            flags = flags.replace(",", " ")
            yield Edit(*found.span(), f"$(filter-out {' '.join(hidden)},{flags})" if hidden else flags, rule)
