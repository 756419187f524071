"""Fills the templates: the kernels, the helpers that they call, and a launcher that checks its arguments."""

import functools
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2

from portkit.backends.protocol import Job
from portkit.backends.triton.arguments import python, tensor_key
from portkit.backends.triton.ascend.cores import is_ascend
from portkit.backends.triton.lines import Names
from portkit.backends.triton.operands import tuple_text
from portkit.backends.triton.plan import Plan, variables_of
from portkit.ir import nodes as ir
from portkit.ir.formulas import Apply, Formula, Name, apply, names_in
from portkit.support.templating import template_environment
from portkit.support.wrapping import wrap_python

_HELPER_CALL = re.compile(r"(?<![\w.])_(\w+)\b")
_INVERSES = {"+": "-", "-": "+", "*": "//", "//": "*"}


@dataclass(frozen=True)
class _Tensor:
    name: str
    dtype: str
    rank: int
    shape: str
    is_output: bool
    # The launcher can allocate it, since the inputs and scalars give its shape.
    optional: bool


def render(jobs: Sequence[Job], plans: Sequence[Plan]) -> str:
    program, variables = jobs[0].program, variables_of(jobs[0].program)
    parameters = [tensor for tensor in program.tensors if tensor.role != "scratch"]
    scalars = {name: "float" if dtype.is_float else "int" for name, dtype in program.scalars}
    sizes = _solve([tensor for tensor in parameters if tensor.role != "output"], set(scalars), variables)
    optional = all(name in sizes or name in scalars for name in program.sizes)
    if not optional:
        sizes |= _solve(parameters, {*scalars, *sizes}, variables)
    scalars |= {name: "int" for name in program.sizes if name not in sizes}
    tensors = [
        _Tensor(
            variables[tensor_key(tensor.name)],
            tensor.dtype.array_name,
            len(tensor.shape),
            tuple_text([python(size, variables) for size in tensor.shape]),
            tensor.role == "output",
            optional and tensor.role == "output",
        )
        for tensor in parameters
    ]
    templates, for_ascend = _templates(), is_ascend(jobs[0].profile)
    code = templates.get_template("kernels.py.j2").render(plans=plans, variables=list(variables.values()))
    code += templates.get_template("launcher.py.j2").render(
        name=Names(launch.name for plan in plans for launch in plan.launches)(program.name),
        plans=plans,
        device="npu" if for_ascend else "cuda",
        variables=list(variables.values()),
        tensors=tensors,
        scalars={variables[name]: kind for name, kind in scalars.items()},
        sizes={variables[name]: text for name, text in sizes.items()},
        requirements=[python(requirement.condition, variables) for requirement in program.requirements],
        literals=_literals,
    )
    helpers = _helpers(code, for_ascend)
    module = templates.get_template("module.py.j2").render(
        program=program,
        profile=jobs[0].profile,
        is_ascend=for_ascend,
        helpers=helpers,
        code=code,
        everything="".join(helpers) + code,
    )
    return wrap_python(module)


def _literals(message: str) -> list[str]:
    """String literals that Python joins to `message`, each short enough that its line is never broken."""
    return [repr(part) for part in textwrap.wrap(message, 80, drop_whitespace=False)]


@functools.cache
def _templates() -> jinja2.Environment:
    return template_environment("triton")


def _helpers(code: str, for_ascend: bool) -> list[str]:
    """The helpers that `code` calls, and those that they do, each after the ones it needs."""
    files = ["helpers.py.j2", *["ascend_helpers.py.j2"] * for_ascend]
    macros = {name: macro for file in files for name, macro in vars(_templates().get_template(file).module).items()}
    found: dict[str, str] = {}

    def collect(text: str, within: str) -> None:
        for name in _HELPER_CALL.findall(text):
            if name != within and name not in found and name in macros:
                helper = str(macros[name]())
                collect(helper, name)
                found[name] = helper

    collect(code, "")
    return list(found.values())


def _solve(tensors: Sequence[ir.Tensor], known: set[str], variables: Mapping[str, str]) -> dict[str, str]:
    """Python for each size that the shapes of `tensors` give. The launcher then checks every axis."""
    axes = [
        (size, Name(f"{variables[tensor_key(tensor.name)]}.shape[{axis}]"))
        for tensor in tensors
        for axis, size in enumerate(tensor.shape)
    ]
    # A quotient leaves its dividend in doubt, so it is the last resort.
    axes.sort(key=lambda axis: (not isinstance(axis[0], Name), "//" in str(axis[0])))
    spelling = {**variables, **{length.name: length.name for _, length in axes}}
    solved: dict[str, str] = {}
    while solutions := [
        (unknown[0], solution)
        for size, length in axes
        if len(unknown := [name for name in names_in(size) if name not in known and name not in solved]) == 1
        and (solution := _isolate(size, unknown[0], length)) is not None
    ]:
        solved[solutions[0][0]] = python(solutions[0][1], spelling)
    return solved


def _isolate(formula: Formula, name: str, value: Formula) -> Formula | None:
    """What `name` is, if `formula` is `value`."""
    if not isinstance(formula, Apply):
        return value
    if formula.operator not in _INVERSES:
        return None
    left, right = formula.operands
    if name not in names_in(left) and formula.operator in ("+", "*"):
        left, right = right, left
    if name in names_in(right):
        is_subtracted = formula.operator == "-" and name not in names_in(left)
        return _isolate(right, name, apply("-", left, value)) if is_subtracted else None
    if formula.operator == "*":
        right = apply("max", right, 1)
    return _isolate(left, name, apply(_INVERSES[formula.operator], value, right))
