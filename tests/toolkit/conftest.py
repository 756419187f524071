import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def under_exec(tmp_path, monkeypatch):
    """Runs a shell command in `tmp_path`, which first gets the projects of this folder."""
    shutil.copytree(Path(__file__).with_name("projects"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    # Under `make test`, a project's make would take itself for a part of that one.
    for name in ("MAKELEVEL", "MAKEFLAGS", "MFLAGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def run(script, options="--to hip --cpu", status=0):
        command = [sys.executable, "-m", "portkit", "exec", *options.split(), "--", "sh", "-ec", script]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-4000:]
        return done

    return run
