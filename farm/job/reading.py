"""Builds a checked job from a YAML file and flags."""

import difflib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from farm import limits
from farm.errors import FarmError
from farm.files.text import read_text
from farm.job.model import Job, job_model
from farm.job.withholding import revealed

SUFFIXES = (".yaml", ".yml")

Fields = dict[str, Any]


def assemble(paths: Sequence[Path], flags: Mapping[str, Any], base: Fields | None = None) -> Job:
    """Flags win over a job file among the paths, and that file wins over `base`."""
    job_files = [path for path in paths if path.suffix.lower() in SUFFIXES]
    if len(job_files) > 1:
        raise FarmError("name one job at a time; a job can build on another with `extends`")
    own = read_fields(job_files[0]) if job_files else {}
    if others := [path for path in paths if path not in job_files]:
        own["cases"] = [*own.get("cases", ()), *others]
    own |= {"file": job_files[0]} if job_files else {}
    fields = _merged(_merged(base or {}, own), flags)
    try:
        context = {"sections_folder": Path(fields.get("folder", "."))}
        job = job_model().model_validate(fields, context=context)
    except ValidationError as error:
        problem = error.errors()[0]
        raise FarmError(f"{_dotted(problem['loc'])}: {_cause(problem)}") from error
    return with_secrets(job) if base else job


def with_secrets(job: Job) -> Job:
    """Finds the `env` values that the store has withheld from a job. Raises FarmError."""
    now = fields_in_file(job)
    per_soc = {}
    for soc, section in job.per_soc.items():
        env = revealed(section.env, now.get("per_soc", {}).get(soc, {}).get("env", {}))
        per_soc[soc] = section.model_copy(update={"env": env})
    found = {"env": revealed(job.env, now.get("env", {})), "per_soc": per_soc}
    return job.model_copy(update={name: value for name, value in found.items() if value})


def fields_in_file(job: Job) -> Fields:
    """Returns what the file of a stored job sets now, if it can still be read."""
    with suppress(FarmError):
        return read_fields(job.file) if job.file else {}
    return {}


def read_fields(path: Path, _within: tuple[Path, ...] = ()) -> Fields:
    """Returns what the file and the file that it `extends` set. The paths are made absolute."""
    if path.resolve() in _within:
        raise FarmError(f"{path}: extends itself")
    tree, fields = _parse(path)
    parent = fields.pop("extends", None)
    # Paths become absolute here, since a file that extends this one may lie elsewhere.
    sections_folder = path.parent / Path(str(fields.get("folder", "."))).expanduser()
    context = {"folder": path.parent, "sections_folder": sections_folder}
    try:
        job = job_model().model_validate({"folder": ".", **fields}, context=context)
    except ValidationError as error:
        problem = error.errors()[0]
        where = f"{path}:{_line_of(tree, problem['loc'])}"
        raise FarmError(f"{where}: {_dotted(problem['loc'])}: {_cause(problem)}") from error
    inherited = read_fields(path.parent / str(parent), (*_within, path.resolve())) if parent else {}
    return _merged(inherited, job.model_dump(exclude_unset=True, by_alias=True))


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Fields:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if both else value
    return merged


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


# Scalars stay text until their field says otherwise. Left to guess, YAML reads the rows `3:10` as
# the number 190, the commit `0123` as 83, and the version `8.10` as 8.1.
for _kind in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda loader, node: node.value)


def _parse(path: Path) -> tuple[yaml.Node, Fields]:
    text = read_text(path, limits.JOB_BYTES)
    try:
        _check_size(path, text)
        tree, fields = yaml.compose(text), yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FarmError(f"{path}:{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise FarmError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from error
    if tree is None or not isinstance(fields, dict):
        raise FarmError(f"{path}: a job is a mapping of settings, such as `cases: [my_cases.csv]`")
    return tree, fields


def _check_size(path: Path, text: str) -> None:
    """This runs before anything is built.

    Aliases of aliases can make a few lines expand without bound.
    """
    depth = aliases = 0
    for event in yaml.parse(text):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > limits.NESTING:
            raise FarmError(f"{path}: nested deeper than the limit of {limits.NESTING}")
        if aliases > limits.YAML_ALIASES:
            raise FarmError(f"{path}: more aliases than the limit of {limits.YAML_ALIASES}")


def _line_of(node: yaml.Node, location: Sequence[int | str]) -> int:
    line = node.start_mark.line
    for step in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == step:
                    node, line = value, key.start_mark.line
    return int(line) + 1


def _dotted(location: Sequence[int | str]) -> str:
    return ".".join(step for step in location if isinstance(step, str))


def _cause(problem: Mapping[str, Any]) -> str:
    if problem["type"] != "extra_forbidden":
        return str(problem["msg"]).removeprefix("Value error, ")
    near = difflib.get_close_matches(problem["loc"][-1], list(job_model().model_fields), n=1)
    return (
        f"no such setting; did you mean {near[0]}?"
        if near and len(problem["loc"]) == 1
        else "no such setting"
    )
