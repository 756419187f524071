"""`[tool.portkit]` in the author's pyproject.toml."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portkit.support.errors import InputError
from portkit.support.text import read_text

_KEYS = ("specs", "profiles", "dtypes", "ship", "backend", "ci")
_BACKEND = "portkit.packaging.backend"


@dataclass(frozen=True)
class Project:
    root: Path
    # As on the command line. Files are relative to the root.
    specs: tuple[str, ...]
    profiles: tuple[str, ...]
    # Those that every kernel is shipped in.
    dtypes: tuple[str, ...]
    # By kernel name, more of what a case's `ship=` holds.
    ship: Mapping[str, tuple[Mapping[str, Any], ...]]
    # The build backend that portkit's own hands the plain wheel to.
    backend: str

    @property
    def shipped_profiles(self) -> tuple[str, ...]:
        return self.profiles or ("hopper", "cdna3", "xe-hpc")


def read_pyproject(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path)) if path.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def read_project(path: Path) -> Project:
    tools = read_pyproject(path).get("tool", {})
    table = tools.get("portkit", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise InputError(f"`tool.portkit` in {path} is not a table", "write [tool.portkit]")
    for key in table:
        if key not in _KEYS:
            from portkit.profiles.tables import suggestion

            raise InputError(f"[tool.portkit] in {path} has an unknown key `{key}`", suggestion(key, _KEYS))

    def strings(key: str, example: str) -> tuple[str, ...]:
        if not _is_list_of(str, items := table.get(key, [])):
            raise InputError(f"`{key}` in {path} must be a list of strings", f'write {key} = ["{example}"]')
        return tuple(dict.fromkeys(items))

    specs, profiles, dtypes = strings("specs", "kernels.py"), strings("profiles", "hopper"), strings("dtypes", "bf16")
    if not specs:
        raise InputError("no kernel was given", f"name a SPEC.py, or list `specs` under [tool.portkit] in {path}")
    ship, backend = table.get("ship", {}), table.get("backend", "setuptools.build_meta")
    if not isinstance(ship, dict) or not all(_is_list_of(dict, rows) for rows in ship.values()):
        advice = 'under [tool.portkit.ship], write softmax = [{ rows = 4096, cols = 1024, dtype = "bf16" }]'
        raise InputError(f"`ship` in {path} must give each kernel a list of tables", advice)
    if not isinstance(backend, str):
        raise InputError(f"`backend` in {path} must be a string", 'write backend = "hatchling.build"')
    rows = {name: tuple(options) for name, options in ship.items()}
    return Project(path.resolve().parent, specs, profiles, dtypes, rows, backend)


def loose_ends(path: Path) -> list[str]:
    """What would trip up those who install the project, though its wheel can be built."""
    data = read_pyproject(path)
    system, project = data.get("build-system", {}), data.get("project", {})
    found = []
    # A backend in the project's own folder may pass the work on to portkit's.
    if system.get("build-backend") != _BACKEND and not system.get("backend-path"):
        found.append(f'a wheel that pip builds will hold no binaries until `build-backend` is "{_BACKEND}"')
    if "dependencies" not in project.get("dynamic", ()) and not any(map(is_portkit, project.get("dependencies", ()))):
        found.append('users must install portkit themselves, since `dependencies` has no "portkit @ URL"')
    listed = [system.get("requires", ()), project.get("dependencies", ())]
    listed += project.get("optional-dependencies", {}).values()
    if any(is_portkit(one) and "@" not in one for requirements in listed for one in requirements):
        found.append('pip looks for a bare "portkit" in its index, where that name is not ours; write "portkit @ URL"')
    return found


def is_portkit(requirement: str) -> bool:
    return bool(re.match(r"portkit(?![\w.-])", requirement, re.IGNORECASE))


def _is_list_of(kind: type, items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)
