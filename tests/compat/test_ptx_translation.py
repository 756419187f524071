"""What the PTX translator accepts, refuses and leaves alone. test_recorded.py checks what its code computes."""

import itertools
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.porting import port
from support.ptx_programs import PROGRAMS

from portkit.backends.programs import run_program
from portkit.translators.ptx import instructions, translate_asm
from portkit.translators.ptx.lowering import find_form
from portkit.translators.ptx.statement import parse_statement
from portkit.translators.ptx.syntax import Instruction, parse, tokenize

STATEMENT = re.compile(r'\basm(?: volatile)?\((?:"[^"]*"|[^"()#]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)')
SOURCES = [*PROGRAMS.values(), *(path.read_text() for path in sorted(Path(__file__).parent.glob("programs/*.cu")))]
STATEMENTS = [statement for source in SOURCES for statement in STATEMENT.findall(source)]
# No recorded program has these.
COMPARED_WITH_INTRINSICS = {("vset2", "dsss"), ("vset4", "dsss")}


def codes(port, severity):
    return [problem.code for problem in port.problems if problem.severity == severity]


def test_every_row_of_the_table_is_run_by_some_program():
    run = {
        find_form(item)[0]
        for statement in STATEMENTS
        for item in parse(tokenize(parse_statement(statement).template))
        if isinstance(item, Instruction) and item.opcode != "bra"
    }
    left = {(form.opcode, form.operands) for form in instructions.FORMS if form not in run}
    ends_the_program = {("trap", ""), ("brkpt", "")}
    gone_since_volta = {("shfl", "psss"), ("vote", "ds")}
    has_a_cache_policy = {("cp", "aas_"), ("cp", "aass_")}
    has_a_stringified_operand = {("lop3", "dssss")}
    assert left - COMPARED_WITH_INTRINSICS <= (
        ends_the_program | gone_since_volta | has_a_cache_policy | has_a_stringified_operand
    )


@pytest.mark.needs("hip")
def test_vset_agrees_with_the_intrinsics_that_the_census_records(tmp_path):
    checks = [
        f'asm("vset{lanes}.{kind}32.{kind}32.{test}{add} %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c));\n'
        f"want = __vset{test}{kind * (test not in ('eq', 'ne'))}{lanes}(a, b);\n"
        f"atomicAdd(right, d == {'c + __popc(want)' if add else 'want'});\n"
        for lanes, kind, test, add in itertools.product(
            (2, 4), "us", ("eq", "ne", "lt", "le", "gt", "ge"), ("", ".add")
        )
    ]
    code = f"""
        #include <cstdio>
        __global__ void compare(int* right) {{
          const unsigned words[] = {{0, ~0u, 0x7f80ff01, 0x80007fff, 0x7f800001, 0x01ff807f, 0x7fff8000, 0x80008000}};
          unsigned a = words[threadIdx.x % 8], b = words[threadIdx.x / 8], c = 0xfffffffe - threadIdx.x, d, want;
          {"".join(checks)}
        }}
        int main() {{
          int* right;
          cudaMallocManaged(&right, 4), *right = 0;
          compare<<<1, 64>>>(right);
          cudaDeviceSynchronize(), printf("%d", *right);
        }}
    """
    assert run_program([port(tmp_path, code).path]).stdout == str(64 * len(checks))


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        (
            'asm("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" :: "r"(to), "l"(from), "l"(policy))',
            'asm("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(to), "l"(from))',
        ),
        (
            'asm("shfl.down.b32 %0, %1, 1, 31;" : "=r"(x) : "r"(y))',
            'asm("shfl.sync.down.b32 %0, %1, 1, 31, -1;" : "=r"(x) : "r"(y))',
        ),
        (
            '__asm__ __volatile__ ("st.global .u8 [%[to]]," /* ) */ " %[what];" :: [what] "r"(x) [to] "l"(p))',
            'asm("st.global.u8 [%1], %0;" :: "r"(x), "l"(p))',
        ),
    ],
)
def test_spellings_of_one_instruction_get_one_port(spelling, plain):
    assert translate_asm(spelling).code == translate_asm(plain).code is not None


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0}, %1, %1, p, 1, 1, 0, 0;"', "wgmma"),
        ('"wgmma.fence.sync.aligned;"', "wgmma"),
        ('"tcgen05.alloc.cta_group::1.sync.aligned.b32 [%0], 32;"', "wgmma"),
        ('"cp.async.bulk.tensor.2d.shared::cluster.global [%0], [%1, {%0, %0}], [%0];"', "tma"),
        ('"barrier.cluster.arrive;"', "cluster"),
        ('"mov.u32 %0, %%cluster_ctarank;"', "cluster"),
        ('"ld.shared::cluster.u32 %0, [%1];"', "cluster"),
        ('"bar.sync 1, 64;"', "named-barrier"),
        ('"bar.sync 0, 64;"', "named-barrier"),
        ('"bar.sync %1;"', "named-barrier"),
        ('"bar.arrive 0, 64;"', "named-barrier"),
        ('"mbarrier.init.shared.b64 [%1], 4;"', "named-barrier"),
        ('"frobnicate.u32 %0, %1;"', "ptx-unknown"),
        ('"add.u32 %0, %1;"', "ptx-unknown"),
        ('"add.sat.u32 %0, %1, %1;"', "ptx-unknown"),
        ('"min.xorsign.abs.f32 %0, %1, %1;"', "ptx-unknown"),
        ('"fma.rz.f64 %0, %1, %1, %1;"', "ptx-unknown"),
        ('"vadd4.u32.u32.u32 %0.b0, %1.b3210, %1, %1;"', "ptx-syntax"),
        ('"ld.param.u32 %0, [%1];"', "ptx-unknown"),
        ('"mov.u32 %0, %%nsmid;"', "ptx-unknown"),
        ('"bra ELSEWHERE;"', "ptx-unknown"),
        ('"exit;"', "ptx-unknown"),
        ('"{ .shared .b32 word; }"', "ptx-unknown"),
        ('"@p add.u32 %0, %1, 1;"', "ptx-split"),
        ('"{ .reg .u32 t;"', "ptx-split"),
        ('"}"', "ptx-split"),
        ('"ld.global." TYPE " %0, [%1];"', "ptx-macro"),
        ('#op ".u32 %0, %1, %1;"', "ptx-macro"),
        ('"add.u32 %0, %1, %7;"', "ptx-syntax"),
        ('"add.u32 %1, %0, %0;"', "ptx-syntax"),
        ('"add.u32 %0, %1, (1;"', "ptx-syntax"),
        ('"add.u32 %0, %1, 1"', "ptx-syntax"),
    ],
)
def test_what_has_no_port_is_an_error(text, code):
    port = translate_asm(f'asm volatile({text} : "=r"(x) : "r"(y))')
    assert port.code is None
    assert codes(port, "error") == [code]
    assert port.problems[0].help


