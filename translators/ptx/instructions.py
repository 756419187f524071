"""The PTX instructions that have a port. `Form` explains the notation; the first row that matches wins."""

from functools import partial

from portkit.translators.ptx.forms import Form
from portkit.translators.ptx.problems import Problem

SIGNED = "s16|s32|s64"
INT = f"{SIGNED}|u16|u32|u64"
INT32 = "s32|u32"
INT32_64 = "s32|u32|s64|u64"
ANY_INT = f"s8|u8|{INT}"
BITS = "b16|b32|b64"
HALVES = "f16|f16x2|bf16|bf16x2"
FLOAT = f"f32|f64|{HALVES}"
SCALAR_FLOAT = "f16|bf16|f32|f64"
WORD = f"{BITS}|{INT}|f32|f64"
STORED = f"b8|s8|u8|{WORD}"

ROUND = "rn|rz|rm|rp"
COMPARE = "eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan"
SHARED = "shared|shared::cta"
SPACE = f"global|{SHARED}?"
SCOPE = "cta|gpu|sys"
PREFETCH_SIZE = "~L2::64B|L2::128B|L2::256B?"
EVICTION = (
    "~L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate? "
    "~L2::evict_normal|L2::evict_first|L2::evict_last?"
)
LOAD = (
    f"global|const|{SHARED}? volatile|relaxed|acquire? {SCOPE}? ca|cg|cs|lu|cv? ~weak? ~nc? {EVICTION} {PREFETCH_SIZE}"
)
STORE = f"{SPACE} volatile|relaxed|release? {SCOPE}? wb|cg|cs|wt? ~weak? {EVICTION}"
ATOMIC = f"{SPACE} relaxed|acquire|release|acq_rel? {SCOPE}? ~noftz?"
ASYNC_COPY = f"~async ~ca|cg ~{SHARED} ~global {PREFETCH_SIZE}"
MMA = "~sync ~aligned"

SLOW_MMA = Problem(
    "note",
    "slow-port",
    "`mma.sync` keeps NVIDIA's register layout, which takes shuffles on {hardware}: right, but slow",
    "for speed, write this kernel as a portkit spec, or with the vendor's matrix API",
)
SLOW_COPY = Problem(
    "note",
    "slow-port",
    "`cp.async` is ported as a copy that finishes at once: right, but it no longer overlaps the work that follows",
    "for speed, load the next tile into registers early and store it late",
)
OWN_CLOCK = Problem(
    "warning",
    "device-specific",
    "this special register has another range or rate on {hardware}",
    "check what the code assumes about its value",
)

_float = partial(Form, header="portkit_ptx_float.h")
_memory = partial(Form, header="portkit_ptx_memory.h")
_warp = partial(Form, header="portkit_ptx_warp.h")
_matrix = partial(Form, header="portkit_ptx_matrix.h")
_mma = partial(Form, "mma", operands="DSSS", header="portkit_ptx_matrix.h", remark=SLOW_MMA)

