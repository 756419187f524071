"""What a rendered file's host launcher must know: its parameters, and when each variant applies."""

from dataclasses import dataclass

from portkit.backends.cpp.printer import host_formula, host_type_name
from portkit.compiler.symbolic.names import Names
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64
from portkit.ir.formulas import Formula, Name, apply, product
from portkit.ir.variant import VECTOR_BYTES, Variant
from portkit.ir.workspaces import allocated_shape

_OWN_NAMES = ("stream", "queue", "status", "blocks", "host", "handler", "local_memory")


@dataclass(frozen=True)
class HostParameter:
    type: str
    name: str


class Launcher:
    """It takes dense row-major tensors, then the signature's sizes, then the run-time scalars."""

    def __init__(self, program: ir.Program) -> None:
        self._program, self._new_name = program, Names()
        for name in _OWN_NAMES:
            self._new_name(name)
        self.tensors = [tensor for tensor in program.tensors if tensor.role != "scratch"]
        numbers = [*((name, i64) for name in program.sizes), *program.scalars]
        self._pointers = {tensor.name: self._new_name(tensor.name) for tensor in self.tensors}
        self._numbers = {name: self._new_name(name) for name, _ in numbers}
        self.parameters = [
            *(
                HostParameter(
                    f"{'const ' * (tensor.role == 'input')}{host_type_name(tensor.dtype)}*", self.pointer(tensor)
                )
                for tensor in self.tensors
            ),
            *(HostParameter(host_type_name(dtype), self._numbers[name]) for name, dtype in numbers),
        ]

    def pointer(self, tensor: ir.Tensor) -> str:
        if tensor.name not in self._pointers:
            self._pointers[tensor.name] = self._new_name(tensor.name)
        return self._pointers[tensor.name]

    def formula(self, formula: Formula) -> str:
        return host_formula(formula, self._numbers)

    def stride(self, tensor: ir.Tensor, axis: int, unit: int = 1) -> str:
        shape = allocated_shape(tensor)
        if tensor.role == "scratch" and shape:
            shape = (*shape[:-1], Name(_row_key(tensor)))
        return self.formula(apply("*", product(shape[axis + 1 :]), unit))

    def padded_row(self, workspace: ir.Tensor) -> tuple[str, str]:
        """A variable for the length of its rows, which `stride` then uses, and its value."""
        name = self._numbers[_row_key(workspace)] = self._new_name(f"{workspace.name}_row")
        return name, self.formula(allocated_shape(workspace)[-1])

    def bytes(self, tensor: ir.Tensor) -> str:
        return self.stride(tensor, -1, tensor.dtype.bytes)

    def requirements(self) -> list[str]:
        sizes = dict.fromkeys(size for tensor in self.tensors for size in tensor.shape if not isinstance(size, int))
        conditions = [*(apply(">=", size, 0) for size in sizes), *(one.condition for one in self._program.requirements)]
        return [self.formula(condition) for condition in conditions]

    def conditions(self, variant: Variant) -> list[str]:
        """All that the variant assumes."""
        facts: list[Formula] = []
        for name, known in variant.integers:
            if known.low == known.high:
                facts.append(apply("==", Name(name), known.low))
                continue
            facts += [apply(">=", Name(name), known.low)] if known.low > i64.limits[0] else []
            facts += [apply("<=", Name(name), known.high)] if known.high < i64.limits[1] else []
            facts += [_divides(known.divisor, Name(name))] if known.divisor > 1 else []
        aligned = []
        for tensor in self.tensors:
            assumed = variant.tensor(tensor)
            strides = [product(tensor.shape[axis + 1 :]) for axis in range(len(tensor.shape))]
            if assumed.contiguous is not None:
                facts.append(apply("==", strides.pop(assumed.contiguous), 1))
            if assumed.aligned or assumed.dense:
                aligned.append(f"host::is_aligned({self.pointer(tensor)})")
            if assumed.aligned:
                facts += [_divides(VECTOR_BYTES // tensor.dtype.bytes, stride) for stride in strides]
            if assumed.small:
                facts.append(apply("<", product(tensor.shape), 1 << 31))
        return [*(self.formula(fact) for fact in dict.fromkeys(facts) if fact is not True), *aligned]


def _row_key(workspace: ir.Tensor) -> str:
    return f"row of {workspace.name}"


def _divides(divisor: int, size: Formula) -> Formula:
    return apply("==", apply("%", size, divisor), 0)
