"""Element types."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DType:
    name: str
    kind: Literal["float", "int", "uint", "bool"]
    bytes: int
    # What NumPy (with ml_dtypes) and torch both call it.
    array_name: str

    def __repr__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def compute(self) -> "DType":
        """The type that arithmetic on this one is done in."""
        if self.bytes >= 4 or self.kind == "bool":
            return self
        return f32 if self.is_float else i32

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or bool type."""
        bits = 1 if self.kind == "bool" else 8 * self.bytes
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.kind == "int" else (0, (1 << bits) - 1)


f64 = DType("f64", "float", 8, "float64")
f32 = DType("f32", "float", 4, "float32")
f16 = DType("f16", "float", 2, "float16")
bf16 = DType("bf16", "float", 2, "bfloat16")
e4m3 = DType("e4m3", "float", 1, "float8_e4m3fn")
e5m2 = DType("e5m2", "float", 1, "float8_e5m2")
e4m3fnuz = DType("e4m3fnuz", "float", 1, "float8_e4m3fnuz")
i8 = DType("i8", "int", 1, "int8")
i16 = DType("i16", "int", 2, "int16")
i32 = DType("i32", "int", 4, "int32")
i64 = DType("i64", "int", 8, "int64")
u8 = DType("u8", "uint", 1, "uint8")
u32 = DType("u32", "uint", 4, "uint32")
boolean = DType("bool", "bool", 1, "bool")

DTYPES = {
    dtype.name: dtype for dtype in (f64, f32, f16, bf16, e4m3, e5m2, e4m3fnuz, i8, i16, i32, i64, u8, u32, boolean)
}
