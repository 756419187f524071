"""One kernel at one shape and dtype, described so that any process can make its arguments."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from portkit.checking.recipes import CaseRecipe, Pins, RandomRecipe, Recipe, case_options, dtype_of_option
from portkit.checking.trials import Flavour, Trial
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DTYPES, DType, f32
from portkit.loading.backwards import derived_backward, source_of
from portkit.loading.sources import find_kernels, import_file
from portkit.runtime import arrays
from portkit.runtime.binding import Call, bind, check_requirements
from portkit.runtime.kernel import Kernel
from portkit.runtime.sizes import size_of
from portkit.support.errors import InputError

_MODEST_INTEGER = 8


@dataclass(frozen=True)
class Workload:
    # As on the command line, and naming one kernel.
    source: str
    sizes: Mapping[str, int]
    dtype: DType = f32
    # Scalars, and the options of the case that are not sizes.
    numbers: Mapping[str, Any] = field(default_factory=dict)
    named_dtypes: Mapping[str, DType] = field(default_factory=dict)
    # Which of the kernel's cases makes the inputs. With none they are random.
    case: int | None = None

    @property
    def kernel(self) -> Kernel:
        return next(iter(find_kernels(self.source).values()))

    @property
    def label(self) -> str:
        settings = {**self.sizes, **{name: value for name, value in self.numbers.items() if type(value) is not float}}
        shape = ",".join(f"{name}={value}" for name, value in settings.items())
        return f"{self.kernel.spec.name} {self.dtype} {shape}"

    def recipe(self) -> Recipe:
        kernel, pins = self.kernel, Pins(self.named_dtypes, self.numbers)
        if self.case is None:
            return RandomRecipe(kernel.spec, Flavour(self.dtype), pins)
        return CaseRecipe(kernel.spec, kernel.cases[self.case], Flavour(self.dtype, sizes=self.sizes), pins)

    def call(self) -> Call:
        """Its program and sizes, for dense tensors on the host. Random tensors are not made for it."""
        recipe = self.recipe()
        if self.case is not None:
            return bind(self.kernel.spec, (), recipe.arguments(Trial(tuple(self.sizes.items()))))
        program, values = recipe.flow.program, recipe.usual | dict(self.sizes)
        check_requirements(program.requirements, values)
        operands = (
            arrays.fresh_operand(one.dtype, tuple(max(size_of(n, values), 0) for n in one.shape), arrays.HOST, False)
            for one in program.tensors
            if one.role != "scratch"
        )
        return Call(program, tuple(operands), values, arrays.HOST)

    def arguments(self, device: str) -> dict[str, Any]:
        """Its inputs as torch tensors on `device`, and its scalars."""
        recipe = self.recipe()
        if self.case is not None:
            made = recipe.arguments(Trial(tuple(self.sizes.items())))
            return {name: _to_torch(x, device) if isinstance(x, np.ndarray) else x for name, x in made.items()}
        call = self.call()
        generator = _torch().Generator(device).manual_seed(0)
        tensors = {
            tensor.name: _random(tensor, operand.shape, recipe, call.values, generator)
            for tensor, operand in zip(call.program.tensors, call.operands, strict=False)
            if tensor.role != "output"
        }
        made = tensors | {scalar.name: call.values[scalar.name] for scalar in self.kernel.spec.scalars}
        from portkit.benchmarking.peers import LIBRARY  # It imports torch.

        peers = LIBRARY.get(self.kernel.spec.name) if is_library(self.kernel) else None
        return {**made, **peers.structure(**made)} if peers else made


def backward_workload(forward: Workload) -> Workload | None:
    """Of its derived backward, if it has one."""
    call = forward.call()
    if not (derived := derived_backward(forward.kernel, call.program)):
        return None
    spec, source = derived.kernel.spec, source_of(forward.source, derived)
    shapes = {tensor.name: x.shape for tensor, x in zip(call.program.tensors, call.operands, strict=False)}
    values = derived.sizes(call.values, shapes)
    if forward.case is None:
        scalars = {scalar.name: values[scalar.name] for scalar in spec.scalars}
        return Workload(source, {name: int(values[name]) for name in spec.sizes}, forward.dtype, scalars)
    sizes = {name: size for name, size in forward.sizes.items() if name in values}
    options = {name: size for name, size in forward.sizes.items() if name not in values}
    return Workload(source, sizes, forward.dtype, {**forward.numbers, **options}, case=forward.case)


def torch_function(source: str) -> Callable[..., Any]:
    path, _, name = source.rpartition(":")
    if not path or not name.isidentifier():
        raise InputError(f"--against {source} names no function", "write --against FILE.py:NAME")
    function: Callable[..., Any] | None = getattr(import_file(Path(path)), name, None)
    if not callable(function):
        raise InputError(f"{path} has no function `{name}`", "it takes the kernel's inputs and scalars by name")
    return function


def is_library(kernel: Kernel) -> bool:
    return kernel.spec.source.function.__module__.startswith("portkit.library.")


def workloads_of(
    source: str, kernel: Kernel, dtypes: Sequence[DType], named: Mapping[str, DType], numbers: Mapping[str, Any]
) -> list[Workload]:
    """At the sizes in `numbers` if it has any, and else at those that the kernel's cases ship."""
    options = {name for case in kernel.cases for name in case_options(case)}
    scalars = {scalar.name for scalar in kernel.spec.scalars}
    if not kernel.spec.sizes or numbers.keys() & {*kernel.spec.sizes, *options} - scalars:
        requests = [(0 if kernel.cases else None, dict(numbers))]
    else:
        requests = [(n, {**shipped, **numbers}) for n, case in enumerate(kernel.cases) for shipped in case.ship]
    workloads = []
    for case, request in requests:
        usual = {} if case is None else case_options(kernel.cases[case])
        given = request.pop("dtype", usual.get("dtype", "f32"))
        if not (shipped_dtype := dtype_of_option(given)):
            raise InputError(f"{kernel.spec.name} ships the dtype {given!r}", f"choose from {', '.join(DTYPES)}")
        for dtype in dtypes or [shipped_dtype]:
            workload = _complete(Workload(source, {}, dtype, request, named, case))
            workloads += [] if workload in workloads else [workload]
    return workloads


