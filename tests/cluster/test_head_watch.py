from farm.store.layout import Store
from tests.support.cluster import local_cluster
from tests.support.command import spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, Turnstile, faulty_row, results, start, stored, wait_until

RAY_GIVES_UP_SOONER = {"RAY_gcs_rpc_server_reconnect_timeout_s": "9"}


def test_a_sweep_whose_head_dies_is_incomplete_and_can_be_resumed(tmp_path):
    """Left to itself, Ray would end the driver with status 1, which means that a case failed."""
    turnstile = Turnstile(tmp_path)
    turnstile.let_through(1)
    rows = [faulty_row(name, **turnstile.param) for name in "ab"]
    run = ["run", write_rows(tmp_path / "rows.csv", rows), *FAULTY, "--results", tmp_path]
    with local_cluster() as cluster:
        cluster.add("worker", num_cpus=1)
        driver = start(*run, "--address", cluster.address, env=cluster.env | RAY_GIVES_UP_SOONER)
        wait_until(lambda: stored(tmp_path))
        cluster.kill("head")
        output = driver.communicate(timeout=60)[0]

    assert (driver.returncode, "Traceback" in output) == (3, False), output
    assert "the cluster's head no longer answers" in output
    assert Store(tmp_path).find().state == "incomplete"
    (before,) = results(tmp_path)

    turnstile.let_through()
    with local_cluster() as cluster:
        cluster.add("worker", num_cpus=1)
        resume = ["run", "--resume", "latest", "--address", cluster.address, "--results", tmp_path]
        done = spawn(*resume, env=cluster.env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert before in results(tmp_path)
    assert [row["status"] for row in results(tmp_path)] == ["passed"] * 2
