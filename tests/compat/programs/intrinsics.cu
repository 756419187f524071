// Scalar, packed and memory intrinsics.
#include "harness.h"

__global__ void integers(Recorder record) {
  const u32 a = word(0), b = word(1), c = word(2);
  const int i = a, j = b, k = c;
  const u64 x = long_word(0), y = long_word(1);
  RECORD(float(__popc(a) - __popc(b)));
  RECORD(float(__popcll(x) - 40));
  RECORD(float(__ffs(a) - 1));
  RECORD(float(__ffsll(x) - 1));
  RECORD(float(__clz(a) - __clzll(x)));
  RECORD(__brev(a) + __brevll(x));
  RECORD(__umul24(a, b) / 3);
  RECORD(__mul24(i, j) / 3);
  RECORD(__mulhi(i, j) + __umulhi(a, b));
  RECORD(__mul64hi(x, y) + __umul64hi(x, y));
  RECORD(__fns(a, b % 32, int(count(0) % 21) - 10));
  RECORD(__byte_perm(a, b, c));
  RECORD(__sad(i, j, c));
  RECORD(__usad(a, b, c));
  RECORD(__rhadd(i, j) + __uhadd(a, b) + __urhadd(a, c));
  RECORD(__funnelshift_l(a, b, count(0)) + __funnelshift_rc(a, b, count(1)));
  RECORD(__funnelshift_lc(a, b, count(0)) + __funnelshift_r(a, b, count(1)));
  RECORD(umin(a, b) + umax(a, c) + llmin(x, y) + 3 * llmax(x, y) + 5 * ullmin(x, y) + 7 * ullmax(x, y));
  RECORD(__dp4a(i, j, k));
  RECORD(__dp4a(a, b, c));
  RECORD(__dp4a(bit_cast<char4>(a), bit_cast<char4>(b), k));
  RECORD(__dp2a_lo(i, j, k));
  RECORD(__dp2a_hi(a, b, c));
  RECORD(__dp2a_hi(bit_cast<short2>(a), bit_cast<char4>(b), k));
  bool p, q;
  RECORD(__vabs2(a)); RECORD(__vabs4(a)); RECORD(__vabsss2(a)); RECORD(__vabsss4(a)); RECORD(__vneg2(a));
  RECORD(__vneg4(a)); RECORD(__vnegss2(a)); RECORD(__vnegss4(a));
  RECORD(__vadd2(a, b)); RECORD(__vadd4(a, b)); RECORD(__vsub2(a, b)); RECORD(__vsub4(a, b)); RECORD(__vaddss2(a, b));
  RECORD(__vaddss4(a, b)); RECORD(__vaddus2(a, b)); RECORD(__vaddus4(a, b)); RECORD(__vsubss2(a, b));
  RECORD(__vsubss4(a, b)); RECORD(__vsubus2(a, b)); RECORD(__vsubus4(a, b)); RECORD(__vhaddu2(a, b));
  RECORD(__vhaddu4(a, b)); RECORD(__vcmpeq2(a, b)); RECORD(__vcmpeq4(a, b)); RECORD(__vcmpne2(a, b));
  RECORD(__vcmpne4(a, b)); RECORD(__vseteq2(a, b)); RECORD(__vseteq4(a, b)); RECORD(__vsetne2(a, b));
  RECORD(__vsetne4(a, b)); RECORD(__vavgs2(a, b)); RECORD(__vavgs4(a, b)); RECORD(__vavgu2(a, b));
  RECORD(__vavgu4(a, b)); RECORD(__vabsdiffs2(a, b)); RECORD(__vabsdiffs4(a, b)); RECORD(__vabsdiffu2(a, b));
  RECORD(__vabsdiffu4(a, b)); RECORD(__vmins2(a, b)); RECORD(__vmins4(a, b)); RECORD(__vminu2(a, b));
  RECORD(__vminu4(a, b)); RECORD(__vmaxs2(a, b)); RECORD(__vmaxs4(a, b)); RECORD(__vmaxu2(a, b));
  RECORD(__vmaxu4(a, b)); RECORD(__vsads2(a, b)); RECORD(__vsads4(a, b)); RECORD(__vsadu2(a, b));
  RECORD(__vsadu4(a, b)); RECORD(__vcmplts2(a, b)); RECORD(__vcmplts4(a, b)); RECORD(__vcmpltu2(a, b));
  RECORD(__vcmpltu4(a, b)); RECORD(__vcmples2(a, b)); RECORD(__vcmples4(a, b)); RECORD(__vcmpleu2(a, b));
  RECORD(__vcmpleu4(a, b)); RECORD(__vcmpgts2(a, b)); RECORD(__vcmpgts4(a, b)); RECORD(__vcmpgtu2(a, b));
  RECORD(__vcmpgtu4(a, b)); RECORD(__vcmpges2(a, b)); RECORD(__vcmpges4(a, b)); RECORD(__vcmpgeu2(a, b));
  RECORD(__vcmpgeu4(a, b)); RECORD(__vsetlts2(a, b)); RECORD(__vsetlts4(a, b)); RECORD(__vsetltu2(a, b));
  RECORD(__vsetltu4(a, b)); RECORD(__vsetles2(a, b)); RECORD(__vsetles4(a, b)); RECORD(__vsetleu2(a, b));
  RECORD(__vsetleu4(a, b)); RECORD(__vsetgts2(a, b)); RECORD(__vsetgts4(a, b)); RECORD(__vsetgtu2(a, b));
  RECORD(__vsetgtu4(a, b)); RECORD(__vsetges2(a, b)); RECORD(__vsetges4(a, b)); RECORD(__vsetgeu2(a, b));
  RECORD(__vsetgeu4(a, b));
  RECORD(__vimin3_s32(a, b, c)); RECORD(__vimin3_u32(a, b, c)); RECORD(__vimin3_s16x2(a, b, c));
  RECORD(__vimin3_u16x2(a, b, c)); RECORD(__vimin3_s32_relu(a, b, c)); RECORD(__vimin3_s16x2_relu(a, b, c));
  RECORD(__vimax3_s32(a, b, c)); RECORD(__vimax3_u32(a, b, c)); RECORD(__vimax3_s16x2(a, b, c));
  RECORD(__vimax3_u16x2(a, b, c)); RECORD(__vimax3_s32_relu(a, b, c)); RECORD(__vimax3_s16x2_relu(a, b, c));
  RECORD(__viaddmin_s32(a, b, c)); RECORD(__viaddmin_u32(a, b, c)); RECORD(__viaddmin_s16x2(a, b, c));
  RECORD(__viaddmin_u16x2(a, b, c)); RECORD(__viaddmin_s32_relu(a, b, c)); RECORD(__viaddmin_s16x2_relu(a, b, c));
  RECORD(__viaddmax_s32(a, b, c)); RECORD(__viaddmax_u32(a, b, c)); RECORD(__viaddmax_s16x2(a, b, c));
  RECORD(__viaddmax_u16x2(a, b, c)); RECORD(__viaddmax_s32_relu(a, b, c)); RECORD(__viaddmax_s16x2_relu(a, b, c));
  RECORD(__vimin_s32_relu(a, b)); RECORD(__vimin_s16x2_relu(a, b)); RECORD(__vimax_s32_relu(a, b));
  RECORD(__vimax_s16x2_relu(a, b));
  RECORD(__vibmin_s32(a, b, &p)); record("flags", p); RECORD(__vibmin_u32(a, b, &p)); record("flags", p);
  RECORD(__vibmax_s32(a, b, &p)); record("flags", p); RECORD(__vibmax_u32(a, b, &p)); record("flags", p);
  RECORD(__vibmin_s16x2(a, b, &p, &q)); record("flags", p + 2 * q);
  RECORD(__vibmin_u16x2(a, b, &p, &q)); record("flags", p + 2 * q);
  RECORD(__vibmax_s16x2(a, b, &p, &q)); record("flags", p + 2 * q);
  RECORD(__vibmax_u16x2(a, b, &p, &q)); record("flags", p + 2 * q);
}

