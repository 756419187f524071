"""Decides which trials a kernel gets. Compiling is the cost, so many trials share each variant."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from portkit.checking.recipes import CaseRecipe, Pins, RandomRecipe, Recipe, case_options, dtype_of_option
from portkit.checking.samples import Sample, make_sample
from portkit.checking.sizing import Sizer, Sizes
from portkit.checking.trials import VALUES, Flavour, Group, Trial
from portkit.compiler.schedule import Schedule
from portkit.ir.analysis.hazards import find_hazards
from portkit.ir.building import loop_axes
from portkit.ir.dtypes import DType, bf16, f16, f32, i8
from portkit.runtime.kernel import Kernel
from portkit.support.errors import InputError, PortkitError

# Tiles are powers of two, so one less or more than a power of two is that for every smaller tile as well.
_EDGES = (0, 1, 2, 15, 17, 63, 65, 257)
_LONG = 4097
_SHORT = (5, 19, 7, 3)
_MOST_FLAG_CHOICES = 7
# Times the usual budget of a trial.
_LARGE_ALLOWANCE = 8
_SHIPPED_ALLOWANCE = 16


@dataclass
class Plan:
    """A kernel's groups, with the samples made so far, which every target shares."""

    kernel: Kernel
    pins: Pins
    groups: list[Group] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _recipes: dict[Flavour, Recipe] = field(default_factory=dict)
    _samples: dict[tuple[Flavour, Trial], Sample | None] = field(default_factory=dict)

    def recipe(self, flavour: Flavour) -> Recipe:
        if flavour not in self._recipes:
            spec, cases = self.kernel.spec, self.kernel.cases
            self._recipes[flavour] = (
                CaseRecipe(spec, cases[flavour.case], flavour, self.pins)
                if cases
                else RandomRecipe(spec, flavour, self.pins)
            )
        return self._recipes[flavour]

    def sample(self, flavour: Flavour, trial: Trial) -> Sample | None:
        """None if the spec or its case does not allow the trial."""
        if (flavour, trial) not in self._samples:
            self._samples[flavour, trial] = make_sample(self.kernel.spec, self.recipe(flavour), trial)
        return self._samples[flavour, trial]


def make_plan(kernel: Kernel, pins: Pins, dtypes: Sequence[DType] = (), *, quick: bool = False) -> Plan:
    """Each of `dtypes` gets every kind of group. Without them, f32 does, and the 16-bit types get a few."""
    plan = Plan(kernel, pins)
    flags = [s.name for s in kernel.spec.scalars if s.kind == "bool" and s.name not in pins.numbers]
    singly = [(flag,) for flag in flags]
    flips = list(dict.fromkeys([*singly, tuple(flags), *itertools.combinations(flags, 2)] if flags else []))
    for case in range(len(kernel.cases) or 1):
        if quick:
            plan.groups += _quick_groups(plan, case, dtypes, tuple(flags))
            continue
        for rank, dtype in enumerate(dtypes or usual_dtypes(plan, case)):
            rank = 0 if dtypes else min(rank, 2)
            has_dot = bool(plan.recipe(Flavour(dtype, (), case)).flow.dots)
            kinds = (
                ["usual", "small", "strided", "aligned", "wide"],
                ["usual", "aligned"] + ["small"] * has_dot,
                ["exact"],
            )[rank]
            kinds += ["swapped"] * (has_dot and rank < 2 and dtype.bytes < 4)
            plan.groups += _groups(plan, Flavour(dtype, (), case), kinds)
            for flipped in flips[:_MOST_FLAG_CHOICES]:
                plan.groups += _groups(plan, Flavour(dtype, flipped, case), (["usual", "small"], ["aligned"], [])[rank])
    for kind, flavour in () if quick else shipped_flavours(plan).items():
        if not dtypes or flavour.dtype in dtypes:
            plan.groups += _shipped_groups(plan, kind, flavour)
    if not plan.groups:
        raise InputError(
            f"no sizes and scalars were found that {kernel.spec.name} allows",
            f"give some with --shape and --set, or write a `@{kernel.spec.name}.case`",
            kernel.spec.location,
        )
    return plan


def _quick_groups(plan: Plan, case: int, dtypes: Sequence[DType], flags: tuple[str, ...]) -> Iterator[Group]:
    """Two variants that differ in all they can: ragged as the case has it, and aligned in the next dtype, flipped.

    A spec whose result could depend on its tiles gets a third, with small ones.
    """
    usual = [] if dtypes else usual_dtypes(plan, case)[:2]
    for ragged, aligned in [(dtype, dtype) for dtype in dtypes] or [(usual[0], usual[-1])]:
        could_depend = find_hazards(plan.recipe(Flavour(ragged, (), case)).flow)
        yield from _groups(plan, Flavour(ragged, (), case), ["quick", "retiled"] if could_depend else ["quick"])
        flipped = list(_groups(plan, Flavour(aligned, flags, case), ["tiled"]))
        yield from flipped or _groups(plan, Flavour(aligned, (), case), ["tiled"])


