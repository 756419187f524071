"""`[tool.portkit.ci]` in the author's pyproject.toml."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portkit.packaging.project import is_portkit, read_project, read_pyproject
from portkit.profiles import Profile, load_profile
from portkit.profiles.tables import suggestion
from portkit.support.errors import InputError
from portkit.workflows.branches import BranchPattern, read_patterns
from portkit.workflows.commands import usual_commands

PROVIDERS = {"github": ".github/workflows/portkit.yml", "gitlab": ".gitlab-ci.yml"}
_KEYS = ("install", "requirements", "image", "branches", "options", "wheel", "build", "test", "runners", *PROVIDERS)
_RUNNER_KEYS = ("labels", "targets", "before")
_VENDORS = ("nvidia", "amd", "intel", "huawei")
# A URL or a path, which pip looks up in no index.
_LOCATION = re.compile(r"(portkit(\[.*\])?\s*@\s*)?[\w+]+://\S+|\.{1,2}|[^\n@]*/[^\n]*|[^\n@]*\.(whl|tar\.gz|zip)")
_REMOTE_REQUIREMENT = re.compile(r"[^@;]*@\s*((?!file:)[\w+]+://\S+)")


@dataclass(frozen=True)
class Runner:
    profile: Profile
    # As [tool.portkit] has it.
    profile_text: str
    labels: tuple[str, ...]
    targets: tuple[str, ...]
    # Shell lines that ready the machine.
    before: tuple[str, ...]


@dataclass(frozen=True)
class Settings:
    profiles: tuple[Profile, ...]
    runners: tuple[Runner, ...]
    # Where portkit comes from. If it is empty, a variable of the CI service says.
    install: str
    requirements: tuple[str, ...]
    image: str
    branches: tuple[BranchPattern, ...]
    # More words for each `portkit check`.
    options: tuple[str, ...]
    # The folder of the project whose wheel is built, or None.
    wheel: str | None
    # The profiles that the wheel is built for.
    wheel_profiles: tuple[Profile, ...]
    has_specs: bool
    # The shell lines of a CUDA project, which `portkit exec` builds for other vendors.
    build: tuple[str, ...]
    test: tuple[str, ...]
    # By provider.
    files: Mapping[str, Path]


@dataclass(frozen=True)
class _Table:
    content: Any
    title: str

    def allow(self, keys: tuple[str, ...]) -> None:
        if not isinstance(self.content, dict):
            raise InputError(f"[{self.title}] must be a table")
        for key in self.content.keys() - set(keys):
            raise InputError(f"[{self.title}] has an unknown key `{key}`", suggestion(key, keys))

    def table(self, key: str) -> "_Table":
        title = f"{self.title}.{key}".lstrip(".")
        if not isinstance(content := self.content.get(key, {}), dict):
            raise InputError(f"[{title}] must be a table")
        return _Table(content, title)

    def text(self, key: str, usual: str) -> str:
        if not isinstance(value := self.content.get(key, usual), str):
            raise InputError(f"`{key}` in [{self.title}] must be a string")
        return value

    def text_or_off(self, key: str, usual: str) -> str | None:
        value = self.content.get(key, True)
        return None if value is False else usual if value is True else self.text(key, usual)

    def texts(self, key: str, *usual: str) -> tuple[str, ...]:
        value = self.content.get(key, list(usual))
        if not isinstance(value, list) or not all(isinstance(item, str) and item for item in value):
            raise InputError(f"`{key}` in [{self.title}] must be a list of strings")
        return tuple(value)


def read_settings(path: Path) -> Settings:
    data = read_pyproject(path)
    own = _Table(data, "").table("tool").table("portkit")
    table, has_specs = own.table("ci"), "specs" in own.content
    table.allow(_KEYS)
    usual_build, usual_test = ((), ()) if has_specs or "build" in table.content else usual_commands(path.parent)
    build, test = table.texts("build", *usual_build), table.texts("test", *usual_test)
    if test and not build:
        raise InputError("[tool.portkit.ci] has `test` and no `build`", 'add build = ["make"]')
    if build and not has_specs:
        own.allow(("profiles", "ci"))
        profiles = _loaded(path.parent, own.texts("profiles", "hopper", "cdna3"))
    else:
        profiles = _profiles_of(path)
    install = table.text("install", "")
    if install and not _LOCATION.fullmatch(install):
        raise InputError(
            f"`install` is {install!r}, which pip would look up in an index, where portkit is not published",
            'give a path or a URL, as in install = "git+https://HOST/portkit.git@COMMIT"',
        )
    runners = table.table("runners")
    runners.allow((*(profile.name for profile in profiles.values()), *_VENDORS))
    needed = _Table(data.get("project", {}), "project").texts("dependencies")
    built_with = _Table(data.get("build-system", {}), "build-system").texts("requires")
    others = [line for line in needed if not is_portkit(line)]
    if build:  # A hosted runner's image has no CMake, and pip is told not to fetch what the build requires.
        others += [line for line in built_with if not is_portkit(line)] + ["cmake"] * ("cmake" in " ".join(build))
    wheel = table.text_or_off("wheel", ".") if has_specs else None
    files = {name: table.text_or_off(name, usual) for name, usual in PROVIDERS.items()}
    return Settings(
        profiles=tuple(profiles.values()),
        runners=tuple(filter(None, (_runner(runners, text, profile) for text, profile in profiles.items()))),
        install=install or _declared_source([*needed, *built_with]),
        requirements=(*others, *table.texts("requirements")),
        image=table.text("image", "python:3.11-bookworm"),
        branches=read_patterns(table.texts("branches", "main")),
        options=table.texts("options"),
        wheel=wheel,
        wheel_profiles=tuple(_profiles_of(path.parent / wheel / path.name).values()) if wheel else (),
        has_specs=has_specs,
        build=build,
        test=test,
        files={name: path.parent / file for name, file in files.items() if file},
    )


def _declared_source(requirements: Sequence[str]) -> str:
    """The URL that the project itself gives for portkit. Unlike a CI variable, it reaches a fork's pull request."""
    matches = map(_REMOTE_REQUIREMENT.match, filter(is_portkit, requirements))
    return next((match[1] for match in matches if match), "")


