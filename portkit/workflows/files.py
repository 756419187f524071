"""The workflow files. Each starts with a seal, which tells an edited file from a stale one."""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import jinja2

from portkit.support.seals import sealed
from portkit.support.templating import template_environment
from portkit.workflows import jobs
from portkit.workflows.settings import Settings

_ORIGIN = "Written by `portkit ci` from [tool.portkit] in pyproject.toml: change that, and run it again."


@dataclass(frozen=True)
class Workflow:
    path: Path
    text: str


def render(settings: Settings, provider: str) -> Workflow:
    template = _templates().get_template(f"{provider}.yml.j2")
    body = template.render(settings=settings, jobs=jobs.jobs_of(settings), shared=jobs)
    return Workflow(settings.files[provider], sealed(body, "# %s", words=_ORIGIN))


@functools.cache
def _templates() -> jinja2.Environment:
    # GitHub's own expressions have the usual braces.
    environment = template_environment("workflows", variable_start_string="<<", variable_end_string=">>")
    # JSON is YAML, whatever a string holds.
    environment.filters["yaml"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.filters["variable"] = lambda name: re.sub(r"\W", "_", name).upper()
    return environment
