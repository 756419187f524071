"""What torch says of its GPUs: NVIDIA's and AMD's ("cuda"), Intel's ("xpu"), and with torch_npu Huawei's ("npu")."""

import importlib
from typing import Any

from portkit.backends.device import Limits
from portkit.backends.protocol import Place
from portkit.profiles import intel_arch, load_profile
from portkit.profiles.derived import compiler_arch

# The properties that hold the units and the shared memory.
_UNITS = {"cuda": "multi_processor_count", "xpu": "gpu_subslice_count", "npu": "vector_core_num"}
_SHARED_BYTES = {"cuda": "shared_memory_per_block_optin", "xpu": "local_mem_size"}


def available_kind() -> str | None:
    torch = importlib.import_module("torch")
    return next((kind for kind in _UNITS if hasattr(torch, kind) and getattr(torch, kind).is_available()), None)


def targets_beside(native: str) -> tuple[str, ...]:
    """The targets that take the tensors of a GPU whose own target is `native`."""
    return (native, "triton", "sycl") if native == "cuda" else (native, "triton")


def arch(place: Place) -> str:
    if place.kind == "npu":
        return load_profile("ascend").arch
    properties = _properties(place)
    if place.kind == "xpu":
        return intel_arch(properties.name, min(properties.sub_group_sizes), properties.has_fp64)
    if _is_amd(place):
        return str(properties.gcnArchName).partition(":")[0]
    return compiler_arch(f"sm_{properties.major}{properties.minor}")


def limits(place: Place) -> Limits:
    """Older builds of torch lack some of these properties."""
    properties = _properties(place)
    shared = "shared_memory_per_block" if _is_amd(place) else _SHARED_BYTES.get(place.kind, "")
    return Limits(*(getattr(properties, name, None) for name in (_UNITS[place.kind], shared, "name")))


def _is_amd(place: Place) -> bool:
    return place.kind == "cuda" and bool(importlib.import_module("torch").version.hip)


def _properties(place: Place) -> Any:
    return getattr(importlib.import_module("torch"), place.kind).get_device_properties(place.index)
