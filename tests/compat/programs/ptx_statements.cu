// Inline PTX that is more than one instruction on registers: its syntax and its carry chains.
#include "harness.h"

#define LOP3(d, a, b, c, table) \
  asm("lop3.b32 %0, %1, %2, %3, " #table ";" \
      : "=r"(d) : "r"(a), "r"(b), "r"(c))
#define ONCE(statement) statement

template <int Shift>
__device__ u32 shifted(u32 a) {
  asm("shl.b32 %0, %0, %1;" : "+r"(a) : "n"(Shift + 1));
  return a;
}

__global__ void syntax(Recorder record) {
  const u32 a = word(0), b = word(1), c = word(2);
  u32 r = 0, s = 0;
  u64 l;
  u16 low, high;
  float f;
  double d;
  LOP3(r, a, b, c, 0xca);
  record("stringified operand", r);
  ONCE(asm("dp4a.u32.s32 %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c)));
  record("macro argument", r + shifted<2>(a));
  asm("{\n\t.reg .pred p, q;\n\t.reg .u32 t<3>;\n\t"
      "setp.lt.u32 p|q, %2, %3;  // a comment\n\t"
      "mov.u32 t0, 7; mov.u32 t2, -1;\n\t"
      "@p add.u32 t0, %2, 0x10; @!q sub.u32 t2, t0, %3;\n\t"
      "{ .reg .u32 t0; /* hides the other */ mov.u32 t0, 010; add.u32 t2, t2, t0; }\n\t"
      "mov.u32 %0, t0; mov.u32 %1, t2;\n}"
      : "=r"(r), "=r"(s) : "r"(a), "r"(b));
  record("predicates and scopes", r + (u64(s) << 32));
  r = a, s = b;
  asm("{ .reg .b32 %%t; mov.b32 %%t, %2; mov.b32 %0, %3; mov.b32 %1, %%t; }" : "=r"(r), "=r"(s) : "r"(r), "r"(s));
  record("inputs are read first", r + (u64(s) << 32));
  asm("{ .reg .pred more; .reg .u32 left; mov.u32 %0, 0; mov.u32 left, %1;\n"
      "AGAIN: setp.ne.u32 more, left, 0; @!more bra DONE; shr.u32 left, left, 3; add.u32 %0, %0, 1; bra AGAIN;\n"
      "DONE: }" : "=&r"(r) : "r"(a));
  record("loop", r);
  asm(R"(
    {
      .reg .b16 x, y;
      mov.b32 {x, y}, %1;
      mov.b64 %0, {y, x, x, y};
    })" : "=l"(l) : "r"(a));
  record("raw string, pack and unpack", l);
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "f"(real(0)));
  asm("mov.b64 {_, %0}, %1;" : "=r"(r) : "d"(long_real(0)));
  record("float bits and a sink", low + 3 * high + (u64(r) << 32));
  asm("fma.rn.f32 %0, %1, 0f3FC00000, -2.5;" : "=f"(f) : "f"(real(0)));
  record("float literals", f);
  asm("fma.rn.f64 %0, %1, 0d4008000000000000, 0.1;" : "=d"(d) : "d"(long_real(0)));
  record("double literals", d);
  asm("and.b64 %0, %1, (1 << 40) - 3;" : "=l"(l) : "l"(long_word(0)));
  record("constant expression", l);
  asm(
#if defined(NOT_DEFINED)
      "sub.u32 %0, %1, %2;"
#else
      "xor.b32 %0, %1, %2;"
#endif
      : "=r"(r) : "r"(a), "r"(b));
  asm volatile("" : "+r"(r));
  asm volatile("" ::: "memory");
  record("conditional text", r);

  u32 x[3];
  asm("add.cc.u32 %0, %3, %4; addc.cc.u32 %1, %4, %5; addc.u32 %2, 0, 0;" : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]) : "r"(a), "r"(b), "r"(c));
  record("add.cc", mix(x[0]) + mix(x[1] + 1) + x[2]);
  asm("sub.cc.s32 %0, %3, %4; subc.cc.s32 %1, %4, %5; subc.s32 %2, 0, 0;" : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]) : "r"(a), "r"(b), "r"(c));
  record("sub.cc", mix(x[0]) + mix(x[1] + 1) + x[2]);
  asm("mad.lo.cc.u32 %0, %3, %4, %5; madc.hi.cc.u32 %1, %3, %4, %5; madc.lo.u32 %2, %3, 3, 0;"
      : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]) : "r"(a), "r"(b), "r"(c));
  record("mad.cc", mix(x[0]) + mix(x[1] + 1) + x[2]);
  asm("sub.cc.u32 %0, %2, %3; addc.u32 %1, 0, 0;" : "=r"(r), "=r"(s) : "r"(a), "r"(b));
  record("addc after sub.cc", s);
  asm("add.cc.u32 %0, %2, %3; subc.u32 %1, 0, 0;" : "=r"(r), "=r"(s) : "r"(a), "r"(b));
  record("subc after add.cc", s);
  u64 m;
  const u64 first = long_word(0), second = long_word(1);
  asm volatile("add.cc.u64 %0, %1, %2;" : "=l"(l) : "l"(first), "l"(second));
  asm volatile("addc.u64 %0, %1, 0;" : "=l"(m) : "l"(first));
  record("carry across statements", mix(l) + m);
}

void run_all() { run("", syntax, 8, 256); }
