"""Programs and variants for a spec when there is no call to take them from."""

import itertools
from collections.abc import Mapping

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, f32, i32
from portkit.ir.formulas import Name, names_in
from portkit.ir.variant import Range, TensorFacts, Variant, classify, dense, whole_axis_names
from portkit.language.spec import Spec
from portkit.runtime.binding import check_requirements, program_for
from portkit.runtime.sizes import size_of
from portkit.support.errors import InputError, SpecError

_TYPICAL_SIZE = 128
_MOST_GUESSES = 64


def typed_program(
    spec: Spec, usual: DType | None, named: Mapping[str, DType], constants: Mapping[str, int | bool]
) -> ir.Program:
    """Inputs that are neither pinned nor `named` are `usual`, but for the fewest that the spec needs as integers."""
    for tensor in spec.tensors:
        if tensor.dtype and named.get(tensor.name, tensor.dtype) != tensor.dtype:
            raise InputError(f"the signature of {spec.name} pins `{tensor.name}` to {tensor.dtype}", "drop its --dtype")
    fixed = {tensor.name: dtype for tensor in spec.tensors if (dtype := tensor.dtype or named.get(tensor.name))}
    inputs = [tensor.name for tensor in spec.tensors if tensor.role != "output"]
    free = [name for name in inputs if name not in fixed]
    guesses = (chosen for count in range(len(free) + 1) for chosen in itertools.combinations(reversed(free), count))
    failures = []
    for integers in itertools.islice(guesses, _MOST_GUESSES):
        dtypes = {name: i32 if name in integers else usual or f32 for name in free} | fixed
        first = dtypes[inputs[0]] if inputs else usual or f32
        try:
            return program_for(spec, tuple(dtypes.get(t.name, first) for t in spec.tensors), tuple(constants.items()))
        except SpecError as error:
            failures.append(error)
    raise failures[0]


def has_dot(program: ir.Program) -> bool:
    lets = (let for grid in program.grids for let in ir.walk(grid.body) if isinstance(let, ir.Let))
    return any(isinstance(let.expression, ir.Dot) for let in lets)


def fast_variant(program: ir.Program, sizes: Mapping[str, int]) -> Variant:
    """For dense, aligned tensors near `sizes`, and of typical sizes where it has none."""
    known = dict(program.constants) | dict(sizes)
    check_requirements([rule for rule in program.requirements if known.keys() >= {*names_in(rule.condition)}], known)
    values = dict.fromkeys((*program.sizes, *dict(program.scalars)), _TYPICAL_SIZE) | known
    shapes = [[max(0, size_of(size, values)) for size in t.shape] for t in program.tensors if t.role != "scratch"]
    variant = classify(program, [dense(shape) for shape in shapes], values)
    whole, axes = whole_axis_names(program), _axis_names(program)
    held = Range(16, 128 if has_dot(program) else 4096, 16)
    # A batch or a count of heads is taken one at a time, so nothing is gained by assuming anything of it.
    counts = {
        name
        for grid in program.grids
        for index, extent in zip(grid.indices, grid.extents, strict=True)
        if isinstance(index, ir.Value)
        for name in names_in(extent)
    }
    typical = dict.fromkeys(counts, Range(1, 1 << 30)) | dict.fromkeys(whole, held)
    integers = [
        (name, found if name in known else typical.get(name, Range(16, 1 << 30, 16)))
        for name, found in variant.integers
        if name in known or name in whole or name in axes
    ]
    return Variant(tuple(integers), variant.tensors, variant.hints)


def general_variant(program: ir.Program) -> Variant:
    """For tensors of any size and alignment whose last axis is contiguous."""
    return Variant(
        tuple((name, Range(0, 1 << 62)) for name in sorted(_axis_names(program))),
        tuple(
            (tensor.name, TensorFacts(len(tensor.shape) - 1 if tensor.shape else None))
            for tensor in program.tensors
            if tensor.role != "scratch"
        ),
    )


def _axis_names(program: ir.Program) -> set[str]:
    """The integers that cannot be negative. Any other `int` parameter may be a padding or an offset."""
    shapes = (tensor.shape for tensor in program.tensors if tensor.role != "scratch")
    return {*program.sizes, *(size.name for shape in shapes for size in shape if isinstance(size, Name))}
