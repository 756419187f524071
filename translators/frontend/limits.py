"""How deep an input may nest. Past these, the place gets the error `limit`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from portkit.support.diagnostics import Diagnostic, Location

# Includes within includes, as in GCC; macros within macros; and namespaces and classes within each other.
DEEPEST_NESTING = 200
# Statements and expressions within each other. Each `else if`, and each operator of `a + b + c`, is one more.
DEEPEST_SYNTAX = 1000

_FRAMES = 16 * DEEPEST_SYNTAX


def over_limit(what: str, limit: int, location: Location) -> Diagnostic:
    return Diagnostic("error", "limit", f"{what} more than {limit:,} deep", location, f"the limit is {limit:,}")


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Python's own limit on recursion would come before ours."""
    earlier = sys.getrecursionlimit()
    sys.setrecursionlimit(max(earlier, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(earlier)
