"""The path of every call. A call like an earlier one costs one dictionary lookup, and its overlap test."""

import itertools
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy import ndarray

from portkit.backends.protocol import Runner
from portkit.ir import nodes as ir
from portkit.ir.formulas import names_in
from portkit.ir.variant import VECTOR_BYTES, byte_span, classify
from portkit.language.spec import Spec
from portkit.runtime import arrays
from portkit.runtime.arrays import Operand
from portkit.runtime.binding import Call, as_float, as_integer, bind, check_requirements
from portkit.runtime.mistakes import Mistake
from portkit.runtime.overlap import overlap
from portkit.runtime.routing import Choices, Router

_MAX_PLANS = 1024


@dataclass(frozen=True, slots=True)
class _Pair:
    """Two passed tensors, of which the second is written."""

    names: tuple[str, str]
    operands: tuple[Operand, Operand]

    def check(self, distance: int) -> None:
        if overlap(*self.operands, distance):
            other, written = self.names
            raise Mistake(
                f"`{written}` is written by the kernel, but shares memory with `{other}`",
                "pass separate tensors; to update an input in place, mark it with `!` in the signature",
                written,
            )


@dataclass(frozen=True, slots=True)
class _Plan:
    """All that is the same between calls with one key."""

    runner: Runner
    values: dict[str, int | float]
    # The passed scalars that are not in the key, each with its conversion, and the requirements on them.
    scalars: tuple[tuple[str, Callable[[str, Any], int | float]], ...]
    requirements: tuple[ir.Requirement, ...]
    # Two places in the order of passing, the open range of distances at which their spans meet, and the exact test.
    pairs: tuple[tuple[int, int, int, int, _Pair], ...]
    # Where the tensors not passed by position go, as (index, keyword) and (index, allocator).
    padding: tuple[None, ...]
    named: tuple[tuple[int, str], ...]
    allocated: tuple[tuple[int, Callable[[], Any]], ...]
    returned: int | slice | None
    # The caller's torch tensors that are written, which autograd must learn of in case it has saved one.
    changed: tuple[int, ...]


class Dispatcher:
    def __init__(self, spec: Spec, choices: Choices) -> None:
        self._spec = spec
        self._router = Router(spec, choices)
        self._tensor_names = frozenset(tensor.name for tensor in spec.tensors)
        # The scalars whose values are part of a key. It grows as programs show which scalars give sizes.
        self._keyed = frozenset(scalar.name for scalar in spec.scalars if scalar.is_compile_time)
        # The torch classes that binding has accepted. Others, such as fake tensors, must not be asked for an address.
        self._torch_kinds: set[type] = set()
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._lock = threading.Lock()

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            key, addresses = self._identify(args, kwargs)
            plan = self._plans.get(key)
        except (AttributeError, RuntimeError, TypeError):
            # An argument is of the wrong kind, which binding will explain.
            plan = None
        if plan is None:
            plan, addresses = self._learn(args, kwargs)

        for first, second, low, high, pair in plan.pairs:
            if low < addresses[second] - addresses[first] < high:
                pair.check(addresses[second] - addresses[first])
        values = plan.values
        if plan.scalars:
            values = values.copy()
            for name, convert in plan.scalars:
                values[name] = convert(name, kwargs[name])
            if plan.requirements:
                check_requirements(plan.requirements, values)
        tensors: list[Any] = [*args, *plan.padding]
        for index, name in plan.named:
            tensors[index] = kwargs[name]
        for index, allocate in plan.allocated:
            tensors[index] = allocate()
        plan.runner(tensors, values)
        for index in plan.changed:
            sys.modules["torch"]._C._increment_version((tensors[index],))
        returned = plan.returned
        if isinstance(returned, int):
            return tensors[returned]
        return None if returned is None else tuple(tensors[returned])

    def _identify(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], list[int]]:
        """The call's key, and the addresses of its tensors in the order that they were passed."""
        key: list[Any] = [len(args)]
        for name, value in kwargs.items() if kwargs else ():
            if name in self._tensor_names:
                key.append(name)
                args += (value,)
            elif name in self._keyed:
                key += name, type(value), value
            else:
                key += name, type(value)
        addresses = []
        for x in args:
            kind = type(x)
            if kind in self._torch_kinds:
                # The cheapest questions that tell tensors apart. A torch has one kind of accelerator, so an index
                # names a device; a negated view is the `.imag` of a complex tensor.
                address, strides, device = x.data_ptr(), x.stride(), x.get_device()
                is_strange = (device < 0 and x.is_meta) or (1 not in strides and x.is_neg())
                key += (
                    x.shape,
                    strides,
                    x.dtype,
                    None if is_strange else device,
                    address % VECTOR_BYTES if address else None,
                )
            elif issubclass(kind, ndarray):
                address = x.ctypes.data
                key += kind, x.shape, x.strides, x.dtype, x.flags.writeable, address % VECTOR_BYTES
            else:
                address = 0
                key.append(kind)
            addresses.append(address)
        return tuple(key), addresses

    def _learn(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Plan, list[int]]:
        call = bind(self._spec, args, kwargs)
        sizing = {name for name, _ in classify(call.program, (), call.values).integers}
        sizing |= {name for tensor in self._spec.tensors for size in tensor.shape for name in names_in(size)}
        plan = _plan(self._spec, call, args, kwargs, sizing, self._router.runner(call))
        with self._lock:
            self._keyed |= sizing
            passed = (*args, *kwargs.values())
            self._torch_kinds |= {type(x) for x in passed if arrays.is_tensor(x) and not isinstance(x, ndarray)}
            key, addresses = self._identify(args, kwargs)
            if len(self._plans) >= _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = plan
        return plan, addresses


