"""What nvcc's options say about how a unit's text is to be read."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from portkit.toolkit.options import Invocation
from portkit.toolkit.settings import Toolkit

_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
# CMake runs that program to learn what the architecture `native` is, which must not depend on a GPU being there.
_NAME_ARCH = """#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor(101))) static void name_arch() { printf("%d", PORTKIT_CUDA_ARCH / 10), exit(0); }"""


@dataclass(frozen=True)
class Reading:
    source: str
    # Lines that come ahead of its first.
    preamble: tuple[str, ...]
    # The include folders, those of -I first.
    searched: tuple[str, ...]
    defines: tuple[str, ...]
    cuda_arch: int
    is_relocatable: bool
    is_for_host: bool


def read_as(toolkit: Toolkit, invocation: Invocation, source: str) -> Reading:
    inherited = [folder for name in _SEARCH_VARIABLES for folder in os.environ.get(name, "").split(":") if folder]
    searched = (*invocation.all("I"), *invocation.all("isystem"), *inherited)
    defines: dict[str, str] = {}
    for macro in invocation.macros:
        name = re.split(r"[=(]", macro[2:])[0]
        defines.pop(name, None)
        defines |= {name: macro[2:]} if macro.startswith("-D") else {}
    preamble = [_including(name, searched) for name in invocation.all("include")]
    preamble += _NAME_ARCH.splitlines() * (os.path.basename(source) == "CMakeCUDACompilerABI.cu")
    preamble += ["#include <cuda_runtime.h>"] * invocation.is_for_host
    kind = (invocation.cuda_arch(toolkit.cuda_arch), invocation.is_relocatable, invocation.is_for_host)
    return Reading(source, tuple(preamble), searched, tuple(defines.values()), *kind)


def _including(name: str, searched: Sequence[str]) -> str:
    found = next(filter(os.path.isfile, (os.path.join(folder, name) for folder in (".", *searched))), None)
    return f'#include "{os.path.abspath(found)}"' if found else f"#include <{name}>"
