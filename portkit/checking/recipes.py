"""Makes a trial's arguments: from the author's case, or else at random."""

import contextlib
import inspect
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from portkit.checking import values
from portkit.checking.flow import Flow
from portkit.checking.trials import Flavour, Trial
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DTYPES, DType, f64
from portkit.ir.formulas import names_in
from portkit.ir.interpreter import convert
from portkit.ir.operations import Array
from portkit.ir.variant import classify
from portkit.language import api
from portkit.language.function_constants import token_of
from portkit.language.spec import Spec
from portkit.loading.sources import failure_in
from portkit.runtime import arrays
from portkit.runtime.adapting import Adapted, adapt
from portkit.runtime.binding import bind, check_requirements
from portkit.runtime.default_variants import typed_program
from portkit.runtime.kernel import Case
from portkit.runtime.mistakes import Mistake
from portkit.runtime.sizes import size_of
from portkit.support.errors import InputError, PortkitError

_GUESSES = {"float": 0.375, "int": 3, "const": 0, "bool": False}
# The most iterations that a trial gives a loop over single indices.
LONGEST_RANGE = 65
_CONSTANT_GUESSES = (4, 3, 2, 1, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Pins:
    """What the user has fixed for every trial."""

    dtypes: Mapping[str, DType] = field(default_factory=dict)
    numbers: Mapping[str, int | float] = field(default_factory=dict)
    seed: int = 0
    # The calls that the project ships, beside those of the kernel's cases. Each gets trials of its own.
    shipped: tuple[Flavour, ...] = ()

    def over(self, flavour: Flavour) -> "Pins":
        return replace(self, dtypes={**flavour.dtypes, **self.dtypes}, numbers={**flavour.numbers, **self.numbers})


class Recipe(Protocol):
    flow: Flow
    case: Case | None
    # The sizes that a trial may set, and every size and scalar of an ordinary call.
    variable: list[str]
    usual: dict[str, int | float]

    def arguments(self, trial: Trial) -> dict[str, Any]:
        """Dense NumPy inputs and scalars by name."""


def _generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


class RandomRecipe:
    def __init__(self, spec: Spec, flavour: Flavour, pins: Pins) -> None:
        pins = pins.over(flavour)
        self._spec, self._pins = spec, pins
        self.case: Case | None = None
        self.usual = {s.name: _GUESSES[s.kind] if s.default is None else s.default for s in spec.scalars}
        self.usual |= {s.name: token_of(api.tanh) or 0 for s in spec.scalars if s.is_function and s.default is None}
        self.usual |= {name: not self.usual[name] for name in flavour.flipped} | dict(pins.numbers)
        program = self._program(flavour.dtype)
        self.flow = Flow(program)

        self.usual = dict.fromkeys(spec.sizes, 1) | self.usual
        axes = {name for tensor in spec.tensors for size in tensor.shape for name in names_in(size)}
        bare = {str(size) for tensor in spec.tensors for size in tensor.shape}
        required = {name for rule in program.requirements for name in names_in(rule.condition)}
        sizing = axes | {name for name, _ in classify(program, (), self.usual).integers}
        integers = [s for s in spec.scalars if s.kind == "int" and s.name not in pins.numbers]
        self.variable = [*spec.sizes, *(s.name for s in integers if s.name in bare)]
        # These keep their usual value unless a requirement needs another.
        self.variable += [s.name for s in integers if s.default is None and s.name in (sizing | required) - bare]
        self._free = [s for s in spec.scalars if not s.is_compile_time and s.name not in sizing | pins.numbers.keys()]

    def _program(self, dtype: DType) -> ir.Program:
        """For the first guess at its compile-time integers that the spec accepts."""
        scalars = [scalar for scalar in self._spec.scalars if scalar.is_compile_time]
        open_names = [s.name for s in scalars if s.kind == "const" and s.default is None and not s.is_function]
        open_names = [name for name in open_names if name not in self._pins.numbers]
        errors = []
        for guess in _CONSTANT_GUESSES if open_names else _CONSTANT_GUESSES[:1]:
            self.usual |= dict.fromkeys(open_names, guess)
            constants: dict[str, Any] = {scalar.name: self.usual[scalar.name] for scalar in scalars}
            try:
                program = typed_program(self._spec, dtype, self._pins.dtypes, constants)
                check_requirements([rule for rule in program.requirements if not names_in(rule.condition)], {})
            except PortkitError as error:
                errors.append(error)
            else:
                return program
        raise errors[0]

    def arguments(self, trial: Trial) -> dict[str, Any]:
        numbers = self.usual | dict(trial.sizes)
        for scalar in self._free if trial.values == "scalars" else ():
            numbers[scalar.name] = (
                numbers[scalar.name] / 2 + 0.125 if scalar.kind == "float" else numbers[scalar.name] + 2
            )
        made: dict[str, Any] = {scalar.name: numbers[scalar.name] for scalar in self._spec.scalars}
        scattering = {name for store in self.flow.scatters for name in self.flow.tensors_behind(*store.indices)}
        for tensor in self.flow.program.tensors:
            if tensor.role not in ("input", "inplace"):
                continue
            shape = tuple(max(0, size_of(size, numbers)) for size in tensor.shape)
            rng, name = _generator(self._pins.seed, f"{tensor.name} {trial.values}"), tensor.name
            longest = max((size for _, size in trial.sizes), default=16)
            extent = max(0, size_of(self.flow.index_extents.get(name, longest), numbers))
            if tensor.dtype.is_integer and name in self.flow.bound_tensors:
                extent = min(extent, LONGEST_RANGE) if name in self.flow.range_tensors else extent
                made[name] = values.random_bounds(shape, extent, tensor.dtype, rng)
            elif tensor.dtype.is_integer and name in self.flow.index_extents:
                made[name] = values.random_indices(shape, extent, tensor.dtype, rng, distinct=name in scattering)
            else:
                made[name] = values.random_data(shape, trial.values, tensor.dtype, rng)
        return made


def case_options(case: Case) -> dict[str, Any]:
    """The parameters after `rng`, with their defaults, or failing that their first shipped values."""
    shipped = {name: value for options in reversed(case.ship) for name, value in options.items()}
    parameters = list(inspect.signature(case.inputs).parameters.values())[1:]
    return {
        one.name: shipped[one.name] if one.default is one.empty else one.default
        for one in parameters
        if one.default is not one.empty or one.name in shipped
    }


def dtype_of_option(option: Any) -> DType | None:
    """However a case gives it: "f32", pk.f32, np.float32 or torch.float32."""
    return arrays.dtype_named(getattr(option, "__name__", str(option)).removeprefix("torch."))


class CaseArguments(dict[str, Any]):
    """As the program takes them. They remember the case's own shapes, for its reference."""

    def __init__(self, adapted: Adapted) -> None:
        super().__init__(adapted.arguments)
        self.adapted = Adapted({}, adapted.groups)


class CaseRecipe:
    def __init__(self, spec: Spec, case: Case, flavour: Flavour, pins: Pins) -> None:
        pins = pins.over(flavour)
        self._spec, self._case, self._pins, self._dtype = spec, case, pins, flavour.dtype
        self.case: Case | None = case
        self.spec = spec
        self.gives_torch = False
        self._options = case_options(case)
        if "dtype" in self._options:
            self._options["dtype"] = _in_form_of(self._options["dtype"], flavour.dtype)
        self._options |= {name: value for name, value in pins.numbers.items() if name in self._options}
        self._scalars = {s.name: pins.numbers[s.name] for s in spec.scalars if s.name in pins.numbers}
        self._option_for: dict[str, str] = {}
        self.flow, self.usual = self._usual_call(flavour)
        for name in flavour.flipped:
            self._scalars[name] = not self.usual[name]
            self._options |= {name: self._scalars[name]} if name in self._options else {}
            self.flow, self.usual = self._bind(self.arguments(Trial(())))
        # The scalars that differ from the author's, which a reference must be able to take.
        self.overridden = set(self._scalars)

        # An option that is not named after a size is taken for the one that has its value.
        counts = {name: value for name, value in self._options.items() if type(value) is int}
        axes = dict.fromkeys(name for tensor in spec.tensors for size in tensor.shape for name in names_in(size))
        sizes = [name for name in axes if name not in dict(self.flow.program.constants)]
        self._option_for |= {name: name for name in sizes if name in counts}
        for option, count in counts.items():
            matching = [name for name in sizes if self.usual[name] == count and name not in self._option_for]
            if option not in self.usual and option not in self._option_for.values() and matching:
                self._option_for[matching[0]] = option
        self.variable = [name for name in sizes if name in self._option_for]
        if stuck := [name for name in spec.sizes if name in pins.numbers and name not in self.variable]:
            raise InputError(f"the case of {spec.name} has no option `{stuck[0]}`", f"add `{stuck[0]}=...` to it")

    def _usual_call(self, flavour: Flavour) -> tuple[Flow, dict[str, int | float]]:
        """At the case's own sizes. If those do not go with the scalars that are set, at shipped ones that do."""
        try:
            return self._bind(self.arguments(Trial(())))
        except PortkitError as error:
            if not self._pins.numbers:
                raise
            refusal = error
        with contextlib.suppress(PortkitError):
            authored = CaseRecipe(self._spec, self._case, Flavour(self._dtype), replace(self._pins, numbers={}))
            self._option_for = authored._option_for
        for sizes in filter(None, [flavour.sizes, *map(self.sizes_of, self._case.ship)]):
            options = {self._option_for[name]: size for name, size in sizes.items() if name in self._option_for}
            self._options |= {name: size for name, size in options.items() if name not in self._pins.numbers}
            try:
                return self._bind(self.arguments(Trial(())))
            except PortkitError as error:
                if sizes is flavour.sizes:
                    refusal = error
        raise refusal

    def _bind(self, arguments: Mapping[str, Any]) -> tuple[Flow, dict[str, int | float]]:
        with self._explaining_mistakes():
            call = bind(self._spec, (), arguments)
        return Flow(call.program), dict(call.values)

    @contextlib.contextmanager
    def _explaining_mistakes(self) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            cause = mistake.diagnostic
            message = f"the case of {self._spec.name} gives arguments that it does not take: {cause.message}"
            raise InputError(message, cause.help, self._spec.location) from None

    def sizes_of(self, options: Mapping[str, Any]) -> dict[str, int]:
        return {name: options[option] for name, option in self._option_for.items() if option in options}

    def arguments(self, trial: Trial) -> dict[str, Any]:
        options = self._options | {self._option_for[name]: size for name, size in trial.sizes}
        try:
            made = self._case.inputs(_generator(self._pins.seed, "case"), **options)
        except PortkitError:
            raise
        except Exception as error:
            raise failure_in(error, f"the case of {self._spec.name}", inspect.getfile(self._case.inputs)) from None
        if not isinstance(made, Mapping):
            message = f"the case of {self._spec.name} returns a {type(made).__name__}"
            raise InputError(message, "return the arguments by name: dict(x=...)", self._spec.location)
        with self._explaining_mistakes():
            adapted = adapt(self._spec, {**made, **self._scalars})
        made = CaseArguments(adapted)
        for tensor in self._spec.tensors:
            if tensor.role == "output":
                made.pop(tensor.name, None)
            elif arrays.is_tensor(made.get(tensor.name)):
                made[tensor.name] = self._input(tensor.name, made[tensor.name], tensor.dtype, trial.values)
        return made

    def _input(self, name: str, given: Any, pinned: DType | None, kind: str) -> Array:
        operand = arrays.describe(name, given := given if isinstance(given, np.ndarray) else given.cpu())
        self.gives_torch |= operand.is_torch
        dtype = self._pins.dtypes.get(name, operand.dtype)
        if "dtype" in self._options and dtype == f64 and not pinned and self._dtype.is_float:
            # NumPy's generators give float64, which the author has left to be rounded.
            dtype = self._dtype
        array = convert(np.array(arrays.host_array(given, operand), order="C"), dtype)
        if kind == "normal" or not dtype.is_float:
            return array
        return values.varied(array, kind, dtype, _generator(self._pins.seed, name))


def _in_form_of(default: Any, dtype: DType) -> Any:
    if isinstance(default, DType):
        return dtype
    if isinstance(default, str):
        return dtype.name if default in DTYPES else dtype.array_name
    if type(default).__module__ == "torch":
        return getattr(inspect.getmodule(type(default)), dtype.array_name)
    return arrays.numpy_dtype(dtype).type
