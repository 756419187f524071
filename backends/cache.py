"""The user's cache folder, and the compile cache in it.

An entry is one file, named for its key, that ends in a digest of what comes before. It is written under another name
and then renamed, so a reader sees all of it or none, and a damaged one is built again. Two processes that miss at
once both build: that costs less than a lock that a stopped process could hold for ever.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_root() -> Path:
    """PORTKIT_CACHE_DIR, else `portkit` in the XDG cache folder. It may not exist yet."""
    if chosen := os.environ.get("PORTKIT_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    xdg = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (xdg if xdg.is_absolute() else Path("~/.cache").expanduser()) / "portkit"


def cached(kind: str, key: Sequence[str | bytes], build: Callable[[], bytes]) -> bytes:
    """What `build` returns, or returned earlier for this `key`, which must hold all that the result depends on."""
    entry = cache_root() / "compiled" / kind / _name(key)
    with contextlib.suppress(OSError):
        stored = entry.read_bytes()
        content, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() == digest:
            return content
    content = build()
    with contextlib.suppress(OSError):  # A full or read-only disk only costs time.
        _replace(entry, content + hashlib.sha256(content).digest())
    return content


def cached_file(
    kind: str, key: Sequence[str | bytes], build: Callable[[], bytes], suffix: str = "", executable: bool = False
) -> Path:
    """Like `cached`, for a result that must be a file. The file lasts at least as long as this process."""
    path = cache_root() / "compiled" / kind / f"{_name(key)}.file{suffix}"
    seal = path.with_name(f"{path.name}.sha256")
    with contextlib.suppress(OSError), path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").digest() == seal.read_bytes():
            return path
    spare = _spare_files.get(path)
    if spare is not None and spare.exists():
        return spare
    content = build()
    try:
        _replace(path, content, executable)
        _replace(seal, hashlib.sha256(content).digest())
    except OSError:
        spare = _spare_files[path] = _spare_folder() / kind / path.name
        _replace(spare, content, executable)
        return spare
    return path


_spare_files: dict[Path, Path] = {}


@functools.cache
def _spare_folder() -> Path:
    folder, owner = tempfile.mkdtemp(prefix="portkit-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return Path(folder)


def _name(key: Sequence[str | bytes]) -> str:
    digest = hashlib.sha256()
    for part in key:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:40]


def _replace(path: Path, content: bytes, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        partial.touch(0o777 if executable else 0o666, exist_ok=False)
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
