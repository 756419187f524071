"""Tunes on a Ray cluster. Each worker searches with a copy of the lock, and only this process writes the real one."""

import functools
import tempfile
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from pathlib import Path

from portkit.benchmarking.workloads import Workload
from portkit.fleet.bundle import bundle_for, portable
from portkit.fleet.cluster import join
from portkit.fleet.dispatch import Task, Unfinished, dispatch
from portkit.profiles import Profile
from portkit.runtime.locks import lock
from portkit.support.errors import InputError
from portkit.tuning.tuner import Outcome, Tuner, pair_up, save_choice
from portkit.tuning.worker import TuningTask


def tune_on_cluster(
    workloads: Sequence[tuple[Workload, Path]],
    targets: Sequence[str],
    profiles: Sequence[Profile],
    seconds: float,
    address: str,
    say: Callable[[str], None],
) -> Generator[Outcome, None, None]:
    with join(address, bundle_for(workload.kernel for workload, _ in workloads), say) as cluster:
        if not (profiles or cluster.profiles):
            help = "start each GPU node with --resources '{\"portkit:PROFILE\": 1}'"
            raise InputError(f"no worker at {address} has an accelerator that portkit knows", help)
        asked, tasks = [], []
        for target, profile in pair_up(targets, profiles or cluster.profiles):
            for workload, path in workloads:
                blank = Outcome(TuningTask(workload, target, profile, None), path, reason=cluster.lack(profile))
                if blank.reason:
                    yield blank
                    continue
                sent = replace(workload, source=portable(workload.source))
                held = path.read_bytes() if path.exists() else b""
                work = functools.partial(_tune_there, sent, target, profile, held, seconds)
                asked.append(blank)
                tasks.append(Task(f"{workload.label} on {target}/{profile.name}", work, profile.arch))
        for index, result in dispatch(tasks, cluster.slots, say):
            if isinstance(result, Unfinished):
                yield replace(asked[index], reason=result.reason)
                continue
            outcome = replace(result, task=asked[index].task, path=asked[index].path)
            if outcome.choice and not outcome.kept:
                save_choice(outcome, outcome.device, outcome.choice)
            yield outcome


@functools.cache
def _tuner() -> Tuner:
    """Its processes end with the slot's."""
    return Tuner()


def _tune_there(workload: Workload, target: str, profile: Profile, held: bytes, seconds: float) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="portkit-") as folder:
        path = Path(folder, lock.NAME)
        path.write_bytes(held)
        return _tuner().tune(workload, target, profile, path, seconds)
