import dataclasses
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from support.fake_rocm import put_torch

from portkit.backends.cache import cache_root
from portkit.backends.toolchains.conda import create
from portkit.backends.toolchains.installing import install_once
from portkit.cli import main
from portkit.runtime.wheels import manifest

ROOT = Path(__file__).parents[2]
GITHUB, GITLAB = Path(".github/workflows/portkit.yml"), Path(".gitlab-ci.yml")
PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "tiny"
version = "1.0"
dependencies = ["portkit"]

[tool.portkit]
specs = ["src/tiny/kernels.py"]
dtypes = ["f32"]
profiles = {profiles}

[tool.portkit.ci]
{ci}
"""
KERNELS = """
import portkit as pk

@pk.kernel("n -> n", differentiable=False)
def double(x, out):
    for i in pk.grid(x.shape[0]):
        out[i] = 2 * x[i]
"""
EVERY_PROFILE = ["hopper", "blackwell", "cdna3", "xe-hpc", "ascend"]
EVERY_SETTING = """
install = "git+https://example.org/portkit.git@v1"
requirements = ["scipy>=1.10; python_version < '4'"]
branches = ["main", "release/**", "!release/*-rc[0-9]+"]
options = ["--quick"]

[tool.portkit.ci.runners]
nvidia = ["gpu", "it's: odd"]
blackwell = false
cdna3 = { labels = ["mi300"], targets = ["hip", "triton"], before = ["source /opt/env.sh"] }
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    def make(profiles=("hopper",), ci=""):
        Path("pyproject.toml").write_text(PYPROJECT.format(profiles=json.dumps(profiles), ci=ci))

    (tmp_path / "project/src/tiny").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    Path("src/tiny/__init__.py").touch()
    Path("src/tiny/kernels.py").write_text(KERNELS)
    return make


def ci(*words):
    return CliRunner().invoke(main, ["ci", *words], catch_exceptions=False)


