"""A task whose candidates run in the interpreter, and misbehave as a test asks."""

import os
import signal
import time
from dataclasses import dataclass

from portkit.checking.subjects import InterpreterSubject
from portkit.ir import interpreter
from portkit.support.evidence import Evidence
from portkit.support.pool import Failed
from portkit.tuning.builds import Build
from portkit.tuning.worker import TuningTask

SPEC = """
import portkit as pk


@pk.kernel("n!, n -> n")
def update(x, y, out):
    for i in pk.grid(x.shape[0]):
        x[i] = x[i] + y[i]
        out[i] = y[i] * 2
"""


def tile_of(schedule):
    return schedule.tiles.get("i")


class Faulty:
    evidence = Evidence.CPU

    def __init__(self, job, fault):
        self.job, self.fault = job, fault

    def prepare(self, geometries, sizes):
        return self.run

    def run(self, arrays, values):
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.fault == "hang":
            time.sleep(600)
        last = arrays[-1][-1].copy()
        interpreter.run(self.job.program, arrays, values)
        if self.fault == "unwritten":
            arrays[-1][-1] = last
        if self.fault == "tramples":
            arrays[1][...] = 7
            arrays[-1][0] += 1


class ImpreciseSubject(InterpreterSubject):
    """Wrong by less than the comparison at full size can see."""

    def __init__(self, faults):
        self.faults = faults

    def run(self, buffers, values):
        memories = super().run(buffers, values)
        if self.faults.get(tile_of(self._job.schedule)) == "imprecise":
            output = buffers[-1].holding(memories[-1])
            output.view()[3] *= 1 + 1e-5
            memories[-1] = output.memory
        return memories


@dataclass(frozen=True)
class ScriptedTask(TuningTask):
    """Smaller tiles are made out to be faster, and `faults` says by tile size what goes wrong."""

    faults: tuple = ()

    def build(self, schedule):
        spills = dict(self.faults).get(tile_of(schedule)) == "spills"
        return Build(schedule, repr(tile_of(schedule)).encode(), 4096 * spills)

    def load(self, build):
        return Faulty(self.job(build.schedule), dict(self.faults).get(tile_of(build.schedule)))

    def subject(self):
        return ImpreciseSubject(dict(self.faults))

    def time(self, builds, seconds):
        results = zip(builds, super().time(builds, 0), strict=True)
        return [x if isinstance(x, Failed) else 10.0 + (tile_of(build.schedule) or 9999) for build, x in results]
