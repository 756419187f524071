"""The IR after each pass: kept for printing, and verified if PORTKIT_VERIFY is set, as it is in the tests."""

import itertools
import operator
import os
from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeVar

from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.printer import format_kernel
from portkit.compiler.block.verify import verify_kernel
from portkit.compiler.planning.tiling import TiledProgram
from portkit.compiler.thread.launches import Launch
from portkit.compiler.thread.statements import format_block
from portkit.compiler.thread.verify import verify_launch
from portkit.ir.nodes import Program
from portkit.ir.printer import format_program
from portkit.ir.verify import verify
from portkit.support.errors import InputError

Stage: TypeAlias = Program | TiledProgram | Kernel | Launch
_Ir = TypeVar("_Ir", bound=Stage)


def is_verifying() -> bool:
    return bool(os.environ.get("PORTKIT_VERIFY"))


class Trace(list[tuple[str, Stage]]):
    """Each pass's name with its result. A pass on one grid appears once for each."""

    def run(self, passes: Iterable[Callable[..., _Ir]], stage: _Ir, *arguments: object) -> _Ir:
        for one in passes:
            stage = self.record(one, one(stage, *arguments))
        return stage

    def record(self, by: Callable[..., object], stage: _Ir) -> _Ir:
        if is_verifying() and not (self and self[-1][1] is stage):
            try:
                _verify(stage)
            except AssertionError as error:
                error.add_note(f"after {by.__name__}:\n{format_stage(stage)}")
                raise
        self.append((by.__name__, stage))
        return stage

    def after(self, name: str) -> list[Stage]:
        return [stage for by, stage in self if by == name]

    def listing(self, name: str) -> str:
        """For `all`, that of each pass that changes the IR."""
        if name == "all":
            texts = [(by, format_stage(stage)) for by, stage in self]
            changed = (next(same) for _, same in itertools.groupby(texts, operator.itemgetter(1)))
            return "\n\n".join(f"# after {by}\n{text}" for by, text in changed)
        if not (stages := self.after(name)):
            passes = ", ".join(dict.fromkeys(by for by, _ in self))
            raise InputError(f"no pass named `{name}` runs for this target", f"give `all`, or one of {passes}")
        return "\n\n".join(map(format_stage, stages))


def _verify(stage: Stage) -> None:
    match stage:
        case Program():
            verify(stage, grids_may_share=True)
        case TiledProgram(program):
            verify(program, grids_may_share=True)
        case Kernel():
            verify_kernel(stage)
        case Launch():
            verify_launch(stage)


def format_stage(stage: Stage) -> str:
    match stage:
        case Program():
            return format_program(stage)
        case TiledProgram(program, tilings):
            return "\n".join(
                [format_program(program), *(f"# {tiling}. Stages: {tiling.stages}." for tiling in tilings)]
            )
        case Kernel():
            return format_kernel(stage)
        case Launch():
            return f"launch {stage.name}  # {stage.summary}\n{format_block(stage.body, '  ')}"
