"""Real sweeps of a repository in which a regression is planted and then reverted."""

from tests.support.command import invoke, spawn
from tests.support.histories import Fault, git, line, write_project
from tests.support.programs import needs
from tests.support.stores import files_with, records


@needs("cc")
def test_the_owner_is_told_once_and_again_when_it_recovers(tmp_path, store, chat):
    plan = line(2)
    plan[1].faults.append(Fault("precision", "k1"))
    good, guilty = write_project(tmp_path, plan)
    repo, job = tmp_path / "repo", tmp_path / "job.yaml"
    (repo / "CODEOWNERS").write_text("* @leads\n/src/k* @kernels/elewise\n")
    git(repo, "add", "CODEOWNERS")
    git(repo, "commit", "-m", "Name the owners")
    bad = git(repo, "rev-parse", "HEAD").strip()
    settings = f"notify: {chat.url}\nselect: {{kind: func}}\nworkers: 1\nbisect_minutes: 5\n"
    job.write_text(job.read_text() + settings)
    printed = []

    def night(commit, status):
        page = tmp_path / "page.html"
        done = spawn("-v", "run", job, "--commit", commit, "--results", store.root, "-o", page)
        assert done.returncode == status, done.stderr
        printed.extend([done.stdout, done.stderr, page.read_text()])
        return chat.messages()

    assert night(good, 0) == []
    (opened,) = night(bad, 1)
    for words in ("- k1 ", "Owner: @kernels/elewise\n", f"First bad commit: {guilty[:10]} by"):
        assert words in opened
    assert len(records(store, "regressions", "--owner", "kernels/elewise")) == 1
    assert night(bad, 0) == []

    git(repo, "checkout", good, "--", "src")
    git(repo, "commit", "-m", "Revert the slip")
    chat.status = 500
    assert night("HEAD", 0) == []
    assert "1 message could not be sent" in printed[-2]
    chat.status = 200
    printed.append(invoke("notify", "--results", store.root).output)
    (closed,) = chat.messages()
    assert "1 case recovered" in closed
    assert chat.token not in "".join(printed)
    assert not files_with(chat.token, store.root)
    assert not files_with(chat.address, store.root)
