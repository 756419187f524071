"""Gives a port's translation units to a compiler, and reads its complaints."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import CompletedProcess

from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.paths import shown
from portkit.support.progress import counting
from portkit.translators.project.compile_commands import Flags
from portkit.translators.result import Port

_ERROR = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?error: (.*)$", re.MULTILINE)
_MOST_ERRORS = 5


def compiler_flags(flags: Flags) -> list[str]:
    return [*(f"-I{folder}" for folder in flags.include_dirs), *(f"-D{define}" for define in flags.defines)]


def check_units(port: Port, compile_one: Callable[[Path, Sequence[str]], list[Diagnostic]]) -> list[Diagnostic]:
    jobs = [(file.destination, compiler_flags(file.flags)) for file in port.files if file.flags]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = counting(pool.map(lambda job: compile_one(*job), jobs), len(jobs), "compiling the port's files")
        return list(dict.fromkeys(error for errors in results for error in errors))


def compiler_errors(done: CompletedProcess[str], path: Path) -> list[Diagnostic]:
    if done.returncode == 0:
        return []
    found = [
        Diagnostic("error", "compile", message, Location(str(shown(Path(file))), int(line), int(column)))
        for file, line, column, message in dict.fromkeys(_ERROR.findall(done.stderr))
    ]
    whole = Diagnostic("error", "compile", done.stderr.strip()[:2000], Location(str(shown(path)), 1))
    return found[:_MOST_ERRORS] or [whole]
