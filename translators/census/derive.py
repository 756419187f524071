"""Works out data/cases.tsv and porting/device_names.tsv from CUDA's own headers. It needs nvcc, and no GPU.

    python -m portkit.translators.census.derive

Each function gets cases from its signature, and each type from its members. data/written.tsv has those that a
signature cannot give. What nvcc then rejects is left out.
"""

import itertools
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import click

from portkit.backends.hip.executor.tools import scratch_folder
from portkit.backends.toolchains import cuda
from portkit.support.errors import CompileError
from portkit.translators.census.cases import DATA, SIDES, Case, Operand, read_cases
from portkit.translators.census.declarations import (
    ARCH,
    CONVERSION,
    Declarations,
    Function,
    Parameter,
    Type,
    read_declarations,
)
from portkit.translators.census.operands import SCALARS, is_floating, layout
from portkit.translators.census.programs import NVCC_FLAG, Batch, batches, blamed
from portkit.translators.porting import device_names

T = TypeVar("T")
# These need hardware that no target has, so they get no case, and translators refuse them.
_UNPORTABLE = re.compile(r"\w*(?:cluster|Cluster)\w*|__barrier_sync\w*|__is(?:Grid)?Constant")
# What stands for a parameter that cannot take just any value, by its function's name and its own.
_ARGUMENTS = {
    (r"__\w+_sync", "mask"): ("~0u",),
    (r"__shfl\w+", "width"): ("32", "8"),
    (r"__nv_cvt_\w+e8m0\w*", "rounding"): ("cudaRoundZero", "cudaRoundPosInf"),
    (r"__nv_cvt_\w+fp[46]\w*", "rounding"): ("cudaRoundNearest", "cudaRoundZero"),
}
_DOMAINS = {
    (r"__shfl\w+", "srcLane|delta|laneMask"): "count",
    (r"__fns", "base"): "lane",
    (r"__fns", "offset"): "offset",
    (r"[jy]nf?", "n"): "order",
}
_MIXES = (
    ("int",),
    ("__half",),
    ("float", "double"),
    ("float", "int"),
    ("int", "float"),
    ("double", "int"),
    ("short", "short"),
)
_OPERATORS = ("+", "-", "*", "/", "<", "<=", "==")
_INTEGERS = [name for name, dtype in SCALARS.items() if dtype.kind in "iu"]


def derive(declared: Declarations) -> Iterator[Case]:
    written = read_cases(DATA / "written.tsv")
    skipped = {case.name for case in written}
    enumerations = {one.name: one.enumerators for one in declared.types if one.enumerators}
    for function in declared.functions:
        if function.name not in skipped and not _UNPORTABLE.fullmatch(function.name):
            for case in _calls(function, enumerations):
                yield case
                yield from _other_arguments(function, case)
    named = {one.name: one for one in declared.types if one.name}
    for type in declared.types:
        yield from (Case(type.part, name, SIDES, (), f"int({type.name}({name}))") for name in type.enumerators)
        if not type.enumerators:
            yield from _facts(type, named)
    yield from (Case(part, name, ("device",), (), name) for name, part in declared.constants.items())
    yield from _mixed_arithmetic()
    yield from _language()
    yield from written
    for name in declared.errors:
        body = f"make_uint3({name}, hash(cudaGetErrorName({name})), hash(cudaGetErrorString({name})))"
        yield Case("runtime", name, ("host",), (), body)


def _calls(function: Function, enumerations: dict[str, tuple[str, ...]]) -> Iterator[Case]:
    """One for each choice of constant arguments, and each thing that the call returns or changes."""
    has_object = function.owner and function.name != function.owner
    this = Parameter(function.owner, "this", False, function.name != CONVERSION, False)
    parameters = [this, *function.parameters] if has_object else list(function.parameters)
    while parameters:
        constants = [_lookup(_ARGUMENTS, function, one) or enumerations.get(one.type) or ("",) for one in parameters]
        is_shareable = re.fullmatch("atomic[A-Za-z]+", function.name) and parameters[0].type not in ("float2", "float4")
        spaces = ("global", "shared") if is_shareable else ("global",)
        for chosen, space in itertools.product(itertools.product(*constants), spaces):
            yield from _call(function, parameters, chosen, space)
        if not parameters.pop().has_default:
            break


def _lookup(table: dict[tuple[str, str], T], function: Function, parameter: Parameter) -> T | None:
    for (name, parameter_name), found in table.items():
        if re.fullmatch(name, function.name) and re.fullmatch(parameter_name, parameter.name):
            return found
    return None


