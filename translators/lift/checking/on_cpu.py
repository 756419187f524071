"""Runs original kernels with no NVIDIA GPU: one program launches them all, ported to HIP."""

import importlib.resources
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from portkit.backends.programs import build_program
from portkit.ir.operations import Array
from portkit.support.errors import LaunchError, UnsupportedError
from portkit.translators.hip.port import port_to_hip
from portkit.translators.lift.checking.trials import MARGIN_BYTES, Trial
from portkit.translators.porting.draft import Settings
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request
from portkit.translators.writing import write

_SECONDS = 120


class Originals:
    def __init__(
        self, source: str, kernels: Sequence[str], symbols: Sequence[str], arch: str | None, folder: Path
    ) -> None:
        self._kernels, self._symbols, self._exchange = list(kernels), list(symbols), folder / "exchange"
        tables = (
            f"const void* portkit_kernels[] = {{{', '.join(f'(const void*){each}' for each in kernels)}}};",
            "void portkit_symbol(int which, void** address) {",
            *(f"  if (which == {at}) cudaGetSymbolAddress(address, {name});" for at, name in enumerate(symbols)),
            "}",
        )
        main = importlib.resources.files(__package__).joinpath("launch.inc").read_text(encoding="utf-8")
        (folder / "original.cu").write_text("\n".join([source, *tables, main]), encoding="utf-8", errors="replace")
        port = port_to_hip(Request((folder / "original.cu",)), Placement(folder / "hip"), Settings())
        if error := next((each for each in (*port.diagnostics, *write(port)) if each.severity == "error"), None):
            raise UnsupportedError(f"the original has no port to HIP: {error.message}")
        self._program = build_program([port.files[0].destination], folder, target="hip", arch=arch)

    def run(self, kernel: str, trial: Trial, memories: Sequence[Array]) -> None:
        """Changes `memories`, which have their margins. launch.inc reads what this writes."""
        numbers = [self._kernels.index(kernel), *trial.grid, *trial.block, trial.shared_bytes, MARGIN_BYTES]
        numbers += [len(memories), len(trial.arguments)]
        with self._exchange.open("wb") as file:

            def put(*values: int, then: bytes = b"") -> None:
                file.write(np.array(values, np.int64).tobytes() + then)

            put(*numbers)
            for operand, memory in zip(trial.operands, memories, strict=True):
                put(self._symbols.index(operand.symbol) if operand.symbol else -1, memory.nbytes, then=memory.tobytes())
            for argument in trial.arguments:
                put(len(argument.content), then=argument.content)
                put(len(argument.pointers), *(number for pointer in argument.pointers for number in pointer))
        result = self._program.run([str(self._exchange)], timeout=_SECONDS)
        if result.exit_status:
            raise LaunchError(
                result.stderr.strip().partition("\n")[0].partition("]: ")[2] or result.stderr.strip()[:300]
            )
        with self._exchange.open("rb") as results:
            for memory in memories:
                memory[:] = np.frombuffer(results.read(memory.nbytes), np.uint8)
