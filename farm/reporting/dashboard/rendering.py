"""Filling the pages' templates, and packing the data that their scripts show."""

import base64
import gzip
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from farm.files.escaping import printable
from farm.reporting import wording
from farm.versions import short

_SCRIPTS = (
    "common.js",
    "charts.js",
    "trends.js",
    "listing.js",
    "lists.js",
    "result.js",
    "roofline.js",
    "main.js",
)
_COMPACT: dict[str, Any] = {"separators": (",", ":"), "allow_nan": False}


def render(template: str, **context: Any) -> bytes:
    return _environment().get_template(template).render(context).encode(errors="replace")


def packed(data: bytes) -> str:
    """Packs the data for the page's `unpack`."""
    return base64.b64encode(_compressed(data)).decode()


def packed_json(value: Any) -> str:
    return packed(json.dumps(value, **_COMPACT).encode())


def packed_table(columns: Mapping[str, Sequence[Any]]) -> str:
    """Packs the columns for the page's `rowsOf`. Most have few distinct values."""

    def coded(values: Sequence[Any]) -> dict[str, list[Any]]:
        codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
        return {"values": list(map(finite, codes)), "codes": [codes[value] for value in values]}

    return packed_json({name: coded(values) for name, values in columns.items()})


def packed_rows(rows: Sequence[Mapping[str, Any]]) -> str:
    return packed_table({name: [row[name] for row in rows] for name in (rows[0] if rows else ())})


@cache
def plotly() -> bytes:
    """Returns Plotly's script, compressed with gzip."""
    return _compressed((files("plotly") / "package_data/plotly.min.js").read_bytes())


def _compressed(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=4, mtime=0)


def finite(value: object) -> object:
    """JSON has no NaN or Inf."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.policies["json.dumps_kwargs"] = _COMPACT
    environment.filters.update(
        percent=wording.percent,
        counted=wording.counted,
        movement=wording.movement,
        moment=wording.moment,
        short=short,
        place=wording.place,
        log2=math.log2,
        thousands="{:,}".format,
        component=lambda text: quote(text or "", safe=""),
    )
    script = "".join(_asset(name) for name in _SCRIPTS)
    environment.globals.update(
        style=Markup(_asset("style.css")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        packed_plotly=lambda: Markup(base64.b64encode(plotly()).decode()),
    )
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if type(value) is str else value