def _call(function: Function, parameters: list[Parameter], constants: tuple[str, ...], space: str) -> Iterator[Case]:
    operands: list[Operand] = []
    arguments, changed, before = list[str](), list[str](), ""
    reads_memory = re.match("atomic|__ld|__st", function.name)
    for parameter, constant in zip(parameters, constants, strict=True):
        if constant:
            arguments.append(constant)
        elif layout(parameter.type) is None:
            return
        elif function.name == "__ldg":  # It must not read what the kernel has written.
            operands.append(Operand(f"const {parameter.type}&"))
            arguments.append("&a")
        elif parameter.is_pointer and not reads_memory:
            changed.append(f"out{len(changed)}")
            arguments.append(f"&{changed[-1]}")
            before += f"{parameter.type} {changed[-1]}{{}}; "
        else:
            name = "abcd"[len(operands)]
            operands.append(Operand(parameter.type, _lookup(_DOMAINS, function, parameter) or ""))
            before += f"auto p = s.in_{space}({name}); " * parameter.is_pointer
            arguments.append("p" if parameter.is_pointer else name)
            changed += ["*p" if parameter.is_pointer else name] * parameter.is_written
    part = "atomics" if function.name.startswith("atomic") else function.part
    name = function.name if function.name.isidentifier() else parameters[0].type
    for body in _bodies(function, arguments, changed, before):
        yield Case(part, name, SIDES if function.on_host else ("device",), tuple(operands), body)


def _bodies(function: Function, arguments: list[str], changed: list[str], before: str) -> Iterator[str]:
    symbol = function.name.removeprefix("operator")
    call = f"{function.name}({', '.join(arguments)})"
    if function.is_volatile and function.name == CONVERSION:
        yield f"volatile {function.owner}& kept = a; {function.result} to = kept; return to;"
    elif function.is_volatile:
        yield f"volatile {function.owner}& kept = a; kept = b; return a;"
    elif function.name == CONVERSION:
        yield f"static_cast<{function.result}>(a)"
        yield from [f"{function.result} to = a; return to;"] * (not function.is_explicit)
    elif function.name == function.owner:
        yield call
        yield from [f"{function.owner} to = {{{', '.join(arguments)}}}; return to;"] * (not function.is_explicit)
    else:
        if symbol != function.name:
            call = f"{symbol}a" if len(arguments) == 1 else f"a{symbol}" if symbol in ("++", "--") else f"a {symbol} b"
        if function.result != "void" and symbol != "=":
            yield f"{before}return {call};" if before else call
        yield from (f"{before}{call}; return {each};" for each in changed)


def _other_arguments(function: Function, case: Case) -> Iterator[Case]:
    """Which overload a call takes depends on all that the vendor declares, and `std::` may have others."""
    types = [operand.type for operand in case.operands]
    if function.part != "math" or "double" not in types or len(function.parameters) > 3 or function.name[0] == "_":
        return
    floats = tuple(replace(one, type=one.type.replace("double", "float")) for one in case.operands)
    as_floats = replace(case, operands=floats, body=case.body.replace("double", "float"))
    forms = [case, as_floats]
    if set(types) == {"double"} and len(types) == len(function.parameters):
        forms += [replace(case, operands=tuple(map(Operand, mix))) for mix in _MIXES if len(mix) == len(types)]
    yield from forms
    yield from (replace(one, body=one.body.replace(f"{case.name}(", f"std::{case.name}(")) for one in forms)


def _facts(type: Type, named: dict[str, Type]) -> Iterator[Case]:
    """Its layout, and what each form of initialisation makes of it."""
    name = type.name
    bodies = [f"make_int2(sizeof({name}), alignof({name}))"]
    if type.alias_of:
        bodies.append(f"std::is_same<{name}, {type.alias_of}>::value")
    else:
        traits = ("aggregate", "standard_layout", "trivially_default_constructible")
        bodies.append(f"make_uchar3({', '.join(f'std::is_{trait}<{name}>::value' for trait in traits)})")
        bodies.append(f"{name} zeroed{{}}; return zeroed;")
    members = named.get(type.alias_of, type).members
    if members and not type.alias_of:
        fields = [field for _, field in members]
        offsets = " + ".join(f"(offsetof({name}, {field}) << {8 * at})" for at, field in enumerate(fields))
        numbers = ", ".join(map(str, range(1, 2 * len(fields) + 1)))
        bodies += [
            offsets,
            f"{name} first = {{3}}; return first;",
            f"{name} flat[2] = {{{numbers}}}; return flat[1];",
            f"constexpr {name} named{{.{fields[-1]} = 5}}; return named;",
            f"{name} whole{{{numbers[: 3 * len(fields) - 2]}}};"
            f" auto [{', '.join(fields)}] = whole; return {fields[-1]};",
        ]
    if members:
        bodies.append(f"{name}{{3}}")
    yield from (Case(type.part, name, SIDES, (), body) for body in bodies)


