"""What CUDA's names and headers become in SYCL. Which names and headers CUDA has, the HIP tables say."""

import functools
import re
from pathlib import Path

from portkit.translators.hip.tables import tables as hip_tables
from portkit.translators.porting.tables import COMPAT, Header, Name, Provided, Tables, read_refusals, rows

DATA = Path(__file__).parent / "data"
CORE = "portkit_sycl.h"
RUNTIME = "portkit_sycl_runtime.h"
THRUST = "portkit_sycl_thrust.h"
# One header stands for all of these libraries', and what it lacks is refused by name.
_WHOLE = {"thrust": THRUST, "cub": "portkit_sycl_cub.h"}
_HIP_ONLY = re.compile(r"portkit_(?:hip\w*|min_max|runtime|cub)\.h")
# Each comes after those that it includes, so the first to mention a name declares it.
_RUNTIME_HEADERS = ("errors", "runtime", "memory", "device", "launch", "variables", "graphs", "arrays", "graph_nodes")
_BRACES = re.compile(r"\{([^{}]*)\}")


@functools.cache
def tables() -> Tables:
    cuda = hip_tables()
    headers = [*COMPAT.glob("*.h"), *COMPAT.glob("sycl/*.h")]
    loaded = Tables(
        {name: Name(row.library, "") for name, row in cuda.names.items() if "::" not in name},
        [(pattern, _header_of(header.library)) for pattern, header in cuda.headers],
        {name: Name(library, ported) for name, ported, library in rows(DATA / "guards.tsv", 3)},
        read_refusals(DATA / "refusals.tsv"),
        {path.name: path for path in headers if not _HIP_ONLY.fullmatch(path.name)},
        emulated=cuda.emulated | {"cub"},
    )
    loaded.compat_includes = {name: RUNTIME for name, header in cuda.headers if header.library in ("runtime", "driver")}
    loaded.provide(COMPAT / "provides.tsv")
    for name in [name for name, row in loaded.provided.items() if _is_lacking(loaded, name, row)]:
        del loaded.provided[name]
        loaded.names[name] = Name("device", "")
    _provide_runtime(loaded)
    _provide_listed(loaded)
    return loaded


def _header_of(library: str) -> Header:
    return Header((_WHOLE[library],), library, is_compat=True) if library in _WHOLE else Header((), library)


def prefixed(name: str) -> str:
    return "pk_" + (name[4].lower() + name[5:] if name.startswith("cuda") else name.lstrip("_"))


def _is_lacking(loaded: Tables, name: str, row: Provided) -> bool:
    """Of the rows for headers that both languages have, those that serve HIP alone."""
    if row.header.startswith("portkit_rand"):
        return False
    # Intel's CPU driver tells no address spaces apart, which `pk_isShared` and its kin would need.
    return row.replacement.startswith(("__builtin", "pk_is")) or bool(loaded.refusal(name.rpartition("::")[2]))


def _provide_runtime(loaded: Tables) -> None:
    wanted = {prefixed(name): name for name, row in loaded.names.items() if name.startswith("cuda") and name[4:]}
    for header in ("portkit_errors.h", *(f"portkit_sycl_{part}.h" for part in _RUNTIME_HEADERS)):
        for word in wanted.keys() & loaded.words_in(header):
            loaded.provided[wanted.pop(word)] = Provided(word, RUNTIME if "errors" in header else header)


def _provide_listed(loaded: Tables) -> None:
    for header, how, listed in rows(DATA / "provides.tsv", 3):
        if how == "declared":
            entries = set(filter(re.compile("|".join(listed.split())).fullmatch, loaded.words_in(header)))
        else:
            entries = {entry for pattern in listed.split() for entry in _expanded(pattern)}
        for entry in entries.intersection(loaded.names) if how in ("declared", "known") else entries:
            name, _, given = entry.partition("=")
            if how == "include":
                loaded.compat_includes[name] = header
            else:
                loaded.provided[name] = Provided({"prefix": prefixed(name), "given": given}.get(how, name), header)


def _expanded(pattern: str) -> set[str]:
    if (match := _BRACES.search(pattern)) is None:
        return {pattern}
    before, after = pattern[: match.start()], pattern[match.end() :]
    return {name for choice in match[1].split(",") for name in _expanded(before + choice + after)}