def _plan(
    spec: Spec, call: Call, args: Sequence[Any], kwargs: Mapping[str, Any], sizing: set[str], runner: Runner
) -> _Plan:
    names = [tensor.name for tensor in spec.tensors]
    passed = dict(zip(names, args, strict=False)) | {name: x for name, x in kwargs.items() if name in names}
    given = [index for index, name in enumerate(names) if passed.get(name) is not None]
    written = [index for index, tensor in enumerate(spec.tensors) if tensor.role != "input"]
    outputs = [index for index, tensor in enumerate(spec.tensors) if tensor.role == "output"]

    pairs = []
    for both in itertools.combinations((index for index in given if 0 not in call.operands[index].shape), 2):
        first, second = sorted(both, key=written.__contains__)
        if second in written:
            pair = _Pair((names[first], names[second]), (call.operands[first], call.operands[second]))
            (low, high), (written_low, written_high) = (
                byte_span(one.shape, one.byte_strides, one.dtype.bytes) for one in pair.operands
            )
            places = [list(passed).index(name) for name in pair.names]
            pairs.append((places[0], places[1], low - written_high, high - written_low, pair))

    scalars = {
        scalar.name: as_float if scalar.kind == "float" else as_integer
        for scalar in spec.scalars
        if scalar.name in kwargs and not scalar.is_compile_time and scalar.name not in sizing
    }
    return _Plan(
        _on_host(runner, call.operands, written) if call.place == arrays.HOST else runner,
        dict(call.values),
        tuple(scalars.items()),
        tuple(rule for rule in call.program.requirements if scalars.keys() & names_in(rule.condition)),
        tuple(pairs),
        (None,) * (len(names) - len(args)),
        tuple((index, names[index]) for index in given if index >= len(args)),
        tuple((index, arrays.allocator(call.operands[index])) for index in outputs if index not in given),
        None if not outputs else outputs[0] if len(outputs) == 1 else slice(outputs[0], None),
        tuple(index for index in written if index in given and call.operands[index].is_torch),
    )


def _on_host(runner: Runner, operands: Sequence[Operand], written: Sequence[int]) -> Runner:
    copied = [index for index in written if operands[index].needs_copy]

    def run(tensors: Sequence[Any], values: Mapping[str, int | float]) -> None:
        views = list(map(arrays.host_array, tensors, operands))
        runner(views, values)
        for index in copied:
            tensors[index][...] = views[index]

    return run
