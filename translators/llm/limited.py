"""Runs what holds model-written code: for a limited time, in limited memory, and with no secret in its environment."""

import contextlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from portkit.support.errors import LaunchError, PortkitError
from portkit.support.processes import ProcessGroup
from portkit.support.text import MEGABYTE
from portkit.translators.llm.client import SHORTEST_SECRET
from portkit.translators.llm.options import Limits

Result = TypeVar("Result")

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|^OPENAI_|^PORTKIT_LLM_", re.IGNORECASE)
_MOST_OUTPUT = 256 * MEGABYTE
_PAUSE = 0.05


class OverLimit(Exception):
    """The text completes "it ..."."""


@dataclass(frozen=True)
class Ended:
    exit_status: int
    stdout: str
    stderr: str
    seconds: float


def without_secrets(env: Mapping[str, str], key: str) -> dict[str, str]:
    def holds_key(value: str) -> bool:
        return key in value if len(key) >= SHORTEST_SECRET else False

    return {name: value for name, value in env.items() if not _SECRET_NAME.search(name) and not holds_key(value)}


def run_limited(command: Sequence[str | Path], env: Mapping[str, str], limits: Limits, folder: Path) -> Ended:
    """Resident memory is watched, since GPU runtimes and the CPU executor reserve far more than they use."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.monotonic()
        try:
            group = ProcessGroup(command, env=env, cwd=folder, stdout=stdout, stderr=stderr)
        except OSError as error:
            raise LaunchError(f"cannot start {command[0]}: {error}", "TMPDIR must allow running programs") from error
        process = group.process
        with group:
            while not _has_ended(process):
                if time.monotonic() - start > limits.seconds:
                    raise OverLimit(f"ran for more than {limits.seconds:g} s")
                if _resident_bytes(process.pid) > limits.megabytes * MEGABYTE:
                    raise OverLimit(f"used more than {limits.megabytes} MB of memory")
                if sum(os.fstat(file.fileno()).st_size for file in (stdout, stderr)) > _MOST_OUTPUT:
                    raise OverLimit("printed without end")
        stdout.seek(0)
        stderr.seek(0)
        printed, logged = (file.read().decode(errors="replace") for file in (stdout, stderr))
        return Ended(process.returncode, printed, logged, time.monotonic() - start)


def _has_ended(process: "subprocess.Popen[bytes]") -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_PAUSE)
    return process.returncode is not None


def _resident_bytes(pid: int) -> int:
    import psutil

    total = 0
    with contextlib.suppress(psutil.Error):
        top = psutil.Process(pid)
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def call_limited(function: Callable[[], Result], env: Mapping[str, str], limits: Limits) -> Result:
    """Calls it in a new Python, whose temporary files go even if it is killed. It and its result must pickle."""
    with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
        call = Path(scratch, "call")
        call.write_bytes(pickle.dumps(function))
        ended = run_limited([sys.executable, "-P", "-m", __name__, call], {**env, "TMPDIR": scratch}, limits, Path())
        if ended.exit_status:
            raise OverLimit(f"crashed: {(ended.stderr.strip().splitlines() or [str(ended.exit_status)])[-1]}")
        result: Result | PortkitError = pickle.loads(call.read_bytes())
    if isinstance(result, PortkitError):
        raise result
    return result


def _serve(call: Path) -> None:
    try:
        result = pickle.loads(call.read_bytes())()
    except PortkitError as error:
        result = error
    call.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