_INTEGER = (
    Form("mov", "", f"pred|{WORD}", "ds"),
    Form("mov", "", f"{BITS}|b128", "dS", "pack"),
    Form("mov", "", f"{BITS}|b128", "Ds", "unpack"),
    *(Form(name, "", f"{INT}|s16x2|u16x2", "dss", f"i{name}") for name in ("add", "min", "max")),
    Form("sub", "", INT, "dss", "isub"),
    *(Form(name, "sat", "s32", "dss", f"i{name}") for name in ("add", "sub")),
    *(Form(name, "relu", "s32|s16x2", "dss", f"i{name}") for name in ("min", "max")),
    Form("mul", "lo|hi", INT, "dss", "imul"),
    Form("mad", "lo|hi", INT, "dsss", "imad"),
    Form("mad", "hi sat", "s32", "dsss", "imad"),
    Form("mul", "~wide", "s16|u16|s32|u32", "dss", "mul_wide"),
    Form("mad", "~wide", "s16|u16|s32|u32", "dsss", "mad_wide"),
    Form("mul24", "lo|hi", INT32, "dss"),
    Form("mad24", "lo|hi", INT32, "dsss"),
    Form("sad", "", INT, "dsss"),
    Form("div", "", INT, "dss", "idiv"),
    Form("rem", "", INT, "dss"),
    *(Form(name, "", SIGNED, "ds", f"i{name}") for name in ("abs", "neg")),
    *(Form(name, "", f"pred|{BITS}", "dss") for name in ("and", "or", "xor")),
    Form("not", "", f"pred|{BITS}", "ds"),
    Form("cnot", "", BITS, "ds"),
    Form("lop3", "", "b32", "dssss"),
    Form("shl", "", BITS, "dss"),
    Form("shr", "", f"{BITS}|{INT}", "dss"),
    Form("shf", "l|r clamp|wrap", "b32", "dsss"),
    *(Form(name, "", "b32|b64", "ds") for name in ("popc", "clz", "brev")),
    Form("bfind", "shiftamt?", INT32_64, "ds"),
    Form("fns", "", "b32", "dsss"),
    Form("bfe", "", INT32_64, "dsss"),
    Form("bfi", "", "b32|b64", "dssss"),
    Form("bmsk", "clamp|wrap", "b32", "dss"),
    Form("szext", "clamp|wrap", INT32, "dss"),
    Form("prmt", "f4e|b4e|rc8|ecl|ecr|rc16?", "b32", "dsss"),
    Form("dp4a", "", f"{INT32} {INT32}", "dsss"),
    Form("dp2a", "lo|hi", f"{INT32} {INT32}", "dsss"),
    Form("selp", "", WORD, "dsss"),
    Form("cvt", "sat?", f"{ANY_INT} {ANY_INT}", "ds", "icvt"),
    Form("cvt", "~pack ~sat", "u16|s16 s32", "dss", "cvt_pack16"),
    Form("cvt", "~pack ~sat", "u8|s8 s32 b32", "dsss", "cvt_pack8"),
    *(
        Form(f"{name}{lanes}", "sat|add?", f"{INT32} {INT32} {INT32}", "dsss")
        for name in ("vadd", "vsub", "vavrg", "vabsdiff", "vmin", "vmax")
        for lanes in (2, 4)
    ),
    *(Form(f"vset{lanes}", "eq|ne|lt|le|gt|ge add?", f"{INT32} {INT32}", "dsss") for lanes in (2, 4)),
    *(Form(name, "add", f"{INT32} {INT32} {INT32}", "dsss") for name in ("vadd", "vsub", "vabsdiff", "vmin", "vmax")),
    *(Form(name, "clamp|wrap add", f"{INT32} {INT32} u32", "dsss") for name in ("vshl", "vshr")),
)

# Each of these also takes the carry flag, as its first argument.
CARRY_FORMS = (
    *(Form(name, "cc", INT32_64, "dss", f"{name}_cc") for name in ("add", "sub")),
    *(Form(name, "cc?", INT32_64, "dss") for name in ("addc", "subc")),
    Form("mad", "lo|hi cc", INT32_64, "dsss", "mad_cc"),
    Form("madc", "lo|hi cc?", INT32_64, "dsss"),
)

