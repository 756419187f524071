"""NumPy arrays and torch tensors, seen alike. torch is used only once the caller has imported it."""

import functools
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from portkit.backends.protocol import Place
from portkit.ir.dtypes import DTYPES, DType
from portkit.ir.variant import VECTOR_BYTES, Geometry, dense
from portkit.runtime.mistakes import Mistake, NotPlain

HOST = Place()
_BY_ARRAY_NAME = {dtype.array_name: dtype for dtype in DTYPES.values()}


@dataclass(frozen=True)
class Operand:
    """What is known of one tensor argument. Calls with equal operands are handled alike."""

    dtype: DType
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    misalignment: int
    place: Place
    is_torch: bool
    writable: bool = True
    # A kernel cannot address it as it is (byte-swapped, or its elements misaligned), and gets a dense copy.
    needs_copy: bool = False

    @property
    def geometry(self) -> Geometry:
        """As the kernel sees it."""
        if self.needs_copy or 0 in self.shape:
            return dense(self.shape)
        strides = tuple(stride // self.dtype.bytes for stride in self.byte_strides)
        return Geometry(self.shape, strides, self.misalignment)


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, dtype.array_name, dtype.array_name))


def dtype_named(name: str) -> DType | None:
    """By portkit's name for it, or NumPy's."""
    return DTYPES.get(name) or _BY_ARRAY_NAME.get(name)


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray) or ("torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor))


def is_foreign(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not is_tensor(value)


def address_of(array: Any) -> int:
    address: int = array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()
    return address


def place_name(place: Place) -> str:
    return "the host" if place == HOST else f"{place.kind}:{place.index}"


def describe(name: str, array: Any) -> Operand:
    dtype = dtype_of(name, array)
    return (_describe_numpy if isinstance(array, np.ndarray) else _describe_torch)(name, array, dtype)


def dtype_of(name: str, array: Any) -> DType:
    """Refuses what is not a dense tensor."""
    if not is_tensor(array):
        advice = "convert it with numpy.asarray(), or with torch.from_dlpack() if it is on a GPU"
        message = f"`{name}` is a {type(array).__name__}, not a NumPy array or a torch tensor"
        raise (NotPlain if is_foreign(array) else Mistake)(message, advice, name)
    is_numpy = isinstance(array, np.ndarray)
    if not is_numpy and (array.layout != sys.modules["torch"].strided or array.is_nested):
        raise Mistake(f"`{name}` is sparse or nested", "pass a dense tensor, or its values and indices apart", name)
    dtype_name = array.dtype.name if is_numpy else str(array.dtype).removeprefix("torch.")
    if dtype_name not in _BY_ARRAY_NAME:
        advice = f"convert it to one of {', '.join(_BY_ARRAY_NAME)}"
        raise Mistake(f"`{name}` is {dtype_name}, which kernels do not take", advice, name)
    return _BY_ARRAY_NAME[dtype_name]


def _describe_numpy(name: str, array: NDArray[Any], dtype: DType) -> Operand:
    if hasattr(array, "filled"):
        raise Mistake(f"`{name}` is a masked array, and its mask would be ignored", "pass its .filled(value)", name)
    address = address_of(array)
    steps = (stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1)
    needs_copy = not array.dtype.isnative or any(step % dtype.bytes for step in (address, *steps))
    misalignment = address % VECTOR_BYTES
    return Operand(dtype, array.shape, array.strides, misalignment, HOST, False, array.flags.writeable, needs_copy)


def _describe_torch(name: str, tensor: Any, dtype: DType) -> Operand:
    device = tensor.device
    no_memory = NotPlain(f"`{name}` has no memory of its own", "pass a tensor that holds its values", name)
    if tensor.is_meta or type(tensor).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        raise no_memory
    if device.type not in ("cpu", "cuda", "xpu", "npu"):
        raise Mistake(f"`{name}` is on {device}, where portkit cannot run", "move it with .cpu()", name)
    if tensor.is_neg():
        raise Mistake(f"`{name}` is a lazily negated view", "pass its .resolve_neg()", name)
    try:
        address = tensor.data_ptr()
    except RuntimeError:
        raise no_memory from None
    if not address and tensor.numel():
        raise no_memory
    if address % dtype.bytes:
        raise Mistake(f"`{name}` starts at an address that is not a multiple of its element", "pass its .clone()", name)
    place = HOST if device.type == "cpu" else Place(device.type, device.index or 0)
    strides = tuple(stride * dtype.bytes for stride in tensor.stride())
    return Operand(dtype, tuple(tensor.shape), strides, address % VECTOR_BYTES, place, True)


def fresh_operand(dtype: DType, shape: tuple[int, ...], place: Place, is_torch: bool) -> Operand:
    return Operand(dtype, shape, tuple(stride * dtype.bytes for stride in dense(shape).strides), 0, place, is_torch)


def allocator(operand: Operand) -> Callable[[], Any]:
    """Makes uninitialised arrays that a `fresh_operand` describes."""
    if not operand.is_torch:
        return functools.partial(aligned_empty, operand.shape, numpy_dtype(operand.dtype))
    torch = sys.modules["torch"]
    device = torch.device("cpu") if operand.place == HOST else torch.device(operand.place.kind, operand.place.index)
    # torch parses separate sizes faster than a tuple.
    sizes = operand.shape or ((),)
    return functools.partial(torch.empty, *sizes, dtype=getattr(torch, operand.dtype.array_name), device=device)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    if array.ctypes.data % VECTOR_BYTES == 0:
        return array
    padded = np.empty(array.nbytes + VECTOR_BYTES, np.uint8)
    return np.ndarray(shape, dtype, padded, -padded.ctypes.data % VECTOR_BYTES)


def to_torch(name: str, array: NDArray[Any]) -> Any:
    """A dense copy."""
    torch, dtype = importlib.import_module("torch"), describe(name, array).dtype
    bits = np.array(array, numpy_dtype(dtype), order="C").view(f"i{dtype.bytes}")
    return torch.from_numpy(bits).view(getattr(torch, dtype.array_name))


def host_array(array: Any, operand: Operand) -> NDArray[Any]:
    """A plain NumPy array for a host tensor: a view, unless the operand needs a copy."""
    if operand.is_torch:
        # Tensor.numpy() refuses bfloat16 and fp8, so every dtype crosses as integers.
        bits = array.detach().view(getattr(sys.modules["torch"], f"int{8 * operand.dtype.bytes}"))
        view: NDArray[Any] = bits.numpy().view(numpy_dtype(operand.dtype))
        return view
    if not operand.needs_copy:
        return np.asarray(array)
    copy = aligned_empty(operand.shape, numpy_dtype(operand.dtype))
    copy[...] = array
    return copy
