"""Gives a job that has no schedule of its own the one in its lock. Nothing in a lock can make a call fail."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from portkit.backends.protocol import Backend, Executable, Job, Place, Runner, backend
from portkit.compiler.pipeline import tile_program
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.formulas import names_in
from portkit.ir.variant import Geometry, whole_axis_names
from portkit.runtime.locks import lock
from portkit.support.errors import CompileError, InputError, PortkitError, ScheduleError, UnsupportedError
from portkit.support.evidence import Evidence

# From here on a size fills any chip, and the best schedule hardly depends on it.
_LARGE = 4096
# No chip holds such a tile, and a compiler may take for ever to find that out.
_MOST_TILE_ELEMENTS = 1 << 18
# As the file has it, and as an entry if this version understands it.
_Record = tuple[Any, lock.Entry | None]


def with_locked_schedule(job: Job, target: str) -> Job:
    if job.schedule != Schedule():
        return job
    for path in _locks(job.program):
        records = _records(path)
        if not (entry := _best_entry(records, job, target)):
            _warn_of_unusable(records, job, target)
        else:
            locked = replace(job, schedule=entry.schedule)
            try:
                _require_sane_tiles(locked, target)
            except ScheduleError as error:
                _warn_unfit(job, error)
                continue
            return locked
    return job


def load(job: Job, target: str, loader: Backend, place: Place) -> Executable:
    locked = with_locked_schedule(job, target)
    if locked.schedule != job.schedule:
        try:
            default = functools.cache(lambda: loader.load(job, place))
            return WithFallback(loader.load(locked, place), default, functools.partial(_warn_unfit, job))
        except Exception as error:
            # A fault that is not the schedule's is raised again here.
            executable = loader.load(job, place)
            _warn_unfit(job, error)
            return executable
    return loader.load(job, place)


def render(jobs: Sequence[Job], target: str) -> str:
    """The first job, which is the fast one, takes the locked schedule."""
    locked = with_locked_schedule(jobs[0], target)
    if locked.schedule != jobs[0].schedule:
        try:
            return backend(target).render([locked, *jobs[1:]])
        except Exception as error:
            source = backend(target).render(jobs)
            _warn_unfit(locked, error)
            return source
    return backend(target).render(jobs)


def has_timed(program: ir.Program, target: str) -> bool:
    """Whether any kernel has been, in the locks that serve this one."""
    entries = (entry for path in _locks(program) for _, entry in _records(path) if entry)
    return any(entry.timing and entry.key.target == target for entry in entries)


def faster_target(job: Job, *targets: str) -> str | None:
    """If the entries that would serve the job on each were timed on one card, at one shape."""
    locks = [_records(path) for path in _locks(job.program)]
    times, conditions = {}, set()
    for target in targets:
        entry = next(filter(None, (_best_entry(records, job, target) for records in locks)), None)
        if not (entry and entry.timing):
            return None
        times[target] = entry.timing.microseconds
        conditions.add((entry.device, entry.timing.shape))
    return min(times, key=times.__getitem__) if len(conditions) == 1 else None


class WithFallback:
    """Some limits show only with a call's sizes, and Triton compiles at the first launch."""

    def __init__(
        self, first: Executable, default: Callable[[], Executable], on_failure: Callable[[Exception], None]
    ) -> None:
        self._first, self._default, self._on_failure = first, default, on_failure

    @property
    def evidence(self) -> Evidence:
        return self._first.evidence

    def prepare(self, geometries: Sequence[Geometry], sizes: Mapping[str, int | float]) -> Runner:
        try:
            runner = self._first.prepare(geometries, sizes)
        except PortkitError:
            return self._default().prepare(geometries, sizes)

        def run(tensors: Sequence[Any], values: Mapping[str, int | float]) -> None:
            nonlocal runner
            try:
                runner(tensors, values)
            except (CompileError, ScheduleError, UnsupportedError) as error:  # Each comes before any launch.
                runner = self._default().prepare(geometries, sizes)
                runner(tensors, values)
                self._on_failure(error)

        return run


