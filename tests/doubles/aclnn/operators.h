/* The double's operators, declared in the styles that CANN's headers use. */
#define ACLNN_API __attribute__((visibility("default")))

// aclnnStatus aclnnAddGetWorkspaceSize(int commented, uint64_t* size, aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnAddGetWorkspaceSize(
    const aclTensor* self, const aclTensor *other /* in, not out */, const aclScalar * alpha,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);

ACLNN_API aclnnStatus aclnnInplaceMulsGetWorkspaceSize(aclTensor* selfRef, const aclScalar* other,
                                                       uint64_t* workspaceSize,
                                                       aclOpExecutor** executor);

ACLNN_API aclnnStatus aclnnMaskedSelectGetWorkspaceSize(const aclTensor* self,
    const aclTensor* mask, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);

ACLNN_API aclnnStatus aclnnForeachMulScalarListGetWorkspaceSize(const aclTensorList* x,
    const aclScalarList* scalars, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);

/* out = self + bias + the sum of all the other arguments + self's format. */
ACLNN_API aclnnStatus aclnnEveryTypeGetWorkspaceSize(
    const aclTensor* self, const aclTensor* biasOptional, int64_t big, const aclIntArray* ints,
    bool flag, double precise, const char* text, float single, int32_t word, int plain,
    aclDataType dtype, const aclBoolArray* bools, uint64_t seed, const aclFloatArray* floats,
    aclTensor* out, int8_t cubeMathType, uint64_t* workspaceSize, aclOpExecutor** executor);
