from array import array
from pathlib import Path

for name, error in (("passes", 0), ("fails", 1)):
    folder = Path(f"TADDTest.{name}")
    folder.mkdir(exist_ok=True)
    (folder / "input1.bin").write_bytes(array("f", range(64)))
    (folder / "input2.bin").write_bytes(array("f", [0.5] * 64))
    (folder / "golden.bin").write_bytes(array("f", [n + 0.5 + error for n in range(64)]))