def _locks(program: ir.Program) -> Iterator[Path]:
    location = program.grids[0].location if program.grids else None
    if location is None:
        return
    folder = Path(location.path).resolve().parent
    if folder == lock.LIBRARY:
        # What the user has tuned of the library lies in their own project.
        with contextlib.suppress(OSError):
            yield from filter(None, [lock.nearest(Path.cwd())])
        yield folder / lock.NAME
    elif path := lock.nearest(folder):
        yield path


def _records(path: Path) -> Sequence[_Record]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return _read(path, (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(16)
def _read(path: Path, version: object) -> Sequence[_Record]:
    try:
        return [(record, lock.entry_of(record)) for record in lock.records(path)]
    except InputError as error:
        _warn(f"{error.diagnostic.message}; default schedules are used")
        return ()


def _best_entry(records: Sequence[_Record], job: Job, target: str) -> lock.Entry | None:
    if not (entries := [entry for _, entry in records if entry]):
        return None
    key, whole = lock.key_of(job, target), whole_axis_names(job.program)
    # More of these only makes more programs of the same kind.
    batches = {
        name
        for grid in job.program.grids
        for index, extent in zip(grid.indices, grid.extents, strict=True)
        for name in (names_in(extent) if isinstance(index, ir.Value) else ())
    }

    def serves(name: str, tuned: int) -> bool:
        size = key.bucket[name]
        return size == tuned or (
            name not in whole and (min(size, tuned) >= _LARGE or (name in batches and size > tuned > 0))
        )

    def distance(entry: lock.Entry) -> float:
        return sum(
            abs(math.log2(key.bucket[name] / n)) for name, n in entry.key.bucket.items() if n != key.bucket[name]
        )

    fitting = (
        entry
        for entry in entries
        if replace(entry.key, bucket=key.bucket) == key
        and entry.key.bucket.keys() == key.bucket.keys()
        and all(serves(name, size) for name, size in entry.key.bucket.items())
    )
    return min(fitting, key=lambda entry: (distance(entry), entry.rank_on(job.profile.card)), default=None)


def _warn_of_unusable(records: Sequence[_Record], job: Job, target: str) -> None:
    """Of an entry that was meant for calls like this one. One for other sizes or another chip is no surprise."""
    if not records:
        return
    program, key = job.program, lock.key_of(job, target)
    file = Path(location.path) if (location := program.grids[0].location) else Path()
    wanted = {**lock.types_of(program), "target": target, "profile": key.profile}
    for record, entry in records:
        if not isinstance(record, dict) or any(record.get(name) != value for name, value in wanted.items()):
            continue
        is_current = record.get("spec") == key.spec
        if is_current and entry is None:
            _warn_passed_over(job, "this portkit cannot read it")
        elif not is_current and lock.is_for_kernel(record, file, [program.name]):
            _warn_passed_over(job, "it was tuned for another version of the spec")


def _require_sane_tiles(job: Job, target: str) -> None:
    tiled = tile_program(job.program, job.options(target))
    for grid, tiling in zip(tiled.program.grids, tiled.tilings, strict=True):
        largest = max((math.prod(tiling.shape(value.axes)) for value in DefUse(grid).definitions), default=1)
        if largest > _MOST_TILE_ELEMENTS or tiling.stages > job.profile.shared_bytes // 1024:
            raise ScheduleError(f"its tiles are too large for {job.profile.name}")


def _warn_unfit(job: Job, error: Exception) -> None:
    _warn_passed_over(job, error.diagnostic.message if isinstance(error, PortkitError) else repr(error))


def _warn_passed_over(job: Job, cause: str) -> None:
    _warn(f"the schedule of {job.program.name} in {lock.NAME} is passed over, as {cause}; run `portkit tune` again")


def _warn(message: str) -> None:
    # Not even where warnings are errors may a lock stop a call.
    with contextlib.suppress(UserWarning):
        warnings.warn(message, stacklevel=2)