def test_an_operand_that_nvcc_evaluates_twice_is_refused():
    assert codes(translate_asm('asm("add.u32 %0, %0, 1;" : "+r"(*next++))'), "error") == ["ptx-unknown"]


@pytest.mark.parametrize(
    "statement",
    [
        'asm("pause")',
        'asm("symbol.v2")',
        'asm volatile("" ::: "memory")',
        'asm volatile("" : "+r,m"(value) :: "memory")',
        'asm volatile("rdtsc" : "=a"(low), "=d"(high))',
        'asm volatile("lock; xaddl %0, %1;" : "+r"(x), "+m"(*p))',
        'asm volatile("movl %1, %0; bswap %0;" : "=r"(x) : "r"(y))',
        'asm volatile("cnt v0.8b, v0.8b")',
        'asm volatile("v_dot2_f32_f16 %0, %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b))',
        'asm volatile("s_waitcnt lgkmcnt(0);")',
    ],
)
def test_other_assembly_is_left_alone(statement):
    port = translate_asm(statement)
    assert (port.code, port.headers, port.problems) == (statement, (), ())


@pytest.mark.parametrize(
    ("text", "severity", "code"),
    [
        ("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %0}, {%1}, {%1}, {%0, %0};", "note", "slow-port"),
        ("cp.async.ca.shared.global [%0], [%1], 4;", "note", "slow-port"),
        ("addc.u32 %0, %1, 0;", "note", "slow-port"),
        ("mov.u32 %0, %%smid;", "warning", "device-specific"),
    ],
)
def test_a_port_that_is_slow_or_tied_to_the_chip_says_so(text, severity, code):
    port = translate_asm(f'asm("{text}" : "+r"(x) : "r"(y))')
    assert port.code is not None
    assert codes(port, severity) == [code]


@pytest.mark.parametrize("line_break", ["\n  ", "\r\n\t", " \\\n  ", "\\\r\n"])
@pytest.mark.parametrize("text", ["mov.b32 %0, %1;", "{ .reg .b32 t; not.b32 t, %1; not.b32 %0, t; }"])
def test_line_breaks_are_kept(text, line_break):
    port = translate_asm(line_break.join(["asm(", f'"{text}"', ': "=r"(x)', ': "r"(f(\', \', "a, b"))', ")"]))
    assert port.code.count(line_break.lstrip(" ")) == port.code.count("\n") == 4
    assert "f(', ', \"a, b\")" in port.code


def check_outcome(text):
    port = translate_asm(text)
    assert (port.code is None) == bool(codes(port, "error"))


PIECES = [*'{}()[]<>,;:|!@%-+#"\\\n', "%0", "%9", ".reg ", ".b32 ", "0f7F800000", "0d7FF8000000000000", "1e999", "_"]
PIECES += ["/*", "//", "\n#if A\n", "\n#else\n", "\n#endif\n", 'R"(', "é", "²", "9" * 5000, "L:", "bra L;"]


@settings(max_examples=600, deadline=None, derandomize=True)
@given(
    st.sampled_from(STATEMENTS[::25] + STATEMENTS[-110:]),
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 6), st.sampled_from(["", *PIECES])), max_size=4),
)
def test_a_damaged_statement_is_ported_or_refused(text, changes):
    for where, removed, inserted in changes:
        start = where * len(text) // 1000
        text = text[:start] + inserted + text[start + removed :]
    check_outcome(text)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text())
def test_any_text_is_ported_or_refused(text):
    check_outcome(text)
    check_outcome(f'asm("add.u32 {text}")')


@pytest.mark.parametrize("piece", ["{", "(", "-", "/*", "a.", "add.u32 %0, %0, 1;", '" "', '"\n"', " ", "@", "1"])
def test_a_huge_statement_needs_no_recursion_or_backtracking(piece):
    check_outcome(f'asm("mov.u32 %0, 1; {piece * 5000}" : "=r"(x))')
    check_outcome(f'asm("mov.u32 %0, {piece * 5000};" : "=r"(x))')
