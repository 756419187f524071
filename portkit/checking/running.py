"""Where a check's cases run: in this process, in several of this machine, or on a Ray cluster."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace

from portkit.checking.case_check import Outcome
from portkit.checking.matrix import CaseResult, Checker, Column, Request, Row
from portkit.fleet.bundle import portable
from portkit.fleet.cluster import Cluster
from portkit.fleet.dispatch import Slot, Task, Unfinished, dispatch
from portkit.fleet.local import local_slots
from portkit.support.evidence import Evidence

# A case, after its place in the order of rows and columns.
Placed = tuple[int, CaseResult]
CaseResults = Generator[Placed, None, None]
Say = Callable[[str], None]


def check_in_turn(rows: Sequence[Row], request: Request, progress: Say) -> CaseResults:
    with contextlib.closing(Checker(request, progress)) as checker:
        yield from enumerate(itertools.starmap(checker.check, itertools.product(rows, request.columns)))


def check_in_parallel(rows: Sequence[Row], request: Request, jobs: int, say: Say) -> CaseResults:
    places = {index: (*pair, None) for index, pair in enumerate(itertools.product(rows, request.columns))}
    with local_slots(jobs) as slots:
        yield from check_on(slots, places, request, say)


def fleet_columns(columns: Sequence[Column], cluster: Cluster) -> tuple[Column, ...]:
    """Where no profile was named, those of the cluster's accelerators stand in for this machine's."""
    widened: list[Column] = []
    for column in columns:
        present = [Column(column.target, one, one.name) for one in cluster.profiles if column.target in one.targets]
        widened += present if present and not column.profile else [column]
    return tuple(widened)


def check_on_cluster(rows: Sequence[Row], request: Request, cluster: Cluster, say: Say) -> CaseResults:
    places = {}
    for index, (row, column) in enumerate(itertools.product(rows, request.columns)):
        lack = cluster.lack(column.profile) if column.profile else ""
        if lack and request.required not in (Evidence.COMPILED, Evidence.CPU):
            yield index, request.result(row, column, Outcome(reason=lack))
        else:
            places[index] = row, column, column.profile.arch if column.profile and not lack else None
    for index, case in check_on(cluster.slots, places, request, say):
        if (profile := places[index][1].profile) and (lack := cluster.lack(profile)):
            case.outcome.notes.append(lack)
        yield index, case


def check_on(
    slots: Sequence[Slot], places: Mapping[int, tuple[Row, Column, str | None]], request: Request, say: Say
) -> CaseResults:
    tasks = []
    for row, column, arch in places.values():
        work = functools.partial(_check_there, request, replace(row, source=portable(row.source)), column)
        tasks.append(Task(f"{row.kernel} on {column}", work, arch, row.source))
    order = list(places)
    for number, result in dispatch(tasks, slots, say):
        row, column, _ = places[order[number]]
        if isinstance(result, Unfinished):
            case = request.failure(row, column, result.reason)
        else:
            case = replace(result, source=row.source)
        yield order[number], case


# A slot's process serves one check, and its workers end with it.
_checkers: list[Checker] = []


def _check_there(request: Request, row: Row, column: Column) -> CaseResult:
    if not _checkers:
        _checkers.append(Checker(request))
    return _checkers[0].check(row, column)