def actionlint(*files):
    prefix = install_once(cache_root() / "tools/actionlint", lambda new: create(new, ["actionlint"], "it", ""))
    env = os.environ | {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["actionlint", *files], env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("settings", ["", EVERY_SETTING, "wheel = false"])
@pytest.mark.slow
def test_the_github_workflow_passes_actionlint(project, settings):
    project(EVERY_PROFILE, settings)
    assert ci().exit_code == 0
    assert actionlint(GITHUB) == (0, "")
    GITHUB.write_text(GITHUB.read_text().replace("job.status", "job.state"))
    assert actionlint(GITHUB)[0] == 1


@pytest.mark.parametrize("folder", [".", "examples/gated"])
@pytest.mark.slow
def test_the_committed_workflows_are_current(folder, monkeypatch):
    monkeypatch.chdir(ROOT / folder)
    result = ci("--check", "--json")
    assert result.exit_code == 0, result.output
    assert actionlint(next(iter(json.loads(result.stdout)["files"]))) == (0, "")


def test_both_providers_get_the_same_commands_on_the_chosen_runners(project):
    project(EVERY_PROFILE, EVERY_SETTING)
    ci()
    github, gitlab = yaml.safe_load(GITHUB.read_text())["jobs"], yaml.safe_load(GITLAB.read_text())
    devices = {"device-hopper": ["gpu", "it's: odd"], "device-cdna3": ["mi300"], "device-xe-hpc": ["xe-hpc"]}
    assert list(github) == ["no-gpu", "wheel", "installed", *devices, "summary"]
    assert github["summary"]["needs"] == list(github)[:-1]
    for name in list(github)[:-1]:
        job = gitlab[f"portkit-{name}"]
        steps = [step["run"] for step in github[name]["steps"] if "run" in step and "if" not in step]
        assert "".join(steps).splitlines() == job["script"]
        assert job.get("tags") == devices.get(name)
        assert any("--require device" in line for line in job["script"]) == (name in devices)
        looking_up = [line for line in job["script"] if "pip install" in line and "--no-deps" not in line]
        assert all("git+https://example.org" in line for line in looking_up)
    assert "'[\"mi300\"]'" in github["device-cdna3"]["runs-on"]


@pytest.mark.parametrize(
    ("requirement", "source"),
    [
        ("portkit[cuda] @ git+https://example.org/portkit.git@v1", "git+https://example.org/portkit.git@v1"),
        ("portkit @ file:///home/me/portkit", None),
    ],
)
def test_a_forks_pull_request_finds_portkit_with_no_variables_or_is_told_why_not(project, requirement, source):
    project()
    Path("pyproject.toml").write_text(Path("pyproject.toml").read_text().replace('["portkit"]', f'["{requirement}"]'))
    ci()
    workflow = yaml.safe_load(GITHUB.read_text())
    line = workflow["jobs"]["no-gpu"]["steps"][1]["run"].splitlines()[-1]
    env = os.environ | dict.fromkeys(workflow.get("env", ()), "")
    done = subprocess.run(["bash", "-c", f"echo {line}"], env=env, capture_output=True, text=True)
    assert done.stdout.split()[-1:] == ([source] if source else [])
    assert ("pull requests of forks" in done.stderr) == (not source)


def test_stale_files_are_found_and_edited_ones_are_kept(project):
    def states(*words):
        result = ci(*words, "--json")
        return result.exit_code, list(json.loads(result.stdout).get("files", {}).values())

    project()
    assert (states("--check"), GITHUB.exists()) == ((1, ["missing", "missing"]), False)
    assert states() == (0, ["written", "written"])
    assert states("--check") == (0, ["current", "current"])
    project(["hopper", "cdna3"])
    GITLAB.write_text(edited := GITLAB.read_text() + "# mine\n")
    assert states() == (2, [])
    assert (states("--check"), GITLAB.read_text()) == ((1, ["stale", "edited"]), edited)
    assert states("--provider", "github") == (0, ["written"])
    assert states("--force") == (0, ["current", "written"])


@pytest.mark.parametrize(
    ("profiles", "settings", "message"),
    [
        ([], "", "lists no profiles"),
        (["hoper"], "", "no profile 'hoper'"),
        (["hopper"], 'install = "portkit"', "look up in an index"),
        (["hopper"], 'install = "portkit[cuda]>=0.1"', "look up in an index"),
        (["hopper"], 'instal = "."', "unknown key `instal`"),
        (["hopper"], "runners.cdna3 = []", "unknown key `cdna3`"),
        (["hopper"], "runners.hopper = 3", "list of strings"),
        (["hopper"], 'runners.hopper.targets = ["hip"]', "some of cuda, triton"),
    ],
)
def test_bad_settings_are_explained(project, profiles, settings, message):
    project(profiles, settings)
    result = ci()
    assert (result.exit_code, message in result.stderr, GITHUB.exists()) == (2, True, False)


@pytest.fixture
def machine(tmp_path):
    """The environment of a runner on which pip finds portkit's dependencies installed, and has no index."""
    source, others = tmp_path / "portkit", tmp_path / "packages"
    source.mkdir()
    for name in ("portkit", "backends", "translators", "templates", "hw_profiles"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    others.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "portkit" not in entry.name:
            (others / entry.name).symlink_to(entry)
    return os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(others),
        "LD_LIBRARY_PATH": f"{others}/nvidia/cu13/lib",
        "PIP_NO_INDEX": "1",
        "PIP_COMPILE": "0",
        "PORTKIT_SOURCE": str(next(tmp_path.glob("portkit-*.whl"))),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
    }


@pytest.mark.needs("cuda", "triton")
def test_the_jobs_without_a_gpu_run_and_the_summary_misses_the_other(project, machine):
    def run(job):
        scripts = [step["run"].replace("${{ job.status }}", "success") for step in jobs[job]["steps"] if "run" in step]
        shell = ["bash", "-eo", "pipefail", "-c", "".join(scripts)]
        done = subprocess.run(shell, env=machine, capture_output=True, text=True)
        shutil.copytree("portkit-results", "../artifacts", dirs_exist_ok=True)
        return done

    project(["sm_80"], 'options = ["--quick", "--dtype", "f32"]')
    ci()
    jobs = yaml.safe_load(GITHUB.read_text())["jobs"]
    for job in ("no-gpu", "wheel", "installed"):
        done = run(job)
        assert done.returncode == 0, done.stderr + "".join(map(Path.read_text, Path("../artifacts").iterdir()))
    shutil.copytree("../artifacts", "portkit-results", dirs_exist_ok=True)
    assert run("summary").returncode == 1
    _, _, row, *notes = Path(machine["GITHUB_STEP_SUMMARY"]).read_text().splitlines()
    assert row.replace("\\*", "").strip("| ").split(" | ") == [
        "`double`",
        "cuda: compiled only<br>triton: ran on the CPU<br>cuda wheel: compiled only<br>triton wheel: ran on the CPU"
        "<br>**device-sm_80: missing**",
    ]
    assert notes[-1] == "- **device-sm_80**: missing: it did not run, or left nothing"


@pytest.mark.needs("hip")
def test_an_amd_runners_job_gets_the_torch_of_the_environment_that_it_activates(project, machine, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "own"], check=True)
    (site,) = (tmp_path / "own").glob("lib/python3*/site-packages")
    put_torch(site)
    (tmp_path / "packages/torch").unlink(missing_ok=True)
    # The runner has a portkit of the same version too, which must not be taken for the job's.
    shutil.unpack_archive(machine["PORTKIT_SOURCE"], site, "zip")
    project(["cdna3"], f'runners.amd.before = ["source {tmp_path}/own/bin/activate", "export GPUS=gfx942"]')
    ci()
    steps = yaml.safe_load(GITHUB.read_text())["jobs"]["device-cdna3"]["steps"]
    for script in (step["run"] for step in steps if "run" in step and "if" not in step):
        # As GitHub runs a step. The fake torch has no tensors, so the checks themselves are left out.
        script = "\n".join(line for line in script.splitlines() if "portkit check" not in line and "*.whl" not in line)
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=machine, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("hip: runs on the device") == 2 and str(site) in done.stdout


