"""Fills the templates: one C++ file from one or more launch plans."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from portkit.backends.cpp.launchers import Launcher
from portkit.backends.cpp.printer import Printer, type_name
from portkit.backends.protocol import Job
from portkit.compiler.symbolic.names import identifier
from portkit.compiler.thread import statements as st
from portkit.compiler.thread.launches import Launch, LaunchPlan
from portkit.ir.nodes import Program
from portkit.support.templating import template_environment
from portkit.support.wrapping import wrap_cpp

_PORTABLE_HELPERS = ("cpp/numbers.j2", "cpp/narrow_floats.j2", "cpp/memory.j2")


@dataclass(frozen=True)
class Dialect:
    """How one target's C++ differs, beyond its folder of templates."""

    name: str
    # What a function that kernels call is declared with.
    device_function: str
    # Where the math functions are, if not at global scope.
    math_namespace: str | None
    # Its helper templates, whose macros replace the portable ones of the same names.
    helpers: tuple[str, ...]


@functools.cache
def _environment(dialect: Dialect) -> jinja2.Environment:
    environment = template_environment()
    environment.globals |= {
        "target_name": dialect.name,
        "device": dialect.device_function,
        "math": f"{dialect.math_namespace or ''}::",
        "has_matrix_instructions": _has_matrix_instructions,
    }
    environment.filters |= {"type": type_name, "kind": lambda node: type(node).__name__}
    return environment


@functools.cache
def _helper_macros(dialect: Dialect) -> dict[str, Any]:
    modules = [_environment(dialect).get_template(name).module for name in (*_PORTABLE_HELPERS, *dialect.helpers)]
    return {name: macro for module in modules for name, macro in vars(module).items() if not name.startswith("_")}


def render_source(dialect: Dialect, jobs: Sequence[Job], plans: Sequence[LaunchPlan], *, with_launcher: bool) -> str:
    environment, printer, program = _environment(dialect), Printer(dialect.math_namespace), jobs[0].program
    kernel = environment.get_template("cpp/kernel.j2")
    kernels = [kernel.render(launch=launch, emit=printer) for plan in plans for launch in plan.launches]
    launcher = ""
    if with_launcher:
        variants = [(job.variant, plan) for job, plan in zip(jobs, plans, strict=True)]
        launcher = environment.get_template("cpp/launcher.j2").render(
            name=_exported_name(program), launcher=Launcher(program), variants=variants
        )
    helpers = _helpers(dialect, printer, re.findall(r"\bpk::(\w+)", "".join([*kernels, launcher])))
    parts = {
        "helpers": helpers,
        "kernels": kernels,
        "launcher": launcher,
        "has_matrix_calls": bool(printer.matrix_calls),
    }
    return wrap_cpp(environment.get_template("cpp/file.j2").render(parts, program=program, profile=jobs[0].profile))


def render_companions(dialect: Dialect, job: Job, file: str, *, with_cmake: bool) -> dict[str, str]:
    """By name, the header for the rendered `file`, and the CMake files that make a library of the two."""
    name = _exported_name(job.program)
    templates = {f"{name}_{dialect.name}.h": "header"}
    if with_cmake:
        templates |= {f"{name}_{dialect.name}.cmake": "cmake_target", "CMakeLists.txt": "cmake_lists"}
    context = {"name": name, "file": file, "program": job.program, "profile": job.profile}
    return {
        path: _environment(dialect).get_template(f"cpp/{template}.j2").render(context, launcher=Launcher(job.program))
        for path, template in templates.items()
    }


def _has_matrix_instructions(launch: Launch) -> bool:
    return any(isinstance(one, st.Do) and one.call.name == "matrix" for one in st.walk(launch.body))


def _exported_name(program: Program) -> str:
    return identifier(program.name).rstrip("_")


def _helpers(dialect: Dialect, printer: Printer, called: Sequence[str]) -> list[str]:
    """The definitions of the helpers that are called, each after those that it calls."""
    macros, definitions, seen = _helper_macros(dialect), [], set()

    def include(name: str) -> None:
        if name in seen or (name not in macros and name not in printer.matrix_calls):
            return
        seen.add(name)
        call = printer.matrix_calls.get(name)
        text = str(macros[f"matrix_{call.instruction.family}"](name, call) if call else macros[name]()).strip()
        for word in re.findall(r"(?<![\w:.])\w+", re.sub(r'//.*|"[^"\n]*"', "", text)):
            include(word)
        definitions.append(text)

    for name in called:
        include(name)
    return definitions
