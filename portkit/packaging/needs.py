"""The calls that a wheel must serve: those that the author has stated or tuned, and what follows from them."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from portkit.benchmarking.workloads import Workload, workloads_of
from portkit.checking.recipes import case_options, dtype_of_option
from portkit.checking.trials import Flavour
from portkit.differentiation.derive import float_inputs
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DTYPES, DType, bf16, f16, f32, i32, i64
from portkit.ir.variant import Geometry, dense
from portkit.language.spec import Spec
from portkit.loading.backwards import derived_backward
from portkit.packaging.project import Project
from portkit.profiles.tables import suggestion
from portkit.runtime.binding import program_for
from portkit.runtime.derived import Derived
from portkit.runtime.kernel import Kernel
from portkit.runtime.locks import lock
from portkit.runtime.locks.digest import program_digest
from portkit.runtime.sizes import size_of
from portkit.support.errors import InputError, PortkitError, SpecError

_TYPICAL_SIZE = 128
# Every combination of up to this many `bool` parameters is shipped. Of more, each is flipped alone.
_MOST_FLAGS = 4


@dataclass(frozen=True)
class Need:
    kernel: Kernel
    program: ir.Program
    geometries: tuple[Geometry, ...]
    values: Mapping[str, int | float]
    # False where the sizes are only an example, and none is to be favoured.
    is_shape: bool

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(tensor.dtype for tensor in self.program.tensors[: len(self.geometries)])


def parse_dtype(name: object) -> DType:
    if dtype := dtype_of_option(name):
        return dtype
    raise InputError(f"there is no dtype {name!r}", f"choose from {', '.join(DTYPES)}")


def shipped_needs(source: str, kernel: Kernel, rows: Sequence[Mapping[str, Any]]) -> list[Need]:
    """From `ship=` in the kernel's cases, and from its `rows` of [tool.portkit.ship]."""
    has_ships = any(case.ship for case in kernel.cases)
    workloads = workloads_of(source, kernel, (), {}, {}) if has_ships else []
    workloads += [_row_workload(source, kernel, row) for row in rows]
    return [_need(kernel, workload) for workload in workloads]


def project_flavours(project: Project, source: str, kernel: Kernel) -> tuple[Flavour, ...]:
    """What [tool.portkit] ships of a kernel, for a check."""
    names = dict.fromkeys([kernel.spec.name, source.rpartition(":")[2]])
    workloads = [_row_workload(source, kernel, row) for name in names for row in project.ship.get(name, ())]
    flavours = [Flavour(one.dtype, numbers=one.numbers, dtypes=one.named_dtypes, sizes=one.sizes) for one in workloads]
    for dtype in map(parse_dtype, project.dtypes):
        # As in a build, a dtype is passed over for a kernel that does not take it.
        with contextlib.suppress(PortkitError):
            Workload(source, {}, dtype, case=0 if kernel.cases else None).recipe()
            flavours.append(Flavour(dtype))
    return tuple(flavours)


def tuned_needs(source: str, kernel: Kernel, lock_file: Path, warnings: list[str]) -> list[Need]:
    """At the shapes in the lock, whatever chip each was tuned for."""
    spec, needs = kernel.spec, []
    for record in lock.records(lock_file):
        # An entry may be from a spec that has changed since, or from a later portkit.
        with contextlib.suppress(AttributeError, LookupError, PortkitError, TypeError, ValueError):
            if lock.is_for_kernel(record, Path(spec.location.path), (spec.name, source.rpartition(":")[2])):
                dtypes = tuple(DTYPES[dtype] for dtype in record["dtypes"].split())
                values = {scalar.name: 1 if scalar.default is None else scalar.default for scalar in spec.scalars}
                values |= record["bucket"] | record.get("shape", {}) | record["constants"]
                needs.append(_dense_need(kernel, _program(spec, dtypes, values), values, is_shape=True))
                if record["spec"] != program_digest(needs[-1].program):
                    warnings.append(
                        f"{lock.NAME} has schedules for another version of {spec.name}, so their shapes "
                        "get default schedules; run `portkit tune` again"
                    )
    return needs


def unstated_needs(source: str, kernel: Kernel, dtypes: Sequence[DType]) -> list[Need]:
    """For a kernel of which nothing is stated: as its case has it, and in `dtypes` or else the usual three."""
    cases = range(len(kernel.cases)) if kernel.cases else [None]
    usual = [_need(kernel, Workload(source, {}, _usual_dtype(kernel, case), case=case)) for case in cases]
    if not kernel.cases:
        # Indices are taken to be i32, and torch's are i64.
        usual += [wide for need in usual for wide in _retyped(need, i32, i64)]
    others = [other for need in usual for other in in_dtypes(need, dtypes or (f32, bf16, f16))]
    return (others or usual) if dtypes else usual + others


def in_dtypes(need: Need, dtypes: Sequence[DType]) -> list[Need]:
    """With each of `dtypes` that the spec takes in place of its first float input's."""
    free = zip(need.kernel.spec.tensors, need.dtypes, strict=True)
    usual = next((dtype for tensor, dtype in free if tensor.dtype is None and dtype.is_float), None)
    return [other for dtype in dtypes if usual for other in _retyped(need, usual, dtype)]


