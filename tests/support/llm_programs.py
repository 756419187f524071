"""A program that the rules cannot port, and a way to run `translate --llm` on such programs."""

import json
from dataclasses import dataclass
from pathlib import Path

from support.llm_server import ScriptedServer, serving
from support.porting import make_files, portkit

# A video instruction, which has no port: the smaller of the two low bytes.
PTX = 'asm("vmin.u32.u32.u32 %0, %1.b0, %2.b0;" : "=r"(r) : "r"(a), "r"(b));'
HEAD = "__device__ unsigned least(unsigned a, unsigned b)"
RIGHT = f"{HEAD} {{\n  return min(a & 255u, b & 255u);\n}}"
PROGRAM = f"""\
#include <cstdio>
#define COUNT 64
__device__ unsigned secret_table[2] = {{1, 2}};
{HEAD} {{
  unsigned r;
  {PTX}
  return r;
}}
__global__ void fill(unsigned* out) {{
  unsigned t = threadIdx.x;
  out[t] = least(t * 977 + 5, t * 1201 + 300);
}}
int main() {{
  unsigned* out;
  cudaMallocManaged(&out, COUNT * sizeof(unsigned));
  fill<<<1, COUNT>>>(out);
  cudaDeviceSynchronize();
  for (int i = 0; i < COUNT; ++i) printf("%u ", out[i]);
}}
"""
PRINTED = "".join(f"{min((t * 977 + 5) % 256, (t * 1201 + 300) % 256)} " for t in range(64))


def least(body):
    return f"{HEAD} {{\n  {body}\n}}"


@dataclass
class Assisted:
    folder: Path
    exit_status: int
    report: dict
    output: str
    server: ScriptedServer

    @property
    def assist(self):
        [assist] = self.report["llm"]
        return assist

    @property
    def text(self):
        return Path(self.report["files"][0]["output"]).read_text()


def assisted(folder, *script, program=PROGRAM, printed=PRINTED, options=(), target="hip"):
    make_files(folder, {"main.cu": program, "main.txt": printed or ""})
    reference = ["--expect", folder / "main.txt"] if printed else []
    with serving(*script) as server:
        arguments = [folder / "main.cu", "--to", target, "-o", folder / "out", "--json", *server.options, *reference]
        result = portkit("translate", *arguments, *options)
    return Assisted(folder / "out", result.exit_code, json.loads(result.stdout), result.output, server)
