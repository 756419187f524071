"""Refuses a store that loses its value only because of the dtype that the output happened to get."""

from portkit.ir import nodes as ir
from portkit.ir.analysis.bounds import host_bounds, value_bounds
from portkit.language.builder import Builder
from portkit.language.spec import Spec
from portkit.language.values import formula_of, kind_of
from portkit.support.errors import SpecError


def require_lossless_outputs(spec: Spec, builder: Builder) -> None:
    """A pinned dtype and an explicit `.to` are the author's choice, and may round or saturate."""
    unpinned = {tensor.name for tensor in spec.tensors if tensor.dtype is None}
    stores = [one for one in builder.converting_stores if one.tensor.name in unpinned and not one.tensor.dtype.is_float]
    known = value_bounds(builder.blocks[0].statements) if stores else {}
    for tensor, source, location in stores:
        if not isinstance(source, ir.Value):
            bounds = host_bounds(formula_of(source), is_float=kind_of(source) is float)
        elif source in known:
            bounds = known[source]
        else:
            continue  # From a trial pass over a loop's body.
        if bounds.is_whole and (tensor.role == "inplace" or bounds.fits(tensor.dtype)):
            continue
        name, dtype = tensor.name, tensor.dtype
        loss = f"rounds a float to {dtype}" if not bounds.is_whole else f"saturates values that {dtype} cannot hold"
        cause = f"`{name}` has that dtype only because the call passed it"
        if tensor.role == "output":
            cause = f"`{name}` has that dtype only because the first input, `{spec.tensors[0].name}`, has"
        wider = "f32" if not bounds.is_whole else "i64" if dtype.bytes >= 4 else "i32"
        raise SpecError(
            f"this store {loss}, and {cause}",
            f"pass floats, pin `{name}` in the signature with `:{wider}`, or ask for it with `.to({name}.dtype)`",
            location,
        )