def _profiles_of(path: Path) -> dict[str, Profile]:
    project = read_project(path)
    if not project.profiles:
        raise InputError(f"[tool.portkit] in {path} lists no profiles", 'add profiles = ["hopper", "cdna3"]')
    return _loaded(project.root, project.profiles)


def _loaded(root: Path, texts: Sequence[str]) -> dict[str, Profile]:
    loaded = {text: load_profile(root / text if text.endswith(".toml") else text) for text in texts}
    return dict({profile.name: (text, profile) for text, profile in loaded.items()}.values())


def _runner(runners: _Table, text: str, profile: Profile) -> Runner | None:
    key = profile.name if profile.name in runners.content else profile.vendor
    # portkit does not launch on Huawei's chips.
    given = runners.content.get(key, profile.vendor != "huawei")
    if given is False or given == []:
        return None
    if not isinstance(given, dict):
        given = {} if given is True else {"labels": [given] if isinstance(given, str) else given}
    table = _Table(given, f"{runners.title}.{key}")
    table.allow(_RUNNER_KEYS)
    # The torch that pip brings drives only NVIDIA's GPUs, and Triton runs through torch.
    targets = table.texts("targets", *profile.targets[: None if profile.vendor == "nvidia" else 1])
    if not targets or not set(targets) <= set(profile.targets):
        raise InputError(f"`targets` in [{table.title}] must be some of {', '.join(profile.targets)}")
    if not (labels := table.texts("labels", "self-hosted", profile.name)):
        return None
    return Runner(profile, text, labels, targets, table.texts("before"))
