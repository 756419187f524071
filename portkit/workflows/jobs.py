"""The jobs of a project's CI, as shell steps that any provider can run."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from portkit.profiles import Profile
from portkit.workflows.settings import Runner, Settings

RESULTS = "portkit-results"
WHEELS = "portkit-dist"
SOURCE_VARIABLE = "PORTKIT_SOURCE"
WHEEL_JOB = "wheel"
_ENVIRONMENT = ".portkit-venv"
_PORTKIT = f"{_ENVIRONMENT}/bin/portkit"
_PIP = f"{_ENVIRONMENT}/bin/pip install --quiet"
_PORTED_TO = {"amd": "hip", "intel": "sycl"}
_NO_SOURCE = "set install under [tool.portkit.ci], or this CI variable, which GitHub keeps from pull requests of forks"
# A vendor's machine has that vendor's own torch. --system-site-packages would miss it in an activated venv.
_INHERIT_PACKAGES = (
    """python3 -c 'import sys; [print(f"import site; site.addsitedir({p!a})") for p in sys.path if"""
    f""" p.endswith("-packages")]' > "$(echo {_ENVIRONMENT}/lib/python3*/site-packages)/runner.pth\""""
)


@dataclass(frozen=True)
class Step:
    name: str
    lines: tuple[str, ...]
    # The file in RESULTS that it writes.
    report: str | None = None


@dataclass(frozen=True)
class Job:
    name: str
    steps: tuple[Step, ...]
    # Those that follow once the wheel has been fetched.
    wheel_steps: tuple[Step, ...] = ()
    # None for a machine with no GPU.
    runner: Runner | None = None

    @property
    def reports(self) -> list[str]:
        return [step.report for step in (*self.steps, *self.wheel_steps) if step.report]


def jobs_of(settings: Settings) -> list[Job]:
    """All but the summary."""
    return [*(_spec_jobs(settings) if settings.has_specs else ()), *project_jobs(settings)]


def project_jobs(settings: Settings) -> list[Job]:
    """A CUDA project is built by its own commands: as it is for NVIDIA, and under `portkit exec` for the others."""

    def steps(runner: Runner | None, *options: str) -> tuple[Step, ...]:
        def step(title: str, lines: Sequence[str]) -> Step:
            script = ["bash", "-ec", "\n".join(lines)]
            command = _portkit("exec", *options, "--", *script) if options else shlex.join(script)
            return Step(title, (f". {_ENVIRONMENT}/bin/activate", command))

        work = [step(title, lines) for title, lines in (("Build", settings.build), ("Test", settings.test)) if lines]
        return (_install(settings, runner), *([_set_up(options[1:2])] if options else []), *work)

    if not settings.build:
        return []
    ported = {_PORTED_TO[profile.vendor] for profile in settings.profiles if profile.vendor in _PORTED_TO}
    jobs = [Job(f"no-gpu-{target}", steps(None, "--to", target, "--cpu")) for target in sorted(ported)]
    for runner in (runner for runner in settings.runners if runner.profile.vendor != "huawei"):
        profile = runner.profile
        options = ["--to", _PORTED_TO[profile.vendor]] if profile.vendor in _PORTED_TO else []
        options += ["--arch", profile.arch] if profile.vendor == "amd" else []
        jobs.append(Job(_job_name("project", profile), steps(runner, *options), runner=runner))
    return jobs


def _job_name(kind: str, profile: Profile) -> str:
    return f"{kind}-" + re.sub(r"[^A-Za-z0-9_-]", "-", profile.name)


