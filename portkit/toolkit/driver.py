"""One run of the stand-in's nvcc: the programs that it starts, and the files that it writes."""

import contextlib
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from portkit.support.errors import InputError, OutputError
from portkit.toolkit.compilers import Failure
from portkit.toolkit.options import Invocation
from portkit.toolkit.settings import Toolkit


@dataclass(frozen=True)
class Driver:
    toolkit: Toolkit
    stamp: str
    invocation: Invocation
    scratch: Path

    @property
    def path(self) -> str:
        """The host's compilers are the toolkit's wrappers, even outside `portkit exec`."""
        return os.pathsep.join([str(self.toolkit.root / "bin"), os.environ["PATH"]])

    @property
    def is_dry(self) -> bool:
        return self.invocation.has("dryrun")

    def say(self, line: str) -> None:
        if self.invocation.has("v", "dryrun"):
            print(f"#$ {line}", file=sys.stderr, flush=True)

    def call(self, *command: str) -> None:
        self.say(shlex.join(command))
        try:
            if not self.is_dry and subprocess.call(command, env=os.environ | {"PATH": self.path}):
                raise Failure
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None

    def output(self, usual: str) -> str:
        """Empty for standard output."""
        name = self.invocation.last("o", usual)
        if os.path.isfile(name) and any(_is_same(name, given) for given in self.invocation.inputs):
            raise OutputError(f"the output {name} is one of the inputs")
        return "" if name in ("", "-") else os.path.join(self.invocation.last("odir"), name)

    def write(self, name: str, content: bytes) -> None:
        """A build that is stopped must not find half a file later."""
        partial = Path(f"{name}.{os.getpid()}.partial")
        try:
            if not name:
                sys.stdout.buffer.write(content)
            elif os.path.islink(name) or (os.path.exists(name) and not os.path.isfile(name)):  # Such as /dev/null.
                Path(name).write_bytes(content)
            else:
                partial.write_bytes(content)
                partial.replace(name)
        except OSError as error:
            with contextlib.suppress(OSError):
                partial.unlink()
            raise OutputError(f"cannot write {name}: {error.strerror}") from None


def _is_same(one: str, other: str) -> bool:
    return os.path.exists(other) and os.path.samefile(one, other)
