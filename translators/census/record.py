"""Runs every case on this machine's NVIDIA GPU, and writes data/recording.xz.

python -m portkit.translators.census.record
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click

from portkit.backends.hip.executor.tools import run_tool, scratch_folder
from portkit.backends.programs import build_program
from portkit.backends.toolchains import cuda
from portkit.support.errors import LaunchError
from portkit.translators.census.cases import cases
from portkit.translators.census.programs import NVCC_FLAG, Batch, batches
from portkit.translators.census.results import RECORDING, SAMPLES, Key, Result, pack


def _record(batch: Batch, samples: int) -> dict[Key, Result]:
    with scratch_folder() as folder:
        results, failure = batch.run(build_program([batch.write(folder)], folder), samples)
    if failure:
        raise LaunchError(f"{batch.name} gave {len(results)} results, and ended with {failure}")
    return results


def _origin() -> str:
    toolchain = cuda.require()
    version = run_tool([toolchain.command("sm_90")[0], "--version"], toolchain.env, "with nvcc")
    gpus = run_tool(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], toolchain.env, "for this GPU")
    return f"{gpus.splitlines()[0]}, nvcc {re.findall(r'release ([0-9.]+)', version)[0]}"


@click.command()
@click.option("--samples", default=SAMPLES, show_default=True, help="For each case. A multiple of 128.")
@click.option("-o", "--output", default=RECORDING, type=click.Path(dir_okay=False, path_type=Path))
def main(samples: int, output: Path) -> None:
    os.environ["NVCC_APPEND_FLAGS"] = NVCC_FLAG
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = list(pool.map(partial(_record, samples=samples), batches(cases())))
    output.write_bytes(pack({key: result for part in parts for key, result in part.items()}, _origin()))


if __name__ == "__main__":
    main()
