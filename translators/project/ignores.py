"""What git ignores. git is asked, as only it knows every rule and which files are tracked in spite of them."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from portkit.support.errors import InputError
from portkit.support.paths import real, shown

# A hook that runs portkit sets these for its own repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def ignored_in(folder: Path) -> set[Path]:
    """The outermost files and folders, but for those of a nested repository.

    .gitignore files count outside a repository too. Rules that ignore `folder` itself do not, as it was asked for.
    """
    here = real(folder)
    top = next((up for up in (here, *here.parents) if is_repository(up)), here)
    if not shutil.which("git"):
        if (top / ".gitignore").exists() or any(here.rglob(".gitignore")):
            message = f"git is needed to leave out what it ignores in {shown(folder)}"
            raise InputError(message, "install git, or pass --include-ignored")
        return set()
    names = _listed(here) if is_repository(top) else None
    if names is None:
        with tempfile.TemporaryDirectory(prefix="portkit-") as empty:
            _git(Path(empty), "init", "--bare", "--template=")
            answers = (_listed(here, f"--git-dir={empty}", f"--work-tree={tree}") for tree in (top, here))
            names = next((answer for answer in answers if answer is not None), None)
    if names is None:
        raise InputError(f"git cannot tell what it ignores in {shown(folder)}", "pass --include-ignored")
    return {folder / name for name in names}


def is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _listed(folder: Path, *options: str) -> list[str] | None:
    """None if git fails, or ignores the whole folder."""
    done = _git(folder, *options, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = os.fsdecode(done.stdout).split("\0")[:-1]
    return None if done.returncode or "./" in names else names


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    # A repository's settings must not make git start another program.
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=", *arguments]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
