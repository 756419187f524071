import itertools
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from portkit.cli import main
from portkit.profiles import built_in_names, choose_profile, load_profile
from portkit.support.errors import ProfileError

CHILD = 'format = 1\nextends = "cdna3"\nunits = 228\n\n[defaults]\nstages = 1\n'
OWN_INSTRUCTION = """
[[instructions]]
family = "mfma"
names = { f32 = "f32_16x16x4f32" }
shape = [16, 16, 4]
accumulates_in = "f32"
left = { lanes = "m1 m2 m4 m8 k1 k2" }
right = { lanes = "n1 n2 n4 n8 k1 k2" }
accumulator = { registers = "m1 m2", lanes = "n1 n2 n4 n8 m4 m8" }
"""

# The vendors' formulas for (row, column) of element e in thread t, as (left, right, accumulator).
MMA_SUM = lambda t, e: (t // 32 * 16 + t % 32 // 4 + 8 * (e // 2), t % 4 * 2 + e % 2)  # noqa: E731
MMA_16_BIT = (
    lambda t, e: (t // 32 * 16 + t % 32 // 4 + 8 * (e in (2, 3, 6, 7)), t % 4 * 2 + e % 2 + 8 * (e >= 4)),
    lambda t, e: (t % 4 * 2 + e % 2 + 8 * (e >= 2), t // 4),
    MMA_SUM,
)
MMA_8_BIT = (
    lambda t, e: (t // 32 * 16 + t % 32 // 4 + 8 * (4 <= e < 8 or e >= 12), t % 4 * 4 + e % 4 + 16 * (e >= 8)),
    lambda t, e: (t % 4 * 4 + e % 4 + 16 * (e >= 4), t // 4),
    lambda t, e: (MMA_SUM(t, e % 4)[0], MMA_SUM(t, e)[1] + 8 * (e // 4)),
)
MFMA_32_SUM = lambda t, e: (8 * (e // 4) + 4 * (t // 32) + e % 4, t % 32)  # noqa: E731
PUBLISHED = {
    (16, 8, 16): MMA_16_BIT,
    (64, 8, 16): MMA_16_BIT,
    (16, 8, 32): MMA_8_BIT,
    (64, 8, 32): MMA_8_BIT,
    (64, 16, 32): MMA_8_BIT,
    (16, 8, 8): (
        lambda t, e: (t // 4 + 8 * (e in (1, 3)), t % 4 + 4 * (e >= 2)),
        lambda t, e: (t % 4 + 4 * e, t // 4),
        MMA_SUM,
    ),
    (32, 32, 8): (
        lambda t, e: (t % 32, 4 * (t // 32) + e),
        lambda t, e: (4 * (t // 32) + e, t % 32),
        MFMA_32_SUM,
    ),
    (32, 32, 16): (lambda t, e: (t % 32, 8 * (t // 32) + e), lambda t, e: (8 * (t // 32) + e, t % 32), MFMA_32_SUM),
    (32, 32, 2): (lambda t, e: (t % 32, t // 32), lambda t, e: (t // 32, t % 32), MFMA_32_SUM),
    (16, 16, 4): (
        lambda t, e: (t % 16, t // 16),
        lambda t, e: (t // 16, t % 16),
        lambda t, e: (4 * (t // 16) + e, t % 16),
    ),
    (16, 16, 16): (
        lambda t, e: (t % 16, 4 * (t // 16) + e),
        lambda t, e: (4 * (t // 16) + e, t % 16),
        lambda t, e: (4 * (t // 16) + e, t % 16),
    ),
    (16, 16, 32): (
        lambda t, e: (t % 16, 8 * (t // 16) + e),
        lambda t, e: (8 * (t // 16) + e, t % 16),
        lambda t, e: (4 * (t // 16) + e, t % 16),
    ),
}


def element(layout, thread, register):
    place = [0, 0]
    for digits, number in ((layout.threads, thread), (layout.registers, register)):
        for bit, digit in enumerate(digits):
            place[digit.dim] += digit.stride * (number >> bit & 1)
    return tuple(place)


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "mine.toml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("name", ["hopper", "blackwell", "cdna3"])
def test_layouts_match_the_vendors_formulas(name):
    instructions = load_profile(name).instructions
    assert instructions
    for one in instructions:
        layouts = (one.left_layout, one.right_layout, one.accumulator_layout)
        for layout, formula in zip(layouts, PUBLISHED[one.m, one.n, one.k], strict=True):
            for place in itertools.product(range(1 << len(layout.threads)), range(layout.size)) if layout else ():
                assert element(layout, *place) == formula(*place), one.name


@pytest.mark.parametrize("name", built_in_names())
def test_built_in_figures_have_sources(name):
    profile = load_profile(name)
    figures = {key for key in ("units", "shared_bytes", "memory_tb_per_s", "dense_tflops") if getattr(profile, key)}
    assert figures <= set(dict(profile.sources))


@pytest.mark.parametrize(
    ("target", "arch", "name", "lanes", "families"),
    [
        ("cuda", "sm_90", "hopper", 32, {"wgmma", "mma"}),
        ("cuda", "sm_100a", "blackwell", 32, {"mma"}),
        ("cuda", "sm_89", "sm_89", 32, {"mma"}),
        ("cuda", "sm_75", "sm_75", 32, set()),
        ("hip", "gfx942:sramecc+:xnack-", "cdna3", 64, {"mfma"}),
        ("hip", "gfx90a", "gfx90a", 64, {"mfma"}),
        ("triton", "gfx1100", "gfx1100", 32, {"wmma"}),
        ("hip", "gfx1200", "gfx1200", 32, {"wmma"}),
        ("hip", "gfx1030", "gfx1030", 32, set()),
        ("sycl", "acm-g10", "arc-a", 8, {"joint_matrix"}),
        ("hip", None, "cdna3", 64, {"mfma"}),
        ("sycl", "bmg", "xe-hpc", 16, {"joint_matrix"}),
    ],
)
def test_a_gpu_gets_its_own_profile_or_a_derived_one(target, arch, name, lanes, families):
    profile = choose_profile(target, arch)
    assert (profile.name, profile.lanes, {one.family for one in profile.instructions}) == (name, lanes, families)


@pytest.mark.parametrize(("arch", "name"), [("sm_80", "ampere"), ("sm_89", "ada"), ("gfx1201", "rdna4")])
def test_an_architecture_has_its_chips_figures_under_its_own_name(arch, name):
    assert load_profile(arch) == replace(load_profile(name), name=arch)


def test_a_smaller_chip_of_one_design_has_its_instructions_but_not_its_rates():
    small, large = load_profile("gfx1102"), load_profile("rdna3")
    assert (small.arch, small.instructions, small.dense_tflops) == ("gfx1102", large.instructions, None)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_a_file_extends_a_built_in_profile(tmp_path, newline, encoding):
    profile = load_profile(saved(tmp_path, (CHILD + OWN_INSTRUCTION).replace("\n", newline), encoding))
    parent = load_profile("cdna3")
    assert (profile.name, profile.units, profile.lanes) == ("mine", 228, 64)
    assert (profile.defaults.stages, profile.defaults.hold) == (1, parent.defaults.hold)
    assert profile.instructions[0].name == "f32_16x16x4f32"
    assert profile.instructions[1:] == parent.instructions
    assert "units" not in dict(profile.sources)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("format = 1", "", 1, "`format` is missing"),
        ("format = 1", "format = 2", 1, "upgrade"),
        ("cdna3", "cdna-3", 2, "did you mean `cdna3`"),
        ("units", "unit", 3, "did you mean `units`"),
        ("228", '"228"', 3, "positive integer"),
        ("228", "228 CUs", 3, "not valid TOML"),
        ("units = 228", "shared_bytes = 64", 3, "bytes, not KiB"),
        ("units = 228", 'dtypes = ["float32"]', 3, "cannot hold 'float32'"),
        ("units = 228", 'targets = ["cuda"]', 3, "amd chips take"),
        ("units = 228", 'arch = "mi300"', 3, "gfx942"),
        ("units = 228", "lanes = 32", 8, "64 lanes"),
        ("stages = 1", "warps = 3", 6, "power of two"),
        ("stages = 1", "warps = 32", 5, "2048 threads"),
        ("m8 k1 k2", "m8 k1 k1", 13, "repeats `k1`"),
        ("m8 k1 k2", "m8 k1", 13, "no bit steps by k2"),
        ("n8 m4 m8", "n8 m4 *", 15, r"cannot step by `\*`"),
        ("n8 k1 k2", "n8 k1 m2", 14, "cannot step by `m2`"),
        ('extends = "cdna3"', "", 1, "is missing"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, old, new, line, words):
    with pytest.raises(ProfileError, match=words) as caught:
        load_profile(saved(tmp_path, (CHILD + OWN_INSTRUCTION).replace(old, new)))
    assert caught.value.diagnostic.location.line == line


def test_an_intel_profile_with_other_lanes_inherits_no_matrix_instructions(tmp_path):
    assert not load_profile(saved(tmp_path, 'format = 1\nextends = "xe-hpc"\nlanes = 32')).instructions


@pytest.mark.parametrize(
    ("shape", "words"), [("[8, 16, 32]", r"set it to \[8, lanes, 16\]"), ("[8, 8, 16]", "8 lanes")]
)
def test_a_joint_matrix_has_the_engines_shape(tmp_path, shape, words):
    head = 'format = 1\nextends = "xe-hpc"\n[[instructions]]\nfamily = "joint_matrix"\naccumulates_in = "f32"\n'
    with pytest.raises(ProfileError, match=words):
        load_profile(saved(tmp_path, f'{head}names = {{ f16 = "sycl::half" }}\nshape = {shape}'))


@pytest.mark.parametrize(("name", "words"), [("hoper", "did you mean `hopper`"), ("absent.toml", "cannot read")])
def test_an_unknown_profile_is_bad_input(name, words):
    result = CliRunner().invoke(main, ["profiles", name])
    assert result.exit_code == 2
    assert words in result.output


def test_the_listing_leaves_unknown_figures_out():
    listed = {
        one["name"]: one for one in json.loads(CliRunner().invoke(main, ["profiles", "--json"]).output)["profiles"]
    }
    assert set(listed) == set(built_in_names()) >= {"hopper", "blackwell", "blackwell-rtx", "cdna3", "xe-hpc", "ascend"}
    assert listed["cdna3"]["dense_tflops"] == 1307
    assert "dense_tflops" not in listed["ascend"]
