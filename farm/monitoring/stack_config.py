"""The site's Prometheus and Alertmanager files, rewritten for the ports that the stack got."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from farm import limits
from farm.errors import FarmError
from farm.files.text import read_text


def for_prometheus(configs: Path, moved: Mapping[str, str]) -> str:
    """`moved` gives the new address of each server by its default one."""
    path = configs / "prometheus" / "prometheus.yml"
    config = _load(path)
    rules = config.get("rule_files") or []
    if not isinstance(rules, list):
        raise FarmError(f"{path}: rule_files must be a list")
    config["rule_files"] = [str(path.parent.resolve() / str(name)) for name in rules]
    text = yaml.safe_dump(config, sort_keys=False)
    return re.sub("|".join(rf"{re.escape(old)}\b" for old in moved), lambda m: moved[m[0]], text)


def for_alertmanager(configs: Path, webhook: str | None) -> str:
    """With a webhook, every receiver sends there too."""
    path = configs / "alertmanager" / "alertmanager.yml"
    config = _load(path)
    if webhook:
        try:
            for receiver in config["receivers"]:
                added = {"url": webhook, "send_resolved": True}
                receiver["webhook_configs"] = [*(receiver.get("webhook_configs") or []), added]
        except (KeyError, TypeError, AttributeError):
            raise FarmError(f"{path}: receivers must be a list of named receivers") from None
    return yaml.safe_dump(config, sort_keys=False)


def _load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FarmError(f"{path}: no such file; `farm init` writes it, or name --configs")
    try:
        config = yaml.safe_load(read_text(path, limits.JOB_BYTES))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise FarmError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict):
        raise FarmError(f"{path}: expected a mapping of settings")
    return config
