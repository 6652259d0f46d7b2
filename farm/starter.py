"""The example jobs and configs, which an installed wheel carries inside the package."""

import shutil
from pathlib import Path

from farm.errors import FarmError

FOLDERS = ("jobs", "configs")


def folder(name: str) -> Path:
    package = Path(__file__).parent
    installed = package / "starter_files" / name
    return installed if installed.is_dir() else package.parent / name


def copy_to(destination: Path, *, overwrite: bool = False) -> list[Path]:
    """Writes all of the files or, if one is in the way, none."""
    copies = {
        destination / name / file.relative_to(folder(name)): file
        for name in FOLDERS
        for file in sorted(folder(name).rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts
    }
    for copy, original in copies.items():
        if copy.exists() and not overwrite and copy.read_bytes() != original.read_bytes():
            raise FarmError(f"{copy} exists and differs from the example; --force overwrites it")
    for copy, original in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not (copy.exists() and copy.samefile(original)):
            shutil.copy(original, copy)
    return list(copies)
