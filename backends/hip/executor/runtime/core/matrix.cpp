// Matrix instructions, from the register layouts in AMD's instruction set manuals. The code generator has its own
// tables on purpose, so that a mistake in one shows against the other.
#include "numbers.h"

namespace portkit {
namespace {

template <class T> T plain(Operands& op, int argument, int element) { return op.get<T>(argument, element); }
float half(Operands& op, int argument, int element) { return from_half(op.get<u16>(argument, element)); }
float brain(Operands& op, int argument, int element) { return from_brain(op.get<u16>(argument, element)); }
float reduced(Operands& op, int argument, int element) { return from_bits(op.get<u32>(argument, element) & ~0x1fffu); }
u32 byte(Operands& op, int argument, int element) { return op.get<i8>(argument, element); }
float e4m3(Operands& op, int argument, int element) { return fp8().decode(op.get<u8>(argument, element)); }
float e5m2(Operands& op, int argument, int element) { return bf8().decode(op.get<u8>(argument, element)); }

void require_whole_wave(Meeting& wave, u32 lanes) {
    int active = __builtin_popcountll(wave.mask);
    if (active != int(lanes) || wave.size != lanes)
        fault(wave.site, format("matrix instruction with only %d of its %u lanes active", active, lanes),
              "it ignores the exec mask, so the whole wave must reach it together");
}

// Fills `product`, which starts as the accumulator, with one rounding for each term.
template <int N, int K, class T> void multiply(const T (&a)[N][K], const T (&b)[K][N], T (&product)[N][N]) {
    for (int i = 0; i < N; i++) {
        T row[N];
        memcpy(row, product[i], sizeof row);
        for (int k = 0; k < K; k++)
            for (int j = 0; j < N; j++) {
                if constexpr (std::is_integral_v<T>) row[j] += a[i][k] * b[k][j];
                else row[j] = std::fma(a[i][k], b[k][j], row[j]);
            }
        memcpy(product[i], row, sizeof row);
    }
}

// `Blocks` independent products of N x K by K x N. Lanes go through the N rows of A, or columns of B, then through
// the blocks, then through runs of K. In the result a lane has one column, and its registers hold runs of four rows
// (of one for f64); the runs go to the groups of N lanes in turn, block after block.
template <int N, int K, int Blocks, auto read_a, auto read_b> void blocks(Meeting& wave) {
    using T = decltype(read_a(wave[0], 0, 0));
    constexpr int kGroups = 64 / N, kDepth = K * Blocks / kGroups, kRegisters = Blocks * N / kGroups,
                  kRun = sizeof(T) == 8 ? 1 : 4;
    T a[Blocks][N][K], b[Blocks][K][N], result[Blocks][N][N];
    auto element = [&](int lane, int reg) -> T& {
        int row = (reg / kRun * kGroups + lane / N) * kRun + reg % kRun;
        return result[row / N][row % N][lane % N];
    };
    for (int lane = 0; lane < 64; lane++) {
        Operands& op = wave[lane];
        int block = lane / N % Blocks, first = lane / N / Blocks * kDepth;
        for (int k = 0; k < kDepth; k++) {
            a[block][lane % N][first + k] = read_a(op, 0, k);
            b[block][first + k][lane % N] = read_b(op, 1, k);
        }
        for (int reg = 0; reg < kRegisters; reg++) element(lane, reg) = op.get<T>(2, reg);
    }
    for (int block = 0; block < Blocks; block++) multiply(a[block], b[block], result[block]);
    for (int lane = 0; lane < 64; lane++)
        for (int reg = 0; reg < kRegisters; reg++) wave[lane].set(element(lane, reg), reg);
}

template <int N, int K, int Blocks, auto read_a, auto read_b = read_a> void mfma(Meeting& wave) {
    require_whole_wave(wave, 64);
    if (wave[0].get<u32>(3) || wave[0].get<u32>(4) || wave[0].get<u32>(5))
        fault(wave.site, "the CPU executor does not know MFMA's cbsz, abid and blgp modifiers", "",
              Status::unsupported);
    blocks<N, K, Blocks, read_a, read_b>(wave);
}

// gfx950's instructions for small floats, whose formats are arguments. A lane has 32 of the depth: of fp4 on end, and
// of fp8 in two runs of 16, half the depth apart. Its scale is for the 32 on end that fp4 would give it.
template <int N, int K, bool is_scaled> void small_float_mfma(Meeting& wave) {
    constexpr float kE2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0f, -0.5, -1, -1.5, -2, -3, -4, -6};
    require_whole_wave(wave, 64);
    double sides[2][N][K];
    for (int side = 0; side < 2; side++) {
        const u32 format = wave[0].get<u32>(3 + side), byte = wave[0].get<u32>(5 + 2 * side) & 3;
        if (format > 1 && format != 4)
            fault(wave.site, "the CPU executor does not know MFMA of fp6", "", Status::unsupported);
        for (int lane = 0; lane < 64; lane++)
            for (int held = 0; held < 32; held++) {
                Operands& op = wave[lane];
                int k = format == 4 ? lane / N * 32 + held : lane / N * 16 + held % 16 + held / 16 * K / 2;
                double value = format == 4 ? kE2m1[op.get<u8>(side, held / 2) >> held % 2 * 4 & 15]
                                           : (format ? e5m2 : e4m3)(op, side, held);
                int scale = is_scaled ? wave[lane % N + k / 32 * N].get<u8>(6 + 2 * side, byte) : 127;
                sides[side][lane % N][k] = scale == 255 ? NAN : std::ldexp(value, scale - 127);
            }
    }
    for (int lane = 0; lane < 64; lane++)
        for (int reg = 0; reg < N * N / 64; reg++) {
            const double *a = sides[0][(reg / 4 * 64 / N + lane / N) * 4 + reg % 4], *b = sides[1][lane % N];
            float sum = wave[lane].get<float>(2, reg);
            for (int k = 0; k < K; k++) sum += a[k] * b[k];
            wave[lane].set(sum, reg);
        }
}

// A lane has a row of A and a column of B, and a column of the result. On RDNA 3, where `Held` is 16, each half of the
// wave holds all of A and B, and every other row of the result. On RDNA 4 it holds 8 of the depth, and 8 rows on end.
// Which 8 of the depth decides only the order of the sum. A, B and C are the arguments of those numbers.
template <int Held, auto read_a, auto read_b = read_a, int A = 0, int B = 1, int C = 2> void wmma(Meeting& wave) {
    using T = decltype(read_a(wave[0], 0, 0));
    require_whole_wave(wave, 32);
    T a[16][16], b[16][16], result[16][16];
    auto element = [&](int lane, int reg) -> T& {
        return result[Held == 16 ? 2 * reg + lane / 16 : reg + lane / 16 * 8][lane % 16];
    };
    for (int lane = 0; lane < 32; lane++) {
        for (int held = 0; held < Held; held++) {
            int k = Held == 16 ? held : held + lane / 16 * 8;
            T left = read_a(wave[lane], A, held), right = read_b(wave[lane], B, held);
            if (Held == 16 && lane >= 16 &&
                (memcmp(&left, &a[lane % 16][k], sizeof left) || memcmp(&right, &b[k][lane % 16], sizeof right)))
                fault(wave.site, format("WMMA whose operands differ between lanes %d and %d, which must hold the same",
                                        lane - 16, lane));
            a[lane % 16][k] = left, b[k][lane % 16] = right;
        }
        for (int reg = 0; reg < 8; reg++) element(lane, reg) = wave[lane].get<T>(C, reg);
    }
    multiply(a, b, result);
    for (int lane = 0; lane < 32; lane++)
        for (int reg = 0; reg < 8; reg++) wave[lane].set(element(lane, reg), reg);
}

// The argument before an operand says whether it is signed.
u32 either_byte(Operands& op, int argument, int element) {
    return op.get<u8>(argument - 1) & 1 ? u32(op.get<i8>(argument, element)) : op.get<u8>(argument, element);
}

template <int Held> void integer_wmma(Meeting& wave) {
    require_whole_wave(wave, 32);
    if (wave[0].get<u8>(5) & 1)
        fault(wave.site, "the CPU executor does not know WMMA's clamp", "", Status::unsupported);
    wmma<Held, either_byte, either_byte, 1, 3, 4>(wave);
}

}  // namespace

