#include <cstdint>

extern "C" void square(const float* x, float* y, int64_t count) {
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] * x[i];
}
