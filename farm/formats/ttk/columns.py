"""The columns that TTK knows."""

ATTRIBUTES = ("attributes", *(f"attributes{number}" for number in range(1, 10)))

FILES = (
    "manual_input_binaries",
    "manual_tensor_binaries",
    "manual_golden_binaries",
    "manual_xpu_binaries",
)

TTKS_OWN = (
    "output_shapes",
    "output_dtypes",
    "output_formats",
    "input_ori_shapes",
    "input_ori_formats",
    "output_ori_shapes",
    "output_ori_formats",
    "dyn_input_shapes",
    "output_shape_unknown_indexes",
    "output_inplace_indexes",
    "scalar_dtypes",
    "scalar_data_ranges",
)
"""Only TTK acts on these. The farm checks that they are plain data, and counts them in the id."""

COMPUTATION = (
    "api_name",
    "op_name",
    "input_shapes",
    "input_dtypes",
    "input_formats",
    "tensor_view_shapes",
    "tensor_dtypes",
    "tensor_formats",
    "tensor_storage_shapes",
    "tensor_view_strides",
    "tensor_view_offsets",
    "output_tensor_indexes",
    "inplace_input_indexes",
    "input_data_ranges",
    "golden_api",
    "precision_tolerances",
    "absolute_precision",
    *ATTRIBUTES,
    *FILES,
    *TTKS_OWN,
)
"""What a call is and how it is judged."""

ALL = (
    "testcase_name",
    *COMPUTATION,
    "is_enabled",
    "soc_series",
    "device_ids",
    "priority",
    "remark",
    "network_name",
    "dump_file_prefix",
    "batch_axis",
    "batch_slice_info",
    "batch_seed",
)
