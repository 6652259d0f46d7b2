import pytest

from farm.files.codeowners import OwnerRules
from farm.formats.loading import load
from farm.job.reading import assemble
from farm.sweep.owners import Owners
from tests.support.histories import git
from tests.support.rows import add_row, row, write_rows
from tests.support.stores import add_run, records, result

RULES = """\
# The last rule that matches counts.
*               @leads
*.cu            @gpu   # and not @nobody
/src/           @kernels/all li@example.com
/src/free/
docs/*          @writers
/my\\ cases/     @qa, @qa2
**/tiling       @tiling
[Speed][2] @perf
/src/fast.c
^[Other]
/src/fast.c     @王伟
"""


@pytest.mark.parametrize(
    ("path", "owners"),
    [
        ("README.md", "@leads"),
        ("a/b.cu", "@gpu"),
        ("src/a/b.cu", "@kernels/all li@example.com"),
        ("x/src/a.c", "@leads"),
        ("src/free/a.c", ""),
        ("docs/a.md", "@writers"),
        ("docs/deep/a.md", "@leads"),
        ("my cases/a.csv", "@qa @qa2"),
        ("src/a/tiling/b.c", "@tiling"),
        ("src/fast.c", "@kernels/all li@example.com @perf @王伟"),
    ],
)
def test_rules(path, owners):
    assert [owner.name for owner in OwnerRules(RULES, "").of(path)] == owners.split()


def test_a_bad_line_is_named_and_the_others_count(caplog):
    rules = OwnerRules("* @a\n*.[c @b\n*.c bob\n!*.c @c\n", "CODEOWNERS")
    assert [owner.name for owner in rules.of("x.c")] == ["@a"]
    assert [text.split()[0] for text in caplog.messages] == [f"CODEOWNERS:{n}:" for n in (2, 3, 4)]


@pytest.fixture
def repo(tmp_path):
    for name in ("k/src/add.c", "k/src/add.h", "k/src/softmax.c", "cases/.keep", ".github/.keep"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    write_rows(tmp_path / "cases/a.csv", [add_row("add"), row("Softmax", {"axes": [1]}, "4,8")])
    git(tmp_path, "init", "--quiet")
    return tmp_path


def owners_in(repo, rules, encoding="utf-8", committed=True, **fields):
    (repo / ".github/CODEOWNERS").write_bytes(rules.encode(encoding))
    git(repo, "add", ".")
    git(repo, "commit", "--allow-empty", "-m", "Name the owners")
    operators = {"elewise": "src/add.*", "SoftmaxOperation": "src/softmax.c"}
    source = {"repo": repo / "k", "artifacts": "src", "operators": operators}
    job = assemble([], {"source": source} | fields)
    owners = Owners(job, git(repo, "rev-parse", "HEAD").strip() + "-dirty" * (not committed))
    return [" ".join(owners.of(case)) for case in load([repo / "cases/a.csv"]).cases]


@pytest.mark.parametrize(
    ("rules", "fields", "owners"),
    [
        ("* @leads\n/k/src/add.* @add", {}, ["@add", "@leads"]),
        ("* @leads\nadd.* @add\n/cases/ @qa", {}, ["@add @qa", "@qa"]),
        ("/cases/ @qa\nadd.* @add", {"source": None}, ["@qa", "@qa"]),
        ("add.* @add\n/cases/ @qa", {"owners": {"Elewise": "Li Wei"}}, ["Li Wei", "@qa"]),
        ("* @leads\nadd.* @add", {"owners": ["@a", "@b"]}, ["@add", "@a @b"]),
        ("", {}, ["", ""]),
    ],
)
def test_where_owners_come_from(repo, rules, fields, owners):
    assert owners_in(repo, rules, **fields) == owners


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_the_file_as_windows_saves_it(repo, encoding, committed):
    rules = "add.*\t@王伟 \r\n\r\n# 用例的负责人\r\n/cases/ @qa\r\n"
    assert owners_in(repo, rules, encoding, committed) == ["@王伟 @qa", "@qa"]


def test_regressions_by_owner(store):
    for status in ("passed", "failed"):
        rows = [
            result("A", status=status, owners=["@li", "@Team/Rope"]),
            result("B", status=status),
        ]
        add_run(store, [*rows, result("C", owners=["@calm"])])
    (found,) = records(store, "regressions", "--owner", "team/rope")
    assert (found["case_name"], found["owners"]) == ("A", ["@li", "@Team/Rope"])
    assert records(store, "regressions", "--owner", "@calm") == []
    records(store, "regressions", "--owner", "@lii", status=2)