_FLOATING = (
    *(_float(name, f"{ROUND}? ftz? sat?", FLOAT, "dss") for name in ("add", "sub", "mul")),
    *(_float(name, f"{ROUND} ftz? sat|relu?", f"f32|{HALVES}", "dsss", "fma") for name in ("fma", "mad")),
    *(_float(name, "rn", "f64", "dsss", "fma") for name in ("fma", "mad")),
    _float("div", f"{ROUND}|approx|full ftz?", "f32|f64", "dss"),
    *(_float(name, f"{ROUND}|approx ftz?", "f32|f64", "ds") for name in ("rcp", "sqrt")),
    _float("rsqrt", "~approx ftz?", "f32|f64", "ds"),
    *(_float(name, "~approx ftz?", "f32", "ds") for name in ("sin", "cos", "lg2")),
    *(_float(name, "~approx ftz?", f"f32|{HALVES}", "ds") for name in ("ex2", "tanh")),
    *(_float(name, "ftz?", FLOAT, "ds") for name in ("abs", "neg")),
    *(_float(name, "ftz? NaN?", FLOAT, "dss") for name in ("min", "max")),
    _float("copysign", "", "f32|f64", "dss"),
    _float("testp", "finite|infinite|number|notanumber|normal|subnormal", "f32|f64", "ds"),
    _float("setp", f"{COMPARE} ftz?", f"{WORD}|{HALVES}", "pss"),
    _float("setp", f"{COMPARE} and|or|xor ftz?", f"{WORD}|{HALVES}", "psss", "setp_with"),
    _float("set", f"{COMPARE} ftz?", f"{INT32}|f32 {WORD}", "dss"),
    _float("set", f"{COMPARE} ftz?", f"{INT32}|f16x2|bf16x2 f16x2|bf16x2", "dss"),
    _float("set", f"{COMPARE} and|or|xor ftz?", f"{INT32}|f32 {WORD}", "dsss", "set_with"),
    _float("slct", "ftz?", f"{WORD} s32|f32", "dsss"),
    _float("cvt", "rni|rzi|rmi|rpi ftz? sat?", f"{ANY_INT}|{SCALAR_FLOAT} {SCALAR_FLOAT}", "ds"),
    _float("cvt", f"{ROUND}? ftz? sat|relu? satfinite?", f"{SCALAR_FLOAT} {ANY_INT}|{SCALAR_FLOAT}", "ds"),
    _float("cvt", "rna|rn|rz relu? satfinite?", "tf32 f32", "ds"),
    _float("cvt", "rn|rz relu? satfinite?", "f16x2|bf16x2|e4m3x2|e5m2x2 f32", "dss", "cvt_two"),
    _float("cvt", "rn relu? satfinite?", "e4m3x2|e5m2x2|f16x2 e4m3x2|e5m2x2|f16x2", "ds", "cvt_pair"),
)

_MEMORY = (
    *(
        form
        for hint, policy in (("", ""), (" ~L2::cache_hint", "_"))
        for form in (
            _memory("ld", LOAD + hint, STORED, "da" + policy),
            _memory("ld", f"{LOAD} v2|v4{hint}", STORED, "Da" + policy),
            _memory("st", STORE + hint, STORED, "as" + policy),
            _memory("st", f"{STORE} v2|v4{hint}", STORED, "aS" + policy),
            _memory("cp", ASYNC_COPY + hint, "", "aas" + policy, "cp_async", remark=SLOW_COPY),
            _memory("cp", ASYNC_COPY + hint, "", "aass" + policy, "cp_async_part", remark=SLOW_COPY),
        )
    ),
    _memory("ldu", "global?", STORED, "da", "ld"),
    _memory("ldu", "global? v2|v4", STORED, "Da", "ld"),
    *(
        _memory(name, f"{ATOMIC} {operations}", types, operands, "atom")
        for name, operands in (("atom", "das"), ("red", "as"))
        for operations, types in (
            ("add", f"{INT32_64}|{FLOAT}"),
            ("min|max", INT32_64),
            ("and|or|xor|exch", "b32|b64"),
            ("inc|dec", "u32"),
        )
    ),
    _memory("atom", f"{ATOMIC} ~cas", BITS, "dass", "atom_cas"),
    _memory("cp", "~async ~commit_group|wait_all", "", "", "nothing"),
    _memory("cp", "~async ~wait_group", "", "_", "nothing"),
    _memory("prefetch", "~global|local? ~L1|L2|L2::evict_last|L2::evict_normal", "", "_", "nothing"),
    _memory("griddepcontrol", "~wait|launch_dependents", "", "", "nothing"),
    _memory("prefetchu", "~L1", "", "_", "nothing"),
    *(
        _memory("createpolicy", f"~fractional {EVICTION} ~L2::evict_first|L2::evict_unchanged?", "b64", operands)
        for operands in ("d", "d_")
    ),
    _memory("cvta", f"to? global|const|{SHARED}", "u32|u64", "ds"),
    _memory("isspacep", f"global|local|{SHARED}", "", "ds"),
    _memory("membar", "cta|gl|sys", "", "", "fence"),
    _memory("fence", f"~sc|acq_rel? {SCOPE}", "", ""),
)

