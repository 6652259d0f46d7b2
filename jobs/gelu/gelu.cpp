// GELU in its tanh form. As 0.5 * (1 + tanh(u)) equals 1 / (1 + exp(-2u)), one exponential does.

#include <cstdint>
#include <cstring>

// Has no call and no branch, so that the compiler can vectorise the loop around it.
static inline float exponential(float t) {
    // Wide enough for the sum below, and far from subnormal numbers, which are slow.
    t = t > -30.0f ? t : -30.0f;
    t = t < 60.0f ? t : 60.0f;

    // t = n ln 2 + r, with |r| at most ln 2 / 2
    const int32_t biased_n = static_cast<int32_t>(t * 1.44269504f + 127.5f);
    const float r = t - static_cast<float>(biased_n - 127) * 0.69314718f;

    float series = 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = series * r + 1.0f;
    series = series * r + 1.0f;

    const int32_t bits = biased_n << 23;
    float two_to_the_n;
    std::memcpy(&two_to_the_n, &bits, sizeof bits);
    return series * two_to_the_n;
}

extern "C" void gelu_custom(const float* __restrict x, float* __restrict y, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
        const float u = 0.79788456f * (x[i] + 0.044715f * x[i] * x[i] * x[i]);
        y[i] = x[i] / (1.0f + exponential(-2.0f * u));
    }
}
