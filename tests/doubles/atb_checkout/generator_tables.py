import torch

DTYPES = {
    "float16": torch.float16,
    "float": torch.float32,
    "int32": torch.int32,
    "int64": torch.int64,
}
FORMATS = {"nd": 2, "fractal_nz": 29}
