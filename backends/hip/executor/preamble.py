"""The headers that a source includes before anything else, which can be precompiled without changing its meaning."""

import re
from collections.abc import Sequence
from pathlib import Path

from portkit.support.text import read_code

# The headers of a port that start by including the runtime with its vector types under other names.
_SET_TYPES_ASIDE = ("portkit_vectors.h", "portkit_hip_libraries.h", "portkit_hip_branches.h")
_OPENING = re.compile(r'(?:\s|//(?:\\\n|[^\n])*|/\*.*?\*/|#pragma once\b)*+#include (<[^>\n]+>|"[^"\n]+")', re.DOTALL)
_DEEPEST = 8


def system_headers(source: str) -> str:
    lines, position = [], 0
    while (match := _OPENING.match(source, position)) and match[1][0] == "<":
        lines.append(f"#include {match[1]}\n")
        position = match.end()
    return "".join(lines)


def runtime_preamble(file: Path, include_dirs: Sequence[Path]) -> str | None:
    """The text that includes hip_runtime.h, if that comes first in the file or in the local header that does."""
    for _ in range(_DEEPEST):
        match = _OPENING.match(read_code(file))
        if not match:
            break
        candidates = (folder / match[1][1:-1] for folder in [file.parent] * (match[1][0] == '"') + [*include_dirs])
        local = next((path for path in candidates if path.is_file()), None)
        if local is None:
            return "#include <hip/hip_runtime.h>\n" if match[1][1:-1] == "hip/hip_runtime.h" else None
        if local.name in _SET_TYPES_ASIDE:
            return read_code(local.with_name("portkit_hip_runtime.h"))
        file = local
    return None
