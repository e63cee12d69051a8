# Each target sets up .venv first, so a fresh machine needs only Python and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: study test calibrate lint benchmark

study: .venv/.installed
	$(BIN)/python examples/pneumoconiosis.py figures

test: .venv/.installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

calibrate: .venv/.installed
	$(BIN)/python -m pytest -n auto -m slow

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@
