"""Turns a spec into the tile IR."""

from collections.abc import Mapping

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType
from portkit.language.spec import Spec


def build_program(spec: Spec, dtypes: Mapping[str, DType], constants: Mapping[str, int | bool]) -> ir.Program:
    """`dtypes` has every tensor parameter's; `constants` has the `bool` and `Const[int]` parameters."""
    raise NotImplementedError
