"""A kernel's parameters, each added when the code first needs it."""

from portkit.compiler.symbolic.arguments import Argument, Number, Pointer, Stride, TensorMap
from portkit.compiler.symbolic.expressions import Array, Expr, Var, carrier, compare, constant, integer, lift
from portkit.compiler.symbolic.names import Names
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.dtypes import DType, boolean, i32, i64
from portkit.ir.formulas import Apply, Formula, Name, names_in
from portkit.ir.ranges import FORMULA_OPERATIONS, formula_range
from portkit.ir.variant import Variant


class Parameters:
    def __init__(self, program: ir.Program, def_use: DefUse, variant: Variant, names: Names) -> None:
        self._program, self._def_use, self._variant, self._new_name = program, def_use, variant, names
        self._integers = {*program.sizes, *(name for name, dtype in program.scalars if dtype == i64)}
        self._names: dict[Argument, str] = {}
        # Claimed first, so that tensors and sizes keep the spec's names.
        stems = [*(tensor.name for tensor in program.tensors), *program.sizes, *(name for name, _ in program.scalars)]
        self._claimed = {stem: names(stem, kernel_wide=True) for stem in stems}

    def declared(self) -> tuple[tuple[str, Argument], ...]:
        def order(argument: Argument) -> tuple[int, int]:
            kind = (Pointer, TensorMap, Stride, Number).index(type(argument))
            return kind, 0 if isinstance(argument, Number) else self._program.tensors.index(argument.tensor)

        return tuple((self._names[one], one) for one in sorted(self._names, key=order))

    def _name(self, argument: Argument, stem: str) -> str:
        if argument not in self._names:
            self._names[argument] = self._claimed.pop(stem, "") or self._new_name(stem, kernel_wide=True)
        return self._names[argument]

    def pointer(self, tensor: ir.Tensor) -> Array:
        written = tensor in self._def_use.written
        return Array(
            self._name(Pointer(tensor.flattens or tensor, written, restrict=not written), tensor.name), tensor.dtype
        )

    def offset_type(self, tensor: ir.Tensor) -> DType:
        return i32 if self._variant.tensor(tensor).small else i64

    def stride(self, tensor: ir.Tensor, axis: int) -> Expr:
        dtype = self.offset_type(tensor)
        return Var(dtype, self._name(Stride(tensor, axis, dtype), f"{tensor.name}_stride{axis}"))

    def tensor_map(self, tensor_map: TensorMap) -> Expr:
        return Var(tensor_map.tensor.dtype, self._name(tensor_map, f"{tensor_map.tensor.name}_map"))

    def integer(self, formula: Formula) -> Expr:
        if isinstance(formula, int | float):
            return lift(int(formula))
        if isinstance(formula, Apply) and self._is_integral(formula):
            result, *others = map(self.integer, formula.operands)
            for other in others:
                result = integer(FORMULA_OPERATIONS[formula.operator], result, other)
            return result
        if not self._is_integral(formula):
            return self._from_host(formula, i64)
        known = formula_range(formula, self._variant)
        if known.low == known.high:
            return lift(known.low)
        return Var(carrier(known), self._name(Number(formula, carrier(known)), str(formula)), known=known)

    def number(self, formula: Formula, dtype: DType) -> Expr:
        """A float or a bool, which the host works out in double precision."""
        if isinstance(formula, int | float):
            return constant(formula, dtype)
        if dtype == boolean:
            return compare("ne", self._from_host(Apply("!=", (formula, 0)), i32), 0)
        return self._from_host(formula, dtype)

    def _from_host(self, formula: Formula, dtype: DType) -> Expr:
        is_own = isinstance(formula, Name) and formula.name not in self._integers
        stem = "_".join(names_in(formula)) + ("" if is_own else "_term")
        return Var(dtype, self._name(Number(formula, dtype), stem))

    def _is_integral(self, formula: Formula) -> bool:
        if isinstance(formula, Apply):
            return formula.operator in FORMULA_OPERATIONS and all(map(self._is_integral, formula.operands))
        return formula.name in self._integers if isinstance(formula, Name) else isinstance(formula, int)
