import functools
import json
import os

import pytest
from click.testing import CliRunner

from portkit.cli import main
from portkit.fleet.dispatch import Lost, Task, Unfinished, answer, dispatch
from portkit.fleet.local import local_slots
from portkit.profiles import load_profile
from portkit.support.errors import InputError


class Doomed:
    """It is lost in its first task, and does not come back."""

    name, archs, starts = "doomed", frozenset({"gfx942"}), 0

    def start(self):
        self.starts += 1
        if self.starts > 1:
            raise Lost("its node is dead")

    def run(self, request):
        raise Lost("it died")


class Sound:
    name, archs, run = "sound", frozenset({"sm_90a"}), staticmethod(answer)

    def start(self):
        pass


def test_tasks_that_no_slot_is_left_for_are_reported():
    tasks = [Task("", functools.partial(pow, 2, n), arch) for n, arch in enumerate(["gfx942", "sm_90a", "pvc", None])]
    results = dict(dispatch(tasks, [Doomed(), Sound()], print))
    assert results == {
        0: Unfinished("no worker is left to take it; doomed: its node is dead"),
        1: 2,
        2: Unfinished("no worker can take it"),
        3: 8,
    }


def test_a_task_that_kills_its_workers_is_given_up_and_the_rest_go_on():
    tasks = [Task("fatal", functools.partial(os._exit, 7)), Task("sound", functools.partial(pow, 2, 5))]
    with local_slots(1) as slots:
        results = dict(dispatch(tasks, slots, print))
    assert results == {0: Unfinished("its worker was lost 3 times: its process ended with status 7"), 1: 32}


def test_an_error_for_the_user_comes_back_as_itself():
    with pytest.raises(Exception, match="there is no profile") as caught:
        list(dispatch([Task("", functools.partial(load_profile, "hoper"))], [Sound()], print))
    assert caught.value.exit_status == InputError.exit_status


@pytest.mark.slow
def test_parallel_jobs_give_the_report_of_one():
    def cases(jobs):
        words = ["check", "softmax", "swiglu", "matmul", "--target", "interpreter", "--quick", "-j", jobs, "--json"]
        report = json.loads(CliRunner().invoke(main, words).stdout)
        assert report["passed"] and report["quick"]
        return [case | {"seconds": 0} for case in report["cells"]]

    assert cases("2") == cases("1")
