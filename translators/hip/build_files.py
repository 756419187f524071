"""Ports CMake's CUDA settings, and points at the builds that it cannot port."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path

from portkit.support.diagnostics import Diagnostic
from portkit.support.errors import InputError
from portkit.support.paths import shown
from portkit.support.text import read_verbatim
from portkit.translators.frontend.edits import Edit, apply, outermost
from portkit.translators.frontend.model import Source
from portkit.translators.project.suffixes import is_cmake_file
from portkit.translators.result import Change, PortedFile

_TOKEN = re.compile(
    r'\#\[(=*)\[(?s:.*?)(?:\]\1\]|\Z) | \#[^\r\n]* | (?P<word>"(?:[^"\\]|\\(?s:.))*+"?|[()]|(?:[^\s()"\#\\]|\\.)++)',
    re.VERBOSE,
)
_ARCHITECTURE = "gfx942"
# CUDAToolkit's targets: HIP's, and the package that has it.
_TARGETS = dict.fromkeys(("cudart", "cuda_driver", "toolkit"), ("hip::host", "hip"))
_TARGETS |= {f"cu{name}": (f"hip::hip{name}", f"hip{name}") for name in ("rand", "fft")}
_TARGETS |= {f"cu{name}": (f"roc::hip{name}", f"hip{name}") for name in ("blas", "sparse", "solver")}
_TARGETS["nvrtc"] = ("hiprtc::hiprtc", "hiprtc")
_RESPELLINGS = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bCMAKE_CUDA_(?=STANDARD|EXTENSIONS|FLAGS|ARCHITECTURES|COMPILER\b)", "CMAKE_HIP_"),
        (r"^CUDA_(?=(?:STANDARD|STANDARD_REQUIRED|EXTENSIONS|ARCHITECTURES)$)", "HIP_"),
        (r"\b((?:COMPILE|LINK)_LANGUAGE:(?:\w+,)*)CUDA\b", r"\1HIP"),
        (r"\bcuda_std_(?:03|11|14)\b", "hip_std_17"),
        (r"\bcuda_std_(?=\d)", "hip_std_"),
        (r"\bCUDAToolkit_(?=FOUND|INCLUDE_DIRS)", "hip_"),
    )
)
_RELOCATABLE = r"(?:-rdc|--relocatable-device-code)[= ]true"
_COMPILE_APART = "target_compile_options({} PRIVATE $<$<COMPILE_LANGUAGE:HIP>:-fgpu-rdc>)"
_LINK_TOGETHER = "target_link_options({} PUBLIC $<$<LINK_LANGUAGE:HIP>:-fgpu-rdc>)"
_FALSE = frozenset({"OFF", "FALSE", "NO", "N", "0", ""})
_FLAGS = tuple(
    (re.compile(rf"(?<![\w-]){pattern}(?![\w-])"), replacement)
    for pattern, replacement in (
        (r"--?use_fast_math", "-fgpu-approx-transcendentals"),
        (r"--?(?:expt-)?(?:relaxed-constexpr|extended-lambda)|--?lineinfo|--generate-line-info", ""),
        (r"--?(?:gencode|generate-code|arch|gpu-architecture|code)[= ]+(?:[\w=,\[\]]|\$\{\w+\})+", ""),
        (r"(?:-Xptxas|--ptxas-options)[= ]+[\w=,-]+|--?maxrregcount[= ]+\d+", ""),
        (_RELOCATABLE, "-fgpu-rdc"),
        (r"--default-stream[= ]per-thread", "-fgpu-default-stream=per-thread"),
        (r"(?:-Xcompiler|--compiler-options)[= ]([\w=+-]+)(?!,)", r"\1"),
    )
)
_NAMES_LANGUAGES = frozenset({"project", "enable_language", "check_language"})
_UNPORTED = re.compile(
    r"CUDA::\w+|\bCUDA(?:Toolkit)?_(?:NVCC|LIBRAR|INCLUDE|TOOLKIT|VERSION|BIN)\w*|^cuda_add_\w+|-Xcompiler"
)
_SOURCES = (
    'file(GLOB_RECURSE PORTKIT_HIP_SOURCES "${PROJECT_SOURCE_DIR}/*.cu")',
    "set_source_files_properties(${PORTKIT_HIP_SOURCES} PROPERTIES LANGUAGE HIP)",
    "add_compile_options($<$<COMPILE_LANGUAGE:HIP>:-fno-strict-aliasing>)",
)


@dataclass(frozen=True)
class _Word:
    text: str
    start: int
    end: int


def port_build_file(path: Path, destination: Path) -> PortedFile | None:
    """None for a file that is to be copied as it is."""
    is_cmake = is_cmake_file(path)
    if not (is_cmake or path.name.lower() in ("makefile", "gnumakefile")):
        return None
    try:
        text, encoding = read_verbatim(path)
    except InputError:
        return None
    lines = Source(text, shown(path))
    if is_cmake:
        edits, diagnostics = _port_cmake(lines, is_list=path.suffix == ".txt")
    elif nvcc := re.search(r"^[^#\n]*?\b(nvcc)\b", text, re.MULTILINE):
        place, help = (
            lines.locate_text(*nvcc.span(1)),
            f"build with `hipcc -x hip -std=c++17 -fno-strict-aliasing --offload-arch={_ARCHITECTURE}`",
        )
        edits, diagnostics = [], [Diagnostic("warning", "build", "this Makefile still calls nvcc", place, help)]
    else:
        return None
    changes = (
        Change(edit.rule, lines.line_at(edit.start), text[edit.start : edit.end], edit.text)
        for edit in outermost(edits)
    )
    return PortedFile(shown(path), destination, text, apply(text, edits), encoding, tuple(changes), tuple(diagnostics))


def _commands(text: str) -> Iterator[list[_Word]]:
    """Each command's name, its arguments and its closing parenthesis."""
    command: list[_Word] = []
    depth = 0
    for match in _TOKEN.finditer(text):
        if word := match["word"]:
            depth += (word == "(") - (word == ")")
            if word != "(" or depth > 1:
                command.append(_Word(word, *match.span()))
            if word == ")" and depth <= 0:
                yield command
                command, depth = [], 0


