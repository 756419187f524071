"""Seeded random specs, with arguments, and tolerances that any correct compiler meets."""

import linecache
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from portkit.compiler.planning.splitting import phases_of
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import loop_axes
from portkit.ir.interpreter import convert
from portkit.ir.operations import Array
from portkit.language.frontend import build_program
from portkit.runtime.kernel import Kernel
from portkit.testing.drafts import SPACING, Draft, Parameter
from portkit.testing.grids import write_body
from portkit.testing.movements import PRELUDE

_MOST_TILES = 48
_HEADER = "import portkit as pk\n\n\n"


@dataclass(frozen=True)
class RandomSpec:
    seed: int
    source: str
    kernel: Kernel
    program: ir.Program
    # A schedule to try it under; often the default.
    schedule: Schedule
    sizes: Mapping[str, int]
    scalars: Mapping[str, int | float]
    tensors: tuple[Parameter, ...]
    # The share of tensors that are not dense.
    strided: float

    def arguments(self) -> dict[str, Any]:
        """By name, outputs too. Every call gives new arrays with the same contents and strides."""
        rng, arrays = np.random.default_rng(self.seed), {}
        for tensor in self.tensors:
            shape = tuple(self.sizes[size] for size in tensor.sizes)
            contents = tensor.fill(rng, shape) if tensor.fill else np.full(shape, 77)
            array = convert(contents, tensor.dtype)
            arrays[tensor.name] = restride(array, rng) if rng.random() < self.strided else array
        return {**arrays, **self.scalars}

    def check(self, run: Callable[..., object]) -> None:
        """Raises AssertionError unless `run(**arguments)` leaves in its arrays what the interpreter does."""
        expected, actual = self.arguments(), self.arguments()
        self.kernel(**expected)
        run(**actual)
        for tensor in self.tensors:
            wanted, found = expected[tensor.name], actual[tensor.name]
            slack: Any = 0
            if tensor.dtype.is_float:
                wanted, found = wanted.astype(np.float64), found.astype(np.float64)
            if tensor.role != "input" and tensor.contents.kind == "real":
                # Each side may be off by the error, and then round the other way, as a subnormal too.
                slack = 2 * tensor.contents.error + SPACING[tensor.dtype.name] * (np.abs(wanted) + 2.0**-14)
            with np.errstate(invalid="ignore"):
                wrong = (wanted != found) & ~(np.abs(wanted - found) <= slack if np.any(slack) else np.False_)
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                raise AssertionError(
                    f"{wrong.sum()} of {wrong.size} elements of {tensor.name} differ; at {at} it is {found[at]}, "
                    f"not {wanted[at]}\n{self}"
                )

    def __str__(self) -> str:
        return (
            f"seed {self.seed}, sizes {dict(self.sizes)}, scalars {dict(self.scalars)}, {self.schedule}\n{self.source}"
        )


def generate(seed: int, depth: int = 3, *, fp8: bool = True) -> RandomSpec:
    """`depth` limits how deeply expressions nest. Turn `fp8` off for a chip that lacks it."""
    draft = Draft(seed, fp8)
    write_body(draft, depth)
    tensors = [tensor for tensor in draft.parameters if tensor.role in ("input", "inplace")]
    inputs = len(tensors)
    tensors += [tensor for tensor in draft.parameters if tensor.role == "output"]
    entries = [
        f"{' '.join(tensor.sizes) or '()'}:{tensor.dtype}{'!' * (tensor.role == 'inplace')}" for tensor in tensors
    ]
    words = set(re.findall(r"\w+", " ".join(draft.lines + entries)))
    scalars: dict[str, int | float] = {"alpha": 0.7, "shift": draft.random.randint(-3, 5)}
    scalars = {name: value for name, value in scalars.items() if name in words}
    annotations, reads = {"alpha": "float", "shift": "int"}, []
    for size in (size for size in draft.sizes if size in words):
        if owner := next((tensor for tensor in tensors[:inputs] if size in tensor.sizes), None):
            reads.append(f"    {size} = {owner.name}.shape[{owner.sizes.index(size)}]")
        else:
            scalars[size], annotations[size] = draft.sizes[size], draft.pick("int", "pk.Const[int]")
    parameters = [tensor.name for tensor in tensors] + ["*"] * bool(scalars)
    parameters += [f"{name}: {annotations[name]}" for name in scalars]
    signature = f"{', '.join(entries[:inputs])} -> {', '.join(entries[inputs:])}".strip()
    name = f"random_{seed}"
    lines = [f'@pk.kernel("{signature}")', f"def {name}({', '.join(parameters)}):", *reads, *draft.lines]
    source = _HEADER + PRELUDE * draft.has_movements + "\n".join(lines) + "\n"
    kernel = define(source, name)
    constants = {name: int(value) for name, value in scalars.items() if "Const" in annotations[name]}
    program = build_program(kernel.spec, {tensor.name: tensor.dtype for tensor in tensors}, constants)
    schedule = _schedule(draft, program)
    strided = 0.1 if draft.aligned else 0.5
    return RandomSpec(seed, source, kernel, program, schedule, draft.sizes, scalars, tuple(tensors), strided)


def define(source: str, name: str) -> Kernel:
    """Runs `source` as a notebook would, so that its specs can be read back, and returns the kernel `name`."""
    path = f"<{name} {abs(hash(source)):x}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    namespace: dict[str, Any] = {}
    exec(compile(source, path, "exec"), namespace)
    kernel: Kernel = namespace[name]
    return kernel


def _schedule(draft: Draft, program: ir.Program) -> Schedule:
    if draft.chance(0.3):
        return Schedule()
    live, tiles, iterations = loop_axes(program), {}, 1
    for loop in draft.random.sample(draft.tile_loops, len(draft.tile_loops)):
        tile = draft.pick(1, 2, 4, 8, 16, 16, 32, 64)
        more = -(-draft.count((loop,)) // tile)
        if ir.LoopAxis(loop.index) in live and iterations * more <= _MOST_TILES and draft.chance(0.8):
            tiles[loop.index], iterations = tile, iterations * more
    hold = draft.pick(None, None, 16, 32) if max(draft.sizes.values()) < 300 else draft.pick(None, None, 256)
    warps, stages = draft.pick(None, 1, 2, 4), draft.pick(None, None, 1, 2, 3)
    cluster, split = draft.pick(None, 2, 4), draft.pick(None, 3)
    split = split if hold is None and any(phases_of(DefUse(grid)) for grid in program.grids) else None
    return Schedule(tiles=tiles, warps=warps, stages=stages, hold=hold, cluster=cluster, split=split)


def restride(array: Array, rng: np.random.Generator) -> Array:
    """The same elements, often with axes in another order, gaps, a misaligned start or a backward axis."""
    if not array.ndim:
        return array.copy()
    order = rng.permutation(array.ndim) if rng.random() < 0.5 else np.arange(array.ndim)
    steps, margins = rng.choice([1, 1, 1, 2, -1], array.ndim), rng.choice([0, 0, 1, 3, 8], array.ndim)
    padded = np.array(array.shape) * np.abs(steps) + margins
    backing = np.ones(padded[order], array.dtype).transpose(np.argsort(order))
    view = backing[tuple(slice(margin, None) for margin in margins)][tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    return view