_WARP = (
    _warp("shfl", "~sync up|down|bfly|idx", "b32", "psss_"),
    _warp("shfl", "up|down|bfly|idx", "b32", "psss"),
    *(
        form
        for mode, type in (("all|any|uni", "pred"), ("ballot", "b32"))
        for form in (_warp("vote", f"~sync {mode}", type, "dss"), _warp("vote", mode, type, "ds", "vote_active"))
    ),
    _warp("match", "~sync any|all", "b32|b64", "pss"),
    _warp("redux", "~sync add|min|max|and|or|xor", f"{INT32}|b32", "dss"),
    _warp("elect", "~sync", "", "ps"),
    _warp("activemask", "", "b32", "d"),
    _warp("bar", "~warp ~sync", "", "_", "bar_warp"),
    _warp("nanosleep", "", "u32", "s"),
    *(_warp(name, "", "", "") for name in ("trap", "brkpt")),
)

# Only barrier 0, with no thread count, is the block's own.
BARRIER_FORMS = tuple(
    form
    for name in ("bar", "barrier")
    for form in (
        _warp(name, "~cta? ~sync ~aligned?", "", "_", "bar"),
        _warp(name, "~cta? ~red popc|and|or ~aligned?", "u32|pred", "d_s", "bar_red"),
    )
)

_MATRIX = (
    _matrix("ldmatrix", f"~sync ~aligned ~m8n8 x1|x2|x4 trans? {SHARED}?", "b16", "Da"),
    _matrix("stmatrix", f"~sync ~aligned ~m8n8 x1|x2|x4 trans? {SHARED}?", "b16", "aS"),
    _matrix("movmatrix", "~sync ~aligned ~m8n8 ~trans", "b16", "ds"),
    *(
        _mma(f"{MMA} ~row ~col {shapes}", types)
        for shapes, types in (
            ("m16n8k8|m16n8k16", "f16|f32 f16 f16 f16|f32"),
            ("m16n8k8|m16n8k16", "f32 bf16 bf16 f32"),
            ("m16n8k4|m16n8k8", "f32 tf32 tf32 f32"),
            ("m8n8k4|m16n8k4|m16n8k8|m16n8k16", "f64 f64 f64 f64"),
            ("m16n8k32", "f32 e4m3|e5m2 e4m3|e5m2 f32"),
            ("m8n8k16|m16n8k16|m16n8k32 satfinite?", "s32 s8|u8 s8|u8 s32"),
            ("m8n8k32|m16n8k32|m16n8k64 satfinite?", "s32 s4|u4 s4|u4 s32"),
            ("m8n8k128|m16n8k128|m16n8k256 xor|and ~popc", "s32 b1 b1 s32"),
        )
    ),
    _mma(f"{MMA} ~m8n8k4 row|col row|col", "f16|f32 f16 f16 f16|f32", function="mma_quad_pairs"),
)

FORMS = (*_INTEGER, *CARRY_FORMS, *_FLOATING, *_MEMORY, *_WARP, *BARRIER_FORMS, *_MATRIX)

SPECIAL_REGISTERS = {
    **{
        f"%{register}.{axis}": f"static_cast<pk_u32>(pk_{variable}().{axis})"
        for register, variable in (
            ("tid", "threadIdx"),
            ("ntid", "blockDim"),
            ("ctaid", "blockIdx"),
            ("nctaid", "gridDim"),
        )
        for axis in "xyz"
    },
    **{f"%lanemask_{relation}": f"pk_lanemask_{relation}()" for relation in ("eq", "lt", "le", "gt", "ge")},
    "%laneid": "pk_lane_id()",
    "%warpid": "pk_warp_id()",
    "WARP_SZ": "pk_warpSize",
}
DEVICE_SPECIFIC_REGISTERS = {
    "%clock": "static_cast<pk_u32>(clock64())",
    "%clock64": "clock64()",
    "%globaltimer": "wall_clock64() * 10",
    "%smid": "__smid()",
}
