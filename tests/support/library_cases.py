import numpy as np

from portkit.library import KERNELS
from portkit.testing.random_specs import restride

# Relative to the largest expected value: a few roundings in f32, and one or two in the narrow types.
TOLERANCES = {"f64": 1e-6, "f32": 3e-6, "f16": 1e-3, "bf16": 8e-3}


def check_library_kernel(name, call, *, dtype="f32", strided=False, **sizes):
    """Compares `call(**arguments)`, which must write the outputs that it is given, with float64 NumPy."""
    kernel, rng = KERNELS[name], np.random.default_rng(0)
    (case,) = kernel.cases
    arguments = case.inputs(rng, dtype=dtype, **sizes)
    arrays = {key: value for key, value in arguments.items() if isinstance(value, np.ndarray)}
    expected = case.reference(**arguments | {key: a.astype(float) for key, a in arrays.items() if a.dtype.kind != "i"})
    outputs = [tensor for tensor in kernel.spec.tensors if tensor.role == "output"]
    expected = dict(zip(outputs, expected if isinstance(expected, tuple) else [expected], strict=True))
    first = next(iter(arrays.values()))
    for tensor, wanted in expected.items():
        arrays[tensor.name] = np.full(wanted.shape, 77, tensor.dtype.array_name if tensor.dtype else first.dtype)
    if strided:
        arrays = {key: restride(array, rng) for key, array in arrays.items()}
    call(**arguments | arrays)
    for tensor, wanted in expected.items():
        slack = TOLERANCES[tensor.dtype.name if tensor.dtype else dtype] * np.abs(np.nan_to_num(wanted)).max(initial=0)
        np.testing.assert_allclose(arrays[tensor.name].astype(float), wanted, rtol=0, atol=slack, err_msg=tensor.name)
