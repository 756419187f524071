"""What CUDA's names and headers become in HIP. The rows are in data/, and beside the compatibility headers."""

import functools
import re
from pathlib import Path

from portkit.translators.porting.tables import COMPAT, Header, Name, Tables, read_refusals, rows

DATA = Path(__file__).parent / "data"
LAST_ERROR = "portkit_hip_last_error.h"
_NO_STATUS = re.compile(r"hip(?:(?:Get|PeekAt)LastError|GetError(?:Name|String)|CreateChannelDesc\w*)|make_\w+")
# rocThrust has functions of its own with these names, so the headers note their errors in other ways.
_NO_MACRO = frozenset({"hipMallocManaged", "hipHostMalloc"})
# HIP's headers turn some names into these: for a versioned structure, and for a default stream for each thread.
_ALIASED = {
    "R0600": "hipGetDeviceProperties|hipChooseDevice",
    "_spt": r"hip(?:Memcpy|Memset|Stream|Launch|EventRecord|GraphLaunch)\w*",
}


@functools.cache
def tables() -> Tables:
    loaded = Tables(
        {
            cuda: Name(library, hip, _arity(arity), bool(age))
            for library, cuda, hip, arity, age in rows(DATA / "names.tsv", 5)
        },
        [(cuda, Header(tuple(hip.split()), library)) for cuda, hip, library in rows(DATA / "headers.tsv", 3)],
        {cuda: Name(library, hip) for cuda, hip, library in rows(DATA / "guards.tsv", 3)},
        read_refusals(DATA / "refusals.tsv"),
        {path.name: path for folder in (COMPAT, DATA) for path in folder.glob("*.h")},
        emulated=frozenset({"cuda", "cooperative_groups", "nvcuda"}),
        namespaces={"cub": "hipcub"},
        overloads={"cudaEventCreate": (2, "hipEventCreateWithFlags")},
    )
    loaded.provide(COMPAT / "provides.tsv")
    loaded.refuse_uncovered()
    loaded.made[LAST_ERROR] = re.sub("// portkit adds .*", lambda _: _noting_macros(loaded), loaded.text(LAST_ERROR))
    return loaded


def _noting_macros(loaded: Tables) -> str:
    functions = {row.ported for row in loaded.names.values() if row.library == "runtime" and row.arity}
    calls = sorted(name for name in functions - _NO_MACRO if not _NO_STATUS.fullmatch(name))
    calls += [name + suffix for suffix, pattern in _ALIASED.items() for name in calls if re.fullmatch(pattern, name)]
    return "\n".join(f"#ifndef {name}\n#define {name}(...) pk_noted({name}(__VA_ARGS__))\n#endif" for name in calls)


def _arity(text: str) -> range | None:
    fewest, _, most = text.partition("-")
    return range(int(fewest), int(most) + 1) if text else None
