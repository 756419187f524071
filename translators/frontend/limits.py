"""How deep an input may nest. Past these, the place gets the error `limit`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from portkit.support.diagnostics import Diagnostic, Location

# Includes within includes, as in GCC; macros within macros; and namespaces and classes within each other.
DEEPEST_NESTING = 200
# Statements and expressions within each other. Each `else if`, and each operator of `a + b + c`, is one more.
DEEPEST_SYNTAX = 1000

# The tokens that the macros of a short file may come to.
LONGEST_EXPANSION = 200_000
# The other ways in which a file is read, to see the branches of #if that its build skips.
MOST_READINGS = 32

_FRAMES = 16 * DEEPEST_SYNTAX
_HELP = "that is portkit's limit: simplify this, or leave the file out with --exclude-files"


def too_deep(what: str, limit: int, location: Location) -> Diagnostic:
    return Diagnostic("error", "limit", f"{what} more than {limit:,} deep", location, _HELP)


def too_long(location: Location) -> Diagnostic:
    return Diagnostic("error", "limit", f"macros expand to more than {LONGEST_EXPANSION:,} tokens", location, _HELP)


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Python's own limit on recursion would come before ours."""
    earlier = sys.getrecursionlimit()
    sys.setrecursionlimit(max(earlier, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(earlier)
