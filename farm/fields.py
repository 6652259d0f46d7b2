"""Field types that take what people write in a job."""

import os
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from farm.errors import FarmError
from farm.socs import Soc

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _soc(value: Any) -> Soc:
    try:
        return Soc.named(str(value))
    except FarmError as error:
        raise ValueError(str(error)) from error


def _anchored(path: Path, info: ValidationInfo) -> Path:
    return Path(os.path.abspath((info.context or {}).get("folder", Path()) / path.expanduser()))


def _anchored_in_section(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("sections_folder")
    return Path(os.path.abspath(folder / path.expanduser())) if folder else path


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]
SocName = Annotated[Soc, BeforeValidator(_soc)]
JobPath = Annotated[Path, AfterValidator(_anchored)]
"""The path is relative to the job's file.

On the command line, it is relative to the current folder.
"""
SectionPath = Annotated[Path, AfterValidator(_anchored_in_section)]
"""The path is relative to the `folder` setting of the job file in which it is written."""
