PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs dashboard archive

demo: .venv/run
	$(BIN)/torquewatch demo

test: .venv/test
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m 'not slow'

test-slow: .venv/test
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m slow

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict torquewatch
	$(BIN)/lint-imports

docs: .venv/test
	$(BIN)/python -m tools.reference

dashboard: .venv/test
	$(BIN)/python -m tools.dashboard

archive:
	$(PYTHON) packaging/build_archive.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

.venv/test .venv/lint: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$(@F)]'
	@touch $@
