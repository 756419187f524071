"""Random CUDA kernels that pass over a row several times, reducing it and updating it in place."""

import random

HELPERS = """
__device__ float all_sum(float v) { for (int k = 16; k; k /= 2) v += __shfl_xor_sync(~0u, v, k); return v; }
__device__ float all_max(float v) { for (int k = 16; k; k /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, k)); return v; }
"""
PARAMETERS = "float* x, float* y, float* z, int rows, int n"
UPDATES = {"sum": "{0} += {1};", "max": "{0} = fmaxf({0}, {1});", "fold": "{0} = 0.5f * {0} + {1};"}


class RowKernel:
    def __init__(self, seed):
        self.name, self.pick = f"kernel{seed}", random.Random(seed)
        self.by_warp = self.pick.random() < 0.6
        self.scalars = ["0.5f"]
        self.first = "if (threadIdx.x == 0) " * self.by_warp
        self.barrier = "__syncthreads();" * self.by_warp

    def launch(self):
        return f"{self.name}<<<{'rows' if self.by_warp else '(rows + 31) / 32'}, 32>>>(x, y, z, rows, n);"

    def definition(self):
        row = "blockIdx.x;" if self.by_warp else "blockIdx.x * blockDim.x + threadIdx.x; if (r >= rows) return;"
        lines = [f"int r = {row}"]
        for number in range(self.pick.randint(2, 4)):
            lines += self.one_pass(f"total{number}") + self.between_passes(f"head{number}")
        lines.append(f"{self.first}z[r] = {' + '.join(self.scalars)};")
        return "\n  ".join([f"__global__ void {self.name}({PARAMETERS}) {{", *lines]) + "\n}"

    def value(self, own):
        a, b = (self.pick.choice(["x[r * n + k]", "y[r * n + k]", self.scalar(), *own]) for _ in range(2))
        return self.pick.choice([f"{a} + {b}", f"{a} * 0.5f - {b}", f"fabsf({a}) + 1", f"({a} > 0.3f ? {b} : 0.25f)"])

    def scalar(self):
        return self.pick.choice(self.scalars)

    def one_pass(self, total):
        body, own, kind = [], [], None
        for number in range(self.pick.randint(1, 3)):
            chance, store = self.pick.random(), f"{self.pick.choice('xxy')}[r * n + k] = {self.value(own)};"
            if chance < 0.2:
                body.append(f"float v{number} = {self.value(own)};")
                own.append(f"v{number}")
            elif chance < 0.6 or kind:
                body.append(f"if (k % 3 == {number}) {store}" if chance > 0.5 else store)
            else:
                kind = self.pick.choice(["sum", *UPDATES])
                body.append(UPDATES[kind].format(total, self.value(own)))
                own += [f"{total} / n"] * (not self.by_warp and self.pick.random() < 0.3)
        header = "int k = threadIdx.x; k < n; k += 32" if self.by_warp else "int k = 0; k < n; k++"
        loop = f"for ({header}) {{ {' '.join(body)} }}"
        if not kind:
            return [loop]
        self.scalars.append(total)
        whole = f"all_{'max' if kind == 'max' else 'sum'}({total})" if self.by_warp else total
        return [f"float {total} = 0;", loop, f"{total} = {whole}{' / n' * (kind == 'sum')};"]

    def between_passes(self, head):
        lines, element = [], f"{self.pick.choice('xy')}[r * n]"
        if self.pick.random() < 0.25:
            lines.append(f"{self.barrier} float {head} = {element}; {self.barrier}")
            self.scalars.append(head)
        if self.pick.random() < 0.15:
            lines.append(f"{self.first}{element} = {self.scalar()}; {self.barrier}")
        return lines


def source_of(seeds):
    kernels = [RowKernel(seed) for seed in seeds]
    launches = "\n  ".join(each.launch() for each in kernels)
    return "\n".join(
        [HELPERS, *(each.definition() for each in kernels), f"void run({PARAMETERS}) {{\n  {launches}\n}}"]
    )
