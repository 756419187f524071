"""Ports to SYCL in this process, and builds the result as a user would."""

import json
import subprocess

from portkit.backends.toolchains import sycl
from support.porting import Ported, make_files, portkit

FLAGS = ("-fsycl", "-fp-model=precise", "-fno-strict-aliasing")


def translate(*arguments):
    return portkit("translate", "--to", "sycl", *arguments)


def port(folder, code, *options):
    source = make_files(folder, {"main.cu": code}) / "main.cu"
    result = translate(source, "-o", folder / "out", "--json", *options)
    return Ported(folder / "out/main.sycl.cpp", result.exit_code, json.loads(result.stdout)["diagnostics"])


def port_file(source, output=None):
    output = output or source.parent / "out"
    result = translate(source, "-o", output)
    assert result.exit_code == 0, result.output
    return output / f"{source.stem}.sycl.cpp"


def build_and_run(files):
    """With no flags but those that the docs ask for, so that icpx's other defaults are in force."""
    toolchain, program = sycl.require(), files[0].with_name("program")
    command = [toolchain.icpx, *FLAGS, *toolchain.libraries.compile_flags(), "-x", "c++", *files]
    command += [*toolchain.link_flags(), "-o", program]
    built = subprocess.run(command, env=toolchain.env, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr[:4000]
    ran = subprocess.run([program], env=toolchain.env, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stdout[-500:] + ran.stderr
    return ran.stdout
