"""Whether torch, torch_npu, NumPy and CANN belong together. Nothing of theirs is imported."""

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from farm.doctor.result import CheckResult, CheckStatus
from farm.execution.building import tools
from farm.execution.building.failures import Stopped
from farm.versions import OLDEST_TORCH, installed, release

_RELEASES: dict[tuple[int, ...], tuple[str, ...]] = {
    (8, 1): ("2.5.1",),
    (8, 2): ("2.5.1.post1", "2.6.0"),
    (8, 3): ("2.6.0.post3", "2.7.1", "2.8.0"),
    (8, 5): ("2.6.0.post5", "2.7.1.post2", "2.8.0.post2", "2.9.0"),
    (9, 0): ("2.7.1.post4", "2.8.0.post4", "2.9.0.post2"),
    (9, 1): ("2.7.1.post8", "2.9.0.post6", "2.10.0.post4", "2.11.0", "2.12.0"),
}
"""The releases of torch-npu for each CANN, from torch_npu's COMPATIBILITY.en.md."""
_FIRST_CANN_FOR_NUMPY_2 = (8, 3)


def check_software() -> CheckResult:
    versions = installed()
    with suppress(Stopped):
        if number := re.search(r"\b\d+\.\d+\.[\w.]+", tools.cann_version()):
            versions["CANN"] = number[0]
    found = [f"{n} {versions.get(n, 'unknown')}" for n in ("torch", "torch-npu", "numpy", "CANN")]
    problems = list(conflicts(versions, built_for_cuda=_built_for_cuda()))
    return CheckResult(
        "software",
        "The versions of torch, torch_npu, NumPy and CANN have no known conflict",
        CheckStatus.FAILED if problems else CheckStatus.OK,
        "; ".join(problems) or ", ".join(found),
    )


def conflicts(versions: dict[str, str], *, built_for_cuda: bool) -> Iterator[str]:
    """Describes each conflict. A version that is unknown, or newer than the table, has none."""
    torch, extension, cann = (versions.get(name, "") for name in ("torch", "torch-npu", "CANN"))
    if torch and release(torch) < OLDEST_TORCH:
        yield f"torch {torch} is older than the farm supports"
    if extension and built_for_cuda:
        yield f"torch {torch} is a CUDA build, and torch_npu needs the CPU build"
    if torch and extension and release(torch, 3) != release(extension, 3):
        wanted = ".".join(map(str, release(extension, 3)))
        yield f"torch-npu {extension} needs torch {wanted}, not {torch}"
    suitable = _RELEASES.get(release(cann), ())
    if suitable and extension not in suitable and any(extension in r for r in _RELEASES.values()):
        yield f"CANN {cann} goes with torch-npu {' or '.join(suitable)}, not {extension}"
    numpy = versions.get("numpy", "")
    if cann and release(cann) < _FIRST_CANN_FOR_NUMPY_2 and release(numpy) >= (2, 0):
        yield f"CANN {cann} needs a NumPy below 2, not {numpy}"


def _built_for_cuda() -> bool:
    """PyPI's build for x86-64 is one, and its version number does not say so."""
    with suppress(metadata.PackageNotFoundError, OSError):
        facts = Path(str(metadata.distribution("torch").locate_file("torch/version.py")))
        return re.search(r"^cuda\b.*= *['\"]", facts.read_text(), re.M) is not None
    return False
