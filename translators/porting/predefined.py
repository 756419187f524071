"""The macros by which code asks which compiler, GPU, CUDA version or header it has."""

import functools
import re

from portkit.translators.frontend.conditions import CUDA_KEYWORDS
from portkit.translators.frontend.macros import Macro, given_macros
from portkit.translators.porting.draft import PortDraft, Settings
from portkit.translators.porting.language import Language
from portkit.translators.porting.tables import COMPAT

_VERSIONS = {
    "CUDA_VERSION": "PORTKIT_CUDA_VERSION",
    "CUDART_VERSION": "PORTKIT_CUDA_VERSION",
    "__CUDACC_VER_MAJOR__": "PORTKIT_CUDA_MAJOR",
    "__CUDACC_VER_MINOR__": "PORTKIT_CUDA_MINOR",
    "__CUDACC_VER_BUILD__": "PORTKIT_CUDA_BUILD",
}
_ARCH = {"__CUDA_ARCH__": "PORTKIT_DEVICE_ARCH", "__CUDA_ARCH_LIST__": "PORTKIT_CUDA_ARCH"}
_HOST = ("__linux__", "__unix__", "__x86_64__", "__LP64__", "__clang__", "__GNUC__=4", "__cplusplus=201703L")


def header_name(settings: Settings) -> str:
    return f"portkit_sm_{settings.cuda_arch // 10}.h"


def _versions(settings: Settings) -> dict[str, int]:
    whole = settings.cuda_version
    return dict(zip(_VERSIONS, (whole, whole, whole // 1000, whole % 1000 // 10, 0), strict=True))


@functools.cache
def library_versions(library: str) -> dict[str, int]:
    """These macros keep their names in a port."""
    text = (COMPAT / "portkit_hip_versions.h").read_text(encoding="utf-8")
    return {
        name: int(value) for name, value in re.findall(rf"#define (CU{re.escape(library.upper())}_\w+) (\d+)", text)
    }


def header_text(settings: Settings) -> str:
    ported = {_VERSIONS[name]: value for name, value in _versions(settings).items()}
    versions = "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in ported.items())
    return (
        "// Written by portkit. The NVIDIA GPU and the CUDA version that ported code is told it has.\n#pragma once\n\n"
        f"#ifndef PORTKIT_CUDA_ARCH\n#define PORTKIT_CUDA_ARCH {settings.cuda_arch}\n#endif\n"
        "// Like __CUDA_ARCH__, this one exists in device code only.\n"
        "#if defined(__HIP_DEVICE_COMPILE__) || defined(__SYCL_DEVICE_ONLY__)\n"
        f"#define PORTKIT_DEVICE_ARCH PORTKIT_CUDA_ARCH\n#endif\n\n{versions}"
    )


def macros(language: Language, settings: Settings, is_cuda: bool, on_device: bool) -> dict[str, Macro]:
    """What the port's compiler defines, under the names that the original tests."""
    defines = [*_HOST, language.platform_macro]
    if is_cuda:
        defines += [CUDA_KEYWORDS, *language.unit_macros, f"__CUDA_ARCH_LIST__={settings.cuda_arch}"]
        defines += defined_by(language, settings, "runtime")
        defines += [f"{name}={value}" for name, value in _versions(settings).items()]
        defines += [name for name, row in language.tables().guards.items() if row.ported == language.compiler_test]
    if on_device:
        defines += [f"__CUDA_ARCH__={settings.cuda_arch}", *language.device_macros]
    return given_macros(defines)


def all_names(language: Language, settings: Settings) -> set[str]:
    """Of the macros that the compiler or a library's header may define."""
    return {*macros(language, settings, True, True), *language.tables().guards}


def defined_by(language: Language, settings: Settings, library: str) -> list[str]:
    """The macros that including one of a library's headers defines."""
    defines = [
        name for name, row in language.tables().guards.items() if library and row.library in (library, "runtime")
    ]
    versions = _versions(settings) | library_versions(library)
    return defines + [f"{name}={value}" for name, value in versions.items() if library and name[0] != "_"]


def port_predefined(draft: PortDraft) -> None:
    source, words, guards = draft.source, draft.words, draft.tables.guards
    for token in source.find({*guards, *_VERSIONS, *_ARCH} & source.vocabulary):
        name, directive = words[token], source.directive_at(token)
        if draft.is_foreign(token) or draft.is_native or name in draft.settings.keep:
            continue
        if directive and (directive.keyword in ("error", "warning") or draft.names_nvidia(token)):
            continue
        tests = "defined" in words[token - 2 : token] or (directive is not None and directive.keyword.endswith("def"))
        if name in guards:
            defines_guard = directive is not None and directive.keyword == "define" and token == directive.tokens.start
            if not (guards[name].library and (defines_guard or _guards_this_file(draft, token))):
                draft.replace(token, guards[name].ported, "macro")
        elif name in _VERSIONS and tests and words[token - 1] in ("defined", "(", ""):
            draft.replace(
                token, draft.language.compiler_test if name[0] == "_" else draft.language.runtime_test, "macro"
            )
        else:
            draft.replace(token, _ARCH[name] if name in _ARCH else _VERSIONS[name], "macro")
            draft.need(header_name(draft.settings), token)


def _guards_this_file(draft: PortDraft, token: int) -> bool:
    """`#ifndef X` and then `#define X`: a local header whose guard happens to be one of CUDA's."""
    return (
        draft.words[token + 1 : token + 3] == ["", draft.words[token]]
        and draft.source.directives[0].tokens.start == token
    )
