"""`portkit.lock`: JSON with one entry a line, so that it diffs and merges well."""

import dataclasses
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from portkit.backends.protocol import Job
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.profiles import canonical_name
from portkit.runtime.locks.digest import program_digest
from portkit.support.atomic import update_file
from portkit.support.errors import InputError, ScheduleError
from portkit.support.text import read_text

NAME = "portkit.lock"
FORMAT = 1
LIBRARY = Path(__file__).resolve().parents[2] / "library"
# A newer entry takes the place of one that agrees in these, whichever spec and compiler that was for,
# unless another card timed that one for this spec.
_SLOT = ("kernel", "target", "profile", "dtypes", "constants", "layout", "bucket")
_REMEDY = "mend it, restore it from version control, or delete it and tune again"


@dataclass(frozen=True)
class Key:
    # A digest of the tile IR, which holds the dtypes, the compile-time scalars and every inlined function.
    spec: str
    target: str
    profile: str
    layout: str
    # The largest value of each size that the compiled variant takes.
    bucket: Mapping[str, int]


@dataclass(frozen=True)
class Timing:
    shape: frozenset[tuple[str, int]]
    microseconds: float


@dataclass(frozen=True)
class Entry:
    key: Key
    schedule: Schedule
    # False for the model's choice, which nothing has timed.
    tuned: bool
    # The card that timed it.
    device: str | None = None
    # Read from the notes that it was saved with.
    timing: Timing | None = dataclasses.field(default=None, compare=False)

    def rank_on(self, card: str | None) -> tuple[bool, bool]:
        """The least is the best: what that card timed, then what another did."""
        return not self.tuned, self.device != card


def key_of(job: Job, target: str) -> Key:
    oddities = []
    for tensor in job.program.tensors:
        facts = job.variant.tensor(tensor)
        if tensor.role != "scratch" and tensor.shape:
            oddities += [] if facts.contiguous == len(tensor.shape) - 1 else [f"{tensor.name} along {facts.contiguous}"]
            oddities += [] if facts.aligned else [f"{tensor.name} unaligned"]
    bucket = {name: sizes.high for name, sizes in job.variant.integers}
    profile = canonical_name(job.profile.name)
    return Key(program_digest(job.program), target, profile, ", ".join(oddities) or "dense", bucket)


def schedule_data(schedule: Schedule) -> dict[str, Any]:
    """The fields that are set."""
    given = ((one.name, getattr(schedule, one.name)) for one in dataclasses.fields(schedule))
    return {name: dict(x) if isinstance(x, Mapping) else x for name, x in given if x != getattr(Schedule(), name)}


def nearest(folder: Path) -> Path | None:
    """The lock in that folder, or in the closest one above it."""
    return next((path for one in (folder, *folder.parents) if os.path.isfile(path := one / NAME)), None)


def read(path: Path) -> list[Entry]:
    """The entries that this version understands. The others stay in the file."""
    return [entry for record in records(path) if (entry := entry_of(record))]


def entry_of(record: Any) -> Entry | None:
    try:
        key = Key(**{one.name: record[one.name] for one in dataclasses.fields(Key)})
        device = record["device"] if isinstance(record.get("device"), str) else None
        entry = Entry(key, Schedule(**record["schedule"]), record["tuned"] is True, device, _timing(record))
        return entry if all(type(size) is int and size >= 0 for size in key.bucket.values()) else None
    except (AttributeError, KeyError, TypeError, ScheduleError):
        return None


def _timing(record: Mapping[str, Any]) -> Timing | None:
    try:
        timing = Timing(frozenset(record["shape"].items()), record["microseconds"])
        return timing if record["tuned"] is True and timing.microseconds > 0 else None
    except (AttributeError, KeyError, TypeError):
        return None


def is_for_kernel(record: Any, file: Path, names: Collection[str]) -> bool:
    """Whether a record was made for some version of the kernel that `file` defines under one of `names`."""
    if not isinstance(record, dict) or not isinstance(record.get("kernel"), str):
        return False
    stated, _, name = record["kernel"].rpartition(":")
    return name in names and (PurePosixPath(stated).name == file.name if stated else file.resolve().parent == LIBRARY)


def types_of(program: ir.Program) -> dict[str, Any]:
    """A record's `dtypes` and `constants`."""
    dtypes = " ".join(str(tensor.dtype) for tensor in program.tensors if tensor.role != "scratch")
    return {"dtypes": dtypes, "constants": dict(program.constants)}


def save(path: Path, kernel: str, job: Job, entry: Entry, notes: Mapping[str, Any]) -> None:
    """Adds the entry to what the file holds now. The model's choice never replaces a schedule that was timed."""
    # It is slow to import, and calls only read.
    from importlib.metadata import version

    record = {"kernel": kernel, **types_of(job.program), **vars(entry.key), "compiler": version("portkit")}
    record |= {"schedule": schedule_data(entry.schedule), "tuned": entry.tuned}
    record |= {"device": entry.device, **notes} if entry.device else notes

    def is_replaced(old: Any) -> bool:
        if _agree(old, record, vars(entry.key)):
            return old.get("device") in (None, record.get("device")) or "device" not in record
        return _agree(old, record, _SLOT)

    def with_record() -> bytes | None:
        if not entry.tuned and any(old.tuned and old.key == entry.key for old in read(path)):
            return None
        kept = [old for old in records(path) if not is_replaced(old)]
        lines = ",\n".join(sorted(f"  {json.dumps(one)}" for one in (*kept, record)))
        return f'{{"format": {FORMAT}, "entries": [\n{lines}\n]}}\n'.encode()

    update_file(path.resolve(), with_record)


def _agree(old: Any, new: Mapping[str, Any], names: Any) -> bool:
    return isinstance(old, dict) and all(old.get(name) == new[name] for name in names)


def _number(text: str) -> int | float:
    """Some tools write 64 back as 64.0."""
    return int(number) if (number := float(text)).is_integer() else number


def records(path: Path) -> list[Any]:
    content = read_text(path) if os.path.exists(path) else ""
    try:
        data = json.loads(content, parse_float=_number) if content.strip() else {"format": FORMAT, "entries": []}
    except (ValueError, RecursionError) as error:
        cause = "it has a merge conflict" if "\n<<<<<<<" in "\n" + content else error
        raise InputError(f"{path} is damaged: {cause}", _REMEDY) from None
    if isinstance(data, dict) and type(data.get("format")) is int and data["format"] > FORMAT:
        raise InputError(f"{path} has format {data['format']}, and this portkit reads {FORMAT}", "upgrade portkit")
    if not isinstance(data, dict) or data.get("format") != FORMAT or not isinstance(data.get("entries"), list):
        raise InputError(f"{path} is not a lock: it needs a `format` and a list of `entries`", _REMEDY)
    for record in data["entries"]:
        if isinstance(record, dict) and isinstance(record.get("profile"), str):
            record["profile"] = canonical_name(record["profile"])
    return list(data["entries"])
