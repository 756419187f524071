"""What each name that the HIP table pairs is in CUDA, as clang reads NVIDIA's headers. To list them again:

python tests/support/cuda_declarations.py INCLUDE_DIR...
"""

import re
import subprocess
import sys
from pathlib import Path

from portkit.backends.toolchains import hip
from portkit.translators.hip.tables import tables
from portkit.translators.porting.tables import rows

TABLE = Path(__file__).parents[1] / "translate/cuda_declarations.tsv"
HEADERS = "cuda.h cuda_runtime_api.h cuda_profiler_api.h nvrtc.h cublas_v2.h cublasLt.h curand.h cufftXt.h cusparse.h"
HEADERS += " cusolverDn.h cusolverSp.h cusolverRf.h"
INCLUDES = "".join(f"#include <{name}>\n" for name in HEADERS.split())
_KINDS = "Function|FunctionTemplate|Typedef|Enum|CXXRecord|EnumConstant"
_NODE = re.compile(rf"-({_KINDS})Decl .*?> \S+:\d+ (?:(?:used|referenced|struct) )*(\w+)(?: '(.*?)')?")


def declarations():
    """For each name: `type`, `value` with its enumeration if it has one, or `function` with its type."""
    return {name: (kind, type) for name, kind, type in rows(TABLE, 3)}


def _read(folders):
    toolchain = hip.require()

    def clang(*options):
        command = [toolchain.clang, "-x", "c++", "-w", *(f"-I{folder}" for folder in folders), *options, "-"]
        return subprocess.check_output(command, input=INCLUDES, text=True, env=toolchain.env)

    found, members = {}, []
    for node, name, type in _NODE.findall(clang("-fsyntax-only", "-Xclang", "-ast-dump")):
        if node == "FunctionTemplate":
            found.setdefault(name, ("template", ""))
        elif node == "Function":
            found.setdefault(name, ("function", re.sub(r"\b(?:enum|struct) ", "", type)))
        elif node == "EnumConstant":
            found[name] = "value", type if type.isidentifier() else ""
            members.append(name)
        else:
            found[name] = "type", ""
            if node == "Typedef" and type.startswith("enum "):  # Programs use this name, and not the tag.
                found |= {each: ("value", name) for each in members if found[each][1] in ("", type[5:], name)}
            members = []
    for name, body in re.findall(r"(?m)^#define (\w+) (.+)", clang("-E", "-dM")):
        if body in found or re.fullmatch(r"\(*-?(?:\(\w+\))?\d\w*\)*", body):
            found[name] = found.get(body, ("value", ""))
    return found


if __name__ == "__main__":
    paired = {name for name, row in tables().names.items() if row.ported or name in tables().provided}
    kept = sorted((name, *row) for name, row in _read(sys.argv[1:]).items() if name in paired and row[0] != "template")
    lines = ["\t".join(row).rstrip() for row in kept]
    TABLE.write_text("\n".join(["# Made by tests/support/cuda_declarations.py.", *lines, ""]))
