"""Trials for a spec that a person or a model wrote. The launch is taken from the source, never from the spec."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace

from portkit.ir.dtypes import boolean
from portkit.ir.formulas import names_in
from portkit.runtime.binding import check_requirements
from portkit.runtime.kernel import Kernel
from portkit.runtime.sizes import size_of
from portkit.support.errors import PortkitError
from portkit.translators.lift.algebra.operations import substitute
from portkit.translators.lift.algebra.terms import INDEX, Buffer, Term, const
from portkit.translators.lift.checking.planning import SPARE
from portkit.translators.lift.checking.trials import Operand, Trial, dynamic_shared_bytes, packed
from portkit.translators.lift.execution.kernel import Executor, Parameter, enter
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.sites import Site, passed, whole_numbers
from portkit.translators.lift.writing.files import compiled

CONVENTION = """\
Give the spec one tensor for each pointer parameter of the kernel, under that parameter's name, with its dtype pinned in
the signature (`n:f32`). Its shape is that of the whole dense, row-major array behind the pointer. Mark an array that is
read and written, added to, or only partly written with `!`, and put it among the inputs. Every axis is a number or a
formula in the kernel's own integer parameters, under their names. A scalar parameter that is not an axis of an input is
a keyword-only `int` or `float` of the same name. The spec does the work of the whole launch, for any sizes."""

_SIZES = ((37, 100), (5, 300), (64, 256), (33, 70))
_TRIES = 50
_LARGEST_TENSOR = 1 << 24


def trials_for_candidate(attempt: Attempt, kernel: Kernel) -> list[Trial]:
    """Raises Refusal if the spec cannot be matched with the kernel's parameters."""
    parameters = enter(Executor(attempt.instance.unit, Geometry((None, None, None))), attempt.instance)
    parts = {part.name: part for parameter in parameters for _, part in parameter.parts}
    wanted = [
        *(each.name for each in kernel.spec.tensors),
        *(each.name for each in kernel.spec.scalars),
        *kernel.spec.sizes,
    ]
    for at, name in enumerate(wanted):
        if not isinstance(parts.get(name), Buffer if at < len(kernel.spec.tensors) else Term):
            raise Refusal("candidate", f"the spec has `{name}`, and the kernel has no such parameter")
    found: list[Trial] = []
    for seed, sizes in enumerate(_SIZES):
        tries = (
            _trial(parameters, site, kernel, seed, sizes, retry)
            for retry in range(_TRIES)
            for site in attempt.sites[seed % max(len(attempt.sites), 1) :] + attempt.sites
        )
        found += [trial for trial in [next(filter(None, tries), None)] if trial]
    return [replace(each, shared_bytes=dynamic_shared_bytes(attempt.cuda)) for each in found]


def _trial(
    parameters: tuple[Parameter, ...], site: Site, kernel: Kernel, seed: int, sizes: tuple[int, int], retry: int
) -> Trial | None:
    pick, given = random.Random(seed * _TRIES + retry), whole_numbers(passed(parameters, site))
    launch = (*(site.grid or ()), *(site.block or ()))
    unknowns = sorted({part for term in given.values() for part in term.free}, key=lambda part: part.serial)
    host = {
        part: const(pick.choice(sizes) if seed == 2 or retry > _TRIES // 2 else pick.randrange(*sizes), part.dtype)
        for part in unknowns
    }
    dimensions = [substitute(term, host) for term in launch]
    if len(dimensions) < 6 or not all(each.is_const and each.data > 0 for each in dimensions):
        return None
    values: dict[Term, float] = {}
    for part in (part for parameter in parameters for _, part in parameter.parts if isinstance(part, Term)):
        usual = (
            seed % 2
            if part.dtype == boolean
            else pick.randrange(*sizes)
            if part.dtype == INDEX
            else pick.randrange(10, 64) / 32
        )
        values[part] = (
            substitute(given[part], host).data if part in given and substitute(given[part], host).is_const else usual
        )
    numbers = {part.name: bool(value) if part.dtype == boolean else value for part, value in values.items()}
    try:
        operands = dict(_operands(parameters, kernel, numbers))
    except PortkitError:
        return None
    if any(min(each.shape, default=1) < 1 or math.prod(each.shape) > _LARGEST_TENSOR for each in operands.values()):
        return None
    grid, block = (tuple(each.data for each in half) for half in (dimensions[:3], dimensions[3:]))
    return Trial(seed, grid, block, packed(parameters, values, list(operands)), tuple(operands.values()), numbers)


def _operands(
    parameters: tuple[Parameter, ...], kernel: Kernel, numbers: Mapping[str, float]
) -> Iterator[tuple[Buffer, Operand]]:
    program = compiled(kernel)
    check_requirements(
        [each for each in program.requirements if numbers.keys() >= {*names_in(each.condition)}], numbers
    )
    tensors = {each.name: each for each in program.tensors if each.role != "scratch"}
    for buffer in (part for parameter in parameters for _, part in parameter.parts if isinstance(part, Buffer)):
        if tensor := tensors.get(buffer.name):
            shape = tuple(size_of(size, numbers) for size in tensor.shape)
            yield buffer, Operand(buffer.name, shape, tensor.dtype, tensor.role != "input")
        else:
            yield buffer, SPARE
