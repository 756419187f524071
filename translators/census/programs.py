"""Puts cases together as a CUDA program, and runs one that has been built."""

import re
import shutil
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from portkit.backends.programs import Program
from portkit.translators.census.cases import DATA, SIDES, Case
from portkit.translators.census.operands import Row, rows_of
from portkit.translators.census.results import Key, Result, read_result, samples_of

INCLUDES = ("cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h", "cuda_fp6.h", "cuda_fp4.h", "cuComplex.h", "math_constants.h")
# Without it, `sqrt(2)` and the like are host functions.
NVCC_FLAG = "--expt-relaxed-constexpr"
# Compilers take more than twice as long over a kernel that is twice as large.
_CASES_IN_KERNEL = 16
_CASES_IN_PROGRAM = 800
_SECONDS = 1800


@dataclass(frozen=True)
class Batch:
    """The cases of one program."""

    name: str
    cases: Sequence[Case]

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for header in self._headers:
            shutil.copyfile(DATA / header, folder / header)
        (folder / f"{self.name}.cu").write_text("\n".join([*self._prologue, *self._functions(), *self._main()]) + "\n")
        return folder / f"{self.name}.cu"

    def without(self, dropped: Container[Case]) -> "Batch":
        return Batch(self.name, [case for case in self.cases if case not in dropped])

    def case_at(self, line: int) -> Case | None:
        """Each case has a line of its own, in the program and in its ports."""
        index = line - len(self._prologue) - 1
        return self.cases[index] if 0 <= index < len(self.cases) else None

    def run(self, program: Program, samples: int) -> tuple[dict[Key, Result], str]:
        """The results that it got to, and what it said if it failed."""
        operands, output = (program.executable.with_suffix(suffix) for suffix in (".operands", ".results"))
        operands.write_bytes(b"".join(row.slots(samples) for row in self._rows))
        output.write_bytes(b"")
        ran = program.run([str(operands), str(output), str(samples)], timeout=_SECONDS)
        with output.open("rb") as file:
            read = {
                (str(case), side): read_result(file, samples_of(case, samples))
                for side in SIDES
                for _, case in self._on(side)
            }
        failure = f"status {ran.exit_status}: {ran.stderr.strip()[-500:]}" if ran.exit_status else ""
        return {key: result for key, result in read.items() if result}, failure

    @cached_property
    def _rows(self) -> list[Row]:
        return list(dict.fromkeys(row for case in self.cases for row in rows_of(case)))

    @cached_property
    def _headers(self) -> list[str]:
        return ["harness.h", *(["runtime.h"] if any(case.part == "runtime" for case in self.cases) else [])]

    @cached_property
    def _prologue(self) -> list[str]:
        return [*(f"#include <{name}>" for name in INCLUDES), *(f'#include "{name}"' for name in self._headers)]

    def _on(self, side: str) -> list[tuple[int, Case]]:
        return [(number, case) for number, case in enumerate(self.cases) if side in case.sides]

    def _functions(self) -> Iterator[str]:
        for number, case in enumerate(self.cases):
            sides, parameters = (
                " ".join(f"__{side}__" for side in case.sides),
                ", ".join(["Sample s", *case.parameters]),
            )
            body = case.body if case.body.endswith(";") else f"return {case.body};"
            yield f"static {sides} auto case_{number}({parameters}) {{ {body} }}"

    def _call(self, number: int, case: Case, row: int) -> str:
        operands = (f"s.operand<{one.operand.type}>({self._rows.index(one)})" for one in rows_of(case))
        return f"s.put({row}, case_{number}({', '.join(['s', *operands])}));"

    def _main(self) -> Iterator[str]:
        on_device, steps = self._on("device"), []
        for start in range(0, len(on_device), _CASES_IN_KERNEL):
            group = on_device[start : start + _CASES_IN_KERNEL]
            yield f"__global__ void kernel_{start}(Sample s) {{"
            yield "  __shared__ Slot shared[block_size];"
            yield "  s.shared = shared, s.index = blockIdx.x * block_size + threadIdx.x;"
            yield from (f"  {self._call(number, case, row)}" for row, (number, case) in enumerate(group))
            yield "}"
            steps += [f"kernel_{start}<<<census.blocks(), block_size>>>(census.sample);", "census.wait();"]
            steps += [f"census.save({row}, {int(bool(case.operands))});" for row, (_, case) in enumerate(group)]
        for number, case in self._on("host"):
            steps.append(
                f"census.on_host([](Sample s) {{ {self._call(number, case, 0)} }}, {int(bool(case.operands))});"
            )
        yield "int main(int, char** arguments) {"
        yield f"  Census census(arguments, {len(self._rows)}, {_CASES_IN_KERNEL});"
        yield from (f"  {step}" for step in steps)
        yield "}"


def batches(cases: Sequence[Case]) -> list[Batch]:
    """The runtime's cases stand apart, since they leave errors behind."""
    groups = [list(group) for _, group in groupby(cases, lambda case: case.part == "runtime")]
    chunks = [group[at : at + _CASES_IN_PROGRAM] for group in groups for at in range(0, len(group), _CASES_IN_PROGRAM)]
    return [Batch(f"census_{number}", chunk) for number, chunk in enumerate(chunks)]


def blamed(batch: Batch, messages: str, added_lines: int = 0) -> dict[Case, str]:
    """The cases that a compiler's errors lie in, or were instantiated from, each with its first error."""
    found: dict[Case, str] = {}
    error = ""
    for line in messages.splitlines():
        if match := re.search(r"\b(?:error|warning)\b[^:]*: .*", line):
            error = match[0] if match[0].startswith("error") else ""
        place = re.search(rf"{batch.name}[\w.]*[:(](\d+)", line)
        if error and place and (case := batch.case_at(int(place[1]) - added_lines)):
            found.setdefault(case, error)
    missing = {name.removeprefix("pk_").lstrip("_") for name in re.findall(r"undefined symbol: (\w+)", messages)}
    return found | {case: "the linker lacks it" for case in batch.cases if case.name.lstrip("_") in missing}