def usual_dtypes(plan: Plan, case: int) -> list[DType]:
    """Those that the spec takes and that give different programs, the author's first."""
    candidates: list[DType | None] = [f32, bf16, f16]
    if plan.kernel.cases:
        authored = plan.kernel.cases[case]
        stated = [dtype_of_option(options.get("dtype")) for options in (case_options(authored), *authored.ship)]
        candidates = stated + (candidates if stated[0] is None or stated[0].is_float else [])
    found: dict[object, DType] = {}
    errors, kinds = [], None
    for dtype in dict.fromkeys([*filter(None, candidates), i8]):
        if dtype == i8 and i8 not in candidates and (found or plan.kernel.cases):
            break
        try:
            tensors = plan.recipe(Flavour(dtype, (), case)).flow.program.tensors
        except PortkitError as error:
            errors.append(error)
            continue
        kinds = kinds or [tensor.dtype.is_float for tensor in tensors]
        if plan.kernel.cases or kinds == [tensor.dtype.is_float for tensor in tensors]:
            found.setdefault(tensors, dtype)
    if not found or (plan.kernel.cases and next(iter(found.values())) != next(filter(None, candidates))):
        raise errors[0]
    return list(found.values())


def shipped_flavours(plan: Plan) -> dict[str, Flavour]:
    """The calls that the kernel's cases and its project ship, by the kind of their groups."""
    found = []
    for number, case in enumerate(plan.kernel.cases):
        for shipped in case.ship:
            dtype = dtype_of_option({**case_options(case), **shipped}.get("dtype")) or f32
            recipe = plan.recipe(Flavour(dtype, (), number))
            assert isinstance(recipe, CaseRecipe)
            others = {name: value for name, value in shipped.items() if not recipe.sizes_of({name: value})}
            numbers = {name: value for name, value in others.items() if name not in ("dtype", *plan.kernel.spec.sizes)}
            found.append(Flavour(dtype, (), number, numbers, sizes=recipe.sizes_of(shipped)))
    kinds = {"shipped": found, "project": list(plan.pins.shipped)}
    return {f"{kind}{count}": one for kind, flavours in kinds.items() for count, one in enumerate(flavours, 1)}


def modest_trials(plan: Plan, flavour: Flavour) -> tuple[Trial, ...]:
    """For a shipped program that no other group has."""
    return tuple(trial for group in _groups(plan, flavour, ["shipped"]) for trial in group.trials)


def _shipped_groups(plan: Plan, kind: str, flavour: Flavour) -> Iterator[Group]:
    recipe = plan.recipe(flavour)
    sizer, program = Sizer(recipe, plan.pins), recipe.flow.program
    planned = (plan.recipe(group.flavour).flow.program for group in plan.groups)
    is_new = all((program.tensors, program.constants) != (one.tensors, one.constants) for one in planned)
    if is_new and (trials := modest_trials(plan, flavour)):
        yield Group(f"{kind}-small", flavour, trials)
    wanted = {name: size for name, size in flavour.sizes.items() if name in recipe.variable}
    sizes, shape = sizer.exactly(wanted), Trial(tuple(wanted.items())).shape
    if not plan.pins.numbers and not wanted.items() <= dict(sizes or ()).items():
        spec = plan.kernel.spec
        raise InputError(f"{spec.name} ships {shape}, which it does not allow", "see its `pk.require`", spec.location)
    if sizes is None or not sizer.is_affordable(dict(sizes), _SHIPPED_ALLOWANCE):
        plan.notes.append(f"the shipped sizes {shape} were left out; --shape runs any size")
    elif (wanted or recipe.case) and plan.sample(flavour, Trial(sizes)):
        yield Group(kind, flavour, (Trial(sizes),))


def _groups(plan: Plan, flavour: Flavour, kinds: Iterable[str]) -> Iterator[Group]:
    for kind in kinds:
        for group in _Designer(plan, flavour).design(kind):
            trials = tuple(trial for trial in dict.fromkeys(group.trials) if plan.sample(flavour, trial))
            if trials:
                yield Group(group.kind, flavour, trials, group.schedule, group.widened_to)


