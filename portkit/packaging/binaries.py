"""Compiles a wheel's kernels, and writes them into its tree with their manifests."""

import itertools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from portkit.backends.cpp.backend import CppBackend
from portkit.backends.cpp.hostplan import HostPlan, host_plan
from portkit.backends.cuda import nvrtc
from portkit.backends.protocol import Job, backend
from portkit.backends.sycl.device import JOINT_MATRIX, with_joint_matrix
from portkit.compiler.schedule import Schedule
from portkit.packaging.contents import Item
from portkit.packaging.needs import Need
from portkit.packaging.variants import Planned, plan_variants
from portkit.profiles import Profile, require_dtypes
from portkit.profiles.derived import portable_nvidia
from portkit.runtime.locks import lock, lookup
from portkit.runtime.wheels import manifest
from portkit.runtime.wheels.fingerprint import fingerprint
from portkit.runtime.wheels.manifest import Binary, ShippedKernel
from portkit.support.errors import ScheduleError, UnsupportedError
from portkit.support.progress import counting

if TYPE_CHECKING:
    from portkit.backends.triton.backend import TritonBackend

# A binary that as yet has no folder and no digest, and its content.
_Draft: TypeAlias = tuple[Binary, Future[bytes]]


@dataclass(frozen=True)
class Destination:
    target: str
    profile: Profile
    is_ptx: bool = False
    # SYCL's other branch, which is built only of kernels that have one.
    has_matrix_engines: bool = False

    @property
    def arch(self) -> str:
        if self.is_ptx:
            return self.profile.arch.replace("sm_", "compute_")
        return self.profile.arch + manifest.MATRIX_ENGINES * self.has_matrix_engines

    @property
    def suffix(self) -> str:
        chosen = backend(self.target)
        return ".ptx" if self.is_ptx else chosen.binary_suffix if isinstance(chosen, CppBackend) else "_triton.py"

    def generate(self, job: Job) -> tuple[str, HostPlan | tuple[str, ...]]:
        chosen = backend(self.target)
        if not isinstance(chosen, CppBackend):
            return cast("TritonBackend", chosen).kernels(job)
        plan, source = chosen.kernels(job)
        if self.has_matrix_engines and JOINT_MATRIX in source:
            source = with_joint_matrix(source)
        return source, host_plan(plan)

    def compile(self, source: str) -> bytes:
        chosen = backend(self.target)
        if not isinstance(chosen, CppBackend):
            return source.encode()
        return nvrtc.ptx(source, self.arch) if self.is_ptx else chosen.compile_source(source, self.arch)


def destinations_of(profiles: Sequence[Profile]) -> list[Destination]:
    """Of two that a device can run, the better comes first."""
    found = [Destination(target, profile) for profile in profiles for target in profile.targets]
    engines = [replace(one, has_matrix_engines=True) for one in found if one.target == "sycl"]
    has_cuda = any(one.target == "cuda" for one in found)
    return engines + found + ([Destination("cuda", portable_nvidia(), is_ptx=True)] if has_cuda else [])


class Compiler:
    def __init__(self, destinations: Sequence[Destination], warnings: list[str]) -> None:
        self._destinations, self._warnings = destinations, warnings
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._images: dict[tuple[str, str, str], Future[bytes]] = {}

    def write(self, items: Sequence[Item], tree: Path) -> list[ShippedKernel]:
        folders: dict[Path, list[ShippedKernel]] = {}
        try:
            drafts = [(item, list(self._drafts(item))) for item in counting(items, len(items), "generating kernels")]
            for number, (item, pending) in enumerate(drafts, 1):
                print(f"[{number}/{len(items)}] {item.spec.name}: {len(pending)} variants", file=sys.stderr, flush=True)
                if not pending and item.is_derived:
                    continue
                if not pending:
                    message = f"{item.spec.name} could be built for none of the profiles: {self._warnings[-1]}"
                    raise UnsupportedError(message, "take it out of `specs`, or add a profile", item.spec.location)
                folder = tree / item.host.with_suffix(manifest.FOLDER_SUFFIX)
                folders.setdefault(folder, []).append(_write_kernel(item, pending, folder))
        finally:
            self._pool.shutdown(cancel_futures=True)
        for folder, kernels in folders.items():
            manifest.write(folder, kernels, f"portkit {version('portkit')}")
        return [kernel for kernels in folders.values() for kernel in kernels]

    def _drafts(self, item: Item) -> Iterator[_Draft]:
        groups: dict[object, list[Need]] = {}
        for need in item.needs:
            groups.setdefault((need.dtypes, need.program.constants, need.kernel.choices.schedule), []).append(need)
        for group, destination in itertools.product(groups.values(), self._destinations):
            need = group[0]
            label = f"{item.spec.name} ({', '.join(map(str, need.dtypes))})"
            for planned in plan_variants(need.program, group):
                try:
                    yield from self._draft(need, planned, destination)
                except (ScheduleError, UnsupportedError) as error:
                    where = f"{destination.target} on {destination.profile.name}"
                    self._warnings.append(f"a variant of {label} for {where} is left out: {error.diagnostic.message}")

    def _draft(self, need: Need, planned: Planned, destination: Destination) -> Iterator[_Draft]:
        program, profile, asked = need.program, destination.profile, need.kernel.choices.schedule
        require_dtypes(profile, program)
        job = locked = Job(program, planned.variant, profile, asked)
        if planned.tuned_as:
            tuned = lookup.with_locked_schedule(replace(job, variant=planned.tuned_as), destination.target)
            locked = replace(job, schedule=tuned.schedule)
        try:
            source, plan = destination.generate(locked)
        except (ScheduleError, UnsupportedError) as error:
            if locked.schedule == job.schedule:
                raise
            source, plan = destination.generate(locked := job)
            cause = error.diagnostic.message
            self._warnings.append(f"the schedule of {program.name} in {lock.NAME} is passed over, as {cause}")

        if destination.has_matrix_engines and JOINT_MATRIX not in source:
            return
        key = (destination.target, destination.arch, source)
        if key not in self._images:
            self._images[key] = self._pool.submit(destination.compile, source)
        kind = (
            planned.kind
            + "-matrix" * destination.has_matrix_engines
            + "-tuned" * (locked.schedule not in (asked, Schedule()))
        )
        name = re.sub(r"[^\w-]", "_", f"{program.name}-{need.dtypes[0]}-{profile.name}-{kind}", flags=re.ASCII)
        binary = Binary(
            Path(f"{name}-DIGEST{destination.suffix}"),
            "",
            destination.target,
            profile.name,
            destination.arch,
            need.dtypes,
            program.constants,
            lock.schedule_data(asked),
            planned.variant,
            planned.shape,
            plan,
        )
        yield binary, self._images[key]


def _write_kernel(item: Item, drafts: Sequence[_Draft], folder: Path) -> ShippedKernel:
    folder.mkdir(exist_ok=True)
    binaries = []
    paths: dict[str, Path] = {}
    for draft, image in counting(drafts, len(drafts), f"compiling the variants of {item.spec.name}"):
        digest = manifest.digest(image.result())
        if digest not in paths:
            paths[digest] = folder / digest[:8].join(draft.path.name.rsplit("DIGEST", 1))
            paths[digest].write_bytes(image.result())
        binaries.append(replace(draft, path=paths[digest], sha256=digest))
    function = item.spec.source.function
    return ShippedKernel(
        function.__module__, function.__qualname__, item.source, fingerprint(item.spec), tuple(binaries)
    )
