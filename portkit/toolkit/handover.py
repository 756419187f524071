"""Takes over a command of the host's compiler, whose C++ file includes a header that only the port's compiler reads."""

from collections.abc import Iterator, Sequence

from portkit.support.errors import InputError
from portkit.toolkit.compiling import HOST_SUFFIXES, PRODUCTS, compile_source
from portkit.toolkit.driver import Driver

# The wrapper of the host's compiler gives nvcc this option, that compiler's name and its arguments.
OPTION = "--portkit-handover"
# It does so when the compiler has stopped for want of this file.
MISSING_HEADER = "portkit_compiles_this_file_as_a_port"


def take_over(driver: Driver, arguments: Sequence[str]) -> None:
    """`arguments` are the compiler's own, of which the driver has been told."""
    invocation, compiler = driver.invocation, driver.invocation.last("ccbin")
    sources = [name for name in invocation.inputs if name.endswith(HOST_SUFFIXES)]
    if not sources:
        raise InputError("only a CUDA or C++ file can include a library for device code, such as Thrust")
    if invocation.phase not in PRODUCTS:
        objects = {name: str(driver.scratch / f"{number}.o") for number, name in enumerate(sources)}
        for name, output in objects.items():
            driver.call(compiler, *_without(arguments, invocation.inputs), "-c", name, "-o", output)
        driver.call(compiler, *(objects.get(word, word) for word in arguments))
    elif len(invocation.inputs) > 1:  # Each stays with the host's compiler if it can.
        for name in invocation.inputs:
            driver.call(compiler, *(word for word in arguments if word == name or word not in invocation.inputs))
    else:
        compile_source(driver, invocation.inputs[0], "cu")


def _without(arguments: Sequence[str], inputs: Sequence[str]) -> Iterator[str]:
    """The options that a compilation shares with a link."""
    words = iter(arguments)
    for word in words:
        if word in ("-o", "-l", "-L", "-Xlinker"):
            next(words, None)
        elif word not in inputs and not word.startswith(("-o", "-l", "-L", "-Wl,")):
            yield word
