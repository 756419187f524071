"""What the frontend says of names, calls and values."""

import pytest

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import callee_word
from portkit.translators.frontend.leaders import leader_at
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.uniformity import Variation


def analysed(text):
    source = Source(text)
    program = Program(Preprocessor([source], (), lambda *_: ()), {source: [source]})
    program.read(source, {}, on_device=True)
    return Analysis(program), source


def probes(text):
    """Each call of `probe`, with the analysis and the function that holds it."""
    analysis, source = analysed(text)
    functions = analysis.program.functions(source)
    assert not any(each.head.stuck or each.body.stuck for each in functions)
    return [
        (analysis, each, call) for each in functions for call in each.find(syntax.Call) if callee_word(call) == "probe"
    ]


def kernel(body, before=""):
    return f"{before}\n__global__ void k(int* p, int n) {{ {body} }}"


U, UNKNOWN, WARP, LANE = Variation
SHOW = "__device__ void show(int v) { probe(v); }"
VARIATIONS = [
    (U, kernel("int tid = blockIdx.x * n; probe(tid);")),
    (U, kernel("for (int i = 0; i < n; i += 2) probe(i + p[i]);")),
    (U, kernel("int v = threadIdx.x; v = n; probe(v);")),
    (U, kernel("__shared__ int s; if (threadIdx.x == 0) s = p[threadIdx.x]; __syncthreads(); probe(s);")),
    (U, kernel("probe(__syncthreads_or(threadIdx.x));")),
    (U, kernel("int2 v; v.x = threadIdx.x; v.y = n; probe(v.y);")),
    (U, kernel("show(n); show(3);", "__device__ void show(int tid) { probe(tid); }")),
    (U, kernel("probe(second(threadIdx.x, n));", "__device__ int second(int a, int b) { p(threadIdx); return b; }")),
    (WARP, kernel("probe(threadIdx.x / 32);")),
    (WARP, kernel("probe(threadIdx.x < 64);")),
    (WARP, kernel("probe(__any_sync(~0u, p[threadIdx.x]));")),
    (WARP, kernel("show(threadIdx.x);", "__device__ void show(int v) { probe(v >> 5); }")),
    (LANE, kernel("probe(threadIdx.x < 16);")),
    (LANE, kernel("probe(atomicAdd(p, 1));")),
    (LANE, kernel("probe(ME);", "#define ME threadIdx.x")),
    (LANE, kernel("show(n); show(threadIdx.x);", SHOW)),
    (LANE, kernel("hand(threadIdx.x);", f"{SHOW} __device__ void hand(int w) {{ show(w + 1); }}")),
    (LANE, kernel("int v = 0; if (threadIdx.x) v = 1; probe(v);")),
    (LANE, kernel("int v = 0, w = 0; for (int i = 0; i < n; ++i) { probe(w); w = v; v = threadIdx.x; }")),
    (LANE, kernel("int i = 0; while (p[i] < threadIdx.x) ++i; probe(i);")),
    (LANE, kernel("for (int i = 0; i < n; i += threadIdx.x) probe(i);")),
    (LANE, kernel("for (int i = 0; i < n; ++i) { probe(i); i += threadIdx.x; }")),
    (LANE, kernel("int v = 0; set(v); probe(v);", "__device__ void set(int& to) { to = threadIdx.x; }")),
    (LANE, kernel("int v = 0; int* q = &v; *q = threadIdx.x; probe(v);")),
    (LANE, kernel("int v = 0; int& r = v; r = threadIdx.x; probe(v);")),
    (LANE, kernel("int v = 0; [&] { v = threadIdx.x; }(); probe(v);")),
    (LANE, kernel('int v = 0; asm("mov.u32 %0, %%laneid;" : "=r"(v)); probe(v);')),
    (LANE, kernel("int a[2] = {0, 0}; a[n] = threadIdx.x; probe(a[0]);")),
    (LANE, kernel("__shared__ int s[32]; probe(s[threadIdx.x]);")),
    (LANE, kernel("S s; probe(s.me);", "struct S { int me; __device__ S() : me(threadIdx.x) {} };")),
    (UNKNOWN, SHOW),
    (UNKNOWN, kernel("probe(from_elsewhere());")),
]


@pytest.mark.parametrize(("expected", "text"), VARIATIONS, ids=range(len(VARIATIONS)))
def test_variation_follows_values_and_not_names(expected, text):
    [(analysis, function, call)] = probes(text)
    assert analysis.uniformity.of(function, call.arguments[0]) is expected


LEADERS = [
    ("0", kernel("if (threadIdx.x == 0) probe();")),
    ("0", kernel("int me = threadIdx.x; if (me) return; probe();")),
    ("0", kernel("if (!threadIdx.x) lock();", "__device__ void lock() { probe(); }")),
    ("0", kernel("if (threadIdx.x == 0 && threadIdx.y == 0) probe();")),
    ("0", kernel("if (threadIdx.x == 0) probe();") + "void f() { k<<<dim3(2, 2), dim3(8, 1)>>>(0, 0); }"),
    (None, kernel("if (threadIdx.x == 0) probe();") + "void f() { dim3 b(8, 8); k<<<1, b>>>(0, 0); }"),
    (None, kernel("lock(p[threadIdx.y]);", "__device__ void lock(int) { if (threadIdx.x == 0) probe(); }")),
    (None, kernel("if (threadIdx.x % 32 == 0) probe();")),
    (None, kernel("if (!threadIdx.x) lock(); lock();", "__device__ void lock() { probe(); }")),
]


@pytest.mark.parametrize(("expected", "text"), LEADERS, ids=range(len(LEADERS)))
def test_one_thread_of_a_block_is_told_from_several(expected, text):
    [(analysis, function, call)] = probes(text)
    assert leader_at(analysis, function, call) == expected


def test_a_name_means_what_is_in_scope():
    analysis, source = analysed(
        """
        namespace n { int x; int f() { return x; } }
        struct S { int x; int g(); };
        int S::g() { return x; }
        int h(int a) { { int b, x; a = x; } return max(a, x, 1) + n::x; }
        """
    )
    meanings = [analysis.meanings.of(analysis.program.uses(source, token)[0]) for token in source.find(["x"])]
    homes = [
        "local" if each.is_local else [one.owner.name if one.owner else one.namespaces[0] for one in each.declarations]
        for each in meanings
    ]
    assert homes == [["n"], ["n"], ["S"], ["S"], "local", "local", [], ["n"]]


def test_a_token_of_a_macro_is_found_in_each_use_and_each_branch():
    analysis, source = analysed(
        "#define TWICE(e) (e + e + one)\nint f(int a) {\n#if 1\nreturn TWICE(a);\n#else\nreturn TWICE(2);\n#endif\n}"
    )
    program = analysis.program
    [one], [_, argument] = source.find(["one"]), source.find(["a"])
    assert [program.locate(use).line for use in program.uses(source, one)] == [4, 6]
    assert [program.origin(use) for use in program.uses(source, argument)] == [(source, argument)] * 2


def test_kernels_use_only_what_they_can_reach():
    analysis, source = analysed(
        kernel(
            "A a; a.get(); near();",
            """__device__ void far() {} __device__ void near() { far(); } __device__ void idle() { near(); }
            struct A { __device__ void get() {} }; struct B { __device__ void get() {} };""",
        )
    )
    used = filter(analysis.is_used_by_kernels, analysis.program.functions(source))
    assert sorted((each.owner or each).name for each in used) == ["A", "far", "k", "near"]
