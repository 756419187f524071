"""A header that includes several compatibility headers, so that a file of a ported project needs one line for them.

Its name lists them, as in `portkit_vectors+warp.h`, and so it can always be written again.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

_INCLUDE = re.compile(r'#include "(.*/)?portkit_(\w+)\.h"')
# Keeps the name within what file systems allow.
_MOST_PARTS = 12


def bundled(lines: Sequence[str]) -> Iterator[str]:
    """With one line for each run of those that include a compatibility header."""
    for are_includes, run in groupby(lines, key=lambda line: bool(_INCLUDE.fullmatch(line))):
        if not are_includes:
            yield from run
            continue
        found = list(filter(None, map(_INCLUDE.fullmatch, run)))
        stems = list(dict.fromkeys(include[2] for include in found))
        for start in range(0, len(stems), _MOST_PARTS):
            yield f'#include "{found[0][1] or ""}portkit_{"+".join(stems[start : start + _MOST_PARTS])}.h"'


def bundles_in(text: str) -> set[str]:
    return {posixpath.basename(name) for name in re.findall(r'#include "([^"]*portkit_\w+\+[\w+]+\.h)"', text)}


def parts_of(header: str) -> list[str]:
    """Any other header is its own one part."""
    stems = header.removeprefix("portkit_").removesuffix(".h").split("+")
    return [f"portkit_{stem}.h" for stem in stems] if len(stems) > 1 else [header]


def bundle_text(header: str) -> str:
    return "// Written by portkit.\n" + "".join(f'#include "{part}"\n' for part in parts_of(header))
