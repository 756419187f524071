"""The headers and libraries of a toolkit for SYCL."""

import re

from portkit.backends.toolchains.sycl import SyclToolchain
from portkit.support.atomic import Link
from portkit.support.templating import template_environment
from portkit.toolkit.headers import host_headers
from portkit.toolkit.libraries import RUNTIME, Libraries, calls_library, standing_for
from portkit.toolkit.settings import Toolkit
from portkit.toolkit.sycl.math_libraries import math_libraries
from portkit.translators.sycl.tables import tables

__all__ = ["headers", "libraries", "tables"]

# In the order in which they need each other.
_DECLARING = ("errors", "runtime", "memory", "device", "graphs", "arrays", "graph_nodes")
_AT_FILE_SCOPE = re.compile(
    r"^\#define[ ]PK_\w+\(define\)(?:.*\\\n)*.*$ | ^\#define[ ]PK_ENUMERATOR\(.* | ^\#undef[ ]PK_ENUMERATOR$"
    r"| ^(?P<kind>enum|struct)[ ](?P<tag>pk_\w+)(?P<body>[^\n]*;$|(?s:.*?)^\};)"
    r"| ^using[ ](?P<alias>pk_\w+)[ ]=[ ](?P<meaning>.*);$"
    r"| ^(?:constexpr|inline[ ]const)[ ](?P<type>\w+)[ ](?P<constants>pk_\w+[ ]=.*);$",
    re.MULTILINE | re.VERBOSE,
)
# What icpx's own link would add.
_INTEL_RUNTIME = ("libsycl.so", "libsycl-devicelib-host.a", "libsvml.a", "libirng.a", "libimf.so", "libirc.a")
# A project often links these and calls none. The first two stay empty only where there is no oneMKL.
_NOT_PORTED = ("cublas", "cufft", "cublasLt", "cusparse", "cusolver", "nvrtc")


def headers(toolkit: Toolkit) -> dict[str, bytes | Link]:
    texts = [tables().text(name) for name in ("portkit_errors.h", *(f"portkit_sycl_{part}.h" for part in _DECLARING))]
    declarations = [_in_c(found) for text in texts for found in _AT_FILE_SCOPE.finditer(text)]
    types = template_environment("toolkit").get_template("sycl_types.h.j2").render(declarations=declarations)
    return dict(host_headers(toolkit, tables(), types, (), lambda name: False))


def libraries(toolkit: Toolkit) -> Libraries:
    toolchain, folder = SyclToolchain(toolkit.compiler, toolkit.is_unpacked), toolkit.compiler_root / "lib"
    runtime = [folder / name for name in _INTEL_RUNTIME if (folder / name).exists()]
    files = standing_for(toolkit, dict.fromkeys(RUNTIME, runtime) | dict.fromkeys(_NOT_PORTED, ()))
    files |= calls_library(toolkit, toolchain.command(), toolchain.env, toolchain.identity)
    files |= math_libraries(toolkit, toolchain, runtime)
    return Libraries(files, [folder, *(path.parent for path in toolchain.libraries.mkl_files()[:1])])


def _in_c(found: re.Match[str]) -> str:
    """A type or a constant of the compatibility headers, for a compiler that cannot read SYCL's own."""
    kind, tag, body, meaning = found["kind"], found["tag"], found["body"], found["meaning"]
    if kind and body.startswith("::"):  # Of a namespace.
        return ""
    if kind == "struct" and (body == ";" or "::" in body or "_st" in body.partition("{")[0]):
        return f"typedef struct {tag} {tag};"
    if kind:
        return f"typedef {kind} {tag} {body[body.index('{') : -1]} {tag};"
    if meaning:
        name = found["alias"]
        return f"typedef {meaning.replace('(*)', f'(*{name})') if '(*)' in meaning else f'{meaning} {name}'};"
    if found["constants"]:
        pairs = re.findall(r"(\w+) = (?:reinterpret_cast<\w+>)?([^,]+)", found["constants"])
        return "\n".join(f"#define {name} (({found['type']}){value})" for name, value in pairs)
    return found[0]
