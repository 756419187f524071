"""The original's side of a comparison, which needs an NVIDIA GPU."""

import pytest
from support.llm_programs import PRINTED, PROGRAM
from support.porting import make_files

from portkit.translators import verify
from portkit.translators.project.compile_commands import Flags


@pytest.mark.gpu
def test_the_original_prints_what_the_other_tests_expect(tmp_path):
    source = make_files(tmp_path, {"main.cu": PROGRAM}) / "main.cu"
    outcome = verify.run_original([source], Flags(), verify.Run(), tmp_path / "built")
    assert (outcome.stdout, outcome.exit_status) == (PRINTED, 0)
