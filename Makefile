PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FARM := $(BIN)/farm
READY := $(VENV)/.installed
PEERS := .venv-peers

.PHONY: install demo test lint bench monitoring

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# With no C++ compiler the speedups test nothing (3). Finding a regression is status 1.
demo: $(READY)
	@echo "== Speedups of torch.compile over eager PyTorch"
	$(FARM) run jobs/speedups.yaml || test $$? = 3
	$(FARM) sql "SELECT case_name, latency_us, baseline_latency_us, speedup FROM results \
	  WHERE speedup IS NOT NULL ORDER BY started_at DESC, case_name LIMIT 4"
	@echo; echo "== A sweep, and its report"
	$(FARM) run jobs/demo.yaml
	$(FARM) report
	@echo; echo "== Three sweeps of sound kernels, then one with a PLANTED precision slip and slowdown"
	for night in 1 2 3; do \
	  $(FARM) run jobs/planted.yaml --plugin jobs/plugins/sound_kernels.py >/dev/null || exit; done
	$(FARM) run jobs/planted.yaml --plugin jobs/plugins/planted_faults.py --label planted=yes; \
	  test $$? = 1
	@echo; echo "== Two sweeps of a C library, 14 commits apart. The farm finds the PLANTED commit"
	bash jobs/library/make_history.sh
	$(FARM) run jobs/library.yaml --commit main~14 >/dev/null
	$(FARM) run jobs/library.yaml; test $$? = 1

# Many tests wait for other processes, so there are more workers than cores.
test: $(READY)
	$(BIN)/python -m compileall -q farm
	$(BIN)/python -m pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="--device cuda", or ARGS="--quick overhead"
bench: $(READY) $(PEERS)/.installed
	$(BIN)/python -m benchmarks $(ARGS)

# The detectors that ours is measured against. They need older libraries than the farm does.
$(PEERS)/.installed:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet apache-otava==0.8.0 asv==0.6.6
	touch $@

# make monitoring DO=down stops it.
monitoring: $(READY)
	$(FARM) stack $(or $(DO),up)
