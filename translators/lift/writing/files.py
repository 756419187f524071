"""Files of lifted kernels: as specs, and as the Triton that they render to."""

import ast
from collections.abc import Sequence

from portkit.backends.protocol import Job, backend
from portkit.backends.triton.modules import import_source
from portkit.compiler.schedule import Schedule
from portkit.ir.nodes import Program
from portkit.profiles import choose_profile
from portkit.runtime.default_variants import fast_variant, general_variant, typed_program
from portkit.runtime.kernel import Kernel
from portkit.translators.lift.writing.helpers import helpers_for, names_in


def spec_text(title: str, functions: Sequence[str]) -> str:
    parts = [*helpers_for("\n".join(functions)), *functions]
    imports = "import math\n\n" * ("math" in names_in("\n".join(parts)))
    head = f'"""{title}"""\n\n{imports}import portkit as pk\nfrom portkit import Tensor'
    return "\n\n\n".join([head, *parts]).replace("Tensor\n\n\nFLT_MAX", "Tensor\n\nFLT_MAX") + "\n"


def quotable(text: str) -> str:
    """For a docstring."""
    return text.replace("\\", "/").replace('"', "'")


def load(text: str) -> dict[str, Kernel]:
    return {name: value for name, value in vars(import_source(text)).items() if isinstance(value, Kernel)}


def compiled(kernel: Kernel) -> Program:
    constants = {each.name: each.default or False for each in kernel.spec.scalars if each.is_compile_time}
    return typed_program(
        kernel.spec, None, {}, {name: value for name, value in constants.items() if isinstance(value, int)}
    )


def triton_of(kernel: Kernel) -> str:
    """A whole module, whose launcher has the spec's assumptions in a comment."""
    program, profile = compiled(kernel), choose_profile("triton")
    variants = fast_variant(program, {}), general_variant(program)
    text = backend("triton").render([Job(program, variant, profile, Schedule()) for variant in variants])
    head, launcher, rest = text.rpartition(f"\ndef {program.name}(")
    comment = "".join(f"\n# {line}".rstrip() for line in kernel.spec.doc.splitlines())
    return head + comment + launcher + rest


def triton_text(title: str, modules: Sequence[str]) -> str:
    """One module of several, with what they share said once."""
    imports: dict[str, None] = {}
    definitions: dict[str, None] = {}
    for text in modules:
        lines, (docstring, *statements) = text.splitlines(), ast.parse(text).body
        start = docstring.end_lineno
        for statement in statements:
            part, start = "\n".join(lines[start : statement.end_lineno]).strip("\n"), statement.end_lineno
            (imports if isinstance(statement, ast.Import | ast.ImportFrom) else definitions)[part] = None
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return "\n\n\n".join([f'"""{title}"""\n\n' + "\n".join(ordered).replace("math\n", "math\n\n"), *definitions]) + "\n"
