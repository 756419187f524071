import runpy
from dataclasses import replace
from pathlib import Path

from portkit.library import KERNELS
from portkit.profiles import built_in_names
from portkit.support.evidence import Evidence
from portkit.workflows.page import with_section
from portkit.workflows.results import Result
from portkit.workflows.table import Table

ROOT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(str(ROOT / "benchmarks/support_page.py"))
as_markdown, with_recorded = SCRIPT["as_markdown"], SCRIPT["with_recorded"]

QUICK = Result("softmax", "hopper", "cuda", "passed", Evidence.DEVICE, "", "", True, False)
FAILED = Result("softmax", "hopper", "triton", "failed", Evidence.CPU, "out[0] < a*b", "portkit check x", False, False)
SKIPPED = Result("rope", "ascend", "triton", "skipped", Evidence.SKIPPED, "`out` is e4m3", "", False, False)


def rewritten(page, *reported):
    table = Table.merge(with_recorded(reported, page), [], ["softmax", "rope"], ["ascend", "hopper"])
    return with_section(page, as_markdown(table))


def test_the_page_has_every_kernel_and_survives_a_run_of_no_cases():
    page = (ROOT / "docs/support.md").read_text()
    table = Table.merge(with_recorded([], page), [], profiles=built_in_names())
    assert table.kernels == tuple(KERNELS)
    assert with_section(page, as_markdown(table)) == page


def test_failures_and_skips_keep_their_reasons():
    page = rewritten("", QUICK, FAILED, SKIPPED)
    assert rewritten(page) == page


def test_reports_replace_only_their_own_cases():
    page = rewritten("", QUICK, FAILED, SKIPPED)
    whole, mended = replace(QUICK, is_quick=False), replace(FAILED, status="passed")
    assert rewritten(page, whole, mended) == rewritten("", whole, mended, SKIPPED)


def test_a_recorded_pass_gives_way_to_a_failure_but_not_to_weaker_evidence():
    page = rewritten("", QUICK)
    assert rewritten(page, replace(QUICK, evidence=Evidence.COMPILED)) == page
    assert "| cuda | **FAILED** | `softmax` |" in rewritten(page, replace(FAILED, target="cuda"))
