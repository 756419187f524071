"""nvcc's phases that take all its inputs together: -dlink, -lib, linking and -run."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from portkit.toolkit.compilers import host_compiler, own_host_flags
from portkit.toolkit.driver import Driver
from portkit.toolkit.relocatable import note_linked, still_to_link
from portkit.toolkit.units import compiler_of

_RUNTIMES = {"static": ["-lcudart_static", "-lrt", "-lpthread", "-ldl"], "shared": ["-lcudart"], "none": []}


def link(driver: Driver, objects: Sequence[str]) -> int:
    """The exit status."""
    invocation = driver.invocation
    output = driver.output({"lib": "a.a", "dlink": "a_dlink.o"}.get(invocation.phase, "a.out"))
    if invocation.phase == "lib":
        if not driver.is_dry:
            Path(output).unlink(missing_ok=True)
        driver.call(invocation.last("arbin", "ar"), "cr", *invocation.all("Xarchive"), output, *objects)
        return 0
    device_code = None if invocation.has("nodlink", "dryrun") else _link_device_code(driver, objects)
    if invocation.phase != "dlink":
        _link_for_host(driver, [str(device_code), *objects] if device_code else objects, output)
    elif device_code:
        driver.write(output, device_code.read_bytes())
    else:
        driver.call(host_compiler(invocation, "c"), "-c", "-x", "c", os.devnull, "-o", output)
    runs = invocation.phase == "run" and not driver.is_dry
    return subprocess.call([os.path.abspath(output), *invocation.all("run-args")]) if runs else 0


def _link_for_host(driver: Driver, objects: Sequence[str], output: str) -> None:
    invocation = driver.invocation
    flags = [*own_host_flags(invocation), *invocation.all("Xcompiler"), f"-L{driver.toolkit.libraries}"]
    flags += [f"-{name}" for name in ("shared", "r") if invocation.has(name)]
    group = [*objects, *(word for flag in invocation.all("Xlinker") for word in ("-Xlinker", flag))]
    group += [f"-{name}{value}" for name in ("L", "l") for value in invocation.all(name)]
    group += [] if invocation.has("r") else ["-lcudadevrt", *_RUNTIMES[invocation.last("cudart", "static")]]
    driver.call(host_compiler(invocation, "c++"), *flags, "-Wl,--start-group", *group, "-Wl,--end-group", "-o", output)


def _link_device_code(driver: Driver, objects: Sequence[str]) -> Path | None:
    inputs = [Path(name) for name in objects if os.path.isfile(name) and ".so" not in Path(name).suffixes]
    for name in driver.invocation.all("l"):
        places = (Path(folder, name[1:] if name[0] == ":" else f"lib{name}.a") for folder in driver.invocation.all("L"))
        inputs += list(filter(Path.is_file, places))[:1]
    if not (units := still_to_link(driver.toolkit, inputs)):
        return None
    output = driver.scratch / "device_code.o"
    compiler_of(driver.toolkit).link_device_code(units, output)
    note_linked(output, units)
    return output
