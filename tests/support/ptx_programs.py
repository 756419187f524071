"""Writes the CUDA programs that try each PTX instruction on registers. Run it to print one: `... NAME > NAME.cu`."""

import itertools
import re
import sys

# A kind of operand: its constraint, its C++ type, its input by operand number, and how a result is recorded.
KINDS = {
    "h": ("h", "u16", "short_word({})", "{}"),
    "r": ("r", "u32", "word({})", "{}"),
    "l": ("l", "u64", "long_word({})", "{}"),
    "n": ("r", "u32", "count({})", "{}"),
    "k": ("r", "u32", "count({}) % 32", "{}"),
    "o": ("r", "u32", "count({}) % 21 - 10", "{}"),
    "p": ("r", "u32", "word({}) & 1", "{}"),
    "f": ("f", "float", "real({})", "{}"),
    "d": ("d", "double", "long_real({})", "{}"),
    "t": ("f", "float", "tame() + {}", "{}"),
    "T": ("d", "double", "double(tame()) + {}", "{}"),
    "H": ("h", "u16", "half_bits({})", "as_halves({})"),
    "B": ("h", "u16", "half_bits({})", "as_bfloats({})"),
    "I": ("r", "u32", "half_pair_bits({})", "as_halves({})"),
    "C": ("r", "u32", "half_pair_bits({})", "as_bfloats({})"),
    "U": ("r", "u32", "0x38003800 + thread() % 48 * 0x200020 + {}", "bit_cast<float>({} & 0xffff0000)"),
    "F": ("r", "u32", "word({})", "bit_cast<float>({} & 0xffffe000)"),
}

# Opcodes with alternatives in braces, then the kinds of the result and of each source. `~` marks an approximate one.
INTEGER = """
{add,sub,min,max,mul.lo,mul.hi,div,rem}.{s16,u16} hhh; {add,sub,min,max,mul.lo,mul.hi,div,rem}.{s32,u32} rrr
{add,sub,min,max,mul.lo,mul.hi}.{s64,u64} lll; {add,sub}.sat.s32 rrr; {add,min,max}.{s16x2,u16x2} rrr
{min,max}.relu.{s32,s16x2} rrr; {mad.lo,mad.hi,sad,mad24.lo,mad24.hi}.{s32,u32} rrrr; mad.hi.sat.s32 rrrr
{mad.lo,mad.hi,sad}.{s64,u64} llll; mul24.{lo,hi}.{s32,u32} rrr; mul.wide.{s16,u16} rhh; mul.wide.{s32,u32} lrr
mad.wide.{s32,u32} lrrl; {abs,neg}.s16 hh; {abs,neg}.s32 rr; {abs,neg}.s64 ll
{and,or,xor}.b32 rrr; {and,or,xor}.b64 lll; {and,or,xor}.pred ppp; {not,mov}.pred pp; {not,cnot,brev}.b32 rr
{not,cnot}.b16 hh; brev.b64 ll; {shl.b16,shr.b16,shr.s16} hhn; {shl.b32,shr.u32,shr.s32} rrn
{shl.b64,shr.u64,shr.s64} lln; shf.{l,r}.{clamp,wrap}.b32 rrrn; {popc,clz}.b32 rr; {popc,clz}.b64 rl
bfind{,.shiftamt}.{s32,u32} rr; bfind{,.shiftamt}.{s64,u64} rl; fns.b32 rrko; bfe.{s32,u32} rrnn
bfe.{s64,u64} llnn; bfi.b32 rrrnn; bfi.b64 lllnn; bmsk.{clamp,wrap}.b32 rnn; szext.{clamp,wrap}.{s32,u32} rrn
prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16} rrrr; {dp4a,dp2a.lo,dp2a.hi}.{s32,u32}.{s32,u32} rrrr
selp.b32 rrrp; selp.f64 dddp; cvt{,.sat}.{s8,u8,s16,u16}.{s32,u32} rr; cvt.{s32,u32}.{s8,u8,s16,u16} rr
cvt{,.sat}.{s32,u32}.{s64,u64} rl; cvt.{s64,u64}.{s32,u32} lr; cvt.sat.u64.s32 lr; cvt.pack.sat.{u16,s16}.s32 rrr
cvt.pack.sat.{u8,s8}.s32.b32 rrrr
{vadd,vsub,vavrg,vabsdiff,vmin,vmax}{2,4}.{u32.u32.u32,s32.s32.s32,u32.s32.u32}{,.sat,.add} rrrr
setp.{eq,ne,lt,le,gt,ge}.s32 prr; setp.{lt,lo,ls,hi,hs}.u64 pll; setp.lt.{and,or,xor}.u32 prrp
set.lt.u32.s32 rrr; set.ge.{and,xor}.s32.u32 rrrp; slct.b32.s32 rrrr
"""

