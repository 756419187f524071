"""One run of `--llm`."""

import os
from dataclasses import dataclass, replace

from portkit.profiles import Profile, choose_profile
from portkit.translators.hip.draft import Settings
from portkit.translators.llm.limited import without_secrets
from portkit.translators.llm.options import Limits, Options
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request
from portkit.translators.targets import Target

_COMPILER_LIMITS = Limits(seconds=900, megabytes=8192)


@dataclass(frozen=True)
class Job:
    target: Target
    request: Request
    placement: Placement
    settings: Settings
    options: Options

    @property
    def profile(self) -> Profile:
        return choose_profile("cuda" if self.target.lifts else self.target.name, self.options.arch)

    @property
    def env(self) -> dict[str, str]:
        return without_secrets(os.environ, self.options.endpoint.key)

    @property
    def compiler_limits(self) -> Limits:
        limits = self.options.limits
        return replace(
            limits,
            seconds=max(limits.seconds, _COMPILER_LIMITS.seconds),
            megabytes=max(limits.megabytes, _COMPILER_LIMITS.megabytes),
        )