__global__ void floats(Recorder record) {
  const float a = real(0), b = real(1), c = real(2);
  const double x = long_real(0), y = long_real(1);
  const u32 w = word(0);
  const u64 l = long_word(0);
  RECORD(__fadd_rn(__fmul_rn(a, b), c));
  RECORD(__fmul_rn(a, b) + c);
  RECORD(__fsub_rn(c, a * b));
  RECORD(__dadd_rn(__dmul_rn(x, y), long_real(2)));
  RECORD(__saturatef(a));
  RECORD(__frsqrt_rn(a));
  RECORD(__double2float_rd(x) + double(__double2float_ru(y)));
  RECORD(__double2float_rz(x));
  RECORD_NEAR(__tanhf(tame()));
  RECORD(__fadd_rn(a, b)); RECORD(__fadd_rz(a, b)); RECORD(__fadd_rd(a, b)); RECORD(__fadd_ru(a, b));
  RECORD(__fsub_rn(a, b)); RECORD(__fsub_rz(a, b)); RECORD(__fsub_rd(a, b)); RECORD(__fsub_ru(a, b));
  RECORD(__fmul_rn(a, b)); RECORD(__fmul_rz(a, b)); RECORD(__fmul_rd(a, b)); RECORD(__fmul_ru(a, b));
  RECORD(__fdiv_rn(a, b)); RECORD(__fdiv_rz(a, b)); RECORD(__fdiv_rd(a, b)); RECORD(__fdiv_ru(a, b));
  RECORD(__frcp_rn(a)); RECORD(__frcp_rz(a)); RECORD(__frcp_rd(a)); RECORD(__frcp_ru(a)); RECORD(__fsqrt_rn(a));
  RECORD(__fsqrt_rz(a)); RECORD(__fsqrt_rd(a)); RECORD(__fsqrt_ru(a));
  RECORD(__fmaf_rn(a, b, c)); RECORD(__fmaf_rz(a, b, c)); RECORD(__fmaf_rd(a, b, c)); RECORD(__fmaf_ru(a, b, c));
  RECORD(__dadd_rn(x, y)); RECORD(__dadd_rz(x, y)); RECORD(__dadd_rd(x, y)); RECORD(__dadd_ru(x, y));
  RECORD(__dsub_rn(x, y)); RECORD(__dsub_rz(x, y)); RECORD(__dsub_rd(x, y)); RECORD(__dsub_ru(x, y));
  RECORD(__dmul_rn(x, y)); RECORD(__dmul_rz(x, y)); RECORD(__dmul_rd(x, y)); RECORD(__dmul_ru(x, y));
  RECORD(__ddiv_rn(x, y)); RECORD(__ddiv_rz(x, y)); RECORD(__ddiv_rd(x, y)); RECORD(__ddiv_ru(x, y));
  RECORD(__drcp_rn(x)); RECORD(__drcp_rz(x)); RECORD(__drcp_rd(x)); RECORD(__drcp_ru(x)); RECORD(__dsqrt_rn(x));
  RECORD(__dsqrt_rz(x)); RECORD(__dsqrt_rd(x)); RECORD(__dsqrt_ru(x));
  RECORD(__float2int_rn(a)); RECORD(__float2int_rz(a)); RECORD(__float2int_rd(a)); RECORD(__float2int_ru(a));
  RECORD(__float2uint_rn(a)); RECORD(__float2uint_rz(a)); RECORD(__float2uint_rd(a)); RECORD(__float2uint_ru(a));
  RECORD(__float2ll_rn(a)); RECORD(__float2ll_rz(a)); RECORD(__float2ll_rd(a)); RECORD(__float2ll_ru(a));
  RECORD(__float2ull_rn(a)); RECORD(__float2ull_rz(a)); RECORD(__float2ull_rd(a)); RECORD(__float2ull_ru(a));
  RECORD(__double2int_rn(x)); RECORD(__double2int_rz(x)); RECORD(__double2int_rd(x)); RECORD(__double2int_ru(x));
  RECORD(__double2uint_rn(x)); RECORD(__double2uint_rz(x)); RECORD(__double2uint_rd(x)); RECORD(__double2uint_ru(x));
  RECORD(__double2ll_rn(x)); RECORD(__double2ll_rz(x)); RECORD(__double2ll_rd(x)); RECORD(__double2ll_ru(x));
  RECORD(__double2ull_rn(x)); RECORD(__double2ull_rz(x)); RECORD(__double2ull_rd(x)); RECORD(__double2ull_ru(x));
  RECORD(__int2float_rn(w)); RECORD(__int2float_rz(w)); RECORD(__int2float_rd(w)); RECORD(__int2float_ru(w));
  RECORD(__uint2float_rn(w)); RECORD(__uint2float_rz(w)); RECORD(__uint2float_rd(w)); RECORD(__uint2float_ru(w));
  RECORD(__ll2float_rn(l)); RECORD(__ll2float_rz(l)); RECORD(__ll2float_rd(l)); RECORD(__ll2float_ru(l));
  RECORD(__ll2double_rn(l)); RECORD(__ll2double_rz(l)); RECORD(__ll2double_rd(l)); RECORD(__ll2double_ru(l));
  RECORD(__ull2float_rn(l)); RECORD(__ull2float_rz(l)); RECORD(__ull2float_rd(l)); RECORD(__ull2float_ru(l));
  RECORD(__ull2double_rn(l)); RECORD(__ull2double_rz(l)); RECORD(__ull2double_rd(l)); RECORD(__ull2double_ru(l));
}

