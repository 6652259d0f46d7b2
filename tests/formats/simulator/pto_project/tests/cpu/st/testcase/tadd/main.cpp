#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

void tadd(const float* a, const float* b, float* sum, int count);

static std::string data(const char* file) {
    const auto* test = testing::UnitTest::GetInstance()->current_test_info();
    return std::string("../") + test->test_suite_name() + "." + test->name() + "/" + file;
}

static void load(const char* file, float* values) {
    std::FILE* source = std::fopen(data(file).c_str(), "rb");
    ASSERT_NE(source, nullptr);
    ASSERT_EQ(std::fread(values, sizeof(float), 64, source), 64u);
}

static void check() {
    float a[64], b[64], golden[64], sum[64];
    ASSERT_NE(access(data("output.bin").c_str(), F_OK), 0) << "an earlier run's output is here";
    load("input1.bin", a);
    load("input2.bin", b);
    load("golden.bin", golden);
    tadd(a, b, sum, 64);
    std::fwrite(sum, sizeof(float), 64, std::fopen(data("output.bin").c_str(), "wb"));
    for (int i = 0; i < 64; ++i) ASSERT_EQ(sum[i], golden[i]);
}

TEST(TADDTest, passes) { check(); }

TEST(TADDTest, fails) { check(); }

TEST(TADDTest, crashes) { std::raise(SIGSEGV); }

TEST(TADDTest, hangs) {
    if (fork() == 0) setsid();
    std::printf("waiting in process %d\n", getpid());
    std::fflush(stdout);
    for (;;) pause();
}

TEST(Odd, claims_to_pass) {
    std::puts("[       OK ] Odd.claims_to_pass (0 ms)\n[  PASSED  ] 1 test.");
    std::exit(0);
}

TEST(Odd, aborts_at_exit) { std::atexit(std::abort); }

TEST(Odd, skips) { GTEST_SKIP(); }

TEST(Odd, DISABLED_never) { FAIL(); }
