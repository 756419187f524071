"""A program for the toolchain's own Python, which has Huawei's Triton and neither portkit nor torch.

Its arguments are the toolchain's packages, a generated file, and JSON that describes a kernel. It prints linalg.
"""

import __future__

import json
import sys
from pathlib import Path
from types import ModuleType


def main(packages: str, path: str, description: str) -> None:
    sys.path.insert(0, packages)
    from triton._C.libtriton import ir
    from triton.backends.ascend import compiler
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    arch, name, signature, constants = json.loads(description)
    module = ModuleType("generated")
    # Only the launcher uses torch, and it is not called.
    sys.modules["torch"] = ModuleType("torch")
    exec(compile(Path(path).read_bytes(), path, "exec", __future__.annotations.compiler_flag), vars(module))
    del sys.modules["torch"]

    # These are the first stages of `triton.compile`, whose last one needs the chip's driver.
    backend = compiler.AscendBackend(GPUTarget("npu", arch, 0))
    options, context = backend.parse_options({}), ir.context()
    ir.load_dialects(context)
    kernel = ASTSource(getattr(module, name), signature, constants)
    code = kernel.make_ir(options, backend.get_codegen_implementation(), backend.get_module_map(), context)
    facts = dict(vars(options))
    linalg = compiler.ttir_to_linalg(compiler.make_ttir(code, facts, options), facts, options, named_ops=True)
    print(compiler._parse_linalg_metadata(linalg, facts)[0])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        sys.exit(getattr(cause, "stderr", b"").decode(errors="replace") or f"{type(cause).__name__}: {cause}")
