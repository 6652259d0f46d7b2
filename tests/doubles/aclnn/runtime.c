/* A strict double of libnnopbase and libascendcl. It records every misuse and every leak. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aclnn_double.h"

enum { SLOTS = 4096, STREAM = 0x5712EA };

static struct { void *pointer; enum Kind kind; } live[SLOTS];
static aclOpExecutor *queued[SLOTS];
static int slots_used, queue_length, drained, launches;
static char violations[4096];
static const char *recent;

void violation(const char *text) {
    size_t used = strlen(violations);
    snprintf(violations + used, sizeof violations - used, "%s; ", text);
}

static int slot_of(const void *pointer) {
    for (int i = 0; i < slots_used; i++)
        if (live[i].pointer == pointer) return i;
    return -1;
}

bool is_live(const void *pointer, enum Kind kind) {
    int slot = pointer ? slot_of(pointer) : -1;
    if (slot >= 0 && live[slot].kind == kind) return true;
    violation("a pointer is not a live object of its parameter's type");
    return false;
}

static void *made(size_t size, enum Kind kind) {
    int slot = slot_of(NULL);
    if (slot < 0) slot = slots_used++;
    live[slot].kind = kind;
    return live[slot].pointer = calloc(1, size);
}

static aclnnStatus destroyed(void *pointer, enum Kind kind) {
    if (!is_live(pointer, kind)) return 161001;
    live[slot_of(pointer)].pointer = NULL;
    free(pointer);
    return 0;
}

static size_t size_of(int32_t dtype) {
    return dtype == BOOL ? 1 : dtype == INT64 || dtype == FLOAT64 ? 8 : 4;
}

static double read_number(const void *address, int32_t dtype) {
    switch (dtype) {
    case FLOAT32: return *(const float *)address;
    case FLOAT64: return *(const double *)address;
    case INT32: return *(const int32_t *)address;
    case INT64: return *(const int64_t *)address;
    case BOOL: return *(const bool *)address;
    }
    violation("the double cannot read this dtype");
    return 0;
}

int64_t elements(const aclTensor *tensor) {
    int64_t count = 1;
    for (uint64_t axis = 0; axis < tensor->rank; axis++) count *= tensor->dims[axis];
    return count;
}

static char *address_of(const aclTensor *tensor, int64_t position) {
    int64_t index = tensor->offset;
    for (int axis = (int)tensor->rank - 1; axis >= 0; axis--) {
        index += (axis ? position % tensor->dims[axis] : position) * tensor->strides[axis];
        position /= tensor->dims[axis];
    }
    return tensor->data + index * size_of(tensor->dtype);
}

double get(const aclTensor *tensor, int64_t position) {
    return read_number(address_of(tensor, position), tensor->dtype);
}

void set(const aclTensor *tensor, int64_t position, double value) {
    if (tensor->dtype == INT32) *(int32_t *)address_of(tensor, position) = (int32_t)value;
    else *(float *)address_of(tensor, position) = (float)value;
}

aclTensor *aclCreateTensor(const int64_t *dims, uint64_t rank, int32_t dtype,
                           const int64_t *strides, int64_t offset, int32_t format,
                           const int64_t *storage, uint64_t storage_rank, void *data) {
    aclTensor *tensor = made(sizeof *tensor, TENSOR);
    *tensor = (aclTensor){.offset = offset, .rank = rank, .dtype = dtype, .format = format, .data = data};
    int64_t last = offset;
    for (uint64_t axis = 0; axis < rank; axis++) {
        tensor->dims[axis] = dims[axis];
        tensor->strides[axis] = strides[axis];
        last += (dims[axis] - 1) * strides[axis];
    }
    if (elements(tensor) && (!data || storage_rank != 1 || last >= storage[0]))
        violation("a view reaches outside its storage");
    if (format != 2 && rank != (format == 47 ? 3 : format == 30 || format == 27 ? 5 : 4))
        violation("a format does not suit the rank");
    return tensor;
}

aclScalar *aclCreateScalar(void *value, int32_t dtype) {
    aclScalar *scalar = made(sizeof *scalar, SCALAR);
    *scalar = (aclScalar){read_number(value, dtype), dtype};
    return scalar;
}

#define ARRAY(Name, type, kind)                                                  \
    acl##Name *aclCreate##Name(const type *values, uint64_t count) {             \
        acl##Name *array = made(sizeof *array, kind);                            \
        array->count = count;                                                    \
        for (uint64_t i = 0; i < count; i++) array->values[i] = values[i];       \
        return array;                                                            \
    }                                                                            \
    aclnnStatus aclDestroy##Name(acl##Name *array) { return destroyed(array, kind); }

#define LIST(Name, kind, member)                                                 \
    acl##Name *aclCreate##Name(void *const *members, uint64_t count) {           \
        acl##Name *list = made(sizeof *list, kind);                              \
        list->count = count;                                                     \
        for (uint64_t i = 0; i < count; i++)                                     \
            if (is_live(members[i], member)) list->members[i] = members[i];      \
        return list;                                                             \
    }                                                                            \
    aclnnStatus aclDestroy##Name(acl##Name *list) {                              \
        if (!is_live(list, kind)) return 161001;                                 \
        for (uint64_t i = 0; i < list->count; i++) destroyed(list->members[i], member); \
        return destroyed(list, kind);                                            \
    }

ARRAY(IntArray, int64_t, INTS)
ARRAY(FloatArray, float, FLOATS)
ARRAY(BoolArray, bool, BOOLS)
LIST(TensorList, TENSORS, TENSOR)
LIST(ScalarList, SCALARS, SCALAR)

aclnnStatus aclDestroyTensor(aclTensor *tensor) { return destroyed(tensor, TENSOR); }
aclnnStatus aclDestroyScalar(aclScalar *scalar) { return destroyed(scalar, SCALAR); }

aclnnStatus aclGetViewShape(const aclTensor *tensor, int64_t **dims, uint64_t *rank) {
    if (!is_live(tensor, TENSOR)) return 161001;
    if (queue_length) violation("a shape is read before the stream is synchronised");
    *dims = memcpy(made(sizeof tensor->dims, DIMS), tensor->dims, sizeof tensor->dims);
    *rank = tensor->rank;
    return 0;
}

/* C++'s delete[]. */
void _ZdaPv(void *dims) { destroyed(dims, DIMS); }

