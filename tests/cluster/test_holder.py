import os
import secrets
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from farm.process import reaper

VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"


def test_cards_whose_ids_have_gaps_get_cores_of_their_own():
    """The shell stands for the raylet, and its child for a holder that sees only one card."""
    program = (
        "from farm.cluster.holder import Holding, card_position\n"
        "from farm.cluster.lease import share_of_cores\n"
        "for card in (0, 2, 4, 6):\n"
        "    holding = Holding(card, card_position('npu', card), None, '', list(range(8)))\n"
        "    print(*sum(share_of_cores(holding, 4), []))"
    )
    command = ["sh", "-c", f'{VISIBLE}=2 "$0" -c "$1"; exit', sys.executable, program]
    shown = subprocess.check_output(command, env=os.environ | {VISIBLE: "0,2,4,6"}, text=True)
    assert shown.splitlines() == ["0 1", "2 3", "4 5", "6 7"]


def leave_shared_memory(folder):
    """Runs a process that makes a segment and a semaphore, and ends without removing them."""
    folder.mkdir()
    mark = secrets.token_hex(8)
    program = (
        "import ctypes, os, pathlib\n"
        f"pathlib.Path({str(folder / 'pid')!r}).write_text(str(os.getpid()))\n"
        f"libc = ctypes.CDLL(None); libc.sem_open(b'/test{mark}', os.O_CREAT, 0o600, 1)\n"
        "print(libc.shmget(0, 4096, 0o1600))"
    )
    segment = subprocess.check_output([sys.executable, "-c", program], text=True).strip()

    def left():
        segments = [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
        return segment in segments, Path(f"/dev/shm/sem.test{mark}").exists()

    return SimpleNamespace(
        left=left, clean=lambda: reaper.remove_shared_memory(mark, [folder / "pid"])
    )


def test_only_the_shared_memory_of_the_ended_process_is_removed(tmp_path):
    ended, other = (leave_shared_memory(tmp_path / name) for name in ("ended", "other"))
    ended.clean()
    found = ended.left(), other.left()
    other.clean()
    assert found == ((False, False), (True, True))
