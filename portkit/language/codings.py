"""The element types that only tensors have. Their bytes are u8 to the IR, and their tiles hold the decoded values."""

from dataclasses import dataclass

from portkit.ir.dtypes import DType, f32, i8, u8


@dataclass(frozen=True)
class Coding:
    name: str
    # Two four-bit codes share a byte along the last axis, low nibble first.
    bits: int
    # What a tile of it is.
    decoded: DType
    # What NumPy or torch may call its bytes, beside uint8.
    array_name: str

    def __repr__(self) -> str:
        return self.name

    @property
    def compute(self) -> DType:
        return self.decoded.compute


e2m1 = Coding("e2m1", 4, f32, "float4_e2m1fn_x2")
e8m0 = Coding("e8m0", 8, f32, "float8_e8m0fnu")
i4 = Coding("i4", 4, i8, "int8")
u4 = Coding("u4", 4, u8, "uint8")

CODINGS = {coding.name: coding for coding in (e2m1, e8m0, i4, u4)}
