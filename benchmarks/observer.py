"""A plugin that adds as the `torch` provider does, and notes what its executor has been through.

As each case begins, it adds a line to the file that the `notes` parameter names.
"""

import json
from collections import Counter
from pathlib import Path

import farm

calls = Counter()


def _peak_bytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10


@farm.implementation("ElewiseOperation", provider="observer")
def add(inputs, params):
    if params["tag"] not in calls:
        with Path(params["notes"]).open("a") as notes:
            print(json.dumps({"calls": calls, "peak_bytes": _peak_bytes()}), file=notes)
    calls[params["tag"]] += 1
    return [inputs[0] + inputs[1]]
