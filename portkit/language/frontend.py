"""Turns a spec into the tile IR."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, f32, f64, i64
from portkit.ir.formulas import Name
from portkit.language.assembly import assemble, loaded_tensors, stored_tensors
from portkit.language.builder import Builder
from portkit.language.coded_tensors import close_coded, open_coded
from portkit.language.function_constants import function_of, is_token
from portkit.language.output_dtypes import require_lossless_outputs
from portkit.language.sizes import Multiple, canonical, exact_quotient, reconciling_multiple, substitute
from portkit.language.spec import ScalarParameter, Spec, TensorParameter
from portkit.language.statements import Tracer
from portkit.language.tile_independence import require_tile_independence
from portkit.language.values import AxesClash, Known
from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError
from portkit.support.nesting import refusing_deep_nesting


def build_program(spec: Spec, dtypes: Mapping[str, DType], constants: Mapping[str, int | bool]) -> ir.Program:
    """`dtypes` has every tensor parameter's; `constants` has the `bool` and `Const[int]` parameters."""
    with refusing_deep_nesting(spec.name, spec.location):
        program = _traced(spec, dtypes, constants)
        require_tile_independence(program)
    return program


def _traced(spec: Spec, dtypes: Mapping[str, DType], constants: Mapping[str, int | bool]) -> ir.Program:
    """A spec that pairs `x[:n // 2]` with `x[n // 2:]` comes to require an even `n`, as it would in NumPy."""
    multiples: dict[Multiple, Location | None] = {}
    while True:
        try:
            return _trace(spec, dtypes, constants, multiples)
        except AxesClash as error:
            sizes = [axis.size for axis in error.axes if isinstance(axis, ir.WholeAxis)]
            multiple = reconciling_multiple(*sizes) if len(sizes) == 2 else None
            if multiple is None or multiple in multiples:
                raise
            multiples[multiple] = error.diagnostic.location


def _function(scalar: ScalarParameter, token: int) -> Any:
    if not is_token(token):
        help = "give it a default, or pass it a @pk.inline function or one of pk's"
        raise SpecError(f"`{scalar.name}` needs a function", help, scalar.location)
    return function_of(token)


def _as_seen(
    builder: Builder, parameter: TensorParameter, tensor: ir.Tensor, fixed: Mapping[str, int]
) -> ir.Tensor | None:
    if parameter.presence and not fixed[parameter.presence]:
        return None
    if not parameter.coding:
        return tensor
    length, builder.location = canonical(substitute(parameter.length, fixed)), parameter.location
    if parameter.coding.bits < 8 and exact_quotient(length, 2) is None:
        builder.require_multiple(length, 2, f"two elements of {parameter.coding} share each byte")
    seen = replace(tensor, dtype=parameter.coding.decoded, shape=(*tensor.shape[:-1], length)[: len(tensor.shape)])
    open_coded(builder, tensor, seen, parameter.coding)
    return seen


def _trace(
    spec: Spec,
    dtypes: Mapping[str, DType],
    constants: Mapping[str, int | bool],
    multiples: Mapping[Multiple, Location | None],
) -> ir.Program:
    fixed = {
        scalar.name: (bool if scalar.kind == "bool" else int)(constants[scalar.name])
        for scalar in spec.scalars
        if scalar.is_compile_time
    }
    tensors = [
        ir.Tensor(
            tensor.name,
            dtypes[tensor.name],
            tuple(canonical(substitute(size, fixed)) for size in tensor.shape),
            tensor.role,
        )
        for tensor in spec.tensors
    ]
    scalars = {
        scalar.name: f64 if scalar.kind == "float" else i64 for scalar in spec.scalars if scalar.name not in fixed
    }
    arguments: dict[str, Any] = {tensor.name: tensor for tensor in tensors} | fixed
    arguments |= {name: Known(Name(name), float if dtype == f64 else int) for name, dtype in scalars.items()}
    first_float = next((tensor.dtype.compute for tensor in tensors if tensor.dtype.is_float), f32)
    never_negative = {size for tensor in tensors for size in tensor.shape if not isinstance(size, int)}
    builder = Builder(spec.constants, first_float, {*never_negative, *map(Name, spec.sizes)}, {*arguments, *spec.sizes})
    for multiple, builder.location in multiples.items():
        builder.require_multiple(*multiple)
    arguments |= {one.name: _as_seen(builder, one, x, fixed) for one, x in zip(spec.tensors, tensors, strict=True)}
    arguments |= {one.name: _function(one, fixed[one.name]) for one in spec.scalars if one.is_function}
    tracer = Tracer(builder, spec.source, arguments)
    tracer.outputs = [tensor.name for tensor in tensors if tensor.role == "output"]
    tracer.run_function()
    close_coded(builder)
    require_lossless_outputs(spec, builder)
    grids = assemble(builder)
    used = {tensor for grid in grids for tensor in loaded_tensors(grid.body) | stored_tensors(grid.body)}
    return ir.Program(
        spec.name,
        (*tensors, *(tensor for tensor in builder.scratch if tensor in used)),
        spec.sizes,
        tuple(scalars.items()),
        grids,
        tuple(dict.fromkeys(builder.requirements)),
        tuple(fixed.items()),
    )
