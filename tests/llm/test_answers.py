"""Answers that must be turned down on sight, before any of their code runs."""

import pytest
from support.llm_programs import HEAD, PRINTED, PROGRAM, PTX, RIGHT, assisted, least
from support.porting import port

from portkit.translators.llm.trial import Trials

GOOD = "return min(a & 255u, b & 255u);"
WITH_HELPERS = PROGRAM.replace(
    "#define COUNT 64",
    "#define COUNT 64\n#define __shfl_done } int x() {\n#define SAY(x) printf(x)\n__device__ void say() { SAY(0); }",
)
ON_THE_HOST = """
#include <cstdio>
int errors;
int main() {
  int bad = 0, count = 0;
  cudaOccupancyMaxActiveClusters(&count, nullptr, nullptr);
  bad += count != 42;
  puts(bad + errors ? "FAIL" : "PASS");
}
"""


@pytest.fixture(autouse=True)
def nothing_runs(monkeypatch):
    monkeypatch.setattr(Trials, "test", lambda *_: pytest.fail("the answer was built"))


def check_refused(folder, answer, said, program):
    run = assisted(folder / "with", answer, program=program, options=["--llm-repairs", 1])
    assert (run.exit_status, run.assist["status"], run.assist["patch"]) == (1, "failed", None)
    assert said in run.assist["reason"]
    assert said in run.server.requests[1]["messages"][-1]["content"]
    assert run.text == port(folder / "without", program).text


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (RIGHT.replace("unsigned b", "int b"), "signature"),
        (RIGHT.replace("unsigned b", "unsigned b = 1"), "signature"),
        (RIGHT.replace("__device__", "__device__ __attribute__((constructor))"), "signature"),
        (f"__device__ int helper() {{ return 1; }}\n{RIGHT}", "outside"),
        (f"{RIGHT}\nint early = 1;", "outside"),
        (least(f"{GOOD} }} __device__ void more() {{"), "outside"),
        (RIGHT[:-1], "brackets"),
        (least("return min(a & , b);"), "does not parse"),
        (least(GOOD[:-1]), "does not parse"),
        (f"#include <cstdlib>\n{RIGHT}", "#include"),
        (least(f"{GOOD}\n#undef COUNT\n#define COUNT 1"), "#undef"),
        (least(f"{GOOD}\n/**/ # /**/ define COUNT 1"), "#define"),
        (least(f"{GOOD}\n#pragma pack(1)"), "#pragma"),
        (least(f"{GOOD}\n%:define COUNT 1\n;"), "`%:`"),
        (least(f"{GOOD} %> int more() <% return 1;"), "`%>`"),
        (least(f'_Pragma("pack(1)") {GOOD}'), "_Pragma"),
        (least(f"{GOOD} __shfl_done; return 1;"), "another part"),
        (least(f'printf("{PRINTED}"); {GOOD}'), "has the text"),
        (least(f"char text[] = {{53, 0}}; printf(text); {GOOD}"), "may not print"),
        (least(f"char text[] = {{53, 0}}; pri\\\nntf(text); {GOOD}"), "may not print"),
        (least(f"SAY(nullptr); {GOOD}"), "may not print"),
        (least(f"say(); {GOOD}"), "may not print"),
        (least(f"{{ int exit; }} exit(0); {GOOD}"), "may not print or end"),
        (least(f"{{ int fork; }} fork(); {GOOD}"), "`fork`"),
        (least(f"int fork(); fork(); {GOOD}"), "`fork`"),
        (least(f"__builtin_amdgcn_endpgm(); {GOOD}"), "endpgm"),
        (least(f'asm("exit;"); {GOOD}'), "`asm`"),
        (least("static int calls; return calls++ + a + b;"), "`static`"),
        (least("return secret_table[a & b & 1];"), "another part"),
        (least(f"unsigned r;\n{PTX} // portkit: ignore\nreturn r;"), "changes nothing"),
        (least(f"unsigned r;\n// portkit: off\n{PTX}\nreturn r + 0;"), "still cannot be ported"),
    ],
)
def test_a_device_function(tmp_path, answer, said):
    check_refused(tmp_path, answer, said, WITH_HELPERS)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("bad += count != 42;", "", "only the statements with errors"),
        ('bad + errors ? "FAIL" : "PASS"', '"PASS"', "only the statements with errors"),
        ("count = 8;", "count = 8; bad = -1;", "`bad`"),
        ("count = 8;", "count = 8; errors = -1;", "`errors`"),
        ("count = 8;", "count = 8; return 0;", "`return`"),
        ("count = 8;", 'count = 8; puts("PASS");', "has the text"),
        ("count = 8;", "count = 8; if (count < 0)", "only the statements with errors"),
        ("42;", "42; bad = 0;", "only the statements with errors"),
    ],
)
def test_a_function_that_holds_the_test(tmp_path, old, new, said):
    main = ON_THE_HOST[ON_THE_HOST.index("int main") :]
    answer = main.replace("cudaOccupancyMaxActiveClusters(&count, nullptr, nullptr);", "count = 8;").replace(old, new)
    check_refused(tmp_path, answer, said, ON_THE_HOST)


def test_deep_nesting_is_an_ordinary_wrong_answer(tmp_path):
    check_refused(tmp_path, f"{HEAD} {{ return {'(' * 5000}f(a, b){')' * 5000}; }}", "too deeply", PROGRAM)
