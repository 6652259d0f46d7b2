import pytest

from farm import starter
from farm.errors import FarmError
from farm.job.model import job_model
from farm.job.reading import assemble
from farm.process.environment import resolve
from farm.socs import Soc


def job_of(folder, text, encoding="utf-8", **flags):
    path = folder / "job.yaml"
    path.write_bytes(text.encode(encoding))
    return assemble([path], flags)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_job_reads_alike_however_it_is_saved(tmp_path, encoding):
    job = job_of(tmp_path, "# 夜间\r\ncases: 用例.csv\r\nsoc: 910b\r\n", encoding)
    assert (job.cases, job.soc) == ((tmp_path / "用例.csv",), (Soc.ASCEND_910B,))


def test_flags_win_over_the_job_and_that_over_what_it_extends(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/site.yaml").write_text("seed: 1\nretries: 1\nsetup: a.sh\nenv: {A: 1, B: 1}")
    job = job_of(tmp_path, "extends: site/site.yaml\nseed: 2\nretries: 2\nenv: {B: 2}", seed=3)
    assert (job.seed, job.retries, job.env) == (3, 2, {"A": "1", "B": "2"})
    assert job.setup == (tmp_path / "site/a.sh",)


def test_yaml_does_not_turn_text_into_numbers(tmp_path):
    job = job_of(tmp_path, "select: {rows: 3:10}\nlabels: {commit: 0123, cann: 8.10, fast: on}")
    assert job.select.rows == (3, 10)
    assert job.labels == {"commit": "0123", "cann": "8.10", "fast": "on"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ntimeot: 5", r"job.yaml:2: timeot: no such setting; did you mean timeout"),
        ("seed: 1\nseed: 2", r"job.yaml:2: .*given twice"),
        ("timing:\n  cache: hot", r"job.yaml:2: timing.cache"),
        ("soc: [910B, 911]", r"job.yaml:1: soc: unknown SoC"),
        ("cases: [a", r"job.yaml:1: not valid YAML"),
        ("known_failures:\n- case: a\n  reason: b", r"job.yaml:2: known_failures.expires"),
        ("", "a mapping"),
        ("extends: job.yaml", "extends itself"),
        ("cases: " + "[" * 5000, "nested deeper"),
        ("a: &a [1, 1]\nb: [*a, *a]\n" + "c: [" + "*a," * 200 + "]", "aliases"),
        ("cases: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_job_names_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(FarmError, match=message):
        job_of(tmp_path, text)


@pytest.mark.parametrize(
    "path", sorted(starter.folder("jobs").glob("*.yaml")), ids=lambda p: p.name
)
def test_each_example_job_comes_back_whole_from_its_stored_form(path):
    job = assemble([path], {})
    assert job_model().model_validate(job.model_dump(mode="json", by_alias=True)) == job


def test_each_soc_gets_the_shared_environment_and_then_its_own(tmp_path):
    (tmp_path / "a b.sh").write_text("echo noise; export ORDER=shared")
    (tmp_path / "own.sh").write_text("export ORDER=$ORDER,own")
    job = job_of(tmp_path, "setup: a b.sh\nper_soc: {950: {setup: own.sh, env: {X: '$(id)'}}}")
    for soc, expected in (
        (Soc.ASCEND_910B, {"ORDER": "shared"}),
        (Soc.ASCEND_950, {"ORDER": "shared,own", "X": "$(id)"}),
    ):
        wanted = job.environment(soc)
        assert resolve(wanted.setup, wanted.env) == expected


def test_a_failing_setup_script_is_named(tmp_path):
    (tmp_path / "bad.sh").write_text("false")
    with pytest.raises(FarmError, match=r"bad\.sh ended with status 1"):
        resolve([tmp_path / "bad.sh"], {})
