"""What CUDA's names and headers become in HIP. The rows are in data/, and beside the compatibility headers."""

import functools
from pathlib import Path

from portkit.translators.porting.tables import COMPAT, Header, Name, Tables, read_refusals, rows

DATA = Path(__file__).parent / "data"


@functools.cache
def tables() -> Tables:
    loaded = Tables(
        {cuda: Name(library, hip, _arity(arity)) for library, cuda, hip, arity in rows(DATA / "names.tsv", 4)},
        [(cuda, Header(tuple(hip.split()), library)) for cuda, hip, library in rows(DATA / "headers.tsv", 3)],
        {cuda: Name(library, hip) for cuda, hip, library in rows(DATA / "guards.tsv", 3)},
        read_refusals(DATA / "refusals.tsv"),
        {path.name: path for folder in (COMPAT, DATA) for path in folder.glob("*.h")},
        emulated=frozenset({"cuda", "cooperative_groups", "nvcuda"}),
        namespaces={"cub": "hipcub"},
        overloads={"cudaEventCreate": (2, "hipEventCreateWithFlags")},
    )
    loaded.provide(COMPAT / "provides.tsv")
    return loaded


def _arity(text: str) -> range | None:
    fewest, _, most = text.partition("-")
    return range(int(fewest), int(most) + 1) if text else None
