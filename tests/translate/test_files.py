"""Files as people save them, whole projects, and what is and is not overwritten."""

import codecs
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support.porting import make_files, port, snapshot, translate

CUDA = '// café: cudaFree\n#include <cuda_runtime.h>\n#define GO(p) \\\n  cudaFree(p)\nauto s = R"(cudaFree ")";\t \n'
HIP = CUDA.replace("<cuda_runtime", "<hip/hip_runtime").replace("cudaFree(p)", "hipFree(p)")
SAVED_AS = {
    "utf-8": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: text.encode("latin-1"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "syntax-error": lambda text: f"{text} }} ) int ( {{ 'x /* ".encode(),
    "empty": lambda text: b"",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_untouched_text_keeps_its_bytes(tmp_path, form):
    make_files(tmp_path, {"my dir/a b.cu": SAVED_AS[form](CUDA)})
    assert translate(tmp_path / "my dir/a b.cu").exit_code == 0
    assert (tmp_path / "my dir/a b.hip").read_bytes() == SAVED_AS[form](HIP)


def test_added_lines_follow_the_bom_and_use_the_files_line_ends(tmp_path):
    ported = port(tmp_path, b"\xef\xbb\xbf// top\r\nint x;\r\n")
    assert ported.path.read_bytes() == b"\xef\xbb\xbf// top\r\n#include <hip/hip_runtime.h>\r\nint x;\r\n"


def test_bad_files_are_refused_by_name_and_the_others_go_on(tmp_path):
    root = make_files(tmp_path / "in", {"binary.cu": b"\x7fELF\0\1\2", "big.cu": b" " * 1_100_000, "good.cu": CUDA})
    os.mkfifo(root / "pipe.cu")
    (root / "loop").symlink_to(".")
    (root / "self.cu").symlink_to("self.cu")
    result = translate(root, "-o", tmp_path / "out", "--max-size", 1, "--json")
    refused = {Path(one["location"]["path"]).name for one in json.loads(result.stdout)["diagnostics"]}
    assert (result.exit_code, refused) == (2, {"binary.cu", "big.cu", "pipe.cu"})
    assert (tmp_path / "out/loop/good.cu").read_text() == HIP


def test_an_edited_port_is_replaced_only_when_asked(tmp_path):
    source, output = make_files(tmp_path, {"a.cu": CUDA}) / "a.cu", tmp_path / "a.hip"
    translate(source)
    source.write_text(CUDA + "int y;\n")
    assert (translate(source).exit_code, output.read_text()) == (0, HIP + "int y;\n")
    output.write_text("mine")
    assert (translate(source).exit_code, output.read_text()) == (2, "mine")
    assert (translate(source, "--force").exit_code, output.read_text()) == (0, HIP + "int y;\n")


def test_no_output_takes_the_place_of_an_input(tmp_path):
    before = snapshot(make_files(tmp_path, {"a.cu": CUDA}))
    assert translate(tmp_path, "-o", tmp_path, "--force").exit_code == 2
    assert translate(tmp_path / "a.cu", "-o", tmp_path / "a.cu", "--force").exit_code == 2
    assert translate(tmp_path / "a.cu", "--dry-run", "--html", tmp_path / "a.cu").exit_code == 2
    assert snapshot(tmp_path) == before


def test_in_place_keeps_every_earlier_version_and_the_mode(tmp_path):
    source = make_files(tmp_path, {"a.cu": CUDA}) / "a.cu"
    source.chmod(0o640)
    translate(source, "-inplace")
    translate(source, "--in-place")
    source.write_text(HIP + "cudaError_t e;\n")
    translate(tmp_path, "--in-place")
    expected = {"a.cu": HIP + "hipError_t e;\n", "a.cu.prehip": CUDA, "a.cu.prehip.1": HIP + "cudaError_t e;\n"}
    assert {name: data.decode() for name, data in snapshot(tmp_path).items()} == expected
    assert source.stat().st_mode & 0o777 == 0o640


def test_headers_ported_beside_their_originals_get_other_names(tmp_path):
    files = {
        "a.cu": '#include "outer.h"\n#include "plain.h"\n',
        "outer.h": '#include "inner.cuh"\n',
        "plain.h": "int x;",
    }
    before = snapshot(make_files(tmp_path, files | {"inner.cuh": '#include "outer.h"\ncudaStream_t s;\n'}))
    translate(tmp_path / "a.cu")
    written = {name: data.decode() for name, data in snapshot(tmp_path).items() if before.get(name) != data}
    del written[".portkit-written.json"]
    assert written == {
        "a.hip": '#include <hip/hip_runtime.h>\n#include "outer.hip.h"\n#include "plain.h"\n',
        "outer.hip.h": '#include "inner.hip.cuh"\n',
        "inner.hip.cuh": '#include "outer.hip.h"\nhipStream_t s;\n',
    }


def test_headers_from_anywhere_stay_inside_the_output_and_apart(tmp_path):
    files = {"src/a.cu": '#include "../x/u.h"\n#include <x/u.h>\n', "x/u.h": "first", "inc/x/u.h": "second"}
    translate(make_files(tmp_path, files) / "src/a.cu", "-I", tmp_path / "inc", "-o", tmp_path / "out")
    included = [line.split('"')[1] for line in (tmp_path / "out/a.hip").read_text().splitlines() if '"' in line]
    assert [snapshot(tmp_path / "out")[name] for name in included] == [b"first", b"second"]


def test_a_second_pass_changes_nothing(tmp_path):
    shutil.copytree(Path(__file__).parent / "cases", tmp_path / "in")
    extra = "#define G(a, b) a##b\n#ifdef __CUDACC__\nint w = G(cuda, FreeHost)(0);\n#endif\n#include <cublas_v2.h>\n"
    make_files(tmp_path / "in", {"sub/extra.cu": extra, "sub/alone.cuh": "int lanes() { return warpSize; }"})
    assert translate(tmp_path / "in", "-o", tmp_path / "once").exit_code == 0
    assert translate(tmp_path / "once", "-o", tmp_path / "twice").exit_code == 0
    assert snapshot(tmp_path / "twice") == snapshot(tmp_path / "once")


def test_a_second_pass_over_the_idioms_changes_nothing(tmp_path):
    assert translate(Path(__file__).parent / "idioms", "-o", tmp_path / "once").exit_code == 0
    assert translate(tmp_path / "once", "-o", tmp_path / "twice").exit_code == 0
    once, twice = snapshot(tmp_path / "once"), snapshot(tmp_path / "twice")
    assert [name for name in once if name[0] != "." and once[name] != twice[name]] == []


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_comment_in_ptx_ends_with_its_line(tmp_path, newline):
    code = '__device__ void f(int& x) {\n  asm(R"(// First.\n  neg.s32 %0, %0;)" : "+r"(x));\n}\n'
    assert "neg" in port(tmp_path, code.replace("\n", newline).encode()).text


def test_hip_and_nvidia_only_code_are_left_alone(tmp_path):
    files = {
        "native.cu": "#include <hip/hip_runtime.h>\n__device__ int f() { return warpSize + __shfl(1, 0); }\n",
        "pick.h": '#if defined(__CUDACC__)\n#include "nv.h"\ncudaError_t e;\n'
        "#elif defined(__HIPCC__)\nint w = warpSize;\n#endif\n",
        "nv.h": "#include <cutensor.h>\ncudaStream_t s;\n",
    }
    result = translate(make_files(tmp_path, files), "--diff")
    assert (result.exit_code, result.stdout) == (0, "")


def test_compile_commands_give_each_file_its_flags(tmp_path):
    entry = {
        "directory": str(tmp_path / "p/build"),
        "file": "../src/a.cpp",
        "command": "nvcc -x cu -I '../my inc' -DTMA a",
    }
    files = {
        "src/a.cpp": "#include <u.h>\n",
        "my inc/u.h": "#ifdef TMA\nCUtensorMap m;\n#endif\n",
        "src/unlisted.cu": "",
    }
    make_files(tmp_path / "p", files | {"build/compile_commands.json": json.dumps([entry])})
    report = json.loads(translate(tmp_path / "p/build/compile_commands.json", "-o", tmp_path / "o", "--json").stdout)
    assert [Path(file["source"]).name for file in report["files"]] == ["a.cpp", "u.h"]
    assert [one["code"] for one in report["diagnostics"]] == ["tma"]
    assert (tmp_path / "o/a.cpp").read_text().startswith("#include <hip/hip_runtime.h>\n")


@pytest.mark.parametrize("text", ["", "{", "[{}]", "[1]", '{"file": 1}'])
def test_a_broken_database_is_an_input_error(tmp_path, text):
    result = translate(make_files(tmp_path, {"compile_commands.json": text, "a.cu": ""}), "--dry-run")
    assert result.exit_code == 2
    assert "is not a compilation database" in result.stderr


def test_cmake_settings_and_pytorch_headers(tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(demo LANGUAGES CXX CUDA)  # needs CUDA (12)
        set(CMAKE_CUDA_ARCHITECTURES 80 90)
        set(CMAKE_CUDA_STANDARD 17)
        find_package(CUDAToolkit REQUIRED)
        add_executable(demo a.cu)
        target_compile_options(demo PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-rdc=true>)
        target_link_libraries(demo CUDA::cudart_static CUDA::cublas)
    """
    code = "#include <ATen/cuda/CUDAContext.h>\n#include <c10/cuda/CUDAGuard.h>\nat::cuda::CUDAStream s;\n"
    translate(make_files(tmp_path / "in", {"CMakeLists.txt": lists, "a.cpp": code}), "-o", tmp_path / "out")
    assert (tmp_path / "out/a.cpp").read_text() == code.replace("cuda/CUDA", "hip/HIP")
    assert (tmp_path / "out/CMakeLists.txt").read_text().splitlines() == [
        "cmake_minimum_required(VERSION 3.21)",
        "project(demo LANGUAGES CXX HIP)  # needs CUDA (12)",
        "set(CMAKE_HIP_ARCHITECTURES gfx942 )",
        "set(CMAKE_HIP_STANDARD 17)",
        "find_package(hip REQUIRED)",
        'file(GLOB_RECURSE PORTKIT_HIP_SOURCES "${PROJECT_SOURCE_DIR}/*.cu")',
        "set_source_files_properties(${PORTKIT_HIP_SOURCES} PROPERTIES LANGUAGE HIP)",
        "add_compile_options($<$<COMPILE_LANGUAGE:HIP>:-fno-strict-aliasing>)",
        "add_executable(demo a.cu)",
        "target_compile_options(demo PRIVATE $<$<COMPILE_LANGUAGE:HIP>:-fgpu-rdc>)",
        "target_link_options(demo PUBLIC $<$<LINK_LANGUAGE:HIP>:-fgpu-rdc>)",
        "find_package(hipblas REQUIRED)",
        "target_link_libraries(demo hip::host roc::hipblas)",
    ]


def test_hipify_perls_flags(tmp_path):
    code = "cudaError_t e = cudaFree(0);\n"
    root = make_files(tmp_path / "in", dict.fromkeys(("a.h", "skip.h", "third/b.h"), code))
    before = snapshot(tmp_path)
    assert "cudaFree -> hipFree" in translate(root, "-examine").stderr
    assert "cudaFree -> hipFree" in translate(root, "-no-output", "-print-stats", "-quiet-warnings").stderr
    assert translate(root / "a.h", "-o", "-").stdout == "hipError_t e = hipFree(0);\n"
    assert snapshot(tmp_path) == before
    translate(root / "a.h", f"-o={tmp_path / 'named.h'}")
    assert (tmp_path / "named.h").read_text() == "hipError_t e = hipFree(0);\n"
    translate(root, "-inplace", f"-exclude-dirs={root / 'third'}", "-exclude-files=x.h,skip.h", "-whitelist=cudaFree")
    assert [(root / name).read_text() for name in ("skip.h", "third/b.h")] == [code, code]
    assert (root / "a.h").read_text() == "hipError_t e = cudaFree(0);\n"


def test_the_diff_applies(tmp_path, monkeypatch):
    monkeypatch.chdir(make_files(tmp_path, {"a.cu": CUDA.rstrip().encode("latin-1")}))
    subprocess.run(["patch", "a.cu"], input=translate("a.cu", "--diff").stdout_bytes, check=True, capture_output=True)
    assert snapshot(tmp_path) == {"a.cu": HIP.rstrip().encode("latin-1")}


def test_sarif_and_html_hold_the_diagnostic_and_escape_the_source(tmp_path, monkeypatch):
    line = 'auto s = "</td><script>\xe9</script>"; CUtensorMap m;'
    monkeypatch.chdir(make_files(tmp_path, {"a b.cu": f"\n\n{line}".encode("latin-1")}))
    translate("a b.cu", "--dry-run", "--sarif", "r.sarif", "--html", "r.html")
    [result] = json.loads(Path("r.sarif").read_text())["runs"][0]["results"]
    column = line.index("CUtensorMap") + 1
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b.cu"},
        "region": {"startLine": 3, "startColumn": column, "endColumn": column + len("CUtensorMap")},
    }
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), text.append
    parser.feed(Path("r.html").read_text())
    assert "script" not in tags
    assert line in "".join(text)
    assert "error[tma]" in "".join(text)


@pytest.mark.parametrize("options", [["--in-place"], []])
def test_headers_outside_the_input_folder_are_never_written(tmp_path, options):
    library = {"lib/gpu.h": '#include "plain.h"\ncudaError_t e;\n', "lib/plain.h": "int x;\n"}
    make_files(tmp_path, library | {"src/a.cpp": "#include <gpu.h>\n"})
    before = snapshot(tmp_path / "lib")
    translate(tmp_path / "src/a.cpp", "-I", tmp_path / "lib", *options)
    assert snapshot(tmp_path / "lib") == before
    port = tmp_path / "src" / ("a.cpp" if options else "a.hip.cpp")
    assert subprocess.check_output(["cpp", "-P", port], text=True).split() == ["int", "x;", "hipError_t", "e;"]


def test_cuda_added_to_a_port_is_ported_and_portkits_headers_are_not(tmp_path):
    source = make_files(tmp_path, {"a.cu": "__device__ int f() { return warpSize; }\n"}) / "a.cu"
    translate(tmp_path, "--in-place")
    before = snapshot(tmp_path)
    source.write_text(source.read_text() + "void g() { cudaFree(0); }\n")
    assert translate(tmp_path, "--in-place").exit_code == 0
    assert source.read_bytes() == before["a.cu"] + b"void g() { hipFree(0); }\n"
    assert {name for name, data in snapshot(tmp_path).items() if before.get(name) != data} == {"a.cu", "a.cu.prehip.1"}


def test_only_cuda_gets_cudas_min_and_max(tmp_path):
    code = "int f(int a) { return max(a, 1); }\n"
    translate(make_files(tmp_path / "in", {"host.cpp": code, "gpu.cu": code}), "-o", tmp_path / "out")
    assert (tmp_path / "out/host.cpp").read_text() == code
    assert '#include "portkit_headers/portkit_min_max' in (tmp_path / "out/gpu.cu").read_text()
