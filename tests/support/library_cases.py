import inspect

import numpy as np

from portkit.checking.recipes import case_options
from portkit.library import KERNELS
from portkit.testing.random_specs import restride

# These run on every target. The others are tried where they ask something new of one; `portkit check` does the rest.
CORE = ("softmax", "rmsnorm", "layernorm", "add_rmsnorm", "swiglu", "cross_entropy", "matmul", "attention")
# Relative to the largest expected value: a few roundings in f32, and one or two in the narrow types.
TOLERANCES = {"float64": 1e-6, "float32": 3e-6, "float16": 1e-3, "bfloat16": 8e-3, "float8_e4m3fn": 0.0625}


def library_arguments(name, dtype="f32", **sizes):
    """A kernel whose case is made for 8-bit operands keeps them, unless `dtype` is another such."""
    (case,) = KERNELS[name].cases
    usual = case_options(case).get("dtype")
    takes_it = usual and (usual != "e4m3" or dtype in ("e4m3fnuz", "e5m2", "i8"))
    return case.inputs(np.random.default_rng(0), **sizes, **{"dtype": dtype} if takes_it else {})


def check_library_kernel(name, call, *, dtype="f32", strided=False, **sizes):
    """Compares `call(**arguments)`, which must write the outputs that it is given, with float64 NumPy."""
    kernel, arguments = KERNELS[name], library_arguments(name, dtype, **sizes)
    arrays = {key: value for key, value in arguments.items() if isinstance(value, np.ndarray)}
    wide = arguments | {key: a.astype(float) for key, a in arrays.items() if a.dtype.kind not in "iub"}
    reference = kernel.cases[0].reference
    expected = reference(**{key: x for key, x in wide.items() if key in inspect.signature(reference).parameters})
    written = [tensor for tensor in kernel.spec.tensors if tensor.role != "input"]
    expected = dict(zip(written, expected if isinstance(expected, tuple) else [expected], strict=True))
    first = next(iter(arrays.values()))
    for tensor, wanted in expected.items():
        arrays.setdefault(
            tensor.name, np.full(wanted.shape, 77, tensor.dtype.array_name if tensor.dtype else first.dtype)
        )
    if strided:
        rng = np.random.default_rng(0)
        arrays = {key: restride(array, rng) for key, array in arrays.items()}
    call(**arguments | arrays)
    for tensor, wanted in expected.items():
        found = arrays[tensor.name]
        if found.dtype.kind == "i":
            # A quantised value that is half way between two integers may go to either.
            np.testing.assert_allclose(found, wanted, rtol=0, atol=0.5001, err_msg=tensor.name)
        else:
            # This state is summed in f32, from matmuls of operands that are rounded to the inputs' dtype.
            is_rounded = (name, tensor.name) == ("gated_delta_rule", "last") and first.itemsize < found.itemsize
            tolerance = TOLERANCES[(first if is_rounded else found).dtype.name]
            slack = tolerance * np.abs(np.nan_to_num(wanted)).max(initial=0)
            np.testing.assert_allclose(found.astype(float), wanted, rtol=0, atol=slack, err_msg=tensor.name)
