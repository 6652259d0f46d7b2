"""Made-up CA model logs."""

import json

from tests.support.command import invoke


def line(cycle, mnemonic="RV_VADD", id_=None, pc=0x1000, pipe="RVECEX", operands=""):
    number = "" if id_ is None else f"(ID: {id_:06d}) "
    head = f"[info] [{cycle:08d}] (PC: {pc:#x}) {pipe:<9}: (Binary: 0x80280380) "
    return f"{head}{number}{mnemonic}  {operands}\n"


def write_logs(folder, issues, completions, unit="core0.veccore0"):
    for name, lines in (("instr_popped_log", issues), ("instr_log", completions)):
        (folder / f"{unit}.{name}.dump").write_text("".join(lines))
    return folder


def sim(*args, status=0):
    """The records that a `farm sim` command prints."""
    result = invoke("sim", *args, "--format", "json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)
