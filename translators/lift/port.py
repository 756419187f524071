"""Lifts a project: a file of specs, or of Triton, for each translation unit that has kernels."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from portkit.support.diagnostics import Diagnostic
from portkit.support.errors import InputError
from portkit.support.paths import shown
from portkit.support.text import Encoding, printable
from portkit.translators.hip.tables import tables
from portkit.translators.lift.attempts import UnitLifter, kernels_of, overlooked
from portkit.translators.lift.cpp.unit import read_units
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.writing import files
from portkit.translators.porting.draft import Settings
from portkit.translators.project.compile_commands import absolute
from portkit.translators.project.layout import Layout, Placement
from portkit.translators.project.loading import Request, load
from portkit.translators.result import Change, Port, PortedFile


@dataclass(frozen=True)
class LiftedPort(Port):
    kernels: tuple[Attempt, ...] = ()

    @property
    def files_read(self) -> int:
        return len({each.destination for each in self.kernels})

    def with_kernels(self, kernels: Sequence[Attempt]) -> "LiftedPort":
        """Fills its files from these. A file with no lifted kernel is left out."""
        filled, problems = [], list(self.problems)
        by_destination = defaultdict(list)
        for each in kernels:
            by_destination[each.destination].append(each)
        for file in self.files:
            own = by_destination[file.destination]
            lifted = [each for each in own if each.text]
            found: dict[Diagnostic, None] = {}
            for each in own:
                found |= dict.fromkeys([each.refusal] if each.refusal else each.remarks)
            if not lifted:
                problems += found
                continue
            title = printable(f"The kernels of {file.source.name}, lifted by portkit.")
            join = files.spec_text if self.target == "spec" else files.triton_text
            text = join(files.quotable(title), [each.text for each in lifted])
            changes = tuple(Change("lift", each.location.line, str(each.instance), each.spec_name) for each in lifted)
            filled.append(replace(file, after=text, changes=changes, diagnostics=tuple(found)))
        return replace(self, files=tuple(filled), problems=tuple(dict.fromkeys(problems)), kernels=tuple(kernels))


def port_to_spec(request: Request, placement: Placement, settings: Settings) -> LiftedPort:
    return _port(request, placement, settings, "spec")


def port_to_triton(request: Request, placement: Placement, settings: Settings) -> LiftedPort:
    return _port(request, placement, settings, "triton")


def _port(request: Request, placement: Placement, settings: Settings, target: str) -> LiftedPort:
    if placement.in_place:
        raise InputError("a spec cannot take the place of its CUDA file", "leave out --in-place")
    output = placement.output
    named = absolute(output) if output and output.suffix == ".py" and not output.is_dir() else None
    project = load(request, lambda name: tables().header(name) is not None, filter(None, [output]))
    if named and (project.folders or len(project.named) > 1):
        raise InputError(f"{shown(named)} is one file, and there are several inputs", "give a folder with -o")
    layout = Layout(project, Placement(named.parent) if named else placement, target, lambda path: f"{path.stem}.py")
    ported: list[PortedFile] = []
    kernels: list[Attempt] = []
    problems = list(project.refused)
    wanted = {
        root: unit for root, unit in project.units().items() if any("__global__" in one.vocabulary for one in unit)
    }
    taken: set[Path] = set()
    units = list(read_units(project, wanted, settings.cuda_arch))
    for unit in units:
        root = unit.root
        place = layout.destinations[root]
        stems = (f"{place.stem}{f'_{count}' * (count > 1)}_{target}.py" for count in itertools.count(1))
        destination = named or next(place.with_name(stem) for stem in stems if place.with_name(stem) not in taken)
        taken.add(destination)
        lifter = UnitLifter(unit, destination, target)
        kernels += [attempt for declared in kernels_of(unit) for attempt in lifter.attempts(declared)]
        problems += overlooked(unit)
        ported.append(PortedFile(root.path, destination, root.text, "", Encoding()))
    problems += units[0].program.problems if units else []
    if not kernels and not problems:
        paths = ", ".join(map(str, request.paths))
        help = "pass the -I and -D options of the build"
        raise InputError(f"there is no __global__ function to lift in {paths}", help)
    return LiftedPort(target, tuple(ported), tuple(layout.roots), problems=tuple(problems)).with_kernels(kernels)
