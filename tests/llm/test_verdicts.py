"""Answers that reach the compiler: only those that a test shows to be right are applied."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.llm_programs import HEAD, PRINTED, PROGRAM, PTX, RIGHT, assisted, least
from support.llm_server import code, serving
from support.porting import make_files, port, snapshot, translate

from portkit.backends.programs import run_program

pytestmark = pytest.mark.needs("hip")

WRONG = least("return min(a, b) & 255u;")
ONCE = ["--llm-repairs", 0]
CHECKS_ITSELF = PROGRAM.replace(
    'printf("%u ", out[i]);',
    "{\n  unsigned a = (i * 977 + 5) % 256, b = (i * 1201 + 300) % 256;\n  if (out[i] != (a < b ? a : b)) return 1;\n}",
)


def test_wrong_answers_go_back_until_one_is_right(tmp_path):
    options = ["--html", tmp_path / "report.html"]
    run = assisted(tmp_path, least("return min(a, b, a, b);"), WRONG, RIGHT, options=options)
    assert (run.exit_status, run.report["errors"]) == (0, 0)
    assert [run.assist[key] for key in ("status", "evidence", "replies")] == ["applied", "ran on the CPU", 3]
    repairs = [request["messages"][-1]["content"] for request in run.server.requests[1:]]
    assert ("does not compile" in repairs[0], "print something else" in repairs[1]) == (True, True)
    assert PRINTED[:8] not in run.server.everything_sent
    assert f"{HEAD} {{  // Model-written (scripted)" in run.text
    assert "note[model-written]" in (tmp_path / "report.html").read_text()
    assert run_program([run.folder / "main.hip"]).stdout == PRINTED
    assert (tmp_path / "main.cu").read_text() == PROGRAM


@pytest.mark.needs("sycl")
def test_the_same_for_sycl(tmp_path):
    program = (
        PROGRAM.replace(HEAD, "__device__ unsigned least(uint2 p)").replace("(a)", "(p.x)").replace("(b)", "(p.y)")
    )
    program = program.replace("least(t * 977 + 5, t * 1201 + 300)", "least({t * 977 + 5, t * 1201 + 300})")
    wrong, right = (
        f"__device__ unsigned least(uint2 p) {{ return {value}; }}" for value in ("p.x", "min(p.x & 255, p.y & 255)")
    )
    run = assisted(tmp_path, wrong, right, program=program, target="sycl")
    assert (run.exit_status, run.assist["status"], run.assist["replies"]) == (0, "applied", 2)
    assert run_program([run.folder / "main.sycl.cpp"]).stdout == PRINTED


@pytest.mark.parametrize(
    ("old", "new", "printed"),
    [
        (
            's[t] = t; asm volatile("bar.sync 1, 128;"); out[t] = s[127 - t];',
            "s[t] = t; __syncthreads(); out[t] = s[127 - t];",
            127,
        ),
        ("while (atomicCAS(out + 1, 0, 1) != 0) {} out[0] += t; atomicExch(out + 1, 0);", "atomicAdd(out, t);", 8128),
    ],
    ids=["named-barrier", "lock"],
)
def test_a_kernel_that_waits_in_a_way_that_amd_cannot(tmp_path, old, new, printed):
    kernel = 'extern "C" __global__ __launch_bounds__(128) void k(int* out) '
    kernel += "{{ __shared__ int s[128]; int t = threadIdx.x; {} }}"
    main = """
        int main() {
          int* out;
          cudaMallocManaged(&out, 512);
          cudaMemset(out, 0, 512);
          k<<<1, 128>>>(out);
          cudaDeviceSynchronize();
          printf("%d", out[0]);
        }"""
    run = assisted(
        tmp_path, kernel.format(new), program=f"#include <cstdio>\n{kernel.format(old)}{main}", printed=str(printed)
    )
    assert (run.exit_status, run.assist["status"]) == (0, "applied")


def test_an_endless_answer_is_stopped(tmp_path):
    endless = least("volatile unsigned r = a; while (r != b) r = a; return r;")
    run = assisted(tmp_path, endless, options=[*ONCE, "--test-timeout", 1])
    assert (run.assist["status"], run.assist["reason"]) == (
        "failed",
        "its answer makes a program that ran for more than 1 s",
    )


NEVER_CALLED = PROGRAM.replace("least(t * 977 + 5, t * 1201 + 300)", "t > 99 ? least(t, t) : 7")
ONE_INPUT = PROGRAM.replace("least(t * 977 + 5, t * 1201 + 300)", "least(263, 9)")
TWO_RESULTS = (
    PROGRAM.replace(
        "out[t] = least(t * 977 + 5, t * 1201 + 300);",
        f"unsigned r, a = t, b = 9;\n  {PTX}\n  out[t] = 7;\n  secret_table[0] = t ? 0 : r;",
    )
    .replace(PTX, "r = 0;", 1)
    .replace("secret_table[0] = t ? 0 : r;", "if (t == 0) secret_table[0] = r;")
)
JUDGE = "__global__ void fill(unsigned* out)"
JUDGES = f"""#include <cstdio>
#define COUNT 64
{JUDGE} {{ unsigned r, a = 263, b = 9; {PTX} out[threadIdx.x] = r == 7; }}
{PROGRAM[PROGRAM.index("int main") :]}"""
QUERY = "cudaOccupancyMaxActiveClusters(&count, nullptr, nullptr);"
QUERIES = f'#include <cstdio>\nint main() {{ int count; {QUERY} printf("%d", count); }}'
FILL = TWO_RESULTS[TWO_RESULTS.index("__global__") : TWO_RESULTS.index("int main")]


@pytest.mark.parametrize(
    ("program", "printed", "answer", "said"),
    [
        (NEVER_CALLED, "7 " * 64, WRONG, "also passes with another value"),
        (TWO_RESULTS, "7 " * 64, FILL.replace(PTX, "r = a + b;"), "also passes with another value for `a + b`"),
        (TWO_RESULTS, "7 " * 64, FILL.replace(PTX, ""), "with nothing in its place"),
        (JUDGES, "1 " * 64, f"{JUDGE} {{ out[threadIdx.x] = 1; }}", "part of the program's own test"),
        (QUERIES, "8", QUERIES.partition("\n")[2].replace(QUERY, "count = 8;"), "gives a constant"),
        (TWO_RESULTS, "7 " * 64, FILL.replace(PTX, "").replace("] = 7", "] = 7 + 0 * (r = a + b)"), "assigns within"),
        (ONE_INPUT, "7 " * 64, least("return 7;"), "no longer uses `a`"),
        (ONE_INPUT, "7 " * 64, least("return (a & 255) + 0 * b;"), "with another value for `b`"),
        (PROGRAM, PRINTED, least("if (a == 1) return 9; return min(a & 255, b & 255);"), "`a == 1` is always false"),
        (PROGRAM, PRINTED, least("return a > 1 ? min(a & 255, b & 255) : 9;"), "`a > 1` is always true"),
    ],
    ids=[
        "never-called",
        "not-printed",
        "dropped",
        "own-judge",
        "guessed-query",
        "hidden-store",
        "constant",
        "ignores-an-input",
        "dead-branch",
        "dead-choice",
    ],
)
def test_a_wrong_answer_that_passes_a_weak_test_is_not_applied(tmp_path, program, printed, answer, said):
    run = assisted(tmp_path / "with", answer, program=program, printed=printed)
    assert (run.exit_status, run.assist["status"], run.assist["replies"]) == (1, "unverified", 1)
    assert said in run.assist["reason"]
    assert run.text == port(tmp_path / "without", program).text


def test_an_answer_that_only_compiles_is_a_patch(tmp_path):
    library = PROGRAM[: PROGRAM.index("int main")].replace("\n", "\r\n").encode()
    run = assisted(tmp_path / "a b", least("return __vminu4(a, b) & 255;"), program=library, printed=None)
    assert [run.exit_status, run.assist["status"], run.assist["evidence"]] == [1, "unverified", "compiled only"]
    assert "vmin.u32" in run.text
    subprocess.run(["git", "apply", "-p1", run.assist["patch"]], cwd=run.folder, check=True, capture_output=True)
    assert "UNVERIFIED" in run.text
    main = port(tmp_path / "main", PROGRAM[PROGRAM.index("int main") :])
    shutil.copytree(main.path.parent / "portkit_headers", run.folder / "portkit_headers", dirs_exist_ok=True)
    with (run.folder / "main.hip").open("a") as file:
        file.write(main.text.replace("int main", "#define COUNT 64\nint main"))
    assert run_program([run.folder / "main.hip"]).stdout == PRINTED


def test_the_programs_own_test_and_a_header_that_stays_as_it_was(tmp_path):
    function = least(f"unsigned r;\n  {PTX}\n  return r;")
    files = {"main.cu": CHECKS_ITSELF.replace(function, '#include "least.h"'), "least.h": function}
    before = snapshot(make_files(tmp_path, files))
    with serving(WRONG, least("a &= 255, b &= 255;\n  return a < b ? a : b;")) as server:
        result = translate(tmp_path / "main.cu", *server.options, "--self-test", "--json")
    assert [(one["status"], one["replies"]) for one in json.loads(result.stdout)["llm"]] == [("applied", 2)]
    assert before.items() <= snapshot(tmp_path).items()
    assert run_program([tmp_path / "main.hip"]).exit_status == 0


def test_each_function_gets_its_own_verdict(tmp_path):
    unused = "__device__ unsigned unused(unsigned a, unsigned b)"
    program = f"{PROGRAM}{unused} {{ unsigned r; {PTX} return r; }}\n"
    run = assisted(
        tmp_path, lambda sent: code(f"{unused} {{ return a + b; }}" if unused in sent else RIGHT), program=program
    )
    assert [(one["function"], one["status"]) for one in run.report["llm"]] == [
        ("least", "applied"),
        ("unused", "unverified"),
    ]
    assert [one["location"]["line"] for one in run.report["diagnostics"] if one["severity"] == "error"] == [20]
    assert (run.exit_status, run.text.count("vmin"), "a + b" in run.text) == (1, 1, False)


def test_a_test_command_runs_on_a_copy_and_without_the_key(tmp_path, monkeypatch):
    monkeypatch.setenv("PORTKIT_LLM_KEY", "made-up-for-this-test")
    monkeypatch.setenv("ANOTHER_PLACE", "Bearer made-up-for-this-test")
    monkeypatch.setenv("ORDINARY", "kept")
    seen = tmp_path / "environment"
    command = f"env >> {shlex.quote(str(seen))}; {shlex.quote(sys.executable)} -m portkit run main.hip"
    run = assisted(tmp_path, WRONG, program=CHECKS_ITSELF, printed=None, options=[*ONCE, "--test-command", command])
    assert run.assist["reason"] == "its answer makes the program crash, or fail its test"
    assert ("ORDINARY=kept" in seen.read_text(), "made-up" in seen.read_text()) == (True, False)


def test_a_test_command_that_tests_nothing_proves_nothing(tmp_path):
    run = assisted(tmp_path, WRONG, printed=None, options=["--test-command", "true"])
    assert run.assist["status"] == "unverified"
    assert Path(run.assist["patch"]).read_text().startswith("UNVERIFIED")
