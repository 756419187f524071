// hipRAND's host API for pseudorandom numbers, on the C++ library's Mersenne twister. The numbers have the right
// distributions and follow from the seed, but are not hipRAND's.
#include <random>

#include "matrices.h"

namespace portkit::libraries::hiprand {

constexpr Result kBadArgument = 104;
constexpr int kFirstQuasirandom = 500;

struct Generator : Handle {
    bool is_on_host;
    u64 seed = 0, offset = 0;
    std::optional<std::mt19937_64> engine;
};

template <bool is_on_host> Result create_generator(Generator** made, int kind) {
    if (kind >= kFirstQuasirandom) lacks("the quasirandom generator", kind);
    return create(made, Generator{{}, is_on_host});
}
template <u64 Generator::* member> Result restart(Generator* generator, u64 value) {
    return generator ? (generator->*member = value, generator->engine.reset(), kSuccess) : kBadArgument;
}

template <class T, class Distribution>
Result fill(Generator* generator, T* out, size_t count, Distribution distribution) {
    if (!generator) return kBadArgument;
    return (generator->is_on_host ? at_once : queue)(generator, true, [=]() mutable {
        if (!generator->engine) generator->engine.emplace(generator->seed).discard(generator->offset);
        if (!generator->is_on_host) checked(out, count);
        for (size_t i = 0; i < count; i++) out[i] = distribution(*generator->engine);
    });
}
template <class T> Result bits(Generator* generator, T* out, size_t count) {
    return fill(generator, out, count, [](auto& engine) { return engine(); });
}
// From above 0 to 1.
template <class T> Result uniform(Generator* generator, T* out, size_t count) {
    return fill(generator, out, count, [](auto& engine) { return std::ldexp(double((engine() >> 11) + 1), -53); });
}
template <class T, template <class> class Distribution>
Result shaped(Generator* generator, T* out, size_t count, T mean, T deviation) {
    return fill(generator, out, count, Distribution<T>(mean, deviation));
}
CALL(hiprandGeneratePoisson, (Generator* generator, unsigned* out, size_t count, double mean)) {
    return mean > 0 ? fill(generator, out, count, std::poisson_distribution<unsigned>(mean)) : kBadArgument;
}

EXPORT(hiprandCreateGenerator, create_generator<false>)
EXPORT(hiprandCreateGeneratorHost, create_generator<true>)
EXPORT(hiprandDestroyGenerator, destroy<Generator>)
EXPORT(hiprandSetStream, set_member<Generator, &Generator::stream, hipStream_t>)
EXPORT(hiprandSetPseudoRandomGeneratorSeed, restart<&Generator::seed>)
EXPORT(hiprandSetGeneratorOffset, restart<&Generator::offset>)
EXPORT(hiprandSetGeneratorOrdering, nothing)
EXPORT(hiprandGenerateSeeds, nothing)
EXPORT(hiprandGenerate, bits<unsigned>)
EXPORT(hiprandGenerateLongLong, bits<u64>)
EXPORT(hiprandGenerateUniform, uniform<float>)
EXPORT(hiprandGenerateUniformDouble, uniform<double>)
EXPORT(hiprandGenerateNormal, shaped<float, std::normal_distribution>)
EXPORT(hiprandGenerateNormalDouble, shaped<double, std::normal_distribution>)
EXPORT(hiprandGenerateLogNormal, shaped<float, std::lognormal_distribution>)
EXPORT(hiprandGenerateLogNormalDouble, shaped<double, std::lognormal_distribution>)

}  // namespace portkit::libraries::hiprand
