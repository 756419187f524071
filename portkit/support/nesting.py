"""The compiler walks specs by recursion, so Python's recursion limit is also the limit on how deep a spec may nest."""

import contextlib
import sys
from collections.abc import Iterator

from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError


@contextlib.contextmanager
def refusing_deep_nesting(name: str, location: Location | None = None) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise SpecError(
            f"`{name}` nests too deeply: the limit is about {sys.getrecursionlimit() // 5} levels",
            "split a long expression over several lines, and write a long chain of steps or branches as a `range` loop",
            location,
        ) from None
