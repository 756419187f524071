import os
import subprocess
import sys

import pytest

from portkit.backends.cache import cache_root, cached, cached_file


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PORTKIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["bytes", "file"])
def get(request):
    return cached if request.param == "bytes" else lambda *arguments: cached_file(*arguments, ".so").read_bytes()


def never():
    pytest.fail("built again")


def test_root_follows_the_environment(monkeypatch, tmp_path, folder):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_root() == folder
    monkeypatch.delenv("PORTKIT_CACHE_DIR")
    assert cache_root() == tmp_path / "xdg/portkit"
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache_root() == tmp_path / ".cache/portkit"


def test_builds_once_for_each_key(get):
    keys = [("a", ["x", "yz"]), ("a", ["xy", "z"]), ("a", ["x", "yz", b""]), ("b", ["x", "yz"])]
    for number, key in enumerate(keys):
        assert get(*key, lambda number=number: b"?" * number) == b"?" * number
    assert [get(*key, never) for key in keys] == [b"", b"?", b"??", b"???"]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: b"!" + data[1:]])
def test_damaged_entry_is_built_again(get, folder, damage):
    get("kind", ["key"], lambda: b"first")
    for path in folder.glob("compiled/kind/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert get("kind", ["key"], lambda: b"second") == b"second"
    assert get("kind", ["key"], never) == b"second"


def test_failed_build_is_not_remembered(get):
    with pytest.raises(ZeroDivisionError):
        get("kind", ["key"], lambda: bytes(1 // 0))
    assert get("kind", ["key"], lambda: b"fine") == b"fine"


def test_unwritable_folder_only_costs_time(get, folder):
    folder.write_text("a file, so that not even root can make a folder here")
    assert get("kind", ["key"], lambda: b"result") == b"result"


def test_file_can_be_a_program():
    program = cached_file("kind", ["key"], lambda: b"#!/bin/sh\necho ran", executable=True)
    assert subprocess.check_output([program]) == b"ran\n"


def test_kill_while_writing_leaves_no_entry(get):
    script = (
        "import os, pathlib, sys\n"
        "from portkit.backends import cache\n"
        "def die(path, data): open(path, 'wb', buffering=0).write(data[:3]); os.kill(os.getpid(), 9)\n"
        "pathlib.Path.write_bytes = die\n"
        "if sys.argv[1] == 'True': cache.cached('kind', ['key'], lambda: b'killed')\n"
        "cache.cached_file('kind', ['key'], lambda: b'killed', '.so')\n"
    )
    assert subprocess.run([sys.executable, "-c", script, str(get is cached)]).returncode == -9
    assert get("kind", ["key"], lambda: b"whole") == b"whole"


def test_concurrent_processes_see_whole_entries():
    script = (
        "from portkit.backends.cache import cached, cached_file\n"
        "for key in range(40):\n"
        "    data = bytes([key]) * 200_000\n"
        "    assert cached('kind', [str(key)], lambda: data) == data\n"
        "    assert cached_file('kind', [str(key)], lambda: data).read_bytes() == data\n"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script], env=os.environ) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
