"""Learns which kernels a backward calls, in which dtypes and strides, by running it with the kernels left out."""

import contextlib
import importlib
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np

from portkit.backends.protocol import Runner
from portkit.ir.dtypes import DType
from portkit.packaging.needs import Need
from portkit.runtime.arrays import aligned_empty, numpy_dtype
from portkit.runtime.binding import Call
from portkit.runtime.kernel import Kernel
from portkit.runtime.kernel_base import KERNELS_BY_TOKEN
from portkit.runtime.routing import Router


class BackwardTracer:
    def __init__(self) -> None:
        self._calls: list[tuple[Router, Call]] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Kernels remember their runners, so those that are called here only write zeros until the process ends."""

        def runner(router: Router, call: Call) -> Runner:
            def run(tensors: Sequence[Any], values: Mapping[str, int | float]) -> None:
                self._calls.append((router, call))
                for tensor, array in zip(call.program.tensors, tensors, strict=False):
                    if tensor.role == "output":
                        array[...] = 0

            return run

        with mock.patch.object(Router, "runner", runner), np.errstate(all="ignore"):
            yield

    def backward_needs(self, need: Need) -> list[Need]:
        """Raises whatever the author's function does."""
        backward = need.kernel.callee.backward
        if backward is None:
            return []
        tensors = list(zip(need.program.tensors, need.geometries, strict=False))
        values = {**need.values, **{one.name: _zeros(geometry.shape, one.dtype) for one, geometry in tensors}}
        gradients = [
            _zeros(geometry.shape, one.dtype) if one.dtype.is_float else None
            for one, geometry in tensors
            if one.role != "input"
        ]
        inputs = [one.name for one, _ in tensors if one.role != "output" and one.dtype.is_float]
        self._calls.clear()
        for wanted in [inputs, *([name] for name in inputs if backward.takes_needs)]:
            backward(gradients, values, frozenset(wanted))
        kernels = {(one.spec, one.choices): one for one in KERNELS_BY_TOKEN.values() if isinstance(one, Kernel)}
        return [
            Need(kernels[router.spec, router.choices], call.program, tuple(call.geometries), call.values, need.is_shape)
            for router, call in self._calls
        ]


def _zeros(shape: tuple[int, ...], dtype: DType) -> Any:
    """A backward that only calls kernels takes NumPy arrays too, and then a build needs no torch."""
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        return torch.zeros(shape, dtype=getattr(torch, dtype.array_name))
    array = aligned_empty(shape, numpy_dtype(dtype))
    array[...] = 0
    return array