def _port_cmake(source: Source, is_list: bool) -> tuple[list[Edit], list[Diagnostic]]:
    commands = list(_commands(source.text))
    spelled = [(command[0].text.lower(), {word.text for word in command[1:]}) for command in commands]
    # A build that enables HIP itself was written for both vendors.
    if any(name in _NAMES_LANGUAGES and "HIP" in words for name, words in spelled) or _SOURCES[1] in source.text:
        return [], []
    edits: list[Edit] = []
    diagnostics: dict[str, Diagnostic] = {}
    used = (_TARGETS.get(name.removesuffix("_static")) for name in re.findall(r"CUDA::(\w+)", source.text))
    packages = sorted({target[1] for target in used if target} - {"hip"})
    names_cuda = bool(re.search(r"\.cu\b|\bCUDA\b", source.text))
    has_host_language = any(name in _NAMES_LANGUAGES and words & {"C", "CXX"} for name, words in spelled)
    pending = [f"find_package({package} REQUIRED)" for package in packages]
    for command, (name, _) in zip(commands, spelled, strict=True):
        added = []
        if name in ("add_executable", "add_library", "target_sources") and is_list and names_cuda:
            added, names_cuda = list(_SOURCES), False
        if name == "find_package" and command[1].text == "CUDAToolkit" and not has_host_language and is_list:
            added = ["enable_language(CXX)"]  # HIP's package needs it.
        if pending and any("CUDA::" in word.text for word in command):
            added, pending = added + pending, []
        start, end = command[0].start, command[-1].end
        indent = source.text[source.text.rfind("\n", 0, start) + 1 : start]
        joint = source.newline + (indent if indent.isspace() else "")
        if added:
            edits.append(Edit(start, start, joint.join([*added, ""]), "cmake"))
        if following := _link_device_code(name, [word.text for word in command[1:-1]]):
            edits.append(Edit(end, end, joint.join(["", *following]), "cmake"))
        for word, new in _port_command(name, command):
            if new != word.text:
                edits.append(Edit(word.start, word.end, new, "cmake"))
            if left := _UNPORTED.search(new):
                place, help = source.locate_text(word.start, word.end), "use CMake's HIP language and ROCm's packages"
                diagnostics.setdefault(
                    left[0], Diagnostic("warning", "build", f"`{left[0]}` is not ported", place, help)
                )
    return edits, list(diagnostics.values())


def _link_device_code(name: str, arguments: list[str]) -> list[str]:
    """CMake has no separable compilation for HIP, whose link needs the flag too."""
    is_switched_on = any(
        key.endswith("CUDA_SEPARABLE_COMPILATION") and value.strip('"').upper() not in _FALSE
        for key, value in pairwise(arguments)
    )
    if name == "set" and is_switched_on:
        return ['string(APPEND CMAKE_HIP_FLAGS " -fgpu-rdc")']
    if name == "target_compile_options" and re.search(_RELOCATABLE, " ".join(arguments)):
        return [_LINK_TOGETHER.format(arguments[0])]
    named = takewhile(lambda word: word not in ("PROPERTIES", "PROPERTY"), arguments)
    targets = [word for word in named if word not in ("TARGET", "APPEND")] if is_switched_on else []
    return [line.format(target) for target in targets for line in (_COMPILE_APART, _LINK_TOGETHER)]


def _port_command(name: str, command: list[_Word]) -> Iterator[tuple[_Word, str]]:
    yield command[0], command[0].text
    is_about_cuda = any("CUDA" in word.text for word in command)
    listing, previous = 0, ""
    for index, word in enumerate(command[1:-1]):
        new = word.text
        if listing:  # Within a list of NVIDIA architectures.
            is_value = name == "set" and new not in ("CACHE", "PARENT_SCOPE")
            if is_value or re.fullmatch(r'"?(?:[\d;]\S*|native|all\S*)"?', new):
                yield word, _ARCHITECTURE if listing == 1 else ""
                listing += 1
                continue
        listing = int(new.endswith("CUDA_ARCHITECTURES") and name.startswith("set") and (name != "set" or index == 0))
        names_language = (name in _NAMES_LANGUAGES and (index or name != "project")) or previous.endswith("LANGUAGE")
        if new == "CUDA" and names_language:
            new = "HIP"
        elif name == "find_package" and index == 0 and new == "CUDAToolkit":
            new = "hip"
        elif name == "find_package" and previous == "CUDAToolkit" and new[0].isdigit():
            new = ""
        elif previous.endswith("CUDA_STANDARD") and new.strip('"') in ("03", "98", "11", "14"):
            new = "17"  # The compatibility headers need it.
        elif name == "cmake_minimum_required" and re.fullmatch(r"(?:2\.\d+|3\.(?:1?\d|20))(?:\.\d+)?", new):
            new = "3.21"  # The first with the HIP language.
        for pattern, replacement in _RESPELLINGS + (_FLAGS if is_about_cuda else ()):
            new = pattern.sub(replacement, new)
        yield word, re.sub(r"CUDA::(\w+?)(?:_static)?\b", lambda old: _TARGETS.get(old[1], (old[0],))[0], new)
        previous = word.text