FLOATING = """
{add,sub,mul}{,.rz,.rm,.rp,.ftz,.sat,.rm.ftz}.f32 fff; {add,sub,mul}{,.rz,.rm,.rp}.f64 ddd
{fma.rn,fma.rz,fma.rm,fma.rp,fma.rn.ftz.sat,mad.rn}.f32 ffff; {fma,mad}.rn.f64 dddd
div.{rn,rz,rm,rp,rn.ftz}.f32 fff; div.{rn,rz,rm,rp}.f64 ddd; {rcp,sqrt}.{rn,rz,rm,rp}.f32 ff
{rcp,sqrt}.{rn,rz,rm,rp}.f64 dd; {abs,neg}{,.ftz}.f32 ff; {abs,neg}.f64 dd; {min,max}{,.ftz,.NaN}.f32 fff
{min,max,copysign}.f64 ddd; copysign.f32 fff; ~div.{approx,full}.f32 ftt
~{rcp,sqrt,rsqrt,sin,cos,lg2,ex2}.approx{,.ftz}.f32 ft; ~tanh.approx.f32 ft; ~rsqrt.approx.f64 dT
~{ex2,tanh}.approx.f16x2 UU; ~{ex2.approx.ftz,tanh.approx}.bf16x2 UU
{add,sub,mul}{,.ftz,.sat}.f16 HHH; {add,sub,mul,min,max,max.NaN}.f16x2 III; fma.rn{,.relu,.sat}.f16x2 IIII
{add,sub,mul,min,max}.bf16 BBB; {add,mul,min.NaN}.bf16x2 CCC; fma.rn{,.relu}.bf16x2 CCCC; {abs,neg}.f16x2 II
{abs,neg}.bf16 BB; testp.{finite,infinite,number,notanumber,normal,subnormal}.f32 pf; testp.{normal,subnormal}.f64 pd
setp.{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan,eq.ftz}.f32 pff; setp.ltu.f64 pdd; setp.{lt,neu}.{f16,bf16} pHH
set.{gt,equ}.u32.f32 rff; set.gt.{u32,f16x2}.f16x2 rII; set.le.{u32,bf16x2}.bf16x2 rII; slct{,.ftz}.b32.f32 rrrf
cvt.{rni,rzi,rmi,rpi}.{s32,u32,s8,u8,s16}.f32 rf; cvt.rpi.ftz.s32.f32 rf; cvt.{rni,rzi}.{s64,u64}.f32 lf
cvt.{rni,rmi}.{s32,u32,u16}.f64 rd; cvt.{rzi,rpi}.{s64,u64}.f64 ld; cvt.{rni,rzi}.{s32,u32}.{f16,bf16} rH
cvt.{rni,rzi,rmi,rpi,sat,ftz}.f32.f32 ff; cvt.{rni,rmi}.f64.f64 dd; cvt.rni.f16.f16 HH
cvt.{rn,rz,rm,rp}.f32.{s32,u32} fr; cvt.{rn,rz,rm,rp}.f32.{s64,u64} fl; cvt.{rn,rz,rm,rp}.f64.{s64,u64} dl
cvt.{rn,rz,rp}.f16.s32 Hr; cvt.{rn,rm}.bf16.u64 Bl; cvt.{rn,rz,rm,rp,rn.ftz}.f32.f64 fd; cvt{,.ftz}.f64.f32 df
cvt.{rn,rz,rm,rp,rn.sat,rn.relu,rn.satfinite,rp.ftz}.f16.f32 Hf; cvt.{rn,rz,rn.relu,rn.satfinite}.bf16.f32 Bf
cvt.rn.f16.f64 Hd; cvt.rn.bf16.f64 Bd; cvt.f32.{f16,bf16} fH; cvt.{rn,rz,rn.relu}.f16x2.f32 Iff
cvt.{rn,rz,rn.satfinite}.bf16x2.f32 Cff; cvt.{rna,rn,rz,rna.satfinite}.tf32.f32 Ff
cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32 hff; cvt.rn.satfinite.{e4m3x2,e5m2x2}.f16x2 hI
cvt.rn.f16x2.{e4m3x2,e5m2x2} Ih
"""

