PYTHON ?= python3
BIN := .venv/bin
# A file stays on one worker, so that its server or browser starts once. `tests/conftest.py` says how
# many workers there are, and which files they start with.
PYTEST := $(BIN)/python -m pytest -q -ra -n auto --dist loadfile --no-loadscope-reorder
# Folders whose tests import a framework, or start a server or a process for nearly every test.
SLOW_FOLDERS := adapters bounds pytest_plugin resolver_frontends stores temporal

.PHONY: demo test test-fast test-live test-agents test-install runners temporal postgres lint docs bench bench-check bench-model

demo: .venv/.base
	$(BIN)/python examples/demo/demo.py

test: .venv/.dev runners
	$(PYTEST)

test-fast: .venv/.dev
	$(PYTEST) -m "not slow and not process" $(SLOW_FOLDERS:%=--ignore=tests/%)

test-live: .venv/.dev
	$(BIN)/python -m pytest -q tests/live

# Real coding agents against a scripted model, in a network namespace that has only loopback.
test-agents: .venv/.dev
	$(BIN)/python -m tools.agent_clis
	unshare --map-root-user --net sh -c \
	  'ip link set lo up && exec $(BIN)/python -m pytest -q tests/agent_clis'

test-install: .venv/.dev
	$(BIN)/python -m tools.check_install
	$(BIN)/python -m pytest -q tests/installed

# Installs Jest, Vitest and Mocha. Where there is no Node, the tests that need them skip.
runners: $(if $(shell command -v npm),.tools/runners/.done)

.tools/runners/.done: tests/runners/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	cd $(@D) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error
	touch $@

# Installs the server, without which `make test` skips the tests that need one.
temporal: .venv/.dev
	$(BIN)/python -c "from tools.install import conda_program as get; print(get('temporal', 'temporalio-cli'))"

# Likewise for Postgres, unless it is on the PATH.
postgres: .venv/.dev
	$(BIN)/python -c "from tools.install import conda_program as get; print(get('postgres', 'postgresql'))"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in build/site. A broken link or a page outside the menu fails it.
docs: .venv/.dev
	$(BIN)/mkdocs build --strict

# Goes on after a miss, and fails at the end. It skips benchmarks that need a path as an argument.
NEED_PATHS := benchmarks/airline_audit.py benchmarks/airline_replies.py benchmarks/merge_gate.py
bench: .venv/.dev
	@failed=; for file in $(filter-out $(NEED_PATHS),$(sort $(wildcard benchmarks/*.py))); do \
	  printf '\n== %s\n' $$file; $(BIN)/python $$file || failed="$$failed $$file"; \
	done; \
	$(BIN)/python -m benchmarks.growth || failed="$$failed benchmarks/growth"; \
	[ -z "$$failed" ] || { echo "Missed or failed:$$failed"; exit 1; }

# Runs each scene of the growth benchmark once, on a small input, and times nothing.
bench-check: .venv/.dev
	$(BIN)/python -m benchmarks.growth --check

# IFEVAL is the folder of IFEval's input_data.jsonl.
bench-model: .venv/.dev
	$(BIN)/python benchmarks/feedback $(IFEVAL)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The demo needs the core and pytest only, so a first look does not wait for every extra.
.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e . pytest
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/.base