def _complete(draft: Workload) -> Workload:
    """Tells the sizes from the other numbers, and the cases that matter from those that do not."""
    kernel, numbers = draft.kernel, dict(draft.numbers)
    spec = kernel.spec
    if draft.case is not None:
        recipe = CaseRecipe(spec, kernel.cases[draft.case], Flavour(draft.dtype), Pins(draft.named_dtypes))
        sizes = recipe.sizes_of(numbers) | {name: numbers[name] for name in recipe.variable if name in numbers}
        rest = {name: x for name, x in numbers.items() if name not in sizes and not recipe.sizes_of({name: x})}
        if not is_library(kernel):
            if stuck := [name for name in rest if name in spec.sizes]:
                raise InputError(f"the case of {spec.name} has no option `{stuck[0]}`", f"add `{stuck[0]}=...` to it")
            return replace(draft, sizes=sizes, numbers=rest)
        # The library's kernels take random numbers, which are made on the GPU in no time. Their peers add structure.
        numbers = {
            scalar.name: recipe.usual[scalar.name] for scalar in spec.scalars if scalar.default is None
        } | numbers
    if missing := [name for name in spec.sizes if name not in numbers]:
        example = ",".join(f"{name}={numbers.get(name, 4096)}" for name in spec.sizes)
        raise InputError(f"{spec.name} needs the size `{missing[0]}`", f"give every size, as in --shape {example}")
    if unset := [s.name for s in spec.scalars if s.default is None and s.kind != "float" and s.name not in numbers]:
        raise InputError(f"`{unset[0]}` of {spec.name} has no default", f"add --set {unset[0]}=VALUE")
    sizes = {name: numbers.pop(name) for name in spec.sizes}
    return replace(draft, sizes=sizes, numbers=numbers, case=None)


@functools.cache
def _torch() -> Any:
    return importlib.import_module("torch")


def _to_torch(array: Any, device: str) -> Any:
    # torch takes neither bfloat16 nor fp8 from NumPy, so every dtype crosses as integers.
    bits = _torch().from_numpy(np.array(array, order="C").view(f"i{array.itemsize}"))
    return bits.view(getattr(_torch(), array.dtype.name)).to(device)


def _random(
    tensor: ir.Tensor, shape: tuple[int, ...], recipe: Recipe, values: Mapping[str, int | float], generator: Any
) -> Any:
    torch, flow, where = _torch(), recipe.flow, {"generator": generator, "device": generator.device}
    dtype = getattr(torch, tensor.dtype.array_name)
    if tensor.dtype.is_float:
        return torch.randn(shape, dtype=dtype if tensor.dtype.bytes > 1 else torch.float32, **where).to(dtype)
    stop = min(size_of(flow.index_extents.get(tensor.name, _MODEST_INTEGER), values), tensor.dtype.limits[1] + 1)
    drawn = torch.randint(max(stop, 1), shape, **where)
    # Ascending, a loop's bounds can serve as offsets as well as lengths.
    return (drawn.flatten().sort().values.view(shape) if tensor.name in flow.bound_tensors else drawn).to(dtype)
