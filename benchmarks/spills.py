"""Builds the library's kernels for AMD's and Intel's chips, and prints what each spills and its matrix instructions.

It needs no GPU. A kernel is the fast variant that `portkit render` writes, in bf16 if it takes that. The status is
1 if a kernel spills, or has a `dot` of 8- or 16-bit operands and no matrix instruction.
"""

import argparse
import itertools
import re
import sys

from portkit.backends.protocol import Job, backend
from portkit.backends.sycl.backend import BACKEND as SYCL
from portkit.backends.sycl.device import JOINT_MATRIX, with_joint_matrix
from portkit.backends.toolchains import hip, ocloc, sycl
from portkit.checking.plan import Plan, usual_dtypes
from portkit.checking.recipes import Pins
from portkit.checking.trials import Flavour
from portkit.compiler.schedule import Schedule
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.dtypes import bf16
from portkit.library import KERNELS
from portkit.profiles import built_in_names, load_profile
from portkit.runtime.default_variants import fast_variant


def on_amd(job: Job) -> tuple[int, set[str]]:
    code = backend("hip").compile(job)
    spilled = max(kernel.scratch_bytes for kernel in hip.require().resources(code))
    return spilled, set(re.findall(r"v_(?:mfma|wmma)\w+", hip.require().disassemble(code)))


def on_intel(job: Job) -> tuple[int, set[str]]:
    _, source = SYCL.kernels(job)
    spirv = sycl.require().spirv(with_joint_matrix(source) if JOINT_MATRIX in source else source)
    kernels = ocloc.finish(spirv, job.profile.arch)
    spilled = max(kernel.spilled_bytes // kernel.lanes for kernel in kernels)
    return spilled, {name for kernel in kernels for name in re.findall(r"dpas\S*", kernel.assembly)}


BUILDERS = {"amd": on_amd, "intel": on_intel}


def rendered_job(name: str, profile: str) -> Job:
    plan = Plan(KERNELS[name], Pins())
    dtypes = usual_dtypes(plan, 0)
    program = plan.recipe(Flavour(bf16 if bf16 in dtypes else dtypes[0], (), 0)).flow.program
    return Job(program, fast_variant(program, {}), load_profile(profile), Schedule())


def could_use_matrix_instructions(job: Job) -> bool:
    dots = (dot for grid in job.program.grids for dot in DefUse(grid).dots.values())
    return any(dot.left.dtype.bytes <= 2 for dot in dots)


def main() -> None:
    profiles = [name for name in built_in_names() if load_profile(name).vendor in BUILDERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS), help="by default, all")
    parser.add_argument("--profile", action="append", choices=profiles, help="by default, all")
    options = parser.parse_args()
    if unknown := set(options.kernels) - KERNELS.keys():
        parser.error(f"the library has no {', '.join(sorted(unknown))}")
    print("| kernel | profile | dtype | bytes spilled by a lane | matrix instructions |\n|---|---|---|---|---|")
    faults = 0
    for name, profile in itertools.product(options.kernels, options.profile or profiles):
        job = rendered_job(name, profile)
        spilled, instructions = BUILDERS[job.profile.vendor](job)
        lacks = could_use_matrix_instructions(job) and not instructions
        listed = "NONE" if lacks else " ".join(sorted(instructions))
        print(f"| {name} | {profile} | {job.program.tensors[0].dtype} | {spilled} | {listed} |", flush=True)
        faults += bool(spilled or lacks)
    sys.exit(f"{faults} spill, or lack matrix instructions" if faults else 0)


if __name__ == "__main__":
    main()
