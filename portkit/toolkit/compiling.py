"""nvcc's phases that make something of each source file. C and C++ files go to the host's compiler."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from portkit.support.errors import InputError
from portkit.toolkit.compilers import Product, host_compiler, own_host_flags
from portkit.toolkit.driver import Driver
from portkit.toolkit.options import Invocation
from portkit.toolkit.units import Unit

# By phase, with the output's suffix.
PRODUCTS: dict[str, tuple[Product, str]] = {
    **dict.fromkeys(("c", "dc", "dw"), ("object", ".o")),
    **{phase: ("module", f".{phase}") for phase in ("cubin", "fatbin", "ptx")},
    **dict.fromkeys(("E", "M", "MM"), ("text", "")),
}
HOST_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
_LANGUAGES = {".cu": "cu", ".c": "c"} | dict.fromkeys(HOST_SUFFIXES, "c++")
_LINKED = (".o", ".obj", ".a", ".lib", ".so", ".lo")


def language_of(driver: Driver, name: str) -> str:
    """Empty for what goes to the linker."""
    if name.endswith(_LINKED) or ".so." in os.path.basename(name):
        return ""
    language = driver.invocation.last("x") or _LANGUAGES.get(name[name.rfind(".") :])
    if not language:
        raise InputError(f"nvcc does not know what to do with {name}", "name its language with -x")
    # Builds ask the host's compiler for its version by naming a C file that is not there.
    is_missing = language == "cu" and not (name == "-" or os.path.exists(name) or driver.is_dry)
    if is_missing or os.path.isdir(name):
        raise InputError(f"there is no file {name}")
    return language


def compile_source(driver: Driver, source: str, language: str) -> None:
    invocation, phase = driver.invocation, driver.invocation.phase
    product, suffix = PRODUCTS[phase]
    output, lists_only = driver.output(suffix and Path(source).stem + suffix), phase in ("M", "MM")
    built_file = output if suffix else os.path.join(invocation.last("odir"), f"{Path(source).stem}.o")
    listing = invocation.last("MF") or (output if lists_only else f"{os.path.splitext(built_file)[0]}.d")
    targets = invocation.all("MT") if invocation.is_for_host else invocation.all("MT")[-1:]
    target, lists = " ".join(targets) or _escaped(built_file), lists_only or invocation.has("MD", "MMD")
    if language != "cu":
        flags = ["-c" if suffix else f"-{phase}", *(f"-{name}" for name in ("MD", "MMD", "MP") if invocation.has(name))]
        flags += ["-MT", target, "-MF", listing or "-"] if lists else []
        _compile_for_host(driver, source, language, [*flags, *(["-o", output] if output and not lists_only else [])])
    elif unit := _unit(driver, source):
        built = unit.build(product, output)
        if not lists_only:
            driver.write(output, built.content)
        if lists:
            leaves_system_out = phase == "MM" or invocation.has("MMD")
            headers = [file for file in unit.headers(built) if not (leaves_system_out and unit.is_system(file))]
            driver.write(listing, _rule(target, source, headers, invocation))


def object_to_link(driver: Driver, source: str, language: str, number: int) -> str:
    output = str(driver.scratch / f"{number}_{Path(source).stem}.o")
    if language != "cu":
        _compile_for_host(driver, source, language, ["-c", "-o", output])
        if not (driver.is_dry or os.path.exists(output)):
            raise InputError(f"the host's compiler made no object of {source}")
    elif unit := _unit(driver, source):
        driver.write(output, unit.build("object").content)
    return output


def _unit(driver: Driver, source: str) -> Unit | None:
    toolkit = driver.toolkit
    # CMake reads the usual architecture from this line.
    arch = f"compute_{driver.invocation.cuda_arch(toolkit.cuda_arch) // 10}"
    driver.say(shlex.join(["portkit", *toolkit.options(), "-arch", arch, source]))
    if driver.is_dry:
        return None
    if not os.path.isfile(source):  # Such as /dev/null, with which builds ask about the compiler.
        text = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        source = str(driver.scratch / "input.cu")
        Path(source).write_bytes(text)
    return Unit(toolkit, driver.stamp, driver.invocation, source)


def _compile_for_host(driver: Driver, source: str, language: str, more: Sequence[str]) -> None:
    invocation = driver.invocation
    flags = [*invocation.macros, *own_host_flags(invocation), *invocation.all("Xcompiler")]
    for name in ("I", "isystem", "include"):
        flags += [word for value in invocation.all(name) for word in (f"-{name}", value)]
    flags += ["-isystem", str(driver.toolkit.include), *["-w"] * invocation.has("w")]
    flags += [f"-std={name}" for name in invocation.all("std") if ("++" in name) == (language == "c++")]
    flags += ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] * invocation.has_own_default_streams
    driver.call(host_compiler(invocation, language), *flags, *more, "-x", language, source)


def _rule(target: str, source: str, files: Sequence[str], invocation: Invocation) -> bytes:
    """In the layout of nvcc's own, which FindCUDA depends on."""
    headers = list(map(_escaped, files))
    rule = f"{target} : " + " \\\n    ".join([_escaped(source), *headers])
    return os.fsencode("\n".join([rule, *(f"\n{header}:" for header in headers if invocation.has("MP")), ""]))


def _escaped(name: str) -> str:
    return name.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#")
