"""However deep or long the input, a translation ends with a port or a stated limit, and its work grows with the job."""

import gc
import json
import sys
import tracemalloc

import pytest
from support.porting import make_files, portkit

from portkit.translators.porting.draft import Settings
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request
from portkit.translators.targets import TARGETS

DEEP = 1500
TARGET_NAMES = ["hip", "sycl", "spec"]


def kernel(body, before=""):
    return f"{before}\n__global__ void k(int* x, int* y) {{\nint t = threadIdx.x;\n{body}\n__syncthreads();\n}}\n"


def chain(pattern, count=DEEP):
    return "".join(pattern.format(n=n, next=n + 1) + "\n" for n in reversed(range(count)))


def calls(count):
    last = f"__device__ int f{count}(int v) {{ __syncthreads(); return v + threadIdx.x; }}\n"
    return kernel("y[t] = f0(x[t]);", last + chain("__device__ int f{n}(int v) {{ return f{next}(v); }}", count))


DEEP_INPUTS = {
    "blocks": kernel("{" * DEEP + "y[t] = 1;" + "}" * DEEP),
    "branches": kernel("if (t) {" * DEEP + "__syncthreads();" + "}" * DEEP),
    "loops": kernel("for (int i = 0; i < t; ++i)" * DEEP + "__syncthreads();"),
    "else-if": kernel(chain("if (t == {n}) return; else") + ";"),
    "parentheses": kernel("y[t] = " + "(" * DEEP + "t * warpSize" + ")" * DEEP + ";"),
    "subscripts": kernel("y[t] = " + "x[" * DEEP + "t" + "]" * DEEP + ";"),
    "sum": kernel("y[t] = " + "x[t] * x[t] ^ " * DEEP + "1;"),
    "choices": kernel("y[t] = " + chain("t == {n} ? {n} :") + "0;"),
    "signs": kernel("y[t] = " + "- ~" * DEEP + "t;"),
    "lambdas": kernel("y[t] = " + "[&] { return " * DEEP + "t" + "; }()" * DEEP + ";"),
    "statements": kernel("int v = x[t];\n" + "v = v * v ^ t;\n" * DEEP + "y[t] = v;"),
    "variables": kernel(f"int v{DEEP} = *x;\n" + chain("int v{n} = v{next};") + "if (v0) return;"),
    "constants": kernel("__shared__ int s[c0];", f"const int c{DEEP} = 1;" + chain("const int c{n} = c{next};")),
    "aliases": kernel("T0 v = t; v.sync();", f"typedef int T{DEEP};" + chain("typedef T{next} T{n};")),
    "calls": calls(DEEP),
    "template arguments": kernel("A<" * DEEP + "int" + " >" * DEEP + " a;", "template <class T> struct A { T t; };"),
    "template recursion": kernel("y[t] = A<0>::v;", "template <int N> struct A { static const int v = A<N + 1>::v; };"),
    "classes": "struct A {" * DEEP + "__device__ int f() { return warpSize; }" + "};" * DEEP + kernel("A a;"),
    "namespaces": "namespace a {" * DEEP + kernel("y[t] = 1;") + "}" * DEEP,
    "macro chain": kernel("y[t] = M0;", f"#define M{DEEP} t\n" + chain("#define M{n} M{next}")),
    "macro arguments": kernel("y[t] = " + "M(" * DEEP + "t" + ")" * DEEP + ";", "#define M(a) a"),
    "macro bomb": kernel("#if M0(1)\n#endif\nM0(a)", chain("#define M{n}(x) M{next}(x##x) M{next}(x)", 60)),
    "conditionals": "#if 1\n" * DEEP + kernel("y[t] = warpSize;"),
    "elif": kernel("#if A\n" + chain("y[t] = {n};\n#elif A == {n}") + "#endif"),
    "condition": "#if " + "!(" * DEEP + "1" + ")" * DEEP + "\n#endif\n" + kernel(""),
    "own include": '#include "a.cu"\n' * 50 + kernel(""),
    "ptx scopes": kernel('asm("' + "{" * DEEP + "add.s32 %0, %0, 1;" + "}" * DEEP + '" : "+r"(t));'),
    "ptx constant": kernel('asm("add.s32 %0, %0, ' + "(" * DEEP + "1" + ")" * DEEP + ';" : "+r"(t));'),
    "ptx conditions": kernel("asm(\n" + "#if A\n" * DEEP + '"trap;"\n' + "#endif\n" * DEEP + ");"),
}


