"""Runs a vendor's compiler on source text."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from portkit.support.errors import CompileError, ToolchainError

_SHOWN_LINES = 40


def compile_source(command: Sequence[str], source: str, file_name: str, env: Mapping[str, str], what: str) -> bytes:
    """What `command FILE -o OUTPUT` writes. `what` completes "could not compile ..."."""
    with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
        Path(scratch, file_name).write_text(source, encoding="utf-8", errors="surrogateescape")
        try:
            done = subprocess.run(
                [*command, file_name, "-o", "output"],
                cwd=scratch,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise ToolchainError(f"cannot run {command[0]}: {error}", "`portkit doctor` shows what is here") from error
        if done.returncode != 0:
            lines = done.stderr.strip().splitlines() or [f"{command[0]} ended with status {done.returncode}"]
            first = next((number for number, line in enumerate(lines) if "error" in line), 0)
            raise CompileError(f"could not compile {what}:\n" + "\n".join(lines[first : first + _SHOWN_LINES]))
        return Path(scratch, "output").read_bytes()


def fingerprint(*files: Path) -> str:
    """Changes when one of `files` is replaced. Cheaper than asking a compiler for its version."""
    return ";".join(f"{file.resolve()}:{file.stat().st_size}:{file.stat().st_mtime_ns}" for file in files)
