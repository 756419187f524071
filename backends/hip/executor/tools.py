"""Runs the steps of a build."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from portkit.support.errors import CompileError, ToolchainError

_SHOWN_LINES = 60


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="portkit-") as folder:
        yield Path(folder)


def run_tool(command: Sequence[str | Path], env: Mapping[str, str], what: str, folder: Path | None = None) -> str:
    """Its standard output. `what` completes "could not compile ..."."""
    try:
        done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise ToolchainError(f"cannot run {command[0]}: {error}", "`portkit doctor` shows what is here") from error
    if done.returncode == 0:
        return done.stdout.decode(errors="surrogateescape")
    report = done.stderr.decode(errors="replace").strip() or f"{command[0]} ended with status {done.returncode}"
    from_first_error = report[report.rfind("\n", 0, max(report.find("error"), 0)) + 1 :]
    raise CompileError("\n".join([f"could not compile {what}:", *from_first_error.splitlines()[:_SHOWN_LINES]]))