def with_other_flags(need: Need) -> Iterator[Need]:
    spec = need.kernel.spec
    flags = [scalar.name for scalar in spec.scalars if scalar.kind == "bool"]
    counts = range(1, len(flags) + 1 if len(flags) <= _MOST_FLAGS else 2)
    for flipped in (chosen for count in counts for chosen in itertools.combinations(flags, count)):
        values = {**need.values, **{name: not need.values[name] for name in flipped}}
        with contextlib.suppress(SpecError):
            yield replace(need, program=_program(spec, need.dtypes, values), values=values, is_shape=False)


def derived_needs(need: Need) -> Iterator[tuple[Derived, Need]]:
    """Of the backward for every float input, and of that for the first alone, as where the weights are frozen."""
    geometries = {tensor.name: one for tensor, one in zip(need.program.tensors, need.geometries, strict=False)}
    shapes, floats = {name: one.shape for name, one in geometries.items()}, float_inputs(need.program)
    for wanted in dict.fromkeys([floats, floats[:1]]):
        if derived := derived_backward(need.kernel, need.program, wanted):
            first = len(derived.counterparts) - len(wanted) - len(derived.kept)
            layouts = [dense(shapes[name]) for name in derived.counterparts]
            layouts[first : first + len(derived.kept)] = [geometries[name] for name in derived.kept]
            values = derived.sizes(need.values, shapes)
            yield derived, Need(derived.kernel, derived.own_program, tuple(layouts), values, need.is_shape)


def _retyped(need: Need, old: DType, new: DType) -> Iterator[Need]:
    spec = need.kernel.spec
    dtypes = tuple(
        new if dtype == old and tensor.dtype is None else dtype
        for tensor, dtype in zip(spec.tensors, need.dtypes, strict=True)
    )
    if spec.tensors[0].role != "output":
        dtypes = tuple(
            dtypes[0] if tensor.role == "output" and tensor.dtype is None else dtype
            for tensor, dtype in zip(spec.tensors, dtypes, strict=True)
        )
    with contextlib.suppress(SpecError):
        yield replace(need, program=_program(spec, dtypes, need.values), is_shape=False)


def _program(spec: Spec, dtypes: tuple[DType, ...], values: Mapping[str, Any]) -> ir.Program:
    return program_for(spec, dtypes, tuple((one.name, values[one.name]) for one in spec.scalars if one.is_compile_time))


def _usual_dtype(kernel: Kernel, case: int | None) -> DType:
    return parse_dtype("f32" if case is None else case_options(kernel.cases[case]).get("dtype", "f32"))


def _row_workload(source: str, kernel: Kernel, row: Mapping[str, Any]) -> Workload:
    spec, case = kernel.spec, 0 if kernel.cases else None
    tensors, scalars = [tensor.name for tensor in spec.tensors], [scalar.name for scalar in spec.scalars]
    sizes = [*spec.sizes, *(case_options(kernel.cases[0]) if kernel.cases else ())]
    dtype = parse_dtype(row["dtype"]) if "dtype" in row else _usual_dtype(kernel, case)
    named = {name: parse_dtype(x) for name, x in row.items() if name in tensors and isinstance(x, str)}
    numbers = {name: x for name, x in row.items() if name not in named and name != "dtype"}
    for name, value in numbers.items():
        place = f"`{name}` of {spec.name} under [tool.portkit.ship]"
        if name not in (*sizes, *scalars, *tensors):
            raise InputError(f"{place} is no size, scalar or tensor", suggestion(name, [*sizes, *scalars, *tensors]))
        if not _is_fit(spec, name, value, sizes):
            raise InputError(f"{place} is {value!r}", "give a size or scalar a value of its type, and a tensor a dtype")
    if numbers.keys() & {*sizes} - {*scalars}:
        return workloads_of(source, kernel, [dtype], named, numbers)[0]
    return Workload(source, {}, dtype, numbers, named, case)


def _is_fit(spec: Spec, name: str, value: object, options: Sequence[str]) -> bool:
    kind = next((scalar.kind for scalar in spec.scalars if scalar.name == name), None)
    if kind:
        return type(value) in {"bool": (bool,), "float": (int, float)}.get(kind, (int,))
    return type(value) is int and value > 0 if name in spec.sizes else name in options


def _need(kernel: Kernel, workload: Workload) -> Need:
    spec = kernel.spec
    if workload.sizes:
        call = workload.call()
        return Need(kernel, call.program, tuple(call.geometries), call.values, is_shape=True)
    for scalar in spec.scalars if workload.case is None else ():
        if scalar.kind == "const" and scalar.default is None and scalar.name not in workload.numbers:
            raise InputError(
                f"`{scalar.name}` of {spec.name} is fixed at compile time, and no value of it is shipped",
                f"under [tool.portkit.ship], write {spec.name} = [{{ {scalar.name} = VALUE }}]",
                scalar.location,
            )
    recipe = workload.recipe()
    values = recipe.usual | (dict.fromkeys(spec.sizes, _TYPICAL_SIZE) if workload.case is None else {})
    return _dense_need(kernel, recipe.flow.program, values, is_shape=False)


def _dense_need(kernel: Kernel, program: ir.Program, values: Mapping[str, int | float], *, is_shape: bool) -> Need:
    shapes = ([max(size_of(size, values), 0) for size in one.shape] for one in program.tensors if one.role != "scratch")
    return Need(kernel, program, tuple(map(dense, shapes)), values, is_shape)
