"""The process that imports a wheel's modules, under their real names, and compiles their kernels."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from portkit.packaging.binaries import Compiler, destinations_of
from portkit.packaging.contents import Contents
from portkit.packaging.project import Project
from portkit.profiles import load_profile
from portkit.runtime.wheels.manifest import ShippedKernel
from portkit.support.progress import showing_progress


@dataclass(frozen=True)
class Order:
    """What the worker is asked for."""

    project: Project
    # The project's specs, with modules in place of files.
    sources: tuple[str, ...]
    profiles: tuple[str, ...]
    # Two copies of the plain wheel's files: one to import, and one to add to.
    site: Path
    tree: Path


@dataclass(frozen=True)
class KernelReport:
    kernel: str
    # The dtypes and compile-time scalars of each program.
    programs: list[str]
    shapes: list[dict[str, int]]
    # How many of each kind, and how many of them have a schedule from the lock.
    files: dict[str, int]
    tuned_files: int


def fill(order: Order) -> tuple[list[KernelReport], list[str]]:
    """What was shipped, and the warnings."""
    profiles = {profile.name: profile for profile in map(load_profile, order.profiles)}
    warnings: list[str] = []
    sys.path.insert(0, str(order.site))
    items = Contents(order.project, order.site, warnings).gather(order.sources)
    with showing_progress("compiling"):
        kernels = Compiler(destinations_of(list(profiles.values())), warnings).write(items, order.tree)
    return list(map(_report, kernels)), list(dict.fromkeys(warnings))


def _report(kernel: ShippedKernel) -> KernelReport:
    binaries = kernel.binaries
    files = dict.fromkeys(binary.path for binary in binaries)
    return KernelReport(
        kernel.source or f"{kernel.module}:{kernel.name}",
        list(dict.fromkeys(binary.flavour for binary in binaries)),
        [dict(shape) for shape in dict.fromkeys(binary.shape for binary in binaries if binary.shape)],
        dict(Counter("triton" if path.suffix == ".py" else path.suffix[1:] for path in files)),
        sum("-tuned-" in path.name for path in files),
    )