__global__ void memory(Recorder record, uint4* buffer) {
  __shared__ u32 shared[256];
  u32 local[2] = {word(0), word(1)};
  uint4* const own = buffer + thread();
  u32* const first = &own->x;
  __stcg(own, make_uint4(word(0), word(1), word(2), 4));
  __stcs(&own->y, 5);
  __stwb(&own->z, 6);
  __stwt(&own->w, word(2));
  RECORD(__ldca(own).y + __ldcs(own).z * __ldcg(&own->w));
  shared[threadIdx.x] = word(0);
  __syncthreads();
  const size_t offset = __cvta_generic_to_shared(shared);
  RECORD(*(u32*)__cvta_shared_to_generic(u32(offset) + 4 * (threadIdx.x ^ 65)));
  RECORD(__cvta_global_to_generic(__cvta_generic_to_global(own)) == own);
  RECORD(__isShared(shared) + 2 * __isShared(own) + 4 * __isGlobal(own) + 8 * __isGlobal(shared) + 16 * __isLocal(local));
  RECORD(atomicAdd_block(first, 3));
  RECORD(atomicSub_block(first, word(1)));
  RECORD(atomicMin_block(first, word(2)));
  RECORD(atomicMax_block((int*)first, int(word(1))));
  RECORD(atomicInc_block(first, word(1)));
  RECORD(atomicDec_block(first, word(2)));
  RECORD(atomicInc_system(first, word(2)));
  RECORD(atomicDec_system(first, word(1)));
  RECORD(atomicXor_block(first, word(0)));
  RECORD(atomicOr_block(first, 0x11));
  RECORD(atomicAnd_block(first, word(1)));
  RECORD(atomicCAS_block(first, 0x11, 9));
  RECORD(atomicExch_block(first, 1));
}

__global__ void add_to(long* total, long value, float scale) {
  cudaGridDependencySynchronize();
  *total = value * scale + blockDim.x;
  cudaTriggerProgrammaticLaunchCompletion();
}

void run_all() {
  uint4* buffer;
  CHECK(cudaMalloc(&buffer, 2048 * sizeof *buffer));
  run("", integers, 8, 256);
  run("", floats, 8, 256);
  run("", memory, 8, 256, buffer);

  cudaDeviceProp properties;
  int lanes;
  CHECK(cudaGetDeviceProperties(&properties, 0));
  CHECK(cudaDeviceGetAttribute(&lanes, cudaDevAttrWarpSize, 0));
  printf("host warp size\t%d %d\n", properties.warpSize, lanes);

  cudaLaunchAttribute attribute;
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = 1, config.blockDim = 1, config.attrs = &attribute, config.numAttrs = 1;
  CHECK(cudaLaunchKernelEx(&config, add_to, (long*)buffer, -7, 3));
  long total;
  CHECK(cudaMemcpy(&total, buffer, sizeof total, cudaMemcpyDeviceToHost));
  printf("launch with converted arguments\t%ld\n", total);
}