@pytest.mark.needs("cuda", "triton")
def test_a_wheel_is_checked_by_its_own_binaries(project, tmp_path):
    def check(wheel="tiny"):
        command = [sys.executable, "-P", "-m", "portkit", "check", "--wheel", wheel, "--quick", "--json"]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True)
        return done.returncode, json.loads(done.stdout)

    project(["sm_80"])
    assert CliRunner().invoke(main, ["build"]).exit_code == 0
    (wheel,), site = Path("dist").iterdir(), tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")

    # A sound wheel with a wrong binary, which a check that compiled the spec anew would pass.
    folder = site / "tiny/kernels.portkit"
    (kernel,) = manifest.read(folder)
    binaries = []
    for binary in kernel.binaries:
        if binary.target == "triton":
            binary.path.write_bytes(content := binary.path.read_bytes().replace(b"2.0", b"3.0"))
            binary = dataclasses.replace(binary, sha256=manifest.digest(content))
        binaries.append(binary)
    manifest.write(folder, [dataclasses.replace(kernel, binaries=tuple(binaries))], "a test")
    next(folder.glob("*.cubin")).write_bytes(b"damaged")

    status, report = check()
    cuda, triton = report["cells"]
    assert (status, "is damaged" in cuda["message"], triton["failure"]["kind"]) == (1, True, "value")
    status, report = check(str(wheel))
    assert (status, "differs from" in report["error"]["message"]) == (2, True)


@pytest.mark.parametrize(
    ("file", "text", "commands"),
    [
        ("CMakeLists.txt", "", ["cmake --build build", "ctest --test-dir build"]),
        ("Makefile", "all:\ncheck: all\n", ["make", "make check"]),
        ("setup.py", "", ["pip install --no-build-isolation ."]),
        ("pyproject.toml", "[tool.portkit.ci]\nbuild = [\"./build.sh 'a b'\"]\n", ["./build.sh"]),
    ],
)
def test_a_cuda_project_gets_a_job_for_each_vendor_and_one_with_no_gpu(tmp_path, monkeypatch, file, text, commands):
    monkeypatch.chdir(tmp_path)
    Path(file).write_text(text)
    assert ci().exit_code == 0
    assert actionlint(GITHUB) == (0, "")
    jobs = yaml.safe_load(GITHUB.read_text())["jobs"]
    scripts = {name: "".join(step.get("run", "") for step in job["steps"]) for name, job in jobs.items()}
    assert list(scripts) == ["no-gpu-hip", "project-hopper", "project-cdna3", "summary"]
    assert all(command in script for command in commands for script in list(scripts.values())[:-1])
    assert "portkit exec" not in scripts["project-hopper"]
    assert "portkit exec --to hip --arch gfx942 --" in scripts["project-cdna3"]


@pytest.mark.needs("hip")
def test_a_cuda_projects_job_with_no_gpu_builds_and_runs_it(project):
    shutil.copy(ROOT / "examples/saxpy.cu", ".")
    Path("Makefile").write_text("saxpy:\n\tnvcc saxpy.cu -o saxpy\ntest: saxpy\n\t./saxpy\n")
    Path("pyproject.toml").write_text("[tool.portkit.ci.runners]\nnvidia = false\namd = false\n")
    ci()
    jobs = yaml.safe_load(GITHUB.read_text())["jobs"]
    # Installing portkit is the same in every job, and is tested above.
    steps = [step for step in jobs["no-gpu-hip"]["steps"] if "run" in step and step["name"] != "Install portkit"]
    Path(".portkit-venv/bin").mkdir(parents=True)
    Path(".portkit-venv/bin/activate").touch()
    Path(".portkit-venv/bin/portkit").symlink_to(Path(sys.executable).with_name("portkit"))
    script = "".join(step["run"] for step in steps).replace("${{ job.status }}", "success")
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert "sum = 1000000" in done.stdout, done.stderr
    summary = ci("summary", "portkit-results")
    assert (summary.exit_code, summary.stdout) == (0, "- no-gpu-hip: succeeded\n")
    Path("portkit-results/no-gpu-hip.status").write_text("failure")
    assert ci("summary", "portkit-results").exit_code == 1
