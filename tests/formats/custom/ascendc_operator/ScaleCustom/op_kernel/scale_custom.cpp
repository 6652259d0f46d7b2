void scale(const float* x, float* y, long count) {
    for (long i = 0; i < count; ++i) y[i] = 2 * x[i];
}
