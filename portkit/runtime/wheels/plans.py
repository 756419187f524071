"""Launch plans as JSON, in manifest format 1. A formula is a number, a name, or an operator and its operands."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from portkit.backends.cpp.hostplan import HostLaunch, HostPlan
from portkit.compiler.symbolic.arguments import Argument, Number, Pointer, Stride, TensorMap
from portkit.ir.dtypes import DTYPES
from portkit.ir.formulas import Apply, Formula, Name
from portkit.ir.nodes import Tensor


def plan_data(plan: HostPlan) -> dict[str, Any]:
    return {
        "tensors": [
            {"name": one.name, "dtype": one.dtype.name, "shape": _formulas_data(one.shape), "role": one.role}
            for one in plan.tensors
        ],
        "allocations": list(map(_formulas_data, plan.allocations)),
        "scalars": list(plan.scalars),
        "launches": [
            {
                "name": launch.name,
                "blocks": _formula_data(launch.blocks),
                "threads": launch.threads,
                "shared_bytes": launch.shared_bytes,
                "arguments": [_argument_data(one, plan.tensors) for one in launch.arguments],
            }
            for launch in plan.launches
        ],
    }


def read_plan(data: Mapping[str, Any]) -> HostPlan:
    tensors = tuple(
        Tensor(one["name"], DTYPES[one["dtype"]], _formulas(one["shape"]), one["role"]) for one in data["tensors"]
    )
    launches = tuple(
        HostLaunch(
            launch["name"],
            tuple(_argument(one, tensors) for one in launch["arguments"]),
            _formula(launch["blocks"]),
            launch["threads"],
            launch["shared_bytes"],
        )
        for launch in data["launches"]
    )
    return HostPlan(tensors, tuple(map(_formulas, data["allocations"])), tuple(data["scalars"]), launches)


def _argument_data(argument: Argument, tensors: Sequence[Tensor]) -> list[Any]:
    match argument:
        case Number():
            return ["number", _formula_data(argument.formula), argument.dtype.name]
        case Pointer():
            return ["pointer", tensors.index(argument.tensor)]
        case Stride():
            return ["stride", tensors.index(argument.tensor), argument.axis, argument.dtype.name]
        case TensorMap():
            return ["tensor_map", tensors.index(argument.tensor), argument.axes, argument.box, argument.swizzle_bytes]
    raise TypeError(f"a manifest cannot hold {argument}")


def _argument(data: Sequence[Any], tensors: Sequence[Tensor]) -> Argument:
    match data:
        case ["number", formula, dtype]:
            return Number(_formula(formula), DTYPES[dtype])
        case ["pointer", int(tensor)]:
            return Pointer(tensors[tensor])
        case ["stride", int(tensor), axis, dtype]:
            return Stride(tensors[tensor], axis, DTYPES[dtype])
        case ["tensor_map", int(tensor), axes, box, swizzle_bytes]:
            return TensorMap(tensors[tensor], tuple(axes), tuple(box), swizzle_bytes)
    raise ValueError(f"{data} is not an argument")


def _formulas_data(formulas: Sequence[Formula]) -> list[Any]:
    return list(map(_formula_data, formulas))


def _formula_data(formula: Formula) -> Any:
    if isinstance(formula, Apply):
        return [formula.operator, *_formulas_data(formula.operands)]
    if isinstance(formula, Name):
        return formula.name
    # JSON has no infinity.
    return {"float": repr(formula)} if isinstance(formula, float) and not math.isfinite(formula) else formula


def _formulas(data: Sequence[Any]) -> tuple[Formula, ...]:
    return tuple(map(_formula, data))


def _formula(data: Any) -> Formula:
    if isinstance(data, list):
        return Apply(data[0], _formulas(data[1:]))
    if isinstance(data, str):
        return Name(data)
    return data if isinstance(data, int | float) else float(data["float"])
