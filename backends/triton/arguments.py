"""What a kernel is given by its launcher: pointers, strides, tile sizes, and formulas worked out on the host."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from portkit.backends.triton.casts import cast
from portkit.backends.triton.lines import Body
from portkit.backends.triton.operands import Binding, Operand, fits, integer_type, is_fp8, literal, type_name, typed
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, i32, i64
from portkit.ir.formulas import Apply, Formula, Name, names_in
from portkit.ir.ranges import FORMULA_OPERATIONS, exactly, formula_range
from portkit.ir.variant import ANY_INTEGER, VECTOR_BYTES, TensorFacts, Variant

_NOTICED_DIVISOR = 16
_IN_MATH = ("pow", "sqrt", "exp", "log")
# Helpers that divide by zero as a kernel does, where Python would raise.
_TOTAL = {"/": "_ratio", "//": "_quotient", "%": "_remainder"}
_SIGNATURE_TYPES = {"bool": "u1", "f16": "fp16", "f32": "fp32", "f64": "fp64"}


@dataclass(frozen=True)
class Parameter:
    name: str
    # As `triton.compile` names it: "*fp32", "i64" or "constexpr".
    type: str
    # The launcher's Python for it.
    argument: str
    multiple_of_16: bool = False

    @property
    def declaration(self) -> str:
        annotation = {"constexpr": ": tl.constexpr", "fp64": ": tl.float64"}.get(self.type, "")
        return self.name + annotation


def tensor_key(name: str) -> str:
    """A tensor's key among the launcher's variables. A size may have the same name, as in "h w, w" for `x, w`."""
    return f"*{name}"


def stride_divisor(tensor: ir.Tensor, variant: Variant) -> int:
    """What a kernel is to assume of a tensor's strides, in elements. 1 where Triton is likely to see more itself."""
    facts = variant.tensor(tensor)
    if not facts.aligned or facts.contiguous is None:
        return 1
    is_noticed = formula_range(tensor.shape[facts.contiguous], variant).divisor % _NOTICED_DIVISOR == 0
    return 1 if is_noticed else VECTOR_BYTES // tensor.dtype.bytes


def python(formula: Formula, variables: Mapping[str, str]) -> str:
    """`formula` in a launcher, which has the spec's names as `variables`."""

    def respell(part: Formula) -> Formula:
        if isinstance(part, Apply):
            operands, divisor = tuple(map(respell, part.operands)), part.operands[-1]
            if part.operator in _IN_MATH:
                return Apply("_real", (Name(f"math.{part.operator}"), *operands))
            may_raise = part.operator in _TOTAL and (isinstance(divisor, Name | Apply) or divisor == 0)
            return Apply(_TOTAL[part.operator] if may_raise else part.operator, operands)
        if isinstance(part, Name):
            return Name(variables[part.name])
        return part if isinstance(part, int) or math.isfinite(part) else Name(f'float("{part}")')

    return str(respell(formula))


