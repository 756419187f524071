"""The workflow files. Each starts with a digest of its text, which tells an edited file from a stale one."""

import functools
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jinja2

from portkit.support.errors import InputError
from portkit.support.templating import template_environment
from portkit.workflows import jobs
from portkit.workflows.settings import Settings

State = Literal["current", "missing", "stale", "edited"]
_HEADER = "# Written by `portkit ci` from [tool.portkit] in pyproject.toml: change that, and run it again. Digest: "


@dataclass(frozen=True)
class Workflow:
    path: Path
    text: str

    def state(self) -> State:
        try:
            present = self.path.read_text("utf-8", errors="replace")
        except FileNotFoundError:
            return "missing"
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        if present == self.text:
            return "current"
        return "stale" if present == _sealed(present.partition("\n")[2]) else "edited"


def render(settings: Settings, provider: str) -> Workflow:
    template = _templates().get_template(f"{provider}.yml.j2")
    body = template.render(settings=settings, jobs=jobs.jobs_of(settings), shared=jobs)
    return Workflow(settings.files[provider], _sealed(body))


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _sealed(body: str) -> str:
    return f"{_HEADER}{hashlib.sha256(body.encode()).hexdigest()[:12]}\n{body}"


@functools.cache
def _templates() -> jinja2.Environment:
    # GitHub's own expressions have the usual braces.
    environment = template_environment("workflows", variable_start_string="<<", variable_end_string=">>")
    # JSON is YAML, whatever a string holds.
    environment.filters["yaml"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.filters["variable"] = lambda name: re.sub(r"\W", "_", name).upper()
    return environment
