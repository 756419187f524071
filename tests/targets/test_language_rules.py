import pytest
from support.rule_specs import RULES
from support.targets import RUNNERS, on, runner_for

# The C++ targets share a lowering, so SYCL, which compiles slowly, gets the rules that it spells in its own way.
ON_SYCL = (
    "atomics_start_from_zero",
    "casts_to_floats_round_to_even",
    "casts_to_integers_round_and_saturate",
    "dot_ignores_what_does_not_exist",
    "functions_in_f32",
    "grids_share_scratch",
    "nan_propagates",
    "scans_carry_across_tiles",
    "uniform_is_philox",
)


@pytest.mark.parametrize(
    ("runner", "name"), [on(runner, name) for runner in RUNNERS for name in (ON_SYCL if runner == "sycl" else RULES)]
)
def test_the_target_follows_the_rule(runner, name):
    RULES[name].check(runner_for(runner, RULES[name].kernel))
