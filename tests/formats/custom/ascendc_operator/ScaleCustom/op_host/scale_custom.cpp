void scale(const float* x, float* y, long count);

extern "C" void aclnnScaleCustom(const float* x, float* y, long count) { scale(x, y, count); }
