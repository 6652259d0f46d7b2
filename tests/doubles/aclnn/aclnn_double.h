/* What the double's runtime and its operators share. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST = 16 };
enum Kind { TENSOR = 1, SCALAR, INTS, FLOATS, BOOLS, TENSORS, SCALARS, EXECUTOR, DIMS };
enum { FLOAT32 = 0, INT32 = 3, INT64 = 9, FLOAT64 = 11, BOOL = 12 };

typedef int32_t aclnnStatus;
typedef int32_t aclDataType;
typedef void *aclrtStream;

typedef struct {
    int64_t dims[MOST], strides[MOST], offset;
    uint64_t rank;
    int32_t dtype, format;
    char *data;
} aclTensor;

typedef struct {
    double value;
    int32_t dtype;
} aclScalar;

typedef struct {
    uint64_t count;
    double values[MOST];
    void *members[MOST];
} aclIntArray, aclFloatArray, aclBoolArray, aclTensorList, aclScalarList;

/* It holds copies, since the caller may destroy its wrappers once the work is queued. */
typedef struct aclOpExecutor {
    const char *api;
    void (*work)(struct aclOpExecutor *);
    aclTensor in[MOST], out[MOST];
    aclTensor *resized;
    double numbers[MOST];
    uint64_t count, workspace_size;
    float *workspace;
} aclOpExecutor;

void violation(const char *text);
bool is_live(const void *pointer, enum Kind kind);
aclnnStatus refuse(aclnnStatus status, const char *message);
aclOpExecutor *planned(const char *api, void (*work)(aclOpExecutor *), uint64_t bytes,
                       uint64_t *size, aclOpExecutor **executor);
aclnnStatus queue(const char *api, void *workspace, uint64_t size, aclOpExecutor *executor,
                  aclrtStream stream);
int64_t elements(const aclTensor *tensor);
double get(const aclTensor *tensor, int64_t position);
void set(const aclTensor *tensor, int64_t position, double value);
