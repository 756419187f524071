"""Fits the cost model's constants to the timings that `measure.py --sweep` wrote, and prints them.

A fifth of the cases is held out, and shows how the fit does on others.
"""

import json
import math
import statistics
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import click
import numpy as np
import plans
import sources
from scipy.optimize import least_squares

from portkit.backends.protocol import Job
from portkit.compiler.planning.cost import model
from portkit.compiler.schedule import Schedule
from portkit.ir.dtypes import DTYPES
from portkit.ir.variant import Geometry, classify
from portkit.profiles import load_profile
from portkit.runtime.binding import program_for

# The model must rank a case's plans. How long they all take matters less.
WEIGHT_OF_LEVEL = 0.4
# It keeps a constant that the timings say little about near its present value.
WEIGHT_OF_PRIOR = 0.3
# Above all, the plan that it likes best must be fast. Estimates this close to the least count as likely choices.
WEIGHT_OF_CHOICE, CLOSENESS = 4, 0.03
NOISE = 0.05
# Nothing runs above its peak rate. The profile's bandwidth is the H100's, which the H200's is 1.43 times.
LEAST = {"group_matmul": 1, "warp_matmul": 1, "shared": 0.8, "special": 0.8, "memory": 0.7}
# Plans that thrash the cache are seldom timed, so the timings alone would let them look cheap.
LEAST |= {"piece": 0.25}
MOST = {"cache_bytes_per_cycle": 80}


@dataclass
class Sweep:
    label: str
    options: object
    # For each plan, its launches with their caps on resident blocks.
    launches: list
    microseconds: np.ndarray

    def estimates(self, constants):
        profile, can = self.options.profile, self.options.capabilities
        return np.array(
            [
                sum(model.estimate(demand, profile, can, cap, constants).microseconds for demand, cap in plan)
                for plan in self.launches
            ]
        )

    def residuals(self, constants):
        """Among plans that are slow, and known to be, the order does not matter."""
        estimates = self.estimates(constants)
        errors = np.log(estimates / self.microseconds)
        weights = np.maximum(self.microseconds.min() / self.microseconds, estimates.min() / estimates)
        level = np.average(errors, weights=weights)
        likelihoods = (estimates.min() / estimates) ** (1 / CLOSENESS)
        regret = np.average(np.log(self.microseconds / self.microseconds.min()), weights=likelihoods)
        scale = WEIGHT_OF_LEVEL * math.sqrt(len(errors))
        return [*(weights * (errors - level)), scale * np.clip(level, -1, 1), *[regret] * WEIGHT_OF_CHOICE]

    def regret(self, constants):
        return self.microseconds[self.estimates(constants).argmin()] / self.microseconds.min()

    @property
    def is_held_out(self):
        return zlib.crc32(self.label.encode()) % 5 == 0


def job_of(record):
    spec, call = sources.kernel_of(record["source"], record["key"]).spec, record["call"]
    constants = tuple((one.name, call["values"][one.name]) for one in spec.scalars if one.is_compile_time)
    program = program_for(spec, tuple(DTYPES[name] for name in call["dtypes"]), constants)
    geometries = [Geometry(tuple(shape), tuple(strides), offset) for shape, strides, offset in call["geometries"]]
    return Job(program, classify(program, geometries, call["values"]), load_profile("hopper"), Schedule())


def sweep_of(record):
    """Without the plans that today's compiler no longer has, or finds too large for the chip."""
    spaces, launches, times = plans.spaces_of(job := job_of(record)), [], []
    for name, plan in record["plans"].items():
        found = [plans.find(spaces, one) for one in (plan, *plan["others"])]
        if name in record["microseconds"] and all(found) and all(space.holds(point) for space, point in found):
            countings = [(space.counting(point), space.phases) for space, point in found]
            launches.append([(x, one.tiling.resident) for one, phases in countings for x in one.demands(phases)])
            times.append(record["microseconds"][name])
    return Sweep(record["label"], job.options("cuda"), launches, np.array(times))


def fitted(sweeps, start):
    values = np.array(list(asdict(start).values()))

    def residuals(logs):
        constants = model.Constants(*(values * np.exp(logs)).tolist())
        return [*(x for sweep in sweeps for x in sweep.residuals(constants)), *(WEIGHT_OF_PRIOR * logs)]

    least = np.log([LEAST.get(name, 1e-6) for name in asdict(start)] / values) - 1e-6
    most = np.log([MOST.get(name, 1e6) for name in asdict(start)] / values) + 1e-6
    found = least_squares(
        residuals, np.zeros(len(values)), bounds=(least, most), loss="soft_l1", f_scale=NOISE, ftol=3e-3, max_nfev=15
    )
    return model.Constants(*(float(f"{value:.3g}") for value in values * np.exp(found.x)))


def summary(sweeps, constants):
    regrets = [sweep.regret(constants) for sweep in sweeps]
    errors = np.concatenate([np.log(sweep.estimates(constants) / sweep.microseconds) for sweep in sweeps])
    return (
        f"{len(sweeps)} cases: the choice takes {statistics.geometric_mean(regrets):.3f} times the best plan's time, "
        f"and is within 10% of it in {sum(regret <= 1.1 for regret in regrets)}; "
        f"the median estimate is off by {math.expm1(np.median(abs(errors))):.0%}"
    )


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(files):
    records = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    sweeps = [sweep for record in records if "plans" in record and (sweep := sweep_of(record)).launches]
    seen, held_out = ([sweep for sweep in sweeps if sweep.is_held_out == side] for side in (False, True))
    constants = fitted(seen, model.FITTED)
    click.echo(f"Fitted, {summary(seen, constants)}\nHeld out, {summary(held_out, constants)}")
    click.echo("\n".join(f"{name} = {value}" for name, value in asdict(constants).items()))


if __name__ == "__main__":
    main()
