"""All that decides how a program is compiled."""

from dataclasses import dataclass

from portkit.compiler.schedule import Schedule
from portkit.ir.variant import Variant
from portkit.profiles.capabilities import Capabilities
from portkit.profiles.model import Profile


@dataclass(frozen=True)
class Options:
    variant: Variant
    profile: Profile
    capabilities: Capabilities
    schedule: Schedule
    # Each step halves the on-chip budgets, for a second try after a plan that did not fit the chip.
    pressure: int = 0
    # One call's sizes, for which the estimates are wanted. The plan is that of the whole variant all the same.
    call_values: tuple[tuple[str, int | float], ...] = ()
