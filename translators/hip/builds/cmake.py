"""Ports CMake's CUDA settings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

from portkit.translators.frontend.edits import Edit, apply
from portkit.translators.frontend.model import Source
from portkit.translators.hip.builds import flags
from portkit.translators.porting.draft import Settings

_TOKEN = re.compile(
    r'\#\[(=*)\[(?s:.*?)(?:\]\1\]|\Z) | \#[^\r\n]* | (?P<word>"(?:[^"\\]|\\(?s:.))*+"?|[()]|(?:[^\s()"\#\\]|\\.)++)',
    re.VERBOSE,
)
# CUDAToolkit's targets: HIP's, and the package that has it.
_TARGETS = dict.fromkeys(("cudart", "cuda_driver", "toolkit"), ("hip::host", "hip"))
_TARGETS |= {f"cu{name}": (f"hip::hip{name}", f"hip{name}") for name in ("rand", "fft")}
_TARGETS |= {f"cu{name}": (f"roc::hip{name}", f"hip{name}") for name in ("blas", "sparse", "solver")}
_TARGETS["cublasLt"] = ("roc::hipblaslt", "hipblaslt")
_TARGETS["nvml"] = _TARGETS["cudart"]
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
_COMPILE_APART = "target_compile_options({} PRIVATE $<$<COMPILE_LANGUAGE:HIP>:-fgpu-rdc>)"
_LINK_TOGETHER = "target_link_options({} PUBLIC $<$<LINK_LANGUAGE:HIP>:-fgpu-rdc>)"
_FALSE = frozenset({"OFF", "FALSE", "NO", "N", "0", ""})
_NAMES_LANGUAGES = frozenset({"project", "enable_language", "check_language"})
UNPORTED = re.compile(
    r"CUDA::\w+|\bCUDA(?:Toolkit)?_(?:NVCC|LIBRAR|INCLUDE|TOOLKIT|VERSION|BIN|[a-z]+_LIBRARY|CU[A-Z]+_LIBRAR)\w*"
    rf"|\bCMAKE_CUDA_\w+|(?i:\bcuda_(?:add|compile|wrap|select)_?\w*|\bfind_package\s*\(\s*CUDA\b)|{flags.UNPORTED.pattern}"
)
# A port is told of one release of CUDA, and so is its build.
_VERSION = re.compile(r"(\$\{)?\b(?:CMAKE_CUDA_COMPILER|CUDAToolkit)_VERSION(_MAJOR|_MINOR|_PATCH)?\b(?(1)\})")
_SOURCES = (
    'file(GLOB_RECURSE PORTKIT_HIP_SOURCES "${PROJECT_SOURCE_DIR}/*.cu")',
    "set_source_files_properties(${PORTKIT_HIP_SOURCES} PROPERTIES LANGUAGE HIP)",
    f"add_compile_options($<$<COMPILE_LANGUAGE:HIP>:{flags.NO_ALIASING}>)",
)


@dataclass(frozen=True)
class _Word:
    text: str
    start: int
    end: int


def knows_hip(text: str) -> bool:
    """A build that enables HIP itself was written for both vendors, or has been ported."""
    enabling = (command for command in _commands(text) if command[0].text.lower() in _NAMES_LANGUAGES)
    return _SOURCES[1] in text or any(word.text == "HIP" for command in enabling for word in command)


def code_of(text: str) -> Iterator[tuple[int, int]]:
    return ((command[0].start, command[-1].end) for command in _commands(text) if command[0].text.lower() != "message")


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


def cmake_edits(source: Source, is_list: bool, settings: Settings, arch: str) -> list[Edit]:
    commands = list(_commands(source.text))
    spelled = [(command[0].text.lower(), {word.text for word in command[1:]}) for command in commands]
    edits: list[Edit] = []
    used = (_TARGETS.get(name.removesuffix("_static")) for name in re.findall(r"CUDA::(\w+)", source.text))
    packages = sorted({target[1] for target in used if target} - {"hip"})
    names_cuda = bool(re.search(r"\.cu\b|\bCUDA\b", source.text))
    has_host_language = any(name in _NAMES_LANGUAGES and words & {"C", "CXX"} for name, words in spelled)
    pending = [f"find_package({package} REQUIRED)" for package in packages]
    for command, (name, words) in zip(commands, spelled, strict=True):
        added = []
        if name in ("add_executable", "add_library", "target_sources") and is_list and names_cuda:
            added, names_cuda = list(_SOURCES), False
        if name == "find_package" and command[1].text == "CUDAToolkit" and not has_host_language and is_list:
            added = ["enable_language(CXX)"]  # HIP's package needs it.
        if name in ("project", "enable_language") and "CUDA" in words and settings.arch:
            added = [f'set(CMAKE_HIP_ARCHITECTURES {arch} CACHE STRING "AMD architectures")']
        if pending and any("CUDA::" in word.text for word in command):
            added, pending = added + pending, []
        start, end = command[0].start, command[-1].end
        indent = source.text[source.text.rfind("\n", 0, start) + 1 : start]
        joint = source.newline + (indent if indent.isspace() else "")
        if added:
            edits.append(Edit(start, start, joint.join([*added, ""]), "cmake"))
        if following := _link_device_code(name, [word.text for word in command[1:-1]]):
            edits.append(Edit(end, end, joint.join(["", *following]), "cmake"))
        changed = ((word, new) for word, new in _port_command(name, command, settings, arch) if new != word.text)
        edits += [Edit(word.start, word.end, new, "cmake") for word, new in changed]
        if name != "message":  # Those that lie within a word have been made with it.
            edits += flags.flag_edits(source.text, start, end - 1, "cmake")
    return edits


def _link_device_code(name: str, arguments: list[str]) -> list[str]:
    """CMake has no separable compilation for HIP, whose link needs the flag too."""
    is_switched_on = any(
        key.endswith("CUDA_SEPARABLE_COMPILATION") and value.strip('"').upper() not in _FALSE
        for key, value in pairwise(arguments)
    )
    if name == "set" and is_switched_on:
        return ['string(APPEND CMAKE_HIP_FLAGS " -fgpu-rdc")']
    if name == "target_compile_options" and re.search(flags.RELOCATABLE, " ".join(arguments)):
        return [_LINK_TOGETHER.format(arguments[0])]
    named = takewhile(lambda word: word not in ("PROPERTIES", "PROPERTY"), arguments)
    targets = [word for word in named if word not in ("TARGET", "APPEND")] if is_switched_on else []
    return [line.format(target) for target in targets for line in (_COMPILE_APART, _LINK_TOGETHER)]


def _port_command(name: str, command: list[_Word], settings: Settings, arch: str) -> Iterator[tuple[_Word, str]]:
    listed, previous = _architectures(name, command[1:-1]), ""
    major, minor = settings.cuda_version // 1000, settings.cuda_version % 1000 // 10
    versions = {None: f"{major}.{minor}.0", "_MAJOR": str(major), "_MINOR": str(minor), "_PATCH": "0"}
    for index, word in enumerate(command[1:-1]):
        new = word.text
        if word in listed:
            yield word, arch if word is listed[0] else ""
            continue
        if name != "set" or index:
            new = _VERSION.sub(lambda found: versions[found[2]], new) if previous != "DEFINED" else new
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
        for pattern, replacement in _RESPELLINGS:
            new = pattern.sub(replacement, new)
        new = apply(new, flags.flag_edits(new, 0, len(new), "cmake")) if new != word.text else new
        yield word, re.sub(r"CUDA::(\w+?)(?:_static)?\b", lambda old: _TARGETS.get(old[1], (old[0],))[0], new)
        previous = word.text


def _architectures(name: str, arguments: list[_Word]) -> list[_Word]:
    """The NVIDIA architectures that a command sets, however they are spelled."""
    at = next((index for index, word in enumerate(arguments) if word.text.endswith("CUDA_ARCHITECTURES")), None)
    is_appended = name == "list" and at == 1 and arguments[0].text in ("APPEND", "PREPEND")
    if at is None or not (is_appended or (name.startswith("set") and (name != "set" or at == 0))):
        return []
    values = arguments[at + 1 : at + 2 if name.endswith("_properties") else None]
    listed = list(takewhile(lambda word: word.text not in ("CACHE", "PARENT_SCOPE"), values))
    return [] if [word.text.strip('"') for word in listed] == ["${CMAKE_CUDA_ARCHITECTURES}"] else listed
