"""What each pass does to a matmul or to attention, read from the printed IR."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import matmul_specs as specs
from support.compiled import empty, steps, trace

from portkit.cli import main
from portkit.compiler import pipeline
from portkit.library import attention, layernorm, matmul, softmax

SQUARES = empty(4096, 4096), empty(4096, 4096)
HEADS = [empty(4, 32, 4096, 128)] * 3


def test_build_blocks_copies_each_operand_just_before_its_mma():
    listing = trace(specs.plain, *SQUARES, profile="blackwell").listing("build_blocks")
    assert [line.split()[0] for line in steps(listing, "loop", "async_copy", "mma", "wait", "barrier")] == [
        *("loop", "async_copy", "async_copy", "mma")
    ]


def test_pipeline_loops_starts_cp_async_two_iterations_ahead_for_three_stages():
    listing = trace(specs.plain, *SQUARES, profile="blackwell", schedule={"stages": 3}).listing("pipeline_loops")
    assert steps(listing, "prologue", "body", "fill", "ahead", "advance") == [
        "prologue:",
        "  fill range(-2, 0):",
        "    ahead 2:",
        "body:",
        "  ahead 2:",
        "  advance @a_b",
    ]
    assert listing.count("@a_stages[+2]") == listing.count("@b_stages[+2]") == 2


def test_pipeline_loops_loads_registers_two_iterations_ahead_and_writes_them_one_ahead():
    listing = trace(specs.plain, *SQUARES, profile="cdna3").listing("pipeline_loops").partition("body:")[2]
    assert [line.split(" %")[0] for line in steps(listing, "mma", "ahead", "start_fetch", "write_operand")] == [
        *("mma", "ahead 1, is_unconditional:", "  write_operand", "  write_operand"),
        *("ahead 2:", "  start_fetch", "  start_fetch"),
    ]


def test_pipeline_loops_puts_off_the_second_mma_of_attention_by_an_iteration():
    listing = trace(attention, *HEADS, scale=0.1).listing("pipeline_loops")
    operands = [line.split(", ")[2] if "," in line else line for line in steps(listing, "peeled", "body", "epi", "mma")]
    assert operands == ["peeled:", "@k_stages", "body:", "@k_stages", "@v_stages[-1]", "epilogue:", "@v_stages[-1]"]


def test_specialize_warps_leaves_the_copies_to_the_producer():
    producer, consumers = trace(specs.plain, *SQUARES).listing("specialize_warps").split("consumers:")
    assert (len(steps(producer, "tma_copy")), len(steps(producer, "mma"))) == (2, 0)
    assert (len(steps(consumers, "tma_copy")), len(steps(consumers, "mma"))) == (0, 1)


def test_place_waits_releases_a_stage_once_the_next_mma_has_been_issued():
    consumers = trace(specs.plain, *SQUARES).listing("place_waits").split("consumers:")[1]
    assert [line.split(" %")[0].split(",")[0] for line in steps(consumers, "wait", "mma", "arrive", "epilogue")] == [
        *("  wait_phase @a_b_full", "  mma", "  wait_mma 1", "    arrive @a_b_empty[-1]"),
        *("epilogue:", "  wait_mma 0", "    arrive @a_b_empty[-1]"),
    ]


def test_place_waits_lets_copies_that_have_no_pipeline_fly_together():
    listing = trace(specs.plain, *SQUARES, schedule={"stages": 1}).listing("place_waits")
    kinds = [line.split()[0] for line in steps(listing, "async_copy", "wait_copies", "mma")]
    assert kinds == ["async_copy", "async_copy", "wait_copies", "mma"]


@pytest.mark.parametrize("profile", ["blackwell", "cdna3"])
def test_place_barriers_gives_a_pipelined_matmul_one_barrier(profile):
    listing = trace(specs.plain, *SQUARES, profile=profile).listing("place_barriers")
    assert steps(listing, "body", "barrier")[:2] == ["body:", "  barrier"]


def test_spread_over_cluster_replaces_the_barriers_of_reductions():
    def waits(cluster):
        listing = trace(softmax, empty(64, 32768), schedule={"cluster": cluster, "warps": 32}).listing("place_barriers")
        return [line.split()[0] for line in steps(listing, "barrier", "wait_phase")]

    assert (waits(1), waits(4)) == (["barrier"] * 2, ["wait_phase"] * 2)


def test_ping_pong_holds_the_turn_across_both_mmas():
    body = trace(attention, *HEADS, scale=0.1).listing("ping_pong").split("body:")[1].split("epilogue:")[0]
    kinds = [line.split()[0] for line in steps(body, "take_turn", "pass_turn", "mma")]
    assert kinds == ["take_turn", "mma", "mma", "pass_turn"]


def test_a_pass_that_breaks_the_ir_is_named(monkeypatch):
    def forget_values(kernel):
        return kernel.rewritten(lambda node: [] if type(node).__name__ == "Compute" else None)

    monkeypatch.setattr(pipeline, "BLOCK_PASSES", (forget_values,))
    with pytest.raises(AssertionError, match="not in scope") as raised:
        trace(layernorm, empty(8, 512), empty(512), empty(512))
    assert raised.value.__notes__[0].startswith("after forget_values")


@pytest.mark.parametrize(("target", "last"), [("cuda", "name_indices"), ("triton", "choose_tiles")])
def test_render_prints_the_ir_after_any_pass(target, last, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def after(name):
        return CliRunner().invoke(main, ["render", "matmul", "--dtype", "f16", "--to", target, "--ir", "--after", name])

    assert after("all").stdout.endswith(f"# after {last}\n{after(last).stdout}")
    assert after("vectorize").exit_code != 0
    assert "canonicalize, " in after("vectorize").stderr
    assert not list(tmp_path.iterdir())


def test_the_manual_shows_what_the_passes_print():
    manual = (Path(__file__).parents[2] / "docs/contributing/compiler.md").read_text()
    stages = trace(matmul, *SQUARES)
    listings = re.findall(r"```text after (\w+)\n(.*?)```", manual, re.DOTALL)
    assert len(listings) == 5
    for name, shown in listings:
        printed = map(str.strip, stages.listing(name).splitlines())
        assert [line for line in shown.splitlines() if line.strip() not in printed] == []
    assert [name for name, _ in stages if f"`{name}`" not in manual] == []
