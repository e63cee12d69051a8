# Each target sets up .venv first, so a fresh machine needs only Python and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: study test calibrate lint docs benchmark jobs gpu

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

docs: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	$(BIN)/sphinx-build --fail-on-warning --quiet docs build/docs

benchmark: .venv/.installed
	$(BIN)/python -m benchmarks $(ARGS)

jobs: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[benchmark]"
	$(BIN)/python -m benchmarks.jobs $(ARGS)

# In the Python given, which needs a JAX for the GPU, numpyro, pandas, pytest and mpmath, but not ArviZ.
gpu:
	$(PYTHON) -m pytest tests/distributions/test_distribution.py tests/distributions/test_tails.py \
		tests/distributions/test_marginalize.py tests/calibration/test_joint_distribution.py -m "slow or not slow"
	$(PYTHON) -m benchmarks arrays
	$(PYTHON) -m benchmarks arrays:survey --chains 256

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@
