#include <cstdio>
#include <cstdlib>

// Stands in for the CA model: one RV_VADD every 2 cycles, each of which takes 7.
static void write_log(const char* folder, const char* name, int delay, int count) {
    char path[4096];
    std::snprintf(path, sizeof path, "%s/core0.veccore0.%s.dump", folder, name);
    std::FILE* log = std::fopen(path, "a");
    for (int id = 0; id < count; ++id) {
        std::fprintf(log,
                     "[info] [%08d] (PC: 0x1000) RVECEX   : (Binary: 0x80280380) (ID: %06d) "
                     "RV_VADD Dtype: F32  Vd[0], Vn[1], Vm[2], \n",
                     100 + 2 * id + delay, id);
    }
    std::fclose(log);
}

void tadd(const float* a, const float* b, float* sum, int count) {
    for (int i = 0; i < count; ++i) sum[i] = a[i] + b[i];
    if (const char* folder = std::getenv("CAMODEL_LOG_PATH")) {
        const char* extra = std::getenv("EXTRA_INSTRUCTIONS");
        count += extra ? std::atoi(extra) : 0;
        write_log(folder, "instr_popped_log", 0, count);
        write_log(folder, "instr_log", 7, count);
    }
}
