"""Emits the elementwise operations. A name that starts with `_` is a helper in templates/triton/helpers.py.j2."""

from collections.abc import Sequence

from portkit.backends.triton.operands import Binding, Operand, fits, literal, typed
from portkit.ir.dtypes import DType, f32, f64, i32, i64, u32
from portkit.ir.operations import OPERATIONS
from portkit.ir.ranges import combine, union
from portkit.ir.variant import Range

_INFIX = {
    "add": ("+", Binding.SUM),
    "sub": ("-", Binding.SUM),
    "mul": ("*", Binding.PRODUCT),
    "div": ("/", Binding.PRODUCT),
    "floordiv": ("//", Binding.PRODUCT),
    "mod": ("%", Binding.PRODUCT),
    "shl": ("<<", Binding.SHIFT),
    "shr": (">>", Binding.SHIFT),
    "and": ("&", Binding.AND),
    "or": ("|", Binding.OR),
    "xor": ("^", Binding.XOR),
    **{
        name: (sign, Binding.COMPARISON)
        for name, sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items()
    },
}
_PREFIX = {"neg": "-", "not": "~"}
# Operations in none of these tables have their own name in `tl`.
_FUNCTIONS = {name: f"_{name}" for name in ("tanh", "pow", "uniform", "log1p", "expm1", "atan2")} | {"round": "_rint"}
_FLOAT_FUNCTIONS = {"floordiv": "_float_floordiv", "mod": "_float_mod", "minimum": "_minimum", "maximum": "_maximum"}
# Triton's own `/` and sqrt are approximate in f32, and floor(6 / 3) must be 2.
_F32_FUNCTIONS = {"div": "tl.div_rn", "sqrt": "tl.sqrt_rn"}
_INTEGER_FUNCTIONS = {"floordiv": "_floordiv", "mod": "_mod", "shl": "_shift_left", "shr": "_shift_right"}
_TAKE_BARE_NUMBERS = ("_minimum", "_maximum")


def apply(operation: str, dtype: DType, *operands: Operand) -> Operand:
    """`dtype` is that of the operands in the IR."""
    if operation == "not" and dtype == u32:  # Triton 3.6 cannot interpret `~` on it.
        return apply("xor", dtype, operands[0], literal(-1, dtype))
    condition = [typed(operands[0], operands[0].dtype)] if operation == "where" else []
    values = operands[len(condition) :]
    result = OPERATIONS[operation].result
    known = _bounds(operation, values) if dtype.is_integer and not result else None
    if dtype == i64 and all(value.dtype == i32 for value in values):
        is_comparison = operation in _INFIX and result is not None
        dtype = i32 if is_comparison or (known and fits(known, i32)) else i64
    if known and not fits(known, dtype):
        known = None

    function = _function(operation, dtype, values)
    arguments = _unify(values, dtype, strictly=function.startswith("_") and function not in _TAKE_BARE_NUMBERS)
    if operation in ("shl", "shr"):  # The left operand alone decides the type.
        arguments[0] = typed(arguments[0], dtype)
    if function:
        text, binding = f"{function}({', '.join(one.text for one in (*condition, *arguments))})", Binding.ATOM
    elif operation == "neg" and dtype in (f32, f64):  # Triton's minus is 0 - x, which loses the sign of zero.
        text, binding = f"{arguments[0].within(Binding.PRODUCT)} * -1.0", Binding.PRODUCT
    elif operation in _PREFIX:
        text, binding = _PREFIX[operation] + arguments[0].within(Binding.ATOM), Binding.UNARY
    else:
        sign, binding = _INFIX[operation]
        left = arguments[0].within(binding + (binding == Binding.COMPARISON))
        text = f"{left} {sign} {arguments[1].within(binding + 1)}"
    return Operand(text, result or dtype, binding, known)


def _bounds(operation: str, values: Sequence[Operand]) -> Range | None:
    if len(values) != 2:
        return None
    left, right = values[0].bounds, values[1].bounds
    return union(left, right) if operation == "where" else combine(operation, left, right)


def _function(operation: str, dtype: DType, values: Sequence[Operand]) -> str:
    """Empty if the operation is one of Python's operators."""
    if dtype.is_float:
        special = _FLOAT_FUNCTIONS | (_F32_FUNCTIONS if dtype == f32 else {})
    else:
        special = {} if _is_plain(operation, dtype, values) else _INTEGER_FUNCTIONS
    usual = "" if operation in _INFIX or operation in _PREFIX else f"tl.{operation}"
    return (_FUNCTIONS | special).get(operation, usual)


def _is_plain(operation: str, dtype: DType, values: Sequence[Operand]) -> bool:
    """Whether C's rules for division and shifts, which Triton has, give the answer that ours do."""
    left, right = values[0].bounds, values[-1].bounds
    if operation in ("shl", "shr"):
        return right.low >= 0 and right.high < 8 * dtype.bytes
    return left.low >= 0 and right.low > 0


def _unify(values: Sequence[Operand], dtype: DType, strictly: bool) -> list[Operand]:
    """One tensor of `dtype` is enough: Triton converts numbers and narrower integers beside it."""
    if strictly:
        return [typed(value, dtype) for value in values]
    if any(value.dtype == dtype and not value.bare for value in values):
        return list(values)
    anchor = next((place for place, value in enumerate(values) if not value.bare), 0)
    return [typed(value, dtype) if place == anchor else value for place, value in enumerate(values)]
