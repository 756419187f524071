"""What goes into a wheel, by every road to one. The profile ascend takes only Triton source, so nothing is compiled."""

import json
import os
import sys
import tarfile
import zipfile

import pytest
from click.testing import CliRunner
from support.wheels import build, run, unzip, write_project

from portkit.backends.cache import cache_root
from portkit.cli import main
from portkit.packaging.project import loose_ends
from portkit.runtime.wheels import manifest

TWICE = """
import portkit as pk

@pk.kernel("n -> n", differentiable=False)
def twice(x, out):
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * 2
"""
BACKEND = '[build-system]\nrequires = []\nbuild-backend = "portkit.packaging.backend"\n'
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
# Nothing may be fetched: portkit is not on PyPI, and whatever has that name there is not it.
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


@pytest.fixture(autouse=True)
def without_compilers(request, tmp_path_factory, monkeypatch):
    """Huawei's, where it is installed, would be asked about every variant's tiles."""
    if not request.node.get_closest_marker("needs"):
        monkeypatch.setenv("PORTKIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


def pyproject(settings='specs = ["tiny.py"]', *, head="", profiles='"ascend"', dtypes='"f32"'):
    project = '[project]\nname = "tiny"\nversion = "1.2"\n'
    return f"{head}{project}[tool.portkit]\nprofiles = [{profiles}]\ndtypes = [{dtypes}]\n{settings}\n"


def shipped(site):
    return {one.name: one for folder in site.rglob("*.portkit") for one in manifest.read(folder)}


@pytest.mark.needs("cuda", "hip", "sycl")
def test_pip_makes_the_same_bytes_from_an_sdist_elsewhere_and_later(tmp_path):
    settings = pyproject(head=BACKEND, profiles='"hopper", "cdna3", "xe-hpc"')
    project = write_project(tmp_path / "project", {"pyproject.toml": settings, "tiny.py": TWICE})
    first = build(project, tmp_path / "first")
    assert sorted(path.name for path in project.iterdir()) == ["pyproject.toml", "tiny.py"]

    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path / "sdist", project)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "toolchains").symlink_to(cache_root() / "toolchains")
    env = {"PORTKIT_CACHE_DIR": str(tmp_path / "cache"), "TZ": "Asia/Tokyo"}
    run(*PIP, "wheel", *OFFLINE, "-w", tmp_path / "second", *(tmp_path / "sdist").iterdir(), env=env, umask=0o077)
    assert (tmp_path / "second" / first.name).read_bytes() == first.read_bytes()
    assert {path.name for path in (tmp_path / "cache" / "compiled").iterdir()} == {"cuda", "hip", "sycl"}


@pytest.mark.slow
def test_an_sdist_has_the_lock_and_profiles_and_no_trace_of_time(tmp_path):
    files = {"tiny.py": TWICE, "portkit.lock": '{"format": 1, "entries": []}', "tools/mine.toml": ""}
    project = write_project(
        tmp_path / "project", files | {"pyproject.toml": pyproject(head=BACKEND, profiles='"tools/mine.toml"')}
    )
    script = "import sys, portkit.packaging.backend as backend; backend.build_sdist(sys.argv[1])"
    for number in range(2):
        os.utime(project / "tiny.py", (1e9 + number, 1e9 + number))
        run(sys.executable, "-c", script, tmp_path / f"dist{number}", cwd=project)
    first, second = tmp_path.glob("dist?/*.tar.gz")
    assert first.read_bytes() == second.read_bytes()
    with tarfile.open(first) as archive:
        assert {f"tiny-1.2/{name}" for name in files} < set(archive.getnames())


@pytest.mark.slow
def test_pip_installs_a_hatchling_project_with_its_data_and_metadata(tmp_path):
    settings = 'specs = ["src/tiny/ops/kernels.py:twice"]\nbackend = "hatchling.build"\n'
    files = {
        "pyproject.toml": pyproject(settings + '[project.scripts]\ntiny = "tiny:main"', head=BACKEND),
        "src/tiny/__init__.py": "FACTOR = 2",
        "src/tiny/table.csv": "1,2",
        "src/tiny/ops/__init__.py": "",
        "src/tiny/ops/kernels.py": "from .. import FACTOR"
        + TWICE.replace("* 2", "* FACTOR")
        + TWICE.replace("tw", "r"),
    }
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--target", site, write_project(tmp_path / "project", files))
    assert (site / "tiny" / "table.csv").read_text() == "1,2" and (site / "bin" / "tiny").exists()
    assert "hatchling" in (site / "tiny-1.2.dist-info" / "WHEEL").read_text()
    script = "from portkit.loading.installed import installed_kernels; print(*installed_kernels('tiny'))"
    assert run(sys.executable, "-c", script, env={"PYTHONPATH": str(site)}).stdout == "tiny.ops.kernels:twice\n"


