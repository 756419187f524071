"""Child processes that never outlive this one."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

# Its input closes when this process ends, in whatever way. A thread in the child could not do this job, since native
# code that hangs may hold the GIL.
_WATCHDOG = ("/bin/sh", "-c", "read line; kill -s KILL 0")


class ProcessGroup:
    """A command and all that it starts. Ctrl-C at the terminal does not reach them: their owner ends them."""

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        """The options are those of `subprocess.Popen`."""
        self._watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, env={}, process_group=0)
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, process_group=self._watchdog.pid, **options
            )
        except BaseException:
            self._watchdog.communicate()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.process.wait()
        self._watchdog.communicate()

    def kill(self) -> None:
        """Any thread may call this."""
        # Once the watchdog has been waited for, its number may belong to another process.
        if self._watchdog.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)

    def disown(self) -> None:
        """For a forked copy of the owner, which must neither end the group nor keep it alive."""
        assert self._watchdog.stdin
        self._watchdog.stdin.close()
        self._watchdog.returncode = self.process.returncode = 0


def describe_exit(status: int) -> str:
    """Completes "the process ..."."""
    names = {-number: number.name for number in signal.Signals}
    return f"was killed by {names[status]}" if status in names else f"ended with status {status}"