aclnnStatus refuse(aclnnStatus status, const char *message) {
    recent = message;
    return status;
}

const char *aclGetRecentErrMsg(void) {
    const char *message = recent;
    recent = NULL;
    return message;
}

aclOpExecutor *planned(const char *api, void (*work)(aclOpExecutor *), uint64_t bytes,
                       uint64_t *size, aclOpExecutor **executor) {
    *executor = made(sizeof **executor, EXECUTOR);
    **executor = (aclOpExecutor){.api = api, .work = work, .workspace_size = *size = bytes};
    return *executor;
}

aclnnStatus queue(const char *api, void *workspace, uint64_t size, aclOpExecutor *executor,
                  aclrtStream stream) {
    if (!is_live(executor, EXECUTOR)) return 161001;
    if (strcmp(api, executor->api)) violation("the executor is another operator's");
    if (size != executor->workspace_size || !size != !workspace) violation("a wrong workspace");
    if (stream != (aclrtStream)STREAM || !drained) violation("the stream was not read just before");
    drained = 0;
    launches++;
    executor->workspace = workspace;
    live[slot_of(executor)].pointer = NULL; /* One launch spends it. */
    queued[queue_length++] = executor;
    return 0;
}

/* The double of torch_npu calls these two. Queued work is done only when the device is awaited. */

void double_wait(void) {
    for (int i = 0; i < queue_length; i++) {
        queued[i]->work(queued[i]);
        free(queued[i]);
    }
    queue_length = 0;
}

int double_stream(void) {
    if (queue_length == SLOTS) double_wait();
    drained = 1;
    return STREAM;
}

/* Tests call these two. Each starts its count again. */

int double_launches(void) {
    int count = launches;
    launches = 0;
    return count;
}

const char *double_report(void) {
    static char report[sizeof violations];
    if (queue_length) violation("work is still queued");
    for (int i = 0; i < slots_used; i++)
        if (live[i].pointer) violation("an object has leaked");
    strcpy(report, violations);
    violations[0] = slots_used = queue_length = 0;
    return report;
}
