"""Has the model write specs for the kernels that the lifting rules refuse."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from portkit.support.evidence import Evidence
from portkit.support.text import Encoding
from portkit.translators.lift.check import CONVENTION
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.port import LiftedPort
from portkit.translators.lift.writing import files
from portkit.translators.llm import prompts
from portkit.translators.llm.client import Client
from portkit.translators.llm.conversation import Conversation, Rejected
from portkit.translators.llm.job import Job
from portkit.translators.llm.limited import OverLimit, call_limited
from portkit.translators.llm.outcomes import diagnostic_for, with_patch
from portkit.translators.llm.spec_answer import is_free, read_spec
from portkit.translators.llm.spec_trial import SpecTrial
from portkit.translators.result import Assist, Change, Port, PortedFile


@dataclass(frozen=True)
class _Answered:
    attempt: Attempt
    assist: Assist
    # A whole file for the target, with this kernel alone. Empty if the model failed.
    module: str = ""


def lift_refused(job: Job, client: Client, port: Port) -> Port:
    assert isinstance(port, LiftedPort)
    taken = defaultdict(set, {file.destination: set(_defined(file.after)) for file in port.files})
    answers = []
    for attempt in {_identity(each): each for each in port.kernels if each.refusal}.values():
        answers.append(_ask(job, client, attempt, taken[attempt.destination]))
        taken[attempt.destination].update(_defined(answers[-1].module))
    applied = [answer for answer in answers if answer.assist.status == "applied"]
    offered = [answer for answer in answers if answer.module]
    result: Port = replace(_with_specs(port, applied), assists=tuple(answer.assist for answer in answers))
    if offered != applied:
        result = with_patch(result, _with_specs(port, offered))
    return replace(result, problems=(*result.problems, *map(diagnostic_for, result.assists)))


def _identity(attempt: Attempt) -> tuple[Path, int, str]:
    return attempt.destination, attempt.instance.declared.start, attempt.cpp_name


def _defined(module: str) -> Iterator[str]:
    return (one.name for one in ast.parse(module).body if isinstance(one, ast.FunctionDef))


def _ask(job: Job, client: Client, attempt: Attempt, taken: Collection[str]) -> _Answered:
    assert attempt.refusal
    name = "_".join(re.findall(r"\w+", str(attempt.instance)))
    while name in taken or not is_free(name):
        name += "_"
    failed = Assist(name, attempt.location, job.options.endpoint.model, "failed", Evidence.SKIPPED, "", 0)
    unit = attempt.instance.unit
    kernel = unit.root.path, unit.declarations.index(attempt.instance.declared), str(attempt.instance)
    trial = SpecTrial(job.request, job.settings, job.target.name, job.options.arch, job.options.limits.seconds, *kernel)

    def read(code: str) -> tuple[Assist, str]:
        spec = read_spec(code, name)
        if clashes := [helper for helper in _defined(spec) if helper in taken]:
            raise Rejected(f"defines `{clashes[0]}`, and the file has that name already")
        # The limit on time is the compilers'. The trial sets a shorter one for the spec's own runs.
        limits = replace(job.compiler_limits, megabytes=job.options.limits.megabytes)
        try:
            assist, module = call_limited(partial(trial.judge, replace(failed, code=spec)), job.env, limits)
        except OverLimit as limit:
            raise Rejected(f"makes a test that {limit}") from None
        if assist.status == "failed":
            raise Rejected(assist.reason)
        return assist, module

    blocks = sorted({site.shape for site in attempt.sites if None not in site.shape})
    task = f"Name the spec `{name}`. It stands for `{attempt.cpp_name}`"
    task += f", which is launched with blocks of {' or '.join(map(str, blocks))} threads." if blocks else "."
    question = prompts.ask_for_spec(attempt.cuda, attempt.refusal, f"{CONVENTION}\n{task}", job.profile)
    talk = Conversation(client, question, job.options.repairs, read)
    assist, module = talk.answer() or (replace(failed, reason=talk.failure), "")
    return _Answered(attempt, replace(assist, replies=talk.replies), module)


def _with_specs(port: LiftedPort, answers: list[_Answered]) -> LiftedPort:
    """Each spec joins the file of its unit, and its refusal goes unless another instance shares it."""
    by_destination = {file.destination: file for file in port.files}
    for answer in answers:
        destination, root = answer.attempt.destination, answer.attempt.instance.unit.root
        file = by_destination.get(destination) or PortedFile(root.path, destination, root.text, "", Encoding())
        title = ast.get_docstring(ast.parse(file.after)) or "Kernels that a language model lifted from CUDA."
        change = Change("llm", answer.assist.location.line, str(answer.attempt.instance), answer.assist.function)
        # This joins modules of specs as well as it does those of Triton.
        text = files.triton_text(title, [*filter(None, (file.after, answer.module))])
        by_destination[destination] = replace(file, after=text, changes=(*file.changes, change))
    done = {_identity(answer.attempt) for answer in answers}
    kernels = tuple(replace(each, refusal=None) if _identity(each) in done else each for each in port.kernels)
    gone = {each.refusal for each in port.kernels} - {each.refusal for each in kernels}
    ported = tuple(
        replace(file, diagnostics=tuple(found for found in file.diagnostics if found not in gone))
        for file in by_destination.values()
    )
    problems = tuple(found for found in port.problems if found not in gone)
    return replace(port, files=ported, problems=problems, kernels=kernels)
