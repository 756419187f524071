// Compares inline PTX and some intrinsics with plain C++ that says what NVIDIA's manuals do.
#include <cooperative_groups.h>

#include "harness.h"

__device__ u64 both(u32 low, u32 high) { return u64(high) << 32 | low; }
__device__ u64 digest(uint4 w) { return mix(both(w.x, w.y)) + both(w.z, w.w); }

__global__ void registers(Recorder record) {
  const u32 a = word(0), b = word(1), c = word(2), n = count(0), pair[2] = {a, b}, *next = pair;
  const int i = a, j = b;
  u32 r;
  float f;
  asm("add.u32 %0, %1, %1;" : "=r"(r) : "r"(*next++));
  EXPECT("an operand is evaluated once", both(r, next - pair), both(2 * a, 1));
  asm("set.lt.f32.s32 %0, %1, %2;" : "=f"(f) : "r"(a), "r"(b));
  EXPECT("set.f32", f, float(i < j));
#define VIDEO(statement, ...) statement; EXPECT(#__VA_ARGS__, r, u32(__VA_ARGS__) + c)
  VIDEO(asm("vadd.s32.s32.s32.add %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c)), a + b);
  VIDEO(asm("vsub.u32.u32.u32.add %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c)), a - b);
  VIDEO(asm("vabsdiff.s32.s32.s32.add %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c)), i < j ? b - a : a - b);
  VIDEO(asm("vmin.s32.s32.s32.add %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c)), i < j ? i : j);
  VIDEO(asm("vmax.u32.u32.u32.add %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c)), a < b ? b : a);
  VIDEO(asm("vshl.u32.u32.u32.clamp.add %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(n), "r"(c)), n < 32 ? a << n : 0);
  VIDEO(asm("vshr.s32.s32.u32.wrap.add %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(n), "r"(c)), i >> n % 32);
}

__global__ void memory(Recorder record, uint4* buffer) {
  __shared__ uint4 shared[256];
  uint4* const own = buffer + thread();
  const u32 near = __cvta_generic_to_shared(&shared[threadIdx.x]), a = word(0), b = word(1), c = word(2);
  u32 r, s;
  uint4 v;
  u64 l, policy;
  float f;
  asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, 9};" ::"l"(own), "r"(a), "r"(b), "r"(c) : "memory");
  EXPECT("st.v4", digest(*own), digest({a, b, c, 9}));
  asm volatile("ld.global.cg.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(own) : "memory");
  EXPECT("ld.v4", digest(v), digest(*own));
  EXPECT("__ldcg and its kin", digest(__ldcg(own)) + __ldcv(own).z + __ldlu(&own->y) + __ldg(word_edges + 3), digest(v) + c + b + 3);
  asm volatile("ld.s8 %0, [%2+1]; ld.volatile.global.u16 %1, [%2+%3];" : "=&r"(r), "=r"(s) : "l"(own), "n"(6) : "memory");
  EXPECT("narrow loads", both(r, s), both((signed char)(a >> 8), b >> 16));
  asm volatile("st.release.gpu.global.u8 [%0+-4], %1;" ::"l"(&own->y), "r"(c) : "memory");
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(l) : "l"(own) : "memory");
  EXPECT("release and acquire", l, both((a & ~0xff) | (c & 0xff), b));
  asm volatile("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("prefetch.global.L2 [%0]; prefetchu.L1 [%0]; membar.gl; fence.acq_rel.cta; griddepcontrol.wait;" ::"l"(own));
  asm volatile("st.global.L2::cache_hint.u32 [%0+12], %1, %2;" ::"l"(own), "r"(a), "l"(policy) : "memory");
  asm volatile("st.global.L2::cache_hint.v2.u32 [%0], {%1, 4}, %2;" ::"l"(own), "r"(c), "l"(policy) : "memory");
  asm volatile("ld.global.L2::cache_hint.u32 %0, [%1+12], %2;" : "=r"(r) : "l"(own), "l"(policy) : "memory");
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v2.u32 {%0, _}, [%1], %2;" : "=r"(s) : "l"(own), "l"(policy) : "memory");
  EXPECT("cache hints", both(r, s), both(a, c));
  asm("ld.global.nc.f32 %0, [%1];" : "=f"(f) : "l"(float_edges + thread() % 32));
  EXPECT("ld.nc", f, bit_cast<float>(float_edges[thread() % 32]));
  asm("ldu.global.u32 %0, [%1];" : "=r"(r) : "l"(word_edges + 30));
  asm("ldu.global.v2.u16 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(word_edges + 31));
  EXPECT("ldu", both(r, v.x + 3 * v.y), both(0x12345678, 0xbeef + 3 * 0xdead));
  asm("{ .reg .u64 t; .reg .pred p; cvta.to.shared.u64 t, %3; isspacep.shared p, %3; cvt.u32.u64 %0, t; cvta.shared.u64 %1, t; selp.u32 %2, 1, 0, p; }"
      : "=r"(r), "=l"(l), "=r"(s) : "l"(&shared[threadIdx.x]));
  EXPECT("cvta", r == near && (void*)l == &shared[threadIdx.x] && s == 1, true);

#define COPY(name, statement, ...)                                                                           \
  asm volatile("st.shared.v2.u64 [%0], {-1, 5};" ::"r"(near) : "memory");                                    \
  statement;                                                                                                 \
  asm volatile("cp.async.commit_group; cp.async.wait_group 0; cp.async.wait_all; bar.sync 0;" ::: "memory"); \
  EXPECT(name, digest(shared[threadIdx.x]), digest(__VA_ARGS__));                                            \
  asm volatile("barrier.sync 0;" ::: "memory");
  const u32 present = thread() % 17, ignored = thread() % 3 == 0;
  v = *own;
  for (u32 byte = present; byte < 16; ++byte) ((char*)&v)[byte] = 0;
  COPY("cp.async 16", asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(near), "l"(own)), *own)
  COPY("cp.async 4", asm volatile("cp.async.ca.shared::cta.global [%0+4], [%1], %2;" ::"r"(near), "l"(own), "n"(4)), {~0u, c, 5, 0})
  COPY("cp.async in part", asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(near), "l"(own), "r"(present)), v)
  COPY("cp.async ignored",
       asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 8, p; }" ::"r"(near), "l"(own), "r"(ignored)),
       {ignored ? 0 : c, ignored ? 0 : 4u, 5, 0})

#define ATOMIC(name, place, start, statement, ...) \
  (place) = {start, b, 0, 0}, r = start;           \
  statement;                                       \
  EXPECT(name, both((place).x, r), both(__VA_ARGS__, start));
  const u32 halves = 0x3c014400;
  ATOMIC("atom.add", *own, a, asm volatile("atom.global.add.u32 %0, [%1], %2;" : "=r"(r) : "l"(own), "r"(b) : "memory"), a + b)
  ATOMIC("atom.min", shared[threadIdx.x], a, asm volatile("atom.acq_rel.cta.shared.min.s32 %0, [%1], %2;" : "=r"(r) : "r"(near), "r"(b) : "memory"), int(a) < int(b) ? a : b)
  ATOMIC("atom.max", *own, a, asm volatile("atom.max.u32 %0, [%1], %2;" : "=r"(r) : "l"(own), "r"(b) : "memory"), a < b ? b : a)
  ATOMIC("atom.inc", *own, a, asm volatile("atom.inc.u32 %0, [%1], %2;" : "=r"(r) : "l"(own), "r"(b) : "memory"), a >= b ? 0 : a + 1)
  ATOMIC("atom.exch", *own, a, asm volatile("atom.exch.b32 %0, [%1], %2;" : "=r"(r) : "l"(own), "r"(b) : "memory"), b)
  ATOMIC("atom.and", *own, a, asm volatile("atom.and.b32 %0, [%1], %2;" : "=r"(r) : "l"(own), "r"(b) : "memory"), a & b)
  ATOMIC("atom.cas", *own, a, asm volatile("atom.relaxed.sys.cas.b32 %0, [%1], %2, %3;" : "=r"(r) : "l"(own), "r"(b), "r"(c) : "memory"), a == b ? c : a)
  ATOMIC("red.dec", *own, a, asm volatile("red.release.gpu.global.dec.u32 [%0], %1;" ::"l"(own), "r"(b) : "memory"), a == 0 || a > b ? b : a - 1)
  ATOMIC("red.max.s64", *own, a, asm volatile("red.max.s64 [%0], %1;" ::"l"(own), "l"(u64(c)) : "memory"), (long long)both(a, b) < c ? c : a)
  ATOMIC("red.or and xor", *own, a, asm volatile("red.or.b32 [%0], %1; red.xor.b32 [%0], 5;" ::"l"(own), "r"(c) : "memory"), (a | c) ^ 5)
  ATOMIC("red.add.f32", *own, 0x3f900000, asm volatile("red.global.add.f32 [%0], %1;" ::"l"(own), "f"(tame()) : "memory"), bit_cast<u32>(1.125f + tame()))
  ATOMIC("red.add.f16x2", *own, halves, asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(own), "r"(0xbc003c00) : "memory"), 0x14004500)
  ATOMIC("red.add.bf16", *own, halves, asm volatile("red.global.add.noftz.bf16 [%0], %1;" ::"l"(own), "h"(u16(0x4380)) : "memory"), 0x3c014440)
}

#define RESULT(name, statement, ...) \
  r = s = 0;                         \
  statement;                         \
  EXPECT(name, both(r, s), both(__VA_ARGS__));

__global__ void warps(Recorder record) {
  const u32 t = thread(), lane = t % 32, first = t - lane, step = t / 32 * 3 % 11, eighth = lane % 8, bit = 1u << lane;
  u32 r, s, odd = 0, peers = 0, total = 0;
  for (u32 other = 0; other < 32; ++other) {
    odd |= (mix(first + other) & 1) << other;
    peers |= u32(mix(first + other) % 4 == mix(t) % 4) << other;
    total += mix(first + other);
  }
  RESULT("lane and masks", asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;" : "=r"(r), "=r"(s)), lane, bit - 1)
  RESULT("masks le and eq", asm("mov.u32 %0, %%lanemask_le; mov.u32 %1, %lanemask_eq;" : "=r"(r), "=r"(s)), 2 * bit - 1, bit)
  RESULT("masks ge and gt", asm("mov.u32 %0, %%lanemask_ge; mov.u32 %1, %%lanemask_gt;" : "=r"(r), "=r"(s)), -bit, -2 * bit)
  RESULT("tid and ctaid", asm("mov.u32 %0, %%tid.y; mov.u32 %1, %%ctaid.x;" : "=r"(r), "=r"(s)), threadIdx.y, blockIdx.x)
  RESULT("ntid and WARP_SZ", asm("mov.u32 %0, %%ntid.x; mov.u32 %1, WARP_SZ;" : "=r"(r), "=r"(s)), 24, 32)
  RESULT("shfl.up", asm volatile("{ .reg .pred p; shfl.sync.up.b32 %0|p, %2, %3, 0x1800, -1; selp.u32 %1, 1, 0, p; }" : "=r"(r), "=r"(s) : "r"(t), "r"(step)),
         step <= eighth ? t - step : t, step <= eighth)
  RESULT("shfl.down", asm volatile("{ .reg .pred p; shfl.sync.down.b32 %0|p, %2, %3, 20, -1; selp.u32 %1, 1, 0, p; }" : "=r"(r), "=r"(s) : "r"(t), "r"(step)),
         lane + step <= 20 ? t + step : t, lane + step <= 20)
  RESULT("shfl.bfly", asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(r) : "r"(t), "r"(step)), t ^ step, 0)
  RESULT("shfl.idx", asm volatile("shfl.sync.idx.b32 %0, %1, %2, 0x181f, 0xffffffff;" : "=r"(r) : "r"(t), "r"(t * 5)), t - eighth + t * 5 % 8, 0)
  RESULT("vote.ballot", asm volatile("{ .reg .pred p; setp.eq.u32 p, %1, 0; vote.sync.ballot.b32 %0, !p, -1; }" : "=r"(r) : "r"(u32(mix(t) & 1))), odd, 0)
  RESULT("vote.any, all and uni",
         asm volatile("{ .reg .pred p, q; setp.lt.u32 p, %1, 140; mov.u32 %0, 0; vote.sync.any.pred q, p, -1; @q add.u32 %0, %0, 1;"
                      "vote.sync.all.pred q, p, -1; @q add.u32 %0, %0, 2; vote.sync.uni.pred q, p, -1; @q add.u32 %0, %0, 4; }" : "=&r"(r) : "r"(t)),
         first < 128 ? 7 : first == 128 ? 1 : 4, 0)
  RESULT("match.any", asm volatile("match.any.sync.b64 %0, %1, -1;" : "=r"(r) : "l"(mix(t) % 4 << 33)), peers, 0)
  RESULT("match.all", asm volatile("{ .reg .pred p; match.all.sync.b32 %0|p, %2, -1; selp.u32 %1, 1, 0, p; }" : "=r"(r), "=r"(s) : "r"(u32(t < 140))),
         first == 128 ? 0 : ~0u, first != 128)
  RESULT("redux.add", asm volatile("redux.sync.add.u32 %0, %1, -1;" : "=r"(r) : "r"(u32(mix(t)))), total, 0)
  RESULT("redux.min and or", asm volatile("redux.sync.min.s32 %0, %2, -1; redux.sync.or.b32 %1, %2, -1;" : "=&r"(r), "=r"(s) : "r"(t - 64)), first - 64, first - 33)
  RESULT("activemask", asm volatile("nanosleep.u32 20; bar.warp.sync -1; activemask.b32 %0;" : "=r"(r)), ~0u, 0)
  RESULT("elect", asm volatile("{ .reg .pred p; elect.sync %0|p, -1; selp.u32 %1, 1, 0, p; }" : "=r"(r), "=r"(s)), __shfl_sync(~0u, r, 0), lane == r)
  RESULT("bar.red", asm volatile("{ .reg .pred p, q; setp.lt.u32 p, %2, 100; bar.red.popc.u32 %0, 0, p; barrier.red.or.pred q, 0, !p; selp.u32 %1, 1, 0, q; }"
                                 : "=r"(r), "=r"(s) : "r"(t)),
         blockIdx.x == 0 ? 96 : blockIdx.x == 1 ? 4 : 0, blockIdx.x > 0)
  EXPECT("a shuffle of threadIdx.x", __shfl_sync(~0u, threadIdx.x, 5), (first + 5) % 24);
}

__global__ void matrix_moves(Recorder record) {
  __shared__ __align__(16) u16 rows[96][8];
  const u32 t = thread(), group = t % 32 / 4, column = t % 4 * 2;
  // The row that a lane names, and the lane's two elements of a matrix or of its transpose.
  const auto named = [&](u32 lane) { return rows[t / 32 * 32 + lane * 5 % 32]; };
  const auto plain = [&](u32 m) { return named(m * 8 + group)[column] | u32(named(m * 8 + group)[column + 1]) << 16; };
  const auto turned = [&](u32 m) { return named(m * 8 + column)[group] | u32(named(m * 8 + column + 1)[group]) << 16; };
  for (int i = 0; i < 8; ++i) rows[t][i] = random_bits(i);
  __syncthreads();
  const u32 near = __cvta_generic_to_shared(named(t % 32)), a = random_bits(8), b = random_bits(9);
  u32 r, s;
  RESULT("ldmatrix.x2 generic", asm volatile("ldmatrix.sync.aligned.m8n8.x2.b16 {%0, %1}, [%2];" : "=r"(r), "=r"(s) : "l"(named(t % 32))), plain(0), plain(1))
  RESULT("ldmatrix.x1", asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(r) : "r"(near)), plain(0), 0)
  u32 unused[2];
  RESULT("ldmatrix.x4.trans",
         asm volatile("ldmatrix.sync.aligned.x4.trans.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(unused[0]), "=r"(unused[1]), "=r"(r), "=r"(s) : "r"(near)),
         turned(2), turned(3))
  RESULT("movmatrix", asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r) : "r"(plain(1))), turned(1), 0)
  __syncthreads();
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {0, 0, %1, %2};" ::"r"(near), "r"(a), "r"(b) : "memory");
  __syncthreads();
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(near), "r"(b), "r"(a) : "memory");
  __syncthreads();
  EXPECT("stmatrix", digest({turned(0), turned(1), plain(2), plain(3)}), digest({b, a, a, b}));
}

// CUDA's min and max convert mixed arguments as C++'s arithmetic does.
__global__ void mixed_types(Recorder record) {
  const u32 a = word(0);
  const int j = word(1);
  const long long x = long_word(0);
  const u64 y = long_word(1);
  EXPECT("min(unsigned, int)", double(min(a, j)), double(a < u32(j) ? a : u32(j)));
  EXPECT("max(int, unsigned)", double(max(j, a)), double(a < u32(j) ? u32(j) : a));
  EXPECT("min(long long, unsigned long long)", min(x, y), u64(x) < y ? u64(x) : y);
  EXPECT("min(unsigned char, int)", min((unsigned char)a, 201) / 2 * 2, ((a & 255) < 201 ? int(a & 255) : 201) & ~1);
  EXPECT("max(long, long)", max(long(x), long(y)), long(x) < long(y) ? long(y) : long(x));
  EXPECT("max(size_t, size_t)", max(size_t(x), size_t(y)), size_t(x) < y ? y : size_t(x));
  EXPECT("min(float, double)", min(tame(), 1.1), tame() < 1.1 ? double(tame()) : 1.1);
  EXPECT("max of a NaN", max(1.0f, real(0)) + max(real(0), 1.0f), 2 * fmaxf(real(0), 1.0f));
}

__global__ void whole_grid(u32* words) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  words[grid.thread_rank()] = grid.block_rank() * 100 + threadIdx.x;
  grid.sync();
  const u32 other = words[grid.size() - 1 - grid.thread_rank()];
  sync(grid);
  words[grid.thread_rank()] = other;
}

__device__ float symbol[2] = {1, 2};

void run_all() {
  uint4* buffer;
  CHECK(cudaMalloc(&buffer, 2048 * sizeof *buffer));
  run("", registers, 8, 256);
  run("", memory, 8, 256, buffer);
  run("", warps, 4, dim3(24, 4));
  run("", matrix_moves, 1, 96);
  run("", mixed_types, 8, 256);

  const size_t large = size_t(1) << 40;
  printf("=min and max on the host\t%x\n", min(1.5f, 2.5f) != 1.5f || max(0.25, 0.5f) != 0.5 || max(large, size_t(1)) != large || min(-1, 2u) != 2);
  float offset = 0.5f;
  CHECK(cudaMemcpyToSymbolAsync(symbol, &offset, sizeof offset));
  CHECK(cudaMemcpyFromSymbolAsync(&offset, symbol, sizeof offset, sizeof offset));
  CHECK(cudaDeviceSynchronize());
  printf("=default arguments\t%x\n", offset != 2);

  void* arguments[] = {&buffer};
  u32 first;
  CHECK(cudaLaunchCooperativeKernel((void*)whole_grid, 3, 96, arguments));
  CHECK(cudaMemcpy(&first, buffer, sizeof first, cudaMemcpyDeviceToHost));
  printf("=grid.sync\t%x\n", first != 295);
}