class Arguments:
    """Makes each parameter when it is first asked for."""

    def __init__(self, body: Body, variant: Variant, variables: Mapping[str, str], widest_float: DType) -> None:
        self._widest_float = widest_float
        self._body, self._variant, self._variables = body, variant, variables
        self._parameters: dict[str, Parameter] = {}
        self._made: dict[object, Operand] = {}

    def used_by(self, names: set[str]) -> tuple[Parameter, ...]:
        used = (parameter for parameter in self._parameters.values() if parameter.name in names)
        order = list(self._variables.values())

        def place(parameter: Parameter) -> tuple[bool, bool, int]:
            position = order.index(parameter.name) if parameter.name in order else len(order)
            return parameter.type == "constexpr", parameter.type[0] != "*", position

        return tuple(sorted(used, key=place))

    def pointer(self, tensor: ir.Tensor, dtype: DType, aligned: bool) -> str:
        name = self._variables[tensor_key(tensor.name)]
        element = "u8" if is_fp8(dtype) else _SIGNATURE_TYPES.get(dtype.name, dtype.name)
        argument = f"{name}.view(torch.uint8)" if is_fp8(dtype) else name
        self._parameters[name] = Parameter(name, f"*{element}", argument, aligned)
        return name

    def stride(self, tensor: ir.Tensor, axis: int, facts: TensorFacts) -> Operand:
        if (tensor, axis) not in self._made:
            owner, dtype = self._variables[tensor_key(tensor.name)], i32 if facts.small else i64
            name = self._body.names(f"{owner}_stride_{axis}")
            divisor = stride_divisor(tensor, self._variant) if facts.aligned else 1
            is_plain = facts.aligned and divisor == 1
            self._parameters[name] = Parameter(name, dtype.name, f"{owner}.stride({axis})", is_plain)
            self._state_divisor(name, divisor)
            self._made[tensor, axis] = Operand(name, dtype, bare=True, simple=True)
        return self._made[tensor, axis]

    def _state_divisor(self, name: str, divisor: int) -> None:
        """Triton notices only multiples of 16 for itself, and moves the rest an element at a time."""
        if 1 < divisor < _NOTICED_DIVISOR:
            self._body.start_with(f"{name} // {divisor} * {divisor}", name)

    def block(self, label: str, size: int) -> Operand:
        name = self._body.names(f"BLOCK_{label.upper()}")
        self._parameters[name] = Parameter(name, "constexpr", str(size))
        return Operand(name, i32, known=exactly(size), bare=True, simple=True)

    def tile_count(self) -> str:
        name = self._body.names("tile_count")
        self._parameters[name] = Parameter(name, "i32", "_tile_count")
        return name

    def host(self, formula: Formula, dtype: DType, label: str = "") -> Operand:
        if dtype.is_float and dtype.bytes < 4:
            return cast(self.host(formula, self._widest_float, label), dtype)
        if dtype.is_integer and dtype.bytes < 4:
            return replace(typed(typed(self.host(formula, i64, label), i64), dtype), known=None)
        if not isinstance(formula, Name | Apply):
            return literal(formula, dtype)
        # As text, since formulas that differ only in 1 and 1.0 are equal.
        key = (str(formula), dtype)
        if key not in self._made:
            self._made[key] = self._scalar(formula, dtype, label)
        return self._made[key]

    def _scalar(self, formula: Name | Apply, dtype: DType, label: str) -> Operand:
        bounds = formula_range(formula, self._variant) if dtype.is_integer else ANY_INTEGER
        if bounds.low == bounds.high:
            return literal(bounds.low, dtype)
        argument = python(self._wrapping(formula) if dtype.is_integer else formula, self._variables)
        is_free = isinstance(formula, Name) and argument not in self._parameters
        name = argument if is_free else self._body.names(label or "_".join((*names_in(formula), dtype.name)))
        if dtype.is_float:
            self._parameters[name] = Parameter(name, _SIGNATURE_TYPES[dtype.name], f"float({argument})")
            return self._convert(name, f"tl.full((), {name}, {type_name(dtype)})", dtype)
        if dtype == boolean:
            self._parameters[name] = Parameter(name, "i32", f"int(bool({argument}))")
            return Operand(f"tl.full((), {name}, tl.int32) != 0", boolean, Binding.COMPARISON)
        held = integer_type(bounds)
        self._parameters[name] = Parameter(name, held.name, argument, bounds.divisor % _NOTICED_DIVISOR == 0)
        self._state_divisor(name, math.gcd(bounds.divisor, _NOTICED_DIVISOR))
        if held == i32 and dtype.kind == "int":
            return Operand(name, i32, known=bounds, bare=True, simple=True)
        # Triton types an integer argument by its value.
        wide = f"tl.full((), 0, tl.int64) + {name}"
        operand = self._convert(name, wide if dtype == i64 else f"({wide}).to({type_name(dtype)})", dtype)
        return replace(operand, known=bounds if fits(bounds, dtype) else None)

    def _wrapping(self, formula: Formula, matters: bool = True) -> Formula:
        """Wrapped to 64 bits wherever it may overflow. Within sums and products, once at the end is enough."""
        if not isinstance(formula, Apply) or formula.operator not in FORMULA_OPERATIONS:
            return formula
        is_ring = formula.operator in ("+", "-", "*")
        inner = Apply(formula.operator, tuple(self._wrapping(part, not is_ring) for part in formula.operands))
        wraps = matters and is_ring and formula_range(formula, self._variant) == ANY_INTEGER
        return Apply("_wrapped", (inner,)) if wraps else inner

    def _convert(self, name: str, text: str, dtype: DType) -> Operand:
        self._body.start_with(text, name)
        return Operand(name, dtype, simple=True)