def _mixed_arithmetic() -> Iterator[Case]:
    """Most of these are ambiguous. Those that nvcc takes must mean the same in a port."""
    for (part, type), other in itertools.product((("half", "__half"), ("bfloat16", "__nv_bfloat16")), SCALARS):
        operands = (Operand(type), Operand(other))
        bodies = [f"a {symbol} b" for symbol in _OPERATORS] + ["a += b; return a;", "b += a; return b;"]
        bodies += ["a = b; return a;", "b = a; return b;", "a ? 1 : 2", "!a"][: 4 if other == type else 2]
        yield from (Case(part, type, SIDES, operands, body) for body in bodies)


def _language() -> Iterator[Case]:
    """What nvcc's output defines and C++ does not."""
    for source, target in itertools.product(("float", "double"), _INTEGERS):
        for body in (f"({target})a", f"{target} to = a; return to;"):
            yield Case("language", "cast", ("device",), (Operand(source),), body)
        yield Case("language", "cast", ("device",), (Operand(target), Operand(source)), "a += b; return a;")
    for type, count, symbol in itertools.product(_INTEGERS, ("int", "unsigned long"), ("<<", ">>")):
        for body in (f"a {symbol} b", f"a {symbol}= b; return a;"):
            yield Case("language", "shift", ("device",), (Operand(type), Operand(count, "count")), body)


def _accepted(batch: Batch) -> Iterable[Case]:
    """The cases that nvcc compiles."""
    toolchain = cuda.require()
    with scratch_folder() as folder:
        command = [*toolchain.command(ARCH), "-std=c++17", NVCC_FLAG, "-w", "-Xcudafe", "--error_limit=10000", "-ptx"]
        command += [str(batch.write(folder)), "-o", str(folder / "out")]
        done = subprocess.run(command, env=toolchain.env, capture_output=True, text=True)
    if done.returncode == 0:
        return batch.cases
    if not (rejected := blamed(batch, done.stderr)):
        raise CompileError(done.stderr[:3000])
    return _accepted(batch.without(rejected))


def _write(path: Path, columns: str, rows: Iterable[str]) -> None:
    lines = ["# Made by `python -m portkit.translators.census.derive`.", f"# {columns}", *rows, ""]
    path.write_text("\n".join(lines))


def _write_names(declared: Declarations, cases: list[Case]) -> None:
    used = {word for case in cases for word in re.findall(r"\w+", str(case))}
    gives: dict[str, set[str]] = defaultdict(set)
    aliases = {one.name: one.alias_of for one in declared.types}
    for name, written in [*((one.name, one.result) for one in declared.functions if not one.owner), *aliases.items()]:
        type = aliases.get(written) or written
        is_other = type in declared.names or type in ("", "void")
        number = "-" if type not in SCALARS else "float" if is_floating(SCALARS[type]) else "integer"
        gives[name].add("other" if is_other else number)
    single = {name: min(kinds) for name, kinds in gives.items() if len(kinds) == 1}
    rows = [
        f"{part}\t{name}\t{'yes' if name in used else 'no'}\t{single.get(name, '-')}"
        for name, part in declared.names.items()
    ]
    _write(device_names.TABLE, "part\tdevice name\twhether a case covers it\twhat it gives", sorted(rows))
    click.echo(f"{len(cases)} cases cover {len(used & declared.names.keys())} of {len(rows)} device names")


@click.command()
def main() -> None:
    declared = read_declarations()
    distinct: dict[str, Case] = {}
    for case in derive(declared):
        distinct.setdefault(str(case), case)
    wanted = sorted(distinct.values(), key=lambda case: (case.part == "runtime", case.part))
    cases = [case for batch in batches(wanted) for case in _accepted(batch)]
    _write(DATA / "cases.tsv", "part\tname\tsides\toperands\tbody", (case.row for case in cases))
    _write_names(declared, cases)


if __name__ == "__main__":
    main()
