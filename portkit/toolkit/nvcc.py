"""The stand-in's `nvcc`."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from portkit.support.errors import InputError, PortkitError
from portkit.toolkit import handover
from portkit.toolkit.compilers import Failure
from portkit.toolkit.compiling import PRODUCTS, compile_source, language_of, object_to_link
from portkit.toolkit.driver import Driver
from portkit.toolkit.linking import link
from portkit.toolkit.options import Invocation, parse, parse_for_host
from portkit.toolkit.settings import ASKED_VARIABLE, Toolkit, outside_toolkits, read_toolkit

_ARCHES = (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90)


def main(root: str, arguments: Sequence[str]) -> int:
    try:
        toolkit, made_under = read_toolkit(Path(root))
        os.environ["PORTKIT_CACHE_DIR"] = str(toolkit.cache)
        # icpx finds the C++ library beside the first gcc on the PATH, which must be no wrapper.
        os.environ["PATH"] = os.pathsep.join(outside_toolkits(os.environ.get("PATH", os.defpath)))
        _require_as_asked(toolkit)
        if (stamp := toolkit.stamp()) != made_under:
            from portkit.toolkit.installing import install

            install(toolkit)
        with tempfile.TemporaryDirectory(prefix="portkit-") as scratch:
            if arguments and arguments[0] == handover.OPTION:
                invocation = parse_for_host(arguments[1], arguments[2:])
                handover.take_over(Driver(toolkit, stamp, invocation, Path(scratch)), arguments[2:])
                return 0
            return _run(Driver(toolkit, stamp, parse(arguments), Path(scratch)))
    except Failure as failure:
        sys.stderr.buffer.write(os.fsencode(str(failure)))
    except PortkitError as error:
        print(error, file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def _require_as_asked(toolkit: Toolkit) -> None:
    """Architectures count only if some were asked for."""
    asked, own = os.environ.get(ASKED_VARIABLE, "").split(), toolkit.options()
    if asked and asked not in (own, [option for option in own if not option.startswith("--arch")]):
        raise InputError(
            f"this build was configured under `portkit exec {' '.join(own)}`, and now runs under `{' '.join(asked)}`",
            "give each its own build folder",
        )


def _run(driver: Driver) -> int:
    invocation = driver.invocation
    if answer := _answer(driver.toolkit, invocation):
        print(answer)
        return 0
    _describe(driver)
    if not invocation.inputs:
        raise InputError("nvcc was given no file")
    inputs = [(name, language_of(driver, name)) for name in invocation.inputs]
    if invocation.phase not in PRODUCTS:
        numbered = enumerate(inputs)
        return link(driver, [object_to_link(driver, name, kind, at) if kind else name for at, (name, kind) in numbered])
    sources = [(name, language) for name, language in inputs if language]
    if len(sources) > 1 and invocation.has("o"):
        raise InputError(f"`-o` names one file, and `-{invocation.phase}` makes one for each of {len(sources)}")
    for name, language in sources:
        compile_source(driver, name, language)
    return 0


def _answer(toolkit: Toolkit, invocation: Invocation) -> str:
    """Build systems look for nvcc's own words in these."""
    about = f"portkit's stand-in, for {' '.join(toolkit.options())}"
    if invocation.has("V"):
        release = f"Cuda compilation tools, release {toolkit.release}, V{toolkit.release}.0"
        return f"nvcc: NVIDIA (R) Cuda compiler driver\n{about}\n{release}\nBuild cuda_{toolkit.release}"
    if invocation.has("h"):
        codes = ",".join(f"'{kind}_{arch}'" for kind in ("compute", "sm") for arch in _ARCHES)
        return f"Usage: nvcc [options] <inputfile>\n{about}\nAllowed values for --gpu-architecture: {codes}."
    kinds = [kind for kind, option in (("compute", "arch-ls"), ("sm", "code-ls")) if invocation.has(option)]
    return "\n".join(f"{kind}_{arch}" for kind in kinds for arch in _ARCHES)


def _describe(driver: Driver) -> None:
    """CMake learns the toolkit's folders from these lines."""
    toolkit = driver.toolkit
    driver.say(f"_HERE_={toolkit.root}/bin")
    driver.say(f"TOP={toolkit.root}")
    driver.say(f"PATH={driver.path}")
    driver.say(f"INCLUDES=-I{toolkit.include}")
    driver.say(f"LIBRARIES=-L{toolkit.libraries}")