@pytest.mark.slow
def test_a_plain_projects_files_stay_as_they_are_and_leftovers_stay_out(tmp_path):
    data = '[tool.setuptools.package-data]\ntiny = ["*.csv"]'
    files = {"tiny/__init__.py": TWICE, "tiny/table.csv": "1,2", "tiny/other.py": "import absent"}
    more = {"pyproject.toml": pyproject(f'specs = ["tiny/__init__.py"]\n{data}'), "build/lib/tiny/old.py": ""}
    with zipfile.ZipFile(build(write_project(tmp_path, files | more), tmp_path / "dist")) as wheel:
        own = (name for name in wheel.namelist() if ".portkit/" not in name and ".dist-info/" not in name)
        assert {name: wheel.read(name).decode() for name in own} == files
        recorded = [line.partition(",")[0] for line in wheel.read("tiny-1.2.dist-info/RECORD").decode().splitlines()]
        assert sorted(recorded) == sorted(wheel.namelist())


KERNELS = """
import portkit as pk
from portkit.library import softmax
from tiny.hidden import transpose

@pk.kernel("words width, n -> n width", differentiable=False)
def lookup(table, ids, out, *, negate: bool = False, shift: pk.Const[int] = 0):
    for i, j in pk.grid(*out.shape):
        out[i, j] = table[ids[i] + shift, j] * (-1 if negate else 1)

@pk.kernel("m n -> m n")
def mirror(x, out):
    for i, j in pk.grid(*out.shape):
        out[i, j] = x[i, j]

small = mirror.using(schedule=pk.Schedule(tiles={"i": 2}))

@mirror.backward
def gradient(dy):
    return transpose(dy.T)
"""
HIDDEN = """
import portkit as pk

@pk.kernel("m n -> n m")
def transpose(x, out):
    for i, j in pk.grid(*out.shape):
        out[i, j] = x[j, i].T
"""
SETTINGS = """specs = ["tiny/kernels.py", "swiglu"]
[tool.portkit.ship]
mirror = [{ m = 64, n = 32, dtype = "f16" }]
lookup = [{ shift = 3, ids = "i64" }, { dtype = "bf16" }]
"""


@pytest.mark.slow
def test_flags_constants_backwards_and_library_kernels_are_shipped_without_torch(tmp_path):
    files = {"tiny/__init__.py": "", "tiny/kernels.py": KERNELS, "tiny/hidden.py": HIDDEN}
    project = write_project(tmp_path / "project", files | {"pyproject.toml": pyproject(SETTINGS, dtypes="")})
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    kernels = shipped(unzip(build(project, tmp_path / "dist", env={"PYTHONPATH": str(tmp_path)}), tmp_path / "site"))

    def flavours(name):
        return {binary.flavour for binary in kernels[name].binaries}

    assert flavours("lookup") == {
        f"({dtypes}, negate={negate}, shift={shift})"
        for dtypes, shift in (("f32, i64, f32", 3), ("bf16, i32, bf16", 0))
        for negate in (False, True)
    }
    assert flavours("mirror") == {"(f16, f16)", "(f16, f16) with the schedule {'tiles': {'i': 2}}"}
    exact = kernels["transpose"].binaries[0]
    assert (exact.shape, dict(exact.variant.tensors)["x"].contiguous) == ((("m", 32), ("n", 64)), 0)
    assert flavours("softmax") == {"(f32, f32)", "(bf16, bf16)", "(f16, f16)"}
    assert len(kernels) == 7 and kernels["swiglu"].binaries[0].path.parent.name == "__init__.portkit"


SCALED = """
import portkit as pk

@pk.kernel("n, n, n -> n")
def scaled(x, w, b, out):
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * w[i] + b[i]
"""
TRAINING = """
import torch, tiny
x, w, b = (torch.full((3,), value, requires_grad=True) for value in (2.0, 3.0, 4.0))
scaled = tiny.scaled.using(target="triton")
for wanted in ([x, w, b], [x], [w]):
    inputs = [one if any(one is other for other in wanted) else one.detach() for one in (x, w, b)]
    print(*(int(one[0]) for one in torch.autograd.grad(scaled(*inputs), wanted, torch.ones(3))))
"""


