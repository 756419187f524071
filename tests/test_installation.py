"""The package works away from its checkout, however it was installed."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ("portkit", "backends", "translators", "templates", "hw_profiles")


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by pip from a git URL."""
    clone = tmp_path_factory.mktemp("clone")
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, clone)
    git = ("git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *command)
    built = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", built, f"git+{clone.as_uri()}")
    (path,) = built.iterdir()
    return path


@pytest.mark.slow
def test_the_wheel_holds_every_file_under_one_package(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    expected = {
        str(Path("" if folder == "portkit" else "portkit", path.relative_to(ROOT)))
        for folder in SOURCES
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert packed == expected


@pytest.mark.slow
def test_the_installed_wheel_renders_translates_and_runs(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    # -S keeps the editable install's import hook out, so only the wheel can supply portkit.
    path = os.pathsep.join([str(tmp_path / "site"), *(entry for entry in sys.path if "site-packages" in entry)])

    def python(*arguments):
        return run(sys.executable, "-S", *arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})

    assert python("-c", "import portkit.backends as b; print(b.__file__)").startswith(str(tmp_path))
    spec = ROOT / "examples" / "fused_norm.py"
    for target in ("cuda", "hip", "sycl", "triton"):
        python("-m", "portkit", "render", spec, "--to", target, "-o", "rendered")
    assert len(list((tmp_path / "rendered").iterdir())) == 4
    python("-m", "portkit", "translate", ROOT / "examples" / "saxpy.cu", "--to", "hip", "-o", "ported")
    assert "hipMalloc" in (tmp_path / "ported" / "saxpy.hip").read_text()
    python(spec)


def test_no_message_or_page_sends_pip_to_an_index_for_portkit():
    by_name = re.compile(
        r"""(?:(?:pip|uv)\w* (?:install|add)|reinstall)\b[^`\n]*?[ "']portkit(?:\[.*?\])?(?![\w/.-]|\[| ?@)"""
    )
    assert by_name.search("reinstall portkit[{target}]") and by_name.search("pip install -U 'portkit'")
    folders = (*SOURCES, "docs", "examples", "ci")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix != ".pyc"]
    texts = (path.read_text(errors="replace") for path in (*files, *ROOT.glob("*.md")) if path.is_file())
    assert [found for text in texts for found in by_name.findall(text)] == []


def test_help_imports_neither_torch_nor_triton():
    timings = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "portkit", "--help"], check=True, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in timings.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "triton"}
