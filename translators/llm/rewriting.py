"""Has the model rewrite the functions that the HIP or SYCL rules refuse, as CUDA that they accept."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from portkit.support.diagnostics import Diagnostic
from portkit.support.errors import CompileError
from portkit.support.evidence import Evidence
from portkit.translators.hip.tables import tables
from portkit.translators.llm import prompts
from portkit.translators.llm.answer import Answer, read_answer
from portkit.translators.llm.client import Client
from portkit.translators.llm.conversation import Conversation, Rejected, Unproven
from portkit.translators.llm.excerpt import Excerpt, cut
from portkit.translators.llm.job import Job
from portkit.translators.llm.mutants import mutants
from portkit.translators.llm.outcomes import diagnostic_for, mark, with_patch
from portkit.translators.llm.trial import Bodies, Tested, Trials
from portkit.translators.project.loading import load
from portkit.translators.result import Assist, AssistStatus, Change, Port, PortedFile

_EMPTY = "{}"
# A broken version may loop for ever. It is given this many times the answer's own run, and some seconds more.
_MUTANT_TIME, _MUTANT_SLACK = 10, 10


def rewrite_refused(job: Job, client: Client, port: Port) -> Port:
    project = load(job.request, lambda name: tables().header(name) is not None, filter(None, [job.placement.output]))
    errors = {file.source: [one for one in file.diagnostics if one.severity == "error"] for file in port.files}
    excerpts = [
        excerpt
        for source in project.sources.values()
        if errors.get(source.path)
        for excerpt in cut(project, source, errors[source.path])
    ]
    unasked = [
        Diagnostic("note", "llm-skipped", "the model was not asked: this is in no function's body", error.location)
        for found in errors.values()
        for error in found
        if not any(excerpt.holds(error) for excerpt in excerpts)
    ]
    with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
        trials = Trials(job, project, Path(scratch))
        assists = _Rewrites(job, client, trials, excerpts).settle()
        applied, offered = (
            {excerpt: _marked(assist) for excerpt, assist in assists.items() if assist.status in statuses}
            for statuses in (("applied",), ("applied", "unverified"))
        )
        result = _as_port_of_originals(trials.port(applied, job.placement), port, applied) if applied else port
        result = replace(result, assists=tuple(assists.values()))
        if offered != applied:
            result = with_patch(result, trials.port(offered, job.placement))
    return replace(result, problems=(*result.problems, *unasked, *map(diagnostic_for, result.assists)))


class _Rewrites:
    def __init__(self, job: Job, client: Client, trials: Trials, excerpts: list[Excerpt]) -> None:
        self._job, self._trials, self._excerpts = job, trials, excerpts
        self._talks: dict[Excerpt, Conversation[Answer]] = {}
        self._compiles: set[Answer] = set()
        # The errors that are left when no function is at fault.
        self._other_errors = _errors(trials.port(dict.fromkeys(excerpts, _EMPTY)))
        for excerpt in excerpts:
            if not excerpt.foreign_directive():
                question = prompts.ask_for_rewrite(excerpt, job.target.name, job.profile)
                self._talks[excerpt] = Conversation(client, question, job.options.repairs, partial(self._read, excerpt))

    def settle(self) -> dict[Excerpt, Assist]:
        """A program runs only when all its functions are ported, so their answers are tested together."""
        settled: dict[Excerpt, Assist] = {}
        while not settled and (answers := [one for talk in self._talks.values() if (one := talk.answer())]):
            try:
                run = self._trials.test(_bodies(answers))
            except (Unproven, CompileError) as obstacle:
                settled = self._compile_only(answers, obstacle)
                continue
            if not run.failure:
                settled = {answer.excerpt: self._prove(answer, answers, run) for answer in answers}
                continue
            context = f"together with {len(answers) - 1} more (send yours unchanged if it is right) " * (
                len(answers) > 1
            )
            for answer in answers:
                self._talks[answer.excerpt].reject(context + run.failure)
        return {excerpt: settled.get(excerpt) or self._failed(excerpt) for excerpt in self._excerpts}

    def _read(self, excerpt: Excerpt, code: str) -> Answer:
        answer = read_answer(excerpt, code)
        if left := sorted(_errors(self._trials.port(self._alone(answer))) - self._other_errors):
            raise Rejected(f"still cannot be ported: {'; '.join(left)}")
        return answer

    def _alone(self, answer: Answer) -> Bodies:
        return dict.fromkeys(self._excerpts, _EMPTY) | {answer.excerpt: answer.text}

    def _compile_only(self, answers: list[Answer], obstacle: Unproven | CompileError) -> dict[Excerpt, Assist]:
        """Nothing, if some answers were sent back."""
        broken = {}
        for answer in answers:
            if answer not in self._compiles and (errors := self._trials.compile_errors(self._alone(answer))):
                broken[answer] = errors
        self._compiles.update(set(answers).difference(broken))
        if broken and (errors := self._trials.compile_errors(dict.fromkeys(self._excerpts, _EMPTY))):
            reason = f"its answer cannot be checked, as the rest of the port does not compile: {errors}"
            return {answer.excerpt: self._assist(answer.excerpt, "failed", reason) for answer in answers}
        for answer, errors in broken.items():
            self._talks[answer.excerpt].reject(f"does not compile: {errors}")
        reason = str(obstacle) if isinstance(obstacle, Unproven) else f"the program {obstacle.diagnostic.message}"
        return {} if broken else {answer.excerpt: self._unverified(answer, reason) for answer in answers}

    def _prove(self, answer: Answer, answers: list[Answer], passed: Tested) -> Assist:
        """The model is not told what fails here, which would teach it to drop the guards that the test never needs."""
        seconds = passed.seconds * _MUTANT_TIME + _MUTANT_SLACK
        try:
            broken = mutants(answer)
            for mutant in broken:
                try:
                    run = self._trials.test({**_bodies(answers), answer.excerpt: mutant.text}, seconds)
                except (CompileError, Unproven):
                    raise Unproven(f"it passes, but the test cannot be tried {mutant.description}") from None
                if not run.failure:
                    raise Unproven(f"it passes, but the test also passes {mutant.description}")
        except Unproven as gap:
            return self._unverified(answer, str(gap))
        reason = f"it matches {self._trials.reference}, and no broken version of it does ({len(broken)} tried)"
        return self._assist(answer.excerpt, "applied", reason, passed.evidence, answer.text)

    def _unverified(self, answer: Answer, reason: str) -> Assist:
        return self._assist(answer.excerpt, "unverified", reason, Evidence.COMPILED, answer.text)

    def _failed(self, excerpt: Excerpt) -> Assist:
        if line := excerpt.foreign_directive():
            place = f"#{line.keyword} on line {excerpt.source.line_at(line.start)}"
            return self._assist(excerpt, "failed", f"it was not asked, as a rewrite would lose the {place}")
        return self._assist(excerpt, "failed", self._talks[excerpt].failure)

    def _assist(
        self, excerpt: Excerpt, status: AssistStatus, reason: str, evidence: Evidence = Evidence.SKIPPED, code: str = ""
    ) -> Assist:
        replies = self._talks[excerpt].replies if excerpt in self._talks else 0
        model = self._job.options.endpoint.model
        return Assist(excerpt.name, excerpt.location, model, status, evidence, reason, replies, code)


def _bodies(answers: list[Answer]) -> Bodies:
    return {answer.excerpt: answer.text for answer in answers}


def _errors(port: Port) -> set[str]:
    return {found.message for found in port.diagnostics if found.severity == "error"}


def _marked(assist: Assist) -> str:
    rest = assist.code[1:]
    return f"{{  // {mark(assist)}" + (rest if rest.startswith("\n") else f"\n  {rest.lstrip()}")


def _as_port_of_originals(rewritten: Port, by_rule: Port, applied: Bodies) -> Port:
    """Reports speak of the files as the user has them, not of the rewritten CUDA that the rules were given."""
    originals = {file.source: file for file in by_rule.files}

    def restored(file: PortedFile) -> PortedFile:
        original = originals[file.source]
        excerpts = [excerpt for excerpt in applied if excerpt.source.path == file.source]
        if not excerpts:
            return file
        left = [found for found in original.diagnostics if not any(excerpt.holds(found) for excerpt in excerpts)]
        said = {found.message for found in left}
        new = [replace(found, location=excerpts[0].location) for found in file.diagnostics if found.message not in said]
        changes = [Change("llm", excerpt.location.line, "", applied[excerpt]) for excerpt in excerpts]
        return replace(file, before=original.before, changes=(*original.changes, *changes), diagnostics=(*left, *new))

    return replace(rewritten, files=tuple(map(restored, rewritten.files)))
