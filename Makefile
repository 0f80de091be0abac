PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs archive

demo: .venv/run
	$(BIN)/torquewatch demo

test: .venv/test
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict torquewatch

docs: .venv/test
	$(BIN)/python -m tools.reference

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
