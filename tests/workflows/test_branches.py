"""GitLab's rules choose the branches that GitHub's patterns do."""

import json
import re

import pytest
import yaml

from portkit.support.errors import InputError
from portkit.workflows.files import render
from portkit.workflows.settings import read_settings

# GitLab's lexer ends a regular expression at a slash with no backslash before it, and then drops those backslashes.
RULE = re.compile(r"\$CI_COMMIT_BRANCH && \$CI_COMMIT_BRANCH =~ /((?:[^/]|\\/)+[^\\])/")


def workflow(folder, patterns, provider):
    settings = f'[tool.portkit]\nspecs = ["k.py"]\nprofiles = ["hopper"]\nci.branches = {json.dumps(patterns)}'
    (folder / "pyproject.toml").write_text(settings)
    return yaml.safe_load(render(read_settings(folder / "pyproject.toml"), provider).text)


def runs(job, branch):
    for rule in job["rules"][1:]:
        if branch and re.search(RULE.fullmatch(rule["if"])[1].replace(r"\/", "/"), branch):
            return rule["when"] != "never"
    return False


@pytest.mark.parametrize(
    ("patterns", "chosen", "others"),
    [
        (["main", "1.x"], "main 1.x", "main2 my/main 1-x"),
        (["release/*"], "release/1.0 release/x-y", "release/1/fix release prerelease/1"),
        (["release/**"], "release/1 release/1/fix", "release"),
        (["*"], "main", "a/b"),
        (["**"], "main a/b/c", ""),
        (["**/stable"], "stable a/b/stable", "unstable"),
        (["v[12].[0-9]+"], "v1.10 v2.0", "v3.0 v1. v1x0"),
        (["colou?r"], "color colour", "colouur colo"),
        (["c\\+\\+", 'a"b$c(d)|{e}#'], 'c++ a"b$c(d)|{e}#', "c cc {e}#"),
        (["release/**", "!release/**-alpha", "release/9-alpha"], "release/1 release/9-alpha", "release/1-alpha"),
        ([], "", "main"),
    ],
)
def test_every_job_runs_for_the_same_branches(tmp_path, patterns, chosen, others):
    for job in workflow(tmp_path, patterns, "gitlab").values():
        assert [branch for branch in [*chosen.split(), *others.split(), None] if runs(job, branch)] == chosen.split()
    assert workflow(tmp_path, patterns, "github")[True].get("push") == ({"branches": patterns} if patterns else None)


@pytest.mark.parametrize("pattern", ["+a", "a*+", "[z-a]", "[a", "[]", "my branch", "a\\", "a\\b", "!", "!main"])
def test_what_github_refuses_is_refused(tmp_path, pattern):
    with pytest.raises(InputError, match="`branches`"):
        workflow(tmp_path, [pattern], "gitlab")
