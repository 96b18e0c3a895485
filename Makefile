PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-quick lint test-frameworks bench screenshots lock

run: .venv/.runs
	$(BIN)/wattline serve $(ARGS)

test: .venv/.tests
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# What needs no browser, server or second process.
test-quick: .venv/.tests
	$(BIN)/pytest -n 2 tests/data_loaders tests/columns tests/analysis tests/reports tests/components $(ARGS)

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PyTorch, Transformers and Lightning are large, so they have an environment of their own.
test-frameworks: .venv-frameworks/.ready
	.venv-frameworks/bin/pytest -m frameworks tests/frameworks

bench: .venv/.tests .venv-peer/.ready
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: .venv/.tests
	$(BIN)/python -m docs.screenshots

lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev -c requirements.txt -o requirements-dev.txt

.venv/.runs: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/.tests: requirements-dev.txt .venv/.runs
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.venv-frameworks/.ready: tests/frameworks/requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv-frameworks
	.venv-frameworks/bin/pip install --quiet -r $< -e .
	touch $@

.venv-peer/.ready: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install --quiet -r $<
	touch $@
