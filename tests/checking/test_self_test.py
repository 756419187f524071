import json

import pytest
from click.testing import CliRunner

from portkit.backends.availability import Status
from portkit.checking import self_test
from portkit.cli import main
from portkit.support.evidence import Evidence


def test_a_gpu_is_preferred_to_the_cpu_and_ports_get_the_census():
    def targets(**evidence):
        return self_test.chosen_targets([Status(name, Evidence[level], (), ()) for name, level in evidence.items()])

    assert targets(cuda="DEVICE", hip="CPU", triton="DEVICE") == ["cuda", "triton"]
    assert targets(cuda="COMPILED", hip="CPU", ascend="CPU") == ["hip"]
    assert targets(cuda="COMPILED") == []
    assert [words[-1] for words in self_test.commands_for(["hip", "triton"]) if words[0] == "census"] == ["hip"]


@pytest.mark.needs("hip")
def test_the_report_has_each_step_and_what_went_wrong(tmp_path, monkeypatch):
    commands = [
        ["check", "axpy", "--quick", "--target", "hip"],
        ["census", "__clz", "--to", "hip"],
        ["check", "absent", "--target", "hip"],
    ]
    monkeypatch.setattr(self_test, "commands_for", lambda targets: commands)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["doctor", "hip", "--self-test", "--json"])
    assert result.exit_code == 1
    assert [step["verdict"] for step in json.loads(result.stdout)["steps"]] == ["passed", "passed", "failed"]
    report = (tmp_path / "portkit-self-test.md").read_text()
    assert "2 passed, 1 failed" in report and "ran on the" in report and "absent" in report.rpartition("###")[2]


def test_running_out_of_time_is_no_pass_and_a_users_file_is_kept(tmp_path):
    words = ["doctor", "hip", "--self-test", "--minutes", "1e-6", "--report", str(path := tmp_path / "notes.md")]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 1 and "0 passed, 0 failed, 9 not run" in path.read_text()
    path.write_text("mine")
    assert CliRunner().invoke(main, words).exit_code != 0 and path.read_text() == "mine"


def test_a_report_that_was_cut_off_names_the_step_that_was_running(tmp_path, monkeypatch):
    def run_one(words, seconds):
        if words[1] == "matmul":
            raise KeyboardInterrupt
        return "passed", "ran on the device", ()

    monkeypatch.setattr(self_test, "_run_one", run_one)
    CliRunner().invoke(main, ["doctor", "hip", "--self-test", "--report", str(path := tmp_path / "report.md")])
    (row,) = (line for line in path.read_text().splitlines() if "ended during" in line)
    assert "check matmul" in row and "1 passed, 0 failed, 8 not run" in path.read_text()
