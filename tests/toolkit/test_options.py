"""nvcc's command line. How lists are split was compared with `nvcc --dryrun`."""

import pytest

from portkit.support.errors import PortkitError
from portkit.toolkit.options import parse


def test_lists_quotes_and_the_host_compilers_options(tmp_path):
    (tmp_path / "more.rsp").write_bytes(b'-I"my folder"\r\n-isystem=/system\r\n')
    found = parse(
        [
            *("-DA=1,B", '-DTEXT="a,b"', r"-DCALL=f(1\,2)", "--undefine-macro", "A", "-O3", "-t4", "-lm", "-lineinfo"),
            *("-Xcompiler", ',"-fPIC","-Wl,-z,now"', "--compiler-options", "-Wall -DC -I host -std=gnu++14"),
            *("--options-file", str(tmp_path / "more.rsp"), "-dc", "-c", "a.cu", "-o=a.o"),
            *("-forward-unknown-to-host-compiler", "-march=native"),
        ]
    )
    assert (found.phase, found.inputs, found.last("o"), found.is_relocatable) == ("dc", ["a.cu"], "a.o", True)
    assert found.macros == ["-DA=1", "-DB", '-DTEXT="a,b"', "-DCALL=f(1,2)", "-UA", "-DC"]
    assert (found.all("I"), found.all("isystem"), found.all("l")) == (["my folder", "host"], ["/system"], ["m"])
    assert (found.all("Xcompiler"), found.last("std")) == (["-fPIC", "-Wl,-z,now", "-Wall", "-march=native"], "gnu++14")


@pytest.mark.parametrize(
    ("arguments", "arch"),
    [
        ("", 800),
        ("-arch=native", 800),
        ("-arch sm_61", 610),
        ("-gencode=arch=compute_70,code=sm_70 --generate-code arch=compute_86,code=[sm_86,compute_86]", 700),
        ("-gencode arch=compute_90a,code=sm_90a -gencode arch=compute_89,code=sm_89", 890),
    ],
)
def test_a_unit_gets_the_architecture_whose_code_the_gpu_would_run(arguments, arch):
    assert parse(arguments.split()).cuda_arch(800) == arch


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-fPIC a.cu", "no option `-fPIC`"),
        ("--optix-ir a.cu", "`--optix-ir` asks for OptiX"),
        ("-rdc=yes a.cu", "takes true, false"),
        ("--use_fast_math=false a.cu", "takes no value"),
        ("a.cu -o", "needs a value"),
        ("-optf missing", "cannot read the options file missing"),
        ("-optf loop", "names itself"),
        ("-Xcompiler '", "no closing quotation"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_by_name(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").write_text("-optf loop")
    with pytest.raises(PortkitError, match=message):
        parse(arguments.split())
