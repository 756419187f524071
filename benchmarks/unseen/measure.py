"""Times kernels that the compiler was not built against, beside the best of torch, torch.compile and the vendor.

CASES are such as `kernels:0:100` (generated kernels), `shapes:0:60` (the library's matmul and attention), or a file.
"""

import json
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click
import report
import sources

from portkit.support.pool import Failed, Pool, spare_cores

PATIENCE_SECONDS = 150
# A worker stops taking cases when it holds this much of its share of the GPU's memory, until they are timed.
MOST_HELD = 0.6


def records_of(cases, settings, workers, deadline):
    """All workers compile side by side, and are then timed one at a time."""
    waiting = queue.SimpleQueue()
    for case in cases:
        waiting.put(case)

    def fill(pool, until):
        failures = []
        while time.monotonic() < until:
            try:
                source, key = waiting.get_nowait()
            except queue.Empty:
                break
            held = pool.submit(PATIENCE_SECONDS, sources.in_worker, "prepare", source, key, settings).result()
            if isinstance(held, Failed):
                failures.append(
                    {"source": source, "key": key, "label": f"{source} {key}", "problems": {"all": str(held)[:400]}}
                )
            if isinstance(held, Failed) or held * workers > MOST_HELD:
                break
        return failures

    with ExitStack() as stack, ThreadPoolExecutor(workers) as threads:
        pools = [stack.enter_context(Pool(1)) for _ in range(workers)]
        while not waiting.empty() and time.monotonic() < deadline:
            for failures in list(threads.map(fill, pools, [deadline] * workers)):
                yield from failures
            for pool in pools:
                timed = pool.submit(PATIENCE_SECONDS, sources.in_worker, "measure", settings).result()
                yield from (
                    [{"label": "a worker", "problems": {"all": str(timed)}}] if isinstance(timed, Failed) else timed
                )


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, required=True)
@click.option("--target", "targets", type=click.Choice(("cuda", "hip", "triton")), multiple=True, default=["cuda"])
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="build/unseen.jsonl")
@click.option("--peers/--no-peers", default=True, help="Without them, one peer only checks the results.")
@click.option("--max-autotune", is_flag=True, help="Let torch.compile tune its matmuls, which takes minutes.")
@click.option("--sweep", default=0, metavar="N", help="Also time N other plans of each case, for fit.py.")
@click.option("--locks", is_flag=True, help="Take tuned schedules where a lock has them.")
@click.option("--seconds", default=0.01, show_default=True, help="How long each contender is timed.")
@click.option("--minutes", default=60.0, show_default=True, help="No case is started after this long.")
@click.option("--cpu", is_flag=True, help="A dry run in miniature, in the interpreter.")
def main(cases, targets, output, peers, max_autotune, sweep, locks, seconds, minutes, cpu):
    settings = {"on_gpu": not cpu, "targets": targets, "with_peers": peers, "max_autotune": max_autotune}
    settings |= {"sweep": sweep, "with_locks": locks, "seconds": seconds}
    records, deadline = [], time.monotonic() + 60 * minutes
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("w") as file:
        for record in records_of(list(sources.expand(cases)), settings, 1 if cpu else spare_cores(), deadline):
            records.append(record)
            print(json.dumps(record), file=file, flush=True)
    click.echo(report.write(records, output))
    raise SystemExit(any(name.startswith(("portkit", "all")) for record in records for name in record["problems"]))


if __name__ == "__main__":
    main()
