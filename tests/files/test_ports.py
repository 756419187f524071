"""What `translate` reads, writes and leaves alone."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.disks import full_disk, stopped_copies
from support.porting import make_files, portkit, snapshot, translate

from portkit.support.atomic import replace_file
from portkit.translators.project import in_place
from portkit.translators.project.record import Record

CUDA, HIP = "#include <cuda_runtime.h>\ncudaError_t e;\n", "#include <hip/hip_runtime.h>\nhipError_t e;\n"
WARPS = "__device__ int lanes() { return warpSize; }\n"
RECORD = ".portkit-written.json"


def mode(path):
    return os.stat(path).st_mode & 0o777


def names(folder):
    return set(snapshot(Path(folder))) - {RECORD}


def git(*words):
    subprocess.run(["git", *words], check=True, capture_output=True)


@pytest.mark.parametrize("output", [".", "alias", "proj/.."])
def test_a_mirror_never_lands_in_its_input(here, output):
    before = snapshot(make_files(here, {"proj/a.cu": f"// outer\n{CUDA}", "proj/proj/a.cu": f"// inner\n{CUDA}"}))
    Path("alias").symlink_to(".")
    result = translate("proj", "-o", output, "--force")
    assert (result.exit_code, snapshot(here)) == (2, before)
    assert "--force" not in result.stderr


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_force_does_not_reach_an_input_by_another_name(here, link):
    make_files(here, {"p/a.cu": CUDA, "p/b.cu": f"// b\n{CUDA}", "out/other": ""})
    link(here / "p/b.cu", "out/a.cu")
    before = snapshot(here)
    result = translate("p", "-o", "out", "--force")
    assert (result.exit_code, snapshot(here)) == (2, before)
    assert "out/a.cu is the input p/b.cu" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "-o a.cu b.cu",
        "--html a.cu b.cu",
        "--sarif empty.cu b.cu",
        "--html Makefile b.cu",
        "--html link.html b.cu",
        "--sarif compile_commands.json -p compile_commands.json b.cu",
        "--html b.hip b.cu",
        "--html r --sarif r b.cu",
        f"--sarif {RECORD} b.cu",
        "p p-hip",
        "p -o p/sub",
        "q --html q/index.html",
    ],
)
def test_an_input_that_is_given_as_an_output_is_not_lost(here, words):
    files = dict.fromkeys(
        ["a.cu", "p/a.cu", "p-hip/a.cu", "p/sub/a.cu", "q/a.cu", "q/index.html", "Makefile"], f"// mine\n{CUDA}"
    )
    make_files(here, files | {"b.cu": CUDA, "empty.cu": "", "compile_commands.json": "[]"})
    Path("link.html").symlink_to("a.cu")
    before = snapshot(here)
    for force in ([], ["--force"]):
        result = translate(*words.split(), *force)
        assert (result.exit_code, snapshot(here)) == (2, before)
        assert "--force" not in result.stderr


def test_a_rerun_replaces_its_own_outputs_even_inside_the_input(here):
    words = ".", "-o", "out", "--html", "r.html", "--sarif", "r.sarif"
    for text in (CUDA, f"{CUDA}CUtensorMap m;\n"):
        make_files(here, {"a.cu": text})
        assert translate(*words).exit_code == (text != CUDA)
    assert (names("out"), Path("out/a.cu").read_text()) == ({"a.cu"}, f"{HIP}CUtensorMap m;\n")
    assert "error[tma]" in Path("r.html").read_text()
    assert len(json.loads(Path("r.sarif").read_text())["runs"][0]["results"]) == 1


def test_a_glob_that_now_takes_in_the_ports_replaces_them_all_the_same(here):
    for header, folder in (("cudaError_t e;\n", "p"), ("cudaError_t f;\n", "p"), ("cudaError_t f;\n", "once")):
        make_files(here / folder, {"a.cu": f'#include "u.cuh"\n{WARPS}', "u.cuh": header})
        assert translate(*sorted(Path(folder).glob("[!.]*"))).exit_code == 0
    assert snapshot(here / "p") == snapshot(here / "once")


def test_a_link_in_the_output_does_not_lead_a_port_out_of_it(here):
    make_files(here, {"p/sub/a.cu": CUDA, "out/other": "", "elsewhere/other": ""})
    Path("out/sub").symlink_to("../elsewhere")
    assert (translate("p", "-o", "out", "--force").exit_code, names("elsewhere")) == (2, {"other"})


def test_a_mirror_leaves_out_what_git_ignores_and_says_so(here):
    files = dict.fromkeys(["p/.env", "p/.venv/x.cu", "p/sub/a.o", "p/sub/keep.o"], "")
    rules = {"p/.gitignore": ".env\n.venv/\n*.o\nconfig.h\n", "p/sub/.gitignore": b"!keep.o\r\n"}
    make_files(here, files | rules | {"p/a.cu": '#include "config.h"\n', "p/config.h": CUDA})
    result = translate("p")
    assert names("p-hip") == {".gitignore", "a.cu", "config.h", "sub/.gitignore", "sub/keep.o"}
    assert (result.exit_code, Path("p-hip/config.h").read_text()) == (0, HIP)
    assert ".env, .venv/" in result.stderr
    translate("p", "-o", "all", "--include-ignored")
    assert names("all") == names("p")


def test_a_repositorys_rules_hold_but_not_for_what_it_tracks_or_what_was_asked_for(here):
    files = dict.fromkeys(["p/a.cu", "p/gen_tracked.cu", "p/gen_loose.cu", "p/secret", "p/module/b.cu"], CUDA)
    files |= dict.fromkeys(["p/module/gen_b.cu", "p/module/own", "build/dep/a.cu", "build/dep/own"], CUDA)
    make_files(
        here, files | {".gitignore": "gen_*\nbuild/\n", "p/module/.gitignore": "own", "build/dep/.gitignore": "own"}
    )
    git("init")
    git("init", "p/module")
    git("add", "--force", "p/gen_tracked.cu")
    make_files(here, {".git/info/exclude": "secret"})
    translate("p")
    assert names("p-hip") == {"a.cu", "gen_tracked.cu", "module/.gitignore", "module/b.cu", "module/gen_b.cu"}
    translate("build/dep", "-o", "out")
    assert names("out") == {".gitignore", "a.cu"}


def test_a_folder_whose_sources_are_all_ignored_is_no_success(here):
    result = translate(make_files(here / "p", {".gitignore": "*.cu", "a.cu": CUDA}))
    assert (result.exit_code, "--include-ignored" in result.stderr) == (2, True)


def test_without_git_nothing_ignored_is_copied(here, monkeypatch):
    monkeypatch.setenv("PATH", str(here))
    assert translate(make_files(here / "p", {"a.cu": CUDA})).exit_code == 0
    result = translate(make_files(here / "p", {".gitignore": ".env", ".env": ""}))
    assert (result.exit_code, "install git" in result.stderr, names("p-hip")) == (2, True, {"a.cu"})


def test_a_mirror_is_as_private_as_its_original(here):
    make_files(here, {"p/private/a.cu": CUDA, "p/private/run.sh": ""})
    modes = {"private/a.cu": 0o600, "private/run.sh": 0o750, "private": 0o700, ".": 0o700}
    for name, bits in modes.items():
        Path("p", name).chmod(bits)
    translate("p")
    assert {name: mode(Path("p-hip", name)) for name in modes} == modes
    Path("p-hip/private/a.cu").chmod(0o640)
    make_files(here, {"p/private/a.cu": f"{CUDA}\n"})
    assert (translate("p").exit_code, mode("p-hip/private/a.cu")) == (0, 0o640)


def test_a_mirror_ports_source_behind_a_link_and_copies_no_data(here):
    make_files(here, {"p/a.cu": CUDA, "shared/lib.cu": CUDA, "data/set.csv": "1", "newer/set.csv": "2"})
    for name, target in {"data": "../data", "one": "../shared", "two": "../shared", "up": ".."}.items():
        Path("p", name).symlink_to(target)
    assert translate("p").exit_code == 0
    assert (os.readlink("p-hip/data"), os.readlink("p-hip/up")) == ("../data", "..")
    assert [Path(f"p-hip/{name}/lib.cu").read_text() for name in ("one", "two")] == [HIP, HIP]
    Path("p/data").unlink()
    Path("p/data").symlink_to("../newer")
    assert (translate("p").exit_code, Path("p-hip/data/set.csv").read_text()) == (0, "2")


@pytest.mark.parametrize("words", ["p --in-place", "p/a.cpp --in-place", "p/a.cpp"])
def test_nothing_is_written_behind_a_link_that_leaves_the_folder(here, words):
    before = snapshot(make_files(here / "shared", {"lib.cu": CUDA, "lib.h": "cudaError_t e;\n"}))
    make_files(here, {"p/a.cpp": '#include "third_party/lib.h"\n'})
    Path("p/third_party").symlink_to("../shared")
    Path("p/b.cu").symlink_to("../shared/lib.cu")
    result = translate(*words.split())
    assert (result.exit_code, snapshot(here / "shared")) == (0, before)
    assert result.stderr.count("warning[outside-link]") == 2 * (words == "p --in-place")
    port = "p/a.cpp" if "--in-place" in words else "p/a.hip.cpp"
    assert subprocess.check_output(["cpp", "-P", port], text=True).split() == ["hipError_t", "e;"]


@pytest.mark.parametrize("given", ["p/b.cu", "p/compile_commands.json"])
def test_in_place_refuses_a_listed_file_that_lies_outside(here, given):
    entry = {"directory": ".", "file": "b.cu", "command": "nvcc b.cu"}
    make_files(here, {"shared/lib.cu": CUDA, "p/compile_commands.json": json.dumps([entry])})
    Path("p/b.cu").symlink_to("../shared/lib.cu")
    before = snapshot(here)
    result = translate(given, "--in-place")
    assert (result.exit_code, "leads out of its folder" in result.stderr, snapshot(here)) == (2, True, before)


@pytest.mark.parametrize(
    "files", [{"a.cu": WARPS}, {"a.cu": CUDA, "b.cu": CUDA + "\n" * 5000}], ids=["header", "second"]
)
def test_a_full_disk_changes_no_original_and_a_rerun_completes(here, files):
    translate(make_files(here / "whole", files), "--in-place")
    make_files(here / "p", files)
    with full_disk(4096):
        result = translate("p", "--in-place")
    assert (result.exit_code, "File too large" in result.stderr) == (2, True)
    assert {name: Path("p", name).read_text() for name in names("p") if "portkit_" not in name} == files
    assert translate("p", "--in-place").exit_code == 0
    assert snapshot(here / "p") == snapshot(here / "whole")


def test_a_rerun_completes_an_in_place_run_that_was_killed_anywhere(here, tmp_path):
    # On its own, the header looks like part of a program that is HIP already.
    make_files(here / "p", {"a.cu": f'{CUDA}#include "sub/lanes.cuh"\n', "sub/lanes.cuh": WARPS})
    with stopped_copies(here / "p", tmp_path) as copies:
        translate("p", "--in-place")
    assert len(copies) >= 10 and "portkit_warp.h" in Path("p/sub/lanes.cuh").read_text()
    for copy in copies:
        assert translate(copy, "--in-place").exit_code == 0
        assert snapshot(copy) == snapshot(here / "p")


def test_an_edit_made_after_a_kill_is_kept(here, tmp_path):
    with stopped_copies(make_files(here / "p", {"a.cu": CUDA}), tmp_path) as copies:
        translate("p", "--in-place")
    make_files(copies[-1], {"a.cu": f"{HIP}// mine\n"})
    assert translate(copies[-1], "--in-place").exit_code == 0
    assert snapshot(copies[-1]) == {"a.cu": f"{HIP}// mine\n".encode(), "a.cu.prehip": CUDA.encode()}


def test_a_run_in_place_does_not_undo_one_that_is_under_way(here, monkeypatch):
    def replace_and_run_another(path, port):
        replace_file(path, port)
        if path.name == "a.cu":
            assert translate("b.cu", "--in-place").exit_code == 0

    make_files(here, {"a.cu": CUDA, "b.cu": CUDA})
    monkeypatch.setattr(in_place, "replace_file", replace_and_run_another)
    assert translate("a.cu", "--in-place").exit_code == 0
    expected = {"a.cu": HIP, "b.cu": HIP, "a.cu.prehip": CUDA, "b.cu.prehip": CUDA}
    assert {name: data.decode() for name, data in snapshot(here).items()} == expected


def test_a_killed_mirror_is_known_as_portkits_though_the_source_has_changed(here, tmp_path):
    translate(make_files(here / "p", {"a.cu": CUDA, "b.txt": "1"}))
    with stopped_copies(here / "p-hip", tmp_path) as copies:
        translate(make_files(here / "p", {"a.cu": f"{CUDA}\n", "b.txt": "2"}))
    translate(make_files(here / "p", {"a.cu": f"{CUDA}\n\n", "b.txt": "3"}))
    assert len(copies) > 4
    for copy in copies:
        assert (translate("p", "-o", copy).exit_code, snapshot(copy)) == (0, snapshot(here / "p-hip"))


def test_a_ports_lost_headers_are_written_again(here):
    translate(make_files(here / "p", {"sub/a.cu": WARPS}), "--in-place")
    whole = snapshot(here / "p")
    for header in Path("p").glob("portkit_headers/*.h"):
        header.unlink()
    assert (translate("p", "--in-place").exit_code, snapshot(here / "p")) == (0, whole)


def test_runs_side_by_side_all_get_into_the_record(here):
    records = {here / f"{number}.hip": Record(here) for number in range(16)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: records[path].confirm({path: "digest"}), records))
    assert json.loads(Path(RECORD).read_text()).keys() == {path.name for path in records}


@pytest.mark.parametrize(("first", "then"), [("hip", "sycl"), ("sycl", "hip")])
def test_a_port_is_not_taken_for_cuda(here, first, then):
    def found(path):
        result = portkit("translate", path, "--to", then, "--dry-run", "--json")
        return result.exit_code, {(one["severity"], one["code"]) for one in json.loads(result.stdout)["diagnostics"]}

    make_files(here, {"p/a.cu": CUDA + WARPS})
    portkit("translate", "p", "--to", first, "-o", "p/ported")
    assert found("p/ported/a.cu") == found("p/ported") == (1, {("error", "not-cuda")})
    assert found("p") == (0, {("warning", "not-cuda")})
    shutil.rmtree("p/ported")
    make_files(here, {"p/a.cu": f"#ifdef USE_ROCM\n#include <hip/hip_runtime.h>\n#endif\n{CUDA}"})
    assert found("p") == (0, set())
