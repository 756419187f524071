"""Shows on a terminal what long work is doing, and for how long it has run. Pipes and logs get none of it."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_displays: list[Callable[[str], None]] = []


@contextlib.contextmanager
def showing_progress(text: str) -> Iterator[None]:
    """One line on standard error, erased at the end. Within it write with `print`, whose lines go above that one."""
    if _displays or not sys.stderr.isatty():
        step(text)
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(file=sys.stderr, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        # So that a process that is killed does not leave the cursor hidden.
        console.show_cursor()
        task = progress.add_task(text, total=None)
        _displays.append(lambda text: progress.update(task, description=text))
        try:
            yield
        finally:
            _displays.pop()


def step(text: str) -> None:
    """Names the step in hand, if progress is being shown."""
    for show in _displays:
        show(text)


def counting(items: Iterable[_Item], total: int, doing: str) -> Iterator[_Item]:
    step(f"{doing}: 0 of {total} done")
    for done, item in enumerate(items, 1):
        yield item
        step(f"{doing}: {done} of {total} done")
