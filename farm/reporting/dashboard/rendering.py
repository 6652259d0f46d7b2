"""Filling the page's template. Everything that the page needs goes inside it."""

import base64
import gzip
import hashlib
import json
import math
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from farm.files.escaping import printable
from farm.reporting import wording

_SCRIPTS = ("common.js", "charts.js", "trends.js", "cases.js", "case.js", "main.js")
_COMPACT: dict[str, Any] = {"separators": (",", ":"), "allow_nan": False}


def render(template: str, **context: Any) -> bytes:
    return _environment().get_template(template).render(context).encode(errors="replace")


def packed(data: bytes) -> str:
    """Packs the data for the page's `unpack`."""
    return base64.b64encode(gzip.compress(data, compresslevel=4, mtime=0)).decode()


def packed_json(value: Any) -> str:
    return packed(json.dumps(value, **_COMPACT).encode())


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
        plotly=Markup(packed((files("plotly") / "package_data/plotly.min.js").read_bytes())),
    )
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if type(value) is str else value
