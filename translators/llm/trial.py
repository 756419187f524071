"""Ports the project with some functions replaced, and compiles and tests that in a scratch folder."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from portkit.backends.programs import build_program
from portkit.support.errors import CompileError, PortkitError, ToolchainError, UnsupportedError
from portkit.support.evidence import Evidence
from portkit.translators import verify
from portkit.translators.frontend.edits import Edit, apply
from portkit.translators.frontend.model import Source
from portkit.translators.llm.conversation import Unproven
from portkit.translators.llm.excerpt import Excerpt
from portkit.translators.llm.job import Job
from portkit.translators.llm.limited import Ended, OverLimit, call_limited, run_limited, without_secrets
from portkit.translators.project.compile_commands import Flags, absolute
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Project, defines_main
from portkit.translators.result import Port
from portkit.translators.writing import write

# New bodies for some functions, with their braces.
Bodies = Mapping[Excerpt, str]

_HOW_TO_TEST = "pass --expect, --self-test or --test-command"


@dataclass(frozen=True)
class Tested:
    # Empty if it passed. It completes "the answer ...", and holds nothing that the program printed.
    failure: str
    evidence: Evidence = Evidence.SKIPPED
    seconds: float = 0


class Trials:
    def __init__(self, job: Job, project: Project, scratch: Path) -> None:
        self._job, self._project, self._scratch = job, project, scratch
        self._reference, self._limits = job.options.reference, job.options.limits
        self._runs: dict[frozenset[tuple[Excerpt, str]], Tested] = {}

    def port(self, bodies: Bodies, placement: Placement | None = None) -> Port:
        edits: dict[Source, list[Edit]] = defaultdict(list)
        for excerpt, text in bodies.items():
            edits[excerpt.source].append(Edit(*excerpt.span, text.replace("\n", excerpt.source.newline), "llm"))
        overlay = {absolute(source.path): apply(source.text, made) for source, made in edits.items()}
        job = self._job
        placement = placement or Placement(Path(tempfile.mkdtemp(dir=self._scratch), "port"))
        return job.target.port(replace(job.request, overlay=overlay), placement, job.settings)

    def compile_errors(self, bodies: Bodies) -> str:
        return self._compile_errors(self._written(bodies))

    @property
    def reference(self) -> str:
        """What a test that passes has matched, in words."""
        if self._reference.command:
            return "the test command"
        return self._expected.origin if self._expected else "the program's own test"

    def test(self, bodies: Bodies, seconds: float | None = None) -> Tested:
        """Raises `CompileError` if the port does not build, and `Unproven` if it cannot be tested."""
        key = frozenset(bodies.items())
        if key not in self._runs:
            self._runs[key] = self._test(bodies, seconds or self._limits.seconds)
        return self._runs[key]

    def _test(self, bodies: Bodies, seconds: float) -> Tested:
        expected = None if self._reference.command else self._expected
        port = self._written(bodies)
        if port.exit_status:
            raise Unproven("other errors keep the port from being run")
        command, env, evidence = self._build(port)
        env = without_secrets(env, self._job.options.endpoint.key)
        try:
            ended = run_limited(command, env, replace(self._limits, seconds=seconds), port.roots[0])
        except OverLimit as limit:
            return Tested(f"makes a program that {limit}")
        if ended.exit_status and (refusal := re.search(r"error\[unsupported\]: (.*)", ended.stderr)):
            raise Unproven(f"the port cannot be run here: {refusal[1]}")
        return Tested(_failure(ended, expected), evidence, ended.seconds)

    def _build(self, port: Port) -> tuple[list[str], Mapping[str, str], Evidence]:
        if self._reference.command:
            if errors := self._compile_errors(port):  # Or the command's failure would pass for a verdict.
                raise CompileError(errors)
            # Where the command runs the port is unknown, so the weaker evidence is named.
            return ["/bin/sh", "-c", self._reference.command], os.environ, Evidence.CPU
        units = [(file.destination, file.flags) for file in port.files if file.flags]
        flags = sum((flags for _, flags in units), Flags())
        build = partial(
            build_program,
            [path for path, _ in units],
            port.roots[0].with_name("built"),
            target=port.target,
            arch=self._job.options.arch,
            include_dirs=flags.include_dirs,
            defines=flags.defines,
        )
        try:
            program = call_limited(build, self._job.env, self._job.compiler_limits)
        except (UnsupportedError, ToolchainError) as error:
            raise Unproven(f"the port cannot be run here: {error.diagnostic.message}") from None
        except OverLimit as limit:
            raise CompileError(f"the compiler {limit}") from None
        return [str(program.executable), *self._reference.arguments], program.env, program.evidence

    def _written(self, bodies: Bodies) -> Port:
        port = self.port(bodies)
        if problems := write(port):
            raise Unproven(problems[0].message)
        return port

    def _compile_errors(self, port: Port) -> str:
        check = partial(self._job.target.problems, replace(port, support={}), self._job.options.arch)
        try:
            problems = call_limited(check, self._job.env, self._job.compiler_limits)
        except OverLimit as limit:
            return f"the compiler {limit}"
        # With no scratch path in it, a repair is the same question on every run, and is found in the cache.
        messages = "; ".join(dict.fromkeys(found.message for found in problems if found.severity == "error"))
        return re.sub(rf"{re.escape(tempfile.gettempdir())}/\S*/", "", messages)

    @property
    def _expected(self) -> verify.Outcome | None:
        if isinstance(self._original, str):
            raise Unproven(self._original)
        return self._original

    @cached_property
    def _original(self) -> verify.Outcome | str | None:
        """What the program must print, or why that is unknown. None if it tests itself."""
        project, reference = self._project, self._reference
        units = [source for source in project.units() if source.path.suffix in (".cu", ".cpp", ".cc", ".cxx")]
        if sum(map(defines_main, units)) != 1:
            return "these files are not one program with one `main`: pass --test-command"
        if reference.expect or reference.self_test:
            return verify.recorded(reference.expect) if reference.expect else None
        flags, run = (
            sum((project.flags[unit] for unit in units), Flags()),
            verify.Run(reference.arguments, self._limits.seconds),
        )
        try:
            outcome = verify.run_original([unit.path for unit in units], flags, run, self._scratch / "original")
        except PortkitError as error:
            return f"the original cannot be run ({error.diagnostic.message}): {_HOW_TO_TEST}"
        return f"the original itself ends with status {outcome.exit_status}" if outcome.exit_status else outcome


def _failure(ended: Ended, expected: verify.Outcome | None) -> str:
    if ended.exit_status:
        return "makes the program crash, or fail its test"
    if expected and verify.differences(expected, verify.Outcome(ended.stdout, 0, "the port")):
        return "makes the program print something else than the original does"
    return ""
