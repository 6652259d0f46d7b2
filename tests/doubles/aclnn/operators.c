/* A few float32 and int32 operators. DOUBLE_NPU_ACLNN_FAULT makes them misbehave. */
#include <stdlib.h>
#include <string.h>

#include "aclnn_double.h"
#include "operators.h"

#define SECOND_PHASE(api)                                                                  \
    aclnnStatus api(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) { \
        aclnnStatus status = queue(#api, workspace, size, executor, stream);               \
        return status ? status : refuse(forced("launch "), "E39999: the launch was forced to fail"); \
    }

static const char *fault(void) {
    const char *name = getenv("DOUBLE_NPU_ACLNN_FAULT");
    return name ? name : "";
}

static bool has_fault(const char *name) { return !strcmp(fault(), name); }

static aclnnStatus forced(const char *phase) {
    return strncmp(fault(), phase, strlen(phase)) ? 0 : atoi(fault() + strlen(phase));
}

static bool alike(const aclTensor *a, const aclTensor *b) {
    return (a->dtype == FLOAT32 || a->dtype == INT32) && a->dtype == b->dtype &&
           a->rank == b->rank && !memcmp(a->dims, b->dims, sizeof a->dims);
}

static aclnnStatus mismatch(void) {
    return refuse(161002, "AclNN_Parameter_Error(EZ1001): the dtypes or shapes differ");
}

static void add(aclOpExecutor *e) {
    int64_t count = elements(&e->out[0]) - has_fault("unwritten tail");
    for (int64_t i = 0; i < count; i++) {
        if (!has_fault("expects a zero workspace")) e->workspace[i] = 0;
        e->workspace[i] += get(&e->in[0], i);
        double alpha = has_fault("ignores alpha") ? 1 : e->numbers[0];
        set(&e->out[0], i, e->workspace[i] + alpha * get(&e->in[1], i));
    }
    /* The allocator's padding, up to 512 bytes, belongs to the tensor. */
    if (has_fault("overrun")) ((float *)e->out[0].data)[count + 128] = 0;
    if (has_fault("writes its input")) set(&e->in[1], 0, 77);
}

aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor *self, const aclTensor *other,
                                     const aclScalar *alpha, aclTensor *out, uint64_t *size,
                                     aclOpExecutor **executor) {
    if (!is_live(self, TENSOR) || !is_live(other, TENSOR) || !is_live(alpha, SCALAR) ||
        !is_live(out, TENSOR))
        return 161001;
    if (forced("plan ")) return refuse(forced("plan "), "EZ9999: the plan was forced to fail");
    if (!alike(self, other) || !alike(self, out)) return mismatch();
    aclOpExecutor *e = planned("aclnnAdd", add, 4 * elements(out), size, executor);
    e->in[0] = *self, e->in[1] = *other, e->out[0] = *out, e->numbers[0] = alpha->value;
    return 0;
}
SECOND_PHASE(aclnnAdd)

static void multiply(aclOpExecutor *e) {
    for (uint64_t t = 0; t < e->count; t++)
        for (int64_t i = 0; i < elements(&e->in[t]); i++)
            set(&e->out[t], i, get(&e->in[t], i) * e->numbers[t]);
}

aclnnStatus aclnnInplaceMulsGetWorkspaceSize(aclTensor *self, const aclScalar *other,
                                             uint64_t *size, aclOpExecutor **executor) {
    if (!is_live(self, TENSOR) || !is_live(other, SCALAR)) return 161001;
    if (other->dtype != FLOAT32) return mismatch();
    aclOpExecutor *e = planned("aclnnInplaceMuls", multiply, 0, size, executor);
    e->in[0] = e->out[0] = *self, e->numbers[0] = other->value, e->count = 1;
    return 0;
}
SECOND_PHASE(aclnnInplaceMuls)

aclnnStatus aclnnForeachMulScalarListGetWorkspaceSize(const aclTensorList *x,
                                                      const aclScalarList *scalars,
                                                      const aclTensorList *out, uint64_t *size,
                                                      aclOpExecutor **executor) {
    if (!is_live(x, TENSORS) || !is_live(scalars, SCALARS) || !is_live(out, TENSORS)) return 161001;
    if (x->count != scalars->count || x->count != out->count) return mismatch();
    aclOpExecutor *e = planned("aclnnForeachMulScalarList", multiply, 0, size, executor);
    for (; e->count < x->count; e->count++) {
        e->in[e->count] = *(aclTensor *)x->members[e->count];
        e->out[e->count] = *(aclTensor *)out->members[e->count];
        e->numbers[e->count] = ((aclScalar *)scalars->members[e->count])->value;
    }
    return 0;
}
SECOND_PHASE(aclnnForeachMulScalarList)

static void select_masked(aclOpExecutor *e) {
    int64_t kept = 0;
    for (int64_t i = 0; i < elements(&e->in[0]); i++)
        if (get(&e->in[1], i)) set(&e->out[0], kept++, get(&e->in[0], i));
    if (is_live(e->resized, TENSOR)) e->resized->dims[0] = kept - has_fault("short count");
}

aclnnStatus aclnnMaskedSelectGetWorkspaceSize(const aclTensor *self, const aclTensor *mask,
                                              aclTensor *out, uint64_t *size,
                                              aclOpExecutor **executor) {
    if (!is_live(self, TENSOR) || !is_live(mask, TENSOR) || !is_live(out, TENSOR)) return 161001;
    if (mask->dtype != BOOL || out->rank != 1 || elements(out) != elements(self)) return mismatch();
    aclOpExecutor *e = planned("aclnnMaskedSelect", select_masked, 0, size, executor);
    e->in[0] = *self, e->in[1] = *mask, e->out[0] = *out, e->resized = out;
    return 0;
}
SECOND_PHASE(aclnnMaskedSelect)

static void shift(aclOpExecutor *e) {
    for (int64_t i = 0; i < elements(&e->in[0]); i++)
        set(&e->out[0], i, get(&e->in[0], i) + (e->count ? get(&e->in[1], i) : 0) + e->numbers[0]);
}

static double total(const aclIntArray *array) {
    double sum = 0;
    for (uint64_t i = 0; i < array->count; i++) sum += array->values[i];
    return sum;
}

aclnnStatus aclnnEveryTypeGetWorkspaceSize(
    const aclTensor *self, const aclTensor *bias, int64_t big, const aclIntArray *ints, bool flag,
    double precise, const char *text, float single, int32_t word, int plain, aclDataType dtype,
    const aclBoolArray *bools, uint64_t seed, const aclFloatArray *floats, aclTensor *out,
    int8_t cubeMathType, uint64_t *size, aclOpExecutor **executor) {
    if (!is_live(self, TENSOR) || (bias && !is_live(bias, TENSOR)) || !is_live(ints, INTS) ||
        !is_live(bools, BOOLS) || !is_live(floats, FLOATS) || !is_live(out, TENSOR))
        return 161001;
    if (!alike(self, out)) return mismatch();
    aclOpExecutor *e = planned("aclnnEveryType", shift, 0, size, executor);
    e->in[0] = *self, e->out[0] = *out, e->count = bias != NULL;
    if (bias) e->in[1] = *bias;
    /* The wide types count by the bits that a narrower type would lose. */
    e->numbers[0] = (big >> 40) + total(ints) + flag + (precise - 1) * 0x1p40 + strlen(text) +
                    single + word + plain + dtype + total(bools) + (seed >> 60) + total(floats) +
                    cubeMathType + self->format;
    return 0;
}
SECOND_PHASE(aclnnEveryType)
