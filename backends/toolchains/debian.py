"""Downloads and unpacks Debian packages from the system's own mirror, without root and without changing the system."""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.cache import cache_root
from portkit.backends.toolchains.installing import install_once, log, run_step
from portkit.support.errors import ToolchainError

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_OLDEST = 12
_HELP = "check that `apt-get update` can reach this system's mirror"


def is_available() -> bool:
    """On Debian 12 or later. Its testing and unstable suites have no version."""
    system = _os_release()
    is_debian = system.get("ID") == "debian" and int(system.get("VERSION_ID", _OLDEST)) >= _OLDEST
    return is_debian and all(shutil.which(tool) for tool in ("apt-get", "dpkg-deb")) and _KEYRING.exists()


def fetch(name: str, packages: Sequence[str], suite: str | None = None, component: str = "main") -> Path:
    """The cache's folder `name`, which holds the files of `packages`. They are downloaded on the first call."""
    return install_once(cache_root() / "downloads" / name, lambda root: unpack(packages, root, suite, component))


def unpack(
    packages: Sequence[str], root: Path, suite: str | None = None, component: str = "main", libraries: bool = False
) -> None:
    """Unpacks `packages` under `root`. `suite` defaults to the system's, with its updates.

    With `libraries`, the shared libraries that they need and the system lacks are unpacked too.
    """
    if not is_available():
        raise ToolchainError(
            f"cannot download {packages[0]}: this is not a Debian system", "it needs apt-get and debian-archive-keyring"
        )
    log.info("downloading %s from Debian %s", ", ".join(packages), suite or "(this system's release)")
    with tempfile.TemporaryDirectory(prefix=".apt-", dir=root) as scratch:
        apt = private_apt(Path(scratch), suite, component)
        run_step([*apt, "update", "--error-on=any"], "read Debian's package lists", _HELP)
        wanted = [*packages, *(_missing_libraries(apt, packages) if libraries else ())]
        run_step([*apt, "download", *dict.fromkeys(wanted)], "download packages", _HELP, cwd=Path(scratch))
        for archive in sorted(Path(scratch).glob("*.deb")):
            run_step(["dpkg-deb", "--extract", archive, root], f"unpack {archive.name}", "check the free disk space")


def private_apt(scratch: Path, suite: str | None, component: str, kind: str = "deb") -> list[str]:
    """An apt-get that keeps its lists under `scratch`. `kind` is `deb`, or `deb-src` for source packages."""
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / "cache/archives/partial").mkdir(parents=True)
    (scratch / "none").mkdir()
    (scratch / "sources.list").write_text(
        "".join(f"{kind} [signed-by={_KEYRING}] {uri} {name} {component}\n" for uri, name in _sources(suite))
    )
    # The system's hooks clean and refresh the system's own files.
    (scratch / "apt.conf").write_text(
        "".join(f"#clear APT::Update::{hook};\n" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"))
    )
    options = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": scratch / "none",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch / "cache",
        "Acquire::Languages": "none",
        "Acquire::Retries": "3",
        "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
        "Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled": "false",
        "Debug::NoLocking": "true",
    }
    return ["apt-get", "-q", "-c", str(scratch / "apt.conf"), *(f"-o{key}={value}" for key, value in options.items())]


def _sources(suite: str | None) -> list[tuple[str, str]]:
    """Mirror and suite of each source to read. Asking apt this way needs no earlier `apt-get update`."""
    listing = run_step(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"],
        "list this system's package sources",
        _HELP,
    )
    rows = [row for line in listing.splitlines() if len(row := line.split()) == 3 and row[2] == "main"]
    release = _codename()
    own = {(uri, name) for uri, name, _ in rows if name.split("-")[0] in (release, "stable", "testing", "unstable")}
    # Other vendors' repositories borrow Debian's release names, but seldom those of its update suites.
    mirrors = {uri for uri, name in own if name.endswith(("-updates", "-security"))} or {uri for uri, _ in own}
    sources = sorted((source for source in own if source[0] in mirrors), key=lambda source: source[1])
    if not sources:
        raise ToolchainError("apt has no Debian mirror among its sources", "add one, or set PORTKIT_HIP_VERSION=6.2")
    return sources if suite is None else [(sources[0][0], suite)]


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _codename() -> str:
    return _os_release().get("VERSION_CODENAME", "")


def _missing_libraries(apt: Sequence[str], packages: Sequence[str]) -> list[str]:
    plan = run_step(
        [*apt, "install", "--simulate", "--no-install-recommends", *packages],
        "find the packages' dependencies",
        _HELP,
        env=os.environ | {"LC_ALL": "C"},
    )
    # An upgrade has the installed version in brackets before the parenthesis, and is left out.
    return [name for name in re.findall(r"^Inst (lib\S+) \(", plan, re.MULTILINE) if not name.endswith("-dev")]
