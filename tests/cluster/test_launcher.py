"""Embedded Ray, watched from outside."""

import re
import subprocess

from tests.support.command import COLD_FARM
from tests.support.programs import needs
from tests.support.rows import add_row, write_rows


@needs("strace")
def test_a_sweep_touches_no_address_but_loopback_and_nothing_at_home(tmp_path):
    rows = write_rows(tmp_path / "rows.csv", [add_row()])
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", calls, "-o", trace, f"-EHOME={home}"]
    sweep = [*COLD_FARM, "run", rows, "--workers", "1", "--results", tmp_path]
    subprocess.run([*strace, *sweep], check=True, capture_output=True)

    seen = trace.read_text(errors="replace")
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', seen))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in seen
    assert not list(home.iterdir())