def translate(path, target, *options):
    result = portkit("translate", path, "--to", target, "--no-check", "--dry-run", "--json", *options)
    return result.exit_code, [one for one in json.loads(result.stdout)["diagnostics"] if one["severity"] == "error"]


@pytest.mark.parametrize("target", TARGET_NAMES)
@pytest.mark.parametrize("name", DEEP_INPUTS)
@pytest.mark.slow
def test_depth_gives_a_port_or_a_located_error(name, target, tmp_path):
    status, errors = translate(make_files(tmp_path, {"a.cu": DEEP_INPUTS[name]}) / "a.cu", target)
    assert status == bool(errors)
    assert all(error["location"]["path"].endswith("a.cu") for error in errors)


@pytest.mark.parametrize("target", [*TARGET_NAMES, "triton"])
@pytest.mark.parametrize(("depth", "codes"), [(200, []), (1000, ["limit"])])
def test_includes_nest_up_to_the_stated_limit(depth, codes, target, tmp_path):
    headers = {f"h{n}.cuh": f'#pragma once\n#include "h{(n + 1) % depth}.cuh"\n' for n in range(depth)}
    code = '#include "h0.cuh"\n__global__ void k(int* x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }'
    _, errors = translate(make_files(tmp_path, {"a.cu": code, **headers}) / "a.cu", target)
    assert [error["code"] for error in errors] == codes
    assert all("200" in error["message"] and error["location"]["line"] == 2 for error in errors)


def test_a_deep_compilation_database_is_refused_by_name(tmp_path):
    make_files(tmp_path, {"compile_commands.json": "[" * 100_000 + "]" * 100_000})
    result = portkit("translate", tmp_path / "compile_commands.json", "--to", "hip")
    assert result.exit_code == 2 and "is not a compilation database" in result.output


def test_deep_cmake_is_ported(tmp_path):
    text = "project(a CUDA)\n" + "if(A)\n" * DEEP + "if(" + "(" * DEEP + ")" * DEEP + ")\n" + "endif()\n" * DEEP
    make_files(tmp_path / "in", {"CMakeLists.txt": text, "a.cu": kernel("")})
    assert portkit("translate", tmp_path / "in", "--to", "hip").exit_code == 0
    assert (tmp_path / "in-hip/CMakeLists.txt").read_text() == text.replace("CUDA", "HIP")


def port(target, path):
    return TARGETS[target].port(Request((path,)), Placement(path.parent / "out"), Settings())


def lines_run(work):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize("target", ["hip", "sycl"])
def test_work_is_linear_in_the_depth_of_calls(target, tmp_path):
    make_files(tmp_path, {f"{count}.cu": calls(count) for count in (1, 40, 400)})
    port(target, tmp_path / "1.cu")
    small, large = (lines_run(lambda count=count: port(target, tmp_path / f"{count}.cu")) for count in (40, 400))
    assert large < 11 * small


def test_a_tiny_file_costs_the_lifter_little_memory(tmp_path):
    code = "__global__ void k(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }"

    def peak(count):
        folder = make_files(tmp_path / str(count), {f"{n}.cu": code for n in range(count)})
        gc.collect()
        tracemalloc.start()
        try:
            assert len(port("spec", folder).files) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert (peak(7) - peak(2)) / 5 < 200_000
