"""ATK cases for tests, and running them in this process."""

import json
from pathlib import Path

from farm.cases.model import Source
from farm.formats.atk.parsing import parse_case
from farm.formats.loading import load
from farm.settings import Settings


def tensor(shape=(4, 8), dtype="fp32", values=(-5, 5), name="", **fields):
    values = list(values) if isinstance(values, tuple) else values
    given = {"name": name, "type": "tensor", "dtype": dtype, "shape": list(shape)}
    return given | {"range_values": values, **fields}


def attr(name, dtype, values, type="attr"):
    return {"name": name, "type": type, "dtype": dtype, "shape": None, "range_values": values}


def scalar(name, dtype, values):
    return attr(name, dtype, values, "scalar")


def case(api, function, *inputs, acc="default", **fields):
    given = {"id": 0, "name": function, "aclnn_name": api, "api_type": "function"}
    return given | {"standard": {"acc": acc, "perf": "not_key"}, "inputs": list(inputs), **fields}


def add(shape=(4, 8), dtype="fp32", **fields):
    operand = tensor(shape, dtype)
    return case("Add", "torch.add", operand, dict(operand), scalar("alpha", "fp32", 2), **fields)


def to_case(given, **options):
    return parse_case(given, Source("atk.json", "atk.json"), 1, **options)


def write_cases(path, cases, **options):
    Path(path).write_text(json.dumps(cases, **options))
    return path


def with_executor(folder, given, code):
    """Returns the case as it is read with --atk-executors. `code` defines the class `Api`."""
    header = (
        "import torch\nimport torch_npu\n"
        "from atk.tasks.api_execute import register\n"
        "from atk.tasks.api_execute.base_api import BaseApi\n"
        "from atk.tasks.api_execute.aclnn_base_api import AclnnBaseApi\n"
        "from atk.tasks.backends.lib_interface.acl_wrapper import AclFormat\n"
    )
    folder.mkdir(exist_ok=True)
    (folder / "executor_x.py").write_text(f"{header}{code}\nregister('mine')(Api)\n")
    path = write_cases(folder / "atk_x.json", [given | {"api_type": "mine"}])
    return load([path], Settings(atk_executors=True)).cases[0]
