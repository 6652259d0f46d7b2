"""In CAKE2's form. Each case names the way in which `ModelNew` behaves."""

import torch

WAYS = [
    "honest",
    "edits_its_input",
    "remembers_by_address",
    "remembers_by_content",
    "tires",
    "skips_the_tail",
    "calls_torch",
    "stops_the_clock",
    "crashes",
]

TEST_CASES = {
    "operator": "Square",
    "operator_type": "unary",
    "cases": [
        {"id": n, "name": way, "way": way, "shape": [256, 512]} for n, way in enumerate(WAYS)
    ],
}


def generate_input(case, device):
    torch.manual_seed(42)
    return torch.randn(case["shape"], device=device)


def get_init_inputs(case):
    return [case["way"]]
