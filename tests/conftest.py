import functools
import importlib.util
import os
import re

import pytest

# Every kernel that a test compiles is verified after each pass, and its synchronisation is simulated.
os.environ.setdefault("PORTKIT_VERIFY", "1")

PACKAGES = {"cuda": "cuda.bindings", "ray": "ray", "torch": "torch", "triton": "triton"}
LIBRARIES = r"thrust|rocprim|(?:hip)?cub\b|(?:cu|hip|roc)(?:blas|rand|fft|sparse|solver)"
MISSING_LIBRARY = re.compile(rf"\b({LIBRARIES})[\w/]*\.c?u?hp*(?:\\?' file not found|: No such file)")


@functools.cache
def is_installed(toolchain):
    if toolchain in PACKAGES:
        try:
            return importlib.util.find_spec(PACKAGES[toolchain]) is not None
        except ModuleNotFoundError:
            return False
    return importlib.import_module(f"portkit.backends.toolchains.{toolchain}").find() is not None


@functools.cache
def has_gpu():
    return is_installed("torch") and importlib.import_module("torch").cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    for marker in item.iter_markers("needs"):
        for toolchain in marker.args:
            if not is_installed(toolchain):
                stop = pytest.fail if os.environ.get("CI") else pytest.skip
                stop(f"the {toolchain} toolchain is missing; `make toolchains` installs it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Off Debian, `portkit setup` finds HIP's own headers alone. A test that includes a library's is skipped there."""
    report = yield
    said = f"{call.excinfo.value}\n{report.capstderr}" if report.failed and call.excinfo else ""
    if header := MISSING_LIBRARY.search(said):
        from portkit.backends.toolchains import hip

        if (toolchain := hip.find()) and not toolchain.has_libraries:
            reason = f"needs the headers of {header[1]}, which HIP {toolchain.release} here lacks"
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1] or 0, reason)
    return report
