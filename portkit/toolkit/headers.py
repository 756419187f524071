"""CUDA's headers for the host's compiler, in which each name that a port replaces is a macro."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from portkit.support.templating import template_environment
from portkit.toolkit.settings import Toolkit
from portkit.translators.porting import predefined
from portkit.translators.porting.draft import Settings
from portkit.translators.porting.random_numbers import OTHER_NUMBERS
from portkit.translators.porting.tables import STATUS, Header, Tables, rows

CALLS_SOURCE = "portkit_calls.cpp"
# The other libraries of the tables are for device code.
_FOR_HOSTS = (
    *("runtime", "driver", "gl", "complex", "constants", "half", "nvrtc", "nvtx", "nvml"),
    *("blas", "blaslt", "rand", "fft", "sparse", "solver", "dnn"),
)
# CUDA's header for each includes those, or ROCm's would include its own in their place.
_BRINGS: dict[str, tuple[str, ...]]
_BRINGS = dict.fromkeys(("blas", "sparse", "rand", "fft"), ("cuComplex.h", "cuda_fp16.h"))
_BRINGS["blaslt"] = ("cublas_v2.h",)
_BRINGS["solver"] = ("cublas_v2.h", "cusparse.h")
_MUST_BE_ALLOWED = r'_Pragma("GCC error \"this gives other numbers than cuRAND: pass --allow random-sequence\"")'
_STATUS_TYPES = {"runtime": "cudaError_t", "driver": "CUresult", "fft": "cufftResult", "nvrtc": "nvrtcResult"}
# Within the range of HIP's errors, and above all that it uses.
_LAST_STATUS = 2047


@dataclass(frozen=True)
class _Call:
    name: str
    # Each with its default value, if any.
    parameters: list[tuple[str, str]]
    result: str

    @property
    def arguments(self) -> list[str]:
        return [re.findall(r"\w+", declaration)[-1] for declaration, _ in self.parameters]


def host_headers(
    toolkit: Toolkit, tables: Tables, types: str, inline: Collection[str], has_header: Callable[[str], bool]
) -> dict[str, bytes]:
    """`types` declares the runtime's types. C++ hosts compile the compatibility headers in `inline` themselves."""
    templates = template_environment("toolkit")
    settings = Settings(toolkit.cuda_arch, cuda_version=toolkit.cuda_version)
    calls, arch_header = [call for call in _calls() if _ported(tables, call.name)], predefined.header_name(settings)
    ported = {call.name: _ported(tables, call.name) for call in calls}
    facts = {"tables": tables, "calls": calls, "inline": inline, "ported": ported, "arch_header": arch_header}
    facts |= {"version": toolkit.cuda_version, "library_versions": predefined.library_versions}
    support = {name: tables.text(name) for name in tables.support}
    support |= {arch_header: predefined.header_text(settings), "portkit_host_types.h": types}
    needed = sorted({tables.provided[name].header for name in ported if name in tables.provided})
    support[CALLS_SOURCE] = templates.get_template("calls.cpp.j2").render(facts, needed=needed)
    macros, names = _macros(tables, inline, ported), templates.get_template("names.h.j2")
    on_host = (name for name, row in tables.names.items() if row.library == "rand")
    if "random-sequence" not in toolkit.allowed:
        macros["rand"] |= {
            name: f"{_MUST_BE_ALLOWED} {name}" for name in sorted(filter(OTHER_NUMBERS.fullmatch, on_host))
        }
    facts["has_hiprand"] = "random-sequence" in toolkit.allowed and has_header("hiprand/hiprand.h")
    for library in _FOR_HOSTS:
        guards = [name for name, row in tables.guards.items() if row.library == library]
        support[f"portkit_host_{library}.h"] = names.render(
            facts, library=library, macros=macros[library], guards=guards
        )
    files = {f"portkit/{name}": text for name, text in support.items()}
    for name in (*(name for name, _ in tables.headers if "*" not in name), *tables.compat_includes):
        header = tables.header(name) or Header((), "")
        if header.library in _FOR_HOSTS and header.ported and (header.is_compat or all(map(has_header, header.ported))):
            own = () if header.library in ("runtime", "driver") else header.ported
            brought = _BRINGS.get(header.library, ())
            files[name] = templates.get_template("header.h.j2").render(facts, header=header, brought=brought, own=own)
    return {name: text.encode() for name, text in files.items()}


def for_device_code(tables: Tables) -> list[str]:
    """The headers that the host's compiler cannot read. Every one of Thrust's starts with its configuration."""
    names = [*(name for name, _ in tables.headers if "*" not in name), *tables.compat_includes]
    headers = {name: tables.header(name) for name in (*names, "thrust/detail/config.h", "cub/cub.cuh")}
    return [name for name, header in headers.items() if header and header.ported and header.library not in _FOR_HOSTS]


def opaque_types(tables: Tables) -> dict[str, str]:
    """The structures behind handles, which code declares so as not to include CUDA's headers."""
    return {name: _ported(tables, name) for name in ("CUstream_st", "CUevent_st")}


def _ported(tables: Tables, name: str) -> str:
    if name in tables.provided:
        return tables.provided[name].replacement
    return tables.names[name].ported if name in tables.names else ""


def _macros(tables: Tables, inline: Collection[str], calls: Collection[str]) -> dict[str, dict[str, str]]:
    """By library. A call that only the device's compatibility headers have thus stays undeclared."""
    macros: dict[str, dict[str, str]] = defaultdict(dict)
    for name in sorted(tables.plain_names.difference(calls)):
        row, provided = tables.names.get(name), tables.provided.get(name)
        library, ported = row.library if row else "runtime", _ported(tables, name)
        if provided and provided.header not in inline and not re.match(r"(?:make_)?cuda|CUDA|CU\w+_st|_*nv_", name):
            continue
        if ported and ported != name:
            macros[library][name] = ported
        elif not ported and STATUS.match(name):  # So that a switch over all of them compiles.
            kind = _STATUS_TYPES.get(library, f"cu{library}Status_t")
            macros[library][name] = f"(({kind}){_LAST_STATUS - sum('((' in text for text in macros[library].values())})"
    return macros


def _calls() -> Iterator[_Call]:
    for name, listed, result in rows(Path(__file__).with_name("data") / "calls.tsv", 3):
        parameters = [parameter.partition(" = ")[::2] for parameter in listed.split(", ") if parameter]
        yield _Call(name, parameters, result or "cudaError_t")
