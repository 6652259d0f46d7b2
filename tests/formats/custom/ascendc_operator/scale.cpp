// A binding for the double of torch_npu. Like EXEC_NPU_CMD, it finds its kernel on the first call.
#include <Python.h>

static const char* source = R"(
import ctypes, os, torch

def scale_custom(x):
    kernels = ctypes.CDLL("libcust_opapi.so")
    assert os.path.isdir(os.environ["ASCEND_CUSTOM_OPP_PATH"] + "/op_impl")
    y = torch.empty_like(x)
    addresses = (ctypes.c_void_p(tensor.host.data_ptr()) for tensor in (x, y))
    kernels.aclnnScaleCustom(*addresses, ctypes.c_long(x.numel()))
    return y
)";

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "custom_ops_lib", nullptr, -1};

PyMODINIT_FUNC PyInit_custom_ops_lib() {
    PyObject* module = PyModule_Create(&definition);
    PyObject* names = PyModule_GetDict(module);
    return PyRun_String(source, Py_file_input, names, names) ? module : nullptr;
}