class _Designer:
    def __init__(self, plan: Plan, flavour: Flavour) -> None:
        self._plan, self._flavour = plan, flavour
        self._recipe = plan.recipe(flavour)
        self._sizer = Sizer(self._recipe, plan.pins)

    def design(self, kind: str) -> list[Group]:
        sizer, flavour, trials = self._sizer, self._flavour, self._trials
        usual, short = sizer.usual(), sizer.each(_SHORT, 5)
        powers = sizer.each((128, 256), 64)
        if kind == "usual":
            every = trials([usual], VALUES) + trials(self._edges(_EDGES)) + trials([short], VALUES[1:4])
            # Equal sizes take a causal or banded loop to the very end of its tensors.
            every += trials([sizer.each((71,), 9)])
            return [Group(kind, flavour, every + trials([sizer.each((1,), 1)], ("normal", "negative")))]
        if kind == "quick":
            return [Group(kind, flavour, trials([usual], ("normal", "large")) + trials([short], ("negative", "nan")))]
        if kind == "retiled":
            every = trials([usual, sizer.each((37, 75, 51), 19)], ("normal", "negative"))
            return [Group(kind, flavour, every, self._schedule(16, warps=1, stages=1))]
        if kind == "tiled":
            return [Group(kind, flavour, trials([sizer.each((144, 272, 80), 48) or powers]), widened_to="fast")]
        if kind == "small":
            every = trials([usual], ("normal", "negative", "large", "infinite")) + trials(self._edges((1, 16, 33)))
            every += trials(self._long(1025), ("positive", "small"))
            return [Group(kind, flavour, every, self._schedule(16, warps=1, stages=1, hold=16))]
        if kind == "strided":
            layouts = ("transposed", "padded", "sliced", "reversed", "broadcast")
            every = trials([usual], layouts=layouts) + trials(self._edges((0, 1)), layouts=("sliced",))
            every += trials(self._long(_LONG), ("normal", "positive")) + trials(self._long(_LONG - 2), ("negative",))
            return [Group(kind, flavour, every, widened_to="general")]
        if kind == "aligned":
            shapes = [sizer.each((144, 272, 80), 48), sizer.each((16,), 16), powers]
            return [
                Group(
                    kind,
                    flavour,
                    trials(shapes) + trials([sizer.each((48, 80), 32)], ("negative", "nan")),
                    widened_to="fast",
                )
            ]
        if kind == "shipped":
            return [Group(kind, flavour, trials([sizer.each((144, 272, 80), 48), sizer.each((37, 75), 19), short]))]
        if kind == "swapped":
            return [Group(kind, flavour, trials([powers], layouts=("swapped",)))]
        schedule = self._schedule(64, warps=2, stages=3) if kind == "wide" else Schedule()
        return [Group(kind, flavour, trials([powers], ("normal", "positive")), schedule)]

    def _trials(
        self, shapes: Iterable[Sizes | None], values: Sequence[str] = ("normal",), layouts: Sequence[str] = ("dense",)
    ) -> tuple[Trial, ...]:
        case, trials = self._recipe.case, []
        may_vary = case is None or case.vary_values
        for sizes, kind, layout in itertools.product(shapes, values, layouts):
            if sizes is None or (layout == "broadcast" and not may_vary):
                continue
            if not self._sizer.is_affordable(dict(sizes), _LARGE_ALLOWANCE):
                # The user or the author asked for it, and one call of this size takes long enough.
                trials.append(Trial(sizes))
            else:
                trials.append(Trial(sizes, kind if may_vary and not (case and kind == "scalars") else "normal", layout))
        return tuple(trials)

    def _edges(self, edges: Sequence[int]) -> list[Sizes | None]:
        return [self._sizer.each(_SHORT, 9, (name, edge)) for name in self._sizer.names for edge in edges]

    def _long(self, length: int) -> list[Sizes | None]:
        # Where the work grows with the square, the whole length would keep an interpreter busy for minutes.
        quadratic, shorter = self._recipe.flow.quadratic_names, length // 8 | 1
        return [
            self._sizer.each((3, 5), 3, (name, shorter if name in quadratic else length))
            for name in self._sizer.long_names
        ]

    def _schedule(self, tile: int, warps: int, stages: int, hold: int | None = None) -> Schedule:
        """The last two loops take `tile`. Any before them take little, so that a tile of many axes still fits."""
        flow = self._recipe.flow
        shapes = [value.axes for value in flow.definitions]
        in_dots = {axis for dot in flow.dots for axis in dot.left.axes + dot.right.axes}
        outer = {axis for shape in shapes for axis in shape[:-2]} - in_dots
        tiles = {axis.name: 2 if axis in outer else tile for axis in loop_axes(flow.program)}
        return Schedule(tiles=tiles, warps=warps, stages=stages, hold=hold)
