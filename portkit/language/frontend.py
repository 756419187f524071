"""Turns a spec into the tile IR."""

from collections.abc import Mapping
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, f32, f64, i64
from portkit.ir.formulas import Name
from portkit.language.assembly import assemble, loaded_tensors, stored_tensors
from portkit.language.builder import Builder
from portkit.language.output_dtypes import require_lossless_outputs
from portkit.language.sizes import canonical, substitute
from portkit.language.spec import Spec
from portkit.language.statements import Tracer
from portkit.language.tile_independence import require_tile_independence
from portkit.language.values import Known
from portkit.support.nesting import refusing_deep_nesting


def build_program(spec: Spec, dtypes: Mapping[str, DType], constants: Mapping[str, int | bool]) -> ir.Program:
    """`dtypes` has every tensor parameter's; `constants` has the `bool` and `Const[int]` parameters."""
    with refusing_deep_nesting(spec.name, spec.location):
        program = _trace(spec, dtypes, constants)
        require_tile_independence(program)
    return program


def _trace(spec: Spec, dtypes: Mapping[str, DType], constants: Mapping[str, int | bool]) -> ir.Program:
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
    tracer = Tracer(builder, spec.source, arguments)
    tracer.outputs = [tensor.name for tensor in tensors if tensor.role == "output"]
    tracer.run_function()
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
