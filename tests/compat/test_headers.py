"""The compatibility headers build without portkit, and have what provides.tsv says."""

import importlib.util
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from portkit.backends.toolchains import hip
from portkit.translators.census.cases import cases
from portkit.translators.census.results import recording
from portkit.translators.hip.tables import tables
from portkit.translators.ptx import instructions

COMPAT = Path(str(files("portkit.templates") / "compat"))
# Other headers include these at the right place.
PARTS = {"portkit_hip_raw_halves.h", "portkit_hip_vectors.h"}
HEADERS = sorted({path.name for path in COMPAT.glob("*.h")} - PARTS)
ROWS = [line.split("\t") for line in (COMPAT / "provides.tsv").read_text().splitlines() if not line.startswith("#")]
NAMESPACES = {"nvcuda", "pk_cooperative_groups", "cuda::std"}


def includes(headers):
    """After the one that a port with all of them would start with."""
    return "".join(f'#include "{header}"\n' for header in ["portkit_hip_branches.h", *headers])


def on_host(compiler, language):
    return [str(compiler), "-x", language, "-D__HIP_PLATFORM_AMD__", f"-idirafter{hip.require().include_dirs[0]}"]


def compiles(source, *flags, command=None, standard="c++17"):
    toolchain = hip.require()
    command = command or [*toolchain.command("gfx942"), "--cuda-device-only"]
    done = subprocess.run(
        [command[0], *flags, *command[1:], f"-I{COMPAT}", f"-std={standard}", "-fsyntax-only", "-Wall", "-Werror", "-"],
        input=source,
        env=toolchain.env,
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr[:3000]


def test_rows_are_unique_and_name_headers_that_exist():
    assert len({(kind, spelling) for kind, spelling, _, _ in ROWS}) == len(ROWS)
    assert {header for *_, header in ROWS} | {form.header for form in instructions.FORMS} <= set(HEADERS)


def closure(header):
    return set(tables().closure([header])) - PARTS


@pytest.mark.needs("hip")
def test_each_name_is_declared_by_the_header_of_its_row():
    """Headers come in after those that they include, and each one's names are looked up before the next."""
    source = includes(["portkit_half_types.h"])
    for number, header in enumerate(sorted(HEADERS, key=lambda header: len(closure(header)))):
        names = {re.split("[(<]", name)[0] for kind, _, name, home in ROWS if kind == "name" and home == header}
        names |= {f"pk_ptx_{form.function or form.opcode}" for form in instructions.FORMS if form.header == header}
        lookups = "".join(
            f"#ifndef {name.rpartition(':')[2]}\n"
            f"namespace n{index} {{ using {'namespace ' * (name in NAMESPACES)}::{name}; }}\n#endif\n"
            for index, name in enumerate(sorted(names))
            if not name.startswith("__builtin")
        )
        source += f"{includes([header])}namespace check{number} {{\n{lookups}}}\n"
    compiles(source, "-Wextra")


@pytest.mark.needs("hip")
def test_host_headers_need_no_hip_compiler():
    headers = (header for header in HEADERS if "cub" not in header and header != "portkit_hip_rand.h")
    compiles(includes(headers), command=on_host(hip.require().clang, "c++"))


@pytest.mark.needs("hip")
def test_the_headers_that_c_files_get_are_c():
    source = includes(["portkit_complex.h", "portkit_arithmetic.h", "portkit_aliasing.h", "portkit_hip_last_error.h"])
    uses = "int f(float4 v, int n) { return (int)pk_sat(make_float2(v.w, 1).x) << pk_shift(n); }"
    compiles(source + uses, command=on_host(hip.require().clang, "c"), standard="c99")


@pytest.mark.needs("hip")
def test_gcc_lays_out_each_type_as_nvcc_does():
    recorded, _ = recording()
    layouts = [case for case in cases() if re.match(r"make_int2\(sizeof|\(offsetof", case.body)]
    assert len(layouts) > 150
    checks = (
        f"static_assert(({case.body}){member} == {value});"
        for case in layouts
        for values in recorded[str(case), "device"].values
        for member, value in zip([".x", ".y"] if len(values) == 2 else [""], values, strict=True)
    )
    source = '#include "portkit_fp8.h"\n#include "portkit_complex.h"\n' + "\n".join(checks)
    compiles(source, command=on_host("g++", "c++"))


@pytest.mark.needs("hip")
def test_hips_own_types_ahead_of_cudas_fail_the_build():
    with pytest.raises(AssertionError, match="HIP's own vector types came first"):
        compiles('#include <hip/hip_runtime.h>\n#include "portkit_vectors.h"\n')


@pytest.mark.needs("hip", "triton")
def test_headers_build_with_the_hip_release_that_triton_carries():
    """That is HIP 7, whose own warp functions must not clash. It comes without the half types."""
    if hip.require().version < (6, 4):
        pytest.skip("the headers that Triton leaves out would come from too old a release")
    folder = Path(importlib.util.find_spec("triton").origin).parent / "backends/amd/include"
    lacking = {"portkit_half.h", "portkit_cub.h", "portkit_hip_blas_legacy.h"}
    core = [header for header in HEADERS if not lacking & closure(header)]
    uses = """
        __global__ void kernel(float* out, pk_textureObject_t texture) {
          auto tile = pk_cooperative_groups::tiled_partition<8>(pk_cooperative_groups::this_thread_block());
          *out = pk_shfl_sync(~0u, threadIdx.x, 1) + pk_tex2D<float4>(texture, 1, 2).y + tile.shfl(pk_ldcg(out), 0);
        }"""
    compiles(includes(core) + uses, "-isystem", str(folder))


@pytest.mark.needs("hip")
def test_the_gpu_backend_does_not_fuse_rounded_operations():
    toolchain = hip.require()
    source = """#include "portkit_math.h"
        extern "C" __global__ void rounded(float* x, double* y) {
          x[0] = pk_fadd_rn(pk_fmul_rn(x[1], x[2]), x[3]);
          x[4] = pk_fmul_rn(x[5], x[6]) + x[7];
          x[8] = pk_fsub_rn(x[9] * x[10], x[11]);
          y[0] = pk_dadd_rn(pk_dmul_rn(y[1], y[2]), y[3]);
        }
        extern "C" __global__ void plain(float* x) { x[0] = x[1] * x[2] + x[3]; }"""
    command = [*toolchain.command("gfx942"), f"-I{COMPAT}", "-O3", "--cuda-device-only", "-S", "-o", "-", "-"]
    done = subprocess.run(command, input=source, env=toolchain.env, text=True, capture_output=True, check=True)
    rounded, plain = done.stdout.split("\nplain:")
    assert re.search(r"v_\w*fma", plain)
    assert not re.search(r"v_\w*(fma|mad_f|mac_f)", rounded)