#define MFMA(name, ...) \
    WAVE_OP(mfma_##name) { mfma<__VA_ARGS__>(wave); }
#define MFMA_8_BIT(types, ...)                         \
    MFMA(f32_16x16x32_##types, 16, 32, 1, __VA_ARGS__) \
    MFMA(f32_32x32x16_##types, 32, 16, 1, __VA_ARGS__)

MFMA(f64_16x16x4f64, 16, 4, 1, plain<double>)
MFMA(f32_4x4x1f32, 4, 1, 16, plain<float>)
MFMA(f32_16x16x1f32, 16, 1, 4, plain<float>)
MFMA(f32_16x16x4f32, 16, 4, 1, plain<float>)
MFMA(f32_32x32x2f32, 32, 2, 1, plain<float>)
MFMA(f32_16x16x8_xf32, 16, 8, 1, reduced)
MFMA(f32_32x32x4_xf32, 32, 4, 1, reduced)
MFMA(f32_4x4x4f16, 4, 4, 16, half)
MFMA(f32_16x16x4f16, 16, 4, 4, half)
MFMA(f32_16x16x16f16, 16, 16, 1, half)
MFMA(f32_32x32x8f16, 32, 8, 1, half)
MFMA(f32_16x16x32_f16, 16, 32, 1, half)
MFMA(f32_32x32x16_f16, 32, 16, 1, half)
MFMA(f32_4x4x4bf16_1k, 4, 4, 16, brain)
MFMA(f32_16x16x4bf16_1k, 16, 4, 4, brain)
MFMA(f32_16x16x16bf16_1k, 16, 16, 1, brain)
MFMA(f32_32x32x8bf16_1k, 32, 8, 1, brain)
MFMA(f32_16x16x32_bf16, 16, 32, 1, brain)
MFMA(f32_32x32x16_bf16, 32, 16, 1, brain)
MFMA(i32_4x4x4i8, 4, 4, 16, byte)
MFMA(i32_16x16x16i8, 16, 16, 1, byte)
MFMA(i32_32x32x8i8, 32, 8, 1, byte)
MFMA(i32_16x16x32_i8, 16, 32, 1, byte)
MFMA(i32_32x32x16_i8, 32, 16, 1, byte)
MFMA(i32_16x16x64_i8, 16, 64, 1, byte)
MFMA(i32_32x32x32_i8, 32, 32, 1, byte)
MFMA_8_BIT(fp8_fp8, e4m3, e4m3)
MFMA_8_BIT(fp8_bf8, e4m3, e5m2)
MFMA_8_BIT(bf8_fp8, e5m2, e4m3)
MFMA_8_BIT(bf8_bf8, e5m2, e5m2)

WAVE_OP(mfma_scale_f32_16x16x128_f8f6f4) { small_float_mfma<16, 128, true>(wave); }
WAVE_OP(mfma_scale_f32_32x32x64_f8f6f4) { small_float_mfma<32, 64, true>(wave); }
WAVE_OP(mfma_f32_16x16x128_f8f6f4) { small_float_mfma<16, 128, false>(wave); }
WAVE_OP(mfma_f32_32x32x64_f8f6f4) { small_float_mfma<32, 64, false>(wave); }

#define WMMA(name, ...) \
    WAVE_OP(wmma_f32_16x16x16_##name) { wmma<__VA_ARGS__>(wave); }

WMMA(f16_v8f32_v16f16, 16, half)
WMMA(bf16_v8f32_v16i16, 16, brain)
WMMA(f16_v8f32_v8f16, 8, half)
WMMA(bf16_v8f32_v8i16, 8, brain)
WMMA(fp8_fp8_v8f32_v2i32, 8, e4m3, e4m3)
WMMA(fp8_bf8_v8f32_v2i32, 8, e4m3, e5m2)
WMMA(bf8_fp8_v8f32_v2i32, 8, e5m2, e4m3)
WMMA(bf8_bf8_v8f32_v2i32, 8, e5m2, e5m2)
WAVE_OP(wmma_i32_16x16x16_iu8_v8i32_v4i32) { integer_wmma<16>(wave); }
WAVE_OP(wmma_i32_16x16x16_iu8_v8i32_v2i32) { integer_wmma<8>(wave); }

}  // namespace portkit
