"""Fake targets that go wrong."""

from dataclasses import replace

import numpy as np

from portkit.checking.subjects import InterpreterSubject


class Spoiled(InterpreterSubject):
    """Calls `spoil(x, out, out_before)` after each run of a kernel with one input and one output."""

    def __init__(self, spoil):
        self.spoil = spoil

    def run(self, buffers, values):
        memories = super().run(buffers, values)
        x, out = (replace(buffer, memory=memory).view() for buffer, memory in zip(buffers, memories, strict=True))
        with np.errstate(all="ignore"):
            self.spoil(x, out, buffers[1].view())
        return memories


class Misbehaving(InterpreterSubject):
    """Calls `deed(argument)` in place of one kernel."""

    def __init__(self, kernel, deed, argument):
        self.kernel, self.deed, self.argument = kernel, deed, argument

    def run(self, buffers, values):
        if self._job.program.name == self.kernel:
            self.deed(self.argument)
        return super().run(buffers, values)
