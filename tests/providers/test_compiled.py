import farm
from tests.support.programs import needs
from tests.support.rows import add_row, row, run_row


@needs("g++")
def test_a_compiled_kernel_is_checked_and_compiling_is_not_timed(monkeypatch):
    # Trying out each vector extension and precompiling headers would take most of this test's time.
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", False)
    monkeypatch.setattr("torch._inductor.config.cpp_cache_precompile_headers", False)
    cells = row("Activation", {"activationType": 6}, "16,64", TestType="Performance")
    outcome = run_row(cells, provider="torch-compile", baseline="torch", timing={"budget_s": 0.01})
    assert outcome.status == "passed", outcome.reason
    assert outcome.timing.speedup
    assert max(outcome.timing.samples_us) < outcome.duration_s * 1e6 / 10


@needs("g++")
def test_what_is_no_single_graph_does_not_run_eagerly():
    @farm.reference("BranchingOperation")
    def branching(inputs, params):
        return [inputs[0] + 1 if inputs[0].sum() > 0 else inputs[0]]

    outcome = run_row(row("Branching", {}, "4,8"), provider="torch-compile")
    assert outcome.status == "unsupported"
    assert "one graph" in outcome.reason


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    outcome = run_row(add_row(), provider="torch-compile")
    assert outcome.status == "unsupported"
    assert "no-such-compiler" in outcome.reason