# These stand in a small program of their own. Among hundreds of other cases, nvcc 13.0 has the float forms write the
# integer 1 and not 1.0, on the same GPU and inputs.
SETS = "set.lt.{u32,f32}.s32 rrr; set.ge.{and,xor}.{s32,f32}.u32 rrrp; set.{gt,equ}.{u32,f32}.f32 rff"

# Each has the registers of its result, of A and of B.
PRODUCTS = """
m16n8k8.row.col.{f32.f16.f16.f32,f32.bf16.bf16.f32} 421; m16n8k16.row.col.{f32.f16.f16.f32,f32.bf16.bf16.f32} 442
m16n8k8.row.col.f16.f16.f16.f16 221; m16n8k16.row.col.f16.f16.f16.f16 242; m16n8k4.row.col.f32.tf32.tf32.f32 421
m16n8k8.row.col.f32.tf32.tf32.f32 442; m8n8k4.row.col.f64.f64.f64.f64 211; m16n8k4.row.col.f64.f64.f64.f64 421
m16n8k8.row.col.f64.f64.f64.f64 442; m16n8k16.row.col.f64.f64.f64.f64 484
m16n8k32.row.col.f32.{e4m3.e4m3,e5m2.e4m3}.f32 442; m8n8k16.row.col.s32.s8.s8.s32 211
m16n8k16.row.col.s32.{s8.s8,u8.s8}.s32 421; m16n8k32.row.col{,.satfinite}.s32.s8.u8.s32 442
m8n8k32.row.col.s32.s4.u4.s32 211; m16n8k32.row.col.s32.u4.s4.s32 421; m16n8k64.row.col.s32.s4.s4.s32 442
m8n8k128.row.col.s32.b1.b1.s32.{xor,and}.popc 211; m16n8k128.row.col.s32.b1.b1.s32.and.popc 421
m16n8k256.row.col.s32.b1.b1.s32.xor.popc 442
m8n8k4.{row,col}.{row,col}.f32.f16.f16.f32 822; m8n8k4.{row.row,row.col}.f16.f16.f16.f16 422
"""

# Registers of small numbers, whose sums are exact in any order. tf32 has low bits that the product must ignore.
PRODUCT_INPUTS = {
    "f16": ("r", "u32", "u32(random_bits({})) & 0x86008600 | 0x38003800"),
    "bf16": ("r", "u32", "u32(random_bits({})) & 0x80c080c0 | 0x3f003f00"),
    "tf32": ("r", "u32", "u32(random_bits({})) & 0x80f01fff | 0x3f000000"),
    "e4m3": ("r", "u32", "u32(random_bits({})) & 0x8c8c8c8c | 0x30303030"),
    "e5m2": ("r", "u32", "u32(random_bits({})) & 0x86868686 | 0x38383838"),
    "f32": ("f", "float", "float(random_bits({}) % 99 + 1000)"),
    "f64": ("d", "double", "double(random_bits({}) % 99)"),
    "s32": ("r", "u32", "word_edges[random_bits({}) % 32]"),
}
INTEGER_INPUT = ("r", "u32", "u32(random_bits({}))")
CASES_PER_KERNEL = 60


