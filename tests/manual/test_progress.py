import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

SAXPY = Path(__file__).parents[2] / "examples/saxpy.cu"
PORT = [sys.executable, "-m", "portkit", "translate", SAXPY, "--to", "hip", "-o", "-"]


def on_a_terminal(command):
    """What standard output, a pipe, gets, and what the terminal on standard error shows."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How Linux says that the other side has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        return child.stdout.read(), shown.decode()


def test_only_a_terminal_is_shown_progress():
    piped = subprocess.run(PORT, capture_output=True, check=True)
    output, shown = on_a_terminal(PORT)
    assert "porting to hip" in shown
    assert b"porting to hip" not in piped.stderr
    assert output == piped.stdout


def test_steps_are_counted_and_results_stay_on_standard_output():
    script = """
from portkit.support.progress import counting, showing_progress
with showing_progress("outer"), showing_progress("inner"):
    print(*counting("ab", 2, "[bold]x.cu"))
"""
    output, shown = on_a_terminal([sys.executable, "-c", script])
    assert output == b"a b\n"
    assert "[bold]x.cu: 2 of 2 done" in shown
