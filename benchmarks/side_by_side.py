"""Compiles the cases of a benchmark in many workers at once, and then times them one at a time."""

from contextlib import ExitStack

from portkit.support.pool import Failed, Pool, failure_of

SECONDS_EACH = 0.05
# In a worker: each case's replays by contender, and what must outlive them.
_PREPARED = {}


def prepare(name, timer, calls, verify):
    """In a worker. `verify(label, result)` raises if a result is wrong. Gives the reasons why some are left out."""
    replays, problems, kept = {}, {}, [calls]
    for label, call in calls.items():
        try:
            replay, found = timer.capture(call)
            replay()
            verify(label, found)
            replays[label] = replay
            kept.append(found)
        except Exception as error:
            problems[label] = str(failure_of(error))[:200]
    _PREPARED[name] = timer, replays, kept
    timer.release()
    return problems


def _measure(name):
    timer, replays, _ = _PREPARED.pop(name)
    timings = timer.time(list(replays.values()), SECONDS_EACH)
    return timer.description, {label: timing.microseconds for label, timing in zip(replays, timings, strict=True)}


def timed(names, prepare_case, on_gpu, workers, seconds):
    """For each name, the device, the microseconds by contender, and the problems. `prepare_case` calls `prepare`."""
    with ExitStack() as stack:
        pools = [stack.enter_context(Pool(1)) for _ in range(min(workers, len(names)))]
        homes = {name: pools[number % len(pools)] for number, name in enumerate(names)}
        pending = {name: pool.submit(seconds, prepare_case, name, on_gpu) for name, pool in homes.items()}
        for name, problems in {name: one.result() for name, one in pending.items()}.items():
            result = problems if isinstance(problems, Failed) else homes[name].submit(seconds, _measure, name).result()
            yield (
                (name, "", {}, {"all": str(result)[:200]}) if isinstance(result, Failed) else (name, *result, problems)
            )


def distance(found, wanted):
    """The largest norm of a difference, against that of the reference."""
    return max(float((x.float() - y.float()).norm() / y.float().norm()) for x, y in zip(found, wanted, strict=True))