def _spec_jobs(settings: Settings) -> list[Job]:
    tools = [tool for profile in settings.profiles for tool in _tools(profile, profile.targets)]
    check = _check(settings, "Check every target", "no-gpu", ["--require", "compiled", "--jobs", "0"])
    jobs = [Job("no-gpu", (_install(settings), _set_up(tools), check))]
    if settings.wheel:
        compilers = [profile.targets[0] for profile in settings.wheel_profiles if profile.targets[0] != "triton"]
        build = Step("Build the wheel", (f"rm -rf {WHEELS}", _portkit("build", settings.wheel, "-o", WHEELS)))
        jobs.append(Job(WHEEL_JOB, (_install(settings), *([_set_up(compilers)] if compilers else []), build)))
        # Of a wheel's binaries, these can run on the CPU.
        runtimes = [name for one in settings.wheel_profiles for name in one.targets if name in ("sycl", "triton")]
        steps = (_install(settings), *([_set_up(runtimes)] if runtimes else []))
        jobs.append(Job("installed", steps, _wheel_steps(settings, "installed", ["--require", "compiled"])))
    for runner in settings.runners:
        name = _job_name("device", runner.profile)
        targets = [word for target in runner.targets for word in ("--target", target)]
        words = ["--profile", runner.profile_text, *targets, "--require", "device"]
        steps = (
            _install(settings, runner),
            _set_up(_tools(runner.profile, runner.targets)),
            Step("See that the device can be used", (_portkit("doctor", *runner.targets, "--require", "device"),)),
            _check(settings, "Check on the device", name, words),
        )
        is_shipped = runner.profile.name in (profile.name for profile in settings.wheel_profiles)
        jobs.append(Job(name, steps, _wheel_steps(settings, name, words, runner) if is_shipped else (), runner))
    return jobs


def summary_install(settings: Settings) -> Step:
    return Step("Install portkit", (_new_environment(), _pip(settings)))


def summary_command() -> str:
    return _portkit("ci", "summary", RESULTS)


def _tools(profile: Profile, targets: Sequence[str]) -> list[str]:
    return [*targets, *(["ascend"] if profile.vendor == "huawei" else [])]


def _portkit(*words: str) -> str:
    return shlex.join([_PORTKIT, *words])


def _new_environment() -> str:
    return f"python3 -m venv --clear {_ENVIRONMENT}"


def _source(settings: Settings) -> str:
    return shlex.quote(settings.install) if settings.install else f'"${{{SOURCE_VARIABLE}:?{_NO_SOURCE}}}"'


def _pip(settings: Settings, *requirements: str) -> str:
    """portkit's source is named every time, so that pip never looks for it in an index."""
    return " ".join([_PIP, _source(settings), *map(shlex.quote, requirements)])


def _over_inherited(package: str) -> str:
    """pip would otherwise keep the runner's own copy, if that has the same version."""
    return f"{_PIP} --ignore-installed --no-deps {package}"


def _install(settings: Settings, runner: Runner | None = None) -> Step:
    lines = [_new_environment()]
    if runner:
        lines = [*runner.before, *lines, _INHERIT_PACKAGES, _over_inherited(_source(settings))]
    clean = f"rm -rf {RESULTS} && mkdir {RESULTS}"
    return Step("Install portkit", (clean, *lines, _pip(settings, *settings.requirements)))


def _set_up(tools: Iterable[str]) -> Step:
    return Step("Install the toolchains", (_portkit("setup", *dict.fromkeys(tools)),))


def _check(settings: Settings, title: str, report: str, words: Sequence[str], pattern: str = "") -> Step:
    command = " ".join(filter(None, [_portkit("check", *words, *settings.options), pattern]))
    return Step(title, (f"{command} --json > {RESULTS}/{report}.json",), f"{report}.json")


def _wheel_steps(settings: Settings, job: str, words: Sequence[str], runner: Runner | None = None) -> tuple[Step, ...]:
    wheel = f"{WHEELS}/*.whl"
    return (
        Step("Install the wheel", (*([_over_inherited(wheel)] if runner else []), f"{_pip(settings)} {wheel}")),
        _check(settings, "Check the installed wheel", f"{job}.wheel", words, f"--wheel {wheel}"),
    )
