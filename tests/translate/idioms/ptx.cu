// Inline PTX as libraries spell it: raw strings, predicates, 32-bit shared addresses, carries and vectors.
#include "show.h"
#include <cstdint>
#include <cuda_fp16.h>
KERNEL(scan_step) {
  int v = in[threadIdx.x];
  for (int d = 1; d < 32; d *= 2)
    asm volatile(R"({
      .reg .s32 r0;
      .reg .pred p;
      shfl.sync.up.b32 r0|p, %1, %2, 0, 0xffffffff;  // The lanes below d keep theirs.
      @p add.s32 r0, r0, %1;
      mov.s32 %0, r0;
    })" : "=r"(v) : "r"(v), "r"(d));
  unsigned below, votes;
  __asm__ __volatile__("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
  asm("{.reg .pred q;\n\tsetp.gt.s32 q, %1, 50;\n\tvote.sync.ballot.b32 %0, !q, -1;}" : "=r"(votes) : "r"(in[threadIdx.x]));
  out[threadIdx.x] = v * 100 + __popc(below & votes);
}
__device__ uint32_t shared_address(const void* p) {
  uint32_t address;
  asm("{ .reg .u64 a; cvta.to.shared.u64 a, %1; cvt.u32.u64 %0, a; }" : "=r"(address) : "l"(p));
  return address;
}
template <int Pending>
__device__ void wait_for_copies() { asm volatile("cp.async.wait_group %0;\n" ::"n"(Pending)); }
KERNEL(staged) {
  extern __shared__ __align__(16) unsigned char room[];
  uint32_t base = shared_address(room), mine = base + threadIdx.x * 16;
  asm volatile("{\n .reg .pred p;\n setp.ne.b32 p, %0, 0;\n @p cp.async.cg.shared.global.L2::128B [%1], [%2], %3, %4;\n}\n"
               ::"r"(1), "r"(mine), "l"(in + 4 * threadIdx.x), "n"(16), "r"(threadIdx.x % 3 ? 16 : 4));
  asm volatile("cp.async.commit_group;\n" ::);
  wait_for_copies<0>();
  asm volatile("bar.sync 0;" ::: "memory");
  int4 v;
  asm volatile("ld.shared.v4.b32 {%0,%1,%2,%3}, [%4+16];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(base + threadIdx.x % 100 * 16));
  asm volatile("st.global.cs.v2.s32 [%0], {%1, %2};" ::"l"(out + 2 * threadIdx.x), "r"(v.x + v.w), "r"(v.y - v.z) : "memory");
  asm volatile("red.relaxed.gpu.global.add.s32 [%0], %1;" ::"l"(out + 300), "r"(v.x));
}
KERNEL(carries) {
  uint32_t a = in[threadIdx.x] * 0x9e3779b9u, low, high, bits;
  uint64_t both;
  asm volatile("mad.lo.cc.u32 %0, %1, %1, %1;" : "=r"(low) : "r"(a));
  asm volatile("madc.hi.u32 %0, %1, %1, 0;" : "=r"(high) : "r"(a));
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  asm("shf.r.wrap.b32 %0, %1, %2, 7; bfi.b32 %0, %1, %0, 3, 4;" : "=&r"(bits) : "r"(low), "r"(high));
  out[threadIdx.x] = both % 1000003 + bits % 1000;
}
KERNEL(dequantise) {
  uint32_t packed = in[threadIdx.x] * 0x01234567u, pair;
  constexpr uint32_t table = (0xf0 & 0xcc) | 0xaa;
  asm volatile("lop3.b32 %0, %1, %2, %3, %4;\n" : "=r"(pair) : "r"(packed), "n"(0x000f000f), "n"(0x64006400), "n"(table));
  asm volatile("sub.f16x2 %0, %1, %2;\n" : "=r"(pair) : "r"(pair), "r"(0x64086408));
  float x;
  asm("{ .reg .f16 a, b; mov.b32 {a, b}, %1; cvt.f32.f16 %0, b; fma.rn.f32 %0, %0, 0f40400000, 0.5; }" : "=f"(x) : "r"(pair));
  out[threadIdx.x] = int(x * 2) * 100 + __low2float(reinterpret_cast<half2&>(pair));
}
int main() {
  SHOW(scan_step);
  SHOW(staged, 128, 1, 2048);
  SHOW(carries);
  SHOW(dequantise);
}