@pytest.mark.slow
@pytest.mark.needs("triton", "cuda")
def test_a_derived_backward_is_shipped_and_serves_any_choice_of_inputs(tmp_path):
    files = {"pyproject.toml": pyproject(profiles='"hopper"'), "tiny.py": SCALED}
    site = unzip(build(write_project(tmp_path / "project", files), tmp_path / "dist"), tmp_path / "site")
    printed = run(sys.executable, "-c", TRAINING, env={"PYTHONPATH": str(site), "PORTKIT_COMPILE": "never"}).stdout
    assert printed == "3 2 1\n3\n2\n"


@pytest.mark.slow
def test_what_is_left_out_is_reported(tmp_path):
    stale = {"kernel": "tiny.py:twice", "dtypes": "f32 f32", "constants": {}, "target": "triton", "bucket": {"n": 64}}
    files = {
        "pyproject.toml": pyproject(dtypes='"f32", "f64"'),
        "tiny.py": TWICE + "print('noise')\n@twice.backward\ndef gradient(dy):\n    return dy.absent",
        "portkit.lock": json.dumps({"format": 1, "entries": [7, stale | {"spec": "0", "compiler": "0.1.0"}]}),
    }
    report = json.loads(run(sys.executable, "-m", "portkit", "build", write_project(tmp_path, files), "--json").stdout)
    assert report["wheel"] == str(tmp_path / "dist" / "tiny-1.2-py3-none-any.whl")
    assert (report["kernels"][0]["programs"], report["kernels"][0]["shapes"]) == (["(f32, f32)"], [{"n": 64}])
    for warning, words in zip(report["warnings"], ("tune` again", "absent", "ascend lacks"), strict=True):
        assert words in warning


def test_a_project_that_pip_would_build_or_install_incompletely_is_noted(tmp_path):
    complete = pyproject(head=BACKEND).replace("[project]", '[project]\ndependencies = ["portkit[cuda] @ file:///x"]')
    write_project(tmp_path, {"plain.toml": pyproject(), "complete.toml": complete})
    backend, dependency = loose_ends(tmp_path / "plain.toml")
    assert "no binaries" in backend and "install portkit themselves" in dependency
    assert loose_ends(tmp_path / "complete.toml") == []
    write_project(tmp_path, {"bare.toml": complete.replace(" @ file:///x", ">=0.1")})
    assert "not ours" in loose_ends(tmp_path / "bare.toml")[0]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pyproject.toml": "[project"}, "cannot read"),
        ({"pyproject.toml": pyproject('spec = ["tiny.py"]')}, "did you mean `specs`"),
        ({"pyproject.toml": pyproject('specs = ["absent.py"]')}, "no such file"),
        ({"pyproject.toml": pyproject(profiles='"hoper"')}, "did you mean `hopper`"),
        ({"pyproject.toml": pyproject('specs = ["tests/k.py"]'), "tests/k.py": TWICE}, "leaves it out of the wheel"),
        ({"pyproject.toml": pyproject('specs = ["tiny.py"]\nship.twice = [{ m = 1 }]')}, "no size, scalar or tensor"),
        ({"pyproject.toml": pyproject().replace("1.2", "x")}, "setuptools.build_meta failed"),
        ({"tiny.py": TWICE.replace("out):", "out, *, by: pk.Const[int]):")}, "twice = [{ by = VALUE }]"),
        ({"tiny.py": TWICE.replace("* 2", "* y")}, "ROOT/tiny.py:7:25: error[spec]: `y` is not defined"),
        ({"tiny.py": "import absent"}, "ROOT/tiny.py:1:1: error[input]: importing tiny raised ModuleNotFoundError"),
        ({"portkit.lock": "<<<<<<< HEAD"}, "merge conflict"),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_explained_and_the_last_wheel_is_kept(files, words, tmp_path):
    old = {"dist/tiny-1.2-py3-none-any.whl": "old"}
    write_project(tmp_path, {"pyproject.toml": pyproject(), "tiny.py": TWICE} | old | files)
    result = CliRunner().invoke(main, ["build", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 2 and words.replace("ROOT", str(tmp_path)) in result.stderr, result.stderr
    assert [path.read_text() for path in (tmp_path / "dist").iterdir()] == ["old"]
