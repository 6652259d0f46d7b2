"""Input past these limits is refused. Each is far above what real case files need."""

FILE_BYTES = 256 << 20
"""A case, baseline or import file; for a workbook, its unpacked size."""

JSON_BYTES = 64 << 20
"""An ATK file."""

JOB_BYTES = 1 << 20
"""A job, settings or plugin file."""

CELL_CHARACTERS = 100_000

NESTING = 32
"""Brackets inside brackets, in a cell, an ATK file or a job."""

YAML_ALIASES = 32
"""Uses of `*anchor` in a job."""

TENSORS = 1024
"""Inputs or outputs of one case."""

RANK = 32

TENSOR_FILE_BYTES = 16 << 30