def expand(table):
    for entry in re.split(r"[;\n]", table.strip()):
        pattern, kinds = entry.split()
        parts = [part.split(",") for part in re.split(r"[{}]", pattern)]
        for choice in itertools.product(*parts):
            yield "".join(choice), kinds


def instruction_case(name, kinds):
    operands = [f"p{number}" if kind == "p" else f"%{number}" for number, kind in enumerate(kinds)]
    text = f"{name.lstrip('~')} {', '.join(operands)};"
    if "p" in kinds:
        reads = "".join(f"setp.ne.u32 p{n}, %{n}, 0; " for n, kind in enumerate(kinds) if n and kind == "p")
        text = f"{{ .reg .pred p<4>; {reads}{text}{' selp.u32 %0, 1, 0, p0;' * (kinds[0] == 'p')} }}"
    constraint, result_type, _, recorded = KINDS[kinds[0]]
    inputs = ", ".join(f'"{KINDS[kind][0]}"({kind}{number})' for number, kind in enumerate(kinds[1:]))
    value = ("float({})" if name[0] == "~" else "{}").format(recorded.format("x"))
    return f'{{ {result_type} x; asm("{text}" : "={constraint}"(x) : {inputs}); record("{name}", {value}); }}'


def product_case(name, counts):
    types = [word for word in name.split(".") if re.fullmatch(r"[fsube][\dm]+|[bt]f\d\d", word)]
    numbers = itertools.count()
    registers = [[next(numbers) for _ in range(int(count))] for count in counts]
    vectors = ["{" + ", ".join(f"%{number}" for number in group) + "}" for group in registers]
    constraint, sum_type, start = PRODUCT_INPUTS[types[0]]
    outputs = ", ".join(f'"+{constraint}"(x[{number}])' for number in registers[0])
    inputs = ", ".join(
        f'"{kind[0]}"({kind[2].format(number)})'
        for group, element in zip(registers[1:], types[1:3], strict=True)
        for kind in [PRODUCT_INPUTS.get(element, INTEGER_INPUT)]
        for number in group
    )
    return (
        f"{{ {sum_type} x[] = {{{', '.join(start.format(number) for number in registers[0])}}}; "
        f'asm volatile("mma.sync.aligned.{name} {", ".join([*vectors, vectors[0]])};" : {outputs} : {inputs}); '
        f'u64 digest = 0; for (auto value : x) digest = mix(digest + result_bits(value)); record("{name}", digest); }}'
    )


def program(cases, launch):
    inputs = "".join(
        f"  [[maybe_unused]] const {cpp_type} {', '.join(f'{kind}{n} = {value.format(n)}' for n in range(4))};\n"
        for kind, (_, cpp_type, value, _) in KINDS.items()
    )
    groups = [cases[start : start + CASES_PER_KERNEL] for start in range(0, len(cases), CASES_PER_KERNEL)]
    kernels = "".join(
        f"__global__ void cases{number}(Recorder record) {{\n{inputs}  " + "\n  ".join(group) + "\n}\n"
        for number, group in enumerate(groups)
    )
    launches = "".join(f'  run("", cases{number}, {launch});\n' for number in range(len(groups)))
    return f'#include "harness.h"\n{kernels}void run_all() {{\n{launches}}}\n'


PROGRAMS = {
    "ptx_integers": program([instruction_case(*case) for case in expand(INTEGER)], "8, 256"),
    "ptx_floats": program([instruction_case(*case) for case in expand(FLOATING)], "8, 256"),
    "ptx_sets": program([instruction_case(*case) for case in expand(SETS)], "8, 256"),
    "ptx_products": program([product_case(*case) for case in expand(PRODUCTS)], "1, 96"),
}

if __name__ == "__main__":
    print(PROGRAMS[sys.argv[1]], end="")
