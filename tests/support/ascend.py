"""Running against the doubles of the Ascend software; see tests/doubles/README.md."""

import os
from pathlib import Path

DOUBLES = Path(__file__).parents[1] / "doubles"


def environment(**settings):
    """The variables that give a child process two Ascend910B3 cards, or as `settings` say."""
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(DOUBLES), os.environ.get("PYTHONPATH")])),
        "PATH": f"{DOUBLES / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "ATB_HOME_PATH": str(DOUBLES / "atb"),
        **{f"DOUBLE_NPU_{name.upper()}": str(value) for name, value in settings.items()},
    }
