"""Emits expressions and host formulas as C++."""

import math

import numpy as np

from portkit.compiler.symbolic.expressions import Address, Const, Element, Expr, Op, Var
from portkit.compiler.thread.mma import MatrixCall
from portkit.ir import dtypes
from portkit.ir.dtypes import DType, boolean, f32
from portkit.ir.formulas import Apply, Formula, Name

_TYPES = {
    dtypes.f64: "double",
    dtypes.f32: "float",
    dtypes.i8: "signed char",
    dtypes.i16: "short",
    dtypes.i32: "int",
    dtypes.i64: "long long",
    dtypes.u8: "unsigned char",
    dtypes.u32: "unsigned",
    dtypes.boolean: "bool",
}
_ATOM, _PREFIX, _PRODUCT, _SUM, _COMPARISON, _BITWISE, _BOTH, _EITHER, _SELECT = range(9)
_INFIX = {
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "rem": ("%", _PRODUCT),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON),
    "gt": (">", _COMPARISON),
    "ge": (">=", _COMPARISON),
    "eq": ("==", _COMPARISON),
    "ne": ("!=", _COMPARISON),
    "and": ("&", _BITWISE),
    "or": ("|", _BITWISE),
    "xor": ("^", _BITWISE),
    "both": ("&&", _BOTH),
    "either": ("||", _EITHER),
}
_PREFIXES = {"neg": "-", "not": "!", "invert": "~"}
_SAME_NAMES = "exp exp2 expm1 log log2 log1p sqrt rsqrt tanh erf sin cos atan2 floor ceil pow"
_MATH = {"abs": "fabs", "round": "rint"} | {name: name for name in _SAME_NAMES.split()}
_HOST_OPERATORS = {"and": "&&", "or": "||"}
_HOST_FUNCTIONS = {
    "//": "host::floordiv",
    "%": "host::mod",
    "/": "host::divide",
    "min": "host::min",
    "max": "host::max",
    "not": "!",
}


def type_name(dtype: DType) -> str:
    return _TYPES.get(dtype) or f"pk::{dtype.name}"


def host_type_name(dtype: DType) -> str:
    """`void` for the narrow floats, so that a caller's own half and bfloat16 pointers convert."""
    return _TYPES.get(dtype, "void")


class Printer:
    """What is not an operator or a math function is a helper in the namespace `pk`."""

    def __init__(self, math_namespace: str | None) -> None:
        self._math_namespace = math_namespace
        # The matrix instructions that have been called, by their functions' names.
        self.matrix_calls: dict[str, MatrixCall] = {}

    def __call__(self, value: Expr) -> str:
        return self._emit(value)[0]

    def _within(self, value: Expr, loosest: int) -> str:
        text, binding = self._emit(value)
        return text if binding <= loosest else f"({text})"

    def _emit(self, value: Expr) -> tuple[str, int]:
        match value:
            case Var():
                return value.name, _ATOM
            case Const():
                text = _literal(value)
                return text, _PREFIX if text.startswith("-") else _ATOM
            case Element():
                return f"{value.array.name}[{self(value.index)}]", _ATOM
            case Address(index=Const(value=0)):
                return value.array.name, _ATOM
            case Address():
                return f"&{value.array.name}[{self(value.index)}]", _PREFIX
        assert isinstance(value, Op)
        name, operands = value.name, value.operands
        if name in _INFIX:
            symbol, binding = _INFIX[name]
            # Few readers know how bitwise operators bind, and comparisons do not chain.
            left = {_BITWISE: _PREFIX, _COMPARISON: _SUM, _EITHER: _BITWISE}.get(binding, binding)
            right = min(left, binding - 1)
            return f"{self._within(operands[0], left)} {symbol} {self._within(operands[1], right)}", binding
        if name in _PREFIXES:
            return _PREFIXES[name] + self._within(operands[0], _ATOM), _PREFIX
        if name == "select":
            condition, if_true, if_false = (self._within(operand, _EITHER) for operand in operands)
            return f"{condition} ? {if_true} : {if_false}", _SELECT
        if name == "convert":
            return f"({type_name(value.dtype)}){self._within(operands[0], _PREFIX)}", _PREFIX
        return f"{self._function(value)}({', '.join(map(self, operands))})", _ATOM

    def _function(self, call: Op) -> str:
        name, parameters = call.name, call.parameters
        if name in _MATH and self._math_namespace:
            return f"{self._math_namespace}::{_MATH[name]}"
        if name in _MATH:
            return f"{_MATH[name]}f" if call.dtype == f32 else f"::{_MATH[name]}"
        if parameters and isinstance(form := parameters[0], MatrixCall):
            one, parameters = form.instruction, parameters[1:]
            name = f"{one.family}_{one.m}x{form.n}x{one.k}_{one.operand}{'' if form.left_in_registers else '_shared'}"
            name += "_scaled" * form.has_scales
            self.matrix_calls[name] = form
        texts = (type_name(one) if isinstance(one, DType) else str(one).lower() for one in parameters)
        return f"pk::{name}<{', '.join(texts)}>" if parameters else f"pk::{name}"


def _literal(constant: Const) -> str:
    dtype, value = constant.dtype, constant.value
    if dtype == boolean:
        return str(bool(value)).lower()
    if dtype.is_integer:
        suffix = {dtypes.i64: "LL", dtypes.u32: "u"}.get(dtype, "")
        if dtype.bytes < 4:
            return f"static_cast<{type_name(dtype)}>({value})"
        return f"({value + 1}{suffix} - 1)" if value == dtype.limits[0] < 0 else f"{value}{suffix}"
    if dtype.bytes < 4:
        assert value == 0
        return f"{type_name(dtype)}()"
    with np.errstate(over="ignore"):
        number = np.float32(value) if dtype == f32 else np.float64(value)
    if math.isfinite(number):
        return str(number) + ("f" if dtype == f32 else "")
    return f"{'-' * bool(number < 0)}pk::{'not_a_number' if math.isnan(number) else 'infinity'}<{type_name(dtype)}>()"


def host_formula(formula: Formula, names: dict[str, str]) -> str:
    """For a launcher, in which integers are `long long` and floats `double`."""

    def emit(part: Formula, nested: bool = True) -> str:
        if isinstance(part, Name):
            return names[part.name]
        if isinstance(part, float) and not math.isfinite(part):
            return {"inf": "HUGE_VAL", "-inf": "-HUGE_VAL"}.get(str(part), "NAN")
        if not isinstance(part, Apply):
            return str(part).lower()
        if part.operator in _HOST_FUNCTIONS or part.operator in ("pow", "sqrt", "exp", "log"):
            function = _HOST_FUNCTIONS.get(part.operator, f"std::{part.operator}")
            return f"{function}({', '.join(emit(operand, nested=False) for operand in part.operands)})"
        text = f" {_HOST_OPERATORS.get(part.operator, part.operator)} ".join(map(emit, part.operands))
        return f"({text})" if nested else text

    return emit(formula, nested=False)
