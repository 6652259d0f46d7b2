"""The site's Prometheus and Alertmanager files, rewritten for the ports that the stack got."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from farm import limits
from farm.errors import FarmError
from farm.files.text import read_text


class _ConfigLoader(yaml.SafeLoader):
    """The servers read `17:00` as a time of day, but PyYAML reads it as a number in base 60."""

    def construct_int(self, node: yaml.ScalarNode) -> str | int:
        return str(node.value) if ":" in node.value else self.construct_yaml_int(node)


_ConfigLoader.add_constructor("tag:yaml.org,2002:int", _ConfigLoader.construct_int)


def for_prometheus(configs: Path, moved: Mapping[str, str]) -> str:
    """`moved` gives the new address of each server by its default one."""
    config = _load(configs / "prometheus" / "prometheus.yml", "rule_files")
    text = yaml.safe_dump(config, sort_keys=False)
    return re.sub("|".join(rf"{re.escape(old)}\b" for old in moved), lambda m: moved[m[0]], text)


def for_alertmanager(configs: Path, webhook: str | None) -> str:
    """With a webhook, every receiver sends there too."""
    path = configs / "alertmanager" / "alertmanager.yml"
    config = _load(path, "templates")
    if webhook:
        try:
            for receiver in config["receivers"]:
                added = {"url": webhook, "send_resolved": True}
                receiver["webhook_configs"] = [*(receiver.get("webhook_configs") or []), added]
        except (KeyError, TypeError, AttributeError):
            raise FarmError(f"{path}: receivers must be a list of named receivers") from None
    return yaml.safe_dump(config, sort_keys=False)


def _load(path: Path, files_key: str) -> dict[str, Any]:
    """The files that it lists are made absolute, since the copy lies in another folder."""
    if not path.is_file():
        raise FarmError(f"{path}: no such file; `farm init` writes it, or name --configs")
    try:
        config = yaml.load(read_text(path, limits.JOB_BYTES), _ConfigLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise FarmError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict):
        raise FarmError(f"{path}: expected a mapping of settings")
    files = config.get(files_key) or []
    if not isinstance(files, list):
        raise FarmError(f"{path}: {files_key} must be a list")
    return config | {files_key: [str(path.parent.resolve() / str(name)) for name in files]}
